"""Runs the manual's shell and Python blocks, in order, as a reader would."""

import io
import re
import shlex
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from openpyxl import load_workbook

from examples import sensor_monitoring, ticket_triage
from gmat.client import Client
from gmat_app.cli import main
from tests.harness.processes import missing


def page(name):
    return (Path(__file__).parents[2] / "docs" / f"{name}.md").read_text()


def section(heading):
    return page("guide").partition(f"## {heading}")[2].partition("\n## ")[0]


@pytest.fixture
def follow(service, monkeypatch, tmp_path, capsys):
    monkeypatch.setenv("GMAT_URL", service.url)
    monkeypatch.setenv("GMAT_KEY", service.key)
    monkeypatch.setattr(sys, "stdin", io.StringIO("red\nwhite\n\n"))
    monkeypatch.chdir(tmp_path)

    def run_blocks(text):
        variables = {}
        for language, block in re.findall(r"```(sh|python)\n(.*?)```", text, re.DOTALL):
            if language == "python":
                exec(block, variables)
                continue
            for program, *arguments in map(shlex.split, block.replace("\\\n", "").splitlines()):
                assert (program, main(arguments)) == ("gmat", 0), arguments
        return capsys.readouterr()

    return run_blocks


def test_the_tickets_end_in_a_spreadsheet_and_news(follow):
    if find_spec("transformers") is None:
        missing("transformers")
    teams = ticket_triage.make_up(Path("triage"), 150)
    printed = follow(section("Route tickets"))
    header, *cells = load_workbook("triage/today.xlsx").active.values
    rows = [dict(zip(header, row, strict=True)) for row in cells]
    assert any(row["name"] == "Accounts: password reset" and row["subject"] for row in rows)
    unseen = [row for row in rows if teams[row["ticket"]] == "Safety"]
    assert sum(row["is_novel"] and "doesn't fit" in row["reason"] for row in unseen) >= 0.8 * len(unseen) > 0
    assert "A new kind was added" in printed.out


def test_the_sensors_end_in_an_incident_and_its_rows(follow):
    sensor_monitoring.make_up(Path("sensors"), 600)
    printed = follow(section("Watch sensors"))
    assert "An incident closed on pump-2" in printed.out and "At fault: pressure" in printed.out
    assert "incident opened on pump-1" not in printed.out


def test_every_block_of_the_commands_and_of_python_runs(follow):
    printed = follow(page("commands") + page("client"))
    before, after = map(float, re.findall(r"Accuracy: ([\d.]+)%", printed.err))
    assert before < 80 < 90 < after  # the third cultivar was learned in between


def test_the_manual_names_only_methods_that_exist():
    table = page("client").partition("| Work | Methods |")[2].partition("\n\n")[0]
    methods = re.findall(r"`(\w+)`", table)
    assert methods and [name for name in methods if not hasattr(Client, name)] == []

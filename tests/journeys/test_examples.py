"""Each example at a small size."""

from importlib import import_module
from importlib.util import find_spec

import pytest
from openpyxl import load_workbook

from gmat.client import Client
from tests.harness.processes import missing


@pytest.fixture
def run(service):
    def run_example(name, size, needs="numpy"):
        if find_spec(needs) is None:
            missing(needs)
        with Client(service.url, service.key) as client:
            return import_module(f"examples.{name}").run(client, name, size)

    return run_example


def test_ticket_triage(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    outcome = run("ticket_triage", 240, needs="transformers")
    assert min(outcome["routed"], outcome["set_apart"], outcome["reported"]) >= 0.9
    assert outcome["names_kept"] == 1
    book = load_workbook(tmp_path / "triage" / "routed.xlsx")
    assert book.sheetnames == ["Accounts", "Billing", "New", "Shipping"]
    assert sum(sheet.max_row - 1 for sheet in book) == 60


def test_sensor_monitoring(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    outcome = run("sensor_monitoring", 600)
    assert outcome["incidents"] == [("pump-2", "closed", "pressure")]  # and pump-1's glitch is none
    assert abs(outcome["minutes_late"][0]) <= 3


def test_visual_inspection(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    outcome = run("visual_inspection", 12, needs="transformers")
    assert outcome["caught"] == 1 and outcome["false_alarms"] <= 1 and outcome["farthest_miss"] <= 20
    rows = (tmp_path / "inspection" / "rejects.csv").read_text().splitlines()[1:]
    assert len(rows) >= 4 and all(
        (tmp_path / "inspection" / row.rpartition(",")[2]).is_file() for row in rows
    )

import csv
import io
import json
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gmat_app.cli.output import printable, show


@given(st.text())
def test_no_text_can_steer_a_terminal(text):
    shown = printable(text)
    assert "Cc" not in map(unicodedata.category, shown)
    assert len(shown.splitlines()) <= 1
    assert shown == text or not text.isprintable()


@pytest.mark.parametrize("formula", ["=1+1", "+A1", "-1+A1", "@SUM(A1)", "\t=1", " =1", "\r=1"])
def test_a_formula_stays_text_in_csv(formula, capsys):
    show([{"name": formula}], ["name"], "csv")
    assert list(csv.reader(io.StringIO(capsys.readouterr().out))) == [["name"], [f"'{formula}"]]


def test_other_values_are_left_alone_in_csv(capsys):
    row = {"a": 'say "hi",\nthen <b>', "b": "-1", "c": -0.5, "d": None, "e": True}
    show([row], list(row), None)
    assert list(csv.reader(io.StringIO(capsys.readouterr().out)))[1] == [row["a"], "-1", "-0.5", "", "true"]


def test_a_table_shows_markup_and_escapes_as_they_are(capsys):
    show([{"name": "[red]日本\x1b[2J", "n": 1}, {"name": "b", "n": 20}], ["name", "n"], "table")
    assert capsys.readouterr().out.splitlines() == [
        "name               n",
        "[red]日本\\x1b[2J   1",
        "b                 20",
    ]


def test_a_file_takes_its_format_from_its_name(tmp_path):
    rows = [{"name": "=café"}]
    show(rows, ["name"], None, tmp_path / "out.json")
    show(rows, ["name"], None, tmp_path / "out.csv")
    assert json.loads((tmp_path / "out.json").read_text()) == rows
    assert (tmp_path / "out.csv").read_bytes() == "name\r\n'=café\r\n".encode("utf-8-sig")

import csv
import io
import json
import unicodedata
import zipfile

import openpyxl
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl.utils.escape import unescape

from gmat.errors import LimitError
from gmat_app.cli import typed_files
from gmat_app.cli.output import printable, show
from gmat_app.cli.sheets import Sheet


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
    rows = [{"name": "=café"}, {"name": "b"}]
    for name in ("out.json", "out.csv"):
        write(tmp_path / name, rows)
    assert (tmp_path / "out.json").read_text() == json.dumps(rows, indent=2) + "\n"
    assert (tmp_path / "out.csv").read_bytes() == "name\r\n'=café\r\nb\r\n".encode("utf-8-sig")


def test_text_stays_text_in_xlsx_and_parquet(tmp_path):
    texts = ["=1+1", "@SUM(A1)", "#N/A", "007", "a\r\nb\x1b", "_x000D_", "12"]
    rows = [{"=head": text, "count": "12", "long": 10**17 + 1} for text in texts]
    write(tmp_path / "out.parquet", rows)
    assert pq.read_table(tmp_path / "out.parquet").to_pylist() == rows

    write(tmp_path / "out.xlsx", rows)
    with zipfile.ZipFile(tmp_path / "out.xlsx") as book:
        assert b"<f>" not in book.read("xl/worksheets/sheet1.xml")
    own, count, long = openpyxl.load_workbook(tmp_path / "out.xlsx").active.columns
    assert {cell.data_type for cell in own} == {"s"}
    assert [unescape(cell.value) for cell in own] == ["=head", *texts]
    assert [cell.quotePrefix for cell in own[:4]] == [True, True, True, False]
    assert (count[1].value, long[1].value) == (12, "100000000000000001")


def test_what_a_workbook_cannot_hold_is_refused_and_the_old_file_stays(tmp_path, monkeypatch):
    (file := tmp_path / "out.xlsx").write_text("yesterday's")
    with pytest.raises(LimitError, match="32,767 characters"):
        write(file, [{"text": "a" * 32_768}])
    monkeypatch.setattr(typed_files, "SHEET_ROWS", 3)
    with pytest.raises(LimitError, match="2 rows"):
        write(file, [{"text": "a"}] * 3)
    assert file.read_text() == "yesterday's"


def write(file, rows):
    with Sheet(file, None, "--output") as sheet:
        sheet.add(rows)
        sheet.write(dict.fromkeys(rows[0]))

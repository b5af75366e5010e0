"""Files as loggers, help desks, surveys and spreadsheets export them."""

import csv
import io

import numpy as np
import openpyxl
import pytest

from gmat.errors import InputError
from gmat.inputs import (
    Column,
    InputSpec,
    ReadOptions,
    Samples,
    as_samples,
    conform,
    content_type_of,
    infer_spec,
    read,
    slips,
)

READINGS = [{"temp": 20.5 + row % 7, "humidity": 40.25 + row % 5} for row in range(30)]


def load(body, name="a.csv", given=None, charset="", **options):
    body = body.encode() if isinstance(body, str) else body
    chunks = list(read(body, content_type_of(name) + charset, ReadOptions(**options), given))
    spec = infer_spec(chunks[0], given)
    return Samples.concat([conform(chunk, spec) for chunk in chunks])


def rows(samples):
    return [samples.to_json(row) for row in range(len(samples))]


def written(table, separator=",", **options):
    file = io.StringIO()
    csv.writer(file, delimiter=separator, **options).writerows(table)
    return file.getvalue()


def readings(separator=","):
    return written([READINGS[0], *(row.values() for row in READINGS)], separator)


@pytest.mark.parametrize("separator", ",;|\t")
@pytest.mark.parametrize("mark", ",;|")
@pytest.mark.parametrize("lines", [2, 7, 90])
def test_separators_inside_quoted_cells_are_text(separator, mark, lines):
    text = "\n".join([f'Opened the 5" tray{mark} no paper'] * lines)
    body = written([["Summary", "Body", "Status"], *[["Jammed", text, "Open"]] * 40], separator)
    assert load(body, text_column="Body").data == [text] * 40


def test_quotation_marks_that_would_swallow_rows_of_a_tsv_are_named():
    with pytest.raises(InputError, match="quotation marks on lines 2 and 4"):
        load('note\tstate\n"bent\tbad\nfine\tgood\nhose is 5"\tbad\nalso fine\tgood\n', "a.tsv")
    trace = "Failed\n\tat main\n\tat run"
    assert load(written([["n", "log"], [1, trace]], "\t"), "a.tsv", text_column="log").data == [trace]


@pytest.mark.parametrize("separator", ",;|\t ")
def test_a_table_saved_as_txt_is_a_table(separator):
    assert rows(load(readings(separator), "a.txt")) == READINGS
    with pytest.raises(InputError, match="Line 32 has 1 cells"):
        load(readings(separator) + "END\n", "a.txt")


@pytest.mark.parametrize("numbers", [[[1.5], [2.5], [3.5]], [[7]], [[1, 2], [100, 200], [3, 4]]])
def test_what_savetxt_writes_is_vectors(numbers):
    file = io.BytesIO()
    np.savetxt(file, numbers, "%g")
    assert load(file.getvalue(), "a.txt").data.tolist() == numbers


def test_numbers_in_a_txt_are_never_taken_for_texts():
    with pytest.raises(InputError, match=r"Row 1, column 0: .* got NaN"):
        load("1.5 2.5\nnan 3.5\n2 4\n", "a.txt")
    with pytest.raises(InputError, match="'300 400' may be one number or several"):
        load("100 200\n300 400\n", "a.txt")


def test_texts_in_a_txt_stay_texts_with_a_note_if_they_might_be_a_table():
    for texts, is_noted in [
        (["order 1 is late", "order 2 is late", "I paid 1,200", "404"], False),
        (["site,state", "north,ok", "south,ok"], True),
    ]:
        (samples,) = read("\n".join(texts).encode(), "text/x-lines")
        assert (samples.data, bool(samples.notes)) == (texts, is_noted)
    assert load("404\n500\n", "a.txt", InputSpec(kind="text")).data == ["404", "500"]


@pytest.mark.parametrize(
    "preamble",
    [
        ["TOA5", "Yard", "CR1000", "1", "CR1000.Std.1", "CPU:yard.CR1", "2", "Hourly"],
        ["TOA5", "Yard", "CR1000", "1"],
        ["Logger", "Yard", "Serial", "1182", "Interval", "60"],
        ["Logger", "Yard", "Hourly"],
    ],
)
def test_a_loggers_preamble_and_rows_of_units_are_left_out(preamble):
    head = [["TIMESTAMP", "RECORD", "temp", "humidity"], ["TS", "RN", "Deg C", "%"], ["", "", "Avg", "Smp"]]
    data = [[f"2024-05-{n + 1:02} 00:00:00", n, *row.values()] for n, row in enumerate(READINGS)]
    samples = load(written([preamble, *head, *data], quoting=csv.QUOTE_NONNUMERIC), "a.dat")
    assert [{name: row[name] for name in READINGS[0]} for row in rows(samples)] == READINGS
    assert "above line 2" in samples.notes[0]
    assert [note[:26] for note in samples.notes[1:3]] == [f"Line {n} was taken for units" for n in (3, 4)]


def test_a_sheets_row_of_units_may_end_before_the_others():
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in [["temp", "site"], ["°C"], *[[20.5, "north"]] * 3]:
        book.active.append(row)
    book.save(file)
    assert rows(load(file.getvalue(), "a.xlsx")) == [{"temp": 20.5, "site": "north"}] * 3


def test_a_header_with_too_few_names_is_no_preamble():
    with pytest.raises(InputError, match="Line 2 has 4 cells, expected 3"):
        load("a,b,c\n" + "x,y,z,w\n" * 5)


def test_a_repeated_name_matters_only_if_its_column_is_wanted():
    body = "Summary,Comment,Size,comment\nJammed,seen,1.5,done\n"
    samples = load(body, text_column="summary")
    assert samples.data == ["Jammed"]
    assert "names repeat: 'Comment', 'comment'" in samples.notes[0]
    given = InputSpec(kind="table", columns=[Column(name="comment", type="ignore")])
    assert rows(load(body, given=given)) == [{"Summary": "Jammed", "Size": 1.5}]
    for options in ({}, {"text_column": "comment"}, {"text_column": "summary", "label_column": "comment"}):
        with pytest.raises(InputError, match="same name"):
            load(body, **options)


@pytest.mark.parametrize(
    "choices",
    [
        ["2016", "2017", "2018", "2019", "2020", "2015 or earlier"],
        ["0", "1", "2", "3", "4", "5+"],
        ["10%", "20%", "30%", "40%", "50%", "more"],
        ["$10", "$20", "other"],
    ],
)
def test_a_pick_list_of_numbers_and_words_is_a_category_as_it_is_written(choices):
    body = written([["answer"], *([choice] for choice in choices * 5)])
    assert load(body).data.columns["answer"].tolist() == choices * 5


@pytest.mark.parametrize(
    "cells",
    [["1", "2", "3"] * 9 + ["2q"], ["1,5", "2,5"] * 9 + ["2q"] * 2, [*map(str, range(40)), "2q", "2q"]],
)
def test_a_word_among_measurements_is_still_an_error(cells):
    with pytest.raises(InputError, match=f"row {cells.index('2q')} has '2q'"):
        load(written([["a", "b"], *([cell, "x"] for cell in cells)], ";"))


def test_full_width_digits_and_signs_are_numbers():
    wide = {code: code + 0xFEE0 for code in range(0x21, 0x7F)}
    typed = ["-12.5", "1,200.25", "7", "50%", "-"]
    body = written([["a", "b"], *([cell.translate(wide), "x"] for cell in typed)])
    assert [row["a"] for row in rows(load(body))] == [-12.5, 1200.25, 7, 0.5, None]
    samples = as_samples([{"a": "-12.5".translate(wide), "b": "10²"}])
    assert rows(conform(samples, infer_spec(samples))) == [{"a": -12.5, "b": "10²"}]


def test_a_workbooks_escaped_line_breaks_are_line_breaks():
    book, file = openpyxl.Workbook(), io.BytesIO()
    for text in ("text", "Hello_x000D_\nthere_x000d_again", "Due_x0020_Date"):
        book.active.append([text])
    book.save(file)
    assert load(file.getvalue(), "a.xlsx", text_column="text").data == [
        "Hello\nthere\nagain",
        "Due_x0020_Date",
    ]


@pytest.mark.parametrize(
    ("name", "body"), [("a.csv", "city\nŁódź\n"), ("a.txt", "Łódź\n"), ("a.jsonl", '{"city": "Łódź"}\n')]
)
def test_the_content_types_charset_is_the_encoding_unless_the_option_gives_one(name, body):
    text = InputSpec(kind="text")
    assert load(body.encode("cp1250"), name, text, '; Charset="Windows-1250"').data == ["Łódź"]
    assert load(body.encode("cp1250"), name, text, "; charset=koi8-r", encoding="cp1250").data == ["Łódź"]
    assert load(body, name, text, "; charset=ISO-8859-1").data == ["Łódź"]  # as Java says of any file
    with pytest.raises(InputError, match="no encoding named 'klingon'"):
        load(body, name, text, "; charset=klingon")


def test_full_width_letters_are_a_spelling_of_a_category_and_a_slip_in_a_label():
    wide = "\uff46\uff49\uff4e\uff45"
    (state,) = infer_spec(as_samples([{"state": word} for word in ("fine", wide, "worn")])).columns
    assert "count as one" in state.reason
    assert "very like 'fine'" in slips([wide], ["fine"])[0]


def test_a_json_document_named_as_json_lines_is_told_so():
    with pytest.raises(InputError, match=r"name the file \.json"):
        load('[\n {"heat": 1}\n]\n', "a.jsonl")

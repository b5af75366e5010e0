import io
import json
from contextlib import suppress

import httpx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gmat.errors import InputError, LimitError
from gmat.inputs import Column, InputSpec, ReadOptions, Samples, as_samples, conform, infer_spec, read
from gmat.inputs.formats import XLSX
from gmat.inputs.options import CHUNK_ROWS

ROWS = [
    {"pressure": 1.5, "flow rate": 1200.25, "site": "Zürich", "on": True},
    {"pressure": -0.25, "flow rate": None, "site": "north, far", "on": False},
    {"pressure": 2.0, "flow rate": 30.0, "site": None, "on": True},
]
CLEAN = 'pressure,flow rate,site,on\n1.5,1200.25,Zürich,true\n-0.25,,"north, far",false\n2,30,,true\n'
GERMAN = (
    "pressure;flow rate;site;on\r\n1,5;1.200,25;Zürich;WAHR\r\n-0,25;;north, far;FALSCH\r\n2;30;;WAHR\r\n"
)
FRAME = pd.DataFrame(ROWS)


def load(body, content_type="text/csv", given=None, **options):
    body = body.encode() if isinstance(body, str) else body
    chunks = list(read(body, content_type, ReadOptions(**options), given))
    spec = infer_spec(chunks[0], given)
    return Samples.concat([conform(chunk, spec) for chunk in chunks])


def rows(samples):
    return [samples.to_json(row) for row in range(len(samples))]


def workbook(**sheets):
    file = io.BytesIO()
    with pd.ExcelWriter(file) as writer:
        for name, frame in sheets.items():
            frame.to_excel(writer, sheet_name=name, index=False, startrow=2, startcol=1)
    return file.getvalue()


def form(files, **fields):
    request = httpx.Request("POST", "/", files=[("file", file) for file in files], data=fields)
    return request.read(), request.headers["content-type"]


FILES = {
    "csv": (CLEAN.encode(), "text/csv"),
    "tsv": (FRAME.to_csv(sep="\t", index=False).encode(), "text/tab-separated-values"),
    "json": (json.dumps({"samples": ROWS}).encode(), "application/json"),
    "jsonl": (FRAME.to_json(orient="records", lines=True).encode(), "application/x-ndjson"),
    "parquet": (FRAME.to_parquet(), "application/vnd.apache.parquet"),
    "xlsx": (workbook(notes=pd.DataFrame({"Read me": ["hello"]}), data=FRAME), XLSX),
    "multipart": form([("a.csv", CLEAN.encode(), "application/vnd.ms-excel")]),
}


@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_same_table_and_survives_storage_and_json(name):
    assert rows(Samples.from_bytes(load(*FILES[name]).to_bytes())) == ROWS
    assert rows(load(json.dumps(rows(next(read(*FILES[name])))), "application/json")) == ROWS


@pytest.mark.parametrize("frame", [FRAME, FRAME.convert_dtypes(), FRAME.astype({"site": "category"})])
def test_dataframes(frame):
    samples = as_samples(frame, labels=frame["site"])
    assert rows(conform(samples, infer_spec(samples))) == ROWS
    assert samples.labels == ["Zürich", "north, far", None]


@pytest.mark.parametrize(
    "body",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("cp1252"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\r\n\r\n") + ",,,\r\n",
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace(",,", ",NA,", 1).replace(",,", ",n/a,"),
        CLEAN.replace("1200.25", '"$1,200.25"').replace("-0.25", "(0.25)").replace("1.5", "150%"),
        CLEAN.replace("north, far", " north,\u00a0far").replace("ü", "u\u0308"),
        CLEAN + "Total,1230.25,,\n",
        "Plant report\n\n" + CLEAN,
        "Plant report,,,\nExported by,Ops,,\n" + CLEAN,
        GERMAN.encode("cp1252"),
        "sep=;\n" + GERMAN,
        ("Bericht, März;;;\r\n\r\n" + GERMAN).encode("utf-8-sig"),
    ],
    ids=range(15),
)
def test_a_csv_as_spreadsheets_save_it_equals_the_clean_one(body):
    assert rows(load(body)) == ROWS


def test_a_row_of_units_is_left_out_and_reported():
    samples = load("p,site\nbar,\n1.5,a\n2.5,b\n3.5,a\n")
    assert len(samples) == 3
    assert samples.notes == ("Line 2 was taken for units, and left out.",)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("a;b\n1,234;x\n5,678;y\n", "Column 'a' is ambiguous.*decimal="),
        ("a;b\n1.234;x\n5.678;y\n", "Column 'a' is ambiguous"),
        ("a\n1,5\n2,5\n3,5\n", "Line 2 should name the columns"),
        ("5.1,3.5,setosa\n4.9,3.0,setosa\n", "Line 1 should name the columns"),
        ("1,2,cat\n4,5,dog\n7,3,cat\n", "Line 1 should name the columns"),
        ("a,b\n1,2\n3\n4,5\n", "Line 3 has 1 cells, expected 2"),
        ("a,b\n1,2\n3,4,5\n4,5\n", "Line 3 has 3 cells, expected 2"),
        ('a,b\n1,"x\n2,y\n', "Line 2 has a stray or unclosed quote"),
        ("Flow Rate,flow_rate\n1,2\n", "same name.*'Flow Rate', 'flow_rate'"),
        ("a\n1.5\n2\n3\n4\n5x\n", "Column 'a' holds numbers, but row 4 has '5x'"),
        ("a,b\n1,2\n1e39,2\n", "Row 1, column 'a': expected a finite number"),
        ("a,b\n1,Москва\n".encode("cp1251"), "option encoding"),
        ("id,when\n1,2024-01-01\n", "No column is left"),
        ("a,b\n", "no samples"),
    ],
    ids=range(14),
)
def test_an_ambiguous_or_broken_csv_names_its_cause(body, message):
    with pytest.raises(InputError, match=message):
        load(body)


def test_options_and_other_columns_settle_ambiguity():
    assert rows(load("a;b\n1,234;x\n", decimal=","))[0]["a"] == 1.234
    assert rows(load("a;b\n1,234;x\n", decimal="."))[0]["a"] == 1234
    assert rows(load("a;b\n1.234;2,5\n")) == [{"a": 1234, "b": 2.5}]
    assert rows(load("a,b\n1,Москва\n".encode("cp1251"), encoding="cp1251"))[0]["b"] == "Москва"
    book = workbook(first=FRAME[:1], second=FRAME)
    assert rows(load(book, XLSX, sheet="second")) == ROWS
    with pytest.raises(InputError, match="several sheets: 'first', 'second'"):
        load(book, XLSX)


def test_ids_row_numbers_and_timestamps_are_left_out_and_reported():
    random, n = np.random.default_rng(0), 40
    left_out = {
        "n": np.arange(n),
        "shuffled": random.permutation(n) + 100,
        "customerId": random.integers(0, 10**9, n),
        "reference": [f"r{number:x}" for number in random.integers(0, 10**9, n)],
        "address": [f"10.0.{a}.{b}" for a, b in random.integers(0, 256, (n, 2))],
        "taken": pd.date_range("2024-01-01", periods=n, freq="h"),
        "t": 1.7e9 + random.uniform(1, 60, n).cumsum(),
    }
    kept = {
        "sorted": np.sort(random.normal(size=n)),
        "big": random.normal(1e9 + 100, 1, n),
        "humid": random.normal(size=n),
        "machine_id": random.integers(1, 4, n),
        "zip": random.choice(["02134", "10001"], n),
    }
    body = pd.DataFrame(left_out | kept).to_csv(index=False).encode()
    types = [column.type for column in infer_spec(next(read(body, "text/csv"))).used_columns]
    assert types == ["number", "number", "number", "category", "category"]
    assert [note.split("'")[1] for note in load(body).notes] == list(left_out)


def test_the_schema_can_be_overridden():
    columns = [Column(name=n, type=t) for n, t in [("ID", "number"), ("code", "category"), ("x", "ignore")]]
    samples = load("id,code,x,y\n1,7.0,2,3\n", given=InputSpec(kind="table", columns=columns))
    assert rows(samples) == [{"ID": 1, "code": "7", "y": 3}]


def test_columns_are_matched_by_name():
    spec = infer_spec(as_samples(ROWS))
    other = FRAME.iloc[:, ::-1].rename(columns={"flow rate": " Flow_Rate", "on": "ON"}).assign(extra=1)
    samples = conform(as_samples(other), spec)
    assert rows(samples) == ROWS
    assert "'extra'" in samples.notes[0]
    assert conform(samples, spec).notes == samples.notes
    with pytest.raises(InputError, match="missing: 'site'"):
        conform(as_samples(FRAME.drop(columns="site")), spec)


def test_label_id_and_text_columns():
    body = 'Key,Text,Category\n007,"lost, again",1.0\n008,,NA\n'
    samples = load(body, text_column="text", label_column="category", id_column="key")
    assert (samples.data, samples.labels, samples.ids) == (["lost, again", ""], ["1", None], ["007", "008"])
    spec = infer_spec(next(read(b"q,y\na,b\n", "text/csv", ReadOptions(text_column="q"))))
    assert load("y,q\nno,yes\n", given=spec).data == ["yes"]
    with pytest.raises(InputError, match=r"no column 'kind'\. The columns are: 'Key'"):
        load(body, label_column="kind")


def test_markup_quotes_and_formulas_stay_text():
    texts = ["<script>alert(1)</script>", 'a "b" \'c', "=1+1"]
    samples = load(pd.DataFrame({"x": texts, "y": texts}).to_csv(index=False), label_column="y")
    assert samples.labels == [row["x"] for row in rows(samples)] == texts


def test_a_lone_column_of_texts_keeps_its_empty_ones_and_its_commas():
    body = 'text\n""\nlost, again\n\n"a; b"\n""\n'
    assert load(body, text_column="text").data == ["", "lost, again", "a; b", ""]


def test_numeric_tables_and_plain_rows_are_interchangeable():
    vector = InputSpec(kind="vector", shape=(2,))
    for body in ("x,y\n3,1.5\n", "3,1.5\n", "0,1\n3,1.5\n", "id,x,y\n9,3,1.5\n"):
        assert load(body, given=vector).data.tolist() == [[3, 1.5]]
    assert load("3.0e+00 1.5\n-2 4\n", "text/x-lines").data.tolist() == [[3, 1.5], [-2, 4]]
    embeddings = pd.DataFrame({"e": [[3, 1.5]], "y": ["a"]}).to_parquet()
    assert load(embeddings, None, label_column="y").data.tolist() == [[3, 1.5]]
    spec = infer_spec(as_samples(ROWS))
    assert rows(conform(as_samples([list(row.values()) for row in ROWS], spec=spec), spec)) == ROWS
    with pytest.raises(InputError, match="4 values in the order 'pressure'"):
        as_samples([[1, 2]], spec=spec)


def test_a_long_csv_is_streamed_and_keeps_its_decimal_mark_and_row_numbers():
    body = "a;b\n" + "1,5;x\n" * 50_000 + "1,234;x\n"
    file = io.BytesIO((body * 3).encode())
    next(read(file, "text/csv"))
    assert file.tell() < len(body) * 2
    assert load(body).to_json(50_000)["a"] == 1.234
    with pytest.raises(InputError, match="Row 50001, column 'a'"):
        load(body + "oops;x\n")


def test_a_form_takes_several_files_and_options():
    files = [("a.csv", CLEAN.encode()), ("b.parquet", FRAME.to_parquet())]
    assert load(*form(files, label_column="on")).labels == ["true", "false", "true"] * 2
    assert load(*form(files, ids=json.dumps(list(range(6))))).ids == list("012345")
    with pytest.raises(InputError, match="6 samples but 7 labels"):
        load(*form(files, labels=list("abcdefg")))


def test_files_that_expand_past_the_limit_are_refused():
    with pytest.raises(LimitError, match="expands past"):
        load(pd.DataFrame({"a": np.zeros(10**6)}).to_parquet(), None, max_bytes=10**6)
    repeated = pd.DataFrame({"a": pd.Categorical(["x" * 10_000] * 1000)}).to_parquet()
    assert [len(chunk) for chunk in read(repeated, None)] == [838, 162]
    with pytest.raises(LimitError, match="expands past"):
        load(repeated, None, max_bytes=10**6)
    with pytest.raises(LimitError, match="expands past"):
        load(*FILES["xlsx"], max_bytes=1000)
    with pytest.raises(LimitError, match="Line 2 has a cell"):
        load("a\n" + "x" * 200_000)


@pytest.mark.parametrize("name", FILES)
@settings(max_examples=60, deadline=None, derandomize=True)
@given(place=st.floats(0, 1), cut=st.integers(0, 3), junk=st.binary(max_size=3))
def test_a_damaged_file_gives_samples_or_an_input_error(name, place, cut, junk):
    body, content_type = FILES[name]
    at = int(place * len(body))
    with suppress(InputError):
        samples = load(body[:at] + junk + body[at + cut :], content_type)
        assert rows(Samples.from_bytes(samples.to_bytes())) == rows(samples)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    st.lists(
        st.recursive(
            st.none() | st.booleans() | st.floats() | st.integers() | st.text(st.characters(), max_size=3),
            lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("aA \0"), inner),
            max_leaves=5,
        ),
        max_size=3,
    )
)
def test_any_json_gives_samples_or_an_input_error(samples):
    with suppress(InputError):
        assert len(Samples.from_bytes(load(json.dumps(samples), "application/json").to_bytes())) == len(
            samples
        )


def test_a_field_that_first_appears_late_in_a_long_file_is_a_column(tmp_path):
    path = tmp_path / "log.jsonl"
    path.write_text('{"level": 1.5}\n' * CHUNK_ROWS + '{"level": 2.5, "fault": "leak"}\n')
    ends = as_samples(path).take([0, -1])
    assert rows(ends) == [{"level": 1.5, "fault": None}, {"level": 2.5, "fault": "leak"}]

import io
import json
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from gmat.errors import InputError, LimitError, UnknownFormatError
from gmat.inputs import InputSpec, ReadOptions, Samples, as_samples, conform, read, to_label

JSON, NPY, NPZ = "application/json", "application/x-npy", "application/x-npz"
WIDTH_2 = InputSpec(kind="vector", shape=(2,))


def load(body, content_type, spec=None, **options):
    chunks = list(read(body, content_type, ReadOptions(**options), spec))
    return Samples.concat([conform(chunk, spec) for chunk in chunks] if spec else chunks)


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def npz(**arrays):
    file = io.BytesIO()
    np.savez_compressed(file, **arrays)
    return file.getvalue()


@settings(max_examples=30, deadline=None, derandomize=True)
@given(hnp.arrays(np.float64, hnp.array_shapes(min_dims=2, max_dims=2), elements=st.floats(-1e38, 1e38)))
def test_every_format_gives_the_same_numbers(x):
    bodies = [
        (json.dumps({"samples": x.tolist()}).encode(), JSON),
        (json.dumps({"samples": x.tolist(), "ids": None}).encode("utf-8-sig"), f"{JSON}; charset=utf-8"),
        ("\n".join(map(json.dumps, x.tolist())).encode(), "application/x-ndjson"),
        (npy(x), NPY),
        (npy(np.asfortranarray(x.astype(">f8"))), None),
        (npz(x=x), "application/octet-stream"),
    ]
    for body, content_type in bodies:
        np.testing.assert_array_equal(Samples.from_bytes(load(body, content_type).to_bytes()).data, x)


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        ("[[1, 2], [3, NaN]]", "Row 1, column 1: expected a finite number.*NaN"),
        ("[[1, 2], [-Infinity, 4]]", "Row 1, column 0: .*-Infinity"),
        ("[[1, 2], [1e39, 4]]", r"Row 1, column 0: .*1e\+39"),
        ("[[1, 2], [1e999, 4]]", "Row 1, column 0: "),
        (f"[[1, 2], [{10**400}, 4]]", "Row 1, column 0: "),
        ("[[1, 2], [3, null]]", "Row 1, column 1: .*null"),
        ('[[1, 2], [3, "4"]]', "Row 1, column 1: .*'4'"),
        ("[[1, 2], [3]]", "Row 1 has 1 values, expected 2"),
        ("[[1], [3, 4]]", "Row 0 has 1 values, expected 2"),
        ("[[1, 2], [[3], [4]]]", "Row 1, column 0: "),
        ("[[1, 2], 3]", "Row 1: expected a list of 2"),
        ("[[1, 2, 3]]", "Row 0 has 3 values, expected 2"),
        ("[1, 2]", "Wrap a single sample"),
        ('["a"]', "takes vector samples"),
        ("[]", "no samples"),
        ("[[]]", "Row 0 is empty"),
        ("[[1, 2]", "not valid JSON.*line 1"),
        ("[" * 30 + "]" * 30, "too deep"),
        ("[" * 100_000, "too deep"),
        ('[[1, 2]], "labels": [1, 2]', "1 samples but 2 labels"),
        ('[[1, 2]], "labels": ["\\ud800"]', "label of row 0"),
        ('[[1, 2]], "ids": [null]', "id of row 0"),
        ('[[1, 2]], "label": ["a"]', "unknown fields: 'label'"),
    ],
    ids=range(23),
)
def test_bad_json_names_its_cause(samples, message):
    with pytest.raises(InputError, match=message):
        load(f'{{"samples": {samples}}}'.encode(), JSON, WIDTH_2)


@pytest.mark.parametrize(
    ("body", "content_type", "message"),
    [
        (b"", NPY, "no samples"),
        (npy(np.ones((0, 2))), NPY, "no samples"),
        (npy(np.ones((4, 2)))[:-1], NPY, "cut short"),
        (npy(np.ones((4, 2))) * 2, NPY, "Send one array"),
        (npy(np.ones(2)), NPY, "sample per row"),
        (npy(np.array([[{}, 1]])), NPY, "never unpickled"),
        (npy(np.ones((1, 2), complex)), NPY, "plain numbers"),
        (npy(np.array([[1, np.inf]], np.float16)), NPY, "Row 0, column 1"),
        (npz(data=np.ones((1, 2))), NPZ, "no array named x; it has: 'data'"),
        (npz(x=np.ones((1, 2)), labels=[1]), NPZ, "unknown arrays: 'labels'"),
        (npz(x=np.ones((1, 2)), y=[1, 2]), NPZ, "one per row"),
        (npz(x=np.ones((1, 2)), y=np.array([None])), NPZ, "never unpickled"),
        (npy(np.ones((1, 2))), NPZ, "another format"),
    ],
    ids=range(13),
)
def test_bad_arrays_name_their_cause(body, content_type, message):
    with pytest.raises(InputError, match=message):
        load(body, content_type)


def test_a_long_file_comes_in_chunks_that_keep_their_labels_and_row_numbers():
    x = np.arange(120_000.0).reshape(-1, 2)
    chunks = list(read(npz(x=x, y=x[:, 0]), NPZ))
    assert len(chunks) == 2
    assert chunks[1].labels[0] == str(int(chunks[1].data[0, 0]))
    x[55_000, 1] = np.nan
    with pytest.raises(InputError, match="Row 55000, column 1"):
        load(npy(x), NPY)


def test_limits():
    with pytest.raises(LimitError, match="more than 3 samples"):
        load(npy(np.ones((4, 2))), NPY, max_rows=3)
    with pytest.raises(LimitError, match="expands past"):
        load(npz(x=np.zeros((1000, 1000))), NPZ, max_bytes=10**6)
    with pytest.raises(LimitError, match="65,536"):
        as_samples(np.zeros((1, 65_537)))
    with pytest.raises(UnknownFormatError, match="text/csv"):
        load(b"<a/>", "application/xml")


def test_one_label_has_one_spelling():
    assert {to_label(value) for value in (1, 1.0, "1", "1.0", " 1", np.int8(1), np.float32(1))} == {"1"}
    assert [to_label(value) for value in (None, np.nan, "", True, "1.10")] == [
        None,
        None,
        None,
        "true",
        "1.10",
    ]


def test_take_and_concat_keep_rows_labels_and_ids_together():
    samples = as_samples([[0], [1], [2]], labels=["a", None, "c"], ids=[7, 8, 9])
    both = Samples.concat([samples.take([2]), samples.take([]), samples.take(np.array([True, False, False]))])
    assert (both.data.tolist(), both.labels, both.ids) == ([[2], [0]], ["c", "a"], ["9", "7"])


def test_a_damaged_or_newer_chunk_is_refused():
    stored = as_samples([[1, 2]]).to_bytes()
    for bad in (stored[:-1], stored.replace(b"GMATS\x01", b"GMATS\x02")):
        with pytest.raises(InputError, match="damaged"):
            Samples.from_bytes(bad)


def test_importing_needs_no_heavy_library():
    code = "import sys, gmat.inputs; print({'torch', 'pyarrow', 'PIL', 'openpyxl'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"

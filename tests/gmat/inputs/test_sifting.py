"""Bad rows are set aside in every format, and the rest come with their numbers."""

import io
import json

import numpy as np
import pandas as pd
import pytest

from gmat.errors import InputError
from gmat.inputs import InputSpec, ReadOptions, Samples, as_samples, grids, infer_spec, read, sifting
from gmat.inputs.batch import Batch
from gmat.inputs.sifting import Sieve

GOOD = np.random.default_rng(0).normal(size=(30, 3)).round(4)
RECORDS = [dict(zip("abc", row, strict=True)) for row in GOOD.tolist()]


def sift(body, content_type, spec=None, **options):
    bad = []
    sieve = Sieve(ReadOptions(**options), spec, bad.append, complete=spec is not None)
    parts = list(sieve.sift(lambda *terms: read(body, content_type, *terms), may_be_empty=True))
    samples = Samples.concat([rows.samples for rows in parts if len(rows)])
    return np.concatenate([rows.numbers for rows in parts]).tolist(), samples, bad


def spoiled(rows, first, second):
    return [{7: first, 29: second}.get(place, row) for place, row in enumerate(rows)]


def written(write, *arguments, **options):
    write(file := io.BytesIO(), *arguments, **options)
    return file.getvalue()


def joined(*lines):
    return "\n".join(lines).encode()


LINES = [",".join(map(str, row)) for row in GOOD.tolist()]
WITH_NAN = np.array(spoiled(GOOD, [0, np.nan, 0], [np.inf] * 3))
FILES = {
    "csv": (joined("a,b,c", *spoiled(LINES, "1,oops,3", "1,2")), "text/csv"),
    "headerless": (joined(*spoiled(LINES, "1,oops,3", "1,2,3,4")), "text/csv"),
    "jsonl": (joined(*spoiled(map(json.dumps, RECORDS), "[1]", '{"a": 1, "b"')), "application/x-ndjson"),
    "json records": (json.dumps(spoiled(RECORDS, {"a": "oops"}, None)).encode(), "application/json"),
    "json vectors": (json.dumps(spoiled(GOOD.tolist(), [1, 2], "text")).encode(), "application/json"),
    "npy": (written(np.save, WITH_NAN), None),
    "parquet": (pd.DataFrame(spoiled(GOOD, [0, 1e99, 0], [np.inf] * 3), columns=[*"abc"]).to_parquet(), None),
    "xlsx": (written(pd.DataFrame(spoiled(RECORDS, {"a": "x"}, {"c": "y"})).to_excel, index=False), None),
}


@pytest.mark.parametrize("form", FILES)
def test_the_good_rows_of_a_first_file_come_whole(form):
    numbers, samples, bad = sift(*FILES[form])
    assert [row.row for row in bad] == [7, 29]
    assert numbers == [row for row in range(30) if row not in (7, 29)]
    found = samples.data if samples.kind == "vector" else np.column_stack([*samples.data.columns.values()])
    assert np.array_equal(found, GOOD[numbers])


def test_labels_and_ids_stay_with_their_rows():
    body = written(np.savez, x=WITH_NAN, y=np.arange(30) + 100, ids=np.arange(30))
    numbers, samples, _ = sift(body, None)
    assert samples.ids == list(map(str, numbers)) and samples.labels == [str(row + 100) for row in numbers]


def test_rows_are_numbered_across_chunks(monkeypatch):
    monkeypatch.setattr(grids, "CHUNK_ROWS", 200)
    lines = [f"{row},{'x' if row % 199 == 0 else 0.5}" if row != 400 else "1,2,3" for row in range(450)]
    spec = infer_spec(as_samples([{"v": 0.5}]))
    numbers, samples, bad = sift(joined("n,v", *lines), "text/csv", spec, id_column="n")
    assert [row.row for row in bad] == [0, 199, 398, 400]
    assert "Row 398" in bad[2].reason and bad[2].cells == {"n": "398", "v": "x"}
    assert samples.ids == list(map(str, numbers))


def test_a_vector_model_leaves_out_the_same_column_of_every_row():
    lines = [f"part {row},{line}" for row, line in enumerate(spoiled(LINES, "1,oops,3", "1,,3"))]
    numbers, samples, bad = sift(
        joined("part,a,b,c", *lines), "text/csv", InputSpec(kind="vector", shape=(3,))
    )
    assert [row.row for row in bad] == [7, 29] and np.array_equal(samples.data, GOOD[numbers])


def test_a_file_of_the_wrong_sort_is_refused_early(monkeypatch):
    monkeypatch.setattr(sifting, "MOST_BAD_AT_FIRST", 10)
    with pytest.raises(InputError, match="first 10 rows"):
        sift(written(np.save, GOOD), None, InputSpec(kind="vector", shape=(4,)))


def test_what_is_slow_to_embed_is_learned_in_small_steps():
    def steps(data):
        return [len(chunk) for chunk in Batch(data, None, None, complete=False)]

    assert steps(np.zeros((40, 70, 70), np.uint8)) == [16, 16, 8]
    assert steps(["my card is lost"] * 300) == [256, 44]
    assert steps(["word " * 200] * 70) == [32, 32, 6]

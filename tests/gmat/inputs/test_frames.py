"""Arrow tables, Parquet files and masked arrays."""

import io

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from gmat.errors import InputError
from gmat.inputs import Column, InputSpec, ReadOptions, as_samples, conform, infer_spec, read

VECTORS = np.random.default_rng(0).normal(size=(4, 3)).astype(np.float32)
LABELS = ["a", "b", None, "a"]


class Foreign:
    """Like a Polars DataFrame, it shows its data through Arrow's stream interface."""

    def __init__(self, table):
        self.schema, self.__arrow_c_stream__ = table.schema, table.__arrow_c_stream__


def parquet(table, spec=None, **options):
    file = io.BytesIO()
    pq.write_table(pa.table(table), file)
    (samples,) = read(file.getvalue(), None, ReadOptions(**options), spec)
    return samples


def rows(samples, spec=None):
    samples = conform(samples, infer_spec(samples, spec))
    return [samples.to_json(row) for row in range(len(samples))]


@pytest.mark.parametrize("form", [pa.table, Foreign, lambda table: table.combine_chunks().to_batches()[0]])
@pytest.mark.parametrize("lists", [pa.list_(pa.float32(), 3), pa.large_list(pa.float32())])
def test_an_arrow_table_with_an_embedding_column_is_vectors(form, lists):
    table = pa.table({"e": pa.array(VECTORS.tolist(), lists), "y": pa.array(LABELS).dictionary_encode()})
    table = pa.concat_tables([table[:1], table[1:]])
    samples = as_samples(form(table), options=ReadOptions(label_column="y"))
    assert (samples.data.tolist(), samples.labels) == (VECTORS.tolist(), LABELS)
    assert as_samples(VECTORS, table["y"]).labels == LABELS


def test_an_arrow_table_keeps_its_names_and_gaps():
    records = [{"n": 1, "site": "north", "on": True}, {"n": None, "site": None, "on": None}]
    assert rows(as_samples(pa.Table.from_pylist(records))) == records
    with pytest.raises(InputError, match="no samples"):
        as_samples(pa.Table.from_pylist(records)[:0])


def test_a_vector_model_finds_the_embeddings_among_other_columns():
    table = pa.table({"a": [1.5] * 4, "b": [2.5] * 4, "c": [0.5] * 4, "e": VECTORS.tolist()})
    samples = as_samples(table, spec=InputSpec(kind="vector", shape=(3,)))
    assert samples.data.tolist() == VECTORS.tolist()
    assert samples.notes == ("Only column 'e' is used, not 'a', 'b', 'c'.",)
    assert "kind vector" in infer_spec(as_samples(table)).columns[3].reason
    with pytest.raises(InputError, match="Row 0 has no vector in column 'e'"):
        as_samples(pa.table({"e": [None, [1.5, 2.5]]}))


def test_the_index_in_a_pandas_parquet_file_is_not_data():
    shuffled = pd.DataFrame({"e": list(VECTORS)}, index=[7, 2, 9, 4])
    assert parquet(shuffled).data.tolist() == VECTORS.tolist()
    assert as_samples(shuffled.map(tuple)).data.tolist() == VECTORS.tolist()
    frame = pd.DataFrame({"x": [1.5, 2.5, 0.5]}, index=pd.Index([70, 20, 90], name="customer"))
    assert rows(parquet(frame)) == rows(as_samples(frame))
    assert "index was left out: 'customer'" in parquet(frame).notes[0]
    assert parquet(frame, id_column="customer").ids == ["70", "20", "90"]
    spec = InputSpec(kind="table", columns=[Column(name="customer", type="number")])
    assert rows(parquet(frame, spec), spec)[0] == {"x": 1.5, "customer": 70}


def test_text_stored_as_bytes_is_text_and_other_bytes_are_not():
    table = pa.table({"site": ["Zürich".encode(), None], "blob": [b"\xff\xfe", b"\0"]})
    for samples in (parquet(table), as_samples(table), as_samples(table.to_pandas())):
        assert rows(samples) == [{"site": "Zürich"}, {"site": None}]
    assert parquet(table, text_column="site").data == ["Zürich", ""]
    with pytest.raises(InputError, match=r"Row 0, column 'blob': expected text.*not UTF-8"):
        parquet(table, text_column="blob")


@pytest.mark.parametrize("form", [np.ma.array, list])
@pytest.mark.parametrize("dtype", [int, float])
def test_what_a_mask_hides_is_missing(form, dtype):
    data = np.ma.masked_equal(np.array([[1, 2], [3, -999]], dtype), -999)
    with pytest.raises(InputError, match=r"Row 1, column 1: .* masked"):
        as_samples(form(data))
    spec = InputSpec(kind="table", columns=[Column(name=name, type="number") for name in "ab"])
    assert rows(as_samples(form(data), spec=spec), spec) == [{"a": 1, "b": 2}, {"a": 3, "b": None}]
    assert as_samples(form(data[:1])).data.tolist() == [[1, 2]]
    assert as_samples(data.data, data[:, 1:]).labels == ["2", None]

"""Tables in Arrow's layout: PyArrow's and Polars', and the batches of a Parquet file."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from gmat.errors import InputError
from gmat.inputs import cells, durations, tables
from gmat.inputs.columns import column_key
from gmat.inputs.labels import show_all
from gmat.inputs.options import ReadOptions
from gmat.inputs.samples import Samples, Table, objects
from gmat.inputs.spec import InputSpec
from gmat.inputs.values import no_samples
from gmat.records import Array


def from_stream(data: Any, options: ReadOptions, spec: InputSpec | None) -> Samples:
    """From anything with Arrow's `__arrow_c_stream__`."""
    try:
        table = pa.table(data)
    except pa.ArrowException as error:
        raise InputError(f"A column has a type that Arrow lacks ({error}). Cast it to another.") from None
    if not min(table.shape):
        raise no_samples()
    coded = [field.name for field in table.schema if pa.types.is_dictionary(field.type)]
    return to_samples(table, options, spec, 0, coded)


def to_samples(
    batch: Any, options: ReadOptions, spec: InputSpec | None, start: int, coded: Sequence[str] = ()
) -> Samples:
    """As in a DataFrame, the index that pandas saved is not a column, unless it is asked for by name.

    The `coded` columns are categories, and so are those that were in pandas.
    """
    index = [name for name in _index(batch.schema) if column_key(name) not in tables.asked_for(options, spec)]
    if len(index) == batch.num_columns:
        index = []
    batch = batch.drop_columns(index)
    names = tables.check_names(batch.schema.names)
    coded = [*coded, *_categoricals(batch.schema)]
    categorical = frozenset(
        kept for kept, name in zip(names, batch.schema.names, strict=True) if name in coded
    )
    table = Table(dict(zip(names, map(_column, batch.columns), strict=True)), categorical)
    samples = tables.to_samples(table, options, spec, start)
    if named := [name for name in index if not name.startswith("__index_level_")]:
        note = f"The table's index was left out: {show_all(named)}. To keep it, save it after reset_index()."
        return replace(samples, notes=(*samples.notes, note))
    return samples


def _index(schema: Any) -> list[str]:
    # A plain range is described there instead of named, and a column may have been dropped since.
    match schema.pandas_metadata:
        case {"index_columns": list(saved)}:
            return [name for name in schema.names if name in saved]
    return []


def _categoricals(schema: Any) -> Iterator[str]:
    match schema.pandas_metadata:
        case {"columns": list(saved)}:
            for column in saved:
                match column:
                    case {"pandas_type": "categorical", "field_name": str(name)}:
                        yield name


def _column(column: Any) -> Array:
    if isinstance(column, pa.ChunkedArray):
        return np.concatenate([_column(chunk) for chunk in column.chunks])
    if pa.types.is_dictionary(column.type):
        words = objects([*_column(column.dictionary).tolist(), None])
        return words[column.indices.cast(pa.int64()).fill_null(-1).to_numpy()]
    if pa.types.is_floating(column.type) or (pa.types.is_integer(column.type) and not column.null_count):
        return column.to_numpy(zero_copy_only=False)
    if pa.types.is_duration(column.type):
        counts = column.cast(pa.int64()).to_pylist()
        return objects([None if n is None else durations.Ticks(f"{n} {column.type.unit}") for n in counts])
    if pa.types.is_temporal(column.type):
        column = column.cast(pa.string())
    return objects([cells.plain(cell) for cell in column.to_pylist()])

"""The result's rows: the answers, where each sample came from, and the user's own columns.

Those are kept as text, since a column's type is known only once all rows have been seen.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, Field

from gmat.errors import LimitError
from gmat.inputs import InputSpec, Samples, column_key
from gmat.records import Assignments, brief_marks
from gmat_app.spreadsheets import ColumnTypes, as_text

Cells = Mapping[str, Sequence[Any]]

# Programs read these by position, so a new one goes last.
OURS = {
    "row": pa.int64(),
    "id": pa.string(),
    "prototype": pa.int64(),
    "name": pa.string(),
    "weight": pa.float64(),
    "label": pa.string(),
    "confidence": pa.float64(),
    "novelty_score": pa.float64(),
    "is_novel": pa.bool_(),
    "given_label": pa.string(),
    "text": pa.string(),
    "version": pa.int64(),
    "file": pa.string(),
    "marks": pa.string(),
    "batch": pa.string(),
    "time": pa.timestamp("us", "UTC"),
}
# A user's column is stored as it was written and, where that differs, as the numbers that it was read as.
WRITTEN, TYPED = "written:", "typed:"
MAX_META_COLUMNS = 256


class Columns(BaseModel):
    """Those that a result has so far."""

    ours: set[str] = Field(default_factory=set)
    users: list[str] = Field(default_factory=list)
    types: ColumnTypes = Field(default_factory=ColumnTypes)

    def note(self, table: pa.Table) -> None:
        names = table.column_names
        self.ours.update(OURS.keys() & names)
        self._add(name.removeprefix(WRITTEN) for name in names if name.startswith(WRITTEN))
        texts = (chunk for column in table.columns if column.type == pa.string() for chunk in column.chunks)
        self.types.is_ascii &= all(
            text.buffers()[2].to_pybytes().isascii() for text in texts if text.buffers()[2]
        )

    def include(self, other: "Columns") -> None:
        self.ours |= other.ours
        self._add(other.users)
        self.types.is_ascii &= other.types.is_ascii
        for name, seen in other.types.seen.items():
            self.types.seen.setdefault(name, set()).update(seen)

    def lack(self, names: Iterable[str]) -> list[str]:
        present = set(map(column_key, self.users))
        return [name for name in names if column_key(name) not in present]

    def _add(self, users: Iterable[str]) -> None:
        self.users = list(dict.fromkeys([*self.users, *users]))


class Repeater:
    """Makes the columns that repeat what came with the samples.

    `keep` names the user's columns and meta fields. Without it they are the meta fields and a series' entity.
    """

    def __init__(self, spec: InputSpec, params: Mapping[str, Any]) -> None:
        self.columns = Columns()
        self._keep, self._all = set(map(column_key, params.get("keep", ()))), bool(params.get("keep_all"))
        self._entity = spec.series.entity if spec.series else None
        self._meta: dict[str, None] = {}

    def table(self, samples: Samples, written: Cells, typed: Cells, **ours: Any) -> pa.Table:
        """`written` and `typed` have the cells of every column that it `wants`."""
        ours = {"id": samples.ids, "given_label": samples.labels} | ours
        if samples.kind == "text":
            ours.setdefault("text", samples.data)
        if samples.times is not None:
            microseconds = (np.nan_to_num(samples.times) * 1e6).round().astype(np.int64)
            ours["time"] = pa.array(microseconds, OURS["time"], mask=np.isnan(samples.times))
        arrays = {name: pa.array(cells, OURS[name]) for name, cells in ours.items() if cells is not None}
        own = set(map(column_key, written))
        meta = {name: cells for name, cells in self._meta_of(samples).items() if column_key(name) not in own}
        for name, cells in {**written, **meta}.items():
            key, types = column_key(name), self.columns.types
            as_read = _texts(types.noted(key, cell) for cell in typed.get(name, cells))
            if typed.get(name, cells) is cells:
                arrays[WRITTEN + name] = as_read
            else:
                arrays[WRITTEN + name] = _texts(ColumnTypes().noted(key, cell) for cell in cells)
                arrays[TYPED + name] = as_read
        self.columns.note(table := pa.table(arrays))
        return table

    def wants(self, column: str, meta: Iterable[str] = ()) -> bool:
        wanted = self._keep or set(map(column_key, filter(None, (*meta, self._entity))))
        return self._all or column_key(column) in wanted

    def _meta_of(self, samples: Samples) -> Cells:
        rows = samples.meta or []
        names = [name for name in dict.fromkeys(n for row in rows for n in row) if self.wants(name, [name])]
        self._meta |= dict.fromkeys(names)
        if len(self._meta) > MAX_META_COLUMNS:
            raise LimitError(
                f"The samples have more than {MAX_META_COLUMNS} different meta fields. "
                "Name those that the result should have with `keep`."
            )
        return {name: [row.get(name) for row in rows] for name in names}


def _texts(cells: Iterable[Any]) -> pa.Array:
    return pa.array([None if cell is None else as_text(cell) for cell in cells], pa.string())


def answers(assigned: Assignments) -> pa.Table:
    names = ("prototype", "weight", "label", "confidence", "novelty_score", "is_novel")
    arrays = {name: pa.array(getattr(assigned, name), OURS[name], from_pandas=True) for name in names}
    marks: list[str | None] = [None] * len(assigned.marks)
    for row in assigned.marks.nonzero()[0].tolist():
        marks[row] = brief_marks(assigned.marks[row])
    return pa.table(arrays | {"marks": pa.array(marks, pa.string())})


def side_by_side(left: pa.Table, right: pa.Table) -> pa.Table:
    return pa.table([*left.columns, *right.columns], [*left.column_names, *right.column_names])


def joined(tables: Sequence[pa.Table]) -> pa.Table:
    """One below the other. A column that some lack is null there."""
    return pa.concat_tables(tables, promote_options="default")


def pack(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
    with pa.ipc.new_stream(sink, table.schema, options=options) as writer:
        writer.write_table(table.combine_chunks())
    return bytes(sink.getvalue())


def unpack(data: bytes) -> pa.Table:
    return pa.ipc.open_stream(data, options=pa.ipc.IpcReadOptions(use_threads=False)).read_all()

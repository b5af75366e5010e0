"""Writes a result out as it is read, so that one of any size takes little memory."""

import codecs
import io
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from gmat.inputs import column_key
from gmat_app.results.tables import OURS, TYPED, WRITTEN, Columns, joined
from gmat_app.spreadsheets import UsersColumns, inert

GROUP_ROWS, GROUP_BYTES = 100_000, 32 * 2**20  # that are written at once
ALWAYS = {"row", "prototype", "name", "weight", "label", "confidence", "novelty_score", "is_novel", "version"}
_ARROW = {bool: pa.bool_(), int: pa.int64(), float: pa.float64(), str: pa.string()}


class Writer:
    def __init__(self, columns: Columns, version: int, names: Mapping[int, str]) -> None:
        self._types, self._version, self._names = columns.types, version, names
        self._ours = {name: kind for name, kind in OURS.items() if name in ALWAYS | columns.ours}
        self._users: dict[str, list[str]] = defaultdict(list)  # with the ways in which each was spelt
        beside = UsersColumns(self._ours)
        for name in columns.users:
            self._users[beside.name_for(name)].append(name)

    def csv(self, tables: Iterable[pa.Table]) -> Iterator[bytes]:
        if not (self._types.is_ascii and "".join([*self._users, *self._names.values()]).isascii()):
            yield codecs.BOM_UTF8
        for number, table in enumerate(self._groups(tables, typed=False)):
            cells = [_inert(column) if column.type == pa.string() else column for column in table.columns]
            options = pa.csv.WriteOptions(include_header=not number)
            # In one piece: after an empty first one, pyarrow 21 writes the header again.
            whole = pa.table(cells, list(map(inert, table.column_names))).combine_chunks()
            pa.csv.write_csv(whole, sink := io.BytesIO(), options)
            yield sink.getvalue()

    def parquet(self, tables: Iterable[pa.Table]) -> Iterator[bytes]:
        sink = _Tap()
        with pa.parquet.ParquetWriter(sink, self._dressed(_NO_ROWS, typed=True).schema) as writer:
            for table in self._groups(tables, typed=True):
                writer.write_table(table)
                yield sink.drain()
        yield sink.drain()

    def _groups(self, tables: Iterable[pa.Table], *, typed: bool) -> Iterator[pa.Table]:
        """At least one."""
        held, rows, size = [self._dressed(_NO_ROWS, typed=typed)], 0, 0
        for table in tables:
            if rows >= GROUP_ROWS or size >= GROUP_BYTES:
                yield joined(held)
                held, rows, size = [], 0, 0
            held.append(self._dressed(table, typed=typed))
            rows, size = rows + len(table), size + held[-1].nbytes
        yield joined(held)

    def _dressed(self, table: pa.Table, *, typed: bool) -> pa.Table:
        """With all of the result's columns, in their order."""
        stored, arrays = dict(zip(table.column_names, table.columns, strict=True)), {}
        for name, spellings in self._users.items():
            keys = [prefix + each for each in spellings for prefix in (TYPED, WRITTEN)[not typed :]]
            cells = next((stored[key] for key in keys if key in stored), pa.nulls(len(table), pa.string()))
            kind = self._types.of(column_key(spellings[0])) if typed else str
            arrays[name] = cells if kind is str else _cast(cells, kind)
        named = pc.index_in(stored["prototype"], pa.array(self._names, pa.int64()))
        stored["name"] = pa.array(self._names.values(), pa.string()).take(named)
        stored["version"] = pa.repeat(self._version, len(table))
        for name, arrow in self._ours.items():
            arrays[name] = stored[name] if name in stored else pa.nulls(len(table), arrow)
        return pa.table(arrays)


_NO_ROWS = pa.table({"prototype": pa.array([], pa.int64())})


def _cast(texts: pa.ChunkedArray, kind: type) -> pa.ChunkedArray:
    return pc.if_else(pc.equal(texts, ""), None, texts).cast(_ARROW[kind])


def _inert(texts: pa.ChunkedArray) -> pa.Array:
    """Only those that start with neither a letter nor a digit are looked at one by one."""
    cells = texts.combine_chunks()
    suspect = pc.match_substring_regex(cells, r"^[^\pL\pN]").fill_null(False)
    safe = pa.array(map(inert, cells.filter(suspect).to_pylist()), pa.string())
    return pc.replace_with_mask(cells, suspect, safe)


class _Tap(io.RawIOBase):
    """A file that hands on what was written to it."""

    def __init__(self) -> None:
        self._waiting, self._written = bytearray(), 0

    def writable(self) -> bool:
        return True

    def write(self, data: bytes) -> int:  # type: ignore[override]
        self._waiting += data
        self._written += len(data)
        return len(data)

    def tell(self) -> int:
        return self._written

    def drain(self) -> bytes:
        data, self._waiting = bytes(self._waiting), bytearray()
        return data

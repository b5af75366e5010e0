"""Reads a file to be scored, and holds it on disk so that the transaction which stores it is short."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import IO, Any

import pyarrow as pa

from gmat.errors import InputError
from gmat.inputs import InputSpec, Rows, Samples, Sieve, Table, column_key, conform, read
from gmat_app.results.tables import Repeater, pack
from gmat_app.store import batches
from gmat_app.store.scorings import Chunk
from gmat_app.uploads import MAX_NOTES, Upload

CHUNK_ROWS = 8192


class Intake:
    def __init__(self, upload: Upload, spec: InputSpec, params: Mapping[str, Any], file: IO[bytes]) -> None:
        self._options, self._spec, self._file = upload.options, spec, file
        self._repeater, self._sizes = Repeater(spec, params), list[tuple[int, int, int]]()
        self.columns, notes, content = self._repeater.columns, dict[str, None](), hashlib.sha256()
        sieve = Sieve(upload.options, spec)
        for rows in sieve.sift(partial(read, upload.body, upload.content_type), may_be_empty=False):
            notes |= dict.fromkeys(rows.samples.notes[: max(0, MAX_NOTES - len(notes))])
            for start in range(0, len(rows), CHUNK_ROWS):
                for chunk in self._chunks(rows[start : start + CHUNK_ROWS]):
                    content.update(chunk.cells)
                    content.update(chunk.data)
                    file.writelines((chunk.cells, chunk.data))
                    self._sizes.append((chunk.rows, len(chunk.cells), len(chunk.data)))
        if lacking := self.columns.lack(params.get("keep", ())):
            raise InputError(f"There is no column {lacking[0]!r} to keep.", code="missing_column")
        self.notes, self.fingerprint = list(notes), content.hexdigest()

    def __iter__(self) -> Iterator[Chunk]:
        self._file.seek(0)
        for rows, cells, data in self._sizes:
            yield Chunk(rows, self._file.read(cells), self._file.read(data))

    def _chunks(self, rows: Rows) -> Iterator[Chunk]:
        samples = conform(rows.samples, self._spec) if rows.samples.kind == "image" else rows.samples
        table, start = self._repeated(rows, samples), 0
        bare = Samples(kind=samples.kind, data=samples.data, levels=samples.levels)
        for chunk in batches.split(bare, finely=False):
            yield Chunk(chunk.rows, pack(table.slice(start, chunk.rows)), chunk.data)
            start += chunk.rows

    def _repeated(self, rows: Rows, samples: Samples) -> pa.Table:
        columns, meta = rows.written.columns, samples.meta[0] if samples.meta else ()
        kept = {name: cells for name, cells in columns.items() if self._repeater.wants(name, meta)}
        ours: dict[str, Any] = {"row": rows.numbers}
        if samples.kind == "image" and "filename" in columns:
            ours["file"] = [name.encode(errors="replace").decode() for name in columns["filename"]]
        # Our own columns would only repeat these.
        texts = self._options.text_columns or self._spec.text_columns
        origins = {"id": self._options.id_column, "text": texts[0] if len(texts) == 1 else None}
        keys = set(map(column_key, kept))
        ours |= {name: None for name, origin in origins.items() if origin and column_key(origin) in keys}
        rows = replace(rows, written=Table(kept))
        return self._repeater.table(samples, rows.columns(typed=False), rows.columns(typed=True), **ours)

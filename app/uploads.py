"""From a request's body to a stored batch, through temporary files, so that memory stays bounded."""

import hashlib
import re
import tempfile
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import IO, Any, Literal, TypeVar

import anyio
import numpy as np
import orjson
from fastapi import Request
from pydantic import BaseModel, ConfigDict, Field
from starlette.datastructures import QueryParams

from gmat.errors import InputError
from gmat.inputs import (
    InputSpec,
    ReadOptions,
    Samples,
    Table,
    column_key,
    conform,
    infer_spec,
    read,
    time_hints,
)
from gmat_app.bodies import PIECE_BYTES, stream_body
from gmat_app.layouts import Layout
from gmat_app.refusals import BusyError, StalledError, TableError
from gmat_app.settings import ServiceSettings
from gmat_app.store import batches, models
from gmat_app.store.tables import ModelRow

T = TypeVar("T")

PARSED_AT_ONCE = 2
EXPANSION = 4  # an archive may unpack to this many times the limit on a body
MAX_NOTES = 100
STALL_SECONDS = 120
FAR_AHEAD_SECONDS = 86_400
# Seconds at which a date lands if it is written as a number, such as a spreadsheet's 45725 or 20250309.
MISREAD_DATES = 25_569, 21_000_000
REPEATED = ("text_column", "meta_columns")


class ReadQuery(BaseModel):
    """How to read a file. A misspelt name is refused, as it would turn a label column into data."""

    model_config = ConfigDict(extra="forbid")

    label_column: str | None = Field(
        None, description="The column of labels. For a zip of images: `folder` or `none`."
    )
    id_column: str | None = Field(None, description="The column of sample ids.")
    text_column: tuple[str, ...] = Field(
        (), description="The column of texts, which makes this a text model. Repeat it to join several."
    )
    time_column: str | None = Field(None, description="The column that says when each sample happened.")
    meta_columns: tuple[str, ...] = Field(
        (), description="A column that is kept with its samples, and not learned. Repeat it for more."
    )
    time_zone: str | None = Field(
        None, description="Of times that name none, such as Europe/Berlin. By default UTC."
    )
    date_order: Literal["dmy", "mdy", "ymd"] | None = Field(
        None, description="Settles dates such as 03/04/2025."
    )
    decimal: Literal[".", ","] | None = Field(None, description="Settles numbers such as 1,234.")
    encoding: str | None = Field(None, description="Of a file that is neither Unicode nor Windows-1252.")
    sheet: str | None = Field(None, description="Of a workbook with several.")


def query_fields(params: QueryParams) -> dict[str, Any]:
    """For a route that checks its query itself: the last value of each name, or all of one that repeats."""
    return dict(params) | {name: params.getlist(name) for name in REPEATED if name in params}


class PreviewQuery(ReadQuery):
    """What a first batch says here binds the model only while it is stored, unlike a declared `input`."""

    columns: str | None = Field(
        None,
        description="For a table's first batch: JSON, as in `input.columns`, of those to read otherwise.",
    )
    series: str | None = Field(None, description="For a table's first batch: JSON, as in `input.series`.")


class UploadQuery(PreviewQuery):
    filename: str | None = Field(None, max_length=256, description="For the list of batches to show.")
    skip_stored_ids: bool = Field(False, description="Leave out rows whose id is taken, and store the rest.")


@dataclass(kw_only=True)
class Upload:
    body: IO[bytes]
    content_type: str | None
    options: ReadOptions
    layout: Layout | None = None
    spec: InputSpec | None = None  # once reading has begun
    notes: dict[str, None] = field(default_factory=dict)  # a set that keeps its order

    def parts(self, model: ModelRow) -> Iterator[Samples]:
        """Conformed to the model's input, or else to the one that the first part suggests."""
        given = models.spec(model)
        if self.layout and given and model.input:
            self.layout.require_in(given)
        elif self.layout:
            given = self.layout.over(given)
        self.spec, self.notes = given if model.input else None, {}
        self.body.seek(0)
        for part in read(self.body, self.content_type, self.options, given):
            is_first = self.spec is None
            try:
                if self.spec is None:
                    self.spec = infer_spec(part, given)
                    self.notes |= dict.fromkeys([*_ignored_in_vain(part, given), *_readings(self.spec)])
                conformed = conform(part, self.spec)
            except InputError as error:
                if model.input or part.kind != "table" or type(error) is not InputError:
                    raise
                raise TableError(error, list(part.data.columns)) from error
            if is_first and part.kind == "table":
                learned = {column_key(column.name) for column in self.spec.used_columns}
                others = {n: cells for n, cells in part.data.columns.items() if column_key(n) not in learned}
                self.notes |= dict.fromkeys(time_hints(conformed, Table(others)))
            if len(self.notes) < MAX_NOTES:
                doubts = *_on_times(conformed, self.spec), *_on_ids(conformed)
                self.notes |= dict.fromkeys((*part.notes, *conformed.notes, *doubts))
            yield conformed


def _ignored_in_vain(first: Samples, given: InputSpec | None) -> list[str]:
    """Only a note, since such a column may come in a later batch."""
    if given is None or first.kind != "table":
        return []
    present = set(map(column_key, first.data.columns))
    return [
        f"The input ignores a column {column.name!r}, but the samples have none of that name."
        for column in given.columns or ()
        if column.type == "ignore" and column_key(column.name) not in present
    ]


def _on_times(part: Samples, spec: InputSpec) -> Iterator[str]:
    """Only for samples that are stored: no answer depends on what these say."""
    column = part.time_and_meta.time_column or spec.time_column or spec.clock
    if column and (part.times is None or np.isnan(part.times).any()):
        yield f"Samples with no readable time in a column {column!r} take the time of their arrival."
    if part.times is not None and (part.times > time.time() + FAR_AHEAD_SECONDS).any():
        yield "Some times lie in the future. Check their year, and the order of day and month."
    known = np.empty(0) if part.times is None else part.times[~np.isnan(part.times)]
    if known.size and MISREAD_DATES[0] < known.min() <= known.max() < MISREAD_DATES[1]:
        yield (
            "The times fall in 1970, since a number counts seconds from then. If they are dates, such as a "
            "spreadsheet's 45725.69, write them as 2025-03-09 16:30."
        )


def _on_ids(part: Samples) -> Iterator[str]:
    """Unlike a label, an id keeps its spelling, since programs ask for it by that."""
    if part.ids and all(re.fullmatch(r"\d+\.0+", each) for each in part.ids):
        yield "The ids end in .0 and are kept as written, so '7.0' is not the sample that '7' is."


def _readings(spec: InputSpec) -> list[str]:
    """Said once, when they are inferred. A column that is left out is noted with every batch."""
    noted = [column for column in spec.used_columns if column.reason][: MAX_NOTES // 2]
    return [f"Column {column.name!r} is a {column.type}: {column.reason}." for column in noted]


class Spool:
    """Checked chunks, waiting on disk so that the transaction which stores them is short."""

    def __init__(self, file: IO[bytes], parts: Iterator[Samples]) -> None:
        self._file = file
        self._sizes: list[tuple[int, int]] = []
        content = hashlib.sha256()  # of the samples, not the body: a multipart boundary differs between tries
        for part in parts:
            for chunk in batches.split(part, finely=False):  # as stored fingerprints were made
                content.update(_head(chunk))
                content.update(chunk.data)
            for chunk in batches.split(part):
                file.writelines((head := _head(chunk), chunk.data))
                self._sizes.append((len(head), len(chunk.data)))
        self.fingerprint = content.hexdigest()

    def __iter__(self) -> Iterator[batches.Chunk]:
        self._file.seek(0)
        for head, data in self._sizes:
            yield batches.Chunk(**orjson.loads(self._file.read(head)), data=self._file.read(data))


def _head(chunk: batches.Chunk) -> bytes:
    meta = {"meta": chunk.meta} if chunk.meta else {}  # so that fingerprints from 0.1.0 still match
    return orjson.dumps({"rows": chunk.rows, "labels": chunk.labels, "ids": chunk.ids} | meta)


class Uploads:
    """Bounds how many uploads a process receives, and how many of them it parses, at once."""

    def __init__(self, settings: ServiceSettings) -> None:
        self._settings = settings
        self._receiving = 0
        self._parsing = anyio.CapacityLimiter(PARSED_AT_ONCE)

    def scratch_file(self) -> IO[bytes]:
        """It has no name, so not even a kill leaves it behind."""
        return tempfile.TemporaryFile(dir=self._settings.spool_dir)

    @asynccontextmanager
    async def receive(self, request: Request) -> AsyncIterator[IO[bytes]]:
        if self._receiving >= self._settings.max_uploads:
            raise BusyError(
                f"{self._receiving} uploads are under way, which is the limit. Try again shortly."
            )
        self._receiving += 1
        try:
            with self.scratch_file() as file:
                await _copy(stream_body(request, self._settings.max_upload_bytes), file)
                yield file
        finally:
            self._receiving -= 1

    async def work(self, function: Callable[..., T], *args: Any) -> T:
        return await anyio.to_thread.run_sync(function, *args, limiter=self._parsing)

    async def process(self, request: Request, query: ReadQuery, use: Callable[[Upload], T]) -> T:
        """Receive a body of samples, then hand it to `use` in a thread."""
        limits = self._settings
        options = ReadOptions(
            **query.model_dump(include=set(ReadQuery.model_fields)),
            max_rows=limits.max_upload_rows,
            max_bytes=EXPANSION * limits.max_upload_bytes,
        )
        layout = Layout.parse(query.columns, query.series) if isinstance(query, PreviewQuery) else None
        async with self.receive(request) as body:
            media = request.headers.get("content-type")
            return await self.work(use, Upload(body=body, content_type=media, options=options, layout=layout))


async def _copy(pieces: AsyncIterator[bytes], file: IO[bytes]) -> None:
    waiting = bytearray()
    with anyio.move_on_after(STALL_SECONDS) as silence:  # or a vanished client would keep its place for ever
        async for piece in pieces:
            waiting += piece
            if len(waiting) >= PIECE_BYTES:
                await anyio.to_thread.run_sync(file.write, waiting)
                waiting.clear()
            silence.deadline = anyio.current_time() + STALL_SECONDS
    if silence.cancelled_caught:
        raise StalledError(f"No more of the body came for {STALL_SECONDS} seconds. Send it again.")
    file.write(waiting)
    file.seek(0)

"""A file's rows, each with its number and its cells as written, and the bad ones set aside."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from gmat.errors import InputError
from gmat.inputs import tables, time_and_meta, times, values
from gmat.inputs.conforming import conform
from gmat.inputs.labels import show, show_all
from gmat.inputs.majority import majority_spec, vector_columns
from gmat.inputs.options import ReadOptions
from gmat.inputs.samples import Samples, Table, objects
from gmat.inputs.sifted import BadRow, Rows, SetAside
from gmat.inputs.spec import InputSpec, TimeAndMeta
from gmat.inputs.transcript import Damaged, Deferred, Transcript, Unreadable
from gmat.records import Array

MOST_BAD_AT_FIRST = 1000  # rows before the first good one. After so many, the file itself is at fault

_IMAGES_AT_ONCE = 256
_NOTHING = Samples(kind="table", data=Table({}))


Read = Callable[[ReadOptions, InputSpec | None], Iterable[Samples]]
Check = Callable[[Samples], Samples]


class Sieve:
    """Reads one file. Without `set_aside`, the first bad row raises its error.

    To score, samples come conformed to `spec`, but for images, which would grow. To store, they come as they
    were read, each id must be new to the file, and a `spec` that isn't `complete` is completed.
    """

    def __init__(
        self,
        options: ReadOptions,
        spec: InputSpec | None,
        set_aside: SetAside | None = None,
        *,
        to_store: bool = False,
        complete: bool = True,
    ) -> None:
        self._options, self._given, self._set_aside, self._to_store = options, spec, set_aside, to_store
        self._spec = spec if complete else None
        self._transcript = Transcript()
        self._fields: list[str] = []  # of the records so far: writers leave out empty ones
        self._numeric: list[str] | None = None  # the columns that a vector model takes
        self._ids: set[str] = set()
        self._faults: dict[int, InputError] = {}  # of the chunk at hand, by position
        self._first_fault: InputError | None = None
        self._any_good = False

    def sift(self, read: Read, *, may_be_empty: bool) -> Iterator[Rows]:
        try:
            if self._spec is None and self._set_aside:
                self._spec = Sieve(self._options, self._given, _forget)._infer(read)
                self._given = self._spec or self._given
            for chunk, lines in self._chunks(read):
                yield self._rows(chunk, lines)
        except InputError as error:
            if error.code != "empty" or not may_be_empty or self._any_good or self._first_fault:
                raise
            yield self._header()
        if self._first_fault and not self._any_good:
            raise self._no_good_row("every row")

    def column_names(self, read: Read) -> Iterator[str]:
        """Those of each chunk in turn, whatever its rows hold."""
        self._set_aside = _forget
        with _perhaps_empty():
            for chunk, _ in self._chunks(read):
                yield from self._written(chunk).columns
        yield from self._transcript.columns or ()

    def _chunks(self, read: Read) -> Iterator[tuple[Samples, dict[int, str]]]:
        """Each with its lines that are no rows at all, by position. Those are refused already."""
        for chunk in read(replace(self._options, transcript=self._transcript), self._given):
            self._faults = {}
            lines = self._unreadable(chunk)
            chunk = self._tabulated(chunk, lines)
            self._settle_dates(chunk)
            yield chunk, lines

    def _settle_dates(self, chunk: Samples) -> None:
        """From the whole chunk, since a few of its rows may not show whether the day comes first."""
        table, spec = getattr(chunk.data, "rows", None), self._given
        how = TimeAndMeta.of(self._options, spec)
        if isinstance(table, Table):
            for name in table.present(time_and_meta.time_columns(self._options, spec)):
                how = times.with_order(how, table.columns[name].tolist())
            self._options = replace(self._options, date_order=how.date_order)

    def _infer(self, read: Read) -> InputSpec | None:
        """From the first chunk. The file is then read again, since its columns' types say how."""
        with _perhaps_empty():
            for chunk, _ in self._chunks(read):
                if chunk.kind == "image":
                    return None
                return majority_spec([part for _, part in self._sound_rows(chunk, _as_it_is)], self._given)
        return None

    def _header(self) -> Rows:
        """A file with no rows must still have the columns that the model and the options name."""
        names = list(self._transcript.columns or ())
        try:
            if names:
                blank = Table({name: objects(["0"]) for name in names})
                self._check(tables.to_samples(blank, self._options, self._given))
        except InputError as error:
            if error.code in ("missing_column", "wrong_kind"):
                raise
        written = Table({name: objects([]) for name in names})
        return Rows(
            numbers=np.arange(0), samples=replace(_NOTHING, notes=("The file has no rows.",)), written=written
        )

    def _rows(self, chunk: Samples, lines: dict[int, str]) -> Rows:
        sound = self._sound_rows(chunk, self._check)
        places = np.concatenate([np.arange(0), *(at for at, _ in sound)])
        samples = Samples.concat([part for _, part in sound]) if sound else _NOTHING
        if self._to_store and samples.ids:
            is_new = np.array(
                [self._is_new(*pair) for pair in zip(places.tolist(), samples.ids, strict=True)]
            )
            places, samples = places[is_new], samples.take(is_new)
        written = self._written(chunk)
        for place, error in sorted(self._faults.items()):
            cells = {"line": lines[place]} if place in lines else _cells(written, place)
            assert self._set_aside is not None
            self._set_aside(BadRow(row=chunk.start + place, reason=str(error), cells=cells))
        return Rows(numbers=chunk.start + places, samples=samples, written=written[places])

    def _refuse(self, place: int, error: InputError) -> None:
        if self._set_aside is None:
            raise error
        self._faults[place], self._first_fault = error, self._first_fault or error

    def _no_good_row(self, which: str) -> InputError:
        assert self._first_fault is not None
        self._first_fault.add_note(f"There is a fault in {which}, so the file is refused.")
        return self._first_fault

    def _unreadable(self, chunk: Samples) -> dict[int, str]:
        """Refuse the lines that the reader marked, and return them by position."""
        rows = (
            chunk.data.rows
            if isinstance(chunk.data, Deferred)
            else chunk.data
            if chunk.kind == "image"
            else ()
        )
        if isinstance(rows, Table):
            rows = next(iter((self._transcript.columns or {}).values()), ())
        marks = {place: row for place, row in enumerate(rows) if isinstance(row, Unreadable | Damaged)}
        for place, mark in marks.items():
            self._refuse(place, mark.error)
        return {place: mark.line for place, mark in marks.items() if isinstance(mark, Unreadable)}

    def _tabulated(self, chunk: Samples, lines: dict[int, str]) -> Samples:
        """Records as one table, so that a field counts as a column whichever of the rows are looked at."""
        rows = chunk.data.rows if isinstance(chunk.data, Deferred) else None
        if not isinstance(rows, list | tuple):
            return chunk
        if 2 * sum(isinstance(row, Mapping) for row in rows) <= len(rows) - len(lines):
            return chunk
        for place, row in enumerate(rows):
            if not isinstance(row, Mapping) and place not in lines:
                message = f"Row {chunk.start + place}: expected an object like the others, got {show(row)}."
                self._refuse(place, InputError(message))
                lines[place] = str(row)
        records: list[Any] = [{} if place in lines else row for place, row in enumerate(rows)]
        table = tables.from_records(records, chunk.start, self._fields)
        self._fields = list(table.columns)
        return replace(chunk, data=replace(chunk.data, rows=table, convert=tables.to_samples))

    def _sound_rows(self, chunk: Samples, check: Check) -> list[tuple[Array, Samples]]:
        places = np.delete(np.arange(len(chunk)), list(self._faults))
        is_slow = chunk.kind == "image"  # halving would decode a file again and again
        return [
            found
            for run in (places[:, None] if is_slow else [places])
            for found in self._sound(chunk, run, check)
        ]

    def _sound(self, chunk: Samples, places: Array, check: Check) -> Iterator[tuple[Array, Samples]]:
        """Runs of rows that pass, in order. A run that fails is halved until the rows at fault are alone."""
        if not len(places):
            return
        try:
            samples = check(self._converted(chunk, places))
        except InputError as error:
            if self._set_aside is None or error.code in ("missing_column", "ambiguous"):
                if chunk.kind == "image" and self._transcript.columns:
                    error.add_note(f"That is {show(self._transcript.columns['filename'][places[0]])}.")
                raise
            if len(places) > 1:
                for half in np.array_split(places, 2):
                    yield from self._sound(chunk, half, check)
                return
            self._refuse(int(places[0]), error)
            if not self._any_good and chunk.start + places[0] + 1 >= MOST_BAD_AT_FIRST:
                raise self._no_good_row(f"each of the first {MOST_BAD_AT_FIRST:,} rows") from None
        else:
            self._any_good = True
            yield places, samples

    def _converted(self, chunk: Samples, places: Array) -> Samples:
        part = chunk if len(places) == len(chunk) else chunk.take(places)
        start = chunk.start + int(places[0])
        if not isinstance(part.data, Deferred):
            return replace(part, start=start)
        options = replace(part.data.options, transcript=None, date_order=self._options.date_order)
        samples = part.data.convert(part.data.rows, options, self._given, start)
        origins = TimeAndMeta.of(samples.time_and_meta, part.time_and_meta)
        samples = replace(samples, notes=(*part.notes, *samples.notes), time_and_meta=origins)
        return values.annotate(samples, part.labels, part.ids, part.times, part.meta)

    def _check(self, samples: Samples) -> Samples:
        spec = self._spec
        if samples.kind == "image" and (spec is None or spec.kind == "image"):
            return replace(samples, notes=_image_notes(samples, spec))
        if self._set_aside and samples.kind == "table" and spec and spec.kind == "vector":
            if self._numeric is None:  # once, since a few rows don't show which column is an id
                self._numeric = vector_columns(samples.data, spec)
            samples = _only(samples, self._numeric)
        conformed = conform(samples, spec) if spec else samples
        return samples if self._to_store else conformed

    def _is_new(self, place: int, sample_id: str) -> bool:
        if sample_id in self._ids:
            self._refuse(place, InputError(f"An earlier row has the same id, {show(sample_id)}."))
            return False
        self._ids.add(sample_id)
        return True

    def _written(self, chunk: Samples) -> Table:
        if (columns := self._transcript.columns) is not None and any(map(len, columns.values())):
            return Table({name: objects(cells) for name, cells in columns.items()})
        is_table = isinstance(chunk.data, Deferred) and isinstance(chunk.data.rows, Table)
        return chunk.data.rows if is_table else Table({})


@contextmanager
def _perhaps_empty() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        if error.code != "empty":
            raise


def _forget(_: BadRow) -> None:
    return None


def _as_it_is(samples: Samples) -> Samples:
    return samples


def _only(samples: Samples, names: list[str]) -> Samples:
    columns = samples.data.columns
    if not (others := [name for name in columns if name not in names]):
        return samples
    note = f"These columns were left out, as they are no part of a vector: {show_all(others)}."
    table = Table({name: cells for name, cells in columns.items() if name in names})
    return replace(samples, data=table, notes=(*samples.notes, note))


def _cells(table: Table, row: int) -> dict[str, Any]:
    return {name: column.item(row) for name, column in table.columns.items()}


def _image_notes(samples: Samples, spec: InputSpec | None) -> tuple[str, ...]:
    """Raise if an image can't be taken. The pixels are thrown away, a few at a time, as they are large."""
    from gmat.inputs import photos

    notes = dict.fromkeys(samples.notes)
    if spec:
        for start in range(0, len(samples), _IMAGES_AT_ONCE):
            some = replace(samples.take(slice(start, start + _IMAGES_AT_ONCE)), start=samples.start + start)
            notes |= dict.fromkeys(conform(some, spec).notes)
    elif isinstance(samples.data, list):
        levels = photos.infer_levels(samples.data, samples.start)
        for row, file in enumerate(samples.data, samples.start):
            photos.decode(file, row, levels)
    return tuple(notes)

"""Reading a file without judging its rows, so that `sifting` can judge each by itself.

Given a `Transcript` in its options, a reader records the cells as they are written, marks a line that it
can't split, and yields `Deferred` rows in place of checked samples.
"""

import csv
import io
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import wraps
from typing import Any, TypeVar, cast

from gmat.errors import InputError
from gmat.inputs.options import ReadOptions
from gmat.inputs.samples import Samples
from gmat.inputs.spec import InputSpec

Convert = Callable[[Any, ReadOptions, InputSpec | None, int], Samples]
C = TypeVar("C", bound=Convert)


@dataclass(eq=False, slots=True)
class Transcript:
    columns: Mapping[str, Sequence[Any]] | None = None  # of the latest chunk, if the reader changed them


class Unreadable(str):
    """Stands for a line that could not be read, or for each of its cells. To a reader it is an empty cell."""

    error: InputError
    line: str


class Damaged(bytes):
    """Stands for an image file whose header could not be read."""

    error: InputError


@dataclass(frozen=True, slots=True)
class Deferred:
    """A table, a list or an array, and what would have made samples of it."""

    rows: Any
    convert: Convert
    options: ReadOptions

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, places: Any) -> "Deferred":
        is_list = isinstance(self.rows, list | tuple)
        return replace(self, rows=[self.rows[place] for place in places] if is_list else self.rows[places])


def record(options: ReadOptions, columns: Mapping[str, Sequence[Any]]) -> None:
    if options.transcript:
        options.transcript.columns = dict(columns)


def unreadable(options: ReadOptions, error: InputError, line: str | list[str]) -> Unreadable:
    """For a line, or its cells. Without a transcript, this raises the error."""
    if not options.transcript:
        raise error
    if isinstance(line, list):
        csv.writer(text := io.StringIO()).writerow(line)
        line = text.getvalue().removesuffix("\r\n")
    mark = Unreadable()
    mark.error, mark.line = error, line
    return mark


def damaged(options: ReadOptions, error: InputError) -> Damaged:
    """Without a transcript, this raises the error."""
    mark = Damaged()
    mark.error = unreadable(options, error, "").error
    return mark


def deferrable(convert: C) -> C:
    @wraps(convert)
    def now_or_later(rows: Any, options: ReadOptions, spec: InputSpec | None, start: int = 0) -> Samples:
        if options.transcript is not None and getattr(rows, "shape", None) != () and len(rows):
            return Samples(kind="table", data=Deferred(rows, convert, options), start=start)
        return convert(rows, options, spec, start)

    return cast(C, now_or_later)

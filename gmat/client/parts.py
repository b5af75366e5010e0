"""Turns a user's data into request bodies that the service's limits admit."""

import io
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, TypedDict, TypeVar, Unpack

import numpy as np

from gmat.client.errors import ApiError
from gmat.client.transport import Body
from gmat.errors import InputError
from gmat.inputs import InputSpec, ReadOptions, Samples, as_samples, content_type_of, read_path

T = TypeVar("T")

PART_BYTES = 48 * 2**20
_PROBE_ROWS = 32  # encoded to estimate the size of a row


class FileOptions(TypedDict, total=False):
    """How to read a file, or the columns of a DataFrame."""

    label_column: str | None
    id_column: str | None
    text_column: str | None
    decimal: Literal[".", ","] | None
    encoding: str | None
    sheet: str | None


class Source:
    """Samples to send: an array, a DataFrame, a list, or the path of a file or of a folder of images."""

    def __init__(
        self, data: Any, labels: Any = None, ids: Any = None, **options: Unpack[FileOptions]
    ) -> None:
        if unknown := options.keys() - FileOptions.__annotations__.keys():
            raise TypeError(f"Unexpected keyword argument {min(unknown)!r}")
        self._path = Path(data) if isinstance(data, str | os.PathLike) else None
        if self._path is not None and not os.path.exists(self._path):
            hint = " To send one text, put it in a list." if isinstance(data, str) else ""
            raise InputError(f"There is no file {str(data)[:200]!r}.{hint}", code="no_file")
        self._data, self._labels, self._ids, self._options = self._path or data, labels, ids, options

    def chunks(self, spec: InputSpec | None) -> Iterator[Samples]:
        """The samples, read on this machine."""
        options = ReadOptions(**self._options, max_rows=sys.maxsize)
        if self._path and self._path.is_dir():  # unlike an archive, a folder is no larger than it looks
            options = replace(options, max_bytes=sys.maxsize)
        if self._path is None:
            yield as_samples(self._data, self._labels, self._ids, spec=spec, options=options)
        elif self._labels is None and self._ids is None:
            yield from read_path(self._path, options, spec)
        else:
            whole = Samples.concat(list(read_path(self._path, options, spec)))
            yield as_samples(whole, self._labels, self._ids)

    def send(
        self,
        post: Callable[[Body, dict[str, Any], str], T],
        spec: Callable[[], InputSpec | None],
        *,
        file_bytes: int,
        rows: int,
    ) -> Iterator[T]:
        """Call `post(body, query, name of the part)` for each part in order, and yield what it returns.

        A file of at most `file_bytes` goes as it is. Whatever the service finds too large is halved.
        """
        path = self._path
        as_it_is = self._labels is None and self._ids is None
        if path and as_it_is and path.is_file() and path.stat().st_size <= file_bytes:
            try:
                yield post(Body(path, content_type_of(path)), dict(self._options), "file")
                return
            except ApiError as error:
                if error.status != 413:
                    raise
        sent = 0
        for samples, fitting in _gathered(self.chunks(spec()), rows):
            start, rows = 0, min(rows, fitting)
            while start < len(samples):
                part = samples.take(slice(start, start + rows))
                try:
                    yield post(encode(part), {"text_column": part.text_column}, f"{sent}+{len(part)}")
                except ApiError as error:
                    if error.status == 413 and len(part) > 1:
                        rows = len(part) // 2
                        continue
                    if sent:
                        error.add_note(f"Its rows count from row {sent:,} of the whole.")
                    raise
                start, sent = start + len(part), sent + len(part)


def _gathered(chunks: Iterable[Samples], rows: int) -> Iterator[tuple[Samples, int]]:
    """Chunks joined up to the size of a part, each with the number of its rows that fit in one."""
    held: list[Samples] = []
    fitting = rows
    for chunk in chunks:
        if held and sum(map(len, held)) + len(chunk) > fitting:
            yield Samples.concat(held), fitting
            held = []
        if not held:
            probe = chunk.take(slice(None, None, max(1, len(chunk) // _PROBE_ROWS)))
            fitting = max(1, min(rows, PART_BYTES * len(probe) // encode(probe).size))
        held.append(chunk)
    yield Samples.concat(held), fitting


def encode(samples: Samples) -> Body:
    """Arrays travel as they lie in memory, and the rest as JSON."""
    if isinstance(samples.data, np.ndarray):
        arrays: dict[str, Any] = {"x": samples.data}
        if samples.labels is not None:
            arrays["y"] = np.array([label or "" for label in samples.labels])
        if samples.ids is not None:
            arrays["ids"] = np.array(samples.ids)
        file = io.BytesIO()
        np.savez(file, **arrays)
        return Body(file.getvalue(), "application/x-npz")
    rows = [samples.to_json(row) for row in range(len(samples))]
    if samples.text_column:  # so that the model remembers where files hold their text
        rows = [{samples.text_column: text} for text in rows]
    body = {"samples": rows, "labels": samples.labels, "ids": samples.ids}
    return Body.json({field: value for field, value in body.items() if value is not None})

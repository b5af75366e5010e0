"""A user's data as samples to send, with what its reader noted."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, TypedDict, Unpack

from gmat.client.errors import ApiError
from gmat.client.files import File, Files
from gmat.client.parts import Post, send_in_parts
from gmat.client.past import Past
from gmat.client.transport import Body
from gmat.errors import GmatError, InputError
from gmat.inputs import InputSpec, ReadOptions, Samples, as_samples, content_type_of
from gmat.inputs.options import MAX_NAME, DateOrder
from gmat.inputs.sifted import BadRow, Rows, SetAside
from gmat.inputs.sifting import Sieve


class FileOptions(TypedDict, total=False):
    """How to read a file, or the columns of a DataFrame."""

    label_column: str | None
    id_column: str | None
    text_column: str | Sequence[str] | None
    time_column: str | None
    meta_columns: Sequence[str] | None
    time_zone: str | None
    date_order: DateOrder | None
    decimal: Literal[".", ","] | None
    encoding: str | None
    sheet: str | None


class SampleOptions(FileOptions, total=False):
    """The same, or else a time and an object of meta fields for each sample."""

    times: Any
    meta: Any


def sources(data: Any, labels: Any = None, ids: Any = None, **given: Unpack[SampleOptions]) -> list["Source"]:
    """One for each file, or one for an array, a DataFrame or a list."""
    beside = {
        "labels": labels,
        "ids": ids,
        "times": given.pop("times", None),
        "meta": given.pop("meta", None),
    }
    beside = {name: values for name, values in beside.items() if values is not None}
    options: FileOptions = given
    if unknown := options.keys() - FileOptions.__annotations__.keys():
        raise TypeError(f"Unexpected keyword argument {min(unknown)!r}")
    if isinstance(data, str) and not os.path.exists(data):
        message = f"There is no file {data[:200]!r}. To send one text, put it in a list."
        raise InputError(message, code="no_file")
    if isinstance(data, str | os.PathLike):
        data = Files(data)
    if not isinstance(data, Files):
        return [Source(data, beside, options)]
    if len(data.each) > 1 and beside:
        raise InputError(
            "Several files carry their own labels, ids, times and meta. Name label_column, id_column, "
            "time_column and meta_columns."
        )
    return [Source(file, beside, options, is_one_of_many=data.are_many) for file in data.each]


class Source:
    """Samples to send: a `File`, an array, a DataFrame or a list."""

    def __init__(
        self, data: Any, beside: dict[str, Any], options: FileOptions, *, is_one_of_many: bool = False
    ) -> None:
        self.data, self._beside, self._options = data, beside, options
        self.file = data if isinstance(data, File) else None
        self.is_one_of_many = is_one_of_many
        self.notes = list(self.file.notes) if self.file else []

    @property
    def short_name(self) -> str | None:
        """Without the folders above it, which are no business of the service's."""
        if self.file is None:
            return None
        name = Path(self.file.name).name or Path(self.file.name).resolve().name
        return name.encode(errors="replace").decode()[:MAX_NAME]

    def about(self, text: str) -> str:
        return f"{self.file.name}: {text}" if self.file and self.is_one_of_many else text

    def note(self, notes: Iterable[str]) -> None:
        self.notes += [note for note in dict.fromkeys(map(self.about, notes)) if note not in self.notes]

    @contextmanager
    def blamed(self) -> Iterator[None]:
        try:
            yield
        except GmatError as error:
            if self.file and self.is_one_of_many:
                error.add_note(f"The file is {self.file.name}.")
            raise

    def chunks(self, spec: InputSpec | None) -> Iterator[Samples]:
        """The samples, read on this machine. A file with a header alone has none."""
        try:
            for chunk in self._read(ReadOptions(**self._options, max_rows=sys.maxsize), spec):
                self.note(chunk.notes)
                yield chunk
        except InputError as error:
            if error.code != "empty" or any(map(len, self.rows(spec, complete=bool(spec and spec.kind)))):
                raise

    def rows(
        self, spec: InputSpec | None, set_aside: SetAside | None = None, **terms: bool
    ) -> Iterator[Rows]:
        """The same, checked row by row. `terms` are a `Sieve`'s."""
        file, options = self.file, ReadOptions(**self._options, max_rows=sys.maxsize)
        if file and file.is_images and not (terms.get("to_store") or options.label_column):
            options = replace(options, label_column="none")  # or a note would be about labels

        def refuse(bad: BadRow) -> None:
            assert set_aside is not None
            filenames = [bad.cells["filename"]] if "filename" in bad.cells else []
            set_aside(replace(bad, file=self.files_of(1, filenames)[0]))

        sieve = Sieve(options, spec, set_aside and refuse, **terms)
        for rows in sieve.sift(self._read, may_be_empty=bool(file and file.may_be_empty)):
            self.note(rows.samples.notes)
            yield rows

    def files_of(self, rows: int, filenames: Iterable[str]) -> list[str | None]:
        """The file that each row is in. For images that is the row's own, among the `filenames`."""
        file = self.file
        if file is None or not file.is_images or (file.is_loose_images and file.whole):
            return [file.name if file else None] * rows
        folder = f"{file.name}/" if self.is_one_of_many and not file.is_loose_images else ""
        return [folder + name for name in filenames] or [file.name] * rows

    def _read(self, options: ReadOptions, spec: InputSpec | None) -> Iterator[Samples]:
        if self.file is None:
            yield as_samples(self.data, **self._beside, spec=spec, options=options)
        elif not self._beside:
            yield from self.file.read(options, spec)
        else:
            whole = Samples.concat(list(self.file.read(replace(options, transcript=None), spec)))
            yield as_samples(whole, **self._beside, spec=spec, options=options)

    def send(
        self,
        post: Post,
        chunks: Callable[[], Iterable[Samples]],
        *,
        file_bytes: int,
        rows: int,
        as_it_is: bool,
        past: Past | None = None,
    ) -> None:
        """Post a file of at most `file_bytes` as it is, and anything else as its `chunks`."""
        path = self.file and self.file.whole
        as_it_is = as_it_is and not self._beside
        if self.file and path and as_it_is and path.stat().st_size <= file_bytes:
            try:
                return post(Body(path, content_type_of(path)), dict(self._options), "file")
            except ApiError as error:
                if error.status != 413 and not (error.code == "empty" and self.file.may_be_empty):
                    raise
        send_in_parts(post, chunks(), rows, past)

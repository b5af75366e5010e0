"""Multipart forms: image files or data files, with reading options as fields."""

import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from email.message import Message
from email.parser import HeaderParser
from itertools import groupby
from tempfile import TemporaryFile
from typing import IO, Any

from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header

from gmat.errors import InputError, LimitError
from gmat.inputs import photos, values
from gmat.inputs.formats import content_type_of
from gmat.inputs.labels import show, to_ids, to_labels
from gmat.inputs.options import MAX_IMAGE_BYTES, MAX_LINE, MAX_PARTS, ReadOptions
from gmat.inputs.samples import Samples
from gmat.inputs.spec import InputSpec

Read = Callable[[IO[bytes], str | None, ReadOptions, InputSpec | None], Iterator[Samples]]

_OPTIONS = ("label_column", "id_column", "text_column", "decimal", "encoding", "sheet")


@dataclass(frozen=True, slots=True)
class _Part:
    headers: Message
    begin: int
    end: int

    @property
    def content_type(self) -> str:
        """By the suffix first: browsers on Windows call a CSV file an Excel one."""
        by_name = content_type_of(self.headers.get_filename() or "")
        return self.headers.get("content-type", by_name) if by_name.endswith("octet-stream") else by_name


def read_form(
    file: IO[bytes], content_type: str, options: ReadOptions, spec: InputSpec | None, read: Read
) -> Iterator[Samples]:
    """The files' samples in order. The fields `labels` and `ids` are JSON lists, or come once per sample."""
    with TemporaryFile() as spool:

        def load(part: _Part, limit: int) -> bytes:
            spool.seek(part.begin)
            return spool.read(min(part.end - part.begin, limit + 1))

        fields: dict[str, list[str]] = {}
        uploads = []
        for part in _split(file, content_type, spool):
            if (filename := part.headers.get_filename()) is None:
                name = str(part.headers.get_param("name", "", "content-disposition"))
                fields.setdefault(name, []).append(load(part, MAX_LINE).decode(errors="replace"))
            elif filename and not photos.is_litter(filename):
                uploads.append(part)
        labels, ids = (_listed(fields.pop(name, None)) for name in ("labels", "ids"))
        options = _with_fields(options, fields)

        def chunks() -> Iterator[Samples]:
            for is_image, group in groupby(uploads, lambda part: part.content_type.startswith("image/")):
                parts = list(group)
                if is_image:
                    names = [part.headers.get_filename() or "" for part in parts]
                    yield from photos.read_named(names, (load(p, MAX_IMAGE_BYTES) for p in parts), options)
                    continue
                for part in parts:
                    if part.content_type.lower().lstrip().startswith("multipart"):
                        raise InputError("A form can't hold another form. Send its files directly.")
                    window = io.BufferedReader(_Window(spool, part.begin, part.end))
                    yield from read(window, part.content_type, options, spec)

        start = 0
        for samples in chunks():
            rows = slice(start, start + len(samples))
            yield values.annotate(replace(samples, start=start), labels and labels[rows], ids and ids[rows])
            start = rows.stop
        to_labels(labels, start)
        to_ids(ids, start)


def _listed(field: list[str] | None) -> Any:
    is_json = field and len(field) == 1 and field[0].startswith("[")
    return values.parse_json(field[0], "A field") if field and is_json else field


def _with_fields(options: ReadOptions, fields: dict[str, list[str]]) -> ReadOptions:
    if unknown := [name for name in fields if name not in _OPTIONS]:
        raise InputError(
            f"The form has an unknown field, {show(unknown[0])}. Send samples as named files; "
            f"its fields may be labels, ids, {', '.join(_OPTIONS)}."
        )
    given: dict[str, Any] = {name: texts[-1] for name, texts in fields.items() if texts[-1]}
    return replace(options, **given)


def _split(file: IO[bytes], content_type: str, spool: IO[bytes]) -> list[_Part]:
    """Copy every part's content to the spool."""
    parts: list[_Part] = []
    head, ended = bytearray(), []

    def end_part() -> None:
        if len(parts) == MAX_PARTS:
            raise LimitError(f"The form has more than {MAX_PARTS:,} parts. Send a zip.")
        headers = HeaderParser().parsestr(head.decode(errors="replace"))
        parts.append(_Part(headers, parts[-1].end if parts else 0, spool.tell()))
        head.clear()

    callbacks: Any = {
        "on_header_field": lambda data, begin, end: head.extend(data[begin:end]),
        "on_header_value": lambda data, begin, end: head.extend(
            data[begin:end] if b":" in head.rpartition(b"\n")[2] else b": " + data[begin:end]
        ),
        "on_header_end": lambda: head.extend(b"\n"),
        "on_part_data": lambda data, begin, end: spool.write(data[begin:end]),
        "on_part_end": end_part,
        "on_end": lambda: ended.append(True),
    }
    try:
        parser = MultipartParser(parse_options_header(content_type)[1][b"boundary"], callbacks)
        while block := file.read(2**20):
            parser.write(block)
    except (FormParserError, KeyError, UnicodeError):
        ended.clear()
    if not ended:
        raise InputError("The multipart form is damaged or cut short, or has no boundary.", code="bad_file")
    return parts


class _Window(io.RawIOBase):
    """A stretch of a file, as a file."""

    def __init__(self, file: IO[bytes], begin: int, end: int) -> None:
        self._file, self._begin, self._size, self._at = file, begin, end - begin, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._at = max(0, offset + (0, self._at, self._size)[whence])
        return self._at

    def readinto(self, buffer: Any) -> int:
        self._file.seek(self._begin + self._at)
        data = self._file.read(max(0, min(len(buffer), self._size - self._at)))
        buffer[: len(data)] = data
        self._at += len(data)
        return len(data)

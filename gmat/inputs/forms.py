"""Multipart forms: image files or data files, with reading options as fields."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from email.message import Message
from email.parser import HeaderParser
from itertools import groupby
from tempfile import TemporaryFile
from typing import IO, Any

from multipart import MultipartError, MultipartSegment, PushMultipartParser

from gmat.errors import InputError, LimitError
from gmat.inputs import folders, values
from gmat.inputs.formats import content_type_of
from gmat.inputs.labels import show
from gmat.inputs.options import MAX_IMAGE_BYTES, MAX_LINE, MAX_PARTS, ReadOptions
from gmat.inputs.samples import Samples
from gmat.inputs.spec import TIME_AND_META, InputSpec
from gmat.inputs.time_and_meta import for_images

Read = Callable[[IO[bytes], str | None, ReadOptions, InputSpec | None], Iterator[Samples]]

_BESIDE = ("labels", "ids", "times", "meta")
_OPTIONS = ("label_column", "id_column", "text_column", *TIME_AND_META, "decimal", "encoding", "sheet")
_REPEATED = ("text_column", "meta_columns")


def read_form(
    file: IO[bytes], content_type: str, options: ReadOptions, spec: InputSpec | None, read: Read
) -> Iterator[Samples]:
    """The files' samples in order. Each field of `_BESIDE` is a JSON list, or comes once per sample."""
    # Fields may follow the files that they describe, so the form is read twice: for them, then for the files.
    fields: dict[str, list[str]] = {}
    uploads = []
    for headers, content in _parts(file, content_type):
        if headers.get_filename() is None:
            name = str(headers.get_param("name", "", "content-disposition"))
            fields.setdefault(name, []).append(content.read(MAX_LINE + 1).decode(errors="replace"))
        elif _is_upload(headers):
            uploads.append(headers)
    beside = {name: _listed(name, fields.pop(name, None)) for name in _BESIDE}
    options = _with_fields(options, fields)

    def chunks() -> Iterator[Samples]:
        contents = (content for headers, content in _parts(file, content_type) if _is_upload(headers))
        for is_image, group in groupby(uploads, lambda headers: _type_of(headers).startswith("image/")):
            if is_image:
                names = [headers.get_filename() or "" for headers in group]
                images = (next(contents).read(MAX_IMAGE_BYTES + 1) for _ in names)
                yield from folders.read_named(names, images, for_images(options, spec))
                continue
            for media in map(_type_of, group):
                if media.lower().lstrip().startswith("multipart"):
                    raise InputError("A form can't hold another form. Send its files directly.")
                yield from read(next(contents), media, options, spec)

    start = 0
    for samples in chunks():
        rows = slice(start, start + len(samples))
        given = (each and each[rows] for each in beside.values())
        yield values.annotate(replace(samples, start=start), *given, options=options, spec=spec)
        start = rows.stop
    for name, given in beside.items():
        if given is not None and len(given) != start:
            raise InputError(f"There are {start:,} samples but {len(given):,} {name}. Give one per sample.")


def _is_upload(headers: Message) -> bool:
    name = headers.get_filename()
    return bool(name and not folders.is_litter(name))


def _type_of(headers: Message) -> str:
    """By the suffix first: browsers on Windows call a CSV file an Excel one."""
    by_name = content_type_of(headers.get_filename() or "")
    declared = headers.get("content-type", by_name)
    _, semicolon, parameters = declared.partition(";")
    return declared if by_name.endswith("octet-stream") else by_name + semicolon + parameters


def _listed(name: str, field: list[str] | None) -> Any:
    if field and len(field) == 1 and field[0].startswith("["):
        return values.parse_json(field[0], "A field")
    return (
        [values.parse_json(each or "null", "A field") for each in field]
        if field and name == "meta"
        else field
    )


def _with_fields(options: ReadOptions, fields: dict[str, list[str]]) -> ReadOptions:
    if unknown := [name for name in fields if name not in _OPTIONS]:
        raise InputError(
            f"The form has an unknown field, {show(unknown[0])}. Send samples as named files; "
            f"its fields may be {', '.join([*_BESIDE, *_OPTIONS])}."
        )
    given: dict[str, Any] = {
        name: texts if name in _REPEATED else texts[-1] for name, texts in fields.items() if any(texts)
    }
    return replace(options, **given)


def _parts(file: IO[bytes], content_type: str) -> Iterator[tuple[Message, IO[bytes]]]:
    """Each part's headers and content. One file holds each in turn, as a form may have thousands."""
    file.seek(0)
    boundary = HeaderParser().parsestr(f"Content-Type: {content_type}").get_boundary("")
    count = 0
    try:
        with TemporaryFile() as content:
            # Latin-1 keeps the bytes as they are, so a file's name that isn't UTF-8 doesn't refuse the form.
            for event in PushMultipartParser(boundary, header_charset="latin-1").parse_blocking(file.read):
                if isinstance(event, MultipartSegment):
                    if (count := count + 1) > MAX_PARTS:
                        raise LimitError(f"The form has more than {MAX_PARTS:,} parts. Send a zip.")
                    head = "\n".join(map(": ".join, event.headerlist)).encode("latin-1")
                    content.truncate(content.seek(0))
                elif event:
                    content.write(event)
                else:
                    content.seek(0)
                    yield HeaderParser().parsestr(head.decode(errors="replace")), content
    except MultipartError as error:
        raise InputError(
            f"The multipart form is damaged or cut short, or has no boundary ({error}).", code="bad_file"
        ) from None

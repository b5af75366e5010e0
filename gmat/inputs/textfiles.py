"""Files of text, streamed: CSV and its kin, JSON Lines, and a text on each line."""

import codecs
import csv
import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import IO, Any

from gmat.errors import InputError, LimitError
from gmat.inputs import grids, separators, tables, transcript, values
from gmat.inputs.columns import column_key
from gmat.inputs.labels import show
from gmat.inputs.notation import Notation
from gmat.inputs.options import CHUNK_BYTES, CHUNK_ROWS, MAX_LINE, MAX_TEXT, ReadOptions
from gmat.inputs.samples import Samples
from gmat.inputs.spec import InputSpec

_MARKS = {codecs.BOM_UTF32_LE: "utf-32", codecs.BOM_UTF16_LE: "utf-16", codecs.BOM_UTF16_BE: "utf-16"}
_NO_SEPARATOR = "\x1f"


def read_csv(file: IO[bytes], options: ReadOptions, spec: InputSpec | None) -> Iterator[Samples]:
    lines = _lines(file, options)
    head = list(islice(lines, grids.LOOKAHEAD))
    texts = options.text_columns or (spec.text_columns if spec else ())
    if head and (declared := re.fullmatch(r'"?sep=([^\w\s"]|\t)"?\s*', head[0])):
        separator, head[0] = declared[1], "\n"
    elif head and [column_key(head[0]).strip('"')] == list(map(column_key, texts)):
        separator = _NO_SEPARATOR
    else:
        separator = separators.separator_of(head)
    notation = Notation(options.decimal, point_is_usual=separator != ";")
    return grids.read_grid(_records(chain(head, lines), separator), options, spec, notation, padded=False)


def _records(lines: Iterable[str], separator: str) -> Iterator[grids.Line]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    number = 1
    try:
        for row in reader:
            if separator == "\t" and reader.line_num > number and _are_whole_rows(row):
                raise InputError(
                    f"The quotation marks on lines {number} and {reader.line_num} would join whole rows into "
                    'one cell. Quote those cells and write " inside them as "", or save the file as CSV.',
                    code="ambiguous",
                )
            yield number, row
            number = reader.line_num + 1
    except csv.Error as error:
        if "field limit" in str(error):
            raise LimitError(
                f"Line {number} has a cell of more than {MAX_TEXT:,} characters, or an unclosed quote."
            ) from None
        raise InputError(
            f'Line {number} has a stray or unclosed quote. Quote the cell, and write " inside it as "".',
            code="bad_file",
        ) from None


def _are_whole_rows(record: list[str]) -> bool:
    """Whether each line of a record could be a row. Many writers of TSV give quotation marks no meaning."""
    lines = [line.split("\t") for line in "\t".join(record).split("\n") if line]
    return len(record) > 1 and all(len(cells) == len(record) and cells[0] for cells in lines)


def read_jsonl(file: IO[bytes], options: ReadOptions, spec: InputSpec | None) -> Iterator[Samples]:
    start = 0
    known: list[str] = []
    for lines in _groups(_lines(file, options)):
        rows: list[Any] = [_json_line(number, text, options) for number, text in lines]
        if isinstance(rows[0], dict) and not options.transcript:
            # Writers leave out empty fields, so a chunk after the first may lack a whole column.
            table = tables.from_records(rows, start, known)
            known = list(table.columns)
            yield tables.to_samples(table, options, spec, start)
        else:
            yield values.from_list(rows, options, spec, start)
        start += len(rows)


def _json_line(number: int, text: str, options: ReadOptions) -> Any:
    try:
        return values.parse_json(text, f"Line {number}")
    except InputError as error:
        fault = error
    if text.strip() in ("[", "{"):
        fault = InputError(
            f"Line {number} begins JSON that goes on for several lines. Put a sample on each line, or "
            "name the file .json or send it as application/json.",
            code="bad_json",
        )
    return transcript.unreadable(options, fault, text.rstrip())


def read_lines(file: IO[bytes], options: ReadOptions, spec: InputSpec | None) -> Iterator[Samples]:
    """A text on each line, unless a column is named, or the model or the lines show that it is a table."""
    kind = spec.kind if spec else None
    head = [] if kind else list(islice(_lines(file, options), grids.LOOKAHEAD))
    file.seek(0)
    if options.columns or kind in ("table", "vector") or separators.is_table(head):
        yield from read_csv(file, options, spec)
        return
    hint = "Each line was taken for one text. If the file is a table, name it .csv or send it as text/csv."
    notes = (hint,) if separators.regular_columns(head) else ()
    start = 0
    for lines in _groups(_lines(file, options)):
        samples = values.from_list([text.strip() for _, text in lines], options, spec, start)
        yield replace(samples, notes=(*notes, *samples.notes))
        start += len(lines)


def _groups(lines: Iterator[str]) -> Iterator[list[tuple[int, str]]]:
    """The lines that aren't blank, with their numbers, a chunk at a time."""
    group: list[tuple[int, str]] = []
    size = 0
    for number, line in enumerate(lines, 1):
        if line.strip():
            group.append((number, line))
            size += len(line)
        if len(group) == CHUNK_ROWS or size > CHUNK_BYTES:
            yield group
            group, size = [], 0
    if group:
        yield group


def _lines(file: IO[bytes], options: ReadOptions) -> Iterator[str]:
    encoding = options.encoding or _encoding(file)
    try:
        text = io.TextIOWrapper(file, encoding=encoding, newline=None)
    except (LookupError, ValueError):
        raise InputError(f"There is no encoding named {show(encoding)}. Try utf-8 or cp1252.") from None
    try:
        while line := text.readline(MAX_LINE):
            if len(line) == MAX_LINE:
                raise LimitError(f"A line has more than {MAX_LINE:,} characters. Put a sample on each line.")
            if "\x00" in line:
                raise InputError(
                    "The file holds NUL bytes, so it isn't text. Check its format.", code="bad_file"
                )
            if line := line.lstrip("\ufeff\x1a"):
                yield line
    except UnicodeError:
        raise _unknown_encoding() from None
    finally:
        if not file.closed:
            text.detach()  # or the wrapper would close the caller's file


def _encoding(file: IO[bytes]) -> str:
    """Unicode, or else Windows-1252. Detectors won't do: they misread tables with few accents silently."""
    head = file.read(4)
    file.seek(0)
    if marked := next((name for mark, name in _MARKS.items() if head.startswith(mark)), None):
        return marked
    if head[1::2] == b"\0\0" or head[::2] == b"\0\0":
        return "utf-16-le" if head[0] else "utf-16-be"
    decoder = codecs.getincrementaldecoder("utf-8")()
    block = b""
    try:
        while block := file.read(2**20):
            decoder.decode(block)
        decoder.decode(b"", final=True)
    except UnicodeDecodeError:
        # Western words have few accents in a row. A run of them is another script, and a pair such as
        # "Ã©" is UTF-8 mixed in.
        if re.search(rb"[\xc0-\xff]{4}|[\x80-\xff]{6}|\xc3[\x80-\xbf]|[\x81\x8d\x8f\x90\x9d]", block):
            raise _unknown_encoding() from None
        return "cp1252"
    finally:
        file.seek(0)
    return "utf-8"


def _unknown_encoding() -> InputError:
    return InputError(
        "The file's encoding is unclear. Save it as UTF-8, or name it with the option encoding.",
        code="ambiguous",
    )

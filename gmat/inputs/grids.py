"""Rows of text cells, from a CSV file or a worksheet: finding the header, and cutting up the rest."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, dropwhile, islice
from statistics import median_high, mode

import numpy as np

from gmat.errors import InputError
from gmat.inputs import cells, tables, time_and_meta, transcript, values
from gmat.inputs.columns import column_key
from gmat.inputs.labels import show_all
from gmat.inputs.notation import Notation, is_number
from gmat.inputs.options import CHUNK_BYTES, CHUNK_CELLS, CHUNK_ROWS, ReadOptions
from gmat.inputs.samples import Samples, Table, objects
from gmat.inputs.spec import InputSpec

Line = tuple[int, list[str]]  # its number as an editor shows it, and its cells

LOOKAHEAD = 60  # lines from which a file's layout is judged
_MOST_UNIT_ROWS = 2
_TOTALS = ("total", "totals", "grand total", "sum")


def read_grid(
    lines: Iterator[Line], options: ReadOptions, spec: InputSpec | None, notation: Notation, *, padded: bool
) -> Iterator[Samples]:
    """With `padded`, a short line ends in empty cells. Otherwise it is an error."""
    notes: list[str] = []
    first = list(islice(dropwhile(lambda line: not _extent(line[1]), lines), LOOKAHEAD))
    head = [line for line in first if _extent(line[1])]
    if not head:
        return
    titles = _count_preamble([row for _, row in head], padded)
    titles += _count_titles([row for _, row in head[titles:]])
    number, header = head[titles]
    if titles:
        notes.append(f"The lines above line {number} were taken for a title, and left out.")
    width = max(_extent(row) for _, row in head[titles:]) if padded else len(header)
    header = (header + [""] * width)[:width]
    below = [(row + [""] * width)[:width] if padded else row for _, row in head[titles + 1 :]]
    is_named = _is_header(header, below, number, titles, spec)
    if not is_named:
        notes.append(f"Line {number} holds only numbers, so it was taken for a sample, not a header.")
    twins = _unused_twins(header, options, spec) if is_named else {}
    if twins:
        notes.append(f"These columns were left out, as their names repeat: {show_all([*twins.values()])}.")
    written = ["" if place in twins else cell for place, cell in enumerate(header)]
    names = tables.check_names(written if is_named else range(width))
    # A margin of empty columns is the sheet's layout, not data.
    margin = {name for name, cell in zip(names, header, strict=True) if not cell.strip()}
    margin -= {
        name for _, row in head[titles:] for name, cell in zip(names, row, strict=False) if cell.strip()
    }
    units = _count_units(below) if is_named else 0
    for number, _ in head[titles + 1 :][:units]:
        notes.append(f"Line {number} was taken for units, and left out.")
    literal = _literal_columns(options, spec)
    body = _body(
        chain((line for line in first if line[0] >= number + is_named), lines),
        header if is_named else None,
        width,
        padded,
        notes,
        options,
    )
    transcript.record(options, {name: () for name in names if name not in margin})
    start, kind = 0, spec.kind if spec else None
    for rows in _chunks(body, width):
        columns: dict[str, Sequence[str]] = dict(zip(names, zip(*rows, strict=True), strict=True))
        columns = {name: column for name, column in columns.items() if name not in margin or any(column)}
        for place in twins:
            del columns[names[place]]
        transcript.record(options, columns)
        if kind == "table" or not (options.text_columns or kind == "text"):
            rewritten = notation.rewrite({n: c for n, c in columns.items() if column_key(n) not in literal})
            if is_named and not start:
                literal |= _worded_columns(rewritten, spec)
            columns |= {name: column for name, column in rewritten.items() if column_key(name) not in literal}
        table = Table({name: objects(column) for name, column in columns.items()})
        samples = (tables.to_samples if is_named else _unnamed)(table, options, spec, start)
        yield replace(samples, notes=(*notes, *samples.notes))
        start += len(rows)


@transcript.deferrable
def _unnamed(table: Table, options: ReadOptions, spec: InputSpec | None, start: int) -> Samples:
    numbers = [cells.numbers(column, name, start) for name, column in table.columns.items()]
    return values.from_array(np.column_stack(numbers), options, spec, start)


def _extent(row: list[str]) -> int:
    """The count of cells up to the last that isn't empty."""
    return next((place for place in range(len(row), 0, -1) if row[place - 1].strip()), 0)


def _count_preamble(rows: list[list[str]], padded: bool) -> int:
    """An instrument's lines about itself, which have another count of cells than the names that follow."""
    if rows[0][0] == "TOA5" and len(rows) > 1:  # a data logger's format, whose first line can have any count
        return 1
    usual = mode(map(len, reversed(rows)))
    count = next(place for place, row in enumerate(rows) if len(row) == usual)
    names, last = rows[count], rows[-1]
    are_names = not any(map(is_number, names)) and any(
        is_number(cell) and not cells.has_no_value(name) for name, cell in zip(names, last, strict=False)
    )
    return count if are_names and not padded else 0


def _count_titles(rows: list[list[str]]) -> int:
    usual = median_high(_extent(row) for row in rows)
    for count, row in enumerate(rows[:-1]):
        filled = sum(bool(cell.strip()) for cell in row)
        is_sparse = filled <= min(2, (usual + 1) // 2) or row[0].startswith("#")
        if not (is_sparse and _extent(row) < usual) or all(is_number(cell) for cell in row if cell.strip()):
            return count
    return 0


def _is_header(
    row: list[str], below: list[list[str]], number: int, titles: int, spec: InputSpec | None
) -> bool:
    names = [cell.strip() for cell in row if cell.strip()]
    numeric = [name for name in names if is_number(name)]
    known = {column_key(column.name) for column in (spec.columns or () if spec else ())}
    if not numeric or (spec and spec.kind == "text") or known.issuperset(map(column_key, names)):
        return True
    words = [name for name in names if not is_number(name) and not cells.has_no_value(name)]
    # Years, wavelengths and pandas' default names: whole numbers that rise.
    whole = [int(name) for name in numeric if name.isdecimal()]
    recurs = any(
        a == b and a in words for other in below if other != row for a, b in zip(row, other, strict=False)
    )
    if (
        not recurs
        and len(whole) == len(numeric) > 1
        and whole == sorted(set(whole))
        and (words or whole == [*range(len(whole))])
    ):
        return True
    if not words and not titles:
        return False
    if not recurs and len(numeric) < len(words) and len(whole) == len(numeric):
        return True
    raise InputError(
        f"Line {number} should name the columns, but it looks like data: {show_all(names)}. Start the file "
        "with a header that has one name per column, and quote any cell that holds the separator.",
        code="ambiguous",
    )


def _unused_twins(header: list[str], options: ReadOptions, spec: InputSpec | None) -> dict[int, str]:
    """By place, the columns that share a name, where it is settled that only other columns are wanted."""
    if not (options.text_columns or (spec and (spec.text_column or spec.columns))):
        return {}
    counts = Counter(column_key(name) for name in header if name.strip())
    unused = {key for key, count in counts.items() if count > 1} - tables.asked_for(options, spec)
    return {place: name for place, name in enumerate(header) if column_key(name) in unused}


def _count_units(rows: list[list[str]]) -> int:
    """How many rows between the header and the data describe the columns."""
    for count in range(_MOST_UNIT_ROWS, 0, -1):
        if all(_holds_units([row, *rows[count:]]) for row in rows[:count] or [[]]):
            return count
    return 0


def _holds_units(rows: list[list[str]]) -> bool:
    """Whether the first row holds nothing but short words above numbers or times, or words in brackets."""
    if len(rows) < 4 or len(set(map(len, rows))) > 1 or len(rows[0]) == 1:
        return False
    found = False
    for first, *rest in zip(*rows, strict=True):
        if cells.is_missing(first):
            continue
        if first.strip()[0].isdigit() or is_number(first) or cells.is_moment(first) or len(first) > 16:
            return False
        present = [cell for cell in rest if not cells.has_no_value(cell)]
        if first[0] + first[-1] in ("[]", "()") or (present and all(map(is_number, present))):
            found = True
        elif not (present and all(map(cells.is_moment, present))):
            return False
    return found


def _literal_columns(options: ReadOptions, spec: InputSpec | None) -> set[str]:
    """The keys of those whose cells stay as they are written, however much they look like numbers."""
    columns = spec.columns or () if spec else ()
    keys = tables.asked_for(options, spec) | {column_key(column.name) for column in columns}
    numeric = [column.name for column in columns if column.type == "number"]
    numeric += time_and_meta.time_columns(options, spec)
    return keys - set(map(column_key, numeric))


def _worded_columns(rewritten: dict[str, Sequence[str]], spec: InputSpec | None) -> set[str]:
    """Those with words among their numbers. They may become categories, which later files must match."""
    if spec and spec.kind == "vector":
        return set()
    typed = {column_key(column.name) for column in (spec.columns or () if spec else ())}
    worded = (name for name, column in rewritten.items() if None in map(cells.to_number, set(column)))
    return set(map(column_key, worded)) - typed


def _body(
    lines: Iterator[Line],
    header: list[str] | None,
    width: int,
    padded: bool,
    notes: list[str],
    options: ReadOptions,
) -> Iterator[list[str]]:
    held: Line | None = None  # a line is given out once another follows, since the last may be a total
    count = 0
    for number, row in lines:
        is_empty_sample = width == 1 and row == [""] and not padded  # as written by pandas: ""
        if not (is_empty_sample or (row and row[0].strip()) or _extent(row)):
            continue
        if len(row) != width:
            if _extent(row) > width or (len(row) < width and not padded):
                error = InputError(
                    f"Line {number} has {len(row)} cells, expected {width} as in the first: {show_all(row)}. "
                    "Complete or remove it, and quote any cell that holds the separator.",
                    code="wrong_shape",
                )
                row = [transcript.unreadable(options, error, row)] * width
            row = (row + [""] * width)[:width]
        if row != header or width == 1:  # files that were joined repeat their header
            if held:
                yield held[1]
                count += 1
            held = number, row
    if held and count and width > 1 and held[1][0].strip(" :").lower() in _TOTALS:
        notes.append(f"Line {held[0]} was taken for a total, and left out.")
    elif held:
        yield held[1]


def _chunks(rows: Iterator[list[str]], width: int) -> Iterator[list[list[str]]]:
    most = max(200, min(CHUNK_ROWS, CHUNK_CELLS // width))
    chunk: list[list[str]] = []
    size = 0
    for row in rows:
        if len(chunk) == most or size > CHUNK_BYTES:
            yield chunk
            chunk, size = [], 0
        chunk.append(row)
        size += sum(map(len, row))
    if chunk:
        yield chunk

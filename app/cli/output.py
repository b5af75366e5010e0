"""Prints rows as a table, CSV or JSON. Users' text stays text in a terminal and in a spreadsheet."""

import csv
import json
import re
import sys
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import IO, Any, Literal

import typer

from gmat_app.spreadsheets import as_text, inert

Format = Literal["table", "csv", "json"]
Row = Mapping[str, Any]

WIDEST_CELL = 60
# Control characters, line separators, marks that reorder text, and halves of surrogate pairs.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """One line that a terminal shows, and does not obey."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def say(text: str = "") -> None:
    print(printable(text), flush=True)


def remark(text: str) -> None:
    """For the person at the terminal, and not for a pipe."""
    print(printable(text), file=sys.stderr, flush=True)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 'es' if noun.endswith('ch') else 's'}"


def show(
    rows: Iterable[Row], columns: Sequence[str], form: Format | None, out: IO[str] | None = None
) -> None:
    """Without a `form`: a table in a terminal, and CSV elsewhere. Only a table holds all the rows at once."""
    out = out or sys.stdout
    form = form or ("table" if out.isatty() else "csv")
    if form == "json":
        _json(rows, out)
    elif form == "csv":
        _csv(rows, columns, out)
    else:
        out.write(_table(list(rows), columns, terminal=out.isatty()))
    out.flush()


def _json(rows: Iterable[Row], out: IO[str]) -> None:
    before = "[\n"
    for row in rows:
        out.write(before + textwrap.indent(json.dumps(row, indent=2, default=datetime.isoformat), "  "))
        before = ",\n"
    out.write("[]\n" if before == "[\n" else "\n]\n")


def _csv(rows: Iterable[Row], columns: Sequence[str], out: IO[str]) -> None:
    terminal = out.isatty()

    def cell(value: Any) -> Any:
        if value is None or type(value) in (int, float):
            return value
        text = inert(as_text(value))
        return printable(text) if terminal else text

    writer = csv.writer(out)
    writer.writerow(map(cell, columns))
    writer.writerows([cell(row.get(column)) for column in columns] for row in rows)


def in_words(value: Any) -> str:
    if value is None:
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.0f}" if 1e3 <= abs(value) < 1e15 else f"{value:.3g}"
    if isinstance(value, datetime):
        return f"{value.astimezone():%Y-%m-%d %H:%M:%S}"
    if isinstance(value, list) and value and all(isinstance(each, str) for each in value):
        return printable(", ".join(value))
    if isinstance(value, dict):
        return printable(", ".join(f"{name}: {each}" for name, each in value.items())) or "-"
    return printable(str(value))


def _table(rows: Sequence[Row], columns: Sequence[str], *, terminal: bool) -> str:
    from rich.cells import cell_len, set_cell_size

    lines = [
        list(map(printable, columns)),
        *([in_words(row.get(column)) for column in columns] for row in rows),
    ]
    for index, column in enumerate(columns):
        numeric = any(type(row.get(column)) in (int, float) for row in rows)
        if index == len(columns) - 1 and not numeric:
            break  # free text goes last, and is never cut
        width = min(WIDEST_CELL, max(cell_len(line[index]) for line in lines))
        for line in lines:
            text = line[index]
            if cell_len(text) > width:
                text = set_cell_size(text, width - 3) + "..."
            line[index] = text.rjust(width) if numeric else set_cell_size(text, width)
    head, *body = ("  ".join(line).rstrip() for line in lines)
    return "\n".join([typer.style(head, bold=True) if terminal else head, *body, ""])

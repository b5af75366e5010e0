"""Prints rows as a table, CSV or JSON. Users' text stays text in a terminal and in a spreadsheet."""

import csv
import io
import json
import re
import sys
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

import typer

Format = Literal["table", "csv", "json"]
Row = Mapping[str, Any]

WIDEST_CELL = 60
# Control characters, line separators, marks that reorder text, and halves of surrogate pairs.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")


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


def show(rows: Sequence[Row], columns: Sequence[str], form: Format | None, file: Path | None = None) -> None:
    """Without a `form`: the one that the file's name says; else a table in a terminal, and CSV in a pipe."""
    terminal = file is None and sys.stdout.isatty()
    form = form or ("table" if terminal else "json" if file and file.suffix.lower() == ".json" else "csv")
    if form == "json":
        text = json.dumps(list(rows), indent=2, default=datetime.isoformat) + "\n"
    elif form == "csv":
        text = _csv(rows, columns, terminal=terminal)
    else:
        text = _table(rows, columns, terminal=terminal)
    if file is None:
        sys.stdout.write(text)
        sys.stdout.flush()
    else:
        needs_mark = form == "csv" and not text.isascii()  # or Excel reads it as Windows-1252
        file.write_text(text, "utf-8-sig" if needs_mark else "utf-8", newline="")


def _csv(rows: Sequence[Row], columns: Sequence[str], *, terminal: bool) -> str:
    def cell(value: Any) -> Any:
        if isinstance(value, bool):
            return str(value).lower()
        if not isinstance(value, str):
            return value.isoformat() if isinstance(value, datetime) else value
        text = f"'{value}" if _FORMULA.match(value) and not _NUMBER.fullmatch(value) else value
        return printable(text) if terminal else text

    buffer = io.StringIO()
    writer = csv.writer(buffer)
    writer.writerow(columns)
    writer.writerows([cell(row.get(column)) for column in columns] for row in rows)
    return buffer.getvalue()


def in_words(value: Any) -> str:
    if value is None:
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.0f}" if 1e3 <= abs(value) < 1e15 else f"{value:.3g}"
    if isinstance(value, datetime):
        return f"{value.astimezone():%Y-%m-%d %H:%M:%S}"
    return printable(str(value))


def _table(rows: Sequence[Row], columns: Sequence[str], *, terminal: bool) -> str:
    from rich.cells import cell_len, set_cell_size

    lines = [list(columns), *([in_words(row.get(column)) for column in columns] for row in rows)]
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

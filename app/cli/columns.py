"""How a table's column is read, as the shell writes it: `number,log,missing=-200`."""

from collections.abc import Mapping, Sequence
from typing import Any

import typer

from gmat_app.cli.output import Format, show

_TYPES = ("number", "category", "boolean", "text", "ignore")
_FLAGS = ("log", "duration", "exact", "clock")


def parse_column(text: str) -> dict[str, Any]:
    """From `NAME=HOW`. The name may hold an equals sign too."""
    fault = typer.BadParameter(
        f"write {text!r} as NAME=TYPE, with one of {', '.join(_TYPES)}. After commas may come "
        f"{', '.join(_FLAGS)} and missing=NUMBER.",
        param_hint="--column",
    )
    start = max(text.rfind(f"={type}") for type in _TYPES)
    type, *words = (word.strip() for word in text[start + 1 :].split(","))
    if start < 1 or type not in _TYPES:
        raise fault
    column: dict[str, Any] = {"name": text[:start], "type": type}
    for word in words:
        if word in _FLAGS:
            column[word] = True
            continue
        field, _, number = word.partition("=")
        try:
            column.setdefault("missing", []).append(float(number if field == "missing" else ""))
        except ValueError:
            raise fault from None
    return column


def print_columns(columns: Sequence[Mapping[str, Any]], form: Format | None) -> None:
    """`read_as` is what `--column` would take."""

    def read_as(column: Mapping[str, Any]) -> str:
        markers = (f"missing={marker:.15g}" for marker in column.get("missing", ()))
        return ",".join([column["type"], *filter(column.get, _FLAGS), *markers])

    rows = [{**column, "read_as": read_as(column)} for column in columns]
    show(rows, ["name", "type", "read_as", "reason"], form)

"""What the command line's files and the service's have in common: users' text stays text in a spreadsheet."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[+-]?\d[\d.,]*([eE][+-]?\d+)?")
_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,14}")  # what a spreadsheet shows as it was written


def looks_like_a_formula(text: str) -> bool:
    return bool(_FORMULA.match(text)) and not _NUMBER.fullmatch(text)


def inert(text: str) -> str:
    """For a cell of a CSV file."""
    return f"'{text}" if looks_like_a_formula(text) else text


def as_text(value: Any) -> str:
    """For a cell that holds only text."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False)
    return value.isoformat() if isinstance(value, datetime) else str(value)


@dataclass
class ColumnTypes:
    """What has been seen in each column. `digits` is a text that spells a whole number."""

    seen: dict[str, set[str]] = field(default_factory=dict)
    is_ascii: bool = True  # if not, Excel needs a byte order mark, or it reads the file as Windows-1252

    def noted(self, name: str, value: Any) -> Any:
        """The value as it is to be written."""
        if value is None or value != value:
            return None
        kind = type(value).__name__
        if isinstance(value, str):
            if not value.isascii():
                self.is_ascii, value = False, value.encode(errors="backslashreplace").decode()
            kind, value = "digits" if _WHOLE.fullmatch(value) else "str", str(value)
        elif kind == "int" and abs(value) >= 2**63:
            kind = "str"
        if value != "":
            self.seen.setdefault(name, set()).add(kind)
        return value

    def of(self, column: str, *, digits: type = str) -> type:
        """Bool, int, float or str."""
        found = self.seen.get(column, set())
        if found == {"digits"}:
            return digits
        if found and found <= {"digits", "int", "float"}:
            return float if "float" in found else int
        return bool if found == {"bool"} else str


class UsersColumns:
    """What a user's columns are called beside ours: `weight` becomes `input_weight`, since that is taken."""

    def __init__(self, ours: Iterable[str]) -> None:
        from gmat.inputs import column_key

        self._key = column_key
        self._taken = set(map(column_key, ours))
        self._names: dict[str, str] = {}

    @property
    def names(self) -> list[str]:
        return list(self._names.values())

    def name_for(self, column: str) -> str:
        if (key := self._key(column)) not in self._names:
            while self._key(column) in self._taken:
                column = f"input_{column}"
            self._taken.add(self._key(column))
            self._names[key] = column
        return self._names[key]

"""A table that is gathered on disk, and written out once it is whole."""

import os
import pickle
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, Self

import typer

from gmat_app.cli.output import Format, Row, show

_BY_SUFFIX = {".json": "json", ".xlsx": "xlsx", ".parquet": "parquet"}
_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,14}")  # what a spreadsheet shows as it was written


class _Digits:
    """The type of a text that spells a whole number."""


class Sheet:
    """For `file` in the format that its name says, unless `form` does; or else for standard output."""

    def __init__(self, file: Path | None, form: Format | None, option: str) -> None:
        if file and not (file.parent.is_dir() and os.access(file if file.exists() else file.parent, os.W_OK)):
            raise typer.BadParameter(f"{file} can't be written. Check its folder.", param_hint=option)
        self.file, self.count = file, 0
        self._form: Any = form or (_BY_SUFFIX.get(file.suffix.lower(), "csv") if file else None)
        self.is_typed = self._form in _BY_SUFFIX.values()  # whether numbers differ from text in it
        self._types: dict[str, set[type]] = defaultdict(set)
        self._is_ascii = True

    def __enter__(self) -> Self:
        self._spool = TemporaryFile()
        return self

    def __exit__(self, *error: object) -> None:
        self._spool.close()

    def add(self, rows: Iterable[Row]) -> None:
        plain = [{name: self._noted(name, value) for name, value in row.items()} for row in rows]
        pickle.dump(plain, self._spool)
        self.count += len(plain)

    def _noted(self, name: str, value: Any) -> Any:
        if value is None or value != value:
            return None
        kind: type = type(value)
        if isinstance(value, str):
            if not value.isascii():
                self._is_ascii, value = False, value.encode(errors="backslashreplace").decode()
            kind, value = _Digits if _WHOLE.fullmatch(value) else str, str(value)
        elif kind is int and abs(value) >= 2**63:
            kind = str
        if value != "":
            self._types[name].add(kind)
        return value

    def _rows(self) -> Iterator[Row]:
        end = self._spool.seek(0, os.SEEK_END)
        self._spool.seek(0)
        while self._spool.tell() < end:
            yield from pickle.load(self._spool)

    def write(self, columns: Mapping[str, type | None]) -> None:
        """The type of a column is bool, int, float or str, or None for whichever its values have."""
        if self.file is None:
            show(self._rows(), list(columns), self._form)
        elif self._form in ("xlsx", "parquet"):
            from gmat_app.cli import typed_files

            write = typed_files.write_xlsx if self._form == "xlsx" else typed_files.write_parquet
            write(self._rows(), {name: kind or self._type(name) for name, kind in columns.items()}, self.file)
        else:
            # Without the mark, Excel reads the file as Windows-1252.
            needs_mark = self._form == "csv" and not (self._is_ascii and "".join(columns).isascii())
            with self.file.open("w", encoding="utf-8-sig" if needs_mark else "utf-8", newline="") as out:
                show(self._rows(), list(columns), self._form, out)

    def _type(self, column: str) -> type:
        found = self._types[column]
        if found == {_Digits}:  # a spreadsheet marks each such text as a mistake
            return int if self._form == "xlsx" else str
        if found and found <= {_Digits, int, float}:
            return float if float in found else int
        return bool if found == {bool} else str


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

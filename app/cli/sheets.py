"""A table that is gathered on disk, and written out once it is whole."""

import os
import pickle
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, Self

import typer

from gmat_app.cli.output import Format, Row, show
from gmat_app.spreadsheets import ColumnTypes

_BY_SUFFIX = {".json": "json", ".xlsx": "xlsx", ".parquet": "parquet"}


def require_writable(file: Path | None, option: str) -> None:
    if file and not (file.parent.is_dir() and os.access(file if file.exists() else file.parent, os.W_OK)):
        raise typer.BadParameter(f"{file} can't be written. Check its folder.", param_hint=option)


class Sheet:
    """For `file` in the format that its name says, unless `form` does; or else for standard output."""

    def __init__(self, file: Path | None, form: Format | None, option: str) -> None:
        require_writable(file, option)
        self.file, self.count = file, 0
        self._form: Any = form or (_BY_SUFFIX.get(file.suffix.lower(), "csv") if file else None)
        self.is_typed = self._form in _BY_SUFFIX.values()  # whether numbers differ from text in it
        self._types = ColumnTypes()

    def __enter__(self) -> Self:
        self._spool = TemporaryFile()
        return self

    def __exit__(self, *error: object) -> None:
        self._spool.close()

    def add(self, rows: Iterable[Row]) -> None:
        plain = [{name: self._types.noted(name, value) for name, value in row.items()} for row in rows]
        pickle.dump(plain, self._spool)
        self.count += len(plain)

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
            digits = int if self._form == "xlsx" else str  # a spreadsheet marks each such text as a mistake
            types = {name: kind or self._types.of(name, digits=digits) for name, kind in columns.items()}
            write(self._rows(), types, self.file)
        else:
            needs_mark = self._form == "csv" and not (self._types.is_ascii and "".join(columns).isascii())
            with self.file.open("w", encoding="utf-8-sig" if needs_mark else "utf-8", newline="") as out:
                show(self._rows(), list(columns), self._form, out)

"""What sifting a file gives: its good rows, and each bad one."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from gmat.inputs.columns import column_key
from gmat.inputs.notation import Typed
from gmat.inputs.samples import Samples, Table
from gmat.records import Array


@dataclass(frozen=True, kw_only=True, slots=True)
class Rows:
    """Some good rows of a file. There may be none, and then `written` still names the columns."""

    numbers: Array  # from 0, counting the bad rows too
    samples: Samples
    written: Table  # the file's own columns, if it has any; for image files, `filename`

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: slice) -> "Rows":
        return Rows(numbers=self.numbers[rows], samples=self.samples.take(rows), written=self.written[rows])

    def columns(self, *, typed: bool) -> dict[str, list[Any]]:
        """If `typed`, what the model or a workbook takes for a number is one, however it was written."""
        columns = {name: column.tolist() for name, column in self.written.columns.items()}
        if not typed:
            return columns
        known = self.samples.data.columns if self.samples.kind == "table" else {}
        numbers = {column_key(name): each.tolist() for name, each in known.items() if each.dtype.kind == "f"}
        return {
            name: numbers.get(column_key(name)) or [float(c) if type(c) is Typed else c for c in cells]
            for name, cells in columns.items()
        }


@dataclass(frozen=True, kw_only=True, slots=True)
class BadRow:
    """A row that was set aside."""

    file: str | None = None
    row: int  # from 0 in its file
    reason: str
    cells: dict[str, Any]  # by column. A line that could not be split into cells is under `line`


SetAside = Callable[[BadRow], None]

"""Writes rows as xlsx or Parquet, where each column has a type."""

import math
import re
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

from gmat.errors import LimitError
from gmat_app.cli.output import Row
from gmat_app.spreadsheets import as_text, looks_like_a_formula

Types = Mapping[str, type]

SHEET_ROWS, CELL_CHARACTERS = 2**20, 32_767  # Excel's limits
_EXACT = 10**15  # Excel rounds a longer number
_GROUP_CELLS = 1_000_000
# What XML can't hold or would change, and an underscore that Excel would take for the start of an escape.
_ESCAPED = re.compile("[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


def _typed(value: Any, kind: type) -> Any:
    if value is None or (value == "" and kind is not str):
        return None
    return as_text(value) if kind is str else kind(value)


def write_xlsx(rows: Iterator[Row], types: Types, file: Path) -> None:
    """No text becomes a formula or an error value."""
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    book = Workbook(write_only=True)
    sheet = book.create_sheet("gmat")
    sheet.freeze_panes = "A2"

    def cell(value: Any) -> Any:
        if (type(value) is int and abs(value) >= _EXACT) or (type(value) is float and math.isinf(value)):
            value = str(value)
        if not isinstance(value, str) or not value:
            return None if value == "" else value
        text = _ESCAPED.sub(lambda found: f"_x{ord(found[0]):04X}_", value)
        if len(text) > CELL_CHARACTERS:  # openpyxl would cut it without a word
            raise LimitError(f"A text has more than the {CELL_CHARACTERS:,} characters of an xlsx cell.")
        made = WriteOnlyCell(sheet, text)
        made.data_type = "s"
        if looks_like_a_formula(text):
            made.quotePrefix = True  # or editing the cell would run it
        return made

    try:
        sheet.append([cell(name) for name in types])
        for number, row in enumerate(rows, 2):
            if number > SHEET_ROWS:
                raise LimitError(f"There are more than the {SHEET_ROWS - 1:,} rows of an xlsx sheet.")
            sheet.append([cell(_typed(row.get(name), kind)) for name, kind in types.items()])
    except LimitError as error:
        sheet.close()
        error.add_note("Write CSV or Parquet.")
        raise
    book.save(file)


def write_parquet(rows: Iterator[Row], types: Types, file: Path) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    arrow = {bool: pa.bool_(), int: pa.int64(), float: pa.float64(), str: pa.string()}
    schema = pa.schema([(name, arrow[kind]) for name, kind in types.items()])
    with pq.ParquetWriter(file, schema) as writer:
        while group := list(islice(rows, _GROUP_CELLS // len(types))):
            columns = {name: [_typed(row.get(name), kind) for row in group] for name, kind in types.items()}
            writer.write_table(pa.table(columns, schema))

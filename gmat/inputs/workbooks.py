"""Excel workbooks."""

import re
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import IO, Any

import openpyxl

from gmat.errors import InputError, LimitError
from gmat.inputs import archives, grids
from gmat.inputs.cells import plain
from gmat.inputs.labels import show, show_all, spell
from gmat.inputs.notation import Notation, Typed
from gmat.inputs.options import MAX_WORKBOOK_BYTES, ReadOptions
from gmat.inputs.samples import Samples
from gmat.inputs.spec import InputSpec

_LAST_ROW = 2**20  # Excel's
# How Excel stores a control character. openpyxl has already made `_x005F_`, an underscore, plain, so its
# `unescape` would also change names that really are like `Due_x0020_Date`.
_CONTROL = re.compile(r"_x(00[01][0-9A-Fa-f])_")

# They are about styles and extensions, of which nothing is read.
warnings.filterwarnings("ignore", category=UserWarning, module="openpyxl")


def read_xlsx(file: IO[bytes], options: ReadOptions, spec: InputSpec | None) -> Iterator[Samples]:
    """The chosen sheet, or the only one with a table. A formula counts as the value last saved for it."""
    limits = replace(options, max_bytes=min(options.max_bytes, MAX_WORKBOOK_BYTES))
    with archives.opened(file, limits, "The workbook"), _damage():
        book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
    with closing(book):
        sheets = [sheet for sheet in book.worksheets if options.sheet in (None, sheet.title)]
        if options.sheet is not None and not sheets:
            raise InputError(
                f"There is no sheet {show(options.sheet)}. The sheets are: {show_all(book.sheetnames)}."
            )
        shown = [sheet for sheet in sheets if sheet.sheet_state == "visible" or options.sheet]
        filled = [sheet for sheet in shown if any(any(row) for _, row in _lines(sheet))]
        # Sheets of notes have a single column.
        tabular = [sheet for sheet in filled if any(sum(map(bool, row)) > 1 for _, row in _lines(sheet))]
        notes = (f"Only sheet {show(tabular[0].title)} was read.",) if 0 < len(tabular) < len(filled) else ()
        filled = tabular or filled
        if len(filled) > 1:
            raise InputError(
                f"The workbook has several sheets: {show_all([sheet.title for sheet in filled])}. "
                "Choose one with the option sheet.",
                code="ambiguous",
            )
        for sheet in filled:
            notation = Notation(options.decimal, point_is_usual=False)
            for samples in grids.read_grid(_lines(sheet), options, spec, notation, padded=True):
                yield replace(samples, notes=(*notes, *samples.notes))


def _lines(sheet: Any) -> Iterator[grids.Line]:
    with _damage():
        sheet.reset_dimensions()  # the recorded ones are often wrong
        for number, row in enumerate(sheet.iter_rows(values_only=True), 1):
            if number > _LAST_ROW:
                raise LimitError(f"The sheet has more than {_LAST_ROW:,} rows. Send it as CSV or Parquet.")
            yield number, [_text(cell) for cell in row]


def _text(cell: Any) -> str:
    if isinstance(cell, str):
        text = _CONTROL.sub(lambda code: chr(int(code[1], 16)), cell)
        return text.replace("\r\n", "\n").replace("\r", "\n")
    return (Typed if type(cell) is float else str)(spell(plain(cell)) or "")


@contextmanager
def _damage() -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # openpyxl lets through whatever its parsers raise
        raise InputError("The workbook is damaged, or isn't xlsx. Save it again.", code="bad_file") from error

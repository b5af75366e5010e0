"""A column's cells as numbers, booleans or categories."""

import datetime
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from itertools import islice
from typing import Any

import numpy as np

from gmat.errors import InputError
from gmat.inputs import durations
from gmat.inputs.arrays import LARGEST
from gmat.inputs.labels import check_string, narrow, show, spell, trim
from gmat.inputs.options import MAX_TEXT
from gmat.inputs.samples import objects
from gmat.records import Array

_MISSING = frozenset({"", "na", "n/a", "n.a.", "nan", "null", "<na>", "nat", "#n/a", "#na", "#nv", "\\n"})
# These can be categories, but where a number or a boolean is due they mean that there is none.
_NO_VALUE = _MISSING | {"none", "nil", "missing", "unknown", "?", ".", "-", "--", "\u2013", "\u2014"}
_NO_VALUE |= {"#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
# Spreadsheets write booleans in their user's language.
TRUTH = dict.fromkeys(["true", "yes", "wahr", "vrai", "verdadero", "vero", "waar"], True)
TRUTH |= dict.fromkeys(["false", "no", "falsch", "faux", "falso", "onwaar"], False)
_LENIENT_TRUTH = TRUTH | dict.fromkeys(["1", "y", "t"], True) | dict.fromkeys(["0", "n", "f"], False)
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_MOMENT = re.compile(
    rf"([a-z]{{3,9}},? )?(\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d\d(\d\d)?|\d\d?:\d\d(:\d\d)?"
    rf"|\d\d?[-. ]+{_MONTH}[-, ]+\d\d(\d\d)?|{_MONTH} \d\d?,? \d{{4}})([t, .z+].*)?",
    re.IGNORECASE,
)
# Chinese, Japanese and Thai put no spaces between their words, which are a few characters long.
_WORD = re.compile(r"[\u3040-\u9fff]{2}|[\u0e01-\u0e5b]{4}|(?<!\S)[^\W\d_]")
_SEVERAL_WORDS = 4
_JUDGED_CELLS = 50


def plain(cell: Any) -> Any:
    """A cell as a value that JSON can carry."""
    if cell is None or type(cell) in (str, float, int, bool, list, dict):
        return cell
    if isinstance(cell, datetime.date | datetime.time):
        return cell.isoformat()
    if isinstance(cell, np.timedelta64):
        return plain(cell.astype("m8[us]").item())
    if isinstance(cell, datetime.timedelta):
        return durations.spell(cell)
    if isinstance(cell, np.number | np.bool_ | np.ndarray):
        return cell.tolist()
    if isinstance(cell, tuple):
        return [plain(item) for item in cell]
    if isinstance(cell, bytes):
        return _decoded(cell)
    return float(cell) if isinstance(cell, Decimal) else str(cell)


def _decoded(cell: bytes) -> str | dict[str, str]:
    """Hive and Impala store text as bytes. Other bytes become an object, which no column type takes."""
    with suppress(UnicodeDecodeError):
        if b"\0" not in cell:
            return cell.decode()
    return {"not UTF-8": cell[:16].hex()}


def is_moment(cell: str) -> bool:
    """Whether it is a date or a time."""
    return bool(_MOMENT.fullmatch(narrow(cell).strip()))


def is_prose(column: Sequence[Any]) -> bool:
    """Whether most of a column's first texts have several words, as names, dates and codes don't."""
    first = islice((cell for cell in column if isinstance(cell, str) and cell), _JUDGED_CELLS)
    wordy = [len(_WORD.findall(cell, 0, 500)) >= _SEVERAL_WORDS and not is_moment(cell) for cell in first]
    return 2 * sum(wordy) > len(wordy)


def is_missing(cell: Any) -> bool:
    return cell.strip().lower() in _MISSING if isinstance(cell, str) else cell is None or cell != cell


def has_no_value(cell: Any) -> bool:
    return narrow(cell).strip().lower() in _NO_VALUE if isinstance(cell, str) else is_missing(cell)


def to_number(cell: Any) -> float | None:
    """NaN if the cell has no value, and None if it has something other than a number."""
    cell = narrow(cell) if isinstance(cell, str) else cell
    try:
        # Python reads "1_2" as 12, and nobody else does.
        return None if isinstance(cell, str) and "_" in cell else float(cell)
    except OverflowError:
        return math.inf
    except (TypeError, ValueError):
        return math.nan if has_no_value(cell) else None


def numbers(column: Array, name: str, start: int) -> Array:
    if column.dtype == object:
        column = _plain_numbers(column)
    if column.dtype == object:
        parsed = [to_number(cell) for cell in column.tolist()]
        if None in parsed:
            row = parsed.index(None)
            raise InputError(
                f"{_place(start + row, name)}: expected a number, got {show(column[row])}. Correct it, "
                "leave it empty, or give the column another type in the model's input."
            )
        column = np.array(parsed)
    column = column.astype(np.float64, copy=False)
    huge = np.abs(column) > LARGEST
    if huge.any():
        row = int(huge.argmax())
        raise InputError(
            f"{_place(start + row, name)}: expected a finite number within ±3.4e38, got {column[row]}.",
            code="not_finite",
        )
    return column


def seconds(column: Array, name: str, start: int) -> Array:
    """Durations. A bare number counts as seconds."""
    lengths = [durations.seconds(cell) if isinstance(cell, str) else None for cell in column.tolist()]
    for row, cell in enumerate(column.tolist()):
        if lengths[row] is None:
            lengths[row] = to_number(cell)
        if lengths[row] is None:
            raise InputError(
                f"{_place(start + row, name)}: expected a duration such as 1h 30m, 1:30:00 or PT90M, or "
                f"seconds, got {show(cell)}. Correct it, or leave it empty."
            )
    return numbers(np.array(lengths, np.float64), name, start)


def _plain_numbers(column: Array) -> Array:
    """The usual column of a CSV file, without a Python call per cell. Any other comes back as it is."""
    try:
        if "_" not in "".join(column.tolist()):
            return np.where(column == "", "nan", column).astype(np.float64)
    except (TypeError, ValueError):
        pass
    return column


def booleans(column: Array, name: str, start: int) -> Array:
    words = categories(column, name, start).tolist()
    meanings = {
        word: _LENIENT_TRUTH.get(word.lower()) for word in dict.fromkeys(words) if not has_no_value(word)
    }
    for word, meaning in meanings.items():
        if meaning is None:
            raise InputError(
                f"{_place(start + words.index(word), name)}: expected true or false, got {show(word)}. "
                "Correct it, or make the column a category in the model's input."
            )
    return objects([meanings.get(word) for word in words])


def categories(column: Array, name: str, start: int) -> Array:
    spelled: dict[str, str | None] = {}
    words = []
    for row, cell in enumerate(column.tolist(), start):
        try:
            text = spell(cell) or ""
            if text not in spelled:
                word = check_string(trim(text), "The category")
                spelled[text] = None if is_missing(word) else word
        except InputError as error:
            raise type(error)(f"{_place(row, name)}: {error}") from None
        words.append(spelled[text])
    return objects(words)


def texts(column: Array, name: str, start: int) -> Array:
    """None where a cell is empty."""
    found = []
    for row, cell in enumerate(column.tolist(), start):
        try:
            text = (spell(cell) or "").replace("\r\n", "\n")
        except InputError:
            raise InputError(f"{_place(row, name)}: expected text, got {show(cell)}.") from None
        found.append(check_string(text, _place(row, name), MAX_TEXT) if text else None)
    return objects(found)


def _place(row: int, name: str) -> str:
    return f"Row {row}, column {show(name)}"

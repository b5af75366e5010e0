"""Labels, ids and other short strings: one spelling for each, and safe to store."""

import math
import re
import reprlib
import unicodedata
from collections.abc import Callable, Mapping, Set
from numbers import Real
from typing import Any, TypeVar

import numpy as np

from gmat.errors import InputError, LimitError
from gmat.inputs.options import MAX_NAME, MAX_TEXT

T = TypeVar("T")

MINUS_ONE = (
    'The label -1 is a class like any other here. If it means "unlabelled", give None in its place, '
    "or use GMATClassifier."
)

_WHOLE = re.compile(r"(-?\d+)\.0+")
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
# The full-width forms of East Asian keyboards. Normalising more than these would turn 10² into 102.
_FULL_WIDTH = re.compile("[\u3000\uff01-\uff5e\uffe0-\uffe6]+")
_BRIEF = reprlib.Repr()
_BRIEF.maxstring = _BRIEF.maxother = 60
_BRIEF.maxlevel = 2


def show(value: Any) -> str:
    """A user's value as a message quotes it: short, and with anything unprintable escaped."""
    return "null" if value is None else _BRIEF.repr(value.item() if isinstance(value, np.generic) else value)


def show_all(values: list[Any], most: int = 12) -> str:
    more = f" and {len(values) - most:,} more" if len(values) > most else ""
    return ", ".join(map(show, values[:most])) + more


def check_string(text: str, what: str, limit: int = MAX_NAME) -> str:
    if len(text) > limit:
        raise LimitError(f"{what} has {len(text):,} characters; the limit is {limit:,}. Shorten it.")
    if _UNSTORABLE.search(text):
        raise InputError(f"{what} holds a NUL or half of a surrogate pair: {show(text)}. Remove it.")
    return text


def check_texts(rows: Any, start: int) -> list[str]:
    for row, text in enumerate(rows, start):
        if not isinstance(text, str):
            raise InputError(f"Row {row}: expected a string, got {show(text)}.")
        check_string(text, f"Row {row}", MAX_TEXT)
    return list(rows)


def spell(value: Any) -> str | None:
    """A scalar as a string, with whole numbers spelled as integers. None and NaN give None."""
    if isinstance(value, str):
        return str(value)
    if value is None:
        return None
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, int | np.integer):
        return str(value)
    if isinstance(value, Real) and not math.isinf(value):
        if math.isnan(value):
            return None
        return str(int(float(value))) if float(value).is_integer() else str(value)
    raise InputError(f"Expected a string or a finite number, got {show(value)}.")


def narrow(text: str) -> str:
    """With full-width letters, digits and signs as the usual ones."""
    return (
        text if text.isascii() else _FULL_WIDTH.sub(lambda run: unicodedata.normalize("NFKC", run[0]), text)
    )


def trim(text: str) -> str:
    """With plain, single spaces, and without the `.0` that a column with gaps gives whole numbers."""
    text = " ".join(unicodedata.normalize("NFC", text).split())
    return whole[1] if (whole := _WHOLE.fullmatch(text)) else text


def to_label(value: Any) -> str | None:
    """`1`, `1.0`, `"1"` and `"1.0"` are one label. None, NaN and an empty string mean unlabelled."""
    text = spell(value)
    return (check_string(trim(text), "A label") or None) if text else None


def means_unlabelled(labels: Set[str]) -> bool:
    """Whether -1 looks like scikit-learn's mark: it is the only negative label, and not one of -1 and 1."""
    return {label for label in labels if label.startswith("-")} == {"-1"} and labels != {"-1", "1"}


def _to_id(value: Any) -> str:
    text = spell(value)
    if not text:
        raise InputError("It is empty. Give every sample an id, or none.")
    return check_string(text, "An id")


def to_labels(values: Any, rows: int, start: int = 0) -> list[str | None] | None:
    return each(to_label, values, rows, start, "label")


def to_ids(values: Any, rows: int, start: int = 0) -> list[str] | None:
    return each(_to_id, values, rows, start, "id")


def to_list(values: Any) -> list[Any]:
    """A list of plain values from an array or a table's column, with None for what is marked missing."""
    if hasattr(values, "isna"):
        return values.astype(object).where(~values.isna(), None).to_numpy().tolist()
    method = next((name for name in ("tolist", "to_pylist", "to_list") if hasattr(values, name)), None)
    return getattr(values, method)() if method else list(values)


def each(convert: Callable[[Any], T], values: Any, rows: int, start: int, what: str) -> list[T] | None:
    if values is None:
        return None
    if (
        isinstance(values, str | bytes | Mapping)
        or not hasattr(values, "__len__")
        or not getattr(values, "ndim", 1)
    ):
        raise InputError(f"Expected a list with one {what} per sample, got {show(values)}.")
    if len(values) != rows:
        raise InputError(f"There are {rows:,} samples but {len(values):,} {what}s. Give one per sample.")
    if getattr(values, "shape", None) == (rows, 1):
        values = (values if np.ma.isMaskedArray(values) else np.asarray(values))[:, 0]
    converted = []
    for row, value in enumerate(to_list(values), start):
        try:
            converted.append(convert(value))
        except InputError as error:
            raise type(error)(f"The {what} of row {row}: {error}") from None
    return converted

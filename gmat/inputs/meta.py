"""Meta fields: a few plain values that travel with a sample and are never learned."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from gmat.errors import InputError, LimitError
from gmat.inputs.labels import check_string, show
from gmat.inputs.notation import Typed
from gmat.inputs.options import MAX_META_FIELDS, MAX_META_NAME, MAX_META_VALUE
from gmat.inputs.samples import Meta
from gmat.records import Array


def to_meta(given: Any) -> Meta:
    """One sample's, from an object of values that JSON can carry, or from None."""
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        raise InputError(f'Expected an object such as {{"customer": "c42"}}, got {show(given)}.')
    check_count(len(given))
    return {_name(name): _value(value, name) for name, value in given.items()}


def from_columns(columns: Mapping[str, Array], start: int) -> list[Meta]:
    """Each row's cells as they are written, without the empty ones."""
    check_count(len(columns))
    meta: list[Meta] = [{} for _ in next(iter(columns.values()))]
    for name, column in columns.items():
        _name(name)
        for row, cell in enumerate(column.tolist()):
            try:
                if (value := _value(cell, name)) not in (None, ""):
                    meta[row][name] = value
            except InputError as error:
                raise type(error)(f"Row {start + row}: {error}") from None
    return meta


def merged(first: Sequence[Meta] | None, second: list[Meta]) -> list[Meta]:
    """Where both have a field, the second's stays."""
    if first is None:
        return second
    both = [one | other for one, other in zip(first, second, strict=True)]
    check_count(max(map(len, both), default=0))
    return both


def check_count(fields: int) -> None:
    if fields > MAX_META_FIELDS:
        raise LimitError(f"There are {fields:,} meta fields; the limit is {MAX_META_FIELDS}. Leave some out.")


def _name(name: Any) -> str:
    if not isinstance(name, str) or not name:
        raise InputError(f"Expected a meta field's name, got {show(name)}.")
    return check_string(name, "A meta field's name", MAX_META_NAME)


def _value(value: Any, name: str) -> str | float | bool | None:
    if isinstance(value, str):
        text = check_string(str(value), f"Meta field {show(name)}", MAX_META_VALUE)
        return float(text) if type(value) is Typed else text
    if isinstance(value, float):
        return value if math.isfinite(value) else None if math.isnan(value) else str(value)
    if isinstance(value, int):  # JavaScript would round a longer one
        return value if abs(value) <= 2**53 else _value(str(value), name)
    if value is not None:
        raise InputError(f"Meta field {show(name)} takes a string, a number or a boolean, not {show(value)}.")
    return None

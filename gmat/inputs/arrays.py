"""Numbers: nested lists into arrays, and the checks that every array passes."""

import math
import struct
from itertools import chain, starmap
from numbers import Real
from typing import Any, NoReturn, cast

import numpy as np

from gmat.errors import InputError, LimitError
from gmat.inputs.labels import show
from gmat.inputs.options import MAX_PIXELS, MAX_WIDTH
from gmat.records import Array

LARGEST = float(np.finfo(np.float32).max)
SEQUENCES = (list, tuple, np.ndarray)


def unmasked(data: Any) -> Array:
    """A plain array. What a mask hides becomes NaN, or None where the values aren't numbers."""
    if not (isinstance(data, np.ma.MaskedArray) and np.ma.is_masked(data)):
        return np.asarray(data)
    if data.dtype.kind in "biuf":
        return np.asarray(np.ma.filled(as_floats(data), np.nan))
    return np.array(data.tolist(), object)


def stack(rows: Any, start: int = 0, width: int | None = None) -> Array:
    """Nested lists as one float64 array. `width`, if known, decides which of two uneven rows is wrong."""
    shape: list[int] = []
    inner = rows[0]
    while isinstance(inner, SEQUENCES):
        if len(shape) == 3:
            raise InputError(
                f"Row {start} is nested too deep. A sample has at most 3 levels: height, width and channels.",
                code="too_deep",
            )
        if not len(inner):
            raise InputError(f"Row {start} is empty. Expected a list of numbers.")
        shape.append(len(inner))
        inner = inner[0]
    try:
        lines = rows
        for length in shape[:-1]:
            if set(map(len, lines)) != {length}:
                raise TypeError
            lines = list(chain.from_iterable(lines))
        # struct is three times as fast as np.array here, and refuses strings, nulls and uneven rows.
        packed = bytearray().join(starmap(struct.Struct(f"{shape[-1]}d").pack, lines))
    except (struct.error, TypeError, OverflowError):
        _blame(rows, [width] if width and len(shape) == 1 else shape, start)
    return np.frombuffer(packed).reshape(len(rows), *shape)


def _blame(rows: Any, shape: list[int], start: int) -> NoReturn:
    def visit(value: Any, index: tuple[int, ...]) -> None:
        depth = len(index) - 1
        if depth == len(shape):
            if not isinstance(value, Real | np.bool_) or not -LARGEST <= cast(float, value) <= LARGEST:
                raise InputError(f"{_place(index)}: expected a finite number, got {show(value)}.")
        elif not isinstance(value, SEQUENCES):
            raise InputError(f"{_place(index)}: expected a list of {shape[depth]} values, got {show(value)}.")
        elif len(value) != shape[depth]:
            raise InputError(
                f"{_place(index)} has {len(value)} values, expected {shape[depth]}. "
                "Give every sample the same shape.",
                code="wrong_shape",
            )
        else:
            for position, item in enumerate(value):
                visit(item, (*index, position))

    for number, row in enumerate(rows, start):
        visit(row, (number,))
    raise InputError("Expected every sample to be a list of numbers.")


def _place(index: tuple[int, ...]) -> str:
    row, *rest = index
    if not rest:
        return f"Row {row}"
    return f"Row {row}, column {rest[0]}" if len(rest) == 1 else f"Row {row}, position {rest}"


def check_layout(shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
    """Refuse what can't be samples, knowing only an array's header."""
    if dtype.kind not in "biuf":
        raise InputError(f"Expected an array of numbers, got one of {show(str(dtype))}.")
    if not 2 <= len(shape) <= 4:
        raise InputError(
            f"Expected a sample per row: 2 dimensions for vectors, 3 or 4 for images. Got shape {shape}. "
            "Wrap a single sample in a list.",
            code="wrong_shape",
        )
    if min(shape) < 1:
        raise InputError(f"There are no samples: the array is empty, with shape {shape}.", code="empty")
    if len(shape) == 2 and shape[1] > MAX_WIDTH:
        raise LimitError(f"The vectors have {shape[1]:,} values; the limit is {MAX_WIDTH:,}.")
    if math.prod(shape[1:]) > 4 * MAX_PIXELS:
        raise LimitError(f"The images have shape {shape[1:]}; the limit is {MAX_PIXELS:,} pixels.")


def check_finite(array: Array, start: int = 0) -> None:
    # One pass with no temporary settles nearly every array: NaN and huge values both fail the comparison.
    if array.dtype.kind != "f" or float(np.vdot(array, array)) < LARGEST:
        return
    bad = ~(np.abs(array) <= np.float32(LARGEST))
    if bad.any():
        row, *rest = map(int, np.unravel_index(bad.argmax(), bad.shape))
        value = str(array[(row, *rest)]).replace("nan", "NaN").replace("inf", "Infinity")
        raise InputError(
            f"{_place((start + row, *rest))}: expected a finite number within ±3.4e38, got {value}. "
            "Only tables may have missing values, or masked ones.",
            code="not_finite",
        )


def as_floats(array: Array) -> Array:
    """float32 where that loses nothing, else float64."""
    if array.dtype in (np.float32, np.float64):
        return array
    small = array.dtype.itemsize <= (4 if array.dtype.kind == "f" else 2)
    with np.errstate(over="ignore"):
        return array.astype(np.float32 if small else np.float64)

"""Explains a table's rows by their fields, in words."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from gmat.features.base import Comparison
from gmat.features.table_fields import Field
from gmat.inputs import Table
from gmat.records import FINDINGS, Array, Features

_USUAL = 2.0  # standard deviations: the range that an explanation calls expected


def explain(fields: list[Field], table: Table, compared: Comparison) -> Iterator[Features]:
    """Each row's. Only the cells that an explanation lists are put into words."""
    order = np.array([feature for column in fields for feature in column.features], int)
    starts = np.cumsum([0, *(len(column.features) for column in fields)])[:-1]
    missing = np.isnan(compared.value[:, order[starts]])
    listed = np.zeros(missing.shape, bool)

    def strongest(scores: Array, least: float) -> Iterator[list[tuple[int, float]]]:
        scores[missing] = -np.inf
        columns = np.argsort(-scores, axis=1, kind="stable")[:, :FINDINGS]
        scores = np.take_along_axis(scores, columns, 1)
        listed[(scores > least).nonzero()[0], columns[scores > least]] = True
        rows = zip(columns.tolist(), scores.tolist(), strict=True)
        return ([pair for pair in zip(*row, strict=True) if pair[1] > least] for row in rows)

    off = compared.value - compared.expected
    np.divide(np.abs(off, out=off), compared.spread, out=off)
    deviating = strongest(np.fmax.reduceat(off.take(order, 1), starts, axis=1), _USUAL)
    deciding = strongest(np.add.reduceat(compared.evidence.take(order, 1), starts, axis=1), 0)
    cells = {
        k: _cells(fields[k], table, compared, np.flatnonzero(listed[:, k]))
        for k in np.flatnonzero(listed.any(0)).tolist()
    }
    for row, (strange, telling) in enumerate(zip(deviating, deciding, strict=True)):
        said = {k: next(cells[k]) for k in listed[row].nonzero()[0].tolist()}
        yield Features.model_validate(
            {
                "deviating": [said[k] | {"score": score} for k, score in strange],
                "deciding": [said[k] | {"score": score} for k, score in telling],
            }
        )


def _cells(column: Field, table: Table, compared: Comparison, rows: Array) -> Iterator[dict[str, Any]]:
    """For each of these rows, all of the column's finding but its score."""
    name, middle = column.name, compared.expected[rows[:, None], column.features]
    values, expected = table.columns[name][rows].tolist(), column.decode(middle)
    lows = highs = [None] * len(rows)
    if column.type == "number":
        lows, highs = column.around(middle[:, 0], _USUAL * compared.spread[rows, column.feature])
        texts: Iterator[str] = map(partial(_in_range, column), values, lows, highs)
    else:
        texts = _choices(column, values, expected)
    for value, usual, low, high, text in zip(values, expected, lows, highs, texts, strict=True):
        yield {"name": name, "value": value, "expected": usual, "low": low, "high": high, "text": text}


def _in_range(column: Field, value: float, low: Any, high: Any) -> str:
    width = min(high - low, 10 * abs(low) or math.inf) if column.knee else high - low
    places = 1 - math.floor(math.log10(max(width, 1e-300)) - 0.25)
    return f"{column.name} is {_number(value, places + 2)}, expected {_span(low, high, places)}"


def _choices(column: Field, values: list[Any], expected: list[Any]) -> Iterator[str]:
    """For a category or a boolean."""
    keys = {each: column.key(each) if isinstance(each, str) else each for each in {*values, *expected}}
    words = {each: _word(each) for each in keys}
    for value, usual in zip(values, expected, strict=True):
        if keys[value] == keys[usual]:
            yield f"{column.name} is {words[value]}, as expected"
        else:
            is_new = column.type == "category" and keys[value] not in column.places
            yield f"{column.name} is {words[value]}{' (never seen before)' * is_new}, expected {words[usual]}"


def _number(value: float, places: int) -> str:
    return f"{round(value, places) + 0.0:.15g}"


def _span(low: float, high: float, places: int) -> str:
    """Both ends with the same decimals, and no more of them than either needs."""
    ends = [_number(end, places) for end in (low, high)]
    if not any("e" in end for end in ends):
        decimals = max(len(end.partition(".")[2]) for end in ends)
        ends = [f"{float(end):.{decimals}f}" for end in ends]
    return " to ".join(ends)


def _word(value: str | bool | None) -> str:
    return value if isinstance(value, str) else {True: "true", False: "false", None: "nothing"}[value]

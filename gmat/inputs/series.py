"""A series' time and entity, and a plain table's clock: columns that travel with the rows unlearned."""

import re
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import numpy as np

from gmat.errors import InputError, LimitError
from gmat.inputs import cells, schema
from gmat.inputs.columns import Column, column_key
from gmat.inputs.labels import show, show_all
from gmat.inputs.options import MAX_SENSORS
from gmat.inputs.samples import Samples, Table, objects
from gmat.inputs.spec import InputSpec, Series
from gmat.records import Array

LATEST = 1e11  # seconds, in the year 5138. A larger number counts milli-, micro- or nanoseconds
CLOCK_REASON = "it is a date or a time, and only serves to check readings that follow the hour or weekday"

_YEAR_FIRST = re.compile(r"(?P<y>\d{4})[-/.](?P<m>\d\d?)[-/.](?P<d>\d\d?)(?P<rest>[T ].*)?")
_DAY_FIRST = re.compile(r"(?P<d>\d\d?)\.(?P<m>\d\d?)\.(?P<y>\d{4})(?P<rest> .*)?")


def infer_series(samples: Samples, given: InputSpec, series: Series) -> InputSpec:
    """The entity is learned only if it is declared a category, and the time never is."""
    declared = {column_key(column.name): column for column in given.columns or ()}
    for role, name in series.roles.items():
        chosen = declared.get(column_key(name))
        if role == "time" or chosen is None or chosen.type != "category":
            reason = f"it is the series' {role}"
            declared[column_key(name)] = Column(name=name, type="ignore", reason=reason)
    _find(samples.data, series)
    columns = schema.infer_columns(samples, tuple(declared.values()))
    if (count := sum(column.type == "number" for column in columns)) > MAX_SENSORS:
        raise LimitError(
            f"A series has at most {MAX_SENSORS} number columns, and this has {count:,}. Ignore some of them."
        )
    return InputSpec(kind="table", columns=columns, series=series)


def conform_series(samples: Samples, spec: InputSpec, series: Series) -> Samples:
    """The time and the entity, and then the model's columns. A time is ISO 8601, seconds, or None."""
    table: Table = samples.data
    found = _find(table, series)
    kept = {series.time: _times(table.columns[found["time"]], series.time, samples.start)}
    learned = {column_key(column.name) for column in spec.used_columns}
    if series.entity and column_key(series.entity) not in learned:
        kept[series.entity] = cells.categories(table.columns[found["entity"]], series.entity, samples.start)
    taken = set(map(column_key, kept))
    others = Table({name: column for name, column in table.columns.items() if column_key(name) not in taken})
    conformed = schema.conform_table(replace(samples, data=others), spec)
    return replace(conformed, data=Table(kept | conformed.data.columns))


def infer_table(samples: Samples, given: tuple[Column, ...]) -> InputSpec:
    """A plain table. Its only column of times is its clock, unless that column is given."""
    columns = schema.infer_columns(samples, given)
    times = [column for column in columns if column.reason == schema.TIME_REASON and column not in given]
    if len(times) == 1 and not any(column.clock for column in given):
        (time,) = times
        has_numbers = any(column.type == "number" for column in columns)
        if has_numbers and any(map(_time_or_none, samples.data.columns[time.name].tolist())):
            clock = Column(name=time.name, type="ignore", reason=CLOCK_REASON, clock=True)
            columns = tuple(clock if column is time else column for column in columns)
    return InputSpec(kind="table", columns=columns)


def conform_clocked(samples: Samples, spec: InputSpec, clock: str) -> Samples:
    """The model's columns, and then the time: None where that is absent or can't be read."""
    conformed = schema.conform_table(samples, spec)
    given = {column_key(name): column for name, column in samples.data.columns.items()}.get(column_key(clock))
    kept = objects([None] * len(samples) if given is None else list(map(_time_or_none, given.tolist())))
    return replace(conformed, data=Table(conformed.data.columns | {clock: kept}))


def _find(table: Table, series: Series) -> dict[str, str]:
    """For each role, its column's name in this table."""
    names = {column_key(name): name for name in table.columns}
    for role, name in series.roles.items():
        if column_key(name) not in names:
            raise InputError(
                f"The series' {role} column {show(name)} is missing. The samples have "
                f"{show_all(list(table.columns))}. A DataFrame's index is a column after reset_index().",
                code="missing_column",
            )
    return {role: names[column_key(name)] for role, name in series.roles.items()}


def _times(column: Array, name: str, start: int) -> Array:
    times = []
    for row, cell in enumerate(column.tolist(), start):
        try:
            times.append(_time(cell))
        except (ValueError, TypeError, OverflowError):
            raise InputError(
                f"Row {row}, column {show(name)}: expected a time, got {show(cell)}. Write it as ISO 8601, "
                "such as 2025-03-09T16:30:00+01:00, or as seconds since 1970."
            ) from None
    return objects(times)


def _time_or_none(cell: Any) -> str | float | None:
    try:
        return _time(cell)
    except (ValueError, TypeError, OverflowError):
        return None


def _time(cell: Any) -> str | float | None:
    if cells.has_no_value(cell):
        return None
    seconds = cells.to_number(cell)
    if seconds is None:
        return _moment(cell).isoformat()
    if isinstance(cell, bool) or not abs(seconds) < LATEST * 1e9:
        raise ValueError
    return next(seconds / unit for unit in (1, 1e3, 1e6, 1e9) if abs(seconds) < LATEST * unit)


def _moment(cell: Any) -> datetime:
    try:
        return datetime.fromisoformat(cell)
    except ValueError:
        text = re.sub(r"\s*(UTC|GMT)$", "Z", cells.narrow(cell).strip())
        if date := _YEAR_FIRST.fullmatch(text) or _DAY_FIRST.fullmatch(text):
            clock = re.sub(r"^[T ]+(\d:)", r" 0\1", date["rest"] or "")
            text = f"{date['y']}-{date['m']:0>2}-{date['d']:0>2}{clock}"
        return datetime.fromisoformat(text)


def clocks(times: Array) -> Array:
    """What the local clock read at each conformed time."""
    return np.array([instant_and_clock(time)[1] for time in times.tolist()], float)


def instant_and_clock(time: str | float | None) -> tuple[float, float]:
    """A conformed time in seconds since 1970: when it was, and what the local clock read. NaN for none."""
    if not isinstance(time, str):
        return (float("nan"),) * 2 if time is None else (time, time)
    moment = datetime.fromisoformat(time)
    offset = moment.utcoffset()
    instant = (moment.replace(tzinfo=UTC) if offset is None else moment).timestamp()
    return instant, instant + (offset.total_seconds() if offset else 0)

"""A series' time and entity, and a plain table's clock: columns that travel with the rows unlearned."""

import math
from dataclasses import replace
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import numpy as np

from gmat.errors import InputError, LimitError
from gmat.inputs import cells, schema, times
from gmat.inputs.columns import Column, column_key
from gmat.inputs.labels import show, show_all
from gmat.inputs.options import MAX_SENSORS
from gmat.inputs.samples import Samples, Table, objects
from gmat.inputs.spec import InputSpec, Series, TimeAndMeta
from gmat.records import Array

CLOCK_REASON = "it is each row's time, and serves to check readings that follow the hour or weekday"


def infer_series(samples: Samples, given: InputSpec, series: Series) -> InputSpec:
    """The entity is learned only if it is declared a category, and the time never is."""
    declared = {column_key(column.name): column for column in given.columns or ()}
    for role, name in series.roles.items():
        chosen = declared.get(column_key(name))
        if role == "time" or chosen is None or chosen.type != "category":
            reason = f"it is the series' {role}"
            declared[column_key(name)] = Column(name=name, type="ignore", reason=reason)
    found = {role: samples.data.columns[name] for role, name in _find(samples.data, series).items()}
    how = times.with_order(TimeAndMeta.of(samples.time_and_meta, given), found["time"].tolist())
    courses = _courses(times.instants(_read_clock(found["time"], how)), found.get("entity"))
    columns = schema.infer_columns(samples, tuple(declared.values()), courses)
    if (count := sum(column.type == "number" for column in columns)) > MAX_SENSORS:
        raise LimitError(
            f"A series has at most {MAX_SENSORS} number columns, and this has {count:,}. Ignore some of them."
        )
    return InputSpec(kind="table", columns=columns, series=series, date_order=how.date_order)


def _courses(instants: Array, entities: Array | None) -> list[Array]:
    """The numbers of each entity's rows that have a time, from the earliest on."""
    rows: dict[str, list[int]] = {}
    for row in instants.argsort(kind="stable")[: np.isfinite(instants).sum()].tolist():
        rows.setdefault("" if entities is None else str(entities[row]), []).append(row)
    return [np.array(each) for each in rows.values()]


def conform_series(samples: Samples, spec: InputSpec, series: Series) -> Samples:
    """The time and the entity, and then the model's columns. A time is ISO 8601, seconds, or None."""
    table: Table = samples.data
    found = _find(table, series)
    written = table.columns[found["time"]].tolist()
    how = times.with_order(TimeAndMeta.of(samples.time_and_meta, spec), written)
    parsed = times.parse_column(written, how, samples.start, series.time)
    kept = {series.time: _conformed(parsed, how)}
    learned = {column_key(column.name) for column in spec.used_columns}
    if series.entity and column_key(series.entity) not in learned:
        kept[series.entity] = cells.categories(table.columns[found["entity"]], series.entity, samples.start)
    taken = set(map(column_key, kept))
    others = Table({name: column for name, column in table.columns.items() if column_key(name) not in taken})
    conformed = schema.conform_table(replace(samples, data=others), spec)
    return _timed(replace(conformed, data=Table(kept | conformed.data.columns)), parsed)


def infer_table(samples: Samples, given: InputSpec) -> InputSpec:
    """A plain table. Its time column, or else its only column of times, is its clock, unless it is given."""
    how, declared = TimeAndMeta.of(samples.time_and_meta, given), given.columns or ()
    keys = {column_key(column.name) for column in declared}
    named = samples.data.present([how.time_column])
    implied = [Column(name=name, type="ignore", reason=schema.TIME_REASON) for name in named]
    implied += [Column(name=name, type="text") for name in samples.text_columns]
    columns = schema.infer_columns(
        samples, (*(c for c in implied if column_key(c.name) not in keys), *declared)
    )
    found = [c for c in columns if c.reason == schema.TIME_REASON and c not in declared]
    found = [column for column in found if column.name in named] if named else found
    if len(found) == 1 and not any(column.clock for column in declared):
        (time,) = found
        has_numbers = any(column.type == "number" for column in columns)
        if has_numbers and any(_read_clock(samples.data.columns[time.name], how)):
            clock = Column(name=time.name, type="ignore", reason=CLOCK_REASON, clock=True)
            columns = tuple(clock if column is time else column for column in columns)
    return InputSpec(kind="table", columns=columns)


def conform_clocked(samples: Samples, spec: InputSpec, clock: str) -> Samples:
    """The model's columns, and then the time: None where that is absent or can't be read."""
    how, columns = TimeAndMeta.of(samples.time_and_meta, spec), dict(samples.data.columns)
    parsed: list[times.Time] = [None] * len(samples)
    for name in samples.data.present([clock]):
        parsed = _read_clock(columns[name], how)
        if column_key(name) == column_key(how.time_column or ""):
            del columns[name]  # whoever named it needs no note that it isn't learned
    conformed = schema.conform_table(replace(samples, data=Table(columns)), spec)
    return _timed(
        replace(conformed, data=Table(conformed.data.columns | {clock: _conformed(parsed, how)})), parsed
    )


def _read_clock(column: Array, how: TimeAndMeta) -> list[times.Time]:
    return [times.parse_or_none(cell, how) for cell in times.spelled_out(column.tolist())]


def _conformed(parsed: list[times.Time], how: TimeAndMeta) -> Array:
    """Loggers write UTC or seconds, but readings follow the local clock. `time_zone` says which that is."""
    if how.time_zone:
        zone, instants = ZoneInfo(how.time_zone), times.instants(parsed).tolist()
        parsed = [
            time
            if math.isnan(instant) or (isinstance(time, datetime) and time.utcoffset())
            else datetime.fromtimestamp(instant, zone)
            for time, instant in zip(parsed, instants, strict=True)
        ]
    return objects([time.isoformat() if isinstance(time, datetime) else time for time in parsed])


def _timed(samples: Samples, parsed: list[times.Time]) -> Samples:
    """These are the samples' times too, unless they have others."""
    return samples if samples.times is not None else replace(samples, times=times.instants(parsed))


def _find(table: Table, series: Series) -> dict[str, str]:
    """For each role, its column's name in this table."""
    names = {column_key(name): name for name in table.columns}
    for role, name in series.roles.items():
        if column_key(name) not in names:
            raise InputError(
                f"The series' {role} column {show(name)} is missing. The samples have "
                f"{show_all(list(table.columns))}. A DataFrame's index counts if it has that name.",
                code="missing_column",
            )
    return {role: names[column_key(name)] for role, name in series.roles.items()}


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

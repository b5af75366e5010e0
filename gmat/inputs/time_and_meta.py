"""Gives samples their times and meta fields, from a table's columns or from lists beside them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gmat.inputs import meta, times
from gmat.inputs.cells import is_moment, plain
from gmat.inputs.columns import column_key
from gmat.inputs.labels import each, show, show_all
from gmat.inputs.options import ReadOptions
from gmat.inputs.samples import Samples, Table
from gmat.inputs.spec import UNSAID, InputSpec, TimeAndMeta

_EARLY = 1e8  # seconds, in 1973. A smaller number more often counts days or years, or from a run's start


def time_columns(options: ReadOptions, spec: InputSpec | None) -> list[str]:
    """Those that must hold times."""
    names = [TimeAndMeta.of(options, spec).time_column, spec.series.time if spec and spec.series else None]
    return list(filter(None, names))


def from_columns(samples: Samples, table: Table, options: ReadOptions, spec: InputSpec | None) -> Samples:
    """With what the table holds. A column that the options name must be there; one of the model's may not."""
    how = TimeAndMeta.of(samples.time_and_meta, options, spec)
    if how is UNSAID:
        return samples
    time = [table.named(options.time_column)] if options.time_column else table.present([how.time_column])
    names = [*table.find(options.meta_columns), *table.present(spec.meta_columns if spec else ())]
    every = [*(spec.meta_columns if spec else ()), *samples.time_and_meta.meta_columns, *names]
    distinct = tuple({column_key(name): name for name in every}.values())
    meta.check_count(len(distinct))
    samples = replace(samples, time_and_meta=how.model_copy(update={"meta_columns": distinct}))
    if names:
        given = meta.from_columns({name: table.columns[name] for name in names}, samples.start)
        samples = replace(samples, meta=meta.merged(given, samples.meta) if samples.meta else given)
    series = spec.series if spec else None
    if not time or samples.times is not None or (series and column_key(series.time) == column_key(time[0])):
        return samples  # a series reads its own time
    return _timed(samples, table.columns[time[0]].tolist(), time[0], is_new=bool(options.time_column))


def from_lists(
    samples: Samples, given_times: Any, given_meta: Any, options: ReadOptions | None, spec: InputSpec | None
) -> Samples:
    """With a time and an object for each, if they are given. They count for more than any column."""
    rows, start = len(samples), samples.start
    samples = replace(samples, time_and_meta=TimeAndMeta.of(samples.time_and_meta, options, spec))
    if given_times is not None:
        samples = _timed(samples, each(plain, given_times, rows, start, "time") or [], None, is_new=False)
    if given_meta is not None:
        fields = each(_to_meta, given_meta, rows, start, "meta object") or []
        samples = replace(samples, meta=meta.merged(samples.meta, fields))
    return samples


def _to_meta(given: Any) -> dict[str, Any]:
    return meta.to_meta(
        {name: plain(v) for name, v in given.items()} if isinstance(given, Mapping) else given
    )


def _timed(samples: Samples, column: Sequence[Any], name: str | None, *, is_new: bool) -> Samples:
    """What might be a misreading is noted when a column `is_new`, and not with every later request."""
    how = times.with_order(samples.time_and_meta, column)
    parsed = times.parse_column(times.spelled_out(column), how, samples.start, name)
    if name:
        times.refuse_day_counts(parsed, name)
    notes = list(samples.notes)
    if is_new and any(map(times.is_naive, parsed)):
        notes.append(f"Column {show(name)} names no zone, so it was read as UTC. Give time_zone if it isn't.")
    if is_new and any(isinstance(time, float) and 0 < time < _EARLY for time in parsed):
        notes.append(f"Column {show(name)} was read as seconds since 1970, which puts it before 1974.")
    seconds = times.checked_instants(parsed, samples.start, name)
    known = None if np.isnan(seconds).all() else seconds
    return replace(
        samples, times=samples.times if known is None else known, time_and_meta=how, notes=tuple(notes)
    )


def hints(samples: Samples, others: Table) -> tuple[str, ...]:
    """For samples with no time, if one of the `others`, which are left out, looks as if it held that."""
    if samples.times is not None or samples.time_and_meta.time_column or not len(others):
        return ()
    dated = [name for name, column in others.columns.items() if is_moment(str(column[0])[:100])]
    hint = (
        f"The samples take the time of their arrival. If their own is in {show_all(dated)}, give time_column."
    )
    return (hint,) if dated else ()


def for_images(options: ReadOptions, spec: InputSpec | None) -> ReadOptions:
    """With the meta columns that the model remembers, since the readers of images know no model."""
    return replace(options, meta_columns=TimeAndMeta.of(options, spec).meta_columns)


def without_columns(samples: Samples, spec: InputSpec | None, *, keep_time: bool) -> Samples:
    """A table without its meta columns, but for those that the model needs. Its time may be its clock."""
    both = [how for how in (samples.time_and_meta, spec) if how and (how.meta_columns or how.time_column)]
    names = [
        name for how in both for name in (*how.meta_columns, None if keep_time else how.time_column) if name
    ]
    if not names:
        return samples
    keys = set(map(column_key, names)) - set(map(column_key, spec.needs if spec else ()))
    columns = {name: cells for name, cells in samples.data.columns.items() if column_key(name) not in keys}
    return replace(samples, data=replace(samples.data, columns=columns))

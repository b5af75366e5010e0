"""The rows of a series, put in order: entity by entity, and each entity's by time."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from gmat.inputs.columns import column_key
from gmat.inputs.samples import Table, objects
from gmat.inputs.series import instant_and_clock
from gmat.inputs.spec import Series
from gmat.records import Array


@dataclass(frozen=True, kw_only=True)
class Timeline:
    """Each array has an entry per row, in that order. Rows of the same time stay as they came."""

    order: Array  # the row's place among the samples
    entity: Array  # objects: its name, or None
    step: Array  # seconds since the entity's last row. Infinite for its first, and for a row with no time
    clock: Array  # the local time, in seconds since 1970; NaN if there is none

    @classmethod
    def of(cls, table: Table, series: Series) -> Self:
        """From a conformed table."""
        times = map(instant_and_clock, table.columns[series.time].tolist())
        instant, clock = np.array(list(times), float).reshape(-1, 2).T
        codes: dict[str | None, int] = {}
        names = objects(entities(table, series))
        entity = np.array([codes.setdefault(name, len(codes)) for name in names], int)
        order = np.lexsort((instant, entity))
        step = np.diff(instant[order], prepend=np.nan)
        step[np.isnan(step) | (np.diff(entity[order], prepend=-1) != 0)] = np.inf
        return cls(order=order, entity=names[order], step=step, clock=clock[order])

    def __len__(self) -> int:
        return len(self.order)

    def part(self, at: Array) -> Self:
        """The rows at these rising places. One whose predecessor is left out has no past."""
        step = np.where(np.diff(at, prepend=-2) == 1, self.step[at], np.inf)
        return type(self)(order=self.order[at], entity=self.entity[at], step=step, clock=self.clock[at])

    def depth(self, gap: Array) -> Array:
        """How many rows lead up to each, without a step of its `gap` in seconds, or more, between."""
        return run_lengths(self.step < gap)

    def restored(self, values: Array) -> Array:
        """Values in this order, put back in that of the samples."""
        return values[self.order.argsort()]


def entities(table: Table, series: Series) -> list[str | None]:
    """Each conformed row's. Without an entity column, all rows are of one."""
    if series.entity is None:
        return [None] * len(table)
    key = column_key(series.entity)
    return list(next(column for name, column in table.columns.items() if column_key(name) == key))


def run_lengths(holds: Array) -> Array:
    """Along the first axis, for how many entries in a row it has been true, up to each."""
    count = holds.cumsum(0)
    lengths: Array = count - np.maximum.accumulate(np.where(holds, 0, count), 0)
    return lengths

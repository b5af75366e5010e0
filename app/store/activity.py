"""How many samples each prototype had in each hour, day or week, and how many of them were novel."""

from collections.abc import Generator
from datetime import datetime
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
from sqlalchemy.orm import Session

from gmat.records import Array
from gmat_app.store import dates, steps, tallies
from gmat_app.store.lineage import Lineage
from gmat_app.store.tables import ModelRow, PlacingRow


class Period(NamedTuple):
    """In seconds since 1970. The end is not in it."""

    start: float
    end: float


ALWAYS = Period(-1e12, 1e12)


class Count(NamedTuple):
    start: datetime  # in the zone that was asked for
    prototype: int
    count: int  # type: ignore[assignment]
    novel: int


def counts(
    session: Session,
    model: ModelRow,
    *,
    step: steps.Step,
    start: datetime | None = None,
    end: datetime | None = None,
    zone: str = "UTC",
    prototype: int | None = None,
) -> list[Count]:
    """By start and then by prototype, for a trained model. Steps without samples are left out."""
    clocks = ZoneInfo(zone)
    period = Period(start.timestamp() if start else ALWAYS.start, end.timestamp() if end else ALWAYS.end)
    return [
        Count(datetime.fromtimestamp(began, clocks), *rest)
        for block in by_step(session, model, step, period, clocks, prototype)
        for began, *rest in block.tolist()
    ]


def by_step(
    session: Session,
    model: ModelRow,
    step: steps.Step,
    period: Period,
    zone: ZoneInfo,
    prototype: int | None,
    *,
    descending: bool = False,
) -> Generator[Array, None, None]:
    """The same as arrays of `tallies.TALLY`, which are read only as they are asked for."""
    lineage = Lineage(session, model)
    wanted = None if prototype is None else lineage.covered_by(prototype)
    direction = -1 if descending else 1
    unfinished = np.empty(0, tallies.TALLY)
    for read in tallies.read(session, model, *period, descending=descending):
        block = read.copy() if wanted is None else read[np.isin(read["prototype"], wanted)]
        if len(block):
            block["start"] = steps.starts_of(block["start"], step, zone)
            block["prototype"] = lineage.today(block["prototype"])
            block = tallies.summed(np.concatenate([unfinished, block]))[::direction]
            goes_on = block["start"] == block["start"][-1]  # into the next days, perhaps
            unfinished = block[goes_on]
            yield block[~goes_on]
    yield unfinished


def seen(session: Session, model: ModelRow, lineage: Lineage) -> dict[int, tuple[float, float]]:
    """The times of each prototype's first and last samples, in seconds since 1970."""
    state = session.get(PlacingRow, model.id)
    return dates.of(state, lineage.stand_ins) if state else {}

"""The activity as surges and fades are judged on it: by the hour, up to the stream's own clock."""

from collections.abc import Callable, Iterator

import numpy as np
from sqlalchemy import select
from sqlalchemy.orm import Session

from gmat.records import Array
from gmat_app.signals.rhythm import DAY
from gmat_app.signals.shifts import LEAST_DAYS, WEEKS
from gmat_app.store import placements, tallies, watches
from gmat_app.store.samples import Place
from gmat_app.store.tables import ActivityDayRow, BatchRow, ModelRow, SpanRow
from gmat_app.store.watches import HOUR

STRAGGLING = 0.05  # of a usual day's samples. A last day with fewer may be a few wrong clocks
KEPT_HOLES = 2400
NEVER = 1e12


def _hours(session: Session, model: ModelRow, first: float, end: float) -> tuple[Array, Array]:
    """Those that have samples, and how many."""
    found = np.concatenate(
        [np.empty(0, tallies.TALLY), *tallies.read(session, model, first, end, descending=False)]
    )
    hours, which = np.unique(found["start"] // HOUR, return_inverse=True)
    return hours, np.bincount(which, found["count"]).astype(int)


def later(session: Session, model: ModelRow, hour: int) -> tuple[int, int]:
    """The hours with samples from this one on, and those samples."""
    hours, counts = _hours(session, model, hour * HOUR, NEVER)
    return len(hours), int(counts.sum())


def clock(session: Session, model: ModelRow) -> int | None:
    """The last hour with samples, in the last day that has a history and isn't nearly empty."""
    query = select(ActivityDayRow.day).filter_by(model_id=model.id).order_by(ActivityDayRow.day)
    days = np.array(session.scalars(query).all(), int)
    history = np.arange(len(days)) - days.searchsorted(days - 7 * WEEKS)
    for day in days[history >= LEAST_DAYS][::-1].tolist():
        hours, counts = _hours(session, model, (day - 7 * WEEKS) * tallies.DAY, (day + 1) * tallies.DAY)
        totals = np.bincount(np.unique(hours // DAY, return_inverse=True)[1], counts)
        if totals[-1] >= STRAGGLING * np.median(totals):
            return int(hours[-1])
    return None


def table(
    session: Session, model: ModelRow, hours: range, prototypes: list[int], today: Callable[[Array], Array]
) -> Array:
    """Hours x prototypes, which are in ascending id. A last column counts all retired ones.

    Novel samples are left out: they say nothing of the prototype that they are least far from.
    """
    counts, ids = np.zeros((len(hours), len(prototypes) + 1), int), np.array([*prototypes, -1])
    for block in tallies.read(session, model, hours.start * HOUR, hours.stop * HOUR, descending=False):
        column = ids[:-1].searchsorted(owner := today(block["prototype"]))
        column[ids[column] != owner] = -1
        np.add.at(counts, (block["start"] // HOUR - hours.start, column), block["count"] - block["novel"])
    return counts


def uploaded(session: Session, model: ModelRow, hours: range) -> Iterator[tuple[list[Place], Array]]:
    """The familiar stored samples of these hours with their placements, but for captured ones."""
    start, end = hours.start * HOUR, hours.stop * HOUR
    uploads = select(BatchRow.id).filter_by(model_id=model.id, source="upload")
    within = (SpanRow.last_time >= start, SpanRow.first_time < end, SpanRow.batch_id.in_(uploads))
    for block in placements.blocks(session, model, SpanRow.placements, placements.STORED, *within):
        for span in block.spans:
            rows = np.frombuffer(span.placements, tallies.PLACEMENT)
            at = np.flatnonzero((rows["time"] >= start) & (rows["time"] < end) & ~rows["is_novel"])
            yield [Place(span.batch_id, span.start + row) for row in at.tolist()], rows[at]


def note_deletion(session: Session, model: ModelRow, batch: BatchRow) -> None:
    """Before a batch's counts go. What is left of its hours is no fair sample, so it is passed over."""
    blocks = placements.read(session, model, SpanRow.batch_id == batch.id) if batch.counted else ()
    times = np.concatenate([np.empty(0), *(block["time"] for block in blocks)])
    if len(times):
        own, gone = np.unique(times // HOUR, return_counts=True)
        hours, counts = _hours(session, model, own[0] * HOUR, (own[-1] + 1) * HOUR)
        is_left = dict(zip(own.astype(int).tolist(), counts[np.isin(hours, own)] > gone, strict=True))
        state = watches.State(**(watch := watches.touch(session, model)).state)
        state.holes = sorted(hour for hour in {*state.holes, *is_left} if is_left.get(hour, True))[
            -KEPT_HOLES:
        ]
        state.later = (0, 0)
        watch.state = state.model_dump(mode="json")

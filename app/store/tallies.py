"""The roll-up behind the activity: samples by quarter-hour and prototype, in one array for each day.

Every time zone's offset is a whole number of quarter-hours, so these add up to any zone's hours and days.
"""

from collections.abc import Iterator

import numpy as np
from sqlalchemy import delete, insert, select
from sqlalchemy.orm import Session

from gmat.records import Array, Assignments
from gmat_app.store import watches
from gmat_app.store.tables import ActivityDayRow, ModelRow

QUARTER, DAY = 900, 86_400  # seconds
DAYS_AT_ONCE = 32

PLACEMENT = np.dtype([("time", "<f8"), ("prototype", "<i4"), ("novelty_score", "<f4"), ("is_novel", "?")])
TALLY = np.dtype([("start", "<i8"), ("prototype", "<i4"), ("count", "<i4"), ("novel", "<i4")])
NO_PLACEMENTS = np.empty(0, PLACEMENT)


def placements(times: Array, found: Assignments) -> Array:
    rows = np.empty(len(times), PLACEMENT)
    rows["time"], rows["prototype"], rows["is_novel"] = times, found.prototype, found.is_novel
    rows["novelty_score"] = found.novelty_score.clip(max=np.finfo(np.float32).max)
    return rows


def change(
    session: Session, model: ModelRow, *, added: Array = NO_PLACEMENTS, removed: Array = NO_PLACEMENTS
) -> None:
    """Count some placements, and stop counting others. For a locked model."""
    net = summed(np.concatenate([_tallies(added, 1), _tallies(removed, -1)]))
    days = np.unique(net["start"] // DAY).tolist()
    if days:
        watches.touch(session, model)
    for first in range(0, len(days), DAYS_AT_ONCE):
        group = days[first : first + DAYS_AT_ONCE]
        these = (ActivityDayRow.model_id == model.id, ActivityDayRow.day.in_(group))
        before = np.frombuffer(b"".join(session.scalars(select(ActivityDayRow.data).where(*these))), TALLY)
        low, high = net["start"].searchsorted([group[0] * DAY, (group[-1] + 1) * DAY])
        after = summed(np.concatenate([before, net[low:high]]))
        session.execute(delete(ActivityDayRow).where(*these))
        if len(after):
            left, edges = np.unique(after["start"] // DAY, return_index=True)
            pairs = zip(left.tolist(), np.split(after, edges[1:]), strict=True)
            rows = [{"model_id": model.id, "day": day, "data": part.tobytes()} for day, part in pairs]
            session.connection().execute(insert(ActivityDayRow), rows)


def read(session: Session, model: ModelRow, start: float, end: float, *, descending: bool) -> Iterator[Array]:
    """Those of the quarter-hours that the period touches, a few days at a time. Each array rises in time."""
    query = select(ActivityDayRow.data).where(
        ActivityDayRow.model_id == model.id, ActivityDayRow.day.between(int(start // DAY), int(end // DAY))
    )
    query = query.order_by(ActivityDayRow.day.desc() if descending else ActivityDayRow.day)
    with session.scalars(query, execution_options={"yield_per": DAYS_AT_ONCE}) as result:
        for days in result.partitions():
            found = np.frombuffer(b"".join(days[::-1] if descending else days), TALLY)
            yield found[(found["start"] + QUARTER > start) & (found["start"] < end)]


def summed(tallies: Array) -> Array:
    """One for each start and prototype, in that order, without those that come to nothing."""
    if not len(tallies):
        return tallies
    key = tallies["start"] // 60 * 2**31 + tallies["prototype"]
    order = key.argsort(kind="stable")
    firsts = np.flatnonzero(np.diff(key[order], prepend=key[order[0]] - 1))
    total = tallies.take(order[firsts])
    for name in ("count", "novel"):
        total[name] = np.add.reduceat(tallies[name][order], firsts)
    return total.compress((total["count"] != 0) | (total["novel"] != 0))


def _tallies(rows: Array, sign: int) -> Array:
    tallies = np.empty(len(rows), TALLY)
    tallies["start"], tallies["prototype"] = rows["time"] // QUARTER * QUARTER, rows["prototype"]
    tallies["count"], tallies["novel"] = sign, sign * rows["is_novel"]
    return tallies

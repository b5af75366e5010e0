"""Hours, days and weeks, as the clocks of a time zone show them."""

from datetime import datetime, timedelta
from typing import Literal
from zoneinfo import ZoneInfo

import numpy as np

from gmat.records import Array
from gmat_app.store.tallies import DAY, QUARTER

Step = Literal["hour", "day", "week"]

HOUR = 3600


def start_of(instant: float, step: Step, zone: ZoneInfo) -> float:
    """When its step began. An hour that the clocks show twice is two steps, and weeks begin on Monday."""
    local = datetime.fromtimestamp(instant, zone)
    if step == "hour":
        start = local.replace(minute=0, second=0, microsecond=0)
    else:
        day = local.date() - timedelta(days=local.weekday() if step == "week" else 0)
        start = datetime(day.year, day.month, day.day, tzinfo=zone)
    # A start that the clocks skipped reads as the moment of the change, or as later.
    return min(start.timestamp(), instant)


def starts_of(quarters: Array, step: Step, zone: ZoneInfo) -> Array:
    """`start_of` for rising quarter-hours, which it calls only where the clock's hour or day changes."""
    days, day_of = np.unique(quarters // DAY * DAY, return_inverse=True)
    dawn, dusk = _offsets(days, zone), _offsets(days + DAY - QUARTER, zone)
    offsets, changing = dawn[day_of], (dawn != dusk)[day_of]
    offsets[changing] = _offsets(quarters[changing], zone)
    shown = (quarters + offsets) // (HOUR if step == "hour" else DAY)
    is_first = np.concatenate([[True], (np.diff(shown) != 0) | (np.diff(offsets) != 0)])
    starts = [start_of(first, step, zone) for first in quarters[is_first].tolist()]
    return np.array(starts, np.int64)[is_first.cumsum() - 1]


def _offsets(instants: Array, zone: ZoneInfo) -> Array:
    offsets = (datetime.fromtimestamp(instant, zone).utcoffset() for instant in instants.tolist())
    return np.array([offset.total_seconds() if offset else 0 for offset in offsets], np.int64)

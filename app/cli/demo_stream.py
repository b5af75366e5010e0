"""Four weeks of made-up readings from a waterworks' pumps, up to now. Only the readings are made up."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import pairwise
from typing import Any

import numpy as np

Row = dict[str, Any]

INPUT = {"series": {"time": "time", "entity": "pump", "window": 8}, "meta_columns": ["station"]}
DAY = 48  # readings of a pump that never stops
DAYS = 28
DELIVERIES = (DAYS, 10, 7, 4, 1, 0)  # days ago; each batch runs from one to the next

SENSORS = ("flow", "pressure", "vibration", "temperature")
NOISE = (2.0, 0.12, 0.15, 1.0)
MODES = {
    "trickle": (18, 3.0, 1.2, 38),
    "steady": (52, 4.2, 2.0, 48),
    "peak": (84, 5.6, 2.9, 59),
    "backwash": (66, 1.4, 2.2, 44),
    "cavitation": (34, 2.1, 6.4, 53),
    "dry": (2, 0.3, 4.2, 66),
}
DRY = {1: (12, 36, 60, 84), 2: (2, 20, 66, 90)}  # readings ago; these have begun to run dry now and then
ROTA = ("trickle", "steady", "peak")  # the pumps take turns
ALWAYS = (-np.inf, np.inf)
# The hours between which each runs, on working days and at weekends.
SHIFTS = {
    "P1": (ALWAYS, ALWAYS),
    "P2": (ALWAYS, ALWAYS),
    "P3": (ALWAYS, ALWAYS),
    "P4": ((4, 21), (9, 18)),
    "P5": ((6, 20), None),
    "P6": ((7, 18), None),
}


def batches(now: datetime) -> list[list[Row]]:
    """In the order of their delivery. The pumps keep the hours of `now`'s time zone."""
    rng = np.random.default_rng(0)
    return [list(_rows(now, start * DAY, end * DAY, rng)) for start, end in pairwise(DELIVERIES)]


def _rows(now: datetime, start: int, end: int, rng: np.random.Generator) -> Iterator[Row]:
    last = now.replace(minute=now.minute // 30 * 30, second=0, microsecond=0)
    for ago in reversed(range(end, start)):
        time = last - ago * timedelta(days=1) / DAY
        for number, (pump, hours) in enumerate(SHIFTS.items(), 1):
            # Each day's demand makes a shift begin and end a little later or earlier.
            slack = np.random.default_rng([number, time.day]).integers(-2, 3)
            shift = hours[time.weekday() >= 5]
            if shift and shift[0] - slack <= time.hour < shift[1] + slack:
                values = rng.normal(MODES[_mode(number, ago)], NOISE)
                if number == 3 and ago < 8:  # its bearing overheats
                    values += [0, 0, 0, 6 + 4 * (8 - ago)]
                readings = dict(zip(SENSORS, np.abs(values).round(2).tolist(), strict=True))
                station = "Riverside" if number % 2 else "Hilltop"
                yield {"time": time.isoformat(), "pump": pump, "station": station, **readings}


def _mode(number: int, ago: int) -> str:
    if ago in DRY.get(number, ()):
        return "dry"
    if number == 2 and ago < 9 * DAY and ago % (2 * DAY) in range(24, 48):  # a new fault that keeps returning
        return "cavitation"
    if (ago + 7 * number) % 41 < (16 if ago // DAY in (2, 3) else 4):  # after a storm the filters clog
        return "backwash"
    return ROTA[(ago // 11 + number) % len(ROTA)]

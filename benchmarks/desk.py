"""BANKING77 as 60 days of a support desk's tickets, with new intents and surges planted in them."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

import numpy as np

from gmat.records import Array

DAY = 86_400
MONDAY = datetime(2025, 3, 3, tzinfo=UTC).timestamp()
DAYS, PLANTS, SURGE_DAYS, SURGE = 60, 5, 5, 3
WEEK = np.array([1.4, 1.2, 1.1, 1.1, 1.05, 0.65, 0.5])
WEEKEND_SPREAD = 0.3  # of the log of the factor by which each intent's share differs at weekends
USED = 0.8  # of an intent's rows, so that a surge has some left
COMMON = 20  # the largest intents
STARTS = (21, 50)  # days


@dataclass(frozen=True)
class Plant:
    type: Literal["new", "surge"]
    intent: int
    day: int


@dataclass(frozen=True)
class Desk:
    """The tickets in order of time. None comes twice."""

    x: Array
    intent: Array
    time: Array
    plants: list[Plant]

    @property
    def day(self) -> Array:
        return np.asarray((self.time - MONDAY) // DAY, int)

    def rows_of(self, plant: Plant) -> Array:
        """From its first day on, and for a surge until its last."""
        end = plant.day + SURGE_DAYS if plant.type == "surge" else DAYS
        return np.flatnonzero((self.intent == plant.intent) & (self.day >= plant.day) & (self.day < end))


def desk(x: Array, y: Array, seed: int, *, planted: bool, tuning: bool) -> Desk:
    """Even intents are planted for tuning, and odd ones otherwise. Unplanted, the new ones never come."""
    rng, sizes = np.random.default_rng([seed, tuning]), np.bincount(y)
    eligible = rng.permutation(np.flatnonzero(np.arange(len(sizes)) % 2 != tuning))
    surging = eligible[np.isin(eligible, np.argsort(-sizes, stable=True)[:COMMON])][:PLANTS]
    new = eligible[~np.isin(eligible, surging) & (sizes[eligible] >= np.median(sizes) * 0.75)][:PLANTS]
    plants = [Plant("new", int(intent), int(rng.integers(*STARTS))) for intent in new]
    plants += [Plant("surge", int(intent), int(rng.integers(*STARTS))) for intent in surging]

    weekday = np.arange(DAYS) % 7
    weekend = rng.lognormal(0, WEEKEND_SPREAD, len(sizes))[:, None] ** (weekday >= 5)
    rate = USED * sizes[:, None] / DAYS * WEEK[weekday] * weekend
    for plant in plants:
        if plant.type == "new":
            rate[plant.intent, : plant.day if planted else DAYS] = 0
        elif planted:
            rate[plant.intent, plant.day : plant.day + SURGE_DAYS] *= SURGE

    rows, times = [], []
    for intent, size in enumerate(sizes):
        own = np.random.default_rng([seed, tuning, intent])
        days = own.permutation(np.arange(DAYS).repeat(own.poisson(rate[intent])))[:size]
        rows.append(own.permutation(np.flatnonzero(y == intent))[: len(days)])
        times.append(MONDAY + DAY * (days + own.beta(5, 4, len(days))))  # most come in office hours
    time = np.concatenate(times)
    chosen = np.concatenate(rows)[time.argsort()]
    return Desk(x[chosen], y[chosen], np.sort(time), plants if planted else [])

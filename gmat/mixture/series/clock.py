"""What a signal is at each time of day and of the week, for the signals where that matters."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from gmat.constants import Constants
from gmat.mixture.series.moments import Moments
from gmat.records import Array

DAY, HOUR = 86_400, 3600
QUARTERS, HOURS = 96, 168  # the slots: each quarter of an hour in a day, and then each hour in a week
SLOTS = QUARTERS + HOURS
BORROWED = 8  # rows of the variance within all slots, that each counts

_quarter, _hour = np.arange(QUARTERS), np.arange(HOURS)
# The ways to group slots, simplest first. Each has whether it is weekly, and the group of each slot.
_PATTERNS = (
    (False, _quarter // 4),
    (True, _hour // 24),
    (True, _hour % 24 + 24 * (_hour >= 5 * 24)),
    (False, _quarter),
    (True, _hour),
)
_DAYS_NEEDED = {False: 2.9, True: 12.9}
_FINER = 0.9  # of a simpler pattern's error, that another must get below


def slots(clock: Array) -> Array:
    """2 x rows: each time's quarter of the day, and its hour of the week from Monday."""
    seconds = np.nan_to_num(clock) + 3 * DAY
    return np.stack([seconds % DAY // (HOUR / 4), seconds % (7 * DAY) // HOUR]).astype(int) % [
        [QUARTERS],
        [HOURS],
    ]


@dataclass(frozen=True, eq=False)
class Profile:
    """The signals that follow the clock."""

    signals: Array  # their numbers
    weekly: Array  # for each, whether it goes by the hour of the week rather than by the time of day
    mean: Array  # slots x those signals; NaN where there was no row
    spread: Array

    def at(self, clock: Array) -> tuple[Array, Array]:
        """Rows x those signals: the mean and the standard deviation at these times."""
        where = slots(clock)[self.weekly.astype(int)].T, np.arange(len(self.signals))
        return np.where(np.isnan(clock)[:, None], np.nan, self.mean[where]), self.spread[where]


@dataclass(frozen=True, eq=False)
class Clock:
    """Even and odd days are kept apart, so that each can judge a pattern that the other suggests."""

    moments: Moments  # by the day's parity, and then by slot
    span: Array  # the first and the last time

    @classmethod
    def none(cls, signals: int) -> Self:
        return cls(Moments.none(2 * SLOTS, signals), np.array([np.inf, -np.inf]))

    def with_rows(self, values: Array, clock: Array) -> Self:
        values, clock = values[~np.isnan(clock)], clock[~np.isnan(clock)]
        quarter, hour = slots(clock) + SLOTS * (clock // DAY % 2).astype(int)
        added = Moments.of(values, quarter, 2 * SLOTS) + Moments.of(values, QUARTERS + hour, 2 * SLOTS)
        span = np.array([clock.min(initial=self.span[0]), clock.max(initial=self.span[1])])
        return type(self)(self.moments + added, span)

    def profile(self, constants: Constants) -> Profile:
        """A pattern is kept if it predicts other days far better than one mean does."""
        width = self.moments.count.shape[1]
        least = constants.clock_error * _error(*(half.pooled for half in self._halves[False]))
        weekly, mean, spread = np.zeros(width, bool), *np.full((2, HOURS, width), np.nan)
        for is_weekly, group in _PATTERNS:
            if self.span[1] - self.span[0] < _DAYS_NEEDED[is_weekly] * DAY:
                continue
            even, odd = (half.by(group, group.max() + 1) for half in self._halves[is_weekly])
            error, both = _error(even, odd), even + odd
            better = error < least
            least, weekly = np.where(better, _FINER * error, least), np.where(better, is_weekly, weekly)
            variance = both.variance(BORROWED) * (1 + 1 / np.maximum(both.count, 1))
            place = np.resize(group, HOURS)
            mean = np.where(better, np.where(both.count, both.mean, np.nan)[place], mean)
            spread = np.where(better, np.sqrt(variance)[place], spread)
        signals = np.flatnonzero(~np.isnan(mean).all(0))
        return Profile(signals, weekly[signals], mean[:, signals], spread[:, signals])

    @cached_property
    def _halves(self) -> dict[bool, list[Moments]]:
        spans = {False: (0, QUARTERS), True: (QUARTERS, SLOTS)}
        return {
            weekly: [self.moments[first + start : first + stop] for first in (0, SLOTS)]
            for weekly, (start, stop) in spans.items()
        }


def _error(even: Moments, odd: Moments) -> Array:
    """Per signal, the squared error of each half under the other's means."""
    error = np.zeros(even.count.shape[1])
    for own, other in ((even, odd), (odd, even)):
        guess = np.where(other.count, other.mean, other.pooled.mean)
        error += (own.squares + own.count * (own.mean - guess) ** 2).sum(0)
    return error

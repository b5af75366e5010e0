"""How a series' signals usually behave, row by row and over a window, and how far some rows are from that."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.special import ndtri, stdtrit

from gmat.constants import Constants
from gmat.features.base import under
from gmat.mixture.calibration import Calibration
from gmat.mixture.series.clock import Clock, Profile
from gmat.mixture.series.moments import Moments
from gmat.mixture.series.paces import Paces
from gmat.mixture.series.signals import CHANGE, LEVEL, SIGNALS, SPREAD, TIMELY, Track, window_means
from gmat.records import Array

# Beside its distance to the leaves, a row has these checks: of every signal's mean over its window, of its
# step from the last row, and of its readings for the time of day.
WINDOW, JUMP, CLOCK = CHECKS = range(3)

BORROWED_WINDOWS = 4  # of the variance within all groups, that each counts
MAX_GROUPS = 2000
_MOMENTS = ("rows", "windows", "halves")


@dataclass(frozen=True, kw_only=True, eq=False)
class Deviations:
    """Each array is rows x SIGNALS x columns, and NaN where there is nothing to judge."""

    each: Array  # of the row's own signal, in standard deviations
    unit: Array  # one of those, in the units of the column's feature
    window_spread: Array  # the standard deviation of their mean over a window
    by_check: tuple[Array, ...]  # what each check looks at, in standard deviations of its own

    @property
    def strangeness(self) -> Array:
        """Rows x checks: the largest deviation that each sees."""
        largest = [np.fmax.reduce(np.abs(each), axis=(1, 2), initial=np.nan) for each in self.by_check]
        return np.stack(largest, axis=1)


@dataclass(frozen=True, kw_only=True, eq=False)
class Habits:
    """Moments have a column for each signal of each number column, and a row for each of `groups`."""

    constants: Constants
    window: int
    paces: Paces
    groups: tuple[tuple[int, str | None], ...]  # each a mode and an entity. Any other is judged by them all
    rows: Moments  # of the signals
    clock: Clock  # of the signals, standardised by those
    windows: Moments  # of their means over a window, standardised by both
    halves: Moments  # of a window's later half less its earlier one
    runs: Array  # groups x 2 x columns: the longest run without a reading, and of repeats
    wander: Array  # per column, in a mode's standard deviations: how far it may yet drift unremarked
    checks: tuple[Calibration, ...]  # of held-out rows' `strangeness`

    @classmethod
    def none(cls, constants: Constants, window: int, columns: int) -> Self:
        return cls(
            constants=constants,
            window=window,
            paces=Paces(),
            groups=(),
            clock=Clock.none(SIGNALS * columns),
            runs=np.zeros((0, 2, columns), int),
            wander=np.zeros(columns),
            checks=(Calibration.none(),) * len(CHECKS),
            rows=(empty := Moments.none(0, SIGNALS * columns)),
            windows=empty,
            halves=empty,
        )

    # Judging

    def deviations(self, track: Track) -> Deviations:
        group = self._groups(track)
        each, unit = self._standardised(track, group)
        clipped = each.clip(-self.constants.signal_clip, self.constants.signal_clip)
        centre, spread = self._usual("windows", group, self.window**-0.5)
        unseen = self.constants.unseen_drift * self.window / np.maximum(self.windows.count.sum(0), 1)
        spread = np.sqrt(np.square(spread * self.inflation) + unseen)
        whole, latest = (
            (window_means(clipped, track.depth, length) - centre) / spread
            for length in (self.window, self.window // 4)
        )
        # The latest rows must bear the window out, or an alarm would outlast its cause.
        borne = np.sign(whole) * np.minimum(np.abs(whole), np.maximum(2 * latest * np.sign(whole), 0))
        signal, timed = np.arange(SIGNALS).repeat(len(self.wander)), np.zeros(each.shape[1], bool)
        timed[self.profile.signals] = True
        jumps = np.where(signal == CHANGE, each, np.nan)
        timely = np.where(timed & (signal != CHANGE) & (signal != SPREAD), each, np.nan)
        shape = track.signals.shape
        return Deviations(
            each=each.reshape(shape),
            unit=unit.reshape(shape) * track.unit,
            window_spread=spread.reshape(shape),
            by_check=tuple(check.reshape(shape) for check in (borne, jumps, timely)),
        )

    def _standardised(self, track: Track, group: Array) -> tuple[Array, Array]:
        """Rows x signals: by the row's group, and by the clock where that matters. And the unit of each."""
        values, unit = self._by_group(track, group)
        timed = self.profile.signals
        mean, spread = self.profile.at(track.clock)
        spread = np.maximum(spread, track.floor.reshape(values.shape)[:, timed] / unit[:, timed])
        judged = (values[:, timed] - mean) / spread
        values[:, self._timely] = np.nan
        values[:, timed], unit[:, timed] = judged, unit[:, timed] * spread
        return values, unit

    def _by_group(self, track: Track, group: Array) -> tuple[Array, Array]:
        """The signals in their group's standard deviations, and those. TIMELY ones stay as they are."""
        values, floor = (each.reshape(len(each), -1) for each in (track.signals, track.floor))
        centre, spread = self._usual("rows", group, floor)
        centre[:, self._timely], spread[:, self._timely] = 0, 1
        return (values - centre) / spread, spread

    def _usual(self, name: str, group: Array, floor: Array | float) -> tuple[Array, Array]:
        """Rows x signals: the mean and the standard deviation of "rows" or "windows" in each row's group."""
        mean, variance = self._tables[name][:, group]
        return mean, np.maximum(np.sqrt(variance), floor)

    @cached_property
    def _tables(self) -> dict[str, Array]:
        """Each group borrows from all, and a last one stands for any other. Too few rows give NaN.

        A group that has hardly been seen may lie as far off as the known ones do from each other.
        """
        other = Moments.none(len(self.groups) + 1, self.rows.count.shape[1])
        rows, pooled = self.rows + other, self.rows.pooled
        total = pooled.squares / np.maximum(pooled.count - 1, 1)
        between = np.maximum(total - rows.within, 0)
        is_known, tables = rows.count >= self.window, {}
        for name, each, borrowed, doubt in (
            ("rows", rows, 1, between),
            ("windows", self.windows + other, self.window, between / np.maximum(total, 1e-300)),
        ):
            count, pooled = each.count * is_known, each.pooled
            mean = (count * each.mean + borrowed * pooled.mean) / (count + borrowed)
            mean[:, pooled.count[0] < self.window] = np.nan
            variance = each.variance(BORROWED_WINDOWS * self.window) + doubt * ~is_known
            tables[name] = np.stack([mean, variance])
        return tables

    @cached_property
    def _places(self) -> dict[tuple[int, str | None], int]:
        return {pair: place for place, pair in enumerate(self.groups)}

    def _groups(self, track: Track) -> Array:
        places, pairs = self._places, zip(track.mode.tolist(), track.entity, strict=True)
        return np.array([places.get(pair, len(places)) for pair in pairs], int)

    @property
    def _timely(self) -> slice:
        return slice(TIMELY * len(self.wander), (TIMELY + 1) * len(self.wander))

    @cached_property
    def profile(self) -> Profile:
        return self.clock.profile(self.constants)

    @cached_property
    def inflation(self) -> Array:
        """Per signal: Student's t over the normal, for the evidence there is of how far it goes.

        That is the windows seen, less for those whose halves are alike, and less for a smooth signal, whose
        variance is all in its windows. A sensor that drifted all along says little of where it will be.
        """
        windows, constants, tail = self.windows, self.constants, self.constants.wander_tail
        smooth = windows.within.clip(1e-3, 1)
        unlike = (self.halves.within / (4 * smooth)).clip(0, 1)
        unlike[windows.within < 1e-3] = 1
        evidence = windows.count.sum(0) / self.window * unlike / smooth
        freedom = constants.least_freedom + constants.window_freedom * evidence
        ratio: Array = stdtrit(freedom, tail) / ndtri(tail)
        return ratio

    def run_limits(self, track: Track) -> Array:
        """Rows x 2 x columns: the run from which a sensor is dead, and stuck. Infinite after too few rows.

        The groups pool their runs. But one that lacks a sensor, or holds it steady, excuses only itself.
        """
        rows, least = self.rows.count[:, self._timely].max(1, initial=0), self.constants.least_run
        anyone = 2 * self.runs.max(0, initial=0) + least
        own = 2 * np.maximum(self.runs, self.runs.max(0, initial=0, where=self.runs < self.window)) + least
        limits = np.concatenate([np.where(2 * own <= rows[:, None, None], own, anyone), [anyone]])
        limits = np.where(2 * limits <= self.rows.count[:, self._timely].sum(0), limits, np.inf)
        of_rows: Array = limits[self._groups(track)]
        return of_rows

    # Learning

    def with_rows(self, track: Track, taught: Array) -> Self:
        """With the `taught` rows of this track learned too. The checks and the wander stay as they are."""
        pairs = Counter(zip(track.mode[taught].tolist(), track.entity[taught], strict=True))
        new = [pair for pair, _ in pairs.most_common() if pair not in self._places]
        habits = replace(self, groups=(*self.groups, *new)[:MAX_GROUPS])
        group, clip = habits._groups(track), self.constants.signal_clip
        taught = taught & (group < len(habits.groups))
        runs = np.pad(self.runs, [(0, len(habits.groups) - len(self.groups)), (0, 0), (0, 0)])
        np.maximum.at(runs, group[taught], track.runs[taught])

        def measured(values: Array) -> Moments:
            return Moments.of(values[taught], group[taught], len(habits.groups))

        habits = replace(habits, rows=self.rows + measured(track.signals.reshape(len(taught), -1)))
        clock = self.clock.with_rows(habits._by_group(track, group)[0][taught], track.clock[taught])
        habits = replace(habits, clock=clock, runs=runs)
        values = np.where(taught[:, None], habits._standardised(track, group)[0].clip(-clip, clip), np.nan)
        whole, later = (window_means(values, track.depth, n) for n in (self.window, self.window // 2))
        halves = 2 * (later - whole)
        # A fault among the rows must not widen what is usual by much.
        centre, spread = self._usual("windows", self._groups(track), self.window**-0.5)
        reach = clip * spread * self.inflation
        if np.isnan(centre).any():
            middle, width = _middle(whole[taught])
            own = clip * np.maximum(width, self.window**-0.5)
            centre, reach = np.where(np.isnan(centre), middle, centre), np.where(np.isnan(centre), own, reach)
        whole = whole.clip(centre - reach, centre + reach)
        return replace(habits, windows=self.windows + measured(whole), halves=self.halves + measured(halves))

    @property
    def measured_wander(self) -> Array:
        """What the inflation adds to each column's level, for the leaves to allow too."""
        added = self.windows.within * (self.inflation**2 - 1) * self.rows.within
        wander: Array = np.sqrt(added.reshape(SIGNALS, -1)[LEVEL])
        return wander

    # Files

    def state(self) -> tuple[dict[str, Any], dict[str, Array]]:
        arrays = {name: getattr(self, name).stacked for name in _MOMENTS}
        arrays |= {"clock": self.clock.moments.stacked, "span": self.clock.span}
        for number, check in enumerate(self.checks):
            arrays |= check.arrays(f"check{number}.")
        meta = {"groups": self.groups, "paces": self.paces.to_json()}
        return meta, arrays | {"runs": self.runs, "wander": self.wander}

    @classmethod
    def from_state(
        cls, constants: Constants, window: int, meta: dict[str, Any], arrays: dict[str, Array]
    ) -> Self:
        rows, windows, halves = (Moments(*arrays[name]) for name in _MOMENTS)
        return cls(
            constants=constants,
            window=window,
            paces=Paces.from_json(meta["paces"]),
            groups=tuple(map(tuple, meta["groups"])),
            rows=rows,
            clock=Clock(Moments(*arrays["clock"]), arrays["span"]),
            windows=windows,
            halves=halves,
            runs=arrays["runs"],
            wander=arrays["wander"],
            checks=tuple(Calibration(**under(f"check{number}.", arrays)) for number in CHECKS),
        )


def _middle(values: Array) -> tuple[Array, Array]:
    """Per signal, the median and a standard deviation that the outer tenths have no say in."""
    seen = [column[~np.isnan(column)] for column in values.T]
    low, middle, high = (
        np.array([np.quantile(c, [0.1, 0.5, 0.9]) if len(c) else [0, 0, 0] for c in seen]).reshape(-1, 3).T
    )
    return middle, (high - low) / (2 * ndtri(0.9))

"""Judges a series' rows with their recent past: their modes, their checks, and dead or stuck sensors.

A plain table has only the check by the clock, which needs no past.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from gmat.constants import Constants
from gmat.inputs import Samples
from gmat.inputs.series import clocks
from gmat.inputs.timeline import Timeline
from gmat.mixture.calibration import Calibration
from gmat.mixture.series.habits import WINDOW
from gmat.mixture.series.signals import Track, track
from gmat.mixture.state import State
from gmat.records import Array

RATES = np.geomspace(0.5, 1e-7, 28)  # at which a check is matched with the distance to the leaves
BLOCK_READINGS = 2**17


@dataclass(frozen=True, kw_only=True)
class Past:
    """What their past says of some rows. Each array has an entry per sample."""

    timeline: Timeline
    alone: Array  # samples x prototypes: the weights that they have without it
    weights: Array
    distance: Array  # samples x checks: each as the distance to the leaves that is as rare; 0 for none
    runs: Array  # samples x 2 x columns: the rows for which a sensor has been dead, or stuck; 0 if it isn't
    is_short: Array  # it has too few rows before it to make a window


class Watch:
    """The distance and each calibrated check get an equal part of the false-alarm rate."""

    def __init__(self, known: State) -> None:
        assert known.habits is not None and known.space.spec.series is not None
        self.habits, self.series = known.habits, known.space.spec.series
        self._space, self._shapes = known.space, known.shapes
        checks, constants = self.habits.checks, known.space.constants
        self._thresholds = {
            number: _thresholds(check, len(self.habits.wander) * (2 if number == WINDOW else 1), constants)
            for number, check in enumerate(checks)
            if len(check.distance)
        }
        self._distances = _quantiles(known.calibration, constants)
        self.parts = 1 + len(self._thresholds)

    def past(self, x: Array, weights: Array, timeline: Timeline) -> Past:
        """For rows of features, and the weights that they have alone."""
        parts = []
        for rows, given_past, _, first in self.tracks(x, weights, timeline):
            found = np.nan_to_num(self.habits.deviations(rows).strangeness)
            distance = np.zeros(found.shape)
            for number, thresholds in self._thresholds.items():
                distance[:, number] = _as_distance(found[:, number], thresholds, self._distances)
            runs = np.where(rows.runs >= self.habits.run_limits(rows), rows.runs, 0)
            parts.append(
                [each[first:] for each in (given_past, distance, runs, rows.depth + 1 < self.series.window)]
            )
        lasting, distance, runs, short = (
            timeline.restored(np.concatenate(c)) for c in zip(*parts, strict=True)
        )
        return Past(
            timeline=timeline, alone=weights, weights=lasting, distance=distance, runs=runs, is_short=short
        )

    def thresholds(self, rate: float) -> dict[int, float]:
        """Of each calibrated check, at the model's false-alarm rate."""
        return {number: _at_rate(each, rate / self.parts) for number, each in self._thresholds.items()}

    def tracks(
        self, x: Array, weights: Array, timeline: Timeline
    ) -> Iterator[tuple[Track, Array, Array, int]]:
        """Blocks of the timeline: each with its weights, its rows' numbers, and how many only lead in."""
        size = max(BLOCK_READINGS // max(len(self.habits.wander), 1), 2 * self.series.reach)
        for start in range(0, len(timeline), size):
            first = min(start, self.series.reach)
            block = timeline.part(np.arange(start - first, min(start + size, len(timeline))))
            at = block.order
            yield *track(x[at], weights[at], block, self.habits.paces, self._shapes, self._space), at, first


class ClockWatch:
    """In a row that the clock can judge, it and the distance each get half of the false-alarm rate."""

    parts = 2

    def __init__(self, known: State) -> None:
        assert known.timetable is not None
        self.timetable, self.space, constants = known.timetable, known.space.fixed, known.space.constants
        self._thresholds = _thresholds(self.timetable.check, max(len(self.timetable.timed), 1), constants)
        self._distances, self._tree = _quantiles(known.novelty.calibration, constants), known.tree

    def times(self, samples: Samples, prototype: Array) -> Array:
        """NaN for a row that has none, or whose prototype is exempt."""
        times = clocks(samples.data.columns[self.space.spec.clock])
        return np.where(self.timetable.applies(self._tree, prototype), times, np.nan)

    def distance(self, samples: Samples, x: Array, prototype: Array) -> Array:
        """For conformed samples and their fixed features. NaN where the clock has nothing to say."""
        found = self.timetable.strangeness(self.space, x, self.times(samples, prototype))
        return _as_distance(found, self._thresholds, self._distances)

    def threshold(self, rate: float) -> float:
        return _at_rate(self._thresholds, rate / self.parts)


def _quantiles(calibration: Calibration, constants: Constants) -> Array:
    """Its threshold at each of `RATES`."""
    tail = calibration.tail(constants)
    return np.array([tail.threshold(rate) for rate in RATES])


def _thresholds(check: Calibration, signals: int, constants: Constants) -> Array:
    """Few stretches understate a tail. It is at least that of so many independent signals."""
    thresholds: Array = np.maximum(_quantiles(check, constants), -ndtri(RATES / (2 * signals)))
    return thresholds


def _at_rate(thresholds: Array, rate: float) -> float:
    return float(np.interp(-np.log(rate), -np.log(RATES), thresholds))


def _as_distance(found: Array, thresholds: Array, distances: Array) -> Array:
    """The distance to the leaves that is as rare as what a check found."""
    distance: Array = np.interp(found, thresholds, distances, left=0) * np.maximum(found / thresholds[-1], 1)
    return distance

"""What an explanation lists as deviating: faulty sensors, a series' past in words, and no noise."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from gmat.constants import Constants
from gmat.features import Space, features_of
from gmat.inference.series import ClockWatch, Past, Watch
from gmat.inputs import Samples
from gmat.mixture.series.habits import CLOCK, JUMP, WINDOW, Deviations
from gmat.mixture.series.signals import CHANGE, RELATIVE, SPREAD, TIMELY
from gmat.records import FINDINGS, Array, Finding, Mark

USUAL = 2  # standard deviations: the range that is called expected


def real(found: list[Finding], is_novel: bool, constants: Constants) -> list[Finding]:
    """Among many numbers some are always a little off. That matters only in a novel sample."""
    least = constants.deviant if is_novel else constants.deviant_if_familiar
    words = [each for each in found if each.expected is None]  # of a text column. Their scores are no sigmas
    fields = [each for each in found if each.score > least and each.expected not in (None, each.value)]
    return fields + words if least else found


def merged(found: list[Finding], marks: tuple[Mark, ...], constants: Constants) -> list[Finding]:
    """Dead and stuck sensors first, and then the strongest finding of each other field."""
    faults = [
        Finding(name=mark.name, value=None, expected=None, score=constants.fault_score, text=mark.text)
        for mark in marks
        if mark.name is not None
    ]
    kept: dict[str, Finding] = {}
    for each in faults + sorted(found, key=lambda each: -each.score):
        kept.setdefault(each.name, each)
    return list(kept.values())[:FINDINGS]


def of_the_past(
    watch: Watch, space: Space, x: Array, past: Past, rate: float, asked: Array
) -> dict[int, list[Finding]]:
    """By row, for those `asked` about: each deviation that takes a check past its threshold."""
    limits, found = watch.thresholds(rate), dict[int, list[Finding]]()
    for rows, _, at, first in watch.tracks(x, past.alone, past.timeline):
        deviations, wanted = watch.habits.deviations(rows), np.isin(at, asked)
        wanted[:first] = False
        sizes = {check: np.abs(deviations.by_check[check]) for check in limits}
        beyond = {check: np.where(size > limits[check], size, 0) for check, size in sizes.items()}
        for check, row, signal, column in _strongest(beyond, wanted):
            length = min(rows.depth[row] + 1, watch.series.window)
            span = slice(row + 1 - length, row + 1)
            words = _Words(space, x, at[span], deviations, (span, signal, column))
            found.setdefault(int(at[row]), []).extend(words.finding(check))
    return found


def _strongest(sizes: dict[int, Array], wanted: Array) -> Iterator[tuple[int, int, int, int]]:
    """Of each check's rows x signals x columns, those that `merged` could keep. Words are slow to find."""
    if not sizes:
        return
    largest = np.max([size.max(1) for size in sizes.values()], axis=0)
    least = np.sort(largest, axis=1)[:, -FINDINGS:][:, :1]
    for check, size in sizes.items():
        kept = (size > 0) & (size >= np.maximum(largest, least)[:, None]) & wanted[:, None, None]
        yield from ((check, row, signal, column) for row, signal, column in np.argwhere(kept).tolist())


def of_the_clock(
    watch: ClockWatch, samples: Samples, prototype: Array, rate: float
) -> dict[int, list[Finding]]:
    """By row, each of a plain table's readings that is past the threshold for its time."""
    space, timed, found = watch.space, watch.timetable.timed, dict[int, list[Finding]]()
    names = {feature: name for name, feature in space.numbers.items()}
    x = features_of(space, samples)[:, timed]
    mean, spread = watch.timetable.expected(space, watch.times(samples, prototype))
    score = np.abs(x - mean) / spread
    beyond = np.where(score > watch.threshold(rate), score, 0)[:, None]
    for _, row, _, column in _strongest({CLOCK: beyond}, np.ones(len(x), bool)):
        at, name = (row, column), names[timed[column]]
        finding = _range(space, name, "is", x[at], mean[at], spread[at], " at this time", score[at])
        found.setdefault(row, []).append(finding)
    return found


class _Words:
    """One signal of one column, over the window of a row, which is the last of `rows`."""

    def __init__(
        self, space: Space, x: Array, rows: Array, deviations: Deviations, place: tuple[slice, int, int]
    ) -> None:
        self.space, self.deviations, self.place = space, deviations, place
        self.name, self.feature = list(space.numbers.items())[place[2]]
        self.x = x[rows, self.feature]

    def finding(self, check: int) -> Iterator[Finding]:
        deviations, signal, x = self.deviations, self.place[1], self.x
        score = float(deviations.by_check[check][self.place][-1])
        lately, unit = f"over the last {len(x)} rows", deviations.unit[self.place]
        expected = x - deviations.each[self.place] * unit
        others = " given the other fields" * (signal == RELATIVE and len(self.space.numbers) > 1)
        given = " at this time" if signal == TIMELY else others
        say = partial(_range, self.space, self.name)
        if check == CLOCK:
            yield say("is", x[-1], expected[-1], unit[-1], " at this time" + others, score)
        elif check == WINDOW and signal not in (CHANGE, SPREAD):
            seen = ~np.isnan(expected)
            spread = unit[seen].mean() * deviations.window_spread[self.place][-1]
            yield say(f"{lately} averages", x[seen].mean(), expected[seen].mean(), spread, given, score)
        else:
            before, now = _readings(self.space, self.name, np.nan_to_num(x[-2:]))
            if check == JUMP:
                text = f"jumped from {before:.6g} to {now:.6g}"
            elif signal == CHANGE:
                text = f"has {'risen' if score > 0 else 'fallen'} faster than usual {lately}"
            else:
                text = f"has varied {'more' if score > 0 else 'less'} than usual {lately}"
            value = None if np.isnan(x[-1]) else now
            yield Finding(
                name=self.name, value=value, expected=None, score=abs(score), text=f"{self.name} {text}"
            )


def _range(
    space: Space, name: str, verb: str, x: float, mean: float, spread: float, given: str, score: float
) -> Finding:
    value, expected, low, high = _readings(
        space, name, [x, mean, mean - USUAL * spread, mean + USUAL * spread]
    )
    places = 1 - math.floor(math.log10(max(high - low, 1e-300)))
    shown = [f"{round(number, places) + 0.0:.15g}" for number in (value, low, high)]
    text = f"{name} {verb} {shown[0]}, expected {shown[1]} to {shown[2]}{given}"
    numbers = {"value": value, "expected": expected, "low": low, "high": high, "score": abs(score)}
    return Finding(name=name, text=text, **numbers)


def _readings(space: Space, name: str, values: Array | list[float]) -> list[float]:
    return space.readings(name, np.asarray(values, float))

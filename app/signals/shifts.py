"""Surges and fades: windows in which a kind's count is far from what its rhythm expects."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import ndtri, xlogy

from gmat.records import Array
from gmat_app.signals.rhythm import DAY, WEEK, Rhythm

Type = Literal["kind_surged", "kind_faded"]


class Rule(NamedTuple):
    windows: tuple[int, ...]  # in hours
    ratio: float  # of the count to the expected one: at least this, or if it is under 1, at most
    budget: float  # false events a week, for each window, over all kinds


# A fade takes two days to show, so that a source which delivers once a day isn't one.
RULES: dict[Type, Rule] = {
    "kind_surged": Rule((1, 6, DAY, 2 * DAY, 3 * DAY, 5 * DAY), ratio=1.5, budget=0.005),
    "kind_faded": Rule((2 * DAY, 4 * DAY, WEEK, 2 * WEEK), ratio=1 / 3, budget=0.002),
}
WEEKS = 5  # of history before a window
REACH = (WEEKS + 2) * WEEK + DAY  # the hours that a verdict depends on
LEAST_DAYS, LEAST_SAMPLES = 7, 5  # in a kind's history, and the latter also in a surge
FEWEST_KINDS = 50  # the budget is shared as if there were at least so many
LOOKS = 3  # a window that slides along its own length has about so many independent chances
LASTING = 1.0  # standard deviations off, for an episode to go on


@dataclass(frozen=True, kw_only=True)
class Shift:
    type: Type
    kind: int  # a column of the counts
    start: int  # the first hour of its window
    end: int  # the hour after its last
    count: int
    expected: float


class Counts:
    """Hours x kinds. Row 0 begins a day. `since` is the first hour of each kind's own history."""

    def __init__(self, counts: Array, since: Array) -> None:
        self.counts, self.total = counts.astype(float), counts.sum(1, dtype=float)
        # The day of a kind's first sample is only part of one, unless the whole stream began then.
        first = (counts > 0).argmax(0) // DAY
        self.since = np.maximum(since, DAY * (first + (first > self.total.astype(bool).argmax() // DAY)))
        self._before = cache(self._rhythm)

    def _rhythm(self, day: int) -> Rhythm:
        hours = np.arange(day * DAY - WEEKS * WEEK, day * DAY)
        counts = self.counts[hours.clip(min=0)] * (hours >= 0)[:, None]
        shape = (WEEKS, 7, DAY, -1)
        return Rhythm.of(counts.reshape(shape), (hours[:, None] >= self.since).reshape(shape))

    def compare(self, start: int, end: int, rule: Rule) -> tuple[Array, Array, Array]:
        """Each kind's count, the expected one, and by how many standard deviations it passes the rule's way.

        A count is expected as a share of the traffic and as a number, and the nearer of the two holds. It
        passes by nothing unless it is off by the rule's ratio.
        """
        day = start // DAY
        rhythm, hours = self._before(day), (np.arange(start, end) - day * DAY) % WEEK
        count, total = self.counts[start:end].sum(0), self.total[start:end]
        share = (total @ rhythm.share[hours] / max(total.sum(), 1)).clip(1e-9, 1 - 1e-9)
        others = total.sum() - count + 0.5
        by_share, by_number = others * share / (1 - share), rhythm.traffic[hours] @ rhythm.share[hours]
        length = end - start
        scatter = np.maximum(rhythm.hourly / length, rhythm.daily / max(length / DAY, 1) ** 0.5)
        scatter *= 1 + np.sqrt(8 / rhythm.days.clip(min=1))  # two standard errors of its estimate
        if rule.ratio > 1:
            expected = np.maximum(by_share, by_number)
            is_off = count >= np.maximum(rule.ratio * expected, LEAST_SAMPLES)
        else:
            expected = np.minimum(by_share, by_number)
            is_off = count <= rule.ratio * expected
        is_off &= (rhythm.days >= LEAST_DAYS) & (rhythm.seen >= LEAST_SAMPLES)
        # The expected count is itself uncertain: it rests on the others' count, and on the history's.
        expected = expected.clip(min=1e-9)
        dispersion = (share / expected + scatter / (1 - share) + 1 / rhythm.seen.clip(min=1)) / (1 - share)
        return count, expected, np.where(is_off, _root_deviance(count, expected, dispersion), 0)


class Margins(NamedTuple):
    off: Array  # per kind: the standard deviations in the window that is furthest off
    past: dict[int, tuple[float, Shift]]  # for each kind that is past the threshold: how far, and where


def margins(counts: Counts, end: int, sort: Type, rule: Rule) -> Margins:
    """Of the rule's windows that stop at `end`. The threshold is Bonferroni's, over kinds and looks."""
    starts = [max(end - length, 0) for length in rule.windows]
    count, expected, off = np.stack([counts.compare(start, end, rule) for start in starts], 1)
    looks = np.minimum(LOOKS * WEEK / np.array(rule.windows), WEEK) * max(off.shape[1], FEWEST_KINDS)
    margin, past = off + ndtri(rule.budget / looks)[:, None], {}
    for kind in np.flatnonzero(margin.max(0) > 0).tolist():
        at = int(margin[:, kind].argmax()), kind
        seen, usual = int(count[at]), float(expected[at])
        shift = Shift(type=sort, kind=kind, start=starts[at[0]], end=end, count=seen, expected=usual)
        past[kind] = float(margin[at]), shift
    return Margins(off.max(0), past)


def shifts(counts: Counts, hours: range, episodes: dict[Type, dict[int, int]]) -> Iterator[Shift]:
    """The episodes that begin in these hours.

    `episodes` is kept up to date: for each kind that is in one, the last hour at which that was plain.
    """
    for hour in (hour for hour in hours if counts.total[hour]):
        for sort, rule in RULES.items():
            found, going = margins(counts, hour + 1, sort, rule), episodes[sort]
            for kind in [kind for kind, last in going.items() if hour - last > DAY]:
                if found.off[kind] < LASTING:
                    del going[kind]
            for kind, (_, shift) in found.past.items():
                if kind not in going:
                    yield shift
                going[kind] = max(hour, going.get(kind, hour))


def _root_deviance(count: Array, mean: Array, dispersion: Array) -> Array:
    """Of a negative binomial. Unlike the plain z-score, it is about normal for small counts too."""
    size = 1 / dispersion
    half = xlogy(count, count / mean) - (count + size) * np.log1p((count - mean) / (mean + size))
    return np.asarray(np.sqrt(2 * half.clip(min=0)))

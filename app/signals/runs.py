"""One entity's novel rows as runs. The answer depends on the rows' times, and not on how they arrived."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gmat.inputs import Samples, entities
from gmat.records import Array

if TYPE_CHECKING:
    from gmat import GMAT

ROW = np.dtype([("time", "<f8"), ("state", "u1")])
FAMILIAR, NOVEL, COUNTED = range(3)  # a row's state. A counted one is a novel one that an incident has

SHORTEST_SPAN = 16  # rows. A span is the series' window, or this
DENSE = 3 / 8  # of a span's rows are novel when a run becomes an incident
QUIET, TAIL = 2, 8  # spans: of familiar rows that end a run, and that are kept for late rows and retries
WILD = 1000  # usual steps. A few rows after such a gap may have a wrong clock, so they wait for more
EXPLAINED = 6  # rows of each run in a request or a chunk
SAME_TIME = 1e-6  # seconds, by which rows of one time are set apart
BLAMED, MOST_FIELDS = 0.25, 10  # a field is at fault if it has this share of the first one's blame


@dataclass(frozen=True, slots=True)
class Stretch:
    """Some of one entity's rows, in order of time."""

    entity: str | None
    span: int
    rows: Array  # of `ROW`
    places: Array  # of those, among the samples that were judged
    faults: dict[float, list[str]]  # by time, for some novel rows: the fields that deviate, strongest first
    batch_id: str | None = None  # None for recorded rows


class Run(NamedTuple):
    at: Array  # the positions of its novel rows
    confirmed: float | None  # the time at which they first were dense enough for an incident
    ended: float | None  # the time of the row that made it quiet for long enough


def observe(model: "GMAT", samples: Samples, is_novel: Array) -> list[Stretch]:
    """From conformed samples, and the alarms of the last ones. Empty unless it is a series."""
    series = model.space.spec.series
    if series is None or samples.times is None:
        return []
    earlier = len(samples) - len(is_novel)
    novel, span = np.concatenate([np.zeros(earlier, bool), is_novel]), max(series.window, SHORTEST_SPAN)
    names, times, by_entity = (
        entities(samples.data, series),
        samples.times.copy(),
        dict[str | None, list[int]](),
    )
    for row in np.argsort(times, stable=True).tolist():
        if samples.data.columns[series.time][row] is not None:
            by_entity.setdefault(names[row], []).append(row)
    stretches, asked, past = [], dict[int, Stretch](), set[int]()
    for entity, order in zip(by_entity, map(np.array, by_entity.values()), strict=True):
        times[order] += SAME_TIME * (np.arange(len(order)) - times[order].searchsorted(times[order]))
        if len(own := order[order >= earlier]):
            rows = np.empty(len(own), ROW)
            rows["time"], rows["state"] = times[own], novel[own]
            stretches.append(Stretch(entity, span, rows, own - earlier, {}))
        for at in _worth_explaining(novel[order], span, len(order) - len(own)):
            asked[int(order[at])] = stretches[-1]
            past.update(order[max(0, at - series.reach) : at].tolist())
    if asked:
        before = sorted(past - asked.keys())
        explained = model.explain(samples.take([*before, *asked]), top=1, earlier=len(before))
        for (row, stretch), each in zip(asked.items(), explained, strict=True):
            stretch.faults[float(times[row])] = [finding.name for finding in each.features.deviating]
    return stretches


def among(stretches: list[Stretch], places: slice, batch_id: str) -> list[Stretch]:
    """The parts that are of one batch, whose samples were judged at these places."""
    inside = ((each, (each.places >= places.start) & (each.places < places.stop)) for each in stretches)
    return [
        replace(each, rows=each.rows[at], places=each.places[at], batch_id=batch_id)
        for each, at in inside
        if at.any()
    ]


def _worth_explaining(novel: Array, span: int, earlier: int) -> Iterator[int]:
    """A few rows of each run. A lone one is none, unless rows that aren't in view may join it."""
    at = np.flatnonzero(novel)
    for run in np.split(at, np.flatnonzero(np.diff(at) >= span) + 1) if len(at) else ():
        if len(run) > 1 or not earlier + span <= run[0] < len(novel) - span:
            yield from np.unique(run[np.linspace(0, len(run) - 1, EXPLAINED).astype(int)]).tolist()


def merged(tail: Array, rows: Array) -> Array:
    """In order of time. A row that comes again counts once, in its highest state."""
    both = np.concatenate([tail, rows])
    both = both[np.lexsort((both["state"], both["time"]))]
    return both[np.diff(both["time"], append=np.inf) > 0]


def runs(rows: Array, span: int) -> Iterator[Run]:
    """Novel rows within a span of each other, until it is quiet. A lone one begins and prolongs none."""
    times, least, quiet = rows["time"], math.ceil(DENSE * span), QUIET * span
    steps = np.diff(times)
    wild = np.flatnonzero(steps > WILD * max(np.median(steps), 1)) + 1 if len(steps) else steps
    end = int(min(wild[wild > len(rows) - least], default=len(rows)))
    novel = np.flatnonzero(rows["state"][:end])
    lately = np.arange(len(novel)) - novel.searchsorted(novel - span + 1)  # other novel rows in its span
    joined = np.flatnonzero(lately)
    for run in np.split(joined, np.flatnonzero(np.diff(novel[joined]) > quiet) + 1) if len(joined) else ():
        dense, last = run[lately[run] + 1 >= least], novel[run[-1]]
        first = dense[0] if len(dense) else run[0]
        yield Run(
            at=novel[first - lately[first] : run[-1] + 1],
            confirmed=float(times[novel[first]]) if len(dense) else None,
            ended=float(times[last + quiet]) if last + quiet < end else None,
        )


def at_fault(blame: dict[str, float]) -> list[str]:
    """The most blamed first."""
    ranked = sorted(blame, key=lambda name: -blame[name])[:MOST_FIELDS]
    return [name for name in ranked if blame[name] >= BLAMED * blame[ranked[0]]]

"""A sample's verdict: its scores, what is amiss with its readings, and in a series what its past adds."""

from dataclasses import fields, replace
from functools import lru_cache
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
import torch

from gmat.features import features_of
from gmat.features.photo import with_patches
from gmat.inference import blocks
from gmat.inference.inspecting import Inspection, Inspector
from gmat.inference.scoring import Scorer, Scores
from gmat.inference.series import ClockWatch, Past, Watch
from gmat.inputs import Samples
from gmat.inputs.samples import objects
from gmat.inputs.timeline import Timeline
from gmat.mixture.state import State
from gmat.records import Array, Assignments, Mark, text_notes

MOST_WILD = 0.25  # of a sample's features. With more, it is of another kind rather than at fault

BLANK = Mark(type="blank", text="it has no readings")
BLANK_TEXT = Mark(type="blank", text="the text is blank")
SHORT_PAST = Mark(type="short_past", text="too few rows come before it to fill a window")
_PER_SAMPLE = [field.name for field in fields(Assignments) if field.name != "notes"]


class Verdicts(NamedTuple):
    assigned: Assignments
    x: Array  # the samples' features
    scores: Scores  # in a series, with the weights that the rows have given their past
    past: Past | None
    fixed: Array  # the features before any trained encoder
    distance: Array  # of each sample as a whole
    inspections: dict[int, Inspection]  # of photos' patches, by row


class Judge:
    def __init__(self, known: State) -> None:
        self.known, self.scorer = known, Scorer(known)
        self.watch = Watch(known) if known.habits else None
        self.clock = ClockWatch(known) if known.timetable else None
        photos = with_patches(known.space)
        self.inspector = Inspector(known, photos, self.scorer) if photos else None
        names, self._numbers = list(known.space.numbers), np.array([*known.space.numbers.values()], int)
        self._unbroken = np.isin(names, known.unbroken)
        self._dead = objects([_sensor_mark(name, 0, 0) for name in names])
        self._range = _tame_range(known, self.scorer)
        self.rows_at_once = max(1, blocks.NUMBERS // max(known.space.fixed.width, len(known.leaves)))

    def assign(
        self, samples: Samples, rate: float, *, weights: bool = True, fixed: Array | None = None
    ) -> Assignments:
        """Those of `verdicts`, for any number of samples."""
        if len(samples) <= self.rows_at_once:
            return self.verdicts(samples, rate, fixed=fixed, weights=weights).assigned

        def answer(block: blocks.Block) -> list[Array]:
            own = None if fixed is None else fixed[block.places]
            assigned = self.verdicts(block.samples, rate, fixed=own, weights=weights).assigned
            return [getattr(assigned, name) for name in _PER_SAMPLE]

        joined = blocks.gathered(samples, self.rows_at_once, self.known.space.spec.series, answer)
        columns = dict(zip(_PER_SAMPLE, joined, strict=True))
        unread = text_notes(chain.from_iterable(columns["marks"]), len(samples))
        return Assignments(**columns, notes=(*self.scorer.novelty.calibration.shortfall(rate), *unread))

    def verdicts(
        self,
        samples: Samples,
        rate: float,
        *,
        shortlist: bool = True,
        fixed: Array | None = None,
        weights: bool = True,
    ) -> Verdicts:
        """For a block of conformed samples, whose `fixed` features may be known. Then no patch is checked."""
        known, scorer, space = self.known, self.scorer, self.known.space
        inspector, inspections = self.inspector if fixed is None else None, {}
        x = fixed = features_of(space.fixed, samples) if fixed is None else fixed
        if space is not space.fixed:
            x = space.encode(torch.from_numpy(fixed)).numpy()
        blank, least = _blank(samples, fixed), space.constants.fault_score
        if blank is not None and least:
            x = np.where(blank[:, None], np.nan, x)  # so the weights are the prototypes' shares
        scores = scorer.score(x, shortlist=shortlist)
        self._discount_wild_readings(x, scores)
        distance, faulty, past = scores.nearest, blank, None
        if known.with_error:
            error = space.errors(torch.from_numpy(fixed), torch.from_numpy(x)).numpy()
            distance = known.with_error.distance(distance, error)
        if self.watch:
            alone = scorer.per_prototype(scores.weights)
            past = self.watch.past(x, alone, Timeline.of(samples.data, self.watch.series))
            scores.weights[:] *= (past.weights / alone)[:, scorer.ids.searchsorted(scorer.owner)]
            distance = np.maximum(distance, past.distance.max(1))
            faulty = np.logical_or(past.runs.any((1, 2)), False if blank is None else blank)
        assigned = scorer.answer(
            scores.weights, distance, rate, self.watch.parts if self.watch else 1, weights
        )
        if self.clock:
            timely = self.clock.distance(samples, fixed, assigned.prototype)
            self._share_rate(assigned, scores, distance, timely, rate, self.clock.parts)
        if inspector:
            inspections = inspector.inspect(samples.data, assigned.prototype)
            patches = inspector.distance(inspections, len(x))
            self._share_rate(assigned, scores, distance, patches, rate, inspector.parts)
        if samples.kind == "table":
            self._mark_sensors(assigned.marks, fixed, past)
        for row in () if blank is None else np.flatnonzero(blank).tolist():
            assigned.marks[row] = (BLANK_TEXT if samples.kind == "text" else BLANK,)
            if least:
                assigned.label[row], assigned.confidence[row] = None, np.nan
        if unread := space.fixed.marks(samples):
            for row, marks in unread.items():
                assigned.marks[row] += marks
            notes = text_notes(chain.from_iterable(unread.values()), len(samples))
            assigned = replace(assigned, notes=(*assigned.notes, *notes))
        if least and faulty is not None:
            assigned.is_novel[faulty] = True
            assigned.novelty_score[faulty] = assigned.novelty_score[faulty].clip(least)
        return Verdicts(assigned, x, scores, past, fixed, distance, inspections)

    def threshold(self, rate: float) -> float:
        """The novelty score past which a sample is novel, if it meets all of the model's checks."""
        checks = self.watch or self.clock or self.inspector
        return self.scorer.threshold(rate, checks.parts if checks else 1)

    def _share_rate(
        self, assigned: Assignments, scores: Scores, distance: Array, other: Array, rate: float, checks: int
    ) -> None:
        """Judge again the rows that have the distance of an `other` check, which is NaN for the rest."""
        shared = self.scorer.answer(scores.weights, np.fmax(distance, other), rate, checks)
        checked = ~np.isnan(other)
        assigned.is_novel[checked] = shared.is_novel[checked]
        assigned.novelty_score[checked] = shared.novelty_score[checked]

    def _discount_wild_readings(self, x: Array, scores: Scores) -> None:
        """A broken sensor makes a sample novel, but the sound ones say which prototype it is of."""
        if self._range is None or scores.nearest.max() < self.scorer.constants.wild:
            return
        wild = (x < self._range[0]) | (x > self._range[1])
        rows = np.flatnonzero(wild.any(1) & (wild.mean(1) <= MOST_WILD))
        if len(rows):
            scores.weights[rows] = self.scorer.score(np.where(wild[rows], np.nan, x[rows])).weights

    def _mark_sensors(self, marks: Array, x: Array, past: Past | None) -> None:
        dead = np.isnan(x[:, self._numbers]) & self._unbroken
        rows, columns = (dead if past is None else dead | past.runs.any(1)).nonzero()
        if len(rows):
            found = self._dead[columns]
            if past is not None:
                runs = past.runs[rows, :, columns]
                for at in np.flatnonzero(runs.any(1)).tolist():
                    found[at] = _sensor_mark(found[at].name, *runs[at].tolist())
            marked, starts = np.unique(rows, return_index=True)
            listed, spans = tuple(found), pairwise([*starts.tolist(), len(rows)])
            marks[marked] = objects([listed[start:stop] for start, stop in spans])
        for row in np.flatnonzero(past.is_short).tolist() if past else ():
            marks[row] += (SHORT_PAST,)


@lru_cache(maxsize=4096)
def _sensor_mark(name: str, silent: int, repeats: int) -> Mark:
    """Rows share it, since a request may have more faults than rows."""
    if repeats:
        text = f"{name} has read the same for at least {repeats + 1} rows, far longer than ever before"
    elif silent:
        text = f"{name} has had no reading for at least {silent} rows, far longer than ever before"
    else:
        text = f"{name} has no reading, and always had one before"
    return Mark(type="stuck" if repeats else "dead", name=name, text=text)


def _tame_range(known: State, scorer: Scorer) -> tuple[Array, Array] | None:
    """Per feature, the least and the most that any leaf could give. None where features aren't readings."""
    space = known.space
    if (
        not space.constants.wild
        or known.noise_rule != "own"
        or space is not space.fixed
        or len(scorer.ids) < 2
    ):
        return None
    reach = space.constants.wild * np.sqrt(np.square(scorer.factors).sum(1) + scorer.noise)
    if space.spec.kind == "table":
        reach[:, np.setdiff1d(np.arange(space.width), list(space.numbers.values()))] = np.inf
    return (scorer.mean - reach).min(0), (scorer.mean + reach).max(0)


def _blank(samples: Samples, x: Array) -> Array | None:
    """Which samples hold nothing at all. None if there are none."""
    if samples.kind not in ("table", "text"):
        return None
    is_table = samples.kind == "table"
    blank = np.asarray(np.isnan(x).all(1) if is_table else [not text.strip() for text in samples.data])
    return blank if blank.any() else None

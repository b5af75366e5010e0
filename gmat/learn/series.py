"""Learning a series: the modes that last, their leaves, and then the habits of its readings over time."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from gmat.errors import InputError
from gmat.inputs import Samples, Table, column_key
from gmat.inputs.batch import Batch
from gmat.inputs.spec import Series
from gmat.inputs.timeline import Timeline
from gmat.learn import default
from gmat.learn.checks import FOLDS, MOST_READINGS, calibrated, farthest_measured
from gmat.learn.doubt import gross_outliers
from gmat.learn.modes import find_modes, sketch, weights_alone
from gmat.learn.plans import Learned, fit_and_calibrate, owners_of, plan_groups, stretches
from gmat.learn.remembering import remember_learned
from gmat.learn.rows import Rows, positions
from gmat.learn.spreading import spread
from gmat.mixture.series.habits import CHECKS, WINDOW, Habits
from gmat.mixture.series.signals import Track, track
from gmat.mixture.state import State
from gmat.records import Array
from gmat.run import Run

PIECE = 8  # windows. A larger batch is thinned to pieces of this length


@dataclass(frozen=True)
class Course:
    """A batch's rows in the order of their timeline."""

    rows: Rows
    missing: Array  # rows x number columns
    timeline: Timeline
    window: int

    @classmethod
    def of(cls, batch: Batch, series: Series, rows: Rows, missing: Array) -> Self:
        names = set(map(column_key, series.roles.values()))
        tables = ({n: c for n, c in chunk.data.columns.items() if column_key(n) in names} for chunk in batch)
        whole = Samples.concat([Samples(kind="table", data=Table(columns)) for columns in tables])
        timeline = Timeline.of(whole.data, series)
        order = torch.from_numpy(timeline.order).to(rows.x.device)
        return cls(rows[order], missing[timeline.order], timeline, series.window)

    @property
    def by_time(self) -> Tensor:
        """The rows' numbers from the earliest on, whatever their entities."""
        return torch.from_numpy(self.timeline.clock.argsort(kind="stable")).to(self.rows.x.device)


def fit(known: State, course: Course, run: Run) -> Learned:
    """Rows are learned in the order of time, which lets calibration hold out stretches of it."""
    if run.settings.encoder in ("mlp", "cnn") and not known.leaves:
        raise InputError("A series is learned without a trained encoder. Set `encoder` to `auto`.")
    habits = known.habits or Habits.none(known.space.constants, course.window, len(known.space.numbers))
    known = replace(
        known, habits=replace(habits, paces=habits.paces.with_rows(course.timeline, course.window))
    )
    with run.part(0, 0.9):
        learned = (
            default.fit(known, course.rows[course.by_time], run)
            if known.leaves
            else _first(known, course, run)
        )
    with run.part(0.9, 1, "measuring habits"):
        return replace(learned, state=_with_habits(learned.state, course, bool(known.leaves), run))


def _first(known: State, course: Course, run: Run) -> Learned:
    """Without plenty of labels, the prototypes are the modes."""
    rows, sound = course.rows, ~gross_outliers(known, course.rows)
    with run.part(0, 0.6):
        depth = course.timeline.depth(course.window * _habits(known).paces.of(course.timeline))
        mode = find_modes(known, rows, sound, depth, course.window, run)
    made, at = _track(sketch(known, rows, mode, run), course)
    measured = _habits(known).with_rows(made, _fair(made, course, at, sound))
    known = replace(known, habits=replace(_habits(known), wander=measured.measured_wander))
    order = course.by_time
    rows, mode, sound = rows[order], mode[order], sound[order]
    with run.part(0.6, 1):
        if (rows.label >= 0).double().mean() >= default.PLENTY:
            return default.fit(known, rows, run)
        hidden = replace(rows, hidden=True)
        groups = [at for k, at in positions(mode).items() if k >= 0]
        groups.sort(key=len, reverse=True)
        tree, owners = known.tree.add(len(groups))
        with run.part(0, 0.4, "growing leaves"):
            plans = plan_groups(owners, groups, hidden, run)
        with run.part(0.4, 0.9):
            learned = fit_and_calibrate(replace(known, tree=tree), plans, hidden, run)
        after = remember_learned(learned.state, hidden, owners_of(plans, hidden), run)
        after = spread(after, rows[sound], run) if rows.names else after
    after = replace(after, tree=after.tree.nest(list(after.families), after.means))
    return replace(learned, state=after, outliers=int((~sound).sum()))


def _habits(known: State) -> Habits:
    assert known.habits is not None
    return known.habits


def _track(known: State, course: Course) -> tuple[Track, Array]:
    """The rows, or evenly spaced pieces of very many, and their places in the course."""
    count, length = len(course.rows), PIECE * course.window
    every = -(-count * len(known.space.numbers) // MOST_READINGS) or 1
    at = np.flatnonzero(np.arange(count) // length % every == 0)
    filled = course.rows.x[at]
    x, numbers = filled.cpu().numpy().copy(), list(known.space.numbers.values())
    x[:, numbers] = np.where(course.missing[at], np.nan, x[:, numbers])
    timeline, paces = course.timeline.part(at), _habits(known).paces
    made, _ = track(x, weights_alone(known, filled), timeline, paces, known.shapes, known.space)
    return made, at


def _fair(made: Track, course: Course, at: Array, sound: Tensor) -> Array:
    """Which of a track's rows are `sound`, and weren't picked for being strange."""
    fair: Array = (sound & course.rows.fair)[at].cpu().numpy()
    return fair & (np.roll(fair, 1) | (made.depth == 0))  # the step back from a spike is one too


def _with_habits(known: State, course: Course, is_update: bool, run: Run) -> State:
    """The habits learn the rows that the leaves can account for. Each check is calibrated on stretches."""
    old = _habits(known)
    rows, at = _track(known, course)
    distance = known.attention.place(course.rows.x).distance
    taught = _fair(rows, course, at, distance <= known.calibration.outlying)
    measured = _fair(rows, course, at, distance <= farthest_measured(known))
    order = rows.clock.argsort(kind="stable")
    fold = np.empty(len(order), int)
    fold[order] = stretches(torch.from_numpy(rows.mode[order]), FOLDS).numpy()
    held_out = np.full((len(fold), len(CHECKS)), np.nan)
    for number in range(FOLDS):
        out = fold == number
        held_out[out] = old.with_rows(rows, taught & ~out).deviations(rows).strangeness[out]
        run.tick(number / FOLDS)
    held_out[~measured] = np.nan
    checks = tuple(map(calibrated, old.checks, held_out.T))
    habits = replace(old.with_rows(rows, taught), checks=checks)
    if known.space.numbers and not len(checks[WINDOW].distance):
        run.warnings.append(
            f"Too few rows follow each other to learn how a window of {old.window} behaves. Until an update "
            f"brings {3 * old.window} in a row, of one entity, a window raises no alarm."
        )
    return replace(known, habits=replace(habits, wander=habits.measured_wander) if is_update else habits)

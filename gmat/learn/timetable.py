"""Learning which of a plain table's readings follow the hour or the weekday, and what they are at each."""

from dataclasses import replace

import numpy as np
import torch
from scipy.special import ndtri

from gmat.features import Space
from gmat.inputs.batch import Batch
from gmat.inputs.labels import show, show_all
from gmat.inputs.options import MAX_SENSORS
from gmat.inputs.series import clocks
from gmat.learn.checks import FOLDS, MOST_READINGS, calibrated, farthest_measured, in_faults
from gmat.learn.rows import Rows, places
from gmat.mixture.calibration import FEWEST
from gmat.mixture.series.clock import DAY
from gmat.mixture.series.timetable import Timetable
from gmat.mixture.state import State
from gmat.records import Array
from gmat.run import Run

RARE = 0.01  # of Gaussian rows lie as far from the pattern as an exempt prototype's median one
FEWEST_TIMES = 50  # at which a column has a reading. Among fewer, chance makes patterns


def with_timetable(before: State, known: State, batch: Batch, rows: Rows, missing: Array, run: Run) -> State:
    """Training decides which columns follow the clock, and updates add to those. Nothing else changes."""
    space, name, table, first = known.space.fixed, batch.spec.clock, known.timetable, not before.leaves
    if name is None or not (table or (first and 0 < len(space.numbers) <= MAX_SENSORS)):
        return known
    x, times, owner, sound = _measured(known, batch, rows, missing, run)
    table = table or Timetable.none(space.constants, _following(space, x[sound], times[sound]))
    if not len(table.features) or not sound.any():
        return known
    found = (table.with_rows(space, x[sound], times[sound]) if first else table).strangeness(space, x, times)
    strangers = [p for p in _mispredicted(found, owner, len(table.features)) if p not in before.families]
    table = replace(table, exempt=(*table.exempt, *strangers))
    x, times, sound = (each[table.applies(known.tree, owner)] for each in (x, times, sound))
    # One holiday would widen the pattern at every hour, so it is measured again without such days.
    taught = sound & ~in_faults(_held_out(table, space, x, times, sound))
    check = calibrated(table.check, _held_out(table, space, x, times, taught))
    if first and check.rows < FEWEST:
        return known
    was, table = table.timed, replace(table.with_rows(space, x[taught], times[taught]), check=check)
    if first or not np.array_equal(table.timed, was):
        _announce(name, [column for column, at in space.numbers.items() if at in table.timed], run)
    return replace(known, timetable=table)


def _held_out(table: Timetable, space: Space, x: Array, times: Array, taught: Array) -> Array:
    """Each row's strangeness, once the `taught` rows of the other folds of days are learned."""
    fold, found = times // DAY % FOLDS, np.full(len(x), np.nan)
    for out in (fold == number for number in range(FOLDS)):
        others = table.with_rows(space, x[taught & ~out], times[taught & ~out])
        found[out] = others.strangeness(space, x[out], times[out])
    return found


def _mispredicted(found: Array, owner: Array, signals: int) -> list[int]:
    """The prototypes most of whose rows the clock would flag, such as a rare kind with a level of its own."""
    limit, judged = -ndtri(RARE / (2 * signals)), ~np.isnan(found)
    return [p for p, at in places(owner[judged]).items() if np.median(found[judged][at]) > limit]


def _announce(name: str, timed: list[str], run: Run) -> None:
    run.warnings[:] = [note for note in run.warnings if not note.startswith(f"Column {show(name)} was left")]
    run.warnings.append(
        f"The clock in column {show(name)} is used: {show_all(timed)} must also be usual for the hour or "
        "weekday. To turn that off, give the column the type `ignore` in the input of a new model "
        "(`--ignore-column`)."
        if timed
        else f"The clock in column {show(name)} is no longer used: no reading follows it closely enough."
    )


def _measured(known: State, batch: Batch, rows: Rows, missing: Array, run: Run) -> tuple[Array, ...]:
    """Of the rows, or a sample, by time: fixed features, times, prototypes, and whether they may teach."""
    numbers = list(known.space.numbers.values())
    # A generator of its own leaves the rest of the run as it would be without a clock.
    at = np.random.default_rng(run.settings.seed).permutation(len(rows))[: MOST_READINGS // len(numbers)]
    times = clocks(np.concatenate([chunk.data.columns[batch.spec.clock] for chunk in batch])[at])
    at, times = at[times.argsort()], np.sort(times)
    some = rows[torch.from_numpy(at).to(rows.x.device)]
    placed = known.attention.place(some.x)
    x = some.fixed.cpu().double().numpy()
    x[:, numbers] = np.where(missing[at], np.nan, x[:, numbers])
    kept = ((placed.distance <= farthest_measured(known)) & some.fair).cpu().numpy() & ~np.isnan(times)
    sound = (placed.distance <= known.calibration.outlying).cpu().numpy()
    return x[kept], times[kept], placed.prototype.cpu().numpy()[kept], sound[kept]


def _following(space: Space, x: Array, times: Array) -> Array:
    """The features of the number columns that vary, and pass the held-out test of a pattern."""
    varied = [
        feature
        for feature in space.numbers.values()
        if len(np.unique(times[seen := ~np.isnan(x[:, feature])])) >= FEWEST_TIMES
        and np.ptp(x[seen, feature])
    ]
    every = Timetable.none(space.constants, np.array(varied, int))
    return every.with_rows(space, x, times).timed if varied else every.features

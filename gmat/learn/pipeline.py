"""A batch's way through learning, for either recipe."""

from dataclasses import replace
from typing import Any

from gmat import constants
from gmat.features import Space, fit_space
from gmat.inputs.batch import Batch
from gmat.learn import default, editing, forgetting, paper
from gmat.learn.discovery import nmi
from gmat.learn.rescaling import rescaled
from gmat.learn.rows import Rows, gather, positions
from gmat.learn.separation import SMALLEST
from gmat.learn.vocabulary import with_words
from gmat.mixture.state import State
from gmat.mixture.tree import Tree
from gmat.run import Run

Facts = dict[str, Any]  # fields of a `Report`

JUDGED_ROWS = 5000  # that a report's NMI is measured on


def blank(batch: Batch, next_id: int, run: Run) -> State:
    """A model with no prototypes, whose features are fitted to this batch. Training is an update of it."""
    trained = run.settings.recipe == "paper"
    space = fit_space(batch.spec, constants.DEFAULTS, batch.sample(run.settings.seed), filters=not trained)
    return State(space=space, tree=Tree(next_id), trained_noise=trained, scaled_on=batch.count)


def learn(before: State, batch: Batch, run: Run) -> tuple[State, Facts]:
    """Read the features, fit and calibrate the prototypes, count their words, and check for forgetting."""
    before = before.moved(run.device, _extended(before.space, batch))
    rows = _read(batch, before.space.fixed, run)
    if not before.leaves:
        _warn_if_scant(rows, run)
    if before.leaves and not before.trained_noise:
        _warn_if_forgetful(before, run)
        before, rows = rescaled(before, rows, run)
    with run.part(_reading(batch), 0.95):
        learned = (paper if before.trained_noise else default).fit(before, rows, run)
    _warn_of_outliers(rows, learned.outliers, run)
    after = learned.state
    encoded = replace(rows, x=after.space.encode(rows.x))
    after = with_words(after, batch, encoded)
    facts: Facts = {"outliers": learned.outliers}
    if not before.leaves:
        return after, facts | _agreement(after, encoded, run)
    with run.part(0.95, 1, "checking for forgetting"):
        return after, facts | forgetting.check(before, after, run, rows, learned.held_out, learned.kept)


def grow(before: State, batch: Batch, only: int | None, most: int | None, run: Run) -> tuple[State, Facts]:
    """Split the prototypes, or `only` one, by their rows in the batch. `most` caps the prototypes gained."""
    before = before.moved(run.device)
    rows = _read(batch, before.space, run)
    homes = positions(before.attention.place(rows.x).prototype) if len(rows) else {}
    stored = {p: rows[homes.get(p, rows.label[:0])] for p in (before.families if only is None else [only])}
    room = run.settings.max_prototypes - len(before.families)
    with run.part(_reading(batch), 1, "splitting prototypes"):
        after = (paper if before.trained_noise else editing).split(
            before, stored, room if most is None else min(room, most), run, insist=only is not None
        )
    after = with_words(after, batch, rows, after.families.keys() - before.families.keys())
    return after, _agreement(after, rows, run)


def _extended(space: Space, batch: Batch) -> Space:
    for chunk in batch if batch.spec.kind == "table" else ():
        space = space.extended(chunk)
    return space


def _reading(batch: Batch) -> float:
    """The share of a run that reading takes."""
    return 0.5 if batch.spec.backbone else 0.1


def _read(batch: Batch, space: Space, run: Run) -> Rows:
    with run.part(0, _reading(batch), "reading samples"):
        return gather(batch, batch.count, space, run)


def _warn_if_scant(rows: Rows, run: Run) -> None:
    if len(rows) < 2 * SMALLEST:
        run.warnings.append(
            f"Too little data to tell kinds apart: {len(rows)} of at least {2 * SMALLEST} samples."
        )
    elif (rows.x[run.subset(len(rows), 1000)] == rows.x[0]).all():
        run.warnings.append("Too little variety to tell kinds apart: the samples are all the same.")


def _warn_if_forgetful(known: State, run: Run) -> None:
    if run.settings.memory_rows and not len(known.memory):
        run.warnings.append(
            "The model remembers no earlier sample. So it can't part kinds that it has mixed up, and any "
            "samples that waited for company are lost. It remembers from this update on."
        )


def _warn_of_outliers(rows: Rows, outliers: int, run: Run) -> None:
    if outliers > len(rows) / 100:
        run.warnings.append(
            f"{outliers} strange samples belong to no kind and were left unlearned. "
            + (
                f"They wait in the memory, and become a prototype once {SMALLEST} or more are alike."
                if run.settings.memory_rows and run.settings.recipe == "default"
                else f"If they are a new kind, send at least {SMALLEST} of it in one update, or label them."
            )
        )


def _agreement(known: State, rows: Rows, run: Run) -> Facts:
    if not rows.names:
        return {}
    sample = rows[run.subset(len(rows), JUDGED_ROWS)]
    return {"nmi": nmi(sample.label, known.attention.place(sample.x).prototype)}

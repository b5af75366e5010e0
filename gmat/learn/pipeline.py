"""A batch's way through learning."""

from dataclasses import replace
from typing import Any

from gmat import constants
from gmat.features import Space, fit_space
from gmat.features.photo import with_patches
from gmat.inputs.batch import Batch
from gmat.inputs.spellings import slips
from gmat.learn import default, editing, forgetting, series, training
from gmat.learn.banking import with_banks
from gmat.learn.calibrating import with_fitted_noise
from gmat.learn.copies import once_each
from gmat.learn.discovery import nmi
from gmat.learn.labelled import require_room_for_labels
from gmat.learn.plans import Learned
from gmat.learn.readings import missing_readings, with_unbroken
from gmat.learn.rescaling import rescaled
from gmat.learn.rows import Rows, gather, positions
from gmat.learn.separation import SMALLEST
from gmat.learn.sweep import capacity, sweep
from gmat.learn.timetable import with_timetable
from gmat.learn.vocabulary import with_words
from gmat.mixture.state import State
from gmat.mixture.tree import Tree
from gmat.records import text_notes
from gmat.run import Run

Facts = dict[str, Any]  # fields of a `Report`

JUDGED_ROWS = 5000  # that a report's NMI is measured on


def blank(batch: Batch, next_id: int, run: Run) -> State:
    """A model with no prototypes, whose features are fitted to this batch. Training is an update of it."""
    space = fit_space(batch.spec, constants.DEFAULTS, batch.sample(run.settings.seed))
    return State(space=space, tree=Tree(next_id), scaled_on=batch.count, unbroken=tuple(space.numbers))


def learn(before: State, batch: Batch, run: Run) -> tuple[State, Facts]:
    """Learn as much of the batch as can be held, add any other rows in one pass, and check for forgetting."""
    before = with_fitted_noise(before.moved(run.device, _extended(before.space, batch)), run)
    before = with_unbroken(before, batch)
    _warn_of_unread_texts(before.space.fixed, batch, run)
    held, rest = _held(before, batch, run)
    share = 0.95 * (held.count / batch.count) ** 0.5  # a row that is held costs the more
    with run.part(0, share):
        before, rows, learned = _learn_held(before, held, run)
    if rest:
        with run.part(share, 0.95):
            learned = sweep(learned, rest, run, first=not before.leaves)
    _warn_of_outliers(batch.count, learned.outliers, run)
    after, facts = learned.state, dict[str, Any](outliers=learned.outliers)
    if not before.leaves:
        return after, facts | _agreement(after, rows.encoded(after.space), run)
    with run.part(0.95, 1, "checking for forgetting"):
        return after, facts | forgetting.check(before, after, run, rows, learned.held_out, learned.kept)


def _learn_held(before: State, batch: Batch, run: Run) -> tuple[State, Rows, Learned]:
    """Read the features, fit and calibrate the prototypes, and count their words.

    The earlier model and the rows come back too, in the new scaling.
    """
    rows = _read(batch, before.space.fixed, run)
    run.warnings += slips((rows.names[code] for code in rows.label.tolist() if code >= 0), before.classes)
    missing = missing_readings(before, batch, rows)
    if before.leaves:
        _warn_if_forgetful(before, run)
        _warn_if_unencoded(before, run)
        before, rows = rescaled(before, rows, run)
    else:
        _warn_if_scant(rows, run)
    fitted = _reading(batch) + 0.05 if with_patches(before.space) else 1
    with run.part(_reading(batch), fitted):
        if batch.spec.series:
            learned = series.fit(before, series.Course.of(batch, batch.spec.series, rows, missing), run)
        else:
            learned = _fit(before, once_each(rows, run), run)
    after = learned.state
    require_room_for_labels(before, after, run)
    run.warnings += after.novelty.calibration.shortfall(run.settings.false_alarm_rate)
    encoded = rows.encoded(after.space)
    after = with_words(after, encoded)
    after = with_timetable(before, after, batch, encoded, missing, run)
    if photos := with_patches(after.space):
        with run.part(fitted, 1, "learning patches"):
            after = with_banks(after, photos, batch, encoded, run)
    return before, rows, replace(learned, state=after)


def grow(before: State, batch: Batch, only: int | None, most: int | None, run: Run) -> tuple[State, Facts]:
    """Split the prototypes, or `only` one, by their rows in the batch. `most` caps the prototypes gained."""
    before = with_fitted_noise(before.moved(run.device), run)
    rows = _read(batch.parted(capacity(before.space), run.settings.seed)[0], before.space, run)
    rows = replace(rows, weight=rows.weight * batch.count / max(len(rows), 1))
    homes = positions(before.attention.place(rows.x).prototype) if len(rows) else {}
    stored = {p: rows[homes.get(p, rows.label[:0])] for p in (before.families if only is None else [only])}
    room = run.settings.max_prototypes - len(before.families)
    with run.part(_reading(batch), 1, "splitting prototypes"):
        after = editing.split(
            before, stored, room if most is None else min(room, most), run, insist=only is not None
        )
    if len(after.families) >= (limit := run.settings.max_prototypes):
        run.warnings.append(f"The model is at its limit: max_prototypes is {limit}. Raise it to split more.")
    after = with_words(after, rows, after.families.keys() - before.families.keys())
    return after, _agreement(after, rows, run)


def _held(known: State, batch: Batch, run: Run) -> tuple[Batch, Batch | None]:
    """The rows to hold, and any others. A series is held whole, since each row needs those before it."""
    return (batch, None) if batch.spec.series else batch.parted(capacity(known.space), run.settings.seed)


def _fit(known: State, rows: Rows, run: Run) -> Learned:
    """An encoder with something to learn is trained before the prototypes are fitted, and then with them."""
    if not training.is_due(known, rows, run):
        known = replace(known, untrained=known.untrained + len(rows))
        return default.fit(known, rows.encoded(known.space), run)
    with run.part(0, 0.05, "finding neighbours"):
        course = training.Course(known, rows, run)
    with run.part(0.05, 0.6, "training the encoder"):
        known = course.warm_up()
    with run.part(0.6, 0.75):
        learned = default.fit(known, rows.encoded(known.space), run)
    with run.part(0.75, 1, "training the encoder with the prototypes"):
        return replace(learned, state=course.finish(learned.state))


def _extended(space: Space, batch: Batch) -> Space:
    for chunk in batch if batch.spec.kind == "table" else ():
        space = space.extended(chunk)
    return space


def _reading(batch: Batch) -> float:
    """The share of a run that reading takes."""
    return (0.3 if batch.spec.kind == "image" else 0.5) if batch.spec.backbone else 0.1


def _read(batch: Batch, space: Space, run: Run) -> Rows:
    with run.part(0, _reading(batch), "reading samples"):
        return gather(batch, batch.count, space, run)


def _warn_of_unread_texts(space: Space, batch: Batch, run: Run) -> None:
    if space.sentences:
        marks = (mark for chunk in batch for row in space.marks(chunk).values() for mark in row)
        run.warnings += text_notes(marks, batch.count)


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


def _warn_if_unencoded(known: State, run: Run) -> None:
    if run.settings.encoder in ("mlp", "cnn") and known.space is known.space.fixed:
        run.warnings.append(
            f"The model was trained without an encoder, so it takes `{run.settings.encoder}` only when it is "
            "trained anew."
        )


def _warn_of_outliers(rows: int, outliers: int, run: Run) -> None:
    if outliers > rows / 100:
        run.warnings.append(
            f"{outliers} strange samples belong to no kind and were left unlearned. "
            + (
                f"They wait in the memory, and become a prototype once {SMALLEST} or more are alike."
                if run.settings.memory_rows
                else f"If they are a new kind, send at least {SMALLEST} of it in one update, or label them."
            )
        )


def _agreement(known: State, rows: Rows, run: Run) -> Facts:
    if not rows.names:
        return {}
    sample = rows[run.subset(len(rows), JUDGED_ROWS)]
    return {"nmi": nmi(sample.label, known.attention.place(sample.x).prototype)}

"""Taking people's answers: each is checked against what it replaces."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from sqlalchemy import select
from sqlalchemy.orm import Session

from gmat.inputs import slips
from gmat_app.refusals import ConflictError
from gmat_app.store import batches, labels, picks, prototypes, samples, versions
from gmat_app.store.samples import Place
from gmat_app.store.tables import BatchRow, CaptureRow, ChunkRow, LabelChangeRow, ModelRow

UPLOADED_ROWS = 200_000  # of the pending batches, whose labels are looked at
REPLACEMENTS_TOLD = 10


class Answer(NamedTuple):
    about: str  # "Sample 'a'" or "Prototype 3"
    target: Place | int
    action: labels.Action
    label: str | None
    expected: Sequence[str | None]  # the label that its author saw, if they say


def take(session: Session, model: ModelRow, answers: Sequence[Answer], author: str) -> list[str]:
    """Add them to the log, or refuse them all. Returns warnings."""
    places = {answer.target for answer in answers if isinstance(answer.target, Place)}
    said: dict[Place | int, labels.Said] = {}
    said.update(labels.answers(session, model, *labels.among(places)).said.items())
    said.update(labels.for_prototypes(session, model, after=labels.learned_up_to(session, model)).items())
    present = _first_labels(session, model, [a.target for a in answers if a.expected or a.action == "keep"])
    present |= {target: word.label for target, word in said.items()}
    changes, replaced = [], []
    for about, target, action, label, expected in answers:
        now, word = present.get(target), said.get(target)
        by = f", from {word.author or 'someone'} at {word.time:%Y-%m-%d %H:%M} UTC" if word else ""
        has = f"the label {now!r}" if now else "no label"
        repeats = action in ("label", "withdraw") and label == now  # so a retry does no harm
        if expected and now not in expected and not repeats:
            raise ConflictError(f"{about} now has {has}{by}. Look again, and resend.", code="label_changed")
        if action == "keep" and (label := now) is None:
            raise ConflictError(f"{about} has no label to keep. Give it one.", code="no_label")
        if action != "skip":
            if word and word.author != author and label != now and not expected:
                replaced.append(f"{about} had {has}{by}. Yours has replaced that.")
            present[target] = label
            said.pop(target, None)
        where = target._asdict() if isinstance(target, Place) else {"prototype": target}
        changes.append(LabelChangeRow(**where, action=action, label=label, author=author))
    if (more := len(replaced) - REPLACEMENTS_TOLD) > 0:
        replaced[REPLACEMENTS_TOLD:] = [f"{more:,} more of other people's answers were replaced."]
    warnings = replaced + slips_among(session, model, (change.label for change in changes))
    labels.add(session, model, changes)
    picks.close(session, model, places)
    return warnings


def _first_labels(
    session: Session, model: ModelRow, targets: Sequence[Place | int]
) -> dict[Place | int, str | None]:
    """The samples' uploaded labels, and the prototypes' learned ones."""
    found: dict[Place | int, str | None] = {}
    for places, part in samples.fetch(session, (each for each in targets if isinstance(each, Place))):
        found.update(zip(places, part.labels or (), strict=False))
    if any(isinstance(each, int) for each in targets):
        found.update({node.id: node.label for node in prototypes.tree(versions.get(session, model)).values()})
    return found


def slips_among(session: Session, model: ModelRow, given: Iterable[str | None]) -> list[str]:
    """Warnings of those that are new, and very like a learned or a pending one."""
    learned = learned_labels(session, model)
    new = [label for label in given if label is not None and label not in learned]
    return slips(new, [*sorted(learned), *pending_labels(session, model)]) if new else []


def learned_labels(session: Session, model: ModelRow) -> set[str]:
    tree = versions.get(session, model).tree if model.active_version else []
    return {label for node in tree for label in node["labels"]}


def pending_labels(session: Session, model: ModelRow) -> Counter[str]:
    """How often each label waits for an update: in answers, pending batches and captured samples."""
    latest = {
        (c.batch_id, c.row, c.prototype): c.label for c in session.scalars(labels.pending(session, model))
    }

    def uploaded() -> Iterator[str | None]:
        query = select(ChunkRow.batch_id, ChunkRow.start).join(BatchRow)
        query = query.where(BatchRow.model_id == model.id, batches.PENDING, BatchRow.labelled > 0)
        for batch_id, start in session.execute(query.order_by(ChunkRow.batch_id, ChunkRow.start)).all():
            given = session.scalar(select(ChunkRow.labels).filter_by(batch_id=batch_id, start=start))
            for row, label in enumerate(given or (), start):
                yield None if (batch_id, row, None) in latest else label

    captured = session.scalars(select(CaptureRow.label).filter_by(model_id=model.id)).all()
    return Counter(filter(None, [*latest.values(), *islice(uploaded(), UPLOADED_ROWS), *captured]))

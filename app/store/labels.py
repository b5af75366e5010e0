"""Label changes: a numbered log per model. A version has learned the log up to its `last_label`."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from sqlalchemy import ColumnElement, Select, func, or_, select
from sqlalchemy.orm import Session

from gmat_app.store import versions
from gmat_app.store.samples import Place
from gmat_app.store.tables import BatchRow, LabelChangeRow, ModelRow

Action = Literal["label", "withdraw", "skip", "irrelevant"]


@dataclass(kw_only=True)
class Answers:
    """Where a run of changes leaves the samples that it touches."""

    labels: dict[Place, str | None] = field(default_factory=dict)  # in place of the uploaded ones
    skipped: set[Place] = field(default_factory=set)
    irrelevant: set[Place] = field(default_factory=set)


def add(session: Session, model: ModelRow, changes: Iterable[LabelChangeRow]) -> None:
    for change in changes:
        model.last_label += 1
        change.model_id, change.number = model.id, model.last_label
        session.add(change)


def postpone(session: Session, model: ModelRow, batches: Iterable[BatchRow], *, after: int) -> None:
    """Move these batches' later changes to the log's end, past a version that was made without them."""
    later = select(LabelChangeRow).where(
        LabelChangeRow.batch_id.in_([batch.id for batch in batches]), LabelChangeRow.number > after
    )
    add(session, model, session.scalars(later.order_by(LabelChangeRow.number)).all())


def answers(
    session: Session, model: ModelRow, *conditions: ColumnElement[bool], up_to: int | None = None
) -> Answers:
    query = select(
        LabelChangeRow.batch_id, LabelChangeRow.row, LabelChangeRow.action, LabelChangeRow.label
    ).where(
        LabelChangeRow.model_id == model.id,
        LabelChangeRow.number <= (model.last_label if up_to is None else up_to),
        LabelChangeRow.batch_id.is_not(None),
        *conditions,
    )
    result = Answers()
    for change in session.execute(query.order_by(LabelChangeRow.number)):
        place = Place(change.batch_id, change.row)
        if change.action == "skip":
            result.skipped.add(place)
            continue
        result.labels[place] = change.label
        result.skipped.discard(place)
        result.irrelevant.discard(place)
        if change.action == "irrelevant":
            result.irrelevant.add(place)
    return result


def current(
    uploaded: list[str | None] | None, places: list[Place], changed: Mapping[Place, str | None]
) -> list[str | None]:
    """The labels of these places, given the ones that they were uploaded with."""
    return [
        changed.get(place, label)
        for place, label in zip(places, uploaded or [None] * len(places), strict=True)
    ]


def pending(session: Session, model: ModelRow) -> Select[LabelChangeRow]:
    """The changes that the active version hasn't learned, in order. A skip teaches nothing."""
    learned = versions.get(session, model).last_label if model.active_version else 0
    return (
        select(LabelChangeRow)
        .outerjoin(BatchRow)
        .where(LabelChangeRow.model_id == model.id, LabelChangeRow.number > learned)
        .where(LabelChangeRow.action != "skip", or_(BatchRow.id.is_(None), ~BatchRow.excluded))
        .order_by(LabelChangeRow.number)
    )


def count_pending(session: Session, model: ModelRow, *conditions: ColumnElement[bool]) -> int:
    changes = pending(session, model).where(*conditions).subquery()
    return session.scalar(select(func.count()).select_from(changes)) or 0


def pending_for_prototypes(session: Session, model: ModelRow) -> dict[int, str | None]:
    changes = session.scalars(pending(session, model).where(LabelChangeRow.prototype.is_not(None)))
    return {change.prototype: change.label for change in changes if change.prototype is not None}

"""Label changes: a numbered log per model. A version has learned the log up to its `last_label`."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Literal, NamedTuple

from sqlalchemy import ColumnElement, Select, func, or_, select
from sqlalchemy.orm import Session

from gmat_app.store import versions
from gmat_app.store.samples import Place
from gmat_app.store.tables import BatchRow, LabelChangeRow, ModelRow

Action = Literal["label", "withdraw", "skip", "irrelevant", "keep"]


class Said(NamedTuple):
    """The latest word on a sample or a prototype."""

    number: int
    label: str | None
    author: str | None
    time: datetime
    prototype: int | None  # if it was said of all of one


_SAID = (
    LabelChangeRow.number,
    LabelChangeRow.label,
    LabelChangeRow.author,
    LabelChangeRow.created_at,
    LabelChangeRow.prototype,
)


@dataclass(kw_only=True)
class Answers:
    """Where a run of changes leaves the samples that it touches."""

    said: dict[Place, Said] = field(default_factory=dict)
    skipped: set[Place] = field(default_factory=set)
    irrelevant: set[Place] = field(default_factory=set)
    kept: set[Place] = field(default_factory=set)

    @cached_property
    def labels(self) -> dict[Place, str | None]:
        """In place of the uploaded ones."""
        return {place: word.label for place, word in self.said.items()}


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
    query = select(LabelChangeRow.batch_id, LabelChangeRow.row, LabelChangeRow.action, *_SAID).where(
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
        result.said[place] = Said(*change[3:])
        for marked in (result.skipped, result.irrelevant, result.kept):
            marked.discard(place)
        if change.action in ("irrelevant", "keep"):
            (result.kept if change.action == "keep" else result.irrelevant).add(place)
    return result


def among(places: Collection[Place]) -> list[ColumnElement[bool]]:
    """Conditions for `answers` that narrow it to these places, or a few more."""
    return [
        LabelChangeRow.batch_id.in_({place.batch_id for place in places}),
        LabelChangeRow.row.in_({place.row for place in places}),
    ]


def for_prototypes(session: Session, model: ModelRow, *, after: int = 0) -> dict[int, Said]:
    """The latest word on each prototype that was labelled as a whole, in the order they were said."""
    query = select(*_SAID).filter_by(model_id=model.id, batch_id=None).where(LabelChangeRow.number > after)
    latest = {row.prototype: Said(*row) for row in session.execute(query.order_by(LabelChangeRow.number))}
    return dict(sorted(latest.items(), key=lambda item: item[1].number))


def learned_up_to(session: Session, model: ModelRow) -> int:
    return versions.get(session, model).last_label if model.active_version else 0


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
    learned = learned_up_to(session, model)
    return (
        select(LabelChangeRow)
        .outerjoin(BatchRow)
        .where(LabelChangeRow.model_id == model.id, LabelChangeRow.number > learned)
        .where(LabelChangeRow.action != "skip", or_(BatchRow.id.is_(None), ~BatchRow.excluded))
        .order_by(LabelChangeRow.number)
    )


def count_pending(session: Session, model: ModelRow, *conditions: ColumnElement[bool]) -> int:
    """The samples and prototypes that people spoke of, each once. A prototype's samples aren't counted."""
    own = or_(LabelChangeRow.batch_id.is_(None), LabelChangeRow.prototype.is_(None))
    changes = pending(session, model).where(own, *conditions).order_by(None).subquery()
    targets = select(changes.c.batch_id, changes.c.row, changes.c.prototype).distinct().subquery()
    return session.scalar(select(func.count()).select_from(targets)) or 0


def pending_for_prototypes(session: Session, model: ModelRow) -> dict[int, str | None]:
    words = for_prototypes(session, model, after=learned_up_to(session, model))
    return {prototype: word.label for prototype, word in words.items()}

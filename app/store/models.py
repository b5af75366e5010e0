"""Models: finding, creating, changing and erasing them."""

import re

from sqlalchemy import select
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import Session

from app.refusals import ConflictError, NotFoundError
from app.store.database import mark_erasure
from app.store.tables import ModelRow

NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$"


def get(session: Session, name: str, *, lock: bool = False) -> ModelRow:
    """Whoever changes anything of a model's locks its row first, which puts those changes in one order."""
    query = select(ModelRow).where(ModelRow.name == name)
    valid = re.fullmatch(NAME_PATTERN, name)
    model = session.scalar(query.with_for_update() if lock else query) if valid else None
    if model is None:
        message = f"There is no model named {name[:64]!r}. Create it with POST /v1/models."
        raise NotFoundError(message, code="unknown_model")
    return model


def lock(session: Session, model_id: str) -> ModelRow | None:
    """None if the model has been deleted."""
    return session.get(ModelRow, model_id, with_for_update=True, populate_existing=True)


def create(session: Session, model: ModelRow) -> ModelRow:
    session.add(model)
    try:
        session.flush()
    except IntegrityError:
        message = f"A model named {model.name!r} exists. Choose another name, or delete that one."
        raise ConflictError(message, code="model_exists") from None
    return model


def erase(session: Session, model: ModelRow) -> None:
    session.delete(model)
    mark_erasure(session)

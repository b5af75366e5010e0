"""Models: finding, creating, changing and erasing them."""

import re

from sqlalchemy import select
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import Session

from gmat.inputs import InputSpec
from gmat_app.refusals import ConflictError, NotFoundError
from gmat_app.store.database import mark_erasure
from gmat_app.store.tables import BatchRow, ModelRow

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


def spec(model: ModelRow) -> InputSpec | None:
    """As much as is known of the model's input."""
    if model.input:
        return InputSpec.stored(model.input)
    return InputSpec.model_validate(model.declared_input) if model.declared_input else None


def is_blank(session: Session, model: ModelRow) -> bool:
    """Whether nothing that is stored depends on the model's input."""
    stored = select(BatchRow.id).where(BatchRow.model_id == model.id, BatchRow.erased_at.is_(None))
    return model.last_version == 0 and session.scalar(stored.limit(1)) is None


def declare_input(session: Session, model: ModelRow, declared: InputSpec | None) -> None:
    dumped = declared.model_dump(mode="json") if declared else None
    if dumped == model.declared_input or (declared and declared == spec(model)):
        return
    if not is_blank(session, model):
        raise ConflictError(
            "The input is fixed while the model has versions or stored batches. If it has no version, delete "
            "its batches, change the input and send them again. Otherwise create another model.",
            code="input_fixed",
        )
    model.declared_input, model.input = dumped, None


def erase(session: Session, model: ModelRow) -> None:
    """All of its rows go with it. A worker that is running one of its jobs finds the lease lost."""
    session.delete(model)
    mark_erasure(session)

"""Which models may have a chore due: one query for them all, so that idle models cost next to nothing.

It may name a model that has none, but never misses one. `upkeep.due` decides.
"""

from collections.abc import Sequence
from datetime import datetime
from functools import cache
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Select,
    SQLColumnExpression,
    and_,
    case,
    exists,
    func,
    or_,
    select,
)
from sqlalchemy.orm import Session

from gmat_app.store import batches
from gmat_app.store.history import seconds_between
from gmat_app.store.policy import ModelSettings
from gmat_app.store.tables import (
    PRESENT,
    BatchRow,
    CaptureRow,
    ModelRow,
    VersionRow,
    VersionStatus,
)

ROUNDING = 0.01  # seconds. SQLite reckons in milliseconds


def candidates(session: Session) -> Sequence[ModelRow]:
    return session.scalars(_candidates(session.get_bind().dialect.name)).all()


@cache
def _candidates(dialect: str) -> Select[ModelRow]:
    chosen = ModelRow.chosen_settings
    retention, keep = chosen["retention"].as_string(), chosen["keep_versions"].as_integer()
    days = case((retention.not_in(["keep", "until_learned"]), chosen["retention"].as_float()))
    grace = func.coalesce(chosen["grace_seconds"].as_float(), ModelSettings().grace_seconds)
    rows, seconds = chosen["auto_update_rows"].as_integer(), chosen["auto_update_seconds"].as_float()

    def is_past(time: SQLColumnExpression[Any], age: ColumnElement[float]) -> ColumnElement[bool]:
        return seconds_between(dialect, time, PRESENT) + ROUNDING >= age

    def is_untried(time: SQLColumnExpression[datetime]) -> ColumnElement[bool]:
        return or_(ModelRow.last_update_at.is_(None), time > ModelRow.last_update_at)

    def total(figure: ColumnElement[int], *conditions: ColumnElement[bool]) -> ColumnElement[int]:
        return select(func.coalesce(figure, 0)).where(*conditions).scalar_subquery()

    stored, captured = (
        and_(BatchRow.model_id == ModelRow.id, batches.STORED),
        CaptureRow.model_id == ModelRow.id,
    )
    new = and_(stored, batches.PENDING, is_untried(BatchRow.created_at))
    newly_captured = and_(captured, is_untried(CaptureRow.created_at))
    inactive = and_(VersionRow.model_id == ModelRow.id, VersionRow.status == VersionStatus.INACTIVE)
    ripe = exists().where(stored, is_past(BatchRow.learned_at, grace))
    # Each setting is tested first, which spares the models without it a search.
    due = or_(
        days.is_not(None) & exists().where(stored, is_past(BatchRow.created_at, days * 86_400)),
        days.is_not(None) & exists().where(captured, is_past(CaptureRow.created_at, days * 86_400)),
        (retention == "until_learned") & ripe,
        chosen["capture"].as_string().is_not(None) & ripe.where(BatchRow.source != "upload"),
        keep.is_not(None) & (total(func.count(), inactive) > keep),
        rows.is_not(None)
        & (total(func.sum(BatchRow.rows), new) + total(func.count(), newly_captured) >= rows),
        seconds.is_not(None) & exists().where(new, is_past(BatchRow.created_at, seconds)),
        seconds.is_not(None) & exists().where(newly_captured, is_past(CaptureRow.created_at, seconds)),
    )
    return select(ModelRow).where(due)

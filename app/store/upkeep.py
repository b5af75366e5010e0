"""What a model's settings ask for as time passes: erasing, pruning, and starting updates."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import or_, select
from sqlalchemy.orm import Session

from gmat_app.settings import ServiceSettings
from gmat_app.store import batches, captures, jobs, labels, picks, versions
from gmat_app.store.tables import (
    AuditRow,
    BatchRow,
    CaptureRow,
    JobRow,
    ModelRow,
    VersionRow,
    VersionStatus,
    now,
)

PLACING_PATIENCE = timedelta(minutes=10)  # how much longer a learned batch stays, to be counted first


@dataclass(frozen=True, kw_only=True)
class Chores:
    expired: list[BatchRow]
    expired_captures: int
    learned: list[BatchRow]
    surplus: list[VersionRow]
    update: bool

    def __bool__(self) -> bool:
        return bool(self.expired or self.expired_captures or self.learned or self.surplus or self.update)


def due(session: Session, model: ModelRow) -> Chores:
    """The sweep asks only about `chores.candidates`, so a new chore needs a condition there too."""
    settings = model.settings
    limit = batches.oldest_allowed(model)
    idle = not jobs.unfinished(session, model)  # a queued or running job holds the samples and the versions
    keep = settings.keep_versions
    return Chores(
        expired=batches.find(session, model, batches.STORED, BatchRow.created_at < limit) if limit else [],
        expired_captures=captures.count(session, model, CaptureRow.created_at < limit) if limit else 0,
        learned=_learned_and_free(session, model) if idle else [],
        surplus=versions.beyond(session, model, keep) if idle and keep is not None else [],
        update=(idle or not jobs.unfinished(session, model, jobs.IN_TURN)) and _wants_update(session, model),
    )


def perform(session: Session, model: ModelRow, settings: ServiceSettings) -> None:
    """For a locked model. Each chore leaves an audit record."""

    def record(action: str, **details: object) -> None:
        target = f"/v1/models/{model.name}"
        session.add(AuditRow(key_name="service", action=action, target=target, details=details))

    chores = due(session, model)
    for cause, erasable in (("days", chores.expired), ("until_learned", chores.learned)):
        for batch in erasable:
            if batch.erased_at is None:
                batches.erase(session, model, batch, cause=cause)
                record("erase_batch", batch=batch.id, cause=cause, unlearned_rows=batch.unlearned_rows)
    if chores.expired_captures:
        captures.erase(session, model, CaptureRow.created_at < batches.oldest_allowed(model))
        record("erase_captures", cause="days", unlearned_rows=chores.expired_captures)
    for version in chores.surplus:
        versions.prune(session, model, version)
        record("prune_version", version=version.number)
    if chores.update and jobs.queued(session) < settings.max_queued_jobs:
        job = jobs.submit(session, model, JobRow(kind="update", params={}, automatic=True), settings)
        record("update", job=job.id)


def _learned_and_free(session: Session, model: ModelRow) -> list[BatchRow]:
    settings = model.settings
    cutoff = now() - timedelta(seconds=settings.grace_seconds)
    placed = or_(BatchRow.unplaced_from.is_(None), BatchRow.learned_at <= cutoff - PLACING_PATIENCE)
    conditions = [batches.STORED, BatchRow.learned_at <= cutoff, placed]
    if settings.retention != "until_learned":
        conditions.append(BatchRow.source != "upload")  # captured traffic would otherwise grow for ever
    ripe = batches.find(session, model, *conditions)
    if not ripe:
        return []
    held = {pick.batch_id for pick in session.scalars(picks.open_queries(model))}
    held |= {change.batch_id for change in session.scalars(labels.pending(session, model))}
    return [batch for batch in ripe if batch.id not in held]


def _wants_update(session: Session, model: ModelRow) -> bool:
    rows, seconds = model.settings.auto_update_rows, model.settings.auto_update_seconds
    if rows is None and seconds is None:
        return False
    # Only rows that no update has been tried on count, so one that fails or is rolled back isn't repeated.
    last_try = model.last_update_at
    pending = batches.find(session, model, batches.PENDING)

    def untried(until: datetime | None = None) -> int:
        sent = (batch for batch in pending if last_try is None or batch.created_at > last_try)
        captured = [CaptureRow.created_at > last_try] if last_try else []
        captured += [CaptureRow.created_at <= until] if until else []
        stored = sum(batch.rows for batch in sent if until is None or batch.created_at <= until)
        return stored + captures.count(session, model, *captured)

    enough = rows is not None and untried() >= rows
    overdue = seconds is not None and untried(now() - timedelta(seconds=seconds)) > 0
    return (enough or overdue) and not _awaits_decision(session, model, {batch.id for batch in pending})


def _awaits_decision(session: Session, model: ModelRow, pending: set[str]) -> bool:
    """Whether an update would only learn again what made a version be held."""
    held = select(VersionRow.batches).filter_by(
        model_id=model.id, status=VersionStatus.HELD, parent=model.active_version
    )
    return any(learned and pending.issuperset(learned) for learned in session.scalars(held))

"""Bounds the records of jobs, events and the audit. Versions and activations lose nothing."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import ColumnElement, SQLColumnExpression, delete, extract, func, select
from sqlalchemy.orm import InstrumentedAttribute, Session

from gmat_app.settings import ServiceSettings
from gmat_app.store import models
from gmat_app.store.tables import (
    AuditRow,
    DeliveryRow,
    DeliveryStatus,
    EventRow,
    JobRow,
    JobTotalRow,
    PickRow,
    now,
)

DURATION_EDGES = (1, 5, 15, 60, 300, 900, 3600)  # seconds; stored totals follow them, so they can't change
ROWS_AT_ONCE = 1000  # keeps the transaction short; the next sweep takes more


@dataclass(frozen=True, kw_only=True)
class Expired:
    jobs: Sequence[str]
    audit: Sequence[str]
    events: Sequence[str]
    tests: Sequence[str]  # deliveries with no event; the others go with theirs

    def __bool__(self) -> bool:
        return bool(self.jobs or self.audit or self.events or self.tests)


def expired(session: Session, settings: ServiceSettings) -> Expired:
    """An open query holds its job, and a pending delivery its event."""

    def ids(column: InstrumentedAttribute[str], *conditions: ColumnElement[bool]) -> Sequence[str]:
        return session.scalars(select(column).where(*conditions).limit(ROWS_AT_ONCE)).all()

    def ago(days: float) -> datetime:
        return now() - timedelta(days=days)

    asking = select(PickRow.id).where(PickRow.job_id == JobRow.id, PickRow.open_until > now())
    sending = select(DeliveryRow.id).filter_by(event_id=EventRow.id, status=DeliveryStatus.PENDING)
    oldest_event = ago(settings.event_history_days)
    return Expired(
        jobs=ids(JobRow.id, JobRow.finished_at < ago(settings.job_history_days), ~asking.exists()),
        audit=ids(AuditRow.id, AuditRow.created_at < ago(settings.audit_history_days)),
        events=ids(EventRow.id, EventRow.created_at < oldest_event, ~sending.exists()),
        tests=ids(DeliveryRow.id, DeliveryRow.event_id.is_(None), DeliveryRow.created_at < oldest_event),
    )


def forget(session: Session, old: Expired) -> None:
    forget_jobs(session, old.jobs)
    for table, ids in ((AuditRow, old.audit), (EventRow, old.events), (DeliveryRow, old.tests)):
        session.execute(delete(table).where(table.id.in_(ids)))


def forget_jobs(session: Session, ids: Sequence[str]) -> None:
    """Their counts stay, since Prometheus takes a counter that falls for one that started again."""
    named = JobRow.id.in_(ids)
    # Locked before counting, so that a job which another process is forgetting isn't counted twice.
    for model_id in session.scalars(
        select(JobRow.model_id).where(named).distinct().order_by("model_id")
    ).all():
        models.lock(session, model_id)
    for more in list(_tally(session, named)):
        session.merge(_sum(more, session.get(JobTotalRow, _key(more))))
    session.execute(delete(JobRow).where(named))


def job_totals(session: Session) -> list[JobTotalRow]:
    """Of every job that has ended, forgotten or not, by model, kind and status."""
    totals = {_key(total): total for total in session.scalars(select(JobTotalRow))}
    for more in _tally(session, JobRow.finished_at.is_not(None)):
        totals[_key(more)] = _sum(more, totals.get(_key(more)))
    return list(totals.values())


def seconds_between(
    dialect: str, start: SQLColumnExpression[Any], end: SQLColumnExpression[Any]
) -> ColumnElement[Any]:
    if dialect == "sqlite":
        return (func.julianday(end) - func.julianday(start)) * 86_400
    return extract("epoch", end - start)


def _tally(session: Session, which: ColumnElement[bool]) -> Iterator[JobTotalRow]:
    seconds = seconds_between(session.get_bind().dialect.name, JobRow.started_at, JobRow.finished_at)
    group = (JobRow.model_id, JobRow.kind, JobRow.status)
    buckets = (func.count().filter(seconds <= edge) for edge in DURATION_EDGES)
    query = select(*group, func.count(), func.sum(seconds), *buckets).where(which).group_by(*group)
    for model_id, kind, status, count, total, *within in session.execute(query):
        yield JobTotalRow(
            model_id=model_id, kind=kind, status=status, count=count, seconds=float(total or 0), within=within
        )


def _key(total: JobTotalRow) -> tuple[str, str, str]:
    return total.model_id, total.kind, total.status


def _sum(fresh: JobTotalRow, stored: JobTotalRow | None) -> JobTotalRow:
    if stored is not None:
        fresh.count += stored.count
        fresh.seconds += stored.seconds
        fresh.within = [a + b for a, b in zip(fresh.within, stored.within, strict=True)]
    return fresh

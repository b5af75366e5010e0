"""Figures read from the database at each scrape. They are the same on every replica, so take their `max`."""

from collections.abc import Iterator
from datetime import timedelta
from typing import Any, get_args

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from sqlalchemy import and_, func, select
from sqlalchemy.orm import Session

from gmat_app.store import batches, deliveries, history, workers
from gmat_app.store.policy import Queue
from gmat_app.store.tables import (
    BatchRow,
    EventRow,
    JobRow,
    JobStatus,
    ModelRow,
    VersionRow,
    VersionStatus,
    WebhookRow,
    now,
)

OUTCOMES = (JobStatus.SUCCEEDED, JobStatus.FAILED, JobStatus.CANCELLED)


def read(session: Session) -> list[Metric]:
    return [
        *_models(session),
        *_queues(session),
        *_finished_jobs(session),
        _events(session),
        *_webhooks(session),
    ]


def _gauge(name: str, text: str, label: str, values: dict[str, Any]) -> Metric:
    family = GaugeMetricFamily(name, text, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value or 0)
    return family


def _models(session: Session) -> Iterator[Metric]:
    of_model = VersionRow.model_id == ModelRow.id
    active = and_(of_model, VersionRow.number == ModelRow.active_version)
    prototypes = select(VersionRow.prototypes).where(active)
    held = select(func.count()).where(
        of_model, VersionRow.number == ModelRow.last_version, VersionRow.status == VersionStatus.HELD
    )
    pending = select(func.sum(BatchRow.rows)).where(BatchRow.model_id == ModelRow.id, batches.PENDING)
    figures = [query.scalar_subquery() for query in (prototypes, held, pending)]
    rows = session.execute(select(ModelRow.name, ModelRow.active_version, *figures)).all()
    for column, (name, text) in enumerate(
        [
            ("gmat_active_version", "The number of the active version; 0 before the first."),
            ("gmat_prototypes", "Prototypes in the active version."),
            ("gmat_version_held", "1 if the newest version is held."),
            ("gmat_pending_rows", "Stored samples that the active version has not learned."),
        ],
        start=1,
    ):
        yield _gauge(name, text, "model", {row[0]: int(row[column] or 0) for row in rows})
    rates = {model.name: model.settings.false_alarm_rate for model in session.scalars(select(ModelRow))}
    yield _gauge("gmat_false_alarm_rate", "The share of familiar samples that is flagged.", "model", rates)


def _queues(session: Session) -> Iterator[Metric]:
    depth, age, running, alive = (dict.fromkeys(get_args(Queue), 0.0) for _ in range(4))
    open_jobs = select(JobRow.queue, JobRow.status, JobRow.created_at).where(
        JobRow.status.in_([JobStatus.QUEUED, JobStatus.RUNNING])
    )
    for queue, status, created_at in session.execute(open_jobs):
        if status == JobStatus.RUNNING:
            running[queue] += 1
        else:
            depth[queue] += 1
            age[queue] = max(age[queue], (now() - created_at).total_seconds())
    for worker in workers.alive(session):
        for queue in worker.queues:
            alive[queue] += 1
    yield _gauge("gmat_queue_depth", "Jobs that wait.", "queue", depth)
    yield _gauge("gmat_queue_age_seconds", "How long the oldest of them has waited.", "queue", age)
    yield _gauge("gmat_jobs_running", "Jobs that a worker holds.", "queue", running)
    yield _gauge("gmat_workers", "Workers with a recent heartbeat.", "queue", alive)


def _finished_jobs(session: Session) -> Iterator[Metric]:
    """Per model, since a model's jobs are deleted with it: its series end, and no other counter falls."""
    names = {model.id: model.name for model in session.execute(select(ModelRow.id, ModelRow.name))}
    # Series start at 0, or `increase` would miss a model's first failure.
    counts = {(name, str(status)): 0 for name in names.values() for status in OUTCOMES}
    durations = HistogramMetricFamily(
        "gmat_job_duration_seconds", "How long the jobs that succeeded ran.", labels=["model", "kind"]
    )
    edges = [*(str(float(edge)) for edge in history.DURATION_EDGES), "+Inf"]
    for total in history.job_totals(session):
        counts[names[total.model_id], total.status] += total.count
        if total.status == JobStatus.SUCCEEDED:
            buckets = list(zip(edges, [*total.within, total.count], strict=True))
            durations.add_metric([names[total.model_id], total.kind], buckets, total.seconds)
    outcomes = CounterMetricFamily("gmat_jobs", "Jobs that have ended.", labels=["model", "status"])
    for labels, count in counts.items():
        outcomes.add_metric(labels, count)
    yield outcomes
    yield durations


def _events(session: Session) -> Metric:
    family = GaugeMetricFamily(
        "gmat_recent_events", "Events recorded in the last hour.", labels=["model", "type"]
    )
    recent = (
        select(ModelRow.name, EventRow.type, func.count())
        .join(ModelRow)
        .where(EventRow.created_at > now() - timedelta(hours=1))
    )
    for model, type, count in session.execute(recent.group_by(ModelRow.name, EventRow.type)):
        family.add_metric([model, type], count)
    return family


def _webhooks(session: Session) -> Iterator[Metric]:
    """By id, never by URL. `model` is empty for a webhook of all models."""
    pending, failed, delay = (
        GaugeMetricFamily(name, text, labels=["webhook", "model"])
        for name, text in {
            "gmat_webhook_pending": "Events that are still to be delivered.",
            "gmat_webhook_failed": "Events that were given up, until they are sent again or expire.",
            "gmat_webhook_delay_seconds": "The age of the oldest pending event.",
        }.items()
    )
    backlogs = deliveries.backlogs(session)
    for webhook, model in session.execute(select(WebhookRow.id, ModelRow.name).outerjoin(ModelRow)):
        labels, backlog = [webhook, model or ""], backlogs.get(webhook, deliveries.Backlog())
        pending.add_metric(labels, backlog.pending)
        failed.add_metric(labels, backlog.failed)
        delay.add_metric(
            labels, (now() - backlog.oldest_pending).total_seconds() if backlog.oldest_pending else 0
        )
    yield from (pending, failed, delay)

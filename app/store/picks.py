"""Queries and doubts: the samples that a job singled out for a person."""

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import Select, select
from sqlalchemy.orm import Session

from gmat.records import Doubt, Query
from gmat_app.store import labels, samples
from gmat_app.store.samples import Place
from gmat_app.store.tables import BatchRow, JobRow, JobStatus, ModelRow, PickRow, now


def add(
    session: Session, job: JobRow, picks: Sequence[Query | Doubt], *, open_until: datetime | None
) -> None:
    """Each pick's `sample_id` is its place, as text."""
    for rank, pick in enumerate(picks):
        place = Place.parse(pick.sample_id or "")
        row = PickRow(id=f"{job.id}{rank:06}", job_id=job.id)
        row.fields = dict(pick)
        del row.fields["sample_id"]
        if place is not None:
            row.batch_id, row.row = place
            row.open_until = open_until
            row.fields.pop("sample", None)
        session.add(row)


def of_job(session: Session, job: JobRow) -> Sequence[PickRow]:
    return session.scalars(select(PickRow).filter_by(job_id=job.id).order_by(PickRow.id)).all()


def open_queries(model: ModelRow, labeller: str | None = None) -> Select[PickRow]:
    """Handed out lately, to anyone or to this labeller, and not answered."""
    query = select(PickRow).join(BatchRow).where(BatchRow.model_id == model.id, PickRow.open_until > now())
    if labeller is None:
        return query
    return query.join(JobRow, JobRow.id == PickRow.job_id).where(
        JobRow.params["labeller"].as_string() == labeller
    )


def open_doubts(session: Session, model: ModelRow) -> tuple[JobRow | None, list[PickRow]]:
    """The last job that sought doubts, and those of them whose label is neither changed nor kept since."""
    done = select(JobRow).filter_by(model_id=model.id, kind="doubts", status=JobStatus.SUCCEEDED)
    job = session.scalar(done.order_by(JobRow.id.desc()).limit(1))
    found = {place: pick for pick in (of_job(session, job) if job else ()) if (place := place_of(pick))}
    answers = labels.answers(session, model, *labels.among(found))
    return job, [
        pick
        for place, pick in found.items()
        if place not in answers.kept
        and answers.labels.get(place, pick.fields["label"]) == pick.fields["label"]
    ]


def close(session: Session, model: ModelRow, answered: Collection[Place]) -> None:
    for pick in session.scalars(open_queries(model)):
        if place_of(pick) in answered:
            pick.open_until = None


def place_of(pick: PickRow) -> Place | None:
    return None if pick.batch_id is None or pick.row is None else Place(pick.batch_id, pick.row)


def show(session: Session, picks: Sequence[PickRow], *, with_samples: bool) -> list[dict[str, Any]]:
    found = samples.fetch_each(session, filter(None, map(place_of, picks)))
    shown = []
    for pick in picks:
        place = place_of(pick)
        if place is None:
            shown.append({"sample_id": None, **pick.fields})
        else:
            sample = samples.show(found[place]) if with_samples else {"sample": None}
            shown.append({"sample_id": samples.id_of(found[place]), **sample, **pick.fields})
    return shown

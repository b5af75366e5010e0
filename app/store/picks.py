"""Queries and doubts: the samples that a job singled out for a person."""

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import Select, select
from sqlalchemy.orm import Session

from gmat.records import Doubt, Query
from gmat_app.store import samples
from gmat_app.store.samples import Place
from gmat_app.store.tables import BatchRow, JobRow, ModelRow, PickRow, now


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


def open_queries(model: ModelRow) -> Select[PickRow]:
    """Handed out lately, and not answered."""
    return select(PickRow).join(BatchRow).where(BatchRow.model_id == model.id, PickRow.open_until > now())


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

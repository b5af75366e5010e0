"""Stored samples: from an id to a place, and from a place to the sample."""

import hashlib
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from sqlalchemy import select
from sqlalchemy.orm import Session

from gmat.inputs import Samples
from gmat_app.refusals import GoneError, NotFoundError
from gmat_app.store.database import Database, in_groups
from gmat_app.store.tables import BatchRow, ChunkRow, ModelRow, SampleIdRow

Read = Callable[[Callable[[Session], Any]], Any]  # calls a function in a transaction of its own

_DEFAULT_ID = re.compile(r"([0-9a-f]{20}):(0|[1-9][0-9]{0,11})")


class Place(NamedTuple):
    """Where a sample lies. As text, it is the id of a sample that came without one."""

    batch_id: str
    row: int

    def __str__(self) -> str:
        return f"{self.batch_id}:{self.row}"

    @classmethod
    def parse(cls, text: str) -> "Place | None":
        match = _DEFAULT_ID.fullmatch(text)
        return cls(match[1], int(match[2])) if match else None


def reader(db: Database) -> Read:
    def read(look: Callable[[Session], Any]) -> Any:
        with db.read() as session:
            return look(session)

    return read


def digest(model: ModelRow, sample_id: str) -> bytes:
    return hashlib.sha256(f"{model.id}:{sample_id}".encode()).digest()[:16]


def locate(session: Session, model: ModelRow, sample_id: str) -> Place:
    place = locate_default(session, model, sample_id)
    if place is None and (entry := session.get(SampleIdRow, digest(model, sample_id))):
        place = Place(entry.batch_id, entry.row)
    if place is None:
        raise NotFoundError(f"Model {model.name!r} has no sample {sample_id[:256]!r}.", code="unknown_sample")
    if session.get_one(BatchRow, place.batch_id).erased_at is not None:
        raise GoneError(f"Sample {sample_id!r} was erased with its batch.", code="sample_erased")
    return place


def locate_default(session: Session, model: ModelRow, sample_id: str) -> Place | None:
    """The place of the sample that was given this id for lack of its own."""
    place = Place.parse(sample_id)
    batch = place and session.get(BatchRow, place.batch_id)
    if place and batch and batch.model_id == model.id and not batch.has_ids and place.row < batch.rows:
        return place
    return None


def by_chunk(session: Session, places: Iterable[Place]) -> dict[Place, list[Place]]:
    """Those that are still stored, in order, under the first place of the chunk that holds them."""
    wanted = sorted(set(places))
    starts = defaultdict(list)
    for group in in_groups(place.batch_id for place in wanted):
        query = select(ChunkRow.batch_id, ChunkRow.start).where(ChunkRow.batch_id.in_(group))
        for batch_id, start in session.execute(query.order_by(ChunkRow.start)):
            starts[batch_id].append(start)
    chunks = defaultdict(list)
    for place in wanted:
        if edges := starts[place.batch_id]:
            chunks[Place(place.batch_id, edges[bisect_right(edges, place.row) - 1])].append(place)
    return chunks


def read_chunk(session: Session, batch_id: str, start: int) -> Samples | None:
    """As it was uploaded. A sample that came with no time has its batch's. None once erased."""
    query = select(ChunkRow.data, ChunkRow.labels, ChunkRow.ids, ChunkRow.meta, BatchRow.created_at)
    here = (ChunkRow.batch_id == batch_id, ChunkRow.start == start)
    chunk = session.execute(query.join(BatchRow).where(*here)).first()
    return None if chunk is None else unpack(chunk).dated(chunk.created_at)


def unpack(chunk: Any) -> Samples:
    return replace(Samples.from_bytes(chunk.data), labels=chunk.labels, ids=chunk.ids, meta=chunk.meta)


def fetch(session: Session, places: Iterable[Place]) -> Iterator[tuple[list[Place], Samples]]:
    """Those that are still stored, with their ids, in order of place and a chunk at a time."""
    for first, here in by_chunk(session, places).items():
        if (chunk := read_chunk(session, first.batch_id, first.row)) is not None:
            found = chunk.take([place.row - first.row for place in here])
            yield here, replace(found, ids=found.ids or [str(place) for place in here])


def fetch_each(session: Session, places: Iterable[Place]) -> dict[Place, Samples]:
    """One row per place."""
    return {
        place: found.take([row]) for here, found in fetch(session, places) for row, place in enumerate(here)
    }


def id_of(sample: Samples) -> str:
    """The id of a fetched row."""
    assert sample.ids is not None
    return sample.ids[0]


def show(found: Samples, row: int = 0) -> dict[str, Any]:
    """The fields that every reply with a stored sample has."""
    return {"sample": found.to_json(row), "time": found.time_of(row), "meta": found.meta_of(row)}

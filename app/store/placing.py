"""The workers' side of placements: which samples are next, and storing where they belong.

Every write checks that what it was worked out from still holds, so any number of workers may race or die.
"""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
from sqlalchemy import ColumnElement, Select, delete, exists, insert, select, tuple_, update
from sqlalchemy.orm import Session

from gmat.records import Array
from gmat_app.signals.runs import Stretch
from gmat_app.store import dates, embeddings, incidents, placements, recorded, tallies
from gmat_app.store.samples import Place
from gmat_app.store.tables import (
    PRESENT,
    ActivationRow,
    BatchRow,
    ChunkRow,
    EpochRow,
    JobRow,
    JobStatus,
    ModelRow,
    PlacingRow,
    ShardRow,
    SpanRow,
    VersionRow,
    now,
)

if TYPE_CHECKING:
    from gmat import GMAT

# Updates that only move prototypes start an epoch once placing all samples again costs little beside them.
FREE_ROWS, ROWS_PER_LEARNED = 5000, 50
LISTED = 2000  # chunks or spans, for one step


@dataclass(kw_only=True)
class Span:
    """One that a worker is to place. It fills in the later fields."""

    first: Place
    chunk: int
    rows: int
    serial: int | None = None  # None until it is first stored
    judge: int | None = None  # until then: the version that was active when it came
    is_watched: bool = False  # for incidents: it was uploaded to a trained model
    stretches: list[Stretch] = field(default_factory=list)
    ids: list[str] | None = None
    placements: Array = field(init=False)
    sketches: Array = field(init=False)
    pretrained: Array | None = None  # its features, if a pretrained model had to make them

    def follows(self, other: "Span") -> bool:
        """Whether its samples came right after the other's, and the same version judges them."""
        next_serial = None if other.serial is None else other.serial + other.rows
        return (self.serial, self.judge, self.is_watched) == (next_serial, other.judge, other.is_watched)


@cache
def waiting() -> Select[str]:
    """The models that are behind, and that no worker is busy with."""
    claimed = exists().where(PlacingRow.model_id == ModelRow.id, PlacingRow.claimed_until > PRESENT)
    return select(ModelRow.id).where(placements.behind(), ~claimed, ~_being_embedded())


def _being_embedded() -> ColumnElement[bool]:
    """A condition on models: that a job is embedding their samples, which would then be done twice."""
    running = select(JobRow.id).where(JobRow.model_id == ModelRow.id, JobRow.status == JobStatus.RUNNING)
    return running.join(ShardRow).where(ShardRow.kind == "embed").exists()


def is_under_way(session: Session, model_id: str) -> bool:
    busy = select(PlacingRow.model_id).filter_by(model_id=model_id, error=None)
    return session.scalar(busy.where(PlacingRow.claimed_until > now())) is not None


def claim(session: Session, model: ModelRow, seconds: float) -> PlacingRow | None:
    state = placements.state(session, model)
    embedded = select(ModelRow.id).where(ModelRow.id == model.id, _being_embedded())
    if (state.claimed_until and state.claimed_until > now()) or session.scalar(embedded):
        return None
    state.claimed_until = now() + timedelta(seconds=seconds)
    return state


def follow(session: Session, model: ModelRow, number: int, learner: "GMAT") -> PlacingRow:
    """Place by this version from now on, in a new epoch if it may place the samples otherwise."""
    state, placer = placements.state(session, model), learner.placer
    epoch = session.get(EpochRow, (model.id, state.epoch))
    support = sum(prototype.support for prototype in learner.prototypes)
    if (
        epoch is None
        or (epoch.embedding_key, epoch.prototypes) != (placer.embedding_key, placer.prototypes.tolist())
        or not _is_only_updated(session, model, state.version, number)
        or _holds_at_most(session, model, FREE_ROWS + ROWS_PER_LEARNED * abs(support - epoch.support))
    ):
        state.epoch, state.outdated = state.epoch + 1, True
        session.add(
            EpochRow(
                model_id=model.id,
                number=state.epoch,
                embedding_key=placer.embedding_key,
                support=support,
                prototypes=placer.prototypes.tolist(),
                means=placer.means.astype("<f8").tobytes(),
            )
        )
    state.version = number
    return state


def _is_only_updated(session: Session, model: ModelRow, earlier: int | None, later: int) -> bool:
    """Whether the later version comes from the earlier by updates that taught no labels."""
    query = select(VersionRow.number, VersionRow.parent, VersionRow.kind, VersionRow.last_label)
    query = query.where(VersionRow.model_id == model.id, VersionRow.number.between(earlier or later, later))
    between = {row.number: row for row in session.execute(query)}
    version = between.get(later)
    while version and version.number != earlier and version.kind == "update":
        version = between.get(version.parent)
    return version is not None and (version.number, version.last_label) == (
        earlier,
        between[later].last_label,
    )


def _holds_at_most(session: Session, model: ModelRow, rows: int) -> bool:
    with session.scalars(
        select(SpanRow.rows).where(SpanRow.model_id == model.id, SpanRow.epoch >= 0)
    ) as sizes:
        return all((rows := rows - size) >= 0 for size in sizes)


def unplaced(session: Session, model: ModelRow, rows: int) -> Iterator[Span]:
    """The oldest samples that have no span, cut into spans of at most so many rows."""
    query = select(ChunkRow.batch_id, ChunkRow.start, ChunkRow.rows)
    query = query.add_columns(BatchRow.unplaced_from, BatchRow.created_at, BatchRow.source)
    query = query.join(BatchRow).where(BatchRow.model_id == model.id, placements.UNPLACED)
    query = query.where(ChunkRow.start + ChunkRow.rows > BatchRow.unplaced_from)
    chunks = session.execute(query.order_by(BatchRow.id, ChunkRow.start).limit(LISTED)).all()
    if not chunks:
        return
    history = select(ActivationRow.created_at, ActivationRow.version, ActivationRow.previous)
    history = history.filter_by(model_id=model.id).order_by(ActivationRow.created_at)
    since = session.execute(history.where(ActivationRow.created_at > min(c.created_at for c in chunks))).all()
    for chunk in chunks:
        # The next activation says which version it replaced. Before any version, the first one judges.
        later = bisect_right(since, chunk.created_at, key=lambda activation: activation.created_at)
        judge = since[later].previous or since[later].version if later < len(since) else model.active_version
        is_watched = chunk.source == "upload" and (later == len(since) or since[later].previous is not None)
        end = chunk.start + chunk.rows
        for start in range(max(chunk.start, chunk.unplaced_from), end, rows):
            first = Place(chunk.batch_id, start)
            yield Span(
                first=first,
                chunk=chunk.start,
                rows=min(rows, end - start),
                judge=judge,
                is_watched=is_watched,
            )


def outdated(session: Session, state: PlacingRow) -> list[Span]:
    """Spans of earlier epochs, the earliest first, so that a run of new epochs leaves none behind."""
    query = select(SpanRow.serial, SpanRow.batch_id, SpanRow.chunk, SpanRow.start, SpanRow.rows)
    query = query.where(SpanRow.model_id == state.model_id, SpanRow.epoch < state.epoch)
    return [
        Span(first=Place(row.batch_id, row.start), chunk=row.chunk, rows=row.rows, serial=row.serial)
        for row in session.execute(query.order_by(SpanRow.epoch, SpanRow.serial).limit(LISTED))
    ]


def neighbouring_chunks(
    session: Session, model: ModelRow, first: Place, last: Place, most: int
) -> list[Place]:
    """Where a series' rows may have their past: before them, or next in a file that runs backwards."""
    query = select(ChunkRow.batch_id, ChunkRow.start).join(BatchRow).where(BatchRow.model_id == model.id)
    following = query.where(ChunkRow.batch_id == last.batch_id, ChunkRow.start > last.row)
    before = query.where(tuple_(ChunkRow.batch_id, ChunkRow.start) < tuple_(*first))
    found = [
        *session.execute(following.order_by(ChunkRow.start).limit(1)),
        *session.execute(before.order_by(ChunkRow.batch_id.desc(), ChunkRow.start.desc()).limit(most)),
    ]
    return [Place(*row) for row in found]


def add(session: Session, model: ModelRow, state: PlacingRow, spans: list[Span]) -> list[Span]:
    """Store and count new spans. Returns those that no erasure and no other worker has forestalled."""
    stored, rows, counted = [], [], [tallies.NO_PLACEMENTS]
    batches = {
        batch_id: session.get_one(BatchRow, batch_id) for batch_id in {s.first.batch_id for s in spans}
    }
    withdrawn = [tallies.NO_PLACEMENTS]
    for span in spans:
        batch = batches[span.first.batch_id]
        if batch.unplaced_from != span.first.row:
            continue
        positions, were = recorded.withdraw(session, model, span.ids or [])
        span.placements["is_novel"][positions] = were["is_novel"]  # they came when they were recorded
        times, end = span.placements["time"], span.first.row + span.rows
        place = {"batch_id": batch.id, "chunk": span.chunk, "start": span.first.row, "rows": span.rows}
        period = {"first_time": float(times.min()), "last_time": float(times.max())}
        rows.append(
            {"model_id": model.id, "serial": state.next_serial} | place | period | _arrays(span, state)
        )
        state.next_serial, batch.unplaced_from = (
            state.next_serial + span.rows,
            end if end < batch.rows else None,
        )
        stored.append(span)
        withdrawn.append(were)
        if batch.counted:
            counted.append(span.placements)
    if stored:
        session.connection().execute(insert(SpanRow), rows)
        tallies.change(session, model, added=np.concatenate(counted), removed=np.concatenate(withdrawn))
        dates.widen(state, "stored", np.concatenate([span.placements for span in stored]))
        incidents.add(session, model, (stretch for span in stored for stretch in span.stretches))
    return stored


def renew(session: Session, model: ModelRow, state: PlacingRow, spans: list[Span]) -> list[Span]:
    """Move samples that were placed before. Returns the spans that were still stored and outdated."""
    by_serial = {span.serial: span for span in spans}
    query = select(SpanRow.serial, SpanRow.placements, BatchRow.counted).join(BatchRow)
    query = query.where(
        SpanRow.model_id == model.id, SpanRow.serial.in_(by_serial), SpanRow.epoch < state.epoch
    )
    stored, rows, left, joined = [], [], [tallies.NO_PLACEMENTS], [tallies.NO_PLACEMENTS]
    for found in session.execute(query).all():
        span, before = by_serial[found.serial], np.frombuffer(found.placements, tallies.PLACEMENT)
        span.placements["is_novel"] = before["is_novel"]
        stored.append(span)
        rows.append({"model_id": model.id, "serial": span.serial} | _arrays(span, state))
        if found.counted and (moved := before["prototype"] != span.placements["prototype"]).any():
            left.append(before[moved])
            joined.append(span.placements[moved])
    if stored:
        session.execute(update(SpanRow), rows)
        tallies.change(session, model, added=np.concatenate(joined), removed=np.concatenate(left))
    return stored


def keep_features(session: Session, spans: list[Span], key: str | None) -> None:
    for span in spans:
        if key and span.pretrained is not None:
            embeddings.put(session, span.first, span.pretrained, key)


def settle(session: Session, model: ModelRow, state: PlacingRow) -> None:
    """End the earlier epochs, if none of their spans is left."""
    left = select(SpanRow.serial).where(SpanRow.model_id == model.id, SpanRow.epoch < state.epoch).limit(1)
    if state.outdated and session.scalar(left) is None:
        state.outdated = False
        session.execute(delete(EpochRow).where(EpochRow.model_id == model.id, EpochRow.number < state.epoch))
        dates.replace(state, "stored", placements.read(session, model, SpanRow.epoch == state.epoch))


def _arrays(span: Span, state: PlacingRow) -> dict[str, Any]:
    return {
        "epoch": state.epoch,
        "placements": span.placements.tobytes(),
        "sketches": span.sketches.tobytes(),
    }

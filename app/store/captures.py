"""Scored samples that a model has opted to keep: the strangest, and a fair sample of all."""

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from sqlalchemy import ColumnElement, delete, func, or_, select, update
from sqlalchemy.orm import Session

from gmat.inputs import Samples
from gmat.records import Array
from gmat_app.store import batches, models
from gmat_app.store.database import Database, mark_erasure
from gmat_app.store.recorded import known
from gmat_app.store.samples import digest
from gmat_app.store.tables import BatchRow, CaptureRow, ModelRow

MAX_SAMPLE_BYTES = 1024 * 1024
ROWS_PER_CHUNK = 250
MOST_PENDING = 8  # captured batches
FAIR, NOVEL = "captured_fair", "captured_novel"


def add(
    db: Database,
    model_id: str,
    version: int,
    samples: Samples,
    *,
    fair: bool,
    prototype: Array,
    novelty_score: Array,
    is_novel: Array,
    ids: Sequence[str | None] | None = None,
    recorded: Array | None = None,
) -> None:
    """Keep conformed samples, up to the model's `capture_limit` of each sort.

    Their `ids`, and which of them were `recorded`, only serve to count each once in the activity.
    """
    rows = {
        row: CaptureRow(
            model_id=model_id,
            fair=fair,
            priority=random.random() if fair else float(novelty_score[row]),
            version=version,
            prototype=int(prototype[row]),
            novelty_score=float(novelty_score[row]),
            is_novel=bool(is_novel[row]),
            recorded=recorded is not None and bool(recorded[row]),
            data=data,
        )
        for row in range(len(samples))
        if len(data := samples.take([row]).to_bytes()) <= MAX_SAMPLE_BYTES
    }
    with db.write() as session:
        model = models.lock(session, model_id)
        if model is None or not model.settings.capture:
            return
        for row, capture in rows.items():
            capture.digest = digest(model, sample_id) if ids and (sample_id := ids[row]) else None
        session.add_all(rows.values())
        limit = model.settings.capture_limit
        # A sample that loses its place in the fair draw may still be among the strangest.
        remarkable = or_(CaptureRow.is_novel, CaptureRow.label.is_not(None))
        displaced = update(CaptureRow).where(_surplus(model_id, True, limit), remarkable)
        session.execute(displaced.values(fair=False, priority=CaptureRow.novelty_score))
        for sort in (True, False):
            session.execute(delete(CaptureRow).where(_surplus(model_id, sort, limit)))


def _surplus(model_id: str, fair: bool, limit: int) -> ColumnElement[bool]:
    ranked = select(CaptureRow.id).filter_by(model_id=model_id, fair=fair)
    labelled_first = (CaptureRow.label.is_(None), CaptureRow.priority.desc())
    return CaptureRow.id.in_(ranked.order_by(*labelled_first).offset(limit))


def count(session: Session, model: ModelRow, *conditions: ColumnElement[bool]) -> int:
    return session.scalar(select(func.count()).where(CaptureRow.model_id == model.id, *conditions)) or 0


def erase(session: Session, model: ModelRow, *conditions: ColumnElement[bool]) -> None:
    session.execute(delete(CaptureRow).where(CaptureRow.model_id == model.id, *conditions))
    mark_erasure(session)


def seal(session: Session, model: ModelRow) -> None:
    """Turn what has gathered into pending batches, which then follow every rule that batches do.

    While earlier ones pile up, because updates fail or are held, it stays where `capture_limit` bounds it.
    """
    pending = batches.find(session, model, batches.PENDING, BatchRow.source.in_([FAIR, NOVEL]))
    if len(pending) >= MOST_PENDING or sum(each.rows for each in pending) >= 2 * model.settings.capture_limit:
        return
    columns = CaptureRow.id, CaptureRow.created_at, CaptureRow.fair, CaptureRow.digest, CaptureRow.recorded
    gathered = session.execute(select(*columns).filter_by(model_id=model.id).order_by(CaptureRow.id)).all()
    seen = known(session, model, [row.digest for row in gathered if row.digest])
    sorts = defaultdict(list)
    for row in gathered:
        # Those that the activity has already get batches of their own, which it doesn't count.
        sorts[not row.fair, row.recorded or row.digest in seen].append(row)
        if row.digest:
            seen.add(row.digest)
    for (strange, is_repeat), rows in sorted(sorts.items()):
        # As old as its oldest sample, so that a limit in days holds for each.
        batch = BatchRow(
            source=NOVEL if strange else FAIR, created_at=rows[0].created_at, counted=not is_repeat
        )
        batches.add(session, model, batch, _chunks(session, [row.id for row in rows]))
    session.execute(delete(CaptureRow).filter_by(model_id=model.id))


def _chunks(session: Session, ids: list[str]) -> Iterator[batches.Chunk]:
    for start in range(0, len(ids), ROWS_PER_CHUNK):
        query = select(CaptureRow.data, CaptureRow.label, CaptureRow.created_at).where(
            CaptureRow.id.in_(ids[start : start + ROWS_PER_CHUNK])
        )
        rows = session.execute(query.order_by(CaptureRow.id)).all()
        part = Samples.concat([Samples.from_bytes(row.data).dated(row.created_at) for row in rows])
        labels = [row.label for row in rows]
        yield from batches.split(replace(part, labels=labels if any(labels) else None))

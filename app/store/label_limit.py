"""A model has at most `max_prototypes` labels. People are told when they send one too many, not later."""

from collections.abc import Iterable

from sqlalchemy import select
from sqlalchemy.orm import Session

from gmat.errors import LimitError
from gmat_app.store import answering, labels, versions
from gmat_app.store.tables import BatchRow, ChunkRow, ModelRow


def require_room(session: Session, model: ModelRow, given: Iterable[str | None]) -> None:
    """For answers that the transaction has just added. Those with no new label always pass."""
    if not (named := set(given) - {None}) or named <= (learned := answering.learned_labels(session, model)):
        return
    pending = session.scalars(labels.pending(session, model))
    latest = {(change.batch_id, change.row, change.prototype): change.label for change in pending}
    count, most = len(learned.union(filter(None, latest.values()))), model.settings.max_prototypes
    if count > most:
        raise LimitError(
            f"With these answers the model would have {count:,} labels, and max_prototypes is {most:,}. "
            "Raise it, or use fewer labels. None of the answers was taken."
        )


def note_excess(session: Session, model: ModelRow, batch: BatchRow) -> None:
    """For a batch that has just been stored."""
    if not batch.labelled:
        return
    most, given = model.settings.max_prototypes, set[str]()
    for chunk in session.scalars(select(ChunkRow.labels).filter_by(batch_id=batch.id)):
        given.update(filter(None, chunk or ()))
    prototypes = versions.get(session, model).prototypes if model.active_version else 0
    if len(given) + prototypes <= most:
        return
    new = len(given - answering.learned_labels(session, model))
    note = (
        f"It has {new:,} new label{'s' * (new > 1)}. Each may need a prototype, and max_prototypes leaves "
        f"room for {max(most - prototypes, 0):,}. Raise it, or the batch may not be learned."
    )
    if new and new + prototypes > most and note not in batch.notes:
        batch.notes = [note, *batch.notes]

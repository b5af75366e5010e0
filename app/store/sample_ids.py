"""The ids that users give their samples: which are taken, and taking more."""

from sqlalchemy import delete, insert, select
from sqlalchemy.orm import Session

from gmat_app.store import samples
from gmat_app.store.database import in_groups
from gmat_app.store.tables import BatchRow, ModelRow, SampleIdRow


def taken(session: Session, model: ModelRow, ids: list[str]) -> list[int]:
    """The positions, rising, of the ids that a stored sample or an earlier one of these has.

    An id whose sample left no trace is freed, so that a faulty file can be mended and sent again.
    """
    first: dict[bytes, int] = {}
    found = set()
    for row, sample_id in enumerate(ids):
        is_default = samples.locate_default(session, model, sample_id) is not None
        if first.setdefault(samples.digest(model, sample_id), row) != row or is_default:
            found.add(row)
    holders = select(SampleIdRow.digest, BatchRow.erased_at, BatchRow.learned_at).join(BatchRow)
    for group in in_groups(first):
        held = session.execute(holders.where(SampleIdRow.digest.in_(group))).all()
        free = {digest for digest, erased_at, learned_at in held if erased_at and not learned_at}
        found.update(first[holder.digest] for holder in held if holder.digest not in free)
        if free:
            session.execute(delete(SampleIdRow).where(SampleIdRow.digest.in_(free)))
    return sorted(found)


def add(session: Session, model: ModelRow, ids: list[str], first: samples.Place) -> None:
    """Ids that are not `taken`, for the samples that lie in a row from `first` on."""
    rows = {samples.digest(model, sample_id): row for row, sample_id in enumerate(ids, first.row)}
    for group in in_groups(rows):
        entries = [{"digest": digest, "batch_id": first.batch_id, "row": rows[digest]} for digest in group]
        session.connection().execute(insert(SampleIdRow), entries)

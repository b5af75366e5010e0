"""Versions: their weights, their ancestry, and which one is active."""

import hashlib
from typing import TYPE_CHECKING

from sqlalchemy import delete, func, select
from sqlalchemy.orm import Session

from gmat.errors import LimitError, NotTrainedError
from gmat_app.refusals import ConflictError, CorruptVersionError, GoneError, NotFoundError
from gmat_app.store import emerging, events
from gmat_app.store import weights as files
from gmat_app.store.database import in_groups, mark_erasure
from gmat_app.store.tables import (
    ActivationRow,
    BatchRow,
    ModelRow,
    PrototypeRow,
    VersionRow,
    VersionStatus,
    WeightsRow,
    now,
)

if TYPE_CHECKING:
    from gmat import GMAT

MAX_NUMBER = 2**31 - 1
MAX_WEIGHT_BYTES = 900_000_000


def get(session: Session, model: ModelRow, number: int | None = None) -> VersionRow:
    """The numbered version, or the active one."""
    number = model.active_version if number is None else number
    if number is None:
        raise NotTrainedError(
            f"Model {model.name!r} is not trained yet. Send it a batch, then "
            f"POST /v1/admin/models/{model.name}/train."
        )
    version = session.get(VersionRow, (model.id, number)) if 0 < number <= MAX_NUMBER else None
    if version is None:
        message = f"Model {model.name!r} has no version {number}; it has {model.last_version} so far."
        raise NotFoundError(message, code="unknown_version")
    return version


def weights(session: Session, version: VersionRow) -> bytes:
    """The model file, checked against the checksum it was stored with."""
    if version.status == VersionStatus.PRUNED:
        raise pruned(version)
    data = files.read(session, version.model_id, version.number)
    if hashlib.sha256(data).hexdigest() != version.checksum:
        raise CorruptVersionError(
            f"The stored weights of version {version.number} are corrupt. "
            "Activate another version, import an exported copy, or restore a backup."
        )
    return data


def pruned(version: VersionRow) -> GoneError:
    return GoneError(f"Version {version.number} was pruned. Use another one.", code="version_pruned")


def draft(learner: "GMAT", kind: str) -> tuple[VersionRow, bytes]:
    """The record and the file of a model, made ahead of the transaction that adds them."""
    data = learner.to_bytes(memory="ids")
    if len(data) > MAX_WEIGHT_BYTES:
        raise LimitError(f"The model takes {len(data):,} bytes, over the limit of {MAX_WEIGHT_BYTES:,}.")
    assert learner.input is not None
    version = VersionRow(
        kind=kind,
        settings=learner.settings.model_dump(mode="json"),
        input=learner.input.model_dump(mode="json"),
        batches=[],
        last_label=0,
        prototypes=len(learner.prototypes),
        size=len(data),
        checksum=hashlib.sha256(data).hexdigest(),
        tree=[node.model_dump(mode="json") for node in learner.tree],
    )
    return version, data


def add(session: Session, model: ModelRow, version: VersionRow, data: bytes, *, actor: str) -> None:
    """Number and store a draft. It becomes active unless it has a reason to be held."""
    model.last_version += 1
    version.model_id, version.number, version.status = model.id, model.last_version, VersionStatus.HELD
    session.add(version)
    files.write(session, model.id, version.number, data)
    ids = {node["id"] for node in version.tree}
    known = set(session.scalars(select(PrototypeRow.id).where(PrototypeRow.model_id == model.id)))
    session.add_all(PrototypeRow(model_id=model.id, id=new, created_in=version.number) for new in ids - known)
    model.next_prototype = max(model.next_prototype, max(ids) + 1)
    if version.held_reason is None:
        activate(session, model, version, actor=actor)
    else:
        summary = f"Version {version.number} is held for an admin's decision. {version.held_reason}"
        facts = {"version": version.number, "job": version.job_id, "reason": version.held_reason}
        events.add(session, model, "version_held", summary, facts)


def activate(session: Session, model: ModelRow, version: VersionRow, *, actor: str) -> None:
    previous = model.active_version
    if previous == version.number:
        return
    is_first_time = version.status == VersionStatus.HELD
    if previous is not None:
        replaced = get(session, model)
        replaced.status = VersionStatus.INACTIVE
        replaced.routine = replaced.routine and version.routine  # what a person did can always be undone
    session.add(ActivationRow(model_id=model.id, version=version.number, previous=previous, actor=actor))
    version.status = VersionStatus.ACTIVE
    model.active_version = version.number
    model.revision += 1

    if version.parent == previous:  # one step on, which needs no walk through the ancestry
        learned = set(version.batches)
        named = (select(BatchRow).where(BatchRow.id.in_(group)) for group in in_groups(learned))
        changed = [batch for query in named for batch in session.scalars(query)]
    else:
        learned = learned_batches(session, version)
        changed = list(session.scalars(select(BatchRow).filter_by(model_id=model.id)))
    for batch in changed:
        batch.learned_at = (batch.learned_at or now()) if batch.id in learned else None
    if is_first_time:
        emerging.announce(session, model, version)


def learned_batches(session: Session, version: VersionRow) -> set[str]:
    """What the version and its ancestors have learned."""
    query = select(VersionRow.number, VersionRow.parent, VersionRow.batches)
    lineage = {
        row.number: row for row in session.execute(query.where(VersionRow.model_id == version.model_id))
    }
    learned: set[str] = set()
    number: int | None = version.number
    while number is not None:
        learned.update(lineage[number].batches)
        number = lineage[number].parent
    return learned


def beyond(session: Session, model: ModelRow, keep: int) -> list[VersionRow]:
    """The inactive versions but the `keep` that served last. A held one waits for an admin's decision."""
    ended = (
        select(ActivationRow.previous, func.max(ActivationRow.created_at).label("at"))
        .where(ActivationRow.model_id == model.id)
        .group_by(ActivationRow.previous)
        .subquery()
    )
    inactive = (
        select(VersionRow)
        .filter_by(model_id=model.id, status=VersionStatus.INACTIVE)
        .join(ended, ended.c.previous == VersionRow.number)  # only an activation makes a version inactive
        .order_by(ended.c.at.desc(), VersionRow.number.desc())
    )
    return list(session.scalars(inactive.offset(keep)))


def prune(session: Session, model: ModelRow, version: VersionRow) -> None:
    """Erase the weights. The record stays, since its descendants' ancestry runs through it."""
    if version.status == VersionStatus.ACTIVE:
        message = f"Version {version.number} is active and can't be pruned. Activate another one first."
        raise ConflictError(message, code="version_active")
    drop_weights(session, model, version)
    mark_erasure(session)


def drop_weights(session: Session, model: ModelRow, version: VersionRow) -> None:
    session.execute(delete(WeightsRow).filter_by(model_id=model.id, version=version.number))
    version.status = VersionStatus.PRUNED
    model.revision += 1

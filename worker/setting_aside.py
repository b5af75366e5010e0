"""Finds the batches that an update can't learn, so that they don't hold up the others."""

import logging
from collections.abc import Callable, Mapping
from typing import TypeVar

import torch
from sqlalchemy.orm import Session

from gmat import GmatError
from gmat.errors import InputError, LimitError
from gmat_app.store import batches
from gmat_app.store.tables import AuditRow, BatchRow, JobRow, ModelRow
from gmat_worker.lease import Lease

log = logging.getLogger(__name__)

T = TypeVar("T")
Faults = Mapping[str, Exception]  # by the batch's id

# What samples can cause, unlike a lost lease, a database that is down, or too little memory.
OF_SAMPLES = (ValueError, ArithmeticError, LookupError, torch.linalg.LinAlgError)
MOST_UNEXPLAINED = 16  # batches that fail, while none is learned, before the fault is taken to lie elsewhere
MOST_TOLD = 10


def learn(
    lease: Lease, new: list[BatchRow], attempt: Callable[[list[BatchRow]], T | None], *, trained: bool
) -> tuple[T | None, Faults]:
    """What `attempt` makes of as many of the batches as it can, and why it can't take each of the others.

    It starts from the active version each time, and gives None if there is nothing to learn. If nothing is
    left, the job fails. A model that isn't `trained` then keeps its batches, since they hold nothing up.
    """
    good: list[BatchRow] = []
    faults: dict[str, Exception] = {}
    waiting, outcome = [new], None
    while waiting and (good or len(faults) - len(_plain(faults)) < MOST_UNEXPLAINED):
        group = waiting.pop()
        try:
            outcome = attempt(good + group)
            good += group
        except OF_SAMPLES as error:
            if not group or (isinstance(error, GmatError) and not isinstance(error, InputError)):
                raise
            if group is new:
                log.warning("Seeking the batch that the update fails on", exc_info=error)
                outcome = attempt([])  # if the labels alone fail, no batch is to blame
            if len(group) == 1:
                faults[group[0].id] = error.with_traceback(None) if faults else error  # frames hold rows
            else:
                waiting += [group[len(group) // 2 :], group[: len(group) // 2]]
    if good or not faults:
        return outcome, faults
    plain = _plain(faults) if trained else {}
    if not plain:
        raise next(iter(faults.values()))
    if outcome is not None:
        return outcome, plain
    told = lease.write(lambda session, model, job: set_aside(session, model, job, plain))
    raise GmatError(" ".join(told), code=next(iter(plain.values())).code)


def set_aside(session: Session, model: ModelRow, job: JobRow, faults: Faults) -> list[str]:
    """Exclude the batches, each with a note. Returns warnings, which quote no sample: a report stays."""
    told = []
    for batch_id, error in faults.items():
        batch = batches.get(session, model, batch_id)
        if batch.erased_at is not None:
            continue
        cause = str(error) if isinstance(error, GmatError) else f"It failed with {type(error).__name__}."
        remedy = 'Delete the batch, or remove the cause and PATCH it with {"excluded": false}.'
        batch.excluded, batch.notes = True, [f"Job {job.id} set it aside. {cause} {remedy}", *batch.notes]
        cause = cause if isinstance(error, LimitError) else "Its notes say why."
        told.append(f"Batch {batch.id} can't be learned, and was set aside. {cause} {remedy}")
        details = {"batch": batch.id, "job": job.id, "unlearned_rows": batch.rows}
        target = f"/v1/models/{model.name}"
        session.add(AuditRow(key_name="service", action="set_batch_aside", target=target, details=details))
    if (more := len(told) - MOST_TOLD) > 0:
        told[MOST_TOLD:] = [f"So were {more:,} more batches."]
    return told


def _plain(faults: Faults) -> dict[str, InputError]:
    """Those that are a batch's own. Any other may be a setting's, unless some batch gets past it."""
    return {
        batch_id: error
        for batch_id, error in faults.items()
        if isinstance(error, InputError) and (isinstance(error, LimitError) or error.code == "bad_chunk")
    }

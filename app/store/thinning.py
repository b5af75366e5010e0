"""A stream makes a version every few rows. Of the routine ones, fewer stay the older they are."""

from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from gmat_app.store import scorings, versions
from gmat_app.store.tables import AuditRow, JobRow, ModelRow, VersionRow, VersionStatus

RECENT = 20  # versions, which all stay
PER_DOUBLING = 4  # that stay of the older ones, each time that their age doubles


def thin(session: Session, model: ModelRow) -> None:
    """For a locked model. Each version stays on record, since ancestry runs through it."""
    if not model.settings.thin_versions or model.settings.keep_versions is not None:
        return
    routine = select(VersionRow.number).filter_by(
        model_id=model.id, status=VersionStatus.INACTIVE, routine=True
    )
    routine = routine.where(VersionRow.number.not_in(scorings.versions_in_use(model)))
    surplus = sorted(n for n in session.scalars(routine) if not _stays(n, model.last_version - n))
    for number in surplus:
        _reduce(session, model, versions.get(session, model, number))
    if surplus:
        target, details = f"/v1/models/{model.name}", {"versions": surplus}
        session.add(AuditRow(key_name="service", action="thin_versions", target=target, details=details))


def _stays(number: int, age: int) -> bool:
    # The spacing is a power of two, so the versions that a wider spacing keeps have survived the narrower.
    return age < RECENT or number % 2 ** ((age // PER_DOUBLING).bit_length() - 1) == 0


def _reduce(session: Session, model: ModelRow, version: VersionRow) -> None:
    """Drop all that grows with the size of the model."""
    versions.drop_weights(session, model, version)
    version.tree, version.input = [], {}  # the input is the model's
    version.report = version.report and _summary(version.report) | {"cycles": []}
    if job := version.job_id and session.get(JobRow, version.job_id):
        job.result, job.cycles = job.result and _summary(job.result), None


def _summary(report: dict[str, Any]) -> dict[str, Any]:
    return report | {"retention": [], "suggested_merges": []}

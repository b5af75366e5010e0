"""The jobs that write a version: train, update, grow and merge."""

import warnings
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Literal

from sqlalchemy import select
from sqlalchemy.orm import Session

from gmat import GMAT, GmatError
from gmat.errors import HeldWarning
from gmat.inputs import Samples
from gmat.records import Report
from gmat_app.store import (
    batches,
    captures,
    emerging,
    jobs,
    labels,
    lineage,
    names,
    prototypes,
    samples,
    thinning,
    versions,
)
from gmat_app.store.samples import Place
from gmat_app.store.tables import BatchRow, JobRow, JobStatus, LabelChangeRow, ModelRow, VersionRow
from gmat_worker import setting_aside, whole_labels
from gmat_worker.emerging import seek
from gmat_worker.lease import Lease
from gmat_worker.snapshot import Snapshot, StaleError, Stock, Stored, as_ids, take_all

TRACED_ROWS = 2000  # to find where an old prototype's samples went


@dataclass(frozen=True, kw_only=True)
class Outcome:
    report: Report
    learner: GMAT | None = None  # None if there was nothing to learn
    afresh: bool = False
    learned: Collection[BatchRow] = ()
    last_label: int = 0
    labels: int = 0
    passed_over: Collection[BatchRow] = ()  # excluded, so the changes to their labels were not learned
    successors: dict[int, list[int]] = field(default_factory=dict)
    faults: setting_aside.Faults = field(default_factory=dict)  # of the batches that it couldn't learn


@dataclass(frozen=True, kw_only=True)
class Lesson:
    """What an update has to learn."""

    snapshot: Snapshot
    new: list[BatchRow]
    answers: labels.Answers  # as the new version will know them
    last_label: int
    old: Collection[BatchRow] = ()  # the learned batches, if any label has changed
    # For each learned sample whose label changes, the one that was learned.
    previous: dict[Place, str | None] = field(default_factory=dict)
    whole: dict[int, str | None] = field(default_factory=dict)  # labels for whole prototypes
    labels: int = 0
    passed_over: Collection[BatchRow] = ()


def train(lease: Lease, device: str) -> None:
    snapshot, stock = lease.read(lambda session: take_all(session, lease))
    _commit(lease, snapshot, _fit(lease, device, snapshot, stock.usable, stock.answers))


def update(lease: Lease, device: str) -> None:
    if "batches" not in lease.job.params:
        lease.write(lambda session, model, _: captures.seal(session, model))
    whole = {} if "batches" in lease.job.params else whole_labels.overrule(lease, device)
    lesson = lease.read(lambda session: _lesson(session, lease, whole))
    snapshot = lesson.snapshot

    def attempt(new: list[BatchRow]) -> Outcome | None:
        if not (new or lesson.previous or lesson.whole):
            return None
        if snapshot.base is None:
            return _fit(lease, device, snapshot, new, lesson.answers)
        learner = snapshot.learner(lease, device, reading=[*(lesson.old if lesson.previous else ()), *new])
        return _learn(lease, learner, replace(lesson, new=new))

    outcome, faults = setting_aside.learn(lease, lesson.new, attempt, trained=snapshot.base is not None)
    if outcome is None:
        idle = _nothing("update", "No batch and no label was pending.")
        outcome = idle if snapshot.base else _fit(lease, device, snapshot, [], lesson.answers)
    _commit(lease, snapshot, replace(outcome, faults=faults))


def _learn(lease: Lease, learner: GMAT, lesson: Lesson) -> Outcome:
    """Prototypes' labels come first: they were said of what the prototypes held until now."""
    whole = _report(learner.label_prototypes(lesson.whole)) if lesson.whole else Report(kind="teach")
    reports = []
    middle = 0.0 if not lesson.new else 0.7 if lesson.previous else 1.0
    if lesson.new:
        with warnings.catch_warnings(action="ignore", category=HeldWarning):  # the version is held instead
            data = Stored(lease, lesson.new, lesson.answers.labels)
            reports.append(_report(learner.partial_fit(data, progress=lease.progress(0, middle))))
    if lesson.previous:
        learner.teach(
            Stored(lease, [*lesson.old, *lesson.new], lesson.answers.labels),
            previous={str(place): label for place, label in lesson.previous.items()},
            irrelevant=as_ids(lesson.answers.irrelevant),
            kept=as_ids(lesson.answers.kept),
            progress=lease.progress(middle, 1),
        )
        reports.append(_report(learner))
    report = reduce(Report.followed_by, reports or [whole])
    told = list(dict.fromkeys(whole.warnings + report.warnings))
    return Outcome(
        report=report.model_copy(update={"kind": "update", "warnings": told}),
        learner=learner,
        learned=lesson.new,
        last_label=lesson.last_label,
        labels=lesson.labels,
        passed_over=lesson.passed_over,
    )


def grow(lease: Lease, device: str) -> None:
    snapshot, stock, last_label = lease.read(lambda session: _as_learned(session, lease))
    learner = snapshot.learner(lease, device, reading=stock.learned)
    data = Stored(lease, stock.learned, stock.answers.labels) if stock.learned else None
    report = _report(learner.grow(data, **lease.job.params, progress=lease.progress()))
    _commit(
        lease,
        snapshot,
        Outcome(report=report, learner=learner if report.added else None, last_label=last_label),
    )


def merge(lease: Lease, device: str) -> None:
    """If one of them has a pending label, the pending labels are learned first, while it is still apart."""
    ids = lease.job.params["prototypes"]
    snapshot, _, last_label = lease.read(lambda session: _as_learned(session, lease))
    if lease.read(lambda session: whole_labels.pending(session, snapshot.model)).keys().isdisjoint(ids):
        learner = snapshot.learner(lease, device)
        taught = Outcome(report=Report(kind="teach"), learner=learner, last_label=last_label)
    else:
        whole = whole_labels.overrule(lease, device)
        lesson = replace(lease.read(lambda session: _lesson(session, lease, whole)), new=[])
        snapshot, learner = lesson.snapshot, lesson.snapshot.learner(lease, device)
        taught = _learn(lease, learner, lesson)
    report = _report(learner.merge(ids)).model_copy(update={"warnings": taught.report.warnings})
    _commit(lease, snapshot, replace(taught, report=report))


def _fit(
    lease: Lease, device: str, snapshot: Snapshot, stored: list[BatchRow], answers: labels.Answers
) -> Outcome:
    if not stored:
        return _nothing("train", "The model has no stored batch to learn from.")
    data = Stored(lease, stored, answers.labels)
    learner = snapshot.learner(lease, device, reading=stored, fresh=True).fit(data, progress=lease.progress())
    learned = {batch.id for batch in stored}
    return Outcome(
        report=_report(learner),
        learner=learner,
        afresh=True,
        learned=stored,
        last_label=snapshot.model.last_label,
        labels=sum(place.batch_id in learned for place in answers.labels),
        successors=_trace(lease, device, snapshot, learner, data, sum(batch.rows for batch in stored)),
    )


def _trace(
    lease: Lease, device: str, snapshot: Snapshot, new: GMAT, data: Stored, rows: int
) -> dict[int, list[int]]:
    """For each id that training from nothing retires, the new prototypes that took its samples."""
    if snapshot.base is None:
        return {}
    try:
        old = snapshot.learner(lease, device)
    except GmatError:  # training afresh is a way out of a corrupt version
        return {}
    step = max(1, rows // TRACED_ROWS)
    probe = Samples.concat([chunk.take(slice(None, None, step)) for chunk in data])
    return old.successors_in(new, probe)


def _as_learned(session: Session, lease: Lease) -> tuple[Snapshot, Stock, int]:
    """With the labels that the active version knows. Later changes stay pending."""
    snapshot = Snapshot.take(session, lease)
    last_label = versions.get(session, snapshot.model).last_label
    return snapshot, Stock.take(session, snapshot.model, up_to=last_label), last_label


def _lesson(session: Session, lease: Lease, whole: dict[int, labels.Said]) -> Lesson:
    """`whole` has the pending labels of prototypes, as they were when their samples were overruled."""
    snapshot = Snapshot.take(session, lease)
    model, base, only = snapshot.model, snapshot.base, lease.job.params.get("batches")
    new = batches.named(session, model, only) if only else batches.find(session, model, batches.PENDING)
    if base is None or only or base.last_label == model.last_label:
        last_label = base.last_label if base else model.last_label
        unlearned = select(BatchRow.id).where(BatchRow.model_id == model.id, batches.PENDING)
        answers = labels.answers(session, model, LabelChangeRow.batch_id.in_(unlearned), up_to=last_label)
        return Lesson(snapshot=snapshot, new=new, answers=answers, last_label=last_label)

    if whole_labels.pending(session, model) != whole:
        raise StaleError
    stock, known = Stock.take(session, model), labels.answers(session, model, up_to=base.last_label)
    pending = session.scalars(labels.pending(session, model)).all()
    learned = {batch.id for batch in stock.learned}
    # A prototype's label teaches its samples theirs, unless a rollback has taken the prototype away.
    present = set(prototypes.current_ids(base))
    own = [change for change in pending if change.prototype not in present]
    changed = [Place(c.batch_id, c.row) for c in own if c.batch_id in learned and c.row is not None]
    previous: dict[Place, str | None] = {}
    for places, found in samples.fetch(session, changed):
        previous.update(zip(places, labels.current(found.labels, places, known.labels), strict=True))
    return Lesson(
        snapshot=snapshot,
        new=new,
        answers=stock.answers,
        last_label=model.last_label,
        old=stock.learned,
        previous=previous,
        whole={prototype: word.label for prototype, word in whole.items()},
        labels=labels.count_pending(session, model),
        passed_over=batches.find(
            session, model, BatchRow.excluded.is_(True), BatchRow.learned_at.is_not(None)
        ),
    )


def _report(learner: GMAT) -> Report:
    assert learner.report is not None
    return learner.report


def _nothing(kind: Literal["train", "update"], why: str) -> Outcome:
    return Outcome(report=Report(kind=kind, warnings=[why]))


def _commit(lease: Lease, snapshot: Snapshot, outcome: Outcome) -> None:
    """The version, its prototypes, its activation and the job's end, in one transaction."""
    draft = outcome.learner and versions.draft(outcome.learner, "train" if outcome.afresh else lease.job.kind)
    groups = outcome.learner and seek(lease, snapshot.model, outcome.learner, outcome.report, outcome.learned)

    def store(session: Session, model: ModelRow, job: JobRow) -> None:
        report = outcome.report.model_dump(mode="json")
        report["warnings"][:0] = setting_aside.set_aside(session, model, job, outcome.faults)
        learned = [batch.id for batch in outcome.learned]
        if draft and groups:
            version, data = draft
            snapshot.require_usable(session, outcome.learned)
            late = labels.for_prototypes(session, model, after=outcome.last_label)
            if job.kind == "merge" and not late.keys().isdisjoint(outcome.report.retired):
                raise StaleError
            report["held_reason"] = version.held_reason = _held_reason(session, model, job, snapshot, outcome)
            version.parent = None if outcome.afresh else snapshot.model.active_version
            version.job_id, version.report = job.id, dict(report)
            version.batches, version.last_label = learned, outcome.last_label
            version.routine = _is_routine(version, job, outcome)
            emerging.put(session, model, groups)
            versions.add(session, model, version, data, actor=f"job {job.id}")
            if version.routine:
                thinning.thin(session, model)
            if snapshot.base and outcome.passed_over:
                labels.postpone(session, model, outcome.passed_over, after=snapshot.base.last_label)
            known = prototypes.rows(session, model) if outcome.successors else {}
            for prototype, successors in outcome.successors.items():
                # Added to those of any other `train` from the same version. Each version knows only its own.
                known[prototype].successors = sorted({*(known[prototype].successors or ()), *successors})
            if snapshot.base:
                lineage.note_predecessors(session, model, snapshot.base.number, version)
                if lost := names.pass_on(session, model, snapshot.base.number, version):
                    report["warnings"] = report["warnings"] + lost
                    version.report = dict(report)
            job.version, job.activated = version.number, version.held_reason is None
        job.cycles = report.pop("cycles")
        job.result = report | {"batches": learned, "labels": outcome.labels}
        jobs.finish(job, JobStatus.SUCCEEDED)

    lease.write(store)


def _is_routine(version: VersionRow, job: JobRow, outcome: Outcome) -> bool:
    """An update that passed, unless a person asked for it to teach labels."""
    return version.kind == "update" and not version.held_reason and (job.automatic or not outcome.labels)


def _held_reason(
    session: Session, model: ModelRow, job: JobRow, snapshot: Snapshot, outcome: Outcome
) -> str | None:
    reasons = [outcome.report.held_reason]
    if model.active_version != snapshot.model.active_version:
        reasons.append(f"Version {model.active_version} was made the active one while the job ran.")
    elif (
        outcome.afresh
        and not job.params.get("replace")
        and (lost := prototypes.lost_by_training(session, model))
    ):
        reasons.append(f"Since the job was submitted, the model has gained what this would lose: {lost}.")
    return " ".join(filter(None, reasons)) or None

"""What a job did and what a model holds, in words."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from gmat.errors import GmatError
from gmat_app.cli.output import Format, counted, remark, say, show
from gmat_app.cli.profiles import contrast, typical

if TYPE_CHECKING:
    from gmat.client import Client
    from gmat.client.replies import Job
    from gmat.records import Report

_WEAKEST_SHOWN = 3
_NO_VERSION = {
    "train": "It found no stored samples",
    "update": "It found nothing pending",
    "grow": "It found no split that the samples support",
}


def followed(client: "Client", job: "Job") -> "Job":
    try:
        return client.wait(job)
    except KeyboardInterrupt:
        remark(
            f"The job goes on. Follow it with `gmat wait {job.id}`, or stop it with `gmat cancel {job.id}`."
        )
        raise


def scoring_summary(job: "Job") -> str:
    found = job.result or {}
    samples = counted(found["rows"], "sample")
    return f"Version {found['based_on']} flags {found['novel']:,} of {samples} as novel."


def finish(client: "Client", job: "Job", wait: bool = True) -> None:
    """Follow a job and print its outcome. A held version is an error, as the model answers as before."""
    if not wait:
        say(job.id)
        return
    job = followed(client, job)
    if job.kind == "scoring":
        say(f"{scoring_summary(job)} Fetch them with `gmat scorings {job.model} {job.id} --output FILE`.")
        return
    if job.version is None or (report := job.report) is None:
        cause = _NO_VERSION.get(job.kind, f"The {job.kind} job succeeded")
        say(" ".join([f"{cause}, and changed nothing.", *(job.result or {}).get("warnings", [])]))
        return
    say(f"Version {job.version} of {job.model} is {'active' if job.activated else 'held'}.")
    print_report(job.model, report)
    print_additions(client, job.model, job.version, report)
    if not job.activated:
        reason = client.version(job.model, job.version).held_reason or ""
        raise GmatError(
            f"Version {job.version} is held: {reason.rstrip('.')}. "
            f"`gmat activate {job.model} {job.version}` serves it anyway, "
            f"and `gmat prune {job.model} {job.version}` turns it down."
        )
    say()
    print_prototypes(client, job.model, None, "table")


def print_report(model: str, report: "Report") -> None:
    rows = f" from {counted(report.rows, 'row')}" if report.rows else ""
    say(f"It has {counted(report.prototypes, 'prototype')}, and learned{rows} in {report.seconds:.1f} s.")
    if report.kind != "train":
        for verb, ids in (("Added", report.added), ("Moved", report.moved), ("Retired", report.retired)):
            if ids:
                say(f"{verb}: {_listed(ids)}.")
    if report.retained is not None:
        weakest = sorted(report.retention, key=lambda kept: kept.retained)[:_WEAKEST_SHOWN]
        losses = [f"{kept.prototype} keeps {kept.retained:.0%}" for kept in weakest if kept.retained < 0.95]
        say(
            f"Old samples that keep their prototype: {report.retained:.1%}"
            + f" ({_listed(losses)})" * bool(losses)
            + "."
        )
    if report.outliers:
        say(f"Left unlearned as scattered outliers: {counted(report.outliers, 'row')}.")
    if report.remembered:
        waiting = f", {report.waiting:,} of them waiting for company" * bool(report.waiting)
        say(f"It remembers {counted(report.remembered, 'row')}{waiting}.")
    for ids in report.suggested_merges:
        command = " ".join(["gmat merge", model, *map(str, ids)])
        say(f"Prototypes {_listed(ids)} look like one kind. To join them: {command}")
    for warning in report.warnings:
        say(f"Warning: {warning}")


def print_additions(client: "Client", model: str, version: int, report: "Report") -> None:
    """What an update's new prototypes hold, so that a new kind can be told from a corrupt batch."""
    if report.kind != "update" or not report.added or not _has_profiles(client, model):
        return
    prototypes = client.prototypes(model, version=version, profiles=True)
    old = [prototype for prototype in prototypes if prototype.id not in report.added]
    for new in prototypes:
        if new.id in report.added and (words := contrast(new, old)):
            say(f"New prototype {new.id}, of {counted(new.support, 'sample')}: {words}")


def print_prototypes(client: "Client", model: str, version: int | None, form: Format | None) -> None:
    described = _has_profiles(client, model)
    prototypes = client.prototypes(model, version=version, profiles=described)
    columns = ["id", "name", "support", "label", "parent", "created_in", *["typical"] * described]
    columns += ["suggested_name"] * any(prototype.suggested_name for prototype in prototypes)
    rows = [
        prototype.model_dump() | {"typical": words}
        for prototype, words in zip(prototypes, typical(prototypes), strict=True)
    ]
    show(rows, columns, form)


def _has_profiles(client: "Client", model: str) -> bool:
    return (client.model(model).input or {}).get("kind") in ("text", "table")


def _listed(items: Iterable[Any]) -> str:
    return ", ".join(map(str, items))

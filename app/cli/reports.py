"""What a job did and what a model holds, in words."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from app.cli.output import Format, counted, in_words, remark, say, show
from gmat.errors import GmatError

if TYPE_CHECKING:
    from gmat.client import Client
    from gmat.client.replies import Job, Prototype
    from gmat.records import Report

_FIELDS_SHOWN = 4
_WEAKEST_SHOWN = 3
_NO_VERSION = {
    "train": "It found no stored samples",
    "update": "It found nothing pending",
    "grow": "It found no split that the samples support",
}


def finish(client: "Client", job: "Job", wait: bool = True) -> None:
    """Follow a job and print its outcome. A held version is an error, as the model answers as before."""
    if not wait:
        say(job.id)
        return
    try:
        job = client.wait(job)
    except KeyboardInterrupt:
        remark(
            f"The job goes on. Follow it with `gmat wait {job.id}`, or stop it with `gmat cancel {job.id}`."
        )
        raise
    if (report := job.report) is None:
        cause = _NO_VERSION.get(job.kind, f"The {job.kind} job succeeded")
        say(" ".join([f"{cause}, and changed nothing.", *(job.result or {}).get("warnings", [])]))
        return
    say(f"Version {job.version} of {job.model} is {'active' if job.activated else 'held'}.")
    print_report(report)
    if not job.activated:
        reason = client.version(job.model, job.version).held_reason or ""
        raise GmatError(
            f"Version {job.version} is held: {reason.rstrip('.')}. "
            f"To serve it anyway: gmat activate {job.model} {job.version}"
        )
    say()
    print_prototypes(client, job.model, None, "table")


def print_report(report: "Report") -> None:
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
    for warning in report.warnings:
        say(f"Warning: {warning}")


def print_prototypes(client: "Client", model: str, version: int | None, form: Format | None) -> None:
    described = (client.model(model).input or {}).get("kind") in ("text", "table")
    prototypes = client.prototypes(model, version=version, profiles=described)
    columns = ["id", "name", "support", "label", "parent", "created_in", *["typical"] * described]
    rows = [prototype.model_dump() | {"typical": _typical(prototype)} for prototype in prototypes]
    show(rows, columns, form)


def _typical(prototype: "Prototype") -> str | None:
    if prototype.words:
        return _listed(prototype.words)
    if not isinstance(prototype.mean, dict):
        return None
    fields = [f"{name} {in_words(value)}" for name, value in prototype.mean.items()]
    return _listed(fields[:_FIELDS_SHOWN] + ["..."] * (len(fields) > _FIELDS_SHOWN))


def _listed(items: Iterable[Any]) -> str:
    return ", ".join(map(str, items))

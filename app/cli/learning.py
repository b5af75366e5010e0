"""The commands that store samples and start jobs."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Annotated

import typer

from gmat.errors import GmatError
from gmat_app.cli.columns import print_columns
from gmat_app.cli.files import Data, reads_files
from gmat_app.cli.labels import print_losses
from gmat_app.cli.options import Changes, FormatOption, ModelName, Wait, changes_model, remote
from gmat_app.cli.output import counted, remark, say, show
from gmat_app.cli.profiles import time_and_meta
from gmat_app.cli.reports import finish

if TYPE_CHECKING:
    from gmat.client import Client

commands = typer.Typer()

JobId = Annotated[str, typer.Argument(metavar="JOB", help="The job's id.")]
SkipStored = Annotated[
    bool, typer.Option("--skip-stored-ids", help="Leave out the rows whose ids the model has already.")
]


@commands.command()
@remote
@changes_model
@reads_files
def learn(
    client: "Client",
    model: ModelName,
    data: Data,
    changes: Changes,
    skip: SkipStored = False,
    wait: Wait = True,
) -> None:
    """Learn files, and print the prototypes.

    Creates the model if there is none, uploads all of the files or none, and trains or updates.
    """
    _store(client, model, data, changes, skip)
    try:
        job = client.update(model, wait=False)
    except GmatError as error:
        error.add_note(f"The samples are stored: `gmat update {model}` learns them.")
        raise
    finish(client, job, wait)


@commands.command()
@remote
@changes_model
@reads_files
def upload(
    client: "Client", model: ModelName, data: Data, changes: Changes, skip: SkipStored = False
) -> None:
    """Store files for the next update."""
    for batch in _store(client, model, data, changes, skip):
        say(batch)


@commands.command()
@remote
@changes_model
@reads_files
def preview(
    client: "Client", model: ModelName, data: Data, changes: Changes, form: FormatOption = None
) -> None:
    """Show how a file would be read, and store no samples.

    Creates the model if there is none. What the options change in it stays for `learn`.
    """
    if data.set_aside:
        raise typer.BadParameter("a preview takes the file as it is.", param_hint="--set-aside")
    with client.ensured(model), _configured(client, model, data, changes):
        seen = client.preview(model, data.files, **data.options)
    spec = seen.input or {}
    remark(
        f"{counted(seen.rows, 'sample')} of the kind {spec.get('kind')}, {seen.labelled:,} of them labelled."
    )
    if seen.times[0] or seen.meta[0]:
        remark(f"The first sample: {time_and_meta(seen.times[0], seen.meta[0])}.")
    for note in seen.notes:
        remark(f"Note: {note}")
    if spec.get("columns"):
        print_columns(spec["columns"], form)


@contextmanager
def _configured(client: "Client", model: str, data: Data, changes: Changes) -> Iterator[None]:
    """An input that the file is refused under doesn't stay, or the next command would fail too."""
    if changes.named:
        _check_named(client, model, data, changes.named)
    before = client.model(model) if changes.input else None
    if changes.settings or changes.input:
        client.configure(model, settings=changes.settings, input=changes.input)
    try:
        yield
    except GmatError:
        if before and not before.is_settled:
            with suppress(GmatError):
                spec = before.input_spec
                client.configure(model, input=spec.model_dump(mode="json") if spec else {})
        raise


def _store(client: "Client", model: str, data: Data, changes: Changes, skip: bool) -> list[str]:
    with client.ensured(model), _configured(client, model, data, changes):
        stored = client.upload(
            model, data.files, skip_stored_ids=skip, set_aside=data.set_aside, **data.options
        )
        if not stored and not client.model(model).is_settled:
            raise GmatError(f"There are no samples, and {model} has none yet.", code="empty")
    rows, labelled = sum(batch.rows for batch in stored), sum(batch.labelled for batch in stored)
    remark(f"Stored {counted(rows, 'sample')} in {model}, {labelled:,} of them labelled.")
    if stored.skipped:
        remark(f"Skipped {counted(stored.skipped, 'row')} whose id was stored already.")
    for note in stored.notes:
        remark(f"Note: {note}")
    for warning in stored.warnings:
        remark(f"Warning: {warning}")
    data.write_bad_rows()
    return [batch.id for batch in stored]


def _check_named(client: "Client", model: str, data: Data, names: list[str]) -> None:
    """A mistyped name would let the real column be learned. One that earlier files had may be absent."""
    from gmat.inputs import column_key

    known = client.model(model)
    spec = known.input_spec
    settled = spec.columns or () if spec and known.is_settled else ()
    keys = {column_key(column.name) for column in settled}
    data.require_columns([name for name in names if column_key(name) not in keys], spec)


@commands.command()
@remote
def update(client: "Client", model: ModelName, wait: Wait = True) -> None:
    """Learn the pending batches and labels."""
    finish(client, client.update(model, wait=False), wait)


@commands.command()
@remote
def train(
    client: "Client",
    model: ModelName,
    replace: Annotated[
        bool, typer.Option("--replace", help="Even if names or erased batches are lost.")
    ] = False,
    wait: Wait = True,
) -> None:
    """Learn the stored batches from nothing."""
    if replace:  # without it, the service refuses and says the same
        print_losses(client.losses(model, "train"))
    finish(client, client.train(model, replace=replace, wait=False), wait)


@commands.command()
@remote
def grow(
    client: "Client",
    model: ModelName,
    prototype: Annotated[int | None, typer.Option(help="Split only this one.")] = None,
    max_splits: Annotated[int | None, typer.Option(min=1, help="Stop after this many.")] = None,
    wait: Wait = True,
) -> None:
    """Split prototypes into finer ones."""
    finish(client, client.grow(model, prototype=prototype, max_splits=max_splits, wait=False), wait)


@commands.command()
@remote
def merge(
    client: "Client",
    model: ModelName,
    prototypes: Annotated[list[int], typer.Argument(metavar="ID...", help="Two or more prototypes.")],
    wait: Wait = True,
) -> None:
    """Join prototypes into one."""
    if len(set(prototypes)) < 2:
        raise typer.BadParameter("name two or more prototypes.", param_hint="ID")
    print_losses(client.losses(model, "merge", prototypes=prototypes))
    finish(client, client.merge(model, prototypes, wait=False), wait)


@commands.command()
@remote
def jobs(
    client: "Client",
    model: Annotated[str | None, typer.Argument(metavar="[MODEL]", help="Only this model's.")] = None,
    limit: Annotated[int, typer.Option(min=1, help="The most to list.")] = 20,
    form: FormatOption = None,
) -> None:
    """List jobs, newest first."""
    rows = [job.model_dump() for job in client.jobs(model, limit=limit)]
    show(
        rows,
        ["id", "model", "kind", "status", "progress", "version", "activated", "created_at", "error"],
        form,
    )


@commands.command()
@remote
def wait(client: "Client", job: JobId) -> None:
    """Follow a job to its end."""
    finish(client, client.job(job))


@commands.command()
@remote
def cancel(client: "Client", job: JobId) -> None:
    """Stop a job."""
    say(f"Job {job} is {client.cancel(job).status}.")

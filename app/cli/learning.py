"""The commands that store samples and start jobs."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from gmat.errors import GmatError
from gmat_app.cli.options import DataFile, FormatOption, ModelName, Wait, changes_model, reads_file, remote
from gmat_app.cli.output import counted, remark, say, show
from gmat_app.cli.reports import finish

if TYPE_CHECKING:
    from gmat.client import Client

commands = typer.Typer()

JobId = Annotated[str, typer.Argument(metavar="JOB", help="The job's id.")]


@commands.command()
@remote
@changes_model
@reads_file
def learn(
    client: "Client", model: ModelName, file: DataFile, changes: dict[str, Any], wait: Wait = True
) -> None:
    """Learn a file, and print the prototypes.

    Creates the model if there is none, uploads the file, and trains or updates.
    """
    _store(client, model, file, changes)
    try:
        job = client.update(model, wait=False)
    except GmatError as error:
        error.add_note(f"The samples are stored: `gmat update {model}` learns them.")
        raise
    finish(client, job, wait)


@commands.command()
@remote
@changes_model
@reads_file
def upload(client: "Client", model: ModelName, file: DataFile, changes: dict[str, Any]) -> None:
    """Store a file for the next update."""
    for batch in _store(client, model, file, changes):
        say(batch)


def _store(client: "Client", model: str, file: DataFile, changes: dict[str, Any]) -> list[str]:
    with client.ensured(model):
        if any(changes.values()):
            client.configure(model, **changes)
        batches = client.upload(model, file.path, **file.options)
    rows, labelled = sum(batch.rows for batch in batches), sum(batch.labelled for batch in batches)
    remark(f"Stored {counted(rows, 'sample')} in {model}, {labelled:,} of them labelled.")
    for note in dict.fromkeys(note for batch in batches for note in batch.notes):
        remark(f"Note: {note}")
    return [batch.id for batch in batches]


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

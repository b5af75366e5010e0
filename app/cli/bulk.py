"""The commands that score a large file, or the stored batches, as a job."""

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gmat_app.cli.files import READING
from gmat_app.cli.options import Command, FormatOption, ModelName, VersionOption, Wait, remote, with_options
from gmat_app.cli.output import remark, say, show
from gmat_app.cli.pipes import PipeFormat, is_pipe, spooled
from gmat_app.cli.reports import followed, scoring_summary
from gmat_app.cli.scoring import Keep, KeepAll, Rate
from gmat_app.cli.sheets import require_writable

if TYPE_CHECKING:
    from gmat.client import Client

commands = typer.Typer()

Output = Annotated[
    Path | None,
    typer.Option("--output", "-o", dir_okay=False, help="Write this file: CSV, or Parquet by its name."),
]


def _reads_a_file(command: Command) -> Command:
    def run(**arguments: Any) -> None:
        options = {name: arguments.pop(name) for name in READING}
        command(options=options, **arguments)

    return with_options(run, command, "options", READING)


@commands.command()
@remote
@_reads_a_file
def score(
    client: "Client",
    options: Any,
    model: ModelName,
    file: Annotated[
        Path | None,
        typer.Argument(metavar="[FILE]", exists=True, allow_dash=True, help="By default the stored batches."),
    ] = None,
    batches: Annotated[
        list[str] | None, typer.Option("--batch", help="Only this stored batch. Repeat it for more.")
    ] = None,
    false_alarm_rate: Rate = None,
    keep: Keep = None,
    keep_all: KeepAll = False,
    version: VersionOption = None,
    output: Output = None,
    stdin_format: Annotated[PipeFormat | None, typer.Option(help="Of text on standard input.")] = None,
    wait: Wait = True,
) -> None:
    """Have the workers score a large file, or the stored batches, as a job."""
    if output and not wait:
        raise typer.BadParameter("fetch the result later, with `gmat scorings`.", param_hint="--output")
    _check(output)
    if output and file and output.exists() and file.exists() and output.samefile(file):
        raise typer.BadParameter("that is the file being scored. Choose another.", param_hint="--output")
    terms: Any = {
        "version": version,
        "false_alarm_rate": false_alarm_rate,
        "keep": keep,
        "keep_all": keep_all,
    }
    piped = file and is_pipe(file)
    with spooled(file, stdin_format, client, model, options) if file and piped else nullcontext(file) as path:
        job = client.score(model, path, batches=batches or None, wait=False, **terms, **options)
    if wait:
        _save(client, model, job.id, output)
    else:
        say(job.id)


@commands.command()
@remote
def scorings(
    client: "Client",
    model: ModelName,
    job: Annotated[str | None, typer.Argument(metavar="[JOB]", help="Fetch this one's result.")] = None,
    output: Output = None,
    delete: Annotated[bool, typer.Option("--delete", help="Cancel it, and erase its result.")] = False,
    form: FormatOption = None,
) -> None:
    """List a model's scoring jobs, or fetch or delete the result of one."""
    if job is None and (output or delete):
        raise typer.BadParameter("name the job.", param_hint="--output" if output else "--delete")
    if job is None:
        rows = (dict(each) | (each.result or {}) for each in client.scorings(model))
        show(rows, ["id", "status", "progress", "rows", "novel", "expires_at", "source", "filename"], form)
        return
    if form not in (None, "csv"):
        raise typer.BadParameter("a result is CSV, or Parquet by its file's name.", param_hint="--format")
    if output or not delete:
        _check(output)
        _save(client, model, job, output)
    if delete:
        client.delete_scoring(model, job)
        remark(f"Deleted the scoring {job}.")


def _check(output: Path | None) -> None:
    require_writable(output, "--output")
    if output and output.suffix.lower() in (".json", ".xlsx"):
        raise typer.BadParameter(
            "a job writes CSV or Parquet. `gmat assign` writes others.", param_hint="--output"
        )


def _save(client: "Client", model: str, job_id: str, output: Path | None) -> None:
    job = followed(client, client.job(job_id))
    if output is None and sys.stdout.isatty():  # which would obey what a text holds
        remark(f"Fetch the result with `gmat scorings {model} {job.id} --output FILE`.")
    else:
        client.save_scoring(model, job.id, output or sys.stdout.buffer)
    for note in (job.result or {}).get("notes", ()):
        remark(f"Note: {note}")
    remark(scoring_summary(job))

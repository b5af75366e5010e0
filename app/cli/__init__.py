"""The `gmat` command. Each command imports what it needs when it runs, so that `--help` is quick."""

import sys
from collections.abc import Sequence
from importlib.metadata import version
from typing import Annotated

import typer

from gmat.errors import GmatError
from gmat_app.cli import (
    activity,
    bulk,
    events,
    keys,
    labelling,
    labels,
    learning,
    models,
    processes,
    scoring,
    signals,
    versions,
    webhooks,
)
from gmat_app.cli.output import remark, say

cli = typer.Typer(
    help="Learn what kinds of data a stream holds, and say when a sample is new.",
    add_completion=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for module in (
    processes,
    learning,
    scoring,
    bulk,
    activity,
    signals,
    labelling,
    labels,
    models,
    versions,
    events,
):
    cli.add_typer(module.commands)
cli.add_typer(keys.commands, name="keys")
cli.add_typer(webhooks.commands, name="webhooks")


def _show_version(wanted: bool) -> None:
    if wanted:
        say(version("gmat-service"))
        raise typer.Exit


@cli.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show gmat's version.")
    ] = False,
) -> None: ...


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status. What a user can mend is reported in one line."""
    words = list(sys.argv[1:] if arguments is None else arguments)
    try:
        return typer.main.get_command(cli).main(words or ["--help"], "gmat", standalone_mode=False) or 0
    except typer.TyperException as error:
        message, status = f"{error.format_message().rstrip('.')}. See --help.", error.exit_code
    except typer.Abort:
        message, status = "Stopped.", 1
    except (GmatError, OSError) as error:
        message, status = " ".join([str(error), *getattr(error, "__notes__", [])]), 1
    remark(" ".join(["Error:", *message.split()]))
    return status

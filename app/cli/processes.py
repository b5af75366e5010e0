"""The commands that run the service itself."""

import os
import sys
from functools import partial
from typing import Annotated

import typer

from gmat_app.cli.options import DataDir
from gmat_app.cli.output import say

commands = typer.Typer()


@commands.command()
def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port to listen on.")] = 8000,
    data_dir: DataDir = None,
    workers: Annotated[int, typer.Option(min=1, max=256, help="Processes that answer requests.")] = 1,
    demo: Annotated[bool, typer.Option("--demo", help="Teach two example models first.")] = False,
) -> None:
    """Run the service and its console."""
    if demo:  # its story is not to drown in the log
        os.environ.setdefault("GMAT_ACCESS_LOG", "false")
        os.environ.setdefault("GMAT_LOG_LEVEL", "warning")

    from gmat_app import server
    from gmat_app.cli.demo import run_demo
    from gmat_app.settings import ServiceSettings

    settings = ServiceSettings.load(data_dir=data_dir)
    server.serve(
        settings,
        host=host,
        port=port,
        workers=workers,
        on_ready=partial(run_demo, settings) if demo else None,
    )


@commands.command()
def worker(
    device: Annotated[str | None, typer.Option(help="auto, cpu, cuda or cuda:N. By default auto.")] = None,
    queue: Annotated[list[str] | None, typer.Option(help="default or gpu. Repeat it for both.")] = None,
    concurrency: Annotated[int | None, typer.Option(min=1, help="Jobs at once.")] = None,
    data_dir: DataDir = None,
    check: Annotated[
        bool, typer.Option("--check", help="Only say whether this host's worker takes jobs.")
    ] = False,
) -> None:
    """Run jobs: with Celery if GMAT_BROKER_URL is set."""
    from gmat_app.settings import ServiceSettings

    settings = ServiceSettings.load(data_dir=data_dir, device=device)
    arguments = [sys.executable, "-P", "-m", "gmat_worker", *(f"--queue={name}" for name in queue or ())]
    arguments += [f"--concurrency={concurrency}"] * bool(concurrency) + ["--check"] * check
    os.execve(sys.executable, arguments, os.environ | settings.environment())


@commands.command()
def migrate(data_dir: DataDir = None) -> None:
    """Bring the database up to this release."""
    from gmat_app.settings import ServiceSettings
    from gmat_app.store import schema

    schema.migrate(ServiceSettings.load(data_dir=data_dir))
    say("The database is up to date.")

"""The commands that run the service itself."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

commands = typer.Typer()

DataDir = Annotated[
    Path | None, typer.Option(help="Holds the SQLite database and the admin key.  [default: gmat-data]")
]


@commands.command()
def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port to listen on.")] = 8000,
    data_dir: DataDir = None,
    workers: Annotated[int, typer.Option(min=1, max=256, help="Processes that answer requests.")] = 1,
) -> None:
    """Run the service and its console."""
    from app import server

    server.serve(host=host, port=port, data_dir=data_dir, workers=workers)


@commands.command()
def worker(device: Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N.")] = "auto") -> None:
    """Run a Celery worker, which learns."""
    os.execv(sys.executable, [sys.executable, "-m", "worker", "--device", device])


@commands.command()
def migrate(data_dir: DataDir = None) -> None:
    """Bring the database up to this release."""
    from app import server

    server.migrate(data_dir)

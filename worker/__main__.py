"""`python -m gmat_worker`, which `gmat worker` and `gmat serve` start."""

import argparse
import os
import signal
import sys
import threading
from contextlib import closing
from typing import get_args

from gmat.errors import GmatError
from gmat_app import logs
from gmat_app.settings import ServiceSettings
from gmat_app.startup import importing, keep_freed_memory
from gmat_app.store import workers
from gmat_app.store.database import Database, storage_error
from gmat_app.store.policy import Queue
from gmat_app.store.schema import migrate

KEPT_BYTES = 128 * 2**20  # of freed memory, which holds a shard's buffers


def main() -> None:
    parser = argparse.ArgumentParser(prog="gmat worker", description="Runs the jobs that learn.")
    parser.add_argument("--device", help="auto, cpu, cuda or cuda:N")
    parser.add_argument(
        "--queue", action="append", choices=get_args(Queue), help="default: all that the device suits"
    )
    parser.add_argument("--concurrency", type=int, default=1, help="jobs at once, with Celery")
    parser.add_argument("--check", action="store_true", help="exit with 0 if this host's worker takes jobs")
    parser.add_argument("--embedded", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    try:
        settings = ServiceSettings.load(device=options.device)
        (_check if options.check else _work)(settings, options)
    except Exception as error:
        if not isinstance(known := storage_error(error) or error, GmatError):
            raise
        sys.exit(f"Error: {known}")


def _check(settings: ServiceSettings, _options: argparse.Namespace) -> None:
    with closing(Database(settings)) as db, db.read() as session:
        if not any(worker.name.startswith(workers.name_of("")) for worker in workers.alive(session)):
            raise GmatError("No worker on this host takes jobs. Is one running, and can it reach Redis?")


def _work(settings: ServiceSettings, options: argparse.Namespace) -> None:
    if options.concurrency < 1 or (options.concurrency > 1 and not settings.broker_url):
        raise GmatError(
            "--concurrency must be 1, or more with GMAT_BROKER_URL. Without it, start more workers."
        )
    logs.configure(settings.log_level)
    if options.embedded:
        os.nice(settings.worker_niceness)  # before any thread starts, since each has its own priority
        threading.Thread(target=_stop_with_the_server, daemon=True).start()
    else:
        migrate(settings)

    keep_freed_memory(KEPT_BYTES)
    with importing():
        from gmat_worker import devices  # brings in torch

    device = devices.resolve(settings.device)
    os.environ.setdefault("GMAT_BACKBONE_DEVICE", device)  # where the pretrained models run
    threads = devices.default_threads(processes=options.concurrency, beside_api=options.embedded)
    devices.cap_threads(settings.worker_threads or threads)
    queues = options.queue or (
        ["default"] if device == "cpu" and not options.embedded else list(get_args(Queue))
    )
    if settings.broker_url:
        with importing():
            from gmat_worker import celery_app

        celery_app.work(settings, queues, device, options.concurrency)
    else:
        with importing():
            from gmat_worker import polling

        polling.work(settings, queues, device)


def _stop_with_the_server() -> None:
    os.read(sys.stdin.fileno(), 1)  # returns when the server's end of the pipe closes
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    main()

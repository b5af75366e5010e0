"""Two API replicas, two Celery workers, PostgreSQL and Redis, as processes on loopback that can be killed."""

import multiprocessing
import os
import signal
import sys
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import httpx
import psycopg

from gmat_app.settings import ServiceSettings
from gmat_app.store.workers import name_of
from tests.harness.api import eventually
from tests.harness.processes import ADMIN_KEY, Postgres, Redis, free_port

SHARD_ROWS = 50  # so that a small scoring has several shards
# Replicas and workers are forked from a process that has imported these, which saves seconds at each start.
FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(
    [
        __name__,
        "celery.apps.worker",
        "celery.concurrency.prefork",
        "gmat.model",
        "gmat_app.main",
        "gmat_app.results.files",
        "gmat_app.results.intake",
        "gmat_app.server",
        "gmat_worker.celery_app",
        "sqlalchemy.dialects.postgresql",
    ]
)


class Member:
    """A replica if it has a port, and otherwise a worker. Its children are in its process group."""

    def __init__(self, cluster: "Cluster", name: str, port: int | None = None) -> None:
        self.cluster, self.name, self.port = cluster, name, port
        self.url = f"http://127.0.0.1:{port}"

    def start(self) -> None:
        log = self.cluster.folder / f"{self.name}.log"
        self.process = FORKS.Process(target=_run, args=(self.cluster.environment, log, self.port))
        self.process.start()
        self.worker_name = name_of(str(self.process.pid))
        eventually(self._is_up, f"{self.name} to start")

    def kill(self) -> None:
        if self.process.pid is None:  # its start was interrupted
            return
        self.process.kill()  # which may not have its own group yet
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.join()

    def require_alive(self) -> None:
        if not self.process.is_alive():
            raise RuntimeError(f"{self.name} ended by itself, with status {self.process.exitcode}.")

    def _is_up(self) -> bool:
        self.require_alive()
        if self.port is None:
            return self.worker_name in self.cluster.column("SELECT name FROM workers")
        with suppress(httpx.TransportError):
            return self.cluster.http.get(f"{self.url}/readyz").is_success
        return False


class Cluster:
    def __init__(self, stack: ExitStack, folder: Path) -> None:
        self.folder = folder
        (folder / "postgres").mkdir()
        self.postgres = Postgres(folder / "postgres")
        stack.callback(self.postgres.stop)
        self.redis = Redis(folder)
        stack.callback(self.redis.stop)
        self._database_url = self.postgres.new_database()
        given: dict[str, Any] = {
            "data_dir": folder,
            "database_url": self._database_url,
            "broker_url": self.redis.url,
            "admin_key": ADMIN_KEY,
            "access_log": False,
            "device": "cpu",
            "worker_threads": 1,
            "lease_seconds": 4,
            "max_attempts": 1000,  # a job may be unlucky many times, and none is to fail
            "max_queued_jobs": 10_000,
            "webhook_hosts": "127.0.0.1",
            "webhook_timeout_seconds": 5,
        }
        self.environment = ServiceSettings(**given).environment()
        headers = {"Authorization": f"Bearer {ADMIN_KEY}"}
        self.http = stack.enter_context(httpx.Client(headers=headers, timeout=60, trust_env=False))
        self.replicas = [Member(self, f"api{number}", free_port()) for number in range(2)]
        self.workers = [Member(self, f"worker{number}") for number in range(2)]
        for member in (*self.replicas, *self.workers):
            stack.callback(member.kill)
            member.start()

    def column(self, query: str) -> list[Any]:
        """To time the kills. What is checked comes through the API."""
        with psycopg.connect(self._database_url) as connection:
            return [row[0] for row in connection.execute(query.encode())]

    def restart_postgres(self) -> None:
        def started() -> bool:
            with suppress(AssertionError):  # it refuses to, until the killed one's sessions have ended
                self.postgres.start()
                return True
            return False

        eventually(started, "PostgreSQL to start")


def _run(environment: Mapping[str, str], log: Path, port: int | None) -> None:
    os.setsid()
    os.environ.update(environment)
    with log.open("ab") as file:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(file.fileno(), stream.fileno())
    if port is None:
        from gmat_worker import __main__, pieces

        sys.argv, pieces.ROWS = ["gmat worker"], SHARD_ROWS
        __main__.main()
    else:
        from gmat_app.server import serve

        serve(ServiceSettings(), host="127.0.0.1", port=port)

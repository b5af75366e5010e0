"""Real processes on loopback: the service, its workers, PostgreSQL and Redis."""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NoReturn

import httpx
import psycopg
import pytest
import redis

from tests.harness.api import PATIENCE_SECONDS, Api, eventually

ADMIN_KEY = "admin-key-of-the-tests"
GMAT = [sys.executable, "-m", "gmat_app.cli"]


def missing(what: str) -> NoReturn:
    """Skip on a developer's machine, but never in CI."""
    if os.environ.get("CI") == "true":
        pytest.fail(f"{what} is not installed")
    pytest.skip(f"{what} is not installed")


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def environment(settings: Mapping[str, Any]) -> dict[str, str]:
    """`lease_seconds=2` becomes `GMAT_LEASE_SECONDS=2`, and a name in capitals stays. None sets nothing."""
    named = {name if name.isupper() else f"GMAT_{name.upper()}": value for name, value in settings.items()}
    return os.environ | {name: str(value) for name, value in named.items() if value is not None}


class Process:
    """In a process group of its own, so that a signal reaches its children too. Its output goes to `log`."""

    stop_signal = signal.SIGTERM

    def __init__(self, command: Sequence[Any], log: Path, **options: Any) -> None:
        self.command, self.log, self._options = [str(part) for part in command], log, options
        self.start()

    def start(self) -> None:
        with self.log.open("ab") as log:
            self.popen = subprocess.Popen(
                self.command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                process_group=0,
                **self._options,
            )

    def output(self) -> str:
        return self.log.read_text(errors="replace")

    def until(self, answers: Callable[[], Any], *refusals: type[Exception]) -> None:
        def is_up() -> bool:
            assert self.popen.poll() is None, f"{self.command} ended:\n{self.output()}"
            with suppress(*refusals):
                return bool(answers())
            return False

        eventually(is_up, str(self.command))

    def send(self, number: int) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self.popen.pid, number)

    def kill(self) -> None:
        self.send(signal.SIGKILL)
        self.popen.wait()

    def stop(self) -> int:
        if self.popen.poll() is None:
            self.send(signal.SIGCONT)
            self.popen.send_signal(self.stop_signal)
            with suppress(subprocess.TimeoutExpired):
                self.popen.wait(30)
            self.kill()
        return self.popen.wait()


class Service(Process):
    """`gmat serve`. It is listening once `ready` returns."""

    def __init__(self, folder: Path, *arguments: Any, **settings: Any) -> None:
        self.port, self.data_dir = free_port(), Path(settings.pop("data_dir", folder / "data"))
        self.url = f"http://127.0.0.1:{self.port}"
        settings = {"admin_key": ADMIN_KEY, "worker_niceness": 0, "device": "cpu"} | settings
        self.key = settings["admin_key"]
        self.http = httpx.Client(base_url=self.url, timeout=PATIENCE_SECONDS, trust_env=False)
        self.api = Api(self.http)
        command = [*GMAT, "serve", "--port", self.port, "--data-dir", self.data_dir, *arguments]
        super().__init__(command, folder / f"serve-{self.port}.log", env=environment(settings))

    def ready(self) -> "Service":
        self.until(lambda: self.http.get("/readyz").is_success, httpx.TransportError)
        self.key = self.key or (self.data_dir / "admin.key").read_text().strip()
        self.http.headers["Authorization"] = f"Bearer {self.key}"
        return self

    def close(self) -> None:
        self.http.close()
        self.stop()


class Postgres(Process):
    stop_signal = signal.SIGINT  # its fast shutdown

    def __init__(self, folder: Path) -> None:
        """`folder` must be one that other users can reach, as PostgreSQL refuses to run as root."""
        self.port, self._passing = free_port(), ""
        user: dict[str, Any] = {"user": "nobody", "cwd": folder} if os.geteuid() == 0 else {}
        if user:
            shutil.chown(folder, "nobody")
        data = folder / "data"
        create = [
            self.program("initdb"),
            "-D",
            data,
            "-U",
            "gmat",
            "-A",
            "trust",
            "-E",
            "UTF8",
            "--no-locale",
            "-N",
        ]
        subprocess.run(create, check=True, capture_output=True, **user)
        command = [self.program("postgres"), "-D", data, "-p", self.port, "-h", "127.0.0.1", "-k", "", "-F"]
        super().__init__(command, folder / "postgres.log", **user)

    @staticmethod
    def program(name: str) -> str:
        debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), key=lambda path: -float(path.parent.name))
        return shutil.which(name, path=os.pathsep.join([*map(str, debian), *os.get_exec_path()])) or missing(
            "PostgreSQL"
        )

    def start(self) -> None:
        super().start()
        self.until(lambda: self.execute("SELECT 1"), psycopg.OperationalError)

    def url(self, database: str) -> str:
        return f"postgresql://gmat@127.0.0.1:{self.port}/{database}"

    def execute(self, statement: str) -> Any:
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            return connection.execute(statement.encode()).statusmessage

    def new_database(self) -> str:
        name = f"test_{secrets.token_hex(6)}"
        self.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def passing_database(self) -> str:
        """It lasts until the next one, since files that have reached the disk are slow to remove."""
        if self._passing:
            self.execute(f"DROP DATABASE {self._passing.rpartition('/')[2]} WITH (FORCE)")
        self._passing = self.new_database()
        return self._passing


class Redis(Process):
    """Keeps nothing across a restart."""

    def __init__(self, folder: Path) -> None:
        port = free_port()
        self.url = f"redis://127.0.0.1:{port}/0"
        program = shutil.which("redis-server") or missing("Redis")
        super().__init__(
            [program, "--port", port, "--bind", "127.0.0.1", "--save", "", "--dir", folder],
            folder / "redis.log",
        )

    def start(self) -> None:
        super().start()
        self.until(lambda: self.execute("PING"), redis.ConnectionError)

    def execute(self, *command: str) -> Any:
        with redis.Redis.from_url(self.url) as client:
            return client.execute_command(*command)


class Rig:
    """Starts workers whose jobs can be held or killed; see `rigged_worker`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def worker(self, *arguments: str, **settings: Any) -> Process:
        command = [
            sys.executable,
            "-P",
            Path(__file__).with_name("rigged_worker.py"),
            "--device=cpu",
            *arguments,
        ]
        log = self.folder / f"worker-{secrets.token_hex(3)}.log"
        return Process(command, log, env=environment(settings | {"RIG": self.folder, "worker_threads": 1}))

    @contextmanager
    def fault(self, name: str) -> Iterator[None]:
        (self.folder / "held").unlink(missing_ok=True)
        (self.folder / name).touch()
        try:
            yield
        finally:
            (self.folder / name).unlink()

    def holder(self) -> int:
        """The process id of the next worker to be held."""
        held = self.folder / "held"
        eventually(held.exists, "a worker to take the job")
        pid = int(held.read_text())
        held.unlink()
        return pid

"""Fixtures shared by all tests: the app in this process, `gmat serve`, PostgreSQL and Redis."""

import gc
import os
import signal
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pytest

from gmat_app.settings import ServiceSettings
from tests.harness.api import LocalApi
from tests.harness.processes import ADMIN_KEY, Postgres, Redis, Service


def pytest_configure() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that fixtures still stop their servers
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # on data this small, further threads only spin
    for name in ServiceSettings.model_fields:  # a developer's own database is never a test's
        os.environ.pop(f"GMAT_{name.upper()}", None)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    lines = Path(__file__).with_name("slow.txt").read_text().splitlines()
    for item in items:
        if any(line in item.nodeid for line in lines if line):
            item.add_marker("slow")


def pytest_collection_finish() -> None:
    gc.freeze()  # or every full collection would walk all that torch and the tests have imported


@pytest.fixture
def make_api(tmp_path: Path) -> Iterator[Callable[..., LocalApi]]:
    """Starts the app in this process, with the given settings. Two calls make two replicas."""
    from fastapi.testclient import TestClient

    from gmat_app.main import create_app
    from gmat_app.store.schema import migrate

    with ExitStack() as stack:

        def make(**given: Any) -> LocalApi:
            usual: dict[str, Any] = {
                "data_dir": tmp_path / "data",
                "admin_key": ADMIN_KEY,
                "access_log": False,
            }
            settings = ServiceSettings(**usual | given)
            migrate(settings)
            client = TestClient(create_app(settings), headers={"Authorization": f"Bearer {ADMIN_KEY}"})
            return LocalApi(stack.enter_context(client))

        yield make


@pytest.fixture
def api(make_api: Callable[..., LocalApi]) -> LocalApi:
    """The app in this process, on SQLite."""
    return make_api()


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request: pytest.FixtureRequest) -> str | None:
    """Runs a test on each database."""
    return request.getfixturevalue("postgres_url") if request.param == "postgresql" else None


@pytest.fixture
def each_api(make_api: Callable[..., LocalApi], database_url: str | None) -> LocalApi:
    """The app in this process, on each database."""
    return make_api(database_url=database_url)


@pytest.fixture
def serve(tmp_path: Path) -> Iterator[Callable[..., Service]]:
    """Starts `gmat serve` with the given arguments and settings, and waits until it is ready."""
    with ExitStack() as stack:

        def start(*arguments: Any, **settings: Any) -> Service:
            service = Service(tmp_path, *arguments, **settings)
            stack.callback(service.close)
            return service.ready()

        yield start


@pytest.fixture(scope="session")
def service(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Service]:
    """One `gmat serve` with its embedded worker, for all tests. Use model names of your own."""
    shared = Service(tmp_path_factory.mktemp("service"), webhook_hosts="127.0.0.1")
    try:
        yield shared.ready()
    finally:
        shared.close()


@pytest.fixture(scope="session")
def postgres() -> Iterator[Postgres]:
    with tempfile.TemporaryDirectory(prefix="gmat-postgres-", dir="/tmp") as folder:
        server = Postgres(Path(folder))
        yield server
        server.stop()


@pytest.fixture
def postgres_url(postgres: Postgres) -> str:
    """Of a new, empty database."""
    return postgres.passing_database()


@pytest.fixture(scope="session")
def redis_server(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Redis]:
    server = Redis(tmp_path_factory.mktemp("redis"))
    yield server
    server.stop()

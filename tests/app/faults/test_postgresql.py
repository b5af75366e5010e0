"""PostgreSQL as production has it: behind a pooler, read-only for a while, and holding large values."""

from contextlib import ExitStack, closing

import numpy as np
import psycopg
import pytest
from alembic import command
from sqlalchemy import exc, func, select, text

from gmat_app.settings import ServiceSettings
from gmat_app.store import weights
from gmat_app.store.database import Database
from gmat_app.store.schema import alembic_config, migrate
from gmat_app.store.tables import WeightPartRow, WeightsRow, WorkerRow, now
from tests.harness.api import blobs, problem
from tests.harness.infrastructure import PgBouncer

SAMPLE = {"samples": [[20, 0, 0, 0]]}


def test_replicas_share_one_server_connection_through_pgbouncer(make_api, postgres, tmp_path, request):
    pooler = PgBouncer(tmp_path, postgres)
    request.addfinalizer(pooler.kill)
    api, other = (make_api(database_url=pooler.url) for _ in range(2))
    api.trained()
    for _ in range(8):  # psycopg would prepare a statement at its fifth use
        for replica in (api, other):
            replica.upload(blobs(0, rows=1)[0])
    assert other.run("update")["result"]["rows"] == 16
    with psycopg.connect(pooler.url) as neighbour:
        assert neighbour.execute("SHOW idle_in_transaction_session_timeout").fetchone() == ("0",)
    with api.db.write() as session:
        assert session.scalar(text("SHOW idle_in_transaction_session_timeout")) == "30s"


def test_a_read_only_database_refuses_writes_with_503_until_it_recovers(make_api, postgres, postgres_url):
    api, name = make_api(database_url=postgres_url), postgres_url.rpartition("/")[2]
    api.trained()
    postgres.execute(f"ALTER DATABASE {name} SET default_transaction_read_only = on")
    postgres.execute(
        f"SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE datname = '{name}'"
    )
    problem(api.http.post("/v1/models/m/batches", json=SAMPLE), 503, "database_unavailable")
    assert api.assign(SAMPLE["samples"])["results"][0]["label"] == "kind0"
    with ExitStack() as readers:  # which fill the pool with connections that stay read-only
        for _ in range(5):
            assert readers.enter_context(api.db.read()).scalar(text("SHOW transaction_read_only")) == "on"
    postgres.execute(f"ALTER DATABASE {name} RESET default_transaction_read_only")
    assert [api.http.post("/v1/models/m/batches", json=SAMPLE).status_code for _ in range(6)] == [201] * 6


@pytest.mark.parametrize(
    ("query", "variable", "seconds"), [("", None, "3"), ("?connect_timeout=17", None, "17"), ("", "9", "9")]
)
def test_the_operators_connect_timeout_wins(postgres, monkeypatch, query, variable, seconds):
    if variable:
        monkeypatch.setenv("PGCONNECT_TIMEOUT", variable)
    settings = ServiceSettings(database_url=postgres.url("postgres") + query)
    with closing(Database(settings)) as db, db.engine.connect() as connection:
        options = connection.connection.driver_connection.info.get_parameters()
    assert (options["connect_timeout"], options["keepalives_idle"]) == (seconds, "5")


def test_a_row_is_stored_by_the_retry_of_a_transaction_whose_connection_was_lost(postgres_url):
    migrate(settings := ServiceSettings(database_url=postgres_url))
    row = WorkerRow(name="w", queues=[], device="cpu", seen_at=now())
    with closing(Database(settings)) as db:
        with pytest.raises(exc.OperationalError), db.write() as session:
            session.add(row)
            session.flush()
            session.execute(text("SELECT pg_terminate_backend(pg_backend_pid())"))
        with db.write() as session:
            session.add(row)
        with db.read() as session:
            assert session.scalars(select(WorkerRow.name)).all() == ["w"]


def longest_value(session):
    return max(session.scalar(select(func.max(func.length(row.data)))) for row in (WeightsRow, WeightPartRow))


def test_a_version_is_stored_in_parts_and_erased_whole(each_api, monkeypatch):
    monkeypatch.setattr(weights, "PART_BYTES", 500)
    each_api.trained()
    each_api.upload(*blobs(2))
    each_api.run("update")
    assert each_api.assign(blobs(2, rows=1)[0])["results"][0]["label"] == "kind2"
    each_api.call("DELETE", "/v1/admin/models/m/versions/1")
    with each_api.db.read() as session:
        assert longest_value(session) == 500
        assert set(session.scalars(select(WeightPartRow.version))) == {2}
    each_api.call("DELETE", "/v1/models/m")
    with each_api.db.read() as session:
        assert session.scalars(select(WeightPartRow.version)).all() == []


def test_an_upgrade_cuts_a_large_version_into_parts(postgres_url):
    settings, data = ServiceSettings(database_url=postgres_url), np.random.default_rng(0).bytes(35_000_000)
    with closing(Database(settings)) as db:
        with db.engine.begin() as connection:
            command.upgrade(alembic_config(connection), "0001")
            connection.execute(text("SET LOCAL session_replication_role = replica"))  # it needs no model
            connection.execute(text("INSERT INTO weights VALUES ('m', 1, :data)"), {"data": data})
        migrate(settings)
        with db.read() as session:
            assert longest_value(session) == weights.PART_BYTES
            assert weights.read(session, "m", 1) == data

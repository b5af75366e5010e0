import subprocess

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import text

from gmat import GmatError
from gmat_app.settings import ServiceSettings
from gmat_app.store.database import Database
from gmat_app.store.schema import migrate
from gmat_app.store.tables import Base
from tests.harness.processes import GMAT, environment


@pytest.fixture
def settings(tmp_path, database_url):
    return ServiceSettings(data_dir=tmp_path, database_url=database_url)


@pytest.fixture
def db(settings):
    database = Database(settings)
    yield database
    database.close()


def test_migrators_that_race_reproduce_the_schema(settings, db):
    racers = [subprocess.Popen([*GMAT, "migrate"], env=environment(settings.environment())) for _ in range(3)]
    assert [racer.wait() for racer in racers] == [0, 0, 0]
    with db.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Base.metadata) == []


def test_a_database_from_a_newer_release_is_refused_by_name(settings, db):
    migrate(settings)
    with db.write() as session:
        session.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(GmatError, match="schema 9999, from a newer release"):
        migrate(settings)


def test_a_file_that_is_no_database_is_refused_in_one_line(tmp_path):
    (tmp_path / "gmat.db").write_text("Not a database, and long enough to be read as one. " * 10)
    with pytest.raises(GmatError, match=r"gmat\.db: file is not a database$"):
        migrate(ServiceSettings(data_dir=tmp_path))

"""Brings a database to this release's schema."""

from importlib.resources import files

from alembic import command
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection, exc, text

from gmat.errors import GmatError
from gmat_app.settings import ServiceSettings
from gmat_app.store.database import Database

MIGRATION_LOCK = 0x676D6174  # "gmat"


def migrate(settings: ServiceSettings) -> None:
    """Upgrade in one transaction. Safe to run from several processes at once, and on every start."""
    db = Database(settings)
    try:
        with db.engine.execution_options(writes=True).connect() as connection:
            if db.is_sqlite:
                # Alembic alters a table by replacing it, which would delete the rows that refer to it.
                connection.connection.cursor().execute("PRAGMA foreign_keys = OFF")
            with connection.begin():
                if not db.is_sqlite:
                    for limit in ("idle_in_transaction_session_timeout", "statement_timeout"):
                        connection.execute(text(f"SET LOCAL {limit} = 0"))
                    connection.execute(text(f"SELECT pg_advisory_xact_lock({MIGRATION_LOCK})"))
                _upgrade(connection)
    except exc.DatabaseError as error:
        place = db.engine.url.set(query={}).render_as_string(hide_password=True)
        cause = str(error.orig).splitlines()[0]
        raise GmatError(f"Can't use the database at {place}: {cause}", code="database_unavailable") from error
    finally:
        db.close()


def alembic_config(connection: Connection) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(files("gmat_migrations")).replace("%", "%%"))
    return config


def _upgrade(connection: Connection) -> None:
    config = alembic_config(connection)
    scripts = ScriptDirectory.from_config(config)
    found = MigrationContext.configure(connection).get_current_revision()
    if found is not None and found not in {script.revision for script in scripts.walk_revisions()}:
        raise GmatError(
            f"The database has schema {found}, from a newer release; this one knows up to "
            f"{scripts.get_current_head()}. Upgrade gmat, or restore a backup from before the upgrade.",
            code="newer_database",
        )
    command.upgrade(config, "head")

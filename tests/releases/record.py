"""Records what this release stores and answers: `python -m tests.releases.record`.

Run it on the code that is released. Every later release must open the folder, so no file in it ever changes.
A fixture that a release lacks can be added by name, with that release's code first on PYTHONPATH.
"""

import argparse
import gzip
import json
import os
import re
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import chdir, closing
from importlib.metadata import version
from pathlib import Path
from typing import Any
from unittest import mock

import psycopg

import gmat
from tests.harness.processes import Postgres, Service
from tests.releases import answers, cases
from tests.releases.usage import MODELS, NO_EXPIRY, replies

# The open query must still be open whenever it is read.
SETTINGS = NO_EXPIRY | {"query_hold_seconds": 100 * 365 * 24 * 3600, "webhook_hosts": "127.0.0.1"}
FORGET_HOST = "UPDATE jobs SET worker = 'host:1'"  # in place of this machine's name
# What only some versions of psql and PostgreSQL understand.
UNPORTABLE = re.compile(rb"^(\\(un)?restrict |SET transaction_timeout ).*\n", re.MULTILINE)


def as_json(value: Any) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode() + b"\n"


def record_sqlite(folder: Path, scratch: Path) -> None:
    with closing(Service(scratch, **SETTINGS)) as service:
        api = service.ready().api
        (folder / "recorded.json").write_bytes(as_json(replies(api)))
        for name in MODELS:
            number = api.get(f"/v1/models/{name}")["active_version"]
            export = api.http.get(f"/v1/admin/models/{name}/versions/{number}/export")
            (folder / f"{name}.gmat").write_bytes(export.raise_for_status().content)

    with closing(sqlite3.connect(service.data_dir / "gmat.db")) as database:
        with database:
            database.execute(FORGET_HOST)
        database.execute("VACUUM INTO ?", [str(folder / "gmat.db")])


def record_postgresql(folder: Path, scratch: Path) -> None:
    with tempfile.TemporaryDirectory(prefix="gmat-postgres-", dir="/tmp") as home:
        server = Postgres(Path(home))
        try:
            url = server.new_database()
            with closing(Service(scratch, database_url=url, **SETTINGS)) as service:
                recorded = replies(service.ready().api)
            with psycopg.connect(url) as database:
                database.execute(FORGET_HOST)
            # With INSERT in place of COPY, any client can restore it.
            command = [server.program("pg_dump"), "--no-owner", "--no-privileges", "--inserts", url]
            dump = subprocess.run(command, check=True, capture_output=True).stdout
        finally:
            server.stop()
    (folder / "postgresql.sql.gz").write_bytes(gzip.compress(UNPORTABLE.sub(b"", dump), mtime=0))
    (folder / "postgresql.json.gz").write_bytes(gzip.compress(as_json(recorded), mtime=0))


def record_case(name: str, folder: Path) -> None:
    variables = dict(answers.PORTABLE)
    if name in answers.BACKBONES:
        cases.save_backbone(name, folder / "backbones" / name)
        variables[answers.BACKBONES[name]] = f"backbones/{name}"  # relative, as the model file keeps it
    (folder / "models").mkdir(exist_ok=True)
    file = folder / "models" / f"{name}.gmat"
    with chdir(folder), mock.patch.dict(os.environ, variables):
        case = cases.BUILDERS[name]()
        case.model.save(file, memory=case.memory)
        probes = case.familiar + case.others
        recorded = {
            "probes": probes,
            "familiar": len(case.familiar),
            "next_batch": case.next_batch,
            "answers": answers.answers_of(gmat.GMAT.load(file), probes),
        }
    file.with_suffix(".json.gz").write_bytes(gzip.compress(as_json(recorded), mtime=0))


SERVICES = {"sqlite": record_sqlite, "postgresql": record_postgresql}
# Each fixture, and a file that shows it to be recorded.
FIXTURES = {"sqlite": "gmat.db", "postgresql": "postgresql.sql.gz"} | {
    name: f"models/{name}.gmat" for name in cases.BUILDERS
}


def record(names: list[str], folder: Path) -> None:
    """Adds these fixtures to the folder: all of them, or none if that would overwrite a file."""

    def refuse_any(files: list[Any]) -> None:
        if taken := [str(file) for file in files if (folder / file).exists()]:
            sys.exit(f"{folder} already has {', '.join(taken)}. A fixture is never recorded again.")

    refuse_any([FIXTURES[name] for name in names])
    with tempfile.TemporaryDirectory() as scratch:
        staged = Path(scratch, "release")
        staged.mkdir()
        for name in names:
            if name in SERVICES:
                Path(scratch, name).mkdir()
                SERVICES[name](staged, Path(scratch, name))
            else:
                record_case(name, staged)
        files = [file.relative_to(staged) for file in staged.rglob("*") if file.is_file()]
        refuse_any(files)
        for file in files:
            (folder / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(staged / file, folder / file)
    size = sum((folder / file).stat().st_size for file in files)
    print(f"Wrote {size:,} bytes to {folder}, with the code in {Path(gmat.__file__).parents[1]}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--add", nargs="+", choices=FIXTURES, help="only these, to a release that lacks them")
    added = parser.parse_args().add
    folder = Path(__file__).with_name(version("gmat-service"))
    if folder.exists() and not added:
        sys.exit(f"{folder} exists. Raise the version in pyproject.toml and install again.")
    record(list(dict.fromkeys(added or FIXTURES)), folder)


if __name__ == "__main__":
    main()

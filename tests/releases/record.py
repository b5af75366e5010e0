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

import numpy as np
import psycopg

import gmat
from tests.harness.api import Api, blobs, eventually
from tests.harness.processes import Postgres, Service
from tests.releases import answers, cases

IMAGE_ROWS = 10  # of each kind; every further one adds 3 KB to the model
CENTURY_SECONDS = 100 * 365 * 24 * 3600  # the open query must still be open whenever it is read
FORGET_HOST = "UPDATE jobs SET worker = 'host:1'"  # in place of this machine's name
# What only some versions of psql and PostgreSQL understand.
UNPORTABLE = re.compile(rb"^(\\(un)?restrict |SET transaction_timeout ).*\n", re.MULTILINE)


def vectors(kinds: tuple[int, ...], rows: int, seed: int) -> dict[str, Any]:
    samples, labels = blobs(*kinds, rows=rows, seed=seed)
    return {"samples": samples, "labels": labels}


def table(kinds: tuple[int, ...], rows: int, seed: int) -> dict[str, Any]:
    """With gaps, categories and no labels."""
    samples = [
        {"pressure": a, "flow": None if row % 9 == 4 else b, "heat": c, "site": ("north", "süd")[row % 2]}
        for row, (a, b, c, _) in enumerate(blobs(*kinds, rows=rows, seed=seed)[0])
    ]
    return {"samples": samples}


def images(kinds: tuple[int, ...], rows: int, seed: int) -> dict[str, Any]:
    """Kind k is a bright bar at height k."""
    pixels = np.random.default_rng([seed, *kinds]).integers(0, 40, (len(kinds), rows, 6, 6))
    for some, kind in zip(pixels, kinds, strict=True):
        some[:, 2 * kind : 2 * kind + 2] += 200
    labels = [f"bar{kind}" for kind in kinds for _ in range(rows)]
    return {"samples": pixels.reshape(-1, 6, 6).tolist(), "labels": labels}


MODELS = {
    "vectors": (vectors, {"false_alarm_rate": 0.02, "keep_versions": 10}),
    "table": (table, {}),
    "images": (images, {}),
    "paper": (vectors, {"recipe": "paper", "encoder": "mlp", "max_epochs": 60}),
}


def populate(api: Api) -> None:
    for name, (make, settings) in MODELS.items():
        api.create(name, **settings)
        api.call(
            "POST", f"/v1/models/{name}/batches", make((0, 1), IMAGE_ROWS if name == "images" else 40, 0)
        )
        api.run("train", name=name)
        first = api.items(f"/v1/models/{name}/prototypes")[0]["id"]
        api.call("PATCH", f"/v1/models/{name}/prototypes/{first}", {"name": f"first of {name} ✓"})
    live_in(api, "vectors")


def live_in(api: Api, name: str) -> None:
    """Leave a model with rows in every table, and batches, labels and versions in every state."""
    model = f"/v1/models/{name}"
    api.call("DELETE", f"{model}/batches/{api.items(f'{model}/batches')[0]['id']}")
    api.upload(*blobs(3, 4, rows=40), ids=[f"sample-{row}" for row in range(80)], name=name)
    added = api.run("update", name=name)["result"]["added"]
    api.run("merge", {"prototypes": added}, name=name)
    api.activate(2, name=name)

    samples, labels = blobs(0, 1, rows=150, seed=1)
    swapped = api.upload(samples, labels[::-1], name=name)
    assert not api.run("update", name=name)["activated"]
    api.call("PATCH", f"{model}/batches/{swapped}", {"excluded": True})

    api.upload(blobs(0, rows=5, seed=2)[0], name=name)
    api.run("queries", {"budget": 2}, name=name)
    api.call("POST", f"{model}/labels", {"labels": [{"sample_id": "sample-0", "action": "withdraw"}]})

    api.call("PATCH", model, {"settings": {"capture": True}})
    api.assign(blobs(1, rows=3, seed=3)[0], name=name)
    eventually(lambda: api.get(model)["captured_rows"] >= 3, "the captured samples")
    api.call("PATCH", model, {"settings": {"capture": False}})


def readings(api: Api) -> list[str]:
    """The addresses whose replies are recorded."""
    paths = ["/v1/models", "/v1/admin/keys", "/v1/admin/audit", "/v1/jobs"]
    for name in MODELS:
        model = f"/v1/models/{name}"
        lists = ("batches", "activations", "queries", "captures", "prototypes?profiles=true")
        paths += [f"{model}/{part}" for part in lists]
        for number in (each["number"] for each in api.items(f"{model}/versions")):
            paths += [f"{model}/versions/{number}", f"{model}/tree?version={number}"]
        stored = (batch["id"] for batch in api.items(f"{model}/batches") if batch["status"] != "erased")
        paths += [f"{model}/batches/{batch}/samples?limit=5" for batch in stored]
    paths += [f"/v1/jobs/{job['id']}" for job in api.items("/v1/jobs", model="vectors")]
    return [*paths, "/v1/models/vectors/samples/sample-0"]


def scorings(api: Api, name: str) -> dict[str, Any]:
    make, model = MODELS[name][0], f"/v1/models/{name}"
    probes = make((0, 1, 2), 2, 4)["samples"]  # the last two are of a kind that it has never seen
    routes = ["assign", "reconstruct"] if name == "images" else ["assign", "reconstruct", "embed"]
    routes += [f"assign?version={each['number']}" for each in api.items(f"{model}/versions")]
    return {
        "probes": probes,
        "answers": {route: api.call("POST", f"{model}/{route}", {"samples": probes}) for route in routes},
        "next_batch": make((2,), 40, 5),
    }


def replies(api: Api) -> dict[str, Any]:
    populate(api)
    return {
        "key": api.call("POST", "/v1/admin/keys", {"name": "of the release", "scope": "write"})["key"],
        "replies": {path: api.call("GET", path) for path in readings(api)},
        "models": {name: scorings(api, name) for name in MODELS},
    }


def as_json(value: Any) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode() + b"\n"


def record_sqlite(folder: Path, scratch: Path) -> None:
    with closing(Service(scratch, query_hold_seconds=CENTURY_SECONDS)) as service:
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
            with closing(Service(scratch, database_url=url, query_hold_seconds=CENTURY_SECONDS)) as service:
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
        case.model.save(file)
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

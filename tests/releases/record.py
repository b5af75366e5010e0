"""Records what this release stores and answers: `python -m tests.releases.record`.

Run it on the code that is released. Every later release must open the folder, so it never changes after that.
"""

import argparse
import json
import shutil
import sqlite3
import sys
import tempfile
from contextlib import closing
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from tests.harness.api import Api, blobs, eventually
from tests.harness.processes import Service

IMAGE_ROWS = 10  # of each kind; every further one adds 3 KB to the model
CENTURY_SECONDS = 100 * 365 * 24 * 3600  # the open query must still be open whenever it is read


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


def record(service: Service, folder: Path) -> None:
    api = service.api
    populate(api)
    recorded = {
        "key": api.call("POST", "/v1/admin/keys", {"name": "of the release", "scope": "write"})["key"],
        "replies": {path: api.call("GET", path) for path in readings(api)},
        "models": {name: scorings(api, name) for name in MODELS},
    }
    folder.mkdir()
    (folder / "recorded.json").write_text(json.dumps(recorded, separators=(",", ":")) + "\n")
    for name in MODELS:
        number = api.get(f"/v1/models/{name}")["active_version"]
        export = api.http.get(f"/v1/admin/models/{name}/versions/{number}/export")
        (folder / f"{name}.gmat").write_bytes(export.raise_for_status().content)

    service.close()
    with closing(sqlite3.connect(service.data_dir / "gmat.db")) as database:
        with database:
            database.execute("UPDATE jobs SET worker = 'host:1'")  # in place of this machine's name
        database.execute("VACUUM INTO ?", [str(folder / "gmat.db")])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replace", action="store_true", help="only while this version is not yet released")
    replace = parser.parse_args().replace
    folder = Path(__file__).with_name(version("gmat-service"))
    if folder.exists() and not replace:
        sys.exit(
            f"{folder} exists. Raise the version in pyproject.toml and install again, or pass --replace."
        )
    with tempfile.TemporaryDirectory() as scratch:
        with closing(Service(Path(scratch), query_hold_seconds=CENTURY_SECONDS)) as service:
            record(service.ready(), Path(scratch, "release"))
        shutil.rmtree(folder, ignore_errors=True)
        shutil.move(Path(scratch, "release"), folder)
    print(f"Wrote {sum(file.stat().st_size for file in folder.iterdir()):,} bytes to {folder}.")


if __name__ == "__main__":
    main()

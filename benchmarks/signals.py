"""Events on a desk's tickets and on a pump's sensors, through the service: python -m benchmarks.signals"""

import argparse
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from fastapi.testclient import TestClient

from benchmarks import datasets, sensors
from benchmarks.desk import DAY, DAYS, SURGE_DAYS, Desk, Plant, desk
from benchmarks.table import Figures, options, show
from gmat_app.main import create_app
from gmat_app.settings import ServiceSettings
from gmat_app.store.schema import migrate
from gmat_worker.placing import Placing
from gmat_worker.polling import run_next

HISTORY, ENOUGH, PATIENCE = 14, 15, 3  # days; samples; days
RIGHT = {"new": ("kind_emerging", "kind_added"), "surge": ("kind_surged",)}
KEY = "a-key-for-this-benchmark-only"


class Service:
    """The API and a worker in this process, on SQLite. Each call returns once the worker is idle."""

    def __init__(self, http: TestClient, settings: ServiceSettings) -> None:
        self._http, self._db, self._settings = http, http.app.state.db, settings  # type: ignore[attr-defined]

    def post(self, path: str, body: Any = None) -> Any:
        reply = self._http.post(path, json=body).raise_for_status().json()
        placing = Placing(self._db, self._settings)
        while run_next(self._db, self._settings, ["default"], "cpu") or placing.turn():
            pass
        return reply

    def get(self, path: str, **params: Any) -> Any:
        return self._http.get(path, params=params).raise_for_status().json()

    def items(self, path: str, **params: Any) -> list[Any]:
        return list(self.get(path, limit=1000, **params)["items"])


@contextmanager
def service() -> Iterator[Service]:
    with tempfile.TemporaryDirectory() as folder:
        settings = ServiceSettings(data_dir=Path(folder), database_url=None, admin_key=KEY, access_log=False)
        migrate(settings)
        with TestClient(create_app(settings), headers={"Authorization": f"Bearer {KEY}"}) as http:
            yield Service(http, settings)


def replay(api: Service, tickets: Desk, seed: int) -> Figures:
    """The history is trained on. Then each day is uploaded and learned, and its events are read."""
    api.post("/v1/models", {"name": "m", "settings": {"seed": seed}})
    tally, last, started = Counter[str](), "0", time.process_time()
    told: dict[Plant, list[str]] = {plant: [] for plant in tickets.plants}
    for day in range(HISTORY - 1, DAYS):
        rows = np.flatnonzero(tickets.day < HISTORY if day < HISTORY else tickets.day == day)
        body = {"samples": tickets.x[rows].tolist(), "times": tickets.time[rows].tolist()}
        api.post("/v1/models/m/batches", body | {"ids": rows.astype(str).tolist()})
        job = api.post(f"/v1/admin/models/m/{'train' if day < HISTORY else 'update'}")
        tally["buds"] += len(api.get(f"/v1/jobs/{job['id']}")["result"]["added"]) * (day >= HISTORY)
        for event in api.items("/v1/models/m/events", after=last):
            last, intent = event["id"], _intent(api, event, tickets)
            tally[verdict := _verdict(event, intent, day, tickets, told)] += 1
            tally["buds"] -= event["type"] == "kind_added"
            print(f"    day {day}, intent {intent}, {verdict}: {event['summary']}", flush=True)
    weeks = (DAYS - HISTORY) / 7
    reported = {"reported": tally["new"] + tally["surge"], **{n: tally[n] for n in ("new", "surge", "late")}}
    return (reported if tickets.plants else {}) | {
        "false": tally["false"],
        "false a week": tally["false"] / weeks,
        "buds with no event": tally["buds"],
        "false a week, with those": (tally["false"] + tally["buds"]) / weeks,
        "CPU s": time.process_time() - started,
    }


def _intent(api: Service, event: Any, tickets: Desk) -> int | None:
    """The commonest among the samples that an event leads a reader to."""
    data = event["data"]
    if event["type"] == "kind_emerging":
        found = api.items(f"/v1/models/m/emerging/{data['group']}/samples")
    elif event["type"] in ("kind_added", "kind_surged"):
        during = {"from": data["start"], "to": data["end"]} if "start" in data else {}
        found = api.items(f"/v1/models/m/prototypes/{event['prototype']}/members", **during)
    else:
        found = []
    return int(np.bincount([tickets.intent[int(each["id"])] for each in found]).argmax()) if found else None


def _verdict(event: Any, intent: int | None, day: int, tickets: Desk, told: dict[Plant, list[str]]) -> str:
    """The plant's type if it is reported in time. A second event of one type for a plant is false."""
    plant = next((each for each in tickets.plants if each.intent == intent and each.day <= day), None)
    if plant is None or event["type"] not in RIGHT[plant.type] or event["type"] in told[plant]:
        return "false"
    if plant.type == "surge" and day >= plant.day + 2 * SURGE_DAYS:
        return "false"
    told[plant].append(event["type"])
    if len(told[plant]) > 1:
        return "sequel" if event["type"] == "kind_added" else "false"
    deadline = tickets.time[tickets.rows_of(plant)[:ENOUGH][-1]] // DAY + PATIENCE
    return plant.type if tickets.time[0] // DAY + day <= deadline else "late"


def tickets(given: argparse.Namespace, *, planted: bool) -> None:
    split, figures = datasets.banking(given.data), []
    x, y = np.vstack([split.x_train, split.x_test]), np.hstack([split.y_train, split.y_test])
    for seed in range(given.seeds):
        with service() as api:
            figures.append(replay(api, desk(x, y, seed, planted=planted, tuning=given.validation), seed))
    show("planted" if planted else "nothing planted", "gmat", figures)


def skab(given: argparse.Namespace) -> None:
    """Each run has one fault. Its first rows are learned, and the rest are recorded, 50 at a time."""
    for half, runs in list(sensors.HALVES.items())[: 1 if given.validation else 2]:
        with service() as api:
            figures = [_incidents(api, datasets.fetch(given.data, f"skab/{run}.csv")) for run in runs]
        show(half, "gmat", figures)


def _incidents(api: Service, path: Path) -> Figures:
    table, name = pd.read_csv(path, sep=";"), f"{path.parent.name}-{path.stem}"
    rows = table.drop(columns=["anomaly", "changepoint"]).to_dict("records")
    api.post("/v1/models", {"name": name, "input": {"series": {"time": "datetime"}}})
    api.post(f"/v1/models/{name}/batches", {"samples": rows[: sensors.LEARNED]})
    api.post(f"/v1/admin/models/{name}/train")
    for start in range(sensors.LEARNED, len(rows), 50):
        past = 2 * sensors.WINDOW
        sent = {"samples": rows[start - past : start + 50]}
        api.post(f"/v1/models/{name}/assign?record=true&earlier={past}", sent)
    faulty = pd.to_datetime(table.datetime[table.anomaly > 0], utc=True)
    found = api.items(f"/v1/models/{name}/incidents", order="asc")
    spans = [[datetime.fromisoformat(each[end]) for end in ("start", "last_novel")] for each in found]
    on = [each for each, (a, b) in zip(found, spans, strict=True) if a <= faulty.max() and b >= faulty.min()]
    print(f"    {name}: {[(each['novel_rows'], each['fields']) for each in on]}", flush=True)
    return {"incidents in the fault": len(on), "outside it": len(found) - len(on)}


TABLES = {"planted": partial(tickets, planted=True), "nothing": partial(tickets, planted=False), "skab": skab}


def main() -> None:
    given = options(__doc__, TABLES, ["gmat"])
    for table in given.rows:
        TABLES[table](given)  # type: ignore[operator]


if __name__ == "__main__":
    main()

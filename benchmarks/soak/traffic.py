"""What users send while the cluster is being killed, and the check that nothing of it was lost or doubled."""

import csv
import io
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from typing import Any

import httpx
import numpy as np

from benchmarks.soak.cluster import SHARD_ROWS, Cluster
from tests.harness.webhooks import Receiver

MODELS = ("left", "right")
WIDTH, BATCH_ROWS, SCORED_ROWS = 8, 20, 6 * SHARD_ROWS
PATIENCE_SECONDS = 300


class Traffic:
    def __init__(self, cluster: Cluster, receiver: Receiver, seed: int) -> None:
        self._cluster, self._receiver, self._seed = cluster, receiver, seed
        self.batches: dict[str, list[str]] = {name: [] for name in MODELS}
        self.updates: list[str] = []
        self.scorings: dict[str, str] = {}  # each job's model
        self.retried: list[str] = []  # why, for each request that was sent again
        self.faults: list[str] = []
        self._webhook = self.call("POST", "/v1/admin/webhooks", json={"url": receiver.url}).json()["id"]
        for number, name in enumerate(MODELS):
            self.call("POST", "/v1/models", json={"name": name, "settings": {"auto_update_seconds": 5}})
            self.upload(number)
            self.update(number)

    def call(self, method: str, path: str, key: str | None = None, **options: Any) -> httpx.Response:
        """Until a replica accepts it, as a careful client behind a load balancer would."""
        deadline, replicas = time.monotonic() + PATIENCE_SECONDS, self._cluster.replicas
        headers = {"Idempotency-Key": key} if key else {}
        for attempt in count(sum((key or "").encode())):
            url, cause = replicas[attempt % len(replicas)].url + path, "no answer"
            with suppress(httpx.TransportError):
                reply = self._cluster.http.request(method, url, headers=headers, **options)
                if reply.is_success:
                    break
                if (cause := str(reply.status_code)) not in ("429", "503"):
                    self.faults.append(f"{method} {path} answered {reply.text}")
            if time.monotonic() > deadline:
                raise TimeoutError(f"{method} {path}: {cause}")
            self.retried.append(cause)
            time.sleep(0.2)
        return reply

    def items(self, path: str, **params: Any) -> Iterator[Any]:
        while True:
            page = self.call("GET", path, params=params).json()
            yield from page["items"]
            if not page.get("next"):
                return
            params["cursor"] = page["next"]

    def upload(self, number: int) -> None:
        """Every third batch of a model is of a new kind, which makes an event."""
        name, kind = MODELS[number % len(MODELS)], (number // len(MODELS) + 2) // 3
        # Without ids, which would stop a second copy by themselves.
        body = {"samples": self._rows(kind, number, BATCH_ROWS), "labels": [f"kind{kind}"] * BATCH_ROWS}
        batch = self.call("POST", f"/v1/models/{name}/batches", f"upload {number}", json=body)
        self.batches[name].append(batch.json()["id"])

    def update(self, number: int) -> None:
        path = f"/v1/admin/models/{MODELS[number % len(MODELS)]}/update"
        self.updates.append(self.call("POST", path, f"update {number}").json()["id"])

    def score(self, number: int) -> None:
        name, body = MODELS[number % len(MODELS)], {"samples": self._rows(0, number, SCORED_ROWS)}
        job = self.call("POST", f"/v1/models/{name}/scorings", f"score {number}", json=body)
        self.scorings[job.json()["id"]] = name

    def is_drained(self) -> bool:
        return not (
            any(next(self.items("/v1/jobs", status=status), None) for status in ("queued", "running"))
            or any(model["pending_rows"] for model in self.items("/v1/models"))
            or any(self._counted(name) < len(self.batches[name]) * BATCH_ROWS for name in MODELS)
            or self.call("GET", f"/v1/admin/webhooks/{self._webhook}").json()["pending"]
        )

    def check(self) -> dict[str, Any]:
        """Adds to `faults`, and returns the figures."""
        for name in MODELS:
            self._check_rows(name)
        jobs = list(self.items("/v1/jobs", limit=200))
        self._expect("jobs that didn't succeed", [job for job in jobs if job["status"] != "succeeded"], [])
        submitted = sorted(job["id"] for job in jobs if not job["automatic"])
        self._expect("submitted jobs", submitted, sorted([*self.updates, *self.scorings]))
        for job, name in self.scorings.items():
            result = self.call("GET", f"/v1/models/{name}/scorings/{job}/result").text
            rows = [int(row["row"]) for row in csv.DictReader(io.StringIO(result))]
            self._expect(f"rows of scoring {job}", rows, list(range(SCORED_ROWS)))
        events = sorted(event["id"] for event in self.items("/v1/events", limit=200))
        self._expect("events received", sorted(set(self._receiver.ids())), events)
        return {
            "Rows accepted": sum(map(len, self.batches.values())) * BATCH_ROWS,
            "Requests sent again": dict(Counter(self.retried)),
            "Jobs": dict(Counter(job["kind"] for job in jobs)),
            "Jobs that were started again": sum(job["attempts"] > 1 for job in jobs),
            "Events": f"{len(events)}, in {len(self._receiver.received)} messages",
        }

    def _check_rows(self, name: str) -> None:
        path, accepted = f"/v1/models/{name}", sorted(self.batches[name])
        self._expect(
            f"{name}'s batches", sorted(each["id"] for each in self.items(f"{path}/batches")), accepted
        )
        versions = {each["number"]: each for each in self.items(f"{path}/versions", limit=200)}
        number, learned = self.call("GET", path).json()["active_version"], []
        while number is not None:
            learned += versions[number]["batches"]
            number = versions[number]["parent"]
        self._expect(f"{name}'s learned batches", sorted(learned), accepted)
        prototypes = list(self.items(f"{path}/prototypes"))
        announced = [
            each["prototype"] for each in self.items(f"{path}/events") if each["type"] == "kind_added"
        ]
        added = [each["id"] for each in prototypes if each["created_in"] > 1]
        self._expect(f"{name}'s announced kinds", sorted(announced), sorted(added))
        support = sum(each["support"] for each in prototypes)
        self._expect(f"{name}'s support", support, len(accepted) * BATCH_ROWS)
        self._expect(f"{name}'s activity", self._counted(name), len(accepted) * BATCH_ROWS)

    def _counted(self, name: str) -> int:
        return sum(each["count"] for each in self.items(f"/v1/models/{name}/activity", step="day"))

    def _expect(self, what: str, found: Any, expected: Any) -> None:
        if found != expected:
            self.faults.append(f"{what}: found {found}, expected {expected}")

    def _rows(self, kind: int, number: int, rows: int) -> list[list[float]]:
        centre = 30 * np.random.default_rng([self._seed, 0, kind]).normal(size=WIDTH)
        noise = np.random.default_rng([self._seed, 1, number]).normal(size=(rows, WIDTH))
        return (centre + noise).round(4).tolist()

"""A thin layer over an HTTP client, for tests that drive the service as its users do."""

import time
from collections.abc import Callable
from typing import Any

import httpx
import numpy as np

PATIENCE_SECONDS = 120  # tests must hold on a loaded machine


def eventually(condition: Callable[[], Any], what: str = "", seconds: float = PATIENCE_SECONDS) -> Any:
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"Gave up waiting for {what or condition}"
        time.sleep(0.05)
    return value


def blobs(*kinds: int, rows: int = 60, seed: int = 0) -> tuple[list[list[float]], list[str]]:
    """Far-apart Gaussian blobs in four dimensions, and their labels. Kind k always lies in one place."""
    rng = np.random.default_rng([seed, *kinds])
    centres = 20 * np.vstack([np.eye(4), -np.eye(4)])
    samples = np.vstack([centres[kind] + rng.normal(size=(rows, 4)) for kind in kinds])
    return samples.round(4).tolist(), [f"kind{kind}" for kind in kinds for _ in range(rows)]


def line(start: float, end: float, rows: int, seed: int = 0) -> list[list[float]]:
    """Evenly along a stretch of one line. Two stretches are two kinds, until the gap between them fills."""
    rng = np.random.default_rng(seed)
    return np.column_stack([rng.uniform(start, end, rows), rng.normal(size=(rows, 3))]).round(4).tolist()


def problem(reply: httpx.Response, status: int, code: str | None = None) -> str:
    """The detail of a reply that must be this RFC 9457 problem."""
    assert reply.status_code == status, reply.text
    assert reply.headers["content-type"] == "application/problem+json"
    body = reply.json()
    assert body["status"] == status
    assert body["code"] == (code or body["code"]), body
    return body["detail"]


class Api:
    """`http` sends the admin key. The other methods fail the test unless the request succeeds."""

    def __init__(self, http: httpx.Client) -> None:
        self.http = http

    def call(self, method: str, path: str, body: Any = None, **options: Any) -> Any:
        reply = self.http.request(method, path, json=body, **options)
        assert reply.is_success, f"{method} {path}: {reply.status_code} {reply.text}"
        return reply.json() if reply.content else None

    def get(self, path: str, **params: Any) -> Any:
        return self.call("GET", path, params=params or None)  # even {} would replace the path's query

    def items(self, path: str, **params: Any) -> list[Any]:
        return self.get(path, **params)["items"]

    def create(self, name: str = "m", **settings: Any) -> Any:
        return self.call("POST", "/v1/models", {"name": name, "settings": settings})

    def upload(self, samples: Any, labels: Any = None, ids: Any = None, *, name: str = "m") -> str:
        body = {"samples": samples, "labels": labels, "ids": ids}
        return self.call("POST", f"/v1/models/{name}/batches", body)["id"]

    def submit(self, kind: str, body: Any = None, *, name: str = "m") -> str:
        prefix = "/v1/models" if kind in ("queries", "doubts") else "/v1/admin/models"
        return self.call("POST", f"{prefix}/{name}/{kind}", body)["id"]

    def wait(self, job_id: str) -> Any:
        """The job, once it has ended in any way."""
        eventually(lambda: self.get(f"/v1/jobs/{job_id}")["finished_at"], f"job {job_id}")
        return self.get(f"/v1/jobs/{job_id}")

    def run(self, kind: str, body: Any = None, *, name: str = "m") -> Any:
        job = self.wait(self.submit(kind, body, name=name))
        assert job["status"] == "succeeded", job
        return job

    def trained(self, *kinds: int, name: str = "m", **settings: Any) -> str:
        """Create a model and train it on labelled blobs. Returns their batch's id."""
        self.create(name, **settings)
        batch = self.upload(*blobs(*kinds or (0, 1)), name=name)
        self.run("train", name=name)
        return batch

    def assign(self, samples: Any, *, name: str = "m", **params: Any) -> Any:
        return self.call("POST", f"/v1/models/{name}/assign", {"samples": samples}, params=params)

    def activate(self, version: int, *, name: str = "m") -> Any:
        return self.call("POST", f"/v1/admin/models/{name}/versions/{version}/activate")

    def bearer(self, scope: str) -> dict[str, str]:
        """The headers of a new key."""
        key = self.call("POST", "/v1/admin/keys", {"name": scope, "scope": scope})["key"]
        return {"Authorization": f"Bearer {key}"}


class LocalApi(Api):
    """The app in this process, with no worker: `work` and `wait` run the queued jobs here."""

    def __init__(self, http: Any) -> None:
        super().__init__(http)
        self.app = http.app
        self.db, self.settings = self.app.state.db, self.app.state.settings

    def work(self) -> None:
        from gmat_worker.polling import run_next

        while run_next(self.db, self.settings, ["default", "gpu"], "cpu"):
            pass
        self.place()

    def place(self) -> None:
        """Bring the stored samples' placements up to date, as a worker does beside its jobs."""
        from gmat_worker.placing import Placing

        placing = Placing(self.db, self.settings)
        while placing.turn():
            pass

    def wait(self, job_id: str) -> Any:
        self.work()
        return super().wait(job_id)

    def sweep(self) -> None:
        from gmat_app.housekeeping import sweep

        sweep(self.db, None, self.settings)

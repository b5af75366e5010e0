"""Starts each server on loopback, pinned to one core, and stops it."""

import io
import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import sysconfig
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import httpx
import numpy as np

from benchmarks.serving.load import SERVER_CORE
from gmat.records import Array

ROOT = Path(__file__).parents[2]
PEERS = Path(__file__).with_name("peers")
FIT_MIXTURE = """
import joblib, numpy as np
from sklearn.mixture import GaussianMixture
mixture = GaussianMixture(77, covariance_type="diag", random_state=0).fit(np.load("train.npy"))
joblib.dump(mixture, "mixture.joblib")
"""


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def running(
    command: list[str], folder: Path, port: int, ready: str, env: dict[str, str]
) -> Iterator[tuple[httpx.Client, int]]:
    """A client for the server once `ready` answers 200, and the server's process id."""
    clean = {name: value for name, value in os.environ.items() if not name.startswith("GMAT_")}
    log, paths = folder / f"{port}.log", [str(PEERS), str(ROOT), clean.get("PYTHONPATH")]
    with log.open("wb") as output, httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=120) as client:
        process = subprocess.Popen(
            ["taskset", "-c", str(SERVER_CORE), *command],
            cwd=folder,
            env={**clean, "PYTHONPATH": os.pathsep.join(filter(None, paths)), **env},
            stdout=output,
            stderr=subprocess.STDOUT,
        )
        try:
            deadline = time.monotonic() + 300
            while not _answers(client, ready):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"{command[0]} did not start:\n{log.read_text()[-3000:]}")
                time.sleep(0.2)
            yield client, process.pid
        finally:
            process.terminate()
            try:
                process.wait(30)
            except subprocess.TimeoutExpired:
                process.kill()


def _answers(client: httpx.Client, path: str) -> bool:
    try:
        return client.get(path).is_success
    except httpx.TransportError:
        return False


@dataclass(frozen=True)
class Service:
    admin: httpx.Client
    reader: httpx.Client  # with a `read` key, as scoring clients have
    pid: int

    def call(self, method: str, path: str, **options: Any) -> Any:
        return self.admin.request(method, path, **options).raise_for_status().json()

    def upload(self, name: str, x: Array, y: Array | None = None) -> None:
        if self.admin.get(f"/v1/models/{name}").status_code == 404:
            self.call("POST", "/v1/models", json={"name": name})
        arrays: dict[str, Any] = {"x": x} if y is None else {"x": x, "y": y}
        np.savez(file := io.BytesIO(), **arrays)
        headers = {"Content-Type": "application/x-npz"}
        self.call("POST", f"/v1/models/{name}/batches", content=file.getvalue(), headers=headers)

    def learn(self, name: str, x: Array, y: Array) -> None:
        self.upload(name, x, y)
        self.finish(self.call("POST", f"/v1/admin/models/{name}/update"))

    def finish(self, job: dict[str, Any]) -> None:
        """Wait for a job, which must activate a version."""
        while job["status"] in ("queued", "running"):
            time.sleep(0.5)
            job = self.call("GET", f"/v1/jobs/{job['id']}")
        if not job["activated"]:
            raise RuntimeError(f"{job['model']} got no active version: {job['status']}, {job['error']}")

    def memory_mb(self) -> float:
        """The API process's resident memory."""
        pages = int(Path(f"/proc/{self.pid}/statm").read_text().split()[1])
        return pages * os.sysconf("SC_PAGE_SIZE") / 2**20


@contextmanager
def gmat(folder: Path, settings: Mapping[str, str] = {}) -> Iterator[Service]:
    """`gmat serve` with these variables. Its embedded worker shares the server's core."""
    port, key = free_port(), secrets.token_urlsafe(32)
    command = [
        str(Path(sys.executable).with_name("gmat")),
        "serve",
        "--port",
        str(port),
        "--data-dir",
        "data",
    ]
    with running(command, folder, port, "/readyz", {"GMAT_ADMIN_KEY": key, **settings}) as (admin, pid):
        admin.headers["Authorization"] = f"Bearer {key}"
        made = admin.post("/v1/admin/keys", json={"name": "benchmark", "scope": "read"}).raise_for_status()
        headers = {"Authorization": f"Bearer {made.json()['key']}"}
        with httpx.Client(base_url=admin.base_url, headers=headers, timeout=120) as reader:
            yield Service(admin, reader, pid)


def prepare_peers(environment: Path, folder: Path, train: Array) -> None:
    """Install MLServer into its own environment if need be, and fit the mixture there."""
    python = str(environment / "bin/python")
    if not (environment / "bin/mlserver").exists():
        subprocess.run([sys.executable, "-m", "venv", str(environment)], check=True)
        packages = ["mlserver==1.7.1", "mlserver-sklearn==1.7.1", "httptools"]
        # From MLServer's time. They must match, and left to itself pip may find no pair that does.
        packages += [f"opentelemetry-instrumentation-{name}==0.55b1" for name in ("fastapi", "grpc")]
        # As here, so that both environments read the mixture and use one BLAS.
        packages += [f"{name}=={version(name)}" for name in ("numpy", "scikit-learn")]
        subprocess.run([python, "-m", "pip", "install", "--quiet", *packages], check=True)
    np.save(folder / "train.npy", train)
    subprocess.run([python, "-c", FIT_MIXTURE], cwd=folder, check=True)


@contextmanager
def mlserver(environment: Path, folder: Path) -> Iterator[httpx.Client]:
    """MLServer at its fastest on one core: inference in the server's process, no access log, no gzip."""
    port, repository = free_port(), folder / "repository"
    mixture = {"parameters": {"uri": str(folder / "mixture.joblib")}}
    stock = {"implementation": "mlserver_sklearn.SKLearnModel", **mixture}
    models: dict[str, dict[str, Any]] = {
        "mixture": stock,
        "mixture-batched": {**stock, "max_batch_size": 8, "max_batch_time": 0.002},
        "mixture-base64": {"implementation": "runtimes.Base64Mixture", **mixture},
        "gmat": {"implementation": "runtimes.Gmat", "parameters": {"uri": str(folder / "model.gmat")}},
    }
    for name, settings in models.items():
        (repository / name).mkdir(parents=True)
        shutil.copy(PEERS / "runtimes.py", repository / name)
        (repository / name / "model-settings.json").write_text(json.dumps({"name": name, **settings}))
    ports = {"http_port": port, "grpc_port": free_port(), "metrics_port": free_port()}
    tuning = {"parallel_workers": 0, "debug": False, "gzip_enabled": False}
    (repository / "settings.json").write_text(json.dumps({"host": "127.0.0.1", **ports, **tuning}))
    command = [str(environment / "bin/mlserver"), "start", str(repository)]
    env = {"LIBRARY_PACKAGES": sysconfig.get_path("purelib")}
    with running(command, folder, port, "/v2/models/gmat/ready", env) as (client, _):
        yield client


@contextmanager
def bare(folder: Path) -> Iterator[httpx.Client]:
    port = free_port()
    command = [sys.executable, "-m", "uvicorn", "bare:app", "--port", str(port), "--no-access-log"]
    with running(command, folder, port, "/openapi.json", {}) as (client, _):
        yield client

"""Two one-core Celery workers against one, and the same jobs with a worker killed halfway.

It needs Linux, two cores, and what the tests need: it starts PostgreSQL and Redis as they do.
"""

import argparse
import hashlib
import io
import secrets
import signal
import time
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import islice, product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks import datasets
from gmat.client import Client
from gmat.client.replies import Job
from tests.harness.processes import GMAT, Postgres, Process, Redis, Service, environment

OPENINGS, CLOSINGS = ("", "Hello. ", "Hi there, "), ("", " Thanks.")  # so that no text is a copy
KINDS, LEASE_SECONDS = 50, 5


class Cluster:
    """PostgreSQL, Redis, one API process, and a worker on each core that is asked for."""

    def __init__(self, stack: ExitStack) -> None:
        self._stack, self.workers = stack, dict[int, Process]()
        self.folder, database = (Path(stack.enter_context(TemporaryDirectory(dir="/tmp"))) for _ in range(2))
        stack.callback((postgres := Postgres(database)).stop)
        stack.callback((redis := Redis(self.folder)).stop)
        self._settings = {"database_url": postgres.new_database(), "broker_url": redis.url}
        self._settings |= {"lease_seconds": LEASE_SECONDS, "worker_threads": 1, "device": "cpu"}
        stack.callback((service := Service(self.folder, **self._settings)).close)
        self._api = service.ready().api
        self.client = stack.enter_context(Client(service.url, service.key, progress=False))

    def add_worker(self, core: int) -> None:
        command, log = ["taskset", "-c", core, *GMAT, "worker"], self.folder / f"worker{core}.log"
        self.workers[core] = worker = Process(command, log, env=environment(self._settings))
        self._stack.callback(lambda: worker.popen.poll() is None and worker.kill())

    def leader(self, job: Job) -> int:
        """The core of the worker that started the job."""
        logs = {core: worker.output().splitlines() for core, worker in self.workers.items()}
        return next(core for core in logs for line in logs[core] if "Job started" in line and job.id in line)

    def timed(self, job: Job, *, kill_at: float | None = None) -> float:
        """Seconds from now to its end. The job's own worker is the one that is killed."""
        began, record = pd.Timestamp.now("UTC"), None
        while not record or not record["finished_at"]:
            time.sleep(0.25 if kill_at else 2)  # the API shares the two cores
            record = self._api.get(f"/v1/jobs/{job.id}")
            if kill_at and record["status"] == "running" and record["progress"] >= kill_at:
                self.workers.pop(self.leader(job)).kill()
                kill_at = None
        if record["status"] != "succeeded" or kill_at:
            raise RuntimeError(f"The job {record['status']}: {record['error'] or 'too soon to be killed'}")
        return float((pd.Timestamp(record["finished_at"]) - began).total_seconds())


class Training:
    """Its outcome is a digest of the prototypes, and of their answers to some of the texts."""

    halfway = 0.25  # of the job's progress, of which embedding is the first half

    def __init__(self, cluster: Cluster, given: argparse.Namespace) -> None:
        files = (datasets.fetch(given.data, f"banking77/{part}.csv") for part in ("train", "test"))
        questions = pd.concat(map(pd.read_csv, files)).text.str.strip().drop_duplicates()
        texts = (before + text + after for before, after, text in product(OPENINGS, CLOSINGS, questions))
        self._cluster, self._texts = cluster, list(islice(texts, given.texts))
        self.title = f"Training on {len(self._texts):,} texts"

    def warm_up(self) -> None:
        """Each worker loads the pretrained model in its first job."""
        client, cores = self._cluster.client, set[int]()
        while cores != self._cluster.workers.keys():
            names = [self._stored(self._texts[:100]) for _ in self._cluster.workers]
            jobs = [client.train(name, wait=False) for name in names]
            cores |= {self._cluster.leader(client.wait(job)) for job in jobs}
            for name in names:
                client.delete(name)

    def _stored(self, texts: list[str]) -> str:
        self._cluster.client.create(name := secrets.token_hex(8))
        self._cluster.client.upload(name, texts)
        return name

    def run(self, *, killing: bool) -> tuple[float, str]:
        client, name = self._cluster.client, self._stored(self._texts)
        seconds = self._cluster.timed(
            client.train(name, wait=False), kill_at=self.halfway if killing else None
        )
        nodes = [(node.id, node.support, node.suggested_name) for node in client.tree(name)]
        answers = [
            (each.prototype, each.novelty_score) for each in client.assign(name, self._texts[::500]).results
        ]
        client.delete(name)
        return seconds, f"{len(nodes)} nodes, {digest(repr((nodes, answers)).encode())}"


class Scoring:
    """Its outcome is a digest of the result, which must have each row once."""

    def __init__(self, cluster: Cluster, given: argparse.Namespace) -> None:
        rng, self._cluster, self._rows = np.random.default_rng(0), cluster, given.rows
        x = rng.standard_normal((given.rows, given.width), np.float32)
        x += (
            3
            * rng.standard_normal((KINDS, given.width), np.float32)[kinds := rng.integers(KINDS, size=len(x))]
        )
        np.save(cluster.folder / "rows.npy", x)
        self._name, self._learned = secrets.token_hex(8), (x[:5000].copy(), kinds[:5000])
        self.title = f"Scoring {given.rows:,} rows of {given.width} numbers"

    def warm_up(self) -> None:
        client, (x, kinds) = self._cluster.client, self._learned
        if self._name not in [model.name for model in client.models()]:
            client.learn(self._name, x, kinds)
        cores = set[int]()
        while cores != self._cluster.workers.keys():
            jobs = [client.score(self._name, x, wait=False) for _ in self._cluster.workers]
            cores |= {self._cluster.leader(client.wait(job)) for job in jobs}

    def run(self, *, killing: bool) -> tuple[float, str]:
        client, began = self._cluster.client, time.monotonic()
        job = client.score(self._name, self._cluster.folder / "rows.npy", wait=False)
        sent = time.monotonic() - began
        seconds = self._cluster.timed(job, kill_at=0.4 if killing else None)
        began = time.monotonic()
        client.save_scoring(self._name, job.id, result := io.BytesIO())
        fetched = time.monotonic() - began
        client.delete_scoring(self._name, job.id)
        result.seek(0)
        if pd.read_csv(result, usecols=["row"]).row.tolist() != list(range(self._rows)):
            raise RuntimeError("The result doesn't have each row once.")
        return seconds, f"{digest(result.getvalue())}; upload {sent:.1f} s, CSV {fetched:.1f} s"


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:8]


def table(cluster: Cluster, work: Training | Scoring, runs: list[str], repeats: int) -> Iterator[str]:
    for run in runs:
        for core in (0,) if run == "one" else (0, 1):
            if core not in cluster.workers:
                cluster.add_worker(core)
        if run == "one" and 1 in cluster.workers:
            cluster.workers.pop(1).kill()
        work.warm_up()
        times, outcomes = zip(
            *(work.run(killing=run == "killed") for _ in range(1 if run == "killed" else repeats)),
            strict=True,
        )
        spread = ", ".join(f"{seconds:.2f}" for seconds in times)
        yield f"| {work.title} | {run} | {np.median(times):.2f} s ({spread}) | {outcomes[-1]} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    datasets.add_data_option(parser)
    works: dict[str, type[Scoring | Training]] = {"scoring": Scoring, "training": Training}
    parser.add_argument("--work", nargs="+", choices=works, default=list(works))
    parser.add_argument("--runs", nargs="+", choices=(runs := ["one", "two", "killed"]), default=runs)
    for name, default in (("--texts", 50_000), ("--rows", 1_000_000), ("--width", 128), ("--repeats", 1)):
        parser.add_argument(name, type=int, default=default)
    given = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the processes are still stopped
    with ExitStack() as stack:
        cluster = Cluster(stack)
        for name in given.work:
            for row in table(cluster, works[name](cluster, given), given.runs, given.repeats):
                print(row, flush=True)


if __name__ == "__main__":
    main()

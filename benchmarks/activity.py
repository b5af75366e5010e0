"""Times activity, members and similar over a large store, and scoring with `record`. Needs Linux and wrk.

The samples are far-apart clusters of pure noise, at random times of one year. That is the hardest case for
`similar`, since a cluster has no structure, and for the roll-up, since few samples share a quarter-hour.
"""

import argparse
import io
import os
import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from benchmarks.serving import servers
from benchmarks.serving.load import Call, wrk
from benchmarks.serving.servers import Service
from gmat.records import Array

MODEL = "/v1/models/activity"
KINDS, LEARNED_ROWS, QUERIES, TOP, REPEATS = 20, 2000, 100, 10, 5
YEAR = 1_735_689_600, 1_767_225_600
COUNTER = "@" * 12  # wrk writes a running number over it


def draw(rows: int, width: int, seed: int) -> tuple[Array, Array]:
    centres, random = np.random.default_rng(0).normal(0, 3, (KINDS, width)), np.random.default_rng([1, seed])
    kinds = random.integers(KINDS, size=rows)
    return random.standard_normal((rows, width), np.float32) + centres.astype(np.float32)[kinds], kinds


def batches(options: argparse.Namespace) -> Iterator[tuple[Array, Array]]:
    edges = [0, *range(LEARNED_ROWS, options.rows, options.batch_rows), options.rows]
    return (draw(rows, options.width, seed) for seed, rows in enumerate(np.diff(edges).tolist(), 1))


def fill(service: Service, options: argparse.Namespace) -> None:
    """The model learns the first batch. The others are only stored, which is all the same to these routes."""
    service.call("POST", "/v1/models", json={"name": "activity"})
    for number, (x, kinds) in enumerate(batches(options)):
        if number == 0:
            service.learn("activity", x, kinds)
            continue
        np.savez(file := io.BytesIO(), x=x, times=np.random.default_rng(number).uniform(*YEAR, len(x)))
        headers = {"Content-Type": "application/x-npz"}
        service.call("POST", f"{MODEL}/batches", content=file.getvalue(), headers=headers)
    catch_up(service)


def catch_up(service: Service) -> None:
    while (reply := service.call("GET", f"{MODEL}/activity", params={"limit": 1, "wait": 60}))["behind"]:
        if reply["stalled"]:
            raise RuntimeError(reply["stalled"])


def latencies(service: Service, options: argparse.Namespace) -> None:
    prototype = service.call("GET", f"{MODEL}/prototypes")["items"][0]["id"]
    members, queries = f"prototypes/{prototype}/members", draw(REPEATS, options.width, 0)[0]
    for path in (
        "activity?step=day&zone=Europe/Berlin",
        "activity?step=hour&zone=Asia/Kathmandu",
        members,
        f"{members}?by=typical",
        "samples?novel=true&from=2025-06-01&to=2025-06-08",
        "similar",
    ):
        seconds, cpu = [], cpu_seconds(service)
        for query in queries:
            body: dict[str, Any] = {"json": {"samples": [query.tolist()]}} if path == "similar" else {}
            started = time.perf_counter()
            service.admin.request("POST" if body else "GET", f"{MODEL}/{path}", **body).raise_for_status()
            seconds.append(time.perf_counter() - started)
        cpu = (cpu_seconds(service) - cpu) / REPEATS
        median, slowest = statistics.median(seconds), max(seconds)
        print(f"| {path} | median {median:.2f} s | slowest {slowest:.2f} s | API CPU {cpu:.2f} s |")


def recall(service: Service, options: argparse.Namespace) -> None:
    """The model scales all elements alike, so the nearest embeddings are the nearest vectors."""
    queries = draw(QUERIES, options.width, 0)[0].astype(float)
    tenth = np.empty((QUERIES, 0))
    for x, _ in batches(options):
        x = x.astype(float)
        squared = np.square(x).sum(1) - 2 * queries @ x.T + np.square(queries).sum(1, keepdims=True)
        tenth = np.partition(np.hstack([tenth, squared]), TOP - 1)[:, :TOP]
    results = service.call("POST", f"{MODEL}/similar", json={"samples": queries.tolist()})["results"]
    found = np.array([[each["sample"] for each in result["neighbours"]] for result in results])
    hits = np.square(found - queries[:, None]).sum(2) <= tenth.max(1, keepdims=True) * (1 + 1e-6)
    print(f"| similar | {hits.mean():.1%} of the true {TOP} nearest, for {QUERIES} samples |")
    peak = next(
        line for line in Path(f"/proc/{service.pid}/status").read_text().splitlines() if "VmHWM" in line
    )
    print(f"| the API process | peak memory {int(peak.split()[1]) / 1024:.0f} MB, with the uploads |")


def placing_again(service: Service) -> None:
    ids = [each["id"] for each in service.call("GET", f"{MODEL}/prototypes")["items"]]
    job = service.call("POST", "/v1/admin/models/activity/merge", json={"prototypes": ids[:2]})
    while not service.call("GET", f"/v1/jobs/{job['id']}")["finished_at"]:
        time.sleep(0.05)
    started = time.perf_counter()
    catch_up(service)
    print(f"| placing all again, after a merge | {time.perf_counter() - started:.1f} s |")


def recording(service: Service, options: argparse.Namespace) -> None:
    """Each request has one sample, with an id that is new."""
    rates: dict[str, list[float]] = {"false": [], "true": []}
    for turn in range(3):
        bodies = [
            {"samples": [x.tolist()], "ids": [f"{turn}-{COUNTER}"]} for x in draw(50, options.width, 0)[0]
        ]
        for record, measured in rates.items():
            calls = [Call(f"{MODEL}/assign?record={record}", orjson.dumps(body)) for body in bodies]
            timing = wrk(service.admin, calls, options.seconds)
            if timing.errors:
                raise RuntimeError(f"{timing.errors} requests failed.")
            measured.append(timing.rate)
    plain, recorded = map(statistics.median, rates.values())
    print(f"| one row | {plain:,.0f} a second | with record {recorded:,.0f} | {recorded / plain:.0%} |")


def cpu_seconds(service: Service) -> float:
    fields = Path(f"/proc/{service.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--width", type=int, default=32)
    parser.add_argument("--batch-rows", type=int, default=50_000)
    parser.add_argument("--seconds", type=int, default=5, help="of each turn of scoring")
    parser.add_argument("--database-url", help="an empty PostgreSQL database; by default SQLite")
    options = parser.parse_args()
    settings = {"GMAT_DATABASE_URL": options.database_url} if options.database_url else {}
    with tempfile.TemporaryDirectory() as folder, servers.gmat(Path(folder), settings) as service:
        fill(service, options)
        latencies(service, options)
        recall(service, options)
        placing_again(service)
        recording(service, options)


if __name__ == "__main__":
    main()

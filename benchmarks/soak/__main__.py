"""Kills and restarts replicas, workers, Redis and PostgreSQL at random, under uploads, updates, scorings
and webhooks. Exits with 1 if anything was lost, doubled or left undone. The seed fixes the data, the
victims and the pauses, but not how the processes interleave.
"""

import argparse
import math
import os
import random
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from itertools import count
from pathlib import Path

from benchmarks.soak.cluster import Cluster, Member
from benchmarks.soak.traffic import MODELS, PATIENCE_SECONDS, Traffic
from tests.harness.webhooks import Receiver

PARTS = ("postgres", "redis", "api", "worker")  # in the order of their restarts
AIM_SECONDS = 3  # that a kill waits for a job to be running


def strike(cluster: Cluster, parts: list[str], rng: random.Random) -> bool:
    """SIGKILL to these parts at once, and a restart. True if a job was running."""
    members: dict[str, Member] = {"api": rng.choice(cluster.replicas), "worker": rng.choice(cluster.workers)}
    time.sleep(rng.uniform(0, 0.1))
    deadline, running = time.monotonic() + AIM_SECONDS, list[str]()
    while parts != ["api"] and not running and time.monotonic() < deadline:  # a replica is hit in mid-request
        running = cluster.column("SELECT worker FROM jobs WHERE status = 'running'")
        time.sleep(0.05)
    members["worker"] = next((w for w in cluster.workers if w.worker_name in running), members["worker"])
    for member in (*cluster.replicas, *cluster.workers):
        member.require_alive()
    steps = {
        "postgres": (cluster.postgres.kill, cluster.restart_postgres),
        "redis": (cluster.redis.kill, cluster.redis.start),
        **{part: (member.kill, member.start) for part, member in members.items()},
    }
    for part in parts:
        steps[part][0]()
    time.sleep(rng.uniform(0, 1))
    for part in sorted(parts, key=PARTS.index):
        steps[part][1]()
    return bool(running)


def drain(traffic: Traffic) -> float:
    began = time.monotonic()
    while not traffic.is_drained():
        if time.monotonic() - began > PATIENCE_SECONDS:
            traffic.faults.append(f"It had not drained after {PATIENCE_SECONDS} s.")
            break
        time.sleep(2)
    return time.monotonic() - began


def soak(folder: Path, kills: int, seed: int, minutes: float) -> list[str]:
    rng, killed, busy = random.Random(seed), Counter[str](), 0
    with ExitStack() as stack:
        receiver = stack.enter_context(Receiver())
        cluster = Cluster(stack, folder)
        traffic = Traffic(cluster, receiver, seed)
        drain(traffic)
        users, sent, numbers = ThreadPoolExecutor(8), list[Future[None]](), count(len(MODELS))
        stack.callback(users.shutdown, wait=False, cancel_futures=True)
        deadline = time.monotonic() + 60 * minutes
        while (left := kills - killed.total()) > 0 and time.monotonic() < deadline:
            number = next(numbers)
            sent += [users.submit(send, number) for send in (traffic.upload, traffic.update, traffic.score)]
            receiver.status = rng.choice([204, 204, 204, 503])
            parts = rng.sample(PARTS, min(left, rng.choice([1, 1, 2])))
            busy += len(parts) * strike(cluster, parts, rng)
            killed.update(parts)
            print(f"{killed.total()}: {' and '.join(parts)}", file=sys.stderr, flush=True)
        receiver.status = 204
        for request in sent:
            request.result()
        figures = {"Kills": dict(killed), "Kills seen to hit a running job": busy}
        figures["Seconds to drain"] = round(drain(traffic))
        for name, value in (figures | traffic.check()).items():
            print(f"| {name} | {value} |")
        for member in (*cluster.replicas, *cluster.workers):
            member.require_alive()
        if len(list(traffic.items("/v1/admin/workers"))) < len(cluster.workers):
            traffic.faults.append("A worker no longer takes jobs.")
    return traffic.faults


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--minutes", type=float, default=math.inf, help="stop killing after so long")
    given = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the processes are still stopped
    os.environ["OMP_NUM_THREADS"] = "1"  # a thread pool would not outlive the forks
    folder = Path(tempfile.mkdtemp(prefix="gmat-soak-", dir="/tmp"))
    folder.chmod(0o755)  # for PostgreSQL's user
    print(f"The logs are in {folder}, which stays if the run fails.", file=sys.stderr)
    if faults := soak(folder, given.kills, given.seed, given.minutes):
        sys.exit("\n".join(faults))
    shutil.rmtree(folder)
    print("Nothing was lost or doubled.")


if __name__ == "__main__":
    main()

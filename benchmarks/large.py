"""Time and memory of training on many rows through a running service, on one core. Needs Linux.

    python -m benchmarks.large --rows 10000000 --width 32 --rare 100

The rows are 20 far-apart clusters, and one more of `--rare` rows that are scattered among them.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.activity import draw
from benchmarks.serving import servers
from benchmarks.serving.servers import Service
from gmat.records import Array

MODEL = "/v1/models/large"
BATCH_ROWS = 100_000


def store(service: Service, rows: int, rare: Array) -> None:
    places = np.random.default_rng(2).choice(rows, len(rare), replace=False)
    for start in range(0, rows, BATCH_ROWS):
        x = draw(min(BATCH_ROWS, rows - start), rare.shape[1], start)[0]
        here = (start <= places) & (places < start + len(x))
        x[places[here] - start] = rare[here]
        service.upload("large", x)


def peak_gigabytes(pid: int) -> list[float]:
    """Of a process and of each of its descendants."""
    process = Path(f"/proc/{pid}")
    own = int((process / "status").read_text().partition("VmHWM:")[2].split()[0]) * 1024 / 1e9
    children = [int(child) for file in process.glob("task/*/children") for child in file.read_text().split()]
    return [own, *(peak for child in children for peak in peak_gigabytes(child))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--width", type=int, default=32)
    parser.add_argument("--rare", type=int, default=100)
    options = parser.parse_args()
    random = np.random.default_rng(3)
    rare = random.normal(random.normal(0, 3, options.width), 1, (options.rare, options.width)).astype("f4")
    with tempfile.TemporaryDirectory() as folder, servers.gmat(Path(folder)) as service:
        started = time.monotonic()
        store(service, options.rows, rare)
        stored = time.monotonic()
        job = service.call("POST", "/v1/admin/models/large/train")
        while job["status"] in ("queued", "running"):
            time.sleep(0.5)
            job = service.call("GET", f"/v1/jobs/{job['id']}")
        trained, peak = time.monotonic(), max(peak_gigabytes(service.pid))
        results = service.call("POST", f"{MODEL}/assign", json={"samples": rare.tolist()})["results"]
        homes = np.bincount([result["prototype"] for result in results])
        support = service.call("GET", f"{MODEL}/prototypes/{homes.argmax()}")["support"]
    print(
        f"| {options.rows:,} x {options.width} | stored in {stored - started:.0f} s | trained in "
        f"{trained - stored:.0f} s | {peak:.2f} GB | {job['result']['prototypes']} prototypes | "
        f"{homes.max()} of {options.rare} rare rows in a prototype of {support} |"
    )


if __name__ == "__main__":
    main()

"""Tables, text and photos, through a running service and the command line.

    python -m benchmarks.inputs [--data DIR] [--only NAME ...]

It needs the extras `text` and `photos`, and Linux, where it reads the service's memory from /proc.
"""

import argparse
import io
import json
import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx
import numpy as np
import pandas as pd
from PIL import Image
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.cluster import contingency_matrix

from benchmarks import datasets

GMAT = [sys.executable, "-m", "gmat_app.cli"]
PHOTOGRAPHS = ("astronaut", "camera", "chelsea", "coffee", "rocket", "hubble_deep_field")
SEEDS = range(5)

Rows = Iterator[tuple[str, str]]


@dataclass(frozen=True)
class Bench:
    folder: Path
    options: argparse.Namespace
    http: httpx.Client
    environment: dict[str, str]
    pid: int

    def gmat(self, *arguments: Any) -> str:
        command = [*GMAT, *map(str, arguments)]
        done = subprocess.run(command, env=self.environment, capture_output=True, text=True)
        if done.returncode:
            sys.exit(f"gmat {arguments[0]} failed: {done.stderr}")
        return done.stdout

    def ask(self, command: str, model: str, file: Path) -> list[dict[str, Any]]:
        return json.loads(self.gmat(command, model, file, "--format", "json"))

    def csv(self, frame: Any) -> Path:
        path = self.folder / f"{secrets.token_hex(4)}.csv"
        frame.to_csv(path, index=False)
        return path


def tickets(bench: Bench) -> Rows:
    train, test = (datasets.fetch(bench.options.data, f"banking77/{part}.csv") for part in ("train", "test"))
    started = time.monotonic()
    bench.gmat("learn", "tickets", train, "--text-column", "text", "--label-column", "category")
    seconds = time.monotonic() - started
    right = pd.read_csv(test).category == [row["label"] for row in bench.ask("assign", "tickets", test)]
    yield "BANKING77 as text", f"accuracy {right.mean():.1%}, learned in {seconds:.0f} s"


def wine(bench: Bench) -> Rows:
    frame, kinds = load_wine(return_X_y=True, as_frame=True)

    def cluster(name: str, table: Any) -> tuple[int, float]:
        bench.gmat("learn", name, file := bench.csv(table))
        found = [row["prototype"] for row in bench.ask("assign", name, file)]
        return len(set(found)), adjusted_rand_score(kinds, found)

    count, ari = cluster("wine", frame)
    yield "Wine, unlabelled", f"{count} prototypes, ARI {ari:.2f}"
    masks = (np.random.default_rng(seed).random(frame.shape) < 0.1 for seed in SEEDS)
    counts, aris = np.array([cluster(f"wine-{n}", frame.mask(mask)) for n, mask in enumerate(masks)]).T
    yield (
        f"A tenth of its cells blank, {len(SEEDS)} draws",
        f"{' or '.join(f'{count:.0f}' for count in np.unique(counts))} prototypes, "
        f"ARI {aris.mean():.2f} (lowest {aris.min():.2f})",
    )


def cancer(bench: Bench) -> Rows:
    frame = load_breast_cancer(as_frame=True).data.sample(frac=1, random_state=0)
    train, test = frame[:420], frame[420:]
    bench.gmat("learn", "cancer", bench.csv(train))
    random = np.random.default_rng(0)
    fields, signs = random.integers(0, frame.shape[1], len(test)), random.choice([-1, 1], (len(test), 1))
    moved = test + 5 * signs * np.eye(frame.shape[1])[fields] * train.std().to_numpy()
    findings = [row["features"]["deviating"] for row in bench.ask("explain", "cancer", bench.csv(moved))]
    firsts = [found[0]["name"] if found else None for found in findings]
    yield (
        "Breast cancer, one field moved by 5 SD",
        f"ranked first in {(frame.columns[fields] == firsts).mean():.0%}",
    )
    low, high = train["mean perimeter"].quantile([0.1, 0.9])
    is_small = test["mean radius"] < train["mean radius"].median()
    broken = test.assign(**{"mean perimeter": np.where(is_small, high, low)})
    flagged, false = (
        np.mean([row["is_novel"] for row in bench.ask("assign", "cancer", bench.csv(table))])
        for table in (broken, test)
    )
    yield (
        "A perimeter in range that contradicts the radius",
        f"{flagged:.0%} flagged ({false:.1%} of untouched rows)",
    )


def photos(bench: Bench) -> Rows:
    import skimage.data

    random = np.random.default_rng(0)
    originals = [Image.fromarray(getattr(skimage.data, name)()) for name in PHOTOGRAPHS]
    sources = random.permutation(np.repeat(range(len(originals)), 40))
    path = bench.folder / "photos.zip"
    with zipfile.ZipFile(path, "w") as archive:
        for number, source in enumerate(sources):
            whole = np.array(originals[source].size)
            size = whole * random.uniform(0.4, 0.9, 2)
            corner = (whole - size) * random.random(2)
            crop = originals[source].crop((*corner, *(corner + size)))
            crop = crop.resize(tuple((size / size.max() * random.uniform(128, 480)).astype(int)))
            pixels = (np.asarray(crop) * random.uniform(0.6, 1.3)).clip(0, 255).astype(np.uint8)
            Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=85)
            archive.writestr(f"{number:03}.jpg", file.getvalue())
    bench.gmat("learn", "photos", path)
    counts = contingency_matrix(sources, [row["prototype"] for row in bench.ask("assign", "photos", path)])
    purity = counts.max(axis=0).sum() / len(sources)
    yield f"{len(sources)} crops of six photographs", f"{counts.shape[1]} prototypes, purity {purity:.1%}"


def upload(bench: Bench) -> Rows:
    random = np.random.default_rng(0)
    block = pd.DataFrame(random.normal(size=(10_000, 20)).round(4)).add_prefix("sensor ")
    block["site"] = random.choice(["north", "south", "east"], len(block))
    path = bench.csv(block)
    with path.open("a") as file:
        text = block.to_csv(index=False, header=False)
        while file.tell() < bench.options.megabytes * 10**6:
            file.write(text)
    bench.gmat("learn", "live", bench.csv(block[:500]))
    bench.http.post("/v1/models", json={"name": "large"}).raise_for_status()
    sample = {"samples": block[:1].to_dict("records")}

    def score() -> float:
        started = time.monotonic()
        bench.http.post("/v1/models/live/assign", json=sample).raise_for_status()
        return time.monotonic() - started

    score()
    Path(f"/proc/{bench.pid}/clear_refs").write_text("5")  # resets the peak
    before, started, waits = _peak_megabytes(bench.pid), time.monotonic(), []
    with path.open("rb") as body, ThreadPoolExecutor(1) as pool:
        headers = {"Content-Type": "text/csv"}
        sending = pool.submit(bench.http.post, "/v1/models/large/batches", content=body, headers=headers)
        while not sending.done():
            waits.append(score())
            time.sleep(0.02)
    rows, seconds = sending.result().raise_for_status().json()["rows"], time.monotonic() - started
    yield (
        f"A {path.stat().st_size / 1e6:.0f} MB CSV of {rows:,} rows",
        f"stored in {seconds:.0f} s, memory +{_peak_megabytes(bench.pid) - before:.0f} MB; {len(waits)} "
        f"scores meanwhile, median {np.median(waits) * 1e3:.0f} ms, slowest {max(waits) * 1e3:.0f} ms",
    )


def _peak_megabytes(pid: int) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


@contextmanager
def running(options: argparse.Namespace) -> Iterator[Bench]:
    """`gmat serve` on loopback, with a new data directory."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url, key = f"http://127.0.0.1:{port}", secrets.token_hex(16)
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GMAT_")}
    environment |= {"GMAT_URL": url, "GMAT_KEY": key, "GMAT_ADMIN_KEY": key}
    headers = {"Authorization": f"Bearer {key}"}
    with (
        tempfile.TemporaryDirectory() as folder,
        (log := Path(folder, "log")).open("w") as output,
        httpx.Client(base_url=url, headers=headers, timeout=600, trust_env=False) as http,
    ):
        command = [*GMAT, "serve", "--port", str(port), "--data-dir", folder]
        server = subprocess.Popen(command, env=environment, stdout=output, stderr=output)
        try:
            while server.poll() is None:
                with suppress(httpx.TransportError):
                    if http.get("/readyz").is_success:
                        break
                time.sleep(0.2)
            else:
                sys.exit(f"The service didn't start:\n{log.read_text()}")
            yield Bench(Path(folder), options, http, environment, server.pid)
        finally:
            server.terminate()
            server.wait()


def main() -> None:
    # The upload goes first, while the heap has no freed room that would hide its growth.
    parts = {part.__name__: part for part in (upload, wine, cancer, photos, tickets)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    datasets.add_data_option(parser)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--megabytes", type=float, default=200, help="the size of the large CSV")
    options = parser.parse_args()
    with running(options) as bench:
        print("| Data | Result |\n|---|---|")
        for name in options.only:
            for row in parts[name](bench):
                print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()

"""Text through the service, against an earlier commit, and how far the fast runtime's vectors stray.

    python -m benchmarks.text_speed [--against COMMIT] [--rows service agreement]

The servers run side by side, each pinned to the same core, and take turns.
"""

import argparse
import io
import json
import os
import subprocess
import tarfile
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch

from benchmarks import datasets
from benchmarks.serving import servers
from gmat.constants import DEFAULTS
from gmat.features.pretrained import download
from gmat.features.runtime import PRECISION
from gmat.features.sentences import SentenceModel
from gmat.inputs.conforming import backbone_name

RELEASE = "a389725"  # 0.1.0
PACKAGES = {"gmat": "gmat", "gmat_app": "app", "gmat_worker": "worker", "gmat_migrations": "migrations"}
LEARNED, ROUNDS, SINGLES, BULK = 200, 5, 40, 512


def checked_out(commit: str, folder: Path) -> str:
    """A folder for `PYTHONPATH`, with the commit's packages under their installed names."""
    command = ["git", "archive", commit, *PACKAGES.values()]
    archive = subprocess.run(command, cwd=servers.ROOT, check=True, capture_output=True).stdout
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    for name, source in PACKAGES.items():
        (folder / source).rename(folder / name)
    return str(folder)


def learn(service: servers.Service, texts: list[str]) -> None:
    service.call("POST", "/v1/models", json={"name": "desk"})
    service.call("POST", "/v1/models/desk/batches", json={"samples": texts})
    job = service.call("POST", "/v1/admin/models/desk/update")
    while service.call("GET", f"/v1/jobs/{job['id']}")["status"] in ("queued", "running"):
        time.sleep(0.5)


def seconds(service: servers.Service, texts: list[str]) -> float:
    started = time.perf_counter()
    service.reader.post("/v1/models/desk/assign", json={"samples": texts}).raise_for_status().json()
    return time.perf_counter() - started


def through_the_service(tickets: list[str], against: str, folder: Path) -> None:
    variants = {against: (against, "auto"), "float32": ("HEAD", "float32"), "default": ("HEAD", "auto")}
    with ExitStack() as stack:
        services = {}
        for name, (commit, precision) in variants.items():
            (home := folder / name).mkdir()
            variables = {"PYTHONPATH": checked_out(commit, home / "code"), PRECISION: precision}
            services[name] = service = stack.enter_context(servers.gmat(home, variables))
            learn(service, tickets[:LEARNED])
            seconds(service, tickets[:BULK])
        single: dict[str, list[float]] = {name: [] for name in services}
        bulk: dict[str, list[float]] = {name: [] for name in services}
        for start in range(BULK, (ROUNDS + 1) * BULK, BULK):
            for name, service in services.items():
                single[name] += [seconds(service, [text]) for text in tickets[start : start + SINGLES]]
                bulk[name].append(seconds(service, tickets[start : start + BULK]))
    print(f"| | One text, median | Ratio | Texts a second, {BULK} a request | Ratio |\n|---|---|---|---|---|")
    for name in services:
        one, many = np.median(single[name]), sum(bulk[name])
        print(
            f"| {name} | {1000 * one:.1f} ms | {np.median(single[against]) / one:.1f} "
            f"| {ROUNDS * BULK / many:.0f} | {sum(bulk[against]) / many:.1f} |"
        )


def agreement(tickets: list[str]) -> None:
    """Against the network in float32, which the tests hold to sentence-transformers."""
    rng, folder = np.random.default_rng(0), download(backbone_name("text"), None)
    code = [line for line in Path(json.decoder.__file__).read_text().splitlines() if line.strip()]
    sorts = {
        "tickets": tickets[:500],
        "single words": sorted({word for text in tickets[:40] for word in text.split()}),
        "long texts": [" ".join(rng.choice(tickets, count)) for count in (5, 10, 20, 40) * 3],
        "lines of code": code[:200],
        "random characters": ["".join(map(chr, rng.integers(33, 0x500, size))) for size in range(60)],
    }
    fast = SentenceModel.read(folder)
    with patch.dict(os.environ, {PRECISION: "float32"}):
        exact = SentenceModel.read(folder)
    print("| Texts | Least cosine |\n|---|---|")
    for name, texts in sorts.items():
        with torch.inference_mode():
            cosines = torch.cosine_similarity(fast(texts, DEFAULTS), exact(texts, DEFAULTS))
        print(f"| {len(texts)} {name} | {cosines.min():.5f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    datasets.add_data_option(parser)
    parser.add_argument("--against", default=RELEASE, help="the commit that HEAD is compared with")
    parser.add_argument("--rows", nargs="+", choices=(rows := ["service", "agreement"]), default=rows)
    given = parser.parse_args()
    table = pd.read_csv(datasets.fetch(given.data, "banking77/test.csv"))
    tickets = table.text.sample(frac=1, random_state=0).tolist()
    if "service" in given.rows:
        with tempfile.TemporaryDirectory() as folder:
            through_the_service(tickets, given.against, Path(folder))
    if "agreement" in given.rows:
        agreement(tickets)


if __name__ == "__main__":
    main()

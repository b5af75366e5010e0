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
from itertools import product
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
from gmat.records import Array

RELEASE = "a389725"  # 0.1.0
PACKAGES = {"gmat": "gmat", "gmat_app": "app", "gmat_worker": "worker", "gmat_migrations": "migrations"}
LEARNED, ROUNDS, SINGLES, BULK = 100, 3, 40, 256


def checked_out(commit: str, folder: Path) -> str:
    """A folder for `PYTHONPATH`, with the commit's packages under their folders' names and their own."""
    command = ["git", "archive", commit, *PACKAGES.values()]
    archive = subprocess.run(command, cwd=servers.ROOT, check=True, capture_output=True).stdout
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    for name, source in PACKAGES.items():
        if name != source:
            (folder / name).symlink_to(source)
    return str(folder)


def learn(service: servers.Service, texts: list[str]) -> None:
    service.call("POST", "/v1/models", json={"name": "desk"})
    service.call("POST", "/v1/models/desk/batches", json={"samples": texts})
    job = service.call("POST", "/v1/admin/models/desk/update")
    while service.call("GET", f"/v1/jobs/{job['id']}")["status"] in ("queued", "running"):
        time.sleep(0.5)


def seconds(service: servers.Service, requests: list[list[str]]) -> Array:
    """For a text: on the clock, and of the server's CPU, which other load disturbs less."""

    def now() -> Array:
        ticks = Path(f"/proc/{service.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
        return np.array([time.perf_counter(), sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")])

    started = now()
    for texts in requests:
        service.reader.post("/v1/models/desk/assign", json={"samples": texts}).raise_for_status().json()
    return (now() - started) / sum(map(len, requests))


def through_the_service(tickets: list[str], against: str, precisions: list[str], folder: Path) -> None:
    variants = {against: (against, "auto")} | {each: ("HEAD", each) for each in precisions}
    with ExitStack() as stack:
        services = {}
        for name, (commit, precision) in variants.items():
            (home := folder / name).mkdir()
            variables = {"PYTHONPATH": checked_out(commit, home / "code"), PRECISION: precision}
            services[name] = service = stack.enter_context(servers.gmat(home, variables))
            learn(service, tickets[:LEARNED])
            seconds(service, [tickets[:BULK], *([text] for text in tickets[:SINGLES])])
        single, bulk = ({name: np.zeros(2) for name in services} for _ in range(2))
        for start in range(BULK, (ROUNDS + 1) * BULK, BULK):
            for name, service in services.items():
                some = tickets[start : start + BULK]
                single[name] += seconds(service, [[text] for text in some[:SINGLES]]) / ROUNDS
                bulk[name] += seconds(service, [some]) / ROUNDS
    print(
        f"| | By | One text | Ratio | Texts a second, {BULK} a request | Ratio |\n|---|---|---|---|---|---|"
    )
    for (at, clock), name in product(enumerate(("the clock", "CPU time")), services):
        one, many = single[name][at], bulk[name][at]
        print(
            f"| {name} | {clock} | {1000 * one:.1f} ms | {single[against][at] / one:.1f} "
            f"| {1 / many:.0f} | {bulk[against][at] / many:.1f} |"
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
    parser.add_argument("--precisions", nargs="+", choices=["auto", "float32"], default=["auto"])
    parser.add_argument("--rows", nargs="+", choices=(rows := ["service", "agreement"]), default=rows)
    given = parser.parse_args()
    table = pd.read_csv(datasets.fetch(given.data, "banking77/test.csv"))
    tickets = table.text.sample(frac=1, random_state=0).tolist()
    if "service" in given.rows:
        with tempfile.TemporaryDirectory() as folder:
            through_the_service(tickets, given.against, given.precisions, Path(folder))
    if "agreement" in given.rows:
        agreement(tickets)


if __name__ == "__main__":
    main()

"""Times scoring: each server in turn on one core, and wrk on another. Needs Linux, wrk and two cores."""

import argparse
import itertools
import shutil
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import httpx
import numpy as np

from benchmarks import datasets
from benchmarks.serving import load, servers
from benchmarks.serving.load import Call, wrk
from benchmarks.serving.report import BARE, CUSTOM, LIBRARY, MIXTURE, OURS, Report
from benchmarks.serving.servers import Service
from gmat.records import Array

ROWS = ("single", "json", "binary", "training", "scaling", "soak")
BULK = 256
MODEL = "/v1/models/banking"
ASSIGN = f"{MODEL}/assign"
INFER = "/v2/models/banking/infer"

Form = Callable[[str, Array], Call]


@dataclass(frozen=True)
class Bench:
    options: argparse.Namespace
    report: Report
    test: Array  # shuffled, so that a request mixes intents

    def calls(self, form: Form, path: str, rows: int) -> list[Call]:
        """Requests that differ from each other, so that no cache is kinder than real traffic."""
        count = min(len(self.test) // rows, 200 if rows == 1 else 4)
        return [form(path, self.test[i * rows : (i + 1) * rows]) for i in range(count)]

    def time(self, work: str, server: str, name: str, client: httpx.Client, form: Form, path: str) -> None:
        rows = 1 if work == "single" else BULK
        # The binary row is held against MLServer's stock runtime too, which only takes JSON.
        needed = work == "json" and server == MIXTURE and "binary" in self.options.rows
        if work in self.options.rows or needed:
            timing = wrk(client, self.calls(form, path, rows), self.options.seconds)
            self.report.add(work, server, name, rows, timing)


def throughput(bench: Bench, service: Service) -> None:
    bench.time("single", OURS, "JSON", service.reader, load.as_json, ASSIGN)
    bench.time("json", OURS, "JSON", service.reader, load.as_json, ASSIGN)
    bench.time("binary", OURS, "binary tensors", service.reader, load.as_binary_tensor, INFER)
    bench.time("binary", OURS, "npy in, JSON out", service.reader, load.as_npy, ASSIGN)


def peers(bench: Bench, folder: Path) -> None:
    def infer(model: str) -> str:
        return f"/v2/models/{model}/infer"

    with servers.mlserver(bench.options.mlserver, folder) as client:
        for work in ("single", "json"):
            bench.time(work, MIXTURE, "JSON", client, load.as_json_tensor, infer("mixture"))
            bench.time(work, LIBRARY, "JSON", client, load.as_json_tensor, infer("gmat"))
        bench.time("single", MIXTURE, "JSON, batched", client, load.as_json_tensor, infer("mixture-batched"))
        bench.time("binary", CUSTOM, "base64", client, load.as_base64_tensor, infer("mixture-base64"))
    with servers.bare(folder) as client:
        for work in ("single", "json"):
            bench.time(work, BARE, "JSON", client, load.as_json, "/json")
        bench.time("binary", BARE, "raw floats", client, lambda path, x: Call(path, x.tobytes()), "/binary")


def training(bench: Bench, service: Service, images: Array) -> None:
    """About 200 requests a second, before and during a job that trains on MNIST."""
    calls, seconds = bench.calls(load.as_json, ASSIGN, 1), 3 * bench.options.seconds
    service.upload("mnist", images)
    bench.report.add(
        "training", OURS, "idle", 1, wrk(service.reader, calls, seconds, connections=2, pause_ms=10)
    )
    job = service.call("POST", "/v1/admin/models/mnist/train")["id"]

    def status() -> str:
        return service.call("GET", f"/v1/jobs/{job}")["status"]

    while status() == "queued":
        time.sleep(0.2)
    timing = wrk(service.reader, calls, seconds, connections=2, pause_ms=10)
    if status() != "running":
        raise RuntimeError(f"The MNIST job was {status()} before the timing ended. Lower --seconds.")
    bench.report.add("training", OURS, "while training", 1, timing)
    service.call("POST", f"/v1/admin/jobs/{job}/cancel")
    while status() == "running":
        time.sleep(0.5)


def scaling(bench: Bench, service: Service, x: Array, y: Array) -> None:
    service.learn("few", x[y < 7], y[y < 7])
    for name, rows in (("few", BULK), ("banking", BULK), ("banking", 10 * BULK)):
        count = len(service.call("GET", f"/v1/models/{name}/prototypes?limit=1000")["items"])
        calls = bench.calls(load.as_binary_tensor, f"/v2/models/{name}/infer", rows)
        timing = wrk(service.reader, calls, max(1, bench.options.seconds // 2), connections=1)
        bench.report.add("scaling", OURS, f"{rows} rows and {count} prototypes", rows, timing)


def soak(bench: Bench, service: Service, labels: Array) -> None:
    """Every scoring route at once, while two versions take turns being active."""
    service.learn("banking", bench.test[:1000], labels[:1000])
    mix: list[tuple[Form, str, int]] = [
        *[(load.as_json, ASSIGN, 1)] * 8,
        (load.as_json, f"{ASSIGN}?version=1", 1),
        (load.as_json, ASSIGN, BULK),
        (load.as_npy, ASSIGN, BULK),
        (load.as_binary_tensor, INFER, BULK),
        *[(load.as_json, f"{MODEL}/{verb}", 4) for verb in ("explain", "reconstruct", "embed")],
    ]
    calls = [form(path, bench.test[i : i + rows]) for i, (form, path, rows) in enumerate(mix)]
    memory, versions = [], itertools.cycle((1, 2))
    with ThreadPoolExecutor(1) as pool:
        run = pool.submit(wrk, service.reader, calls, bench.options.soak)
        while not run.done():
            number = next(versions)
            service.call("POST", f"/v1/admin/models/banking/versions/{number}/activate")
            if (served := calls[0].send(service.reader).json()["version"]) != number:
                raise RuntimeError(f"Version {served} answered after version {number} was activated.")
            memory.append(round(service.memory_mb(), 1))
            time.sleep(1)
    bench.report.add("soak", OURS, "mixed", sum(rows for *_, rows in mix) / len(mix), run.result())
    bench.report.note(soak={"swaps": len(memory), "memory_mb": memory})


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.serving", description=__doc__)
    add = parser.add_argument
    datasets.add_data_option(parser)
    add("--rows", nargs="+", choices=ROWS, default=ROWS, help="what to time (default: all)")
    add("--seconds", type=int, default=5, help="the length of each timing (default: 5)")
    add("--soak", type=int, default=300, help="the length of the soak in seconds (default: 300)")
    add("--no-peers", action="store_true", help="time our service alone")
    add(
        "--mlserver",
        type=lambda text: Path(text).absolute(),
        default=Path.home() / ".cache/gmat/mlserver",
        help="MLServer's virtual environment, made if missing (default: ~/.cache/gmat/mlserver)",
    )
    add("--out", type=Path, help="a JSON file, rewritten after every timing")
    options = parser.parse_args()
    if not shutil.which("wrk"):
        parser.error("wrk is not installed. On Debian: apt-get install wrk")
    if load.SERVER_CORE == load.CLIENT_CORE:
        parser.error("The benchmark needs two cores.")
    return options


def main() -> None:
    options = parse()
    data = datasets.banking(options.data)
    order = np.random.default_rng(0).permutation(len(data.y_test))
    x, y, test, labels = data.x_train, data.y_train, data.x_test[order], data.y_test[order]
    bench = Bench(options, Report(options.out), test)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with servers.gmat(folder) as service:
            service.learn("banking", x, y)
            answers = load.as_npy(ASSIGN, test).send(service.reader).json()["results"]
            right = [answer["label"] == str(label) for answer, label in zip(answers, labels, strict=True)]
            bench.report.note(accuracy=float(np.mean(right)))
            exported = service.admin.get("/v1/admin/models/banking/versions/1/export").raise_for_status()
            (folder / "model.gmat").write_bytes(exported.content)
            throughput(bench, service)
            if not options.no_peers and {"single", "json", "binary"} & set(options.rows):
                servers.prepare_peers(options.mlserver, folder, x)
                peers(bench, folder)
            if "scaling" in options.rows:
                scaling(bench, service, x, y)
            if "training" in options.rows:
                training(bench, service, datasets.mnist(options.data).x_train)
            if "soak" in options.rows:
                soak(bench, service, labels)
    bench.report.finish()


if __name__ == "__main__":
    main()

"""What large and awkward requests cost `gmat serve`, in CPU time and peak memory. Needs Linux.

Each row has a server of its own, on SQLite. The data is synthetic.
"""

import argparse
import io
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import httpx
import numpy as np

from benchmarks.serving import servers
from benchmarks.serving.servers import Service
from gmat import GMAT
from gmat.inputs import as_samples
from gmat.records import Array

KINDS, CATEGORIES, REPEATS = 8, 150, 3
MODELS, IDLE_SECONDS = 1000, 20
CSV, NPY = "text/csv", "application/x-npy"


class Cost(NamedTuple):
    seconds: float
    peak: float  # MB more than before
    kept: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.peak:.0f} MB more at the peak, {self.kept:.0f} MB afterwards"


def categories(rows: int, columns: int, seed: int) -> tuple[dict[str, Array], Array]:
    """Half of a row's cells hold one of its kind's ten favourite values, and the others any value."""
    random = np.random.default_rng(seed)
    kinds, shape = random.integers(KINDS, size=rows), (columns, rows)
    favourites = 10 * kinds + random.integers(10, size=shape)
    values = np.where(random.random(shape) < 0.5, favourites, random.integers(CATEGORIES, size=shape))
    cells = np.array([f"c{value}" for value in range(CATEGORIES)], object)[values]
    return {f"field{k}": column for k, column in enumerate(cells)}, kinds


def clusters(rows: int, width: int, count: int, seed: int) -> tuple[Array, Array]:
    """Rows of so many Gaussians, in turn, each with correlations of its own."""
    fixed, random = np.random.default_rng(0), np.random.default_rng([1, seed])
    centres, axes = fixed.normal(0, 4, (count, width)), fixed.normal(size=(count, 2, width))
    kinds = np.arange(rows) % count
    along = np.einsum("nr,nrd->nd", random.normal(size=(rows, 2)), axes[kinds])
    return (centres[kinds] + along + random.normal(size=(rows, width))).astype(np.float32), kinds


def numbers(rows: int, seed: int, blank: float = 0) -> tuple[dict[str, Array], Array]:
    x, kinds = clusters(rows, 30, KINDS, seed)
    cells = x.astype(float).round(3).astype(object)
    cells[np.random.default_rng(seed).random(x.shape) < blank] = None
    return {f"sensor{k}": column for k, column in enumerate(cells.T)}, kinds


def records(table: dict[str, Array]) -> list[dict[str, Any]]:
    return [dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)]


def as_csv(table: dict[str, Array]) -> bytes:
    rows = [table, *zip(*table.values(), strict=True)]
    return "\n".join(",".join("" if cell is None else str(cell) for cell in row) for row in rows).encode()


def as_npy(x: Array) -> bytes:
    np.save(file := io.BytesIO(), x)
    return file.getvalue()


def of_table(table: dict[str, Array], kinds: Array) -> GMAT:
    return GMAT().fit(as_samples(records(table)), kinds)


@cache
def of_categories(columns: int) -> GMAT:
    return of_table(*categories(3000, columns, 0))


@cache
def of_prototypes(count: int) -> GMAT:
    return GMAT(max_prototypes=2000).fit(*clusters(10 * count, 16, count, 0))


@contextmanager
def serving(*, worker: bool = False, **models: GMAT) -> Iterator[Service]:
    variables = {"GMAT_EMBEDDED_WORKER": str(worker), "GMAT_ACCESS_LOG": "false"}
    with tempfile.TemporaryDirectory() as folder, servers.gmat(Path(folder), variables) as service:
        for name, model in models.items():
            service.call("POST", f"/v1/admin/models/{name}/import", content=model.to_bytes())
            service.call("GET", f"/v2/models/{name}/ready")
        service.admin.timeout = httpx.Timeout(None)  # on a busy machine, CPU seconds come slowly
        yield service


def cost(service: Service, method: str, path: str, body: bytes | None = None, media: str = CSV) -> Cost:
    """Of one request to the API process."""
    Path(f"/proc/{service.pid}/clear_refs").write_text("5")  # resets the peak
    before, started = service.memory_mb(), cpu_seconds(service.pid)
    service.admin.request(method, path, content=body, headers={"Content-Type": media}).raise_for_status()
    seconds, status = cpu_seconds(service.pid) - started, Path(f"/proc/{service.pid}/status").read_text()
    peak = int(status.partition("VmHWM:")[2].split()[0]) / 1024
    return Cost(seconds, peak - before, service.memory_mb() - before)


def seconds(service: Service, *request: Any) -> float:
    return statistics.median(cost(service, *request).seconds for _ in range(REPEATS))


def cpu_seconds(pid: int) -> float:
    """Of all the process's threads. The clock's id is the one that `clock_getcpuclockid` gives."""
    return time.clock_gettime(~pid << 3 | 2)


def worker_of(service: Service) -> int:
    """The process id of its embedded worker."""
    stats = {path.parent.name: path for path in Path("/proc").glob("[0-9]*/stat")}
    for pid, path in stats.items():
        try:
            if int(path.read_text().rpartition(")")[2].split()[1]) == service.pid:
                return int(pid)
        except OSError:  # it has ended
            continue
    raise RuntimeError("The server has no worker.")


def show(row: str, figures: object) -> None:
    print(f"| {row} | {figures} |", flush=True)


def ratio(large: float, small: float) -> str:
    return f"{large:.3f} s against {small:.3f} s: {large / small:.1f} times"


def wide_tables() -> None:
    for rows, columns in ((60_000, 12), (100_000, 40)):
        with serving(m=of_categories(columns)) as service:
            body = as_csv(categories(rows, columns, 1)[0])
            row = f"`assign` of {rows:,} rows of {columns} columns with {CATEGORIES} categories each"
            show(row, cost(service, "POST", "/v1/models/m/assign", body))


def explanations() -> None:
    with serving(m=of_categories(12)) as service:
        body = as_csv(categories(2000, 12, 1)[0])
        taken = (seconds(service, "POST", f"/v1/models/m/{route}", body) for route in ("explain", "assign"))
        show("`explain` of 2,000 rows of those 12 columns, against `assign`", ratio(*taken))


def many_prototypes() -> None:
    with serving(m=of_prototypes(2000)) as service:
        spent = cost(service, "POST", "/v1/models/m/assign", as_npy(clusters(100_000, 16, 2000, 1)[0]), NPY)
        show("`assign` of 100,000 rows against 2,000 prototypes", spent)


def blanks() -> None:
    with serving(m=of_table(*numbers(4000, 0))) as service:
        bodies = (as_csv(numbers(50_000, 1, blank)[0]) for blank in (0.2, 0))
        taken = (seconds(service, "POST", "/v1/models/m/assign", body) for body in bodies)
        show("`assign` of 50,000 rows of 30 numbers, a fifth blank, against none", ratio(*taken))


def upkeep_of_prototypes() -> None:
    """An update's time is the worker's and the API's, until its samples are placed. Each has a new map."""
    counts, updates, maps = (2000, 200), list[float](), list[float]()
    with serving(worker=True) as service:
        for count in counts:
            service.call(
                "POST", "/v1/models", json={"name": f"m{count}", "settings": {"max_prototypes": 2000}}
            )
            service.learn(f"m{count}", *clusters(10 * count, 16, count, 0))
            model, taken = f"/v1/models/m{count}", []
            for seed in range(1, REPEATS + 1):
                service.upload(f"m{count}", clusters(20, 16, count, seed)[0])
                service.call("GET", f"{model}/activity", params={"wait": 60})
                started = cpu_seconds(worker := worker_of(service))
                service.finish(service.call("POST", f"/v1/admin/models/m{count}/update"))
                service.call("GET", f"{model}/activity", params={"wait": 60})
                update = cpu_seconds(worker) - started
                service.call("GET", f"/v2/models/m{count}/ready")
                time.sleep(1)  # for the API to load the new version
                taken.append((update, cost(service, "GET", f"{model}/map").seconds))
            for figures, each in zip((updates, maps), np.median(taken, axis=0), strict=True):
                figures.append(each)
    show("A 20-row update, at 2,000 prototypes against 200", ratio(*updates))
    show("A new version's map, at 2,000 prototypes against 200", ratio(*maps))


def idle(service: Service) -> str:
    processes = {"the API": service.pid, "the worker": worker_of(service)}
    time.sleep(IDLE_SECONDS / 2)
    started = {name: cpu_seconds(pid) for name, pid in processes.items()}
    time.sleep(IDLE_SECONDS)
    shares = {name: (cpu_seconds(pid) - started[name]) / IDLE_SECONDS for name, pid in processes.items()}
    return ", ".join(f"{name} {share:.1%} of a core" for name, share in shares.items())


def many_models() -> None:
    """All are trained, and a tenth have a stored batch."""
    x, kinds = clusters(40, 4, 2, 0)
    file = GMAT().fit(x, kinds).to_bytes()
    with serving(worker=True) as service:
        show("No models, idle", idle(service))
        for number in range(MODELS):
            settings = {"retention": "until_learned" if number % 2 else 30}
            service.call("POST", "/v1/models", json={"name": f"m{number}", "settings": settings})
            service.call("POST", f"/v1/admin/models/m{number}/import", content=file)
            if number < MODELS // 10:
                service.upload(f"m{number}", x)
        service.call("GET", f"/v1/models/m{MODELS // 10 - 1}/activity", params={"wait": 60})
        row = f"{MODELS:,} models with retention set"
        show(f"{row}, idle", idle(service))
        show(f"{row}, listed", f"{seconds(service, 'GET', f'/v1/models?limit={MODELS}'):.2f} s")


ROWS: dict[str, Callable[[], None]] = {
    each.__name__.replace("_", "-"): each
    for each in (wide_tables, explanations, many_prototypes, blanks, upkeep_of_prototypes, many_models)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", choices=list(ROWS), default=list(ROWS))
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # or the servers' idle threads would spin, and count
    for row in parser.parse_args().rows:
        ROWS[row]()


if __name__ == "__main__":
    main()

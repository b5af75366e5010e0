"""Alarms on a pump's sensors (SKAB), on faults planted in made-up ones, and at strict false-alarm rates."""

import argparse
from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from sklearn.ensemble import IsolationForest
from sklearn.neighbors import NearestNeighbors

from benchmarks import datasets
from benchmarks.table import options, show
from gmat import GMAT
from gmat.inputs import Column, InputSpec, Series
from gmat.records import Array

RUNS = [f"valve1/{n}" for n in range(16)] + [f"valve2/{n}" for n in range(4)]
HALVES = {"even runs, tuned on": RUNS[::2], "odd runs": RUNS[1::2]}
LEARNED, RATE, WINDOW = 400, 0.01, Series(time="time").window
SERIES = InputSpec(kind="table", series=Series(time="time"))
CLOCKED = InputSpec(kind="table", columns=(Column(name="time", type="ignore", clock=True),))

Method = Callable[[pd.DataFrame, pd.DataFrame], Array]  # from rows to learn, and the later ones, to alarms


def as_series(learned: pd.DataFrame, later: pd.DataFrame) -> Array:
    return GMAT(input=SERIES).fit(learned).assign(later).is_novel


def row_by_row(learned: pd.DataFrame, later: pd.DataFrame) -> Array:
    return GMAT().fit(learned.drop(columns="time")).assign(later.drop(columns="time")).is_novel


def peer(strangeness: Callable[[Array, Array], tuple[Array, Array]], window: int) -> Method:
    """On standardised rolling means, with the threshold that `RATE` of the learned rows exceed."""

    def alarms(learned: pd.DataFrame, later: pd.DataFrame) -> Array:
        means = pd.concat([learned, later]).drop(columns="time").rolling(window, min_periods=1).mean()
        known, new = means[window - 1 : len(learned)].to_numpy(), means[len(learned) :].to_numpy()
        own, theirs = strangeness(*((x - known.mean(0)) / (known.std(0) + 1e-9) for x in (known, new)))
        return np.asarray(theirs > np.quantile(own, 1 - RATE))

    return alarms


def neighbours(known: Array, new: Array) -> tuple[Array, Array]:
    search = NearestNeighbors(n_neighbors=5).fit(known)
    return search.kneighbors()[0].mean(1), search.kneighbors(new)[0].mean(1)


def forest(known: Array, new: Array) -> tuple[Array, Array]:
    fitted = IsolationForest(random_state=0).fit(known)
    return -fitted.score_samples(known), -fitted.score_samples(new)


METHODS: dict[str, Method] = {
    "gmat, as a series": as_series,
    "gmat, row by row": row_by_row,
    "nearest neighbours": peer(neighbours, 1),
    "nearest neighbours, on window means": peer(neighbours, WINDOW),
    "isolation forest": peer(forest, 1),
    "isolation forest, on window means": peer(forest, WINDOW),
}


def skab(given: argparse.Namespace) -> None:
    halves = dict(list(HALVES.items())[: 1 if given.validation else 2])
    for method in given.methods:
        found = {
            half: np.hstack([_run(given.data, run, METHODS[method]) for run in runs])
            for half, runs in halves.items()
        }
        for half, (flagged, faulty) in (found | {"all": np.hstack(list(found.values()))}).items():
            f1 = 2 * (flagged & faulty).sum() / (flagged.sum() + faulty.sum())
            show(
                half,
                method,
                [{"F1": f1, "false alarms": flagged[~faulty].mean(), "caught": flagged[faulty].mean()}],
            )


def _run(folder: Path, run: str, method: Method) -> Array:
    table = pd.read_csv(datasets.fetch(folder, f"skab/{run}.csv"), sep=";").rename(
        columns={"datetime": "time"}
    )
    rows = table.drop(columns=["anomaly", "changepoint"])
    return np.array([method(rows[:LEARNED], rows[LEARNED:]), table.anomaly[LEARNED:]], bool)


def machine(rows: int, rng: np.random.Generator) -> pd.DataFrame:
    """Three modes of about 200 rows. Noise has unit variance, and in `heat` and `load` it has a memory."""

    def noise(memory: float) -> Array:
        return np.asarray(lfilter([(1 - memory**2) ** 0.5], [1, -memory], rng.normal(size=rows)))

    mode, load = (np.arange(rows) % 3).repeat(rng.integers(100, 300, rows))[:rows], noise(0.8)
    columns = {
        "flow": 30 + 9 * mode + noise(0),
        "heat": 60 + 7 * (mode == 1) + noise(0.95),
        "load": 50 + 5 * load,
    }
    return pd.DataFrame({"time": 60.0 * np.arange(rows), **columns, "power": 20 + 4 * load + noise(0)})


# Each changes one column, for 100 rows.
FAULTS: dict[str, tuple[str, Callable[[Array, np.random.Generator], Array]]] = {
    "none": ("flow", lambda x, _: x),
    "offset of 1.5 deviations": ("flow", lambda x, _: x + 1.5),
    "offset that only another sensor shows": ("power", lambda x, _: x + 1.5),
    "drift to 8 deviations": ("heat", lambda x, _: x + np.linspace(0, 8, len(x))),
    "noise doubled": ("flow", lambda x, rng: x + 3**0.5 * rng.normal(size=len(x))),
    "oscillation": ("heat", lambda x, _: x + np.sin(np.arange(len(x)))),
    "stuck": ("flow", lambda x, _: np.full(len(x), x[0])),
}


def planted(given: argparse.Namespace) -> None:
    for fault, (column, change) in FAULTS.items():
        for method in given.methods:
            figures = []
            for seed in range(given.seeds):
                rng = np.random.default_rng(seed)
                rows = machine(9000, rng)
                faulty = (rows.index >= 3000) & (rows.index % 500 >= 400)
                for start in range(3400, len(rows), 500):
                    rows.loc[start : start + 99, column] = change(
                        rows[column].to_numpy()[start : start + 100], rng
                    )
                flagged, faulty = METHODS[method](rows[:3000], rows[3000:]), faulty[3000:]
                figures.append({"caught": flagged[faulty].mean(), "false alarms": flagged[~faulty].mean()})
            show(fault, method, figures)


def independent(rows: int, rng: np.random.Generator) -> Iterator[tuple[str, Array]]:
    kinds = 9 * np.eye(6)[rng.integers(3, size=rows)]
    yield "Gaussian kinds", kinds + rng.normal(size=(rows, 6))
    yield "heavy-tailed kinds", kinds + rng.standard_t(5, size=(rows, 6))
    yield "skewed", rng.lognormal(0, 0.5, size=(rows, 4))
    yield "even", rng.uniform(-2, 2, size=(rows, 4))


def rates(given: argparse.Namespace) -> None:
    for learned in (1000, 5000):
        figures: dict[tuple[str, float], list[tuple[float, np.bool_]]] = {}
        for seed in range(given.seeds):
            for name, x in independent(learned + 200_000, np.random.default_rng(seed)):
                for rate in (0.01, 0.001):
                    model = GMAT(false_alarm_rate=rate).fit(x[:learned])
                    gross = model.assign(x[-100:] + 30 * x.std(0) * np.eye(x.shape[1])[-1]).is_novel.all()
                    figures.setdefault((name, rate), []).append(
                        (model.assign(x[learned:]).is_novel.mean(), gross)
                    )
        for (name, rate), runs in figures.items():
            times, caught = np.array(runs).T / [[rate], [1]]
            summary = {"times the rate": times.mean(), "least": times.min(), "most": times.max()}
            show(
                f"{name}, {learned} rows", f"rate {rate}", [summary | {"gross faults caught": caught.mean()}]
            )


def timed(given: argparse.Namespace) -> None:
    """Hourly rows, of which `events` follows the hour, with Student's t as noise."""
    time, learned = 3600.0 * np.arange(55_000), 5000
    for freedom, (name, spec) in product((5, 3), {"a plain table": CLOCKED, "a series": SERIES}.items()):
        times = []
        for seed in range(100, 100 + given.seeds):
            noise = np.random.default_rng(seed).standard_t(freedom, (len(time), 3))
            rows = pd.DataFrame(50 + 4 * noise, columns=["events", "cpu", "memory"]).assign(time=time)
            rows["events"] += 30 * np.sin(2 * np.pi * time / 86_400)
            model = GMAT(input=spec, false_alarm_rate=0.001).fit(rows[:learned])
            times.append(model.assign(rows[learned:]).is_novel.mean() / 0.001)
        summary = {"times the rate": np.mean(times), "least": min(times), "most": max(times)}
        show(f"{freedom} degrees of freedom", name, [summary])


TABLES = {"skab": skab, "planted": planted, "rates": rates, "timed": timed}


def main() -> None:
    given = options(__doc__, TABLES, METHODS)
    for table in given.rows:
        TABLES[table](given)


if __name__ == "__main__":
    main()

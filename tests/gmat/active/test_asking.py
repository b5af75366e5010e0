"""What holds for every strategy and every pool."""

import subprocess
import sys

import numpy as np
import pytest
import torch

from gmat import GMAT, Settings
from gmat.active import asking
from gmat.errors import InputError
from gmat.inputs import Samples
from gmat.learn.spreading.latent import latent
from gmat.run import Run

RANDOM = np.random.default_rng(0)
KIND = np.arange(240) % 3
X = 6 * RANDOM.normal(size=(3, 40))[KIND] + RANDOM.normal(size=(240, 40))
STORED = sorted(set(asking.STRATEGIES) - {"synthesis"})


@pytest.fixture(scope="module")
def model():
    return GMAT().fit(X)


def chunks(labels):
    ids = [f"s{row}" for row in range(len(X))]
    return [
        Samples(kind="vector", data=X[a : a + 100], labels=labels[a : a + 100], ids=ids[a : a + 100])
        for a in (0, 100, 200)
    ]


@pytest.mark.parametrize("strategy", STORED)
@pytest.mark.parametrize("labelled", [0, 1, 9])
def test_picks_are_new_distinct_and_explained(model, strategy, labelled):
    labels = [str(KIND[row]) if row < labelled else None for row in range(len(X))]
    exclude = {f"s{row}" for row in range(20, 120)}
    queries = model.query(chunks(labels), 12, strategy=strategy, exclude=exclude)
    rows = [int(query.sample_id[1:]) for query in queries]
    assert len(set(rows)) == 12
    assert not any(row < labelled or 20 <= row < 120 for row in rows)
    assert [query.sample for query in queries] == X[rows].tolist()
    assert all(np.isfinite(query.score) and query.reason.endswith(".") for query in queries)


@pytest.mark.parametrize("strategy", STORED)
@pytest.mark.parametrize("free", [0, 1, 4])
def test_a_budget_beyond_the_pool_gets_what_is_left(model, strategy, free):
    queries = model.query(X[: 3 + free], 10, labels=["a", "b", "c"] + [None] * free, strategy=strategy)
    assert sorted(int(query.sample_id) for query in queries) == list(range(3, 3 + free))


def test_an_untrained_model_covers_the_kinds_and_stays_untrained():
    model = GMAT()
    assert {KIND[int(query.sample_id)] for query in model.query(X, 3)} == {0, 1, 2}
    assert model.report is None
    assert [query.sample_id for query in model.query(X[:1], 3)] == ["0"]


def test_copies_are_asked_about_once(model):
    queries = model.query(np.tile(X[:5], (20, 1)), 10, labels=["a"] + [None] * 99, exclude=["1"])
    assert sorted(int(query.sample_id) % 5 for query in queries) == [2, 3, 4]


def test_a_large_pool_is_sampled_from_end_to_end(model, monkeypatch):
    monkeypatch.setattr(asking, "CANDIDATES", 60)
    queries = model.query(chunks([None] * len(X)), 100)
    rows = [int(query.sample_id[1:]) for query in queries]
    assert len(rows) == 60
    assert {row // 100 for row in rows} == {0, 1, 2}
    assert [query.sample for query in queries] == X[rows].tolist()


def test_a_table_with_gaps_is_queried_and_taught_in_its_own_form():
    table = [
        {"size": None if row % 17 == 0 else 10.0 * (row % 2) + X[row, 0] % 1, "site": "ab"[row % 2]}
        for row in range(120)
    ]
    model, labels = GMAT().fit(table), [None] * len(table)
    queries = model.query(table, 6)
    for query in queries:
        assert query.sample == table[int(query.sample_id)]
        labels[int(query.sample_id)] = query.sample["site"]
    model.teach(table, labels, previous=dict.fromkeys(query.sample_id for query in queries))
    assert model.predict(table).tolist() == [row["site"] for row in table]
    (generated,) = model.query(table, 1, labels=labels, strategy="synthesis")
    assert 3 < generated.sample["size"] < 8


def test_the_names_need_no_torch():
    code = "import sys, gmat.records; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize("argument", ["exclude", "irrelevant"])
def test_one_id_is_not_taken_for_its_characters(model, argument):
    with pytest.raises(InputError, match="Put it in a list"):
        model.query(X, 3, **{argument: "12"})


@pytest.mark.parametrize("rows", [3, 33, 1001])
def test_the_neighbours_are_the_exact_nearest(rows):
    x = torch.tensor(np.random.default_rng(rows).normal(size=(rows, 4)))
    near = latent(x, torch.zeros(rows, dtype=torch.long), Run(Settings(), "cpu")).near
    assert near.equal(torch.cdist(x, x).argsort(1)[:, 1 : near.shape[1] + 1])

"""The one test of "one cluster or two?"."""

import numpy as np
import pytest
import torch
from sklearn.datasets import make_moons
from sklearn.metrics import adjusted_rand_score

from gmat import GMAT
from gmat.learn.linking import link
from gmat.learn.separation import SINGLE, UNENCODED, dip, even_gain, two_mode_gain, valley
from gmat.run import Run


@pytest.mark.parametrize(("gap", "parted"), [(0, False), (2, False), (5, True)])
def test_a_valley_opens_between_gaussians_as_they_part(gap, parted):
    z = np.random.default_rng(0).normal(size=(4000, 2))
    z[:2000, 0] += gap
    assert valley(z[z[:, 0] < gap / 2], z[z[:, 0] >= gap / 2], SINGLE).parts == parted


def test_a_wide_cluster_does_not_chain_two_that_have_a_valley_between_them():
    random, kind = np.random.default_rng(0), np.repeat([0, 1, 2], [100, 100, 4000])
    x = (
        random.normal(size=(len(kind), 1)) * np.array([[1], [1], [6]])[kind]
        + np.array([[0], [6], [-1]])[kind]
    )
    weights = torch.tensor([[0.9, 0, 0.1], [0, 1, 0], [0.1, 0, 0.9]])[kind]
    pieces, run = torch.ones(3, dtype=torch.long), Run(GMAT().settings, "cpu")
    assert not valley(x[kind != 1], x[kind == 1], UNENCODED, contact=np.array([3.0])).parts
    left, right, wide = link(torch.from_numpy(x), weights, UNENCODED, 10, run, pieces)[0].tolist()
    assert left == wide != right


def test_an_empty_valley_has_the_binomial_likelihood_ratio():
    """All 12 rows fall in a peak 0.2 wide, and none in a valley 0.7 wide."""
    low = np.linspace(-0.01, 0.01, 12)
    assert dip(low, low + 1, SINGLE.depth) == pytest.approx(12 * np.log(0.9 / 0.2))


def test_the_gains_over_one_gaussian_have_their_closed_forms():
    random, rows = np.random.default_rng(0), 200_000
    low, high = random.normal(size=(2, rows // 2)) + np.array([[0], [20]])
    assert two_mode_gain(low, high) / rows == pytest.approx(np.log(101) / 2 - np.log(2), abs=0.01)
    assert even_gain(random.uniform(size=rows)) / rows == pytest.approx(
        np.log(np.pi * np.e / 6) / 2, abs=0.01
    )


@pytest.mark.parametrize("rows", [20, 50, 200])
def test_evenly_spread_rows_show_a_valley_no_more_often_than_stated(rows):
    random = np.random.default_rng(rows)
    cuts = (np.split(np.sort(random.uniform(size=(rows, 1)), axis=0), 2) for _ in range(1000))
    assert np.mean([valley(low, high, SINGLE).parts for low, high in cuts]) < 0.01


def test_the_verdict_ignores_units_and_rotation():
    random = np.random.default_rng(0)
    a, b = random.normal(size=(2, 60, 5)) + np.array([[[0]], [[2.5]]])
    turn = 1e3 * np.linalg.qr(random.normal(size=(5, 5)))[0]
    assert valley(a, b, SINGLE).nats == pytest.approx(valley(b @ turn + 7, a @ turn + 7, SINGLE).nats)
    assert valley(a, b, SINGLE).parts


@pytest.mark.parametrize("draw", ["normal", "uniform", "exponential"])
def test_one_cluster_stays_whole(draw):
    sample = getattr(np.random.default_rng(0), draw)
    fits = (GMAT().fit(sample(size=(rows, width))) for rows in (60, 400) for width in (1, 2, 6, 40))
    assert [len(model.prototypes) for model in fits] == [1] * 8


def test_clusters_that_no_line_parts_are_parted_where_they_meet():
    draws = [make_moons(1000, noise=0.05, random_state=seed) for seed in range(6)]
    assert sum(adjusted_rand_score(y, GMAT().fit(x).predict(x)) == 1 for x, y in draws) >= 5

"""The NumPy scorer, held to the torch attention that training uses and to closed forms."""

from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import softmax
from scipy.stats import multivariate_normal

from gmat.constants import DEFAULTS
from gmat.features import features_of
from gmat.features.vector import VectorSpace
from gmat.inference import scoring, screening
from gmat.inference.scoring import Scorer
from gmat.inputs import InputSpec, as_samples
from gmat.mixture.calibration import Calibration
from gmat.mixture.leaves import Leaf
from gmat.mixture.state import State

quick = settings(max_examples=30, deadline=None, derandomize=True)
seeds = st.integers(0, 2**16)
# Up to 32 features, leaves are float64 with noise of their own; past that, float32 with one level.
widths = st.sampled_from([1, 3, 32, 33, 120])
owners = st.lists(st.integers(0, 6), min_size=1, max_size=9)


def invent(rng, width, owners, *, trained=False, offset=0.0):
    """A model with overlapping leaves of uneven rank and mass, in no order, and rows around them."""
    leaves = tuple(
        Leaf(
            owner=owner,
            mass=float(rng.integers(5, 500)),
            mean=torch.tensor(offset + rng.normal(size=width) * 2 / width**0.5),
            factors=torch.tensor(rng.normal(size=(rng.integers(1, min(width, 6) + 1), width)) / 2),
            rest=torch.tensor(rng.uniform(0.2, 1, width)),
            labels={f"class{owner % 3}": 3.0} if owner else {},
        )
        for owner in owners
    )
    space = VectorSpace(
        InputSpec(kind="vector", shape=(width,)), DEFAULTS, np.zeros(width), np.ones(width), np.zeros(width)
    )
    distance = np.sqrt(rng.chisquare(width, 200))
    known = State(
        space=space,
        leaves=leaves,
        calibration=Calibration(distance, np.ones(200), np.zeros(200, int)),
        temperature=float(rng.uniform(1, 5)),
        trained_noise=trained,
    ).moved("cpu")
    return known, offset + rng.normal(size=(70, width)) * rng.choice([0.5, 1, 10], (70, 1))


def invent_large(rng):
    """A model worth screening, on any processor, and rows near, between and far from its leaves."""
    width, gap = 256, rng.choice([0.2, 0.5, 1])
    known, _ = invent(rng, width, rng.integers(0, 30, 40).tolist())
    means = gap * rng.normal(size=(40, width)) * rng.choice([1, 5], width, p=[0.98, 0.02])
    leaves = tuple(
        replace(leaf, mean=torch.tensor(mean), factors=torch.tensor(rng.normal(size=(16 - k % 3, width)) / 6))
        for k, (leaf, mean) in enumerate(zip(known.leaves, means, strict=True))
    )
    known = replace(known, leaves=leaves).moved("cpu")
    share = rng.choice([0, 0.5], (300, 1))
    x = share * rng.permutation(means.repeat(8, 0))[:300] + (1 - share) * means.repeat(8, 0)[:300]
    x += rng.normal(size=x.shape) * rng.choice([0.3, 1, 4], (300, 1), p=[0.45, 0.45, 0.1])
    x[0], x[1, 0], x[2] = means.mean(0), 300, x[2].round()
    with patch.object(screening, "AVAILABLE", True):
        return known, Scorer(known), x


@quick
@given(seeds, widths, owners, st.booleans(), st.sampled_from([0.0, 1000.0]), st.sampled_from([0, 2**22]))
def test_it_answers_as_the_training_model_does(seed, width, owners, trained, offset, cache):
    known, x = invent(np.random.default_rng(seed), width, owners, trained=trained, offset=offset)
    with patch.object(scoring, "CACHED_BYTES", cache):
        assert_answers_as_trained(known, Scorer(known), x)


@quick
@given(seeds, st.sampled_from([scoring.CROWDED, 1]))
def test_so_does_a_shortlist(seed, crowded):
    with patch.object(scoring, "CROWDED", crowded):
        assert_answers_as_trained(*invent_large(np.random.default_rng(seed)))


def assign(scorer, x, rate):
    scores = scorer.score(x, shortlist=True)
    return scorer.answer(scores.weights, scores.nearest, rate)


def assert_answers_as_trained(known, scorer, x):
    attention = known.attention
    squared = attention.squared_mahalanobis(torch.tensor(x).to(attention.mean))
    leaf_weights = attention.logits(squared).softmax(1)
    weights, nearest = attention.per_prototype(leaf_weights).numpy(), squared.amin(1).sqrt().numpy()

    found = assign(scorer, x, 0.05)
    np.testing.assert_allclose(found.weights, weights, atol=1e-4)
    np.testing.assert_allclose(found.novelty_score, nearest / known.calibration.typical, rtol=1e-4, atol=1e-6)
    assert found.prototype.tolist() == np.array([*known.families])[found.weights.argmax(1)].tolist()
    assert found.is_novel.tolist() == (nearest > known.calibration.tail(DEFAULTS).threshold(0.05)).tolist()
    labelled = found.prototype != 0
    assert [label is not None for label in found.label] == labelled.tolist()
    if labelled.any():
        shares = known.label_weights(leaf_weights).numpy()[labelled]
        np.testing.assert_allclose(found.confidence[labelled], shares.max(1), atol=1e-4)


@quick
@given(seeds, widths, owners)
def test_a_row_scores_the_same_alone_and_among_others(seed, width, owners):
    rng = np.random.default_rng(seed)
    known, x = invent(rng, width, owners)
    x[3], x[5, : width // 2] = 1e9, np.nan
    scorer, order = Scorer(known), rng.permutation(len(x))
    together = assign(scorer, x[order], 0.01)
    alone = [assign(scorer, x[[row]], 0.01) for row in order]
    np.testing.assert_allclose(together.weights.sum(1), 1, atol=1e-5)
    np.testing.assert_allclose(together.weights, [row.weights[0] for row in alone], atol=1e-4)
    np.testing.assert_allclose(
        together.novelty_score, [row.novelty_score[0] for row in alone], rtol=1e-4, atol=1e-6
    )


@quick
@given(seeds)
def test_a_screened_distance_is_within_its_bound(seed):
    _, scorer, x = invent_large(np.random.default_rng(seed))
    centred = x.astype(np.float32) - scorer.centre
    estimates, error = scorer.screen.estimate(centred, np.square(centred) @ scorer.precision[:, 0])
    exact = scorer.squared_mahalanobis(x)
    assert (np.abs(estimates - exact) <= error + 1e-5 * exact).all()
    assert np.median(error / exact) < 0.1


def test_a_shortlisted_row_scores_the_same_alone(monkeypatch):
    monkeypatch.setattr(scoring, "CROWDED", 1)
    monkeypatch.setattr(scoring, "SCREENED_AT_ONCE", 0)
    _, scorer, x = invent_large(np.random.default_rng(0))
    x[3], x[5, :100] = 1e9, np.nan
    assert not np.allclose(scorer.score(x, shortlist=True).squared, scorer.score(x).squared, rtol=1e-4)
    together, alone = assign(scorer, x, 0.01), [assign(scorer, row[None], 0.01) for row in x]
    np.testing.assert_allclose(together.weights, [row.weights[0] for row in alone], atol=1e-4)
    np.testing.assert_allclose(together.novelty_score, [row.novelty_score[0] for row in alone], rtol=1e-4)


@pytest.mark.parametrize(("centre", "scale"), [(0.1, 0.05), (1e6 + 0.01, 0.1), (0, 1e-60)])
def test_single_precision_samples_lose_nothing_in_their_features(centre, scale):
    spec = InputSpec(kind="vector", shape=(40,))
    space = VectorSpace(spec, DEFAULTS, np.full(40, centre), np.full(40, scale), np.zeros(40))
    x = np.random.default_rng(0).normal(centre, scale, (9, 40)).astype(np.float32)
    x[0, 0] = 3e38
    single, double = (features_of(space, as_samples(rows)) for rows in (x, x.astype(np.float64)))
    np.testing.assert_allclose(single, double, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("gaps", [[], [1], [0, 2, 5]])
def test_a_row_with_gaps_is_scored_on_its_marginal(gaps):
    known, x = invent(np.random.default_rng(1), 6, [4, 1, 2])
    scorer, seen = Scorer(known), np.setdiff1d(np.arange(6), gaps)
    x[:, gaps] = np.nan
    scores = scorer.score(x)

    log_density = []
    for leaf, (mean, factors, noise) in enumerate(
        zip(scorer.mean, scorer.factors, scorer.noise, strict=True)
    ):
        covariance, gap = (factors.T @ factors + np.diag(noise))[np.ix_(seen, seen)], (x - mean)[:, seen]
        exact = np.einsum("ni,ij,nj->n", gap, np.linalg.inv(covariance), gap)
        np.testing.assert_allclose(scores.squared[:, leaf], exact, rtol=1e-8)
        log_density.append(multivariate_normal(cov=covariance).logpdf(gap))
    near = scores.nearest**2 <= scorer.typical  # further out, the weights are softened
    posterior = softmax((np.array(log_density).T + scorer.log_support) / known.temperature, axis=1)
    assert near.sum() > 10
    np.testing.assert_allclose(scores.weights[near], posterior[near], atol=1e-8)

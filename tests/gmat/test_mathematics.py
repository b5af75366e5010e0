"""The core's formulas against closed forms."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import chi, multivariate_normal

from gmat import Settings
from gmat.encoders.principal import principal_axes
from gmat.mixture.attention import Attention
from gmat.mixture.calibration import Calibration
from gmat.mixture.gaussians import Mixture, sufficient_statistics
from gmat.mixture.leaves import Leaf, moments, replay
from gmat.mixture.tree import Tree
from gmat.run import Run

quick = settings(max_examples=20, deadline=None, derandomize=True)


def new_run():
    return Run(Settings(), "cpu")


def correlated(seed, rows, width):
    random = np.random.default_rng(seed)
    return torch.tensor(random.normal(size=(rows, width)) @ random.normal(size=(width, width)) + 3)


def some_leaves(width=4):
    parts = [correlated(seed, 50 + 30 * seed, width) + seed for seed in range(3)]
    return [Leaf.empty(owner, x).absorb(x, new_run()) for owner, x in zip((0, 0, 1), parts, strict=True)]


def covariance(leaf):
    return leaf.factors.T @ leaf.factors + leaf.rest.diag()


def test_attention_is_the_gaussian_posterior():
    leaves, x = some_leaves(), correlated(9, 20, 4)
    noise = torch.linspace(0.1, 2, 12).double().view(3, 4)
    attention = Attention.over(leaves, noise)
    joint = np.stack(
        [
            leaf.mass * multivariate_normal(leaf.mean, leaf.factors.T @ leaf.factors + diagonal.diag()).pdf(x)
            for leaf, diagonal in zip(leaves, noise, strict=True)
        ],
        axis=1,
    )
    weights = attention.logits(attention.squared_mahalanobis(x)).softmax(1)
    np.testing.assert_allclose(weights, joint / joint.sum(1, keepdims=True), atol=1e-9)


def test_a_split_leaves_the_served_weights_unchanged_at_any_temperature():
    first, *others = some_leaves()
    half, x = replace(first, mass=first.mass / 2), correlated(9, 20, 4)

    def weights(leaves):
        attention = Attention.over(leaves, torch.ones(len(leaves), 4).double(), temperature=3, typical=2)
        return attention.per_prototype(attention.logits(attention.squared_mahalanobis(x)).softmax(1))

    torch.testing.assert_close(weights([half, half, *others]), weights([first, *others]))


def test_a_split_leaves_the_output_unchanged_before_the_children_move():
    lifted = sufficient_statistics(correlated(0, 200, 3))
    mixture = Mixture.m_step(torch.stack([lifted[:50].sum(0), lifted[50:].sum(0)]))
    parent, other = mixture[torch.tensor([0])], mixture[torch.tensor([1])]
    weights, likelihood = mixture.e_step(lifted)

    first, second = parent.morph(torch.zeros(1, 3).double())
    split_weights, split_likelihood = (first + second + other).e_step(lifted)
    torch.testing.assert_close(split_likelihood, likelihood)
    torch.testing.assert_close(split_weights[:, :2].sum(1), weights[:, 0])

    first, second = parent.morph(0.5 * torch.linalg.cholesky(parent.covariance)[:, :, 0])
    assert ((first + second + other).e_step(lifted)[1] - likelihood).abs().max() > 1e-3


def test_lifted_coefficients_give_the_log_density():
    z = correlated(1, 100, 3)
    mixture = Mixture.m_step(sufficient_statistics(z).sum(0, keepdim=True))
    expected = multivariate_normal(mixture.mean[0], mixture.covariance[0]).logpdf(z)
    np.testing.assert_allclose(mixture.e_step(sufficient_statistics(z))[1], expected, atol=1e-8)


@quick
@given(st.integers(0, 1000), st.integers(1, 8), st.lists(st.integers(1, 30), min_size=1, max_size=4))
def test_a_narrow_leaf_learns_in_parts_what_it_would_at_once(seed, width, sizes):
    x = correlated(seed, sum(sizes), width)
    leaf = Leaf.empty(0, x)
    for part in x.split(sizes):
        leaf = leaf.absorb(part, new_run())
    assert leaf.mass == len(x)
    torch.testing.assert_close(leaf.mean, x.mean(0))
    torch.testing.assert_close(
        covariance(leaf), (x - x.mean(0)).T @ (x - x.mean(0)) / len(x), atol=1e-6, rtol=0
    )


def test_a_wide_leaf_keeps_every_variance():
    x = correlated(0, 300, 100).float()
    leaf = Leaf.empty(0, x).absorb(x[:200], new_run()).absorb(x[200:], new_run())
    assert leaf.factors.shape == (16, 100)
    torch.testing.assert_close(leaf.variance, x.var(0, correction=0), rtol=1e-3, atol=0)


def test_replay_has_the_leaves_moments():
    leaves = some_leaves()
    x, (mean, variance) = replay(leaves, 50_000, new_run())[0], moments(leaves)
    torch.testing.assert_close(x.mean(0), mean, atol=0.05, rtol=0)
    torch.testing.assert_close(x.var(0), variance, atol=0, rtol=0.03)


@pytest.mark.parametrize("shape", [(10, 200), (200, 10), (300, 200)])
def test_principal_axes_match_the_svd(shape):
    x = torch.tensor(np.random.default_rng(0).normal(size=shape) * 0.7 ** np.arange(shape[1]))
    values, axes = principal_axes(x, 3, new_run())
    _, expected, vectors = torch.linalg.svd(x, full_matrices=False)
    torch.testing.assert_close(values, expected[:3], rtol=1e-4, atol=0)
    torch.testing.assert_close((axes * vectors[:3]).sum(1).abs(), torch.ones(3).double(), atol=1e-4, rtol=0)


def test_the_threshold_is_the_quantile_also_after_thinning():
    distance = chi(5).rvs(40_000, random_state=0)
    calibration = Calibration.join([Calibration(distance, np.ones(40_000), np.zeros(40_000, int))])
    assert len(calibration.distance) < 10_000
    for rate in (0.2, 0.01):
        assert chi(5).sf(calibration.threshold(rate)) == pytest.approx(rate, rel=0.1)
    assert calibration.threshold(1e-9) > calibration.threshold(1e-6) > distance.max() * 0.95


def test_a_retired_id_leads_to_what_stands_for_it_today():
    tree, (a, b) = Tree().add(2)
    tree, (left, right) = tree.split(a, 2)
    tree, merged = tree.merge([right, b])
    assert tree.current(a) == [left, merged]
    assert tree.current(b) == [merged]
    assert tree.parents[left] == a

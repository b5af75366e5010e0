"""The paper's mathematics, against closed forms."""

import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.distributions import Normal, kl_divergence
from torch.testing import assert_close

from gmat.encoders.neighbours import NETWORK_REPULSION, neighbour_loss
from gmat.encoders.networks import Network
from gmat.learn.growth import score_splits
from gmat.learn.training.following import _carried
from gmat.mixture import equations
from gmat.mixture.gaussians import Mixture, sufficient_statistics
from gmat.mixture.leaves import Leaf
from gmat.run import Run
from gmat.settings import Settings


def normal(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)


def prototypes(count=4, seed=0):
    draws = normal(3, count, 3, seed=seed)
    return Mixture.diagonal(draws[0, :, 0].exp(), draws[1], draws[2].exp())


def new_run():
    return Run(Settings(), "cpu")


def test_the_weights_are_the_posterior_of_the_gaussian_mixture():
    mixture, z = prototypes(), normal(50, 3, seed=1)
    density = Normal(mixture.mean, mixture.variance.sqrt()).log_prob(z[:, None]).sum(2)
    assert_close(equations.log_softmin_weights(mixture, z).exp(), (density + mixture.mass.log()).softmax(1))


def test_the_reconstruction_has_the_weighted_mean_and_the_squared_weights_variance():
    mixture, weights = prototypes(), torch.tensor([[0.1, 0.2, 0.3, 0.4]], dtype=torch.float64)
    draws = equations.reparameterised_reconstruction(
        weights, mixture.mean, mixture.variance, normal(50_000, 4, 3)
    )
    assert_close(draws.mean(0), weights @ mixture.mean, atol=0.02, rtol=0)
    assert_close(draws.var(0), weights.square() @ mixture.variance, atol=0, rtol=0.03)


def test_the_reconstruction_error_is_the_mean_squared_distance():
    assert equations.reconstruction_error(torch.tensor([[3.0, 4], [0, 1]]), torch.zeros(2, 2)) == 13


def test_whole_weights_give_the_moments_of_repeated_rows_far_from_the_origin():
    z, times = 1e6 + normal(5, 3), torch.tensor([1, 0, 3, 2, 5])
    mean, variance = equations.weighted_moments(z, times[:, None].double())
    repeated = z.repeat_interleave(times, 0)
    assert_close(mean[0], repeated.mean(0))
    assert_close(variance[0], repeated.var(0, correction=0))


def test_the_kl_term_is_that_of_two_normals():
    p, q = prototypes(seed=1), prototypes(seed=2)
    expected = kl_divergence(Normal(p.mean, p.variance.sqrt()), Normal(q.mean, q.variance.sqrt())).sum(1)
    assert_close(equations.kl_divergence(p.mean, p.variance, q.mean, q.variance), expected)


def test_r1_takes_each_rows_weight_at_home_and_r2_each_prototypes_largest():
    log_weights = torch.tensor([[0.7, 0.3], [0.6, 0.4], [0.9, 0.1]]).log()
    assert equations.r1(log_weights, torch.tensor([0, 0, 1])) == pytest.approx(-math.log(0.7 * 0.6 * 0.1) / 3)
    assert equations.r2(log_weights) == pytest.approx(-math.log(0.9 * 0.4) / 2)


def test_label_matching_prefers_the_nearest_class_and_leaves_each_row_out_of_its_mean():
    z, label = normal(8, 3), torch.tensor([5, 5, 5, 2, 2, 7, -1, -1])
    losses = []
    for row in range(5):
        others = torch.arange(8) != row
        squared = {c: (z[row] - z[others & (label == c)].mean(0)).square().sum() for c in (2, 5, 7)}
        losses.append(squared[int(label[row])] + torch.stack([-d for d in squared.values()]).logsumexp(0))
    assert_close(equations.label_matching(z, label), torch.stack(losses).mean())
    assert equations.label_matching(z, torch.full((8,), -1)) == 0


@settings(max_examples=20, deadline=None)
@given(seed=st.integers(0, 1000), number=st.integers(0, 3))
def test_a_split_leaves_the_output_unchanged_before_the_children_move(seed, number):
    before, z = prototypes(seed=seed), normal(30, 3, seed=seed + 1)
    before = Mixture.full(before.mass, before.mean, before.covariance)
    first, second = before[[number]].morph(torch.zeros(1, 3))
    after = before[:number] + first + before[number + 1 :] + second
    weights, new_weights = (mixture.e_step(sufficient_statistics(z))[0] for mixture in (before, after))
    assert_close(new_weights @ after.mean, weights @ before.mean)
    assert_close(new_weights[:, 4], weights[:, number] / 2)
    assert_close(new_weights[:, :4].index_add(1, torch.tensor([number]), new_weights[:, 4:]), weights)


def test_displaced_children_keep_their_parents_moments():
    parent = prototypes(1)
    first, second = parent.morph(0.5 * parent.variance.sqrt())
    children = first + second
    assert_close(children.mass.sum(), parent.mass[0])
    assert_close(children.mean.mean(0), parent.mean[0])
    assert_close(children.variance.mean(0) + children.mean.var(0, correction=0), parent.variance[0])


def test_the_strength_of_two_distant_blobs_is_what_their_two_gaussians_gain():
    def strength(z):
        return score_splits(sufficient_statistics(z), torch.zeros(3000).long(), 1)[0].item() / 3000

    assert strength(normal(3000, 3)) < 0.01
    two = normal(3000, 3) + torch.tensor([[5, 0, 0], [-5, 0, 0]]).repeat(1500, 1)
    assert strength(two) == pytest.approx(math.log(26) / 2 - math.log(2), abs=0.04)


def test_the_neighbour_loss_is_the_cross_entropy_of_its_kernel():
    z, partner, others = normal(5, 3), normal(5, 3, seed=1), normal(7, 3, seed=2)
    near, far = 1 / (2 + (z - partner).square().sum(1)), 1 / (2 + torch.cdist(z, others).square())
    expected = -near.log().mean() - NETWORK_REPULSION * (1 - far).log().mean()
    assert_close(neighbour_loss(z, partner, others), expected)


def test_distillation_counts_only_the_rows_that_are_held():
    z = torch.tensor([[3.0, 4], [9, 9]])
    assert equations.distillation(z, torch.zeros(2, 2), torch.tensor([True, False])) == 25 / 2


def test_a_leaf_follows_an_affine_move_of_its_codes_and_widens_by_the_rest():
    z, turn, run = normal(40_000, 3) @ normal(3, 3, seed=1), normal(3, 3, seed=2), new_run()
    moved = z @ turn + 7 + 0.5 * normal(40_000, 3, seed=3)
    leaf = _carried(Leaf.empty(0, z).absorb(z, run), z, moved - z, z.new_ones(len(z)))
    assert_close(leaf.mean, moved.mean(0))
    assert_close(leaf.covariance, moved.T.cov(), atol=0.01, rtol=0.002)


def test_replay_has_the_covariance_that_a_round_trip_loses():
    x, run = normal(4000, 4) @ normal(4, 4, seed=1), new_run()
    network = Network((4,), 2).initialised(x, run.generator)
    network.note_residuals(x, 1, run)
    lost, z = x.float() - network.decode_all(network.encode_all(x)), torch.zeros(50_000, 2)
    added = network.generate(z, run) - network.decode_all(z)
    assert_close(added.T.cov(), lost.T @ lost / len(x), atol=0.1, rtol=0.03)


@pytest.mark.parametrize("shape", [(7,), (1, 28, 28), (3, 5, 32), (1, 1, 2)], ids=str)
def test_a_decoder_mirrors_its_encoder_at_any_size(shape):
    x = normal(4, math.prod(shape))
    network = Network(shape, 6).initialised(x, new_run().generator)
    z = network.encode_all(x)
    assert z.shape == (4, 6)
    assert network.decode_all(z).shape == x.shape


def test_a_widened_network_answers_as_before():
    x = normal(9, 4)
    network = Network((4,), 2).initialised(x, new_run().generator)
    wider, z = network.copy(6), network.encode_all(x)
    assert_close(wider.encode_all(torch.cat([x, normal(9, 2)], dim=1)), z, atol=1e-5, rtol=0)
    assert_close(wider.decode_all(z)[:, :4], network.decode_all(z))

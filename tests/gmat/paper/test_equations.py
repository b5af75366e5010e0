"""The paper's mathematics, against closed forms."""

import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.distributions import Normal, kl_divergence
from torch.testing import assert_close

from gmat.encoders.networks import Autoencoder, Network
from gmat.learn.paper.lessons import Lesson, generative_replay
from gmat.learn.paper.splitting import splitting_indicator
from gmat.learn.paper.training import Trainer
from gmat.mixture import equations
from gmat.mixture.gaussians import Mixture
from gmat.mixture.leaves import Leaf
from gmat.run import Run
from gmat.settings import Settings

FLOOR = torch.full((3,), 1e-3, dtype=torch.float64)


def normal(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)


def prototypes(count=4, seed=0):
    draws = normal(3, count, 3, seed=seed)
    return Mixture.diagonal(draws[0, :, 0].exp(), draws[1], draws[2].exp())


def lesson(x):
    none = torch.full((len(x),), -1)
    return Lesson(x, none, none, x.new_ones(len(x)))


def new_run():
    return Run(Settings(recipe="paper"), "cpu")


def output(of, z):
    weights = equations.log_softmin_weights(of, z).exp()
    return weights, equations.reparameterised_reconstruction(weights, of.mean, of.variance, 0 * of.mean)


def test_the_weights_are_the_posterior_of_the_gaussian_mixture():
    mixture, z = prototypes(), normal(50, 3, seed=1)
    density = Normal(mixture.mean, mixture.variance.sqrt()).log_prob(z[:, None]).sum(2)
    assert_close(output(mixture, z)[0], (density + mixture.mass.log()).softmax(1))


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


def test_r1_and_r2_take_the_largest_weight_of_each_row_and_of_each_prototype():
    log_weights = torch.tensor([[0.7, 0.3], [0.6, 0.4], [0.9, 0.1]]).log()
    assert equations.r1(log_weights, torch.tensor([-1, -1, -1])) == pytest.approx(
        -math.log(0.7 * 0.6 * 0.9) / 3
    )
    assert equations.r1(log_weights, torch.tensor([-1, -1, 1])) == pytest.approx(
        -math.log(0.7 * 0.6 * 0.1) / 3
    )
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
    first, second = before[[number]].morph(torch.zeros(1, 3))
    after = before[:number] + first + before[number + 1 :] + second
    (weights, rebuilt), (new_weights, new_rebuilt) = output(before, z), output(after, z)
    assert_close(new_rebuilt, rebuilt)
    assert_close(new_weights[:, 4], weights[:, number] / 2)
    assert_close(new_weights[:, :4].index_add(1, torch.tensor([number]), new_weights[:, 4:]), weights)


def test_displaced_children_keep_their_parents_moments():
    parent = prototypes(1)
    first, second = parent.morph(0.8 * parent.variance.sqrt())
    children = first + second
    assert_close(children.mass.sum(), parent.mass[0])
    assert_close(children.mean.mean(0), parent.mean[0])
    assert_close(children.variance.mean(0) + children.mean.var(0, correction=0), parent.variance[0])


def test_the_strength_of_two_distant_blobs_is_what_their_two_gaussians_gain():
    z = normal(3000, 3)
    one = splitting_indicator(lesson(z), FLOOR, new_run())
    assert one.strength < 0.01
    assert not one.evidence.distinct
    two = splitting_indicator(
        lesson(z + torch.tensor([[5, 0, 0], [-5, 0, 0]]).repeat(1500, 1)), FLOOR, new_run()
    )
    assert two.strength == pytest.approx(math.log(26) / 2 - math.log(2), abs=0.04)
    assert two.evidence.distinct


def test_gradient_descent_alone_carries_a_prototype_to_its_rows(monkeypatch):
    monkeypatch.setattr(Trainer, "settle", lambda _, trained: trained)
    z, run = 0.5 * normal(1000, 3) + 1, new_run()
    start = Mixture.diagonal(z.new_ones(1), z.new_zeros(1, 3), z.new_ones(1, 3))
    trained, _ = Trainer(Autoencoder(), lesson(z), FLOOR, run).train(start)
    assert_close(trained.mean[0], z.mean(0), atol=0.08, rtol=0)
    assert_close(trained.variance[0].sqrt(), z.std(0), atol=0.1, rtol=0)


def test_replay_is_even_however_uneven_the_prototypes_and_stands_for_their_mass():
    mixture, run = prototypes(2), new_run()
    leaves = [
        Leaf(
            owner=k,
            mass=mass,
            mean=mixture.mean[k],
            factors=FLOOR[None][:0],
            rest=mixture.variance[k],
            labels=labels,
        )
        for k, (mass, labels) in enumerate([(5000, {"a": 1, "b": 9}), (10, {})])
    ]
    drawn = generative_replay(leaves, Autoencoder(), 100, ["a", "b"], run)
    assert drawn.label.tolist() == [1] * 100 + [-1] * 100
    assert run.replayed == 200
    for k, leaf in enumerate(leaves):
        mine = drawn[drawn.source == k]
        assert mine.weight.sum() == pytest.approx(leaf.mass)
        assert_close(mine.x.mean(0), leaf.mean)
        assert_close(mine.x.var(0, correction=0), leaf.rest)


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

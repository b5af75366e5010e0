"""Finding the kinds with no labels and no count."""

import numpy as np
import pytest
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits, make_blobs, make_circles, make_moons
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score

from benchmarks.synthetic import BLOBS
from gmat import GMAT

CENTRES = [[0, 0], [10, 0], [0, 10], [10, 10], [25, 25]]


@pytest.mark.parametrize("name", BLOBS)
def test_blobs_get_their_true_count(name):
    x, y = BLOBS[name](7)
    model = GMAT().fit(x)
    assert len(model.prototypes) == len(set(y))
    assert adjusted_rand_score(y, model.predict(x)) > 0.95


@pytest.mark.parametrize("count", [1, 3])
def test_wide_blobs_too_even_in_a_line(count):
    x, y = make_blobs(600, centers=np.outer(np.arange(count), np.full(80, 2.0)), random_state=0)
    assert adjusted_rand_score(y, GMAT().fit(x).predict(x)) == 1


@pytest.mark.parametrize("width", [12, 64])
def test_kinds_in_a_row_are_found_among_idle_features(width):
    x, y = make_blobs(2400, centers=np.outer(np.arange(8), np.full(width, 8 / width**0.5)), random_state=0)
    model = GMAT().fit(x)
    assert len(model.prototypes) == 8
    assert adjusted_rand_score(y, model.predict(x)) > 0.98
    assert [cycle.count for cycle in model.report.cycles if cycle.stage == "merge"] == [8]


def test_a_rare_kind_in_a_minor_direction_is_found():
    y = np.repeat([0, 1, 2], [2500, 1000, 40])
    noise = np.random.default_rng(0).normal(size=(len(y), 48)) * np.where(np.arange(48) < 8, 3, 0.5)
    x = noise + 6 * np.eye(48)[[0, 9, 10]][y]
    found = GMAT().fit(x).predict(x)
    assert len(set(found)) == 3
    assert np.mean(found[y == 2] == 2) > 0.7
    assert 2 not in found[y < 2]


@pytest.mark.parametrize("drivers", [1, 3])
def test_sensors_that_follow_a_few_drivers_show_only_their_modes(drivers):
    random = np.random.default_rng(0)
    y, load = random.choice(3, 2000, p=[0.6, 0.3, 0.1]), random.uniform(-1, 1, (2000, drivers))
    response = np.einsum("nk,nkd->nd", load, random.normal(size=(3, drivers, 60))[y])
    x = 3 * random.normal(size=(3, 60))[y] + response + 0.2 * random.normal(size=(2000, 60))
    assert adjusted_rand_score(y, GMAT().fit(x).predict(x)) == 1


def test_clumps_that_only_the_encoding_makes_are_not_kinds():
    model = GMAT().fit(np.random.default_rng(0).lognormal(size=(3000, 16)))
    assert len(model.prototypes) == 1
    assert any("before the encoding" in c.reason for cycle in model.report.cycles for c in cycle.candidates)


def test_rings_stay_whole():
    x, y = make_circles(3000, noise=0.05, factor=0.5, random_state=0)
    assert adjusted_rand_score(y, GMAT().fit(x).predict(x)) > 0.99


@pytest.mark.parametrize("seed", [0, 2])
def test_a_kind_of_one_leaf_takes_no_rows_from_a_kind_of_many(seed):
    random = np.random.default_rng(seed)
    angle, x = random.uniform(0, 2 * np.pi, 1000), 0.5 * random.normal(size=(1100, 8))
    x[:1000, :2] += 4 * np.stack([np.cos(angle), np.sin(angle)], axis=1)  # a ring around the last 100
    supports = [prototype.support for prototype in GMAT(seed=seed).fit(x).prototypes]
    assert supports == pytest.approx([1000, 100], abs=5)


def test_dense_blobs_that_touch_stay_apart():
    centres = 4.5 * np.array(list(np.ndindex(3, 3)))
    assert len(GMAT().fit(make_blobs(5000, centers=centres, random_state=0)[0]).prototypes) == 9


def test_an_embeddings_dead_element_does_not_make_noise_novel():
    random = np.random.default_rng(0)
    x = random.normal(size=(1200, 64)) * np.where(np.arange(64), 1, 1e-8)
    assert GMAT().fit(x[:600]).assign(x[600:] + 1e-3 * random.normal(size=(600, 64))).is_novel.mean() < 0.05


def test_rounded_numbers_are_not_kinds():
    x = np.random.default_rng(0).normal(0, 2, (3000, 2)).round()
    assert len(GMAT().fit(x).prototypes) == 1


def test_digits_are_found_and_rebuilt_better_than_by_k_means():
    digits = load_digits()
    train, test = digits.images[::2], digits.images[1::2]
    model = GMAT().fit(train)
    assert 9 <= len(model.prototypes) <= 16
    assert normalized_mutual_info_score(digits.target[1::2], model.predict(test)) > 0.85
    centres = KMeans(len(model.prototypes), random_state=0).fit(digits.data[::2])
    rebuilt = model.reconstruct(test).samples
    assert np.square(rebuilt - test).sum() < -centres.score(digits.data[1::2])


def test_labelled_moons_need_several_leaves():
    model = GMAT().fit(*make_moons(600, noise=0.1, random_state=0))
    x, y = make_moons(1000, noise=0.1, random_state=1)
    assert (model.predict(x) == y.astype(str)).mean() >= 0.98
    assert [prototype.leaves > 1 for prototype in model.prototypes] == [True, True]
    assert model.report.cycles[-1].nmi > 0.9


def test_weights_are_near_a_half_between_two_prototypes_and_sure_at_one():
    model = GMAT().fit(make_blobs(1000, centers=[[0, 0], [12, 0]], random_state=0)[0])
    between, home = model.assign([[6, 0], [0, 0]]).weight
    assert between < 0.65
    assert home > 0.99


def test_settings_steer_the_count():
    x = make_blobs(1600, centers=[[0, 0], [3.2, 0], [30, 0], [34.5, 0]], random_state=0)[0]
    coarse, usual, fine = (len(GMAT(granularity=g).fit(x).prototypes) for g in (0.25, 1, 2))
    assert coarse < usual < fine
    assert len(GMAT(max_prototypes=2).fit(x).prototypes) == 2
    assert len(GMAT(split_threshold=100).fit(x).prototypes) == 1


def test_the_report_lists_the_cycles_and_the_tree_joins_every_prototype():
    x, y = make_blobs(600, centers=CENTRES, random_state=0)
    model = GMAT().fit(x, [label if row % 10 == 0 else None for row, label in enumerate(y)])
    first, *_, merging = (cycle for cycle in model.report.cycles if cycle.stage in ("grow", "merge"))
    assert (first.count, first.candidates[0].accepted) == (2, True)
    assert first.candidates[0].strength > 0
    assert (merging.count, merging.nmi) == (5, pytest.approx(1))
    assert merging.loss < first.loss
    assert {candidate.accepted for candidate in merging.candidates} == {True, False}
    (root,) = (node for node in model.tree if node.parent is None)
    assert (root.support, root.replaced_by) == (600, [prototype.id for prototype in model.prototypes])


def test_one_column_in_large_units_does_not_hide_the_others():
    x, y = make_blobs(600, 20, centers=3, random_state=0)
    x[:, 0] = np.random.default_rng(0).normal(0, 1e6, 600)
    assert adjusted_rand_score(y, GMAT().fit(x).predict(x)) == 1

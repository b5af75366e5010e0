"""The `paper` recipe as users meet it."""

import copy

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.datasets import load_digits, make_blobs, make_moons
from sklearn.metrics import adjusted_rand_score

from gmat import GMAT
from gmat.errors import InputError

CENTRES = np.array([[0, 0], [12, 0], [0, 12], [12, 12], [24, 24], [-14, 5]])


def paper(**settings):
    return GMAT(**{"recipe": "paper", "patience": 2} | settings)


def blobs(kinds, each=120, seed=0):
    x, kind = make_blobs(each * len(kinds), centers=CENTRES[list(kinds)], random_state=seed)
    return x, np.array(kinds)[kind]


def ids(model):
    return [prototype.id for prototype in model.prototypes]


@pytest.fixture(scope="module")
def five():
    return paper().fit(blobs(range(5), 200)[0])


@pytest.fixture(scope="module")
def digits():
    images, digit = load_digits().images, load_digits().target
    first = np.flatnonzero(digit[:1200] < 3)
    return paper(max_epochs=15, patience=1).fit(images[first], digit[first]), images, digit


def test_five_blobs_give_five_prototypes_with_their_moments(five):
    x, kind = blobs(range(5), seed=1)
    assert len(five.prototypes) == 5
    assert adjusted_rand_score(kind, five.predict(x)) == 1
    assert sum(prototype.support for prototype in five.prototypes) == 1000
    for centre, prototype in zip(CENTRES[:5], five.predict(CENTRES[:5]), strict=True):
        np.testing.assert_allclose(five.profile(prototype).mean, centre, atol=0.3)
        np.testing.assert_allclose(five.profile(prototype).spread, 1, atol=0.2)


@pytest.mark.parametrize("shape", [np.eye(2), np.eye(8), [[1, 1], [0, 0.2]]], ids=["round", "wide", "tilted"])
def test_one_blob_gives_one_prototype(shape):
    assert len(paper().fit(np.random.default_rng(0).normal(size=(800, len(shape))) @ shape).prototypes) == 1


def test_a_split_on_trial_that_leads_nowhere_is_merged_again():
    random = np.random.default_rng(0)
    model = paper(max_epochs=8).fit(random.normal(size=(600, 4)) @ random.normal(size=(4, 40)))
    made = [c for cycle in model.report.cycles for c in cycle.candidates if c.accepted]
    assert "on trial" in made[0].reason
    assert len(model.prototypes) == 1


@pytest.mark.parametrize("encoder", ["auto", "mlp"])
def test_labelled_moons(encoder):
    model = paper(encoder=encoder, patience=3, latent_width=2).fit(
        *make_moons(800, noise=0.1, random_state=0)
    )
    x, moon = make_moons(2000, noise=0.1, random_state=1)
    assert (model.predict(x) == moon.astype(str)).mean() >= 0.98


def test_the_tree_is_that_of_the_reported_splits(five):
    accepted = [
        c for cycle in five.report.cycles for c in cycle.candidates if c.accepted and c.action == "split"
    ]
    assert five.tree[0].replaced_by == ids(five)
    assert len(accepted) >= 4
    for split in accepted:
        assert split.strength > 0
        assert sum(node.parent == split.of[0] for node in five.tree) >= 2
    assert five.report.cycles[-1].count == 5


def test_the_threshold_and_the_cap_each_stop_growth():
    x = blobs(range(5))[0]
    stopped = paper(split_threshold=5).fit(x)
    assert len(stopped.prototypes) == 1
    assert "split_threshold" in stopped.report.cycles[0].candidates[0].reason
    assert len(paper(max_prototypes=3).fit(x).prototypes) == 3


def test_novelty_is_calibrated(five):
    assert 0.05 < five.assign(blobs(range(5), 400, seed=1)[0], false_alarm_rate=0.1).is_novel.mean() < 0.18
    assert five.assign(blobs([5])[0]).is_novel.all()


def test_a_seed_fixes_the_model_and_torchs_own_generator_is_left_alone():
    x, state = blobs([0, 1], 40)[0], torch.get_rng_state()
    first, again, other = (paper(encoder="mlp", max_epochs=2, seed=seed).fit(x) for seed in (1, 1, 2))
    assert torch.equal(torch.get_rng_state(), state)
    np.testing.assert_array_equal(first.embed(x), again.embed(x))
    assert not np.allclose(first.embed(x), other.embed(x))


def test_an_update_adds_the_new_kind_and_keeps_every_id(five):
    model, old = copy.copy(five), blobs(range(5), seed=1)[0]
    model.partial_fit(blobs([1, 5], seed=2)[0])
    assert (model.report.retired, model.report.held_reason) == ([], None)
    assert set(model.predict(blobs([5], seed=3)[0])) == set(model.report.added)
    assert len(model.report.added) == 1
    np.testing.assert_array_equal(model.predict(old), five.predict(old))
    assert copy.copy(five).partial_fit(old).report.added == []


def test_swapped_labels_are_held():
    model = paper().fit(*blobs([0, 1]))
    x, kind = blobs([0, 1], seed=1)
    assert copy.copy(model).partial_fit(x, kind).report.held_reason is None
    assert "swapped" in model.partial_fit(x, 1 - kind).report.held_reason


def test_a_flood_that_takes_an_old_prototypes_label_is_held():
    model = paper().fit(*blobs([0, 1], 50))
    model.partial_fit(blobs([0], 600, seed=1)[0], ["other"] * 600)
    assert "min_retention" in model.report.held_reason
    assert min(item.label_retained for item in model.report.retention) < 0.6


def test_grow_splits_what_a_cap_held_together_and_leaves_other_ids_alone():
    x, kind = blobs(range(5))
    model = paper(max_prototypes=3).fit(x)
    model.settings = model.settings.model_copy(update={"max_prototypes": 50})
    assert model.grow().report.added == []
    assert "no longer stored" in model.report.warnings[0]
    model.grow(x, max_splits=1)
    assert (len(model.report.retired), len(model.report.added)) == (1, 2)
    assert adjusted_rand_score(kind, model.grow(x).predict(x)) == 1
    assert sum(prototype.support for prototype in model.prototypes) == len(x)
    assert model.grow(x, prototype=ids(model)[0]).report.added == []


def test_a_label_can_be_withdrawn_after_its_prototype_was_split():
    x = blobs(range(2))[0]
    model = paper(max_prototypes=1).fit(x).teach(x, ["a"] + [None] * (len(x) - 1), previous={"0": None})
    model.settings = model.settings.model_copy(update={"max_prototypes": 2})
    assert [prototype.label for prototype in model.grow(x).prototypes] == ["a", "a"]
    model.teach(x, previous={"0": "a"})
    assert [prototype.label for prototype in model.prototypes] == [None, None]


def test_a_merged_prototype_survives_an_update_and_can_be_split_again(five):
    x, kind = blobs(range(5), 200)
    model = copy.copy(five).merge(ids(five)[:2])
    merged, before = model.report.added[0], ids(model)
    assert ids(model.partial_fit(blobs(range(5), 20, seed=1)[0])) == before
    assert model.grow(x, prototype=merged).report.retired == [merged]
    assert adjusted_rand_score(kind, model.predict(x)) == 1


def test_images_are_learned_in_two_batches_by_decoded_replay(digits):
    first, images, digit = digits
    later, test = np.flatnonzero(np.isin(digit[:1200], [3, 4])), 1200 + np.flatnonzero(digit[1200:] < 5)
    before = first.embed(images[:5])
    model = copy.copy(first).partial_fit(images[later], digit[later])
    assert set(ids(first)) < set(ids(model))
    assert model.report.replayed > 0
    right = model.predict(images[test]) == digit[test].astype(str)
    assert min(right[digit[test] < 3].mean(), right[digit[test] >= 3].mean()) > 0.7
    np.testing.assert_array_equal(first.embed(images[:5]), before)


def test_a_network_answers_in_pixels_and_survives_its_file(digits):
    model, images, digit = digits
    loaded, zero = GMAT.from_bytes(model.to_bytes()), images[digit == 0][-1:].copy()
    np.testing.assert_array_equal(loaded.assign(images).weights, model.assign(images).weights)
    for prototype in loaded.prototypes:
        profile = loaded.profile(prototype.id)
        # Not the nearest class mean: a 1 with a base lies as near to the mean 2.
        nearest = np.square(images[digit < 3] - profile.mean).sum((1, 2)).argmin()
        assert str(digit[digit < 3][nearest]) == prototype.label
        assert np.min(profile.spread) > 0
    zero[0, 0, 0] = 16
    features = loaded.explain(zero)[0].features
    assert features.deviating[0].name == "pixel (0, 0)"
    assert features.deciding


@pytest.mark.parametrize("encoder", ["auto", "mlp"])
def test_a_table_with_gaps_learns_a_new_category(encoder):
    x, kind = blobs([0, 3], 100)
    frame = pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "site": np.where(kind, "north", "south")})
    model = paper(encoder=encoder, max_epochs=20).fit(frame, kind)
    model.partial_fit(frame.assign(a=frame.a - 30, site="west"), ["far"] * 200)
    assert (model.predict(frame) == kind.astype(str)).mean() > 0.95
    assert model.reconstruct(frame[:1].assign(a=-24)).samples[0]["site"] == "west"
    gappy = frame[:3].assign(b=None)
    assert np.isfinite(model.assign(gappy).weights).all()
    assert "b" not in [finding.name for finding in model.explain(gappy)[0].features.deviating]


@pytest.mark.parametrize("encoder", ["identity", "mlp"])
@pytest.mark.parametrize(
    "x", [[[1.5, 2.5]], [[0, 0], [9, 0], [0, 9]], [[1.5, 2.5]] * 50], ids=["1", "3", "same"]
)
def test_too_little_data_gives_one_usable_prototype(x, encoder):
    model = paper(encoder=encoder, max_epochs=3).fit(x)
    assert len(model.prototypes) == 1
    assert model.assign([[1e6, -1e6]]).is_novel.all()
    assert model.partial_fit(x[:1]).report.added == []


def test_the_cnn_refuses_vectors():
    with pytest.raises(InputError, match="small images"):
        paper(encoder="cnn").fit(blobs([0])[0])


def test_progress_can_stop_training_within_a_round_and_leaves_the_model_as_it_was(digits):
    model, images, _ = digits
    before, steps = model.to_bytes(), []

    def stop(step):
        steps.append(step)
        if sum(s.stage == "growing by splitting" for s in steps) == 4:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        model.partial_fit(images[:400], progress=stop)
    assert not any(step.cycle for step in steps)
    assert model.to_bytes() == before


@pytest.mark.cuda
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs an NVIDIA GPU")
@pytest.mark.parametrize("encoder", ["identity", "mlp"])
def test_every_run_on_a_gpu(encoder):
    x, kind = blobs(range(3))
    model = paper(encoder=encoder, device="cuda").fit(x[kind < 2], kind[kind < 2])
    model.partial_fit(x[kind == 2], kind[kind == 2]).grow(x)
    assert (model.predict(x) == kind.astype(str)).mean() > 0.98

"""Trained encoders, and the `paper` preset, as users meet them."""

import copy
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.datasets import load_digits, make_blobs, make_moons
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score, roc_auc_score

from gmat import GMAT
from gmat.errors import HeldWarning, InputError
from gmat.inputs import as_samples
from gmat.run import Run

CENTRES = np.array([[0, 0], [12, 0], [0, 12], [12, 12], [24, 24], [-14, 5]])
IMAGES, DIGIT = load_digits().images, load_digits().target
EARLY = np.random.default_rng(0).random(len(DIGIT)) < 0.7


def mlp(**settings):
    return GMAT(**{"encoder": "mlp", "training_steps": 1200} | settings)


def blobs(kinds, each=120, seed=0):
    x, kind = make_blobs(each * len(kinds), centers=CENTRES[list(kinds)], random_state=seed)
    return x, np.array(kinds)[kind]


def digits(wanted, rows=EARLY):
    chosen = rows & np.isin(DIGIT, wanted)
    return IMAGES[chosen], DIGIT[chosen]


def ids(model):
    return [prototype.id for prototype in model.prototypes]


@pytest.fixture(scope="module")
def five():
    return mlp().fit(blobs(range(5), 200)[0])


@pytest.fixture(scope="module")
def three():
    return GMAT(recipe="paper", memory_rows=0).fit(*digits(range(3)))


def test_five_blobs_give_five_prototypes_with_their_moments(five):
    x, kind = blobs(range(5), seed=1)
    assert len(five.prototypes) == 5
    assert adjusted_rand_score(kind, five.predict(x)) == 1
    assert sum(prototype.support for prototype in five.prototypes) == 1000
    for centre, prototype in zip(CENTRES[:5], five.predict(CENTRES[:5]), strict=True):
        np.testing.assert_allclose(five.profile(prototype).mean, centre, atol=0.7)
        np.testing.assert_allclose(five.profile(prototype).spread, 1, atol=0.5)


@pytest.mark.parametrize("rank", [2, 4, 40])
def test_one_blob_gives_one_prototype(rank):
    random = np.random.default_rng(0)
    assert len(mlp().fit(random.normal(size=(600, rank)) @ random.normal(size=(rank, 40))).prototypes) == 1


def test_labelled_moons():
    model = mlp(latent_width=2).fit(*make_moons(800, noise=0.1, random_state=0))
    x, moon = make_moons(2000, noise=0.1, random_state=1)
    assert (model.predict(x) == moon.astype(str)).mean() >= 0.98


def test_the_paper_preset_trains_an_encoder_for_images_and_wide_vectors(three):
    wide = np.random.default_rng(0).normal(size=(30, 40))
    assert three.embed(IMAGES[:1]).shape == (1, 10)
    assert GMAT(recipe="paper", latent_width=3).fit(wide).embed(wide).shape == (30, 3)
    assert GMAT(recipe="paper").fit(wide[:, :20]).embed(wide[:, :20]).shape == (30, 20)


def test_novelty_is_calibrated(five):
    assert 0.05 < five.assign(blobs(range(5), 400, seed=1)[0], false_alarm_rate=0.1).is_novel.mean() < 0.18
    assert five.assign(blobs([5])[0]).is_novel.all()


def test_a_strange_sample_with_a_familiar_code_is_novel():
    x = np.pad(blobs(range(2), 200)[0], ((0, 0), (0, 38))) + np.random.default_rng(0).normal(
        0, 0.1, (400, 40)
    )
    model = mlp(latent_width=2).fit(x)
    plain = x[:1]
    slope = model.embed(plain + 0.01 * np.eye(40)) - model.embed(plain)
    strange = plain + 4 * np.linalg.svd(slope.T)[2][-1]  # along a direction that the encoder ignores
    assert model.transform(strange).min() < np.quantile(model.transform(x).min(1), 0.99)
    assert model.assign(np.concatenate([plain, strange])).is_novel.tolist() == [False, True]
    assert model.score_samples(strange) == -model.assign(strange).novelty_score
    assert model.reconstruct(strange).error > 5 * np.median(model.reconstruct(x).error)


def test_a_seed_fixes_the_model_and_torchs_own_generator_is_left_alone():
    x, state = blobs([0, 1], 40)[0], torch.get_rng_state()
    first, again, other = (mlp(max_epochs=2, seed=seed).fit(x) for seed in (1, 1, 2))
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


def test_a_new_kind_that_the_old_encoder_takes_for_a_known_one_gets_a_prototype():
    random = np.random.default_rng(0)
    x = np.pad(blobs(range(2), 300)[0], ((0, 0), (0, 38))) + random.normal(0, 0.1, (600, 40))
    model = mlp(latent_width=2).fit(x[:400])
    slope = model.embed(x[:1] + 0.01 * np.eye(40)) - model.embed(x[:1])
    hidden = x[400:][model.predict(x[400:]) == model.predict(x[:1])] + 8 * np.linalg.svd(slope.T)[2][-1]
    old = model.predict(x)
    assert (model.predict(hidden) == old[0]).all()
    (added,) = model.partial_fit(hidden).report.added
    assert (model.predict(hidden) == added).mean() > 0.95
    assert (model.predict(x) == old).mean() > 0.98


def test_a_cnns_replay_has_the_histogram_of_real_pixels(three):
    x, space = digits(range(3))[0], three.space
    replayed = space.network.generate(torch.tensor(three.embed(x)), Run(three.settings, "cpu"))
    pixels = space.fixed.decode(replayed.numpy())
    shares = np.linspace(0.05, 0.95, 10)
    np.testing.assert_allclose(np.quantile(pixels, shares), np.quantile(x, shares), atol=1)
    assert (pixels == 0).mean() == pytest.approx((x == 0).mean(), abs=0.03)


def test_swapped_labels_are_held():
    model = mlp().fit(*blobs([0, 1]))
    x, kind = blobs([0, 1], seed=1)
    assert copy.copy(model).partial_fit(x, kind).report.held_reason is None
    with pytest.warns(HeldWarning):
        assert "swapped" in model.partial_fit(x, 1 - kind).report.held_reason


def test_a_flood_that_takes_an_old_prototypes_label_is_held():
    model = mlp().fit(*blobs([0, 1], 50))
    with pytest.warns(HeldWarning):
        model.partial_fit(blobs([0], 600, seed=1)[0], ["other"] * 600)
    assert "min_retention" in model.report.held_reason
    assert min(item.label_retained for item in model.report.retention) < 0.6


def test_a_few_familiar_rows_leave_the_encoder_alone_until_they_add_up(five):
    model, (x, _) = copy.copy(five), blobs(range(5), 40, seed=1)
    codes = model.embed(x)
    model = GMAT.from_bytes(model.partial_fit(x[:100]).to_bytes(memory=True))
    np.testing.assert_array_equal(model.embed(x), codes)
    moved = np.linalg.norm(model.partial_fit(x[100:]).embed(x) - codes, axis=1)
    assert 0 < moved.mean() < 0.1 * np.linalg.norm(codes - codes.mean(0), axis=1).mean()
    assert ids(model) == ids(five)


def test_a_memory_that_is_only_pointed_at_is_recalled_for_training():
    (x, _), names = blobs([0, 1], 60), [str(k) for k in range(120)]
    samples, later = replace(as_samples(x), ids=names), blobs([3], 60)[0]
    model = mlp().fit(samples)
    loaded = GMAT.from_bytes(model.to_bytes(memory="ids"))
    loaded.recall = lambda _: [samples]
    np.testing.assert_allclose(
        loaded.partial_fit(later).embed(x), model.partial_fit(later).embed(x), atol=1e-3
    )


def test_grow_splits_what_a_cap_held_together():
    x, kind = blobs(range(5))
    model = mlp(max_prototypes=3).fit(x).set_params(max_prototypes=50)
    assert adjusted_rand_score(kind, model.grow(x).predict(x)) == 1
    assert sum(prototype.support for prototype in model.prototypes) == len(x)


def test_a_merged_prototype_survives_an_update_and_can_be_split_again(five):
    x, kind = blobs(range(5), 200)
    model = copy.copy(five).merge(ids(five)[:2])
    merged, before = model.report.added[0], ids(model)
    assert ids(model.partial_fit(blobs(range(5), 40, seed=1)[0])) == before
    assert model.grow(x, prototype=merged).report.retired == [merged]
    assert adjusted_rand_score(kind, model.predict(x)) == 1


def test_a_few_taught_labels_name_the_prototypes(five):
    x, kind = blobs(range(5), 200)
    asked = [int(query.sample_id) for query in five.query(x, 5)]
    labels = [str(kind[row]) if row in asked else None for row in range(len(x))]
    model = copy.copy(five).teach(x, labels, previous=dict.fromkeys(map(str, asked)))
    assert (model.predict(x) == kind.astype(str)).mean() > 0.99


def test_images_are_learned_in_two_batches_by_decoded_replay_alone(three):
    before, (x, digit) = three.embed(IMAGES[:5]), digits(range(5), ~EARLY)
    model = copy.copy(three).partial_fit(*digits([3, 4]))
    assert set(ids(three)) < set(ids(model))
    assert (model.report.remembered, model.report.held_reason) == (0, None)
    right = model.predict(x) == digit.astype(str)
    assert min(right[digit < 3].mean(), right[digit >= 3].mean()) > 0.93
    assert model.assign(x).is_novel.mean() < 0.08
    np.testing.assert_array_equal(three.embed(IMAGES[:5]), before)


def test_a_network_answers_in_pixels_and_survives_its_file(three):
    loaded, (x, digit) = GMAT.from_bytes(three.to_bytes()), digits(range(3), ~EARLY)
    for field in ("weights", "novelty_score"):
        np.testing.assert_array_equal(*(getattr(model.assign(IMAGES), field) for model in (loaded, three)))
    assert roc_auc_score(DIGIT[~EARLY] > 2, loaded.assign(IMAGES[~EARLY]).novelty_score) > 0.95
    axes = PCA(3).fit(x.reshape(-1, 64))
    linear = np.square(axes.inverse_transform(axes.transform(x.reshape(-1, 64))) - x.reshape(-1, 64)).mean()
    assert np.square(loaded.reconstruct(x).samples - x).mean() < linear
    for prototype in loaded.prototypes:
        profile = loaded.profile(prototype.id)
        pictures = [profile.mean, *loaded.generate(prototype.id, 20)]
        nearest = [digit[np.square(x - picture).sum((1, 2)).argmin()] for picture in pictures]
        assert np.mean(np.equal(nearest, int(prototype.label))) > 0.9
        assert np.min(profile.spread) > 0
    zero = x[digit == 0][-1:].copy()
    zero[0, 0, 0] = 16
    features = loaded.explain(zero)[0].features
    assert features.deviating[0].name == "pixel (0, 0)"
    assert features.deciding


def test_a_table_with_gaps_learns_a_new_category():
    x, kind = blobs([0, 3], 100)
    frame = pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "site": np.where(kind, "north", "south")})
    model = mlp().fit(frame, kind)
    model.partial_fit(frame.assign(a=frame.a - 30, site="west"), ["far"] * 200)
    assert (model.predict(frame) == kind.astype(str)).mean() > 0.95
    assert model.reconstruct(frame[:1].assign(a=-24)).samples[0]["site"] == "west"
    assert (model.predict(frame.assign(b=None)) == kind.astype(str)).mean() > 0.98
    gappy = frame[:1].assign(b=None)
    assert [(found.name, found.value) for found in model.explain(gappy)[0].features.deviating] == [
        ("b", None)
    ]


@pytest.mark.parametrize(
    "x", [[[1.5, 2.5]], [[0, 0], [9, 0], [0, 9]], [[1.5, 2.5]] * 50], ids=["1", "3", "same"]
)
def test_too_little_data_gives_one_usable_prototype(x):
    model = mlp().fit(x)
    assert len(model.prototypes) == 1
    assert model.assign([[1e6, -1e6]]).is_novel.all()
    assert model.partial_fit(x[:1]).report.added == []


def test_the_cnn_refuses_vectors():
    with pytest.raises(InputError, match="small images"):
        GMAT(encoder="cnn").fit(blobs([0])[0])


def test_an_encoder_that_is_asked_for_later_draws_a_warning():
    x = blobs([0, 1], 30)[0]
    model = GMAT().fit(x).set_params(encoder="mlp").partial_fit(x + 0.1)
    assert "trained anew" in model.report.warnings[0]


def test_the_budget_the_epochs_and_the_patience_each_shorten_training():
    def steps(**settings):
        stages = []
        mlp(**settings).fit(np.zeros((30, 2)), progress=lambda step: stages.append(step.stage))
        return stages.count("training the encoder")

    usual = steps(training_steps=80_000, patience=1000)
    assert steps(training_steps=20_000) < 0.3 * usual
    assert steps(training_steps=80_000, max_epochs=5) < 10
    assert steps(training_steps=80_000, patience=1) < usual


def test_progress_can_stop_training_within_a_round_and_leaves_the_model_as_it_was(three):
    before, steps = three.to_bytes(), []

    def stop(step):
        steps.append(step)
        if sum(s.stage == "training the encoder" for s in steps) == 4:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        three.partial_fit(IMAGES[:400], progress=stop)
    assert not any(step.cycle for step in steps)
    assert three.to_bytes() == before


@pytest.mark.cuda
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs an NVIDIA GPU")
def test_every_run_on_a_gpu():
    x, kind = blobs(range(3))
    model = mlp(device="cuda").fit(x[kind < 2], kind[kind < 2])
    model.partial_fit(x[kind == 2], kind[kind == 2]).grow(x)
    assert (model.predict(x) == kind.astype(str)).mean() > 0.98

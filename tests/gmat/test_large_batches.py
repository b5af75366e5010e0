"""A batch that is too large to hold. The limits are lowered, so that a small one takes the same way."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

from gmat import GMAT
from gmat.inputs import as_samples
from gmat.learn import pipeline, rare, sweep, unlabelled

HELD = 1000


@pytest.fixture(autouse=True)
def small_capacity(monkeypatch):
    monkeypatch.setattr(sweep, "HELD_ROWS", HELD)


def blobs(count, width=6, centres=3, seed=0):
    return make_blobs(count, width, centers=centres, center_box=(-20, 20), random_state=seed)


def with_a_rare_kind(x, count, seed=0):
    return np.concatenate([x, np.random.default_rng(seed).normal(30, 1, (count, x.shape[1]))])


def test_every_row_is_learned_though_few_are_held_at_once(monkeypatch):
    x, kind = blobs(12_000)
    held, gather = [], pipeline.gather
    monkeypatch.setattr(pipeline, "gather", lambda *given: held.append(given[1]) or gather(*given))
    model = GMAT().fit(x)

    assert held[0] < 1.2 * HELD
    assert adjusted_rand_score(kind, model.labels_) == 1
    for prototype in model.prototypes:
        members = x[model.labels_ == prototype.id]
        assert prototype.support == len(members)
        np.testing.assert_allclose(model.profile(prototype.id).mean, members.mean(0), atol=1e-4)
    assert 0.003 < model.assign(blobs(24_000)[0]).is_novel.mean() < 0.025


def test_the_size_of_the_chunks_changes_nothing():
    x, _ = blobs(6000)
    models = [
        GMAT().fit([as_samples(x[at : at + size]) for at in range(0, len(x), size)]) for size in (700, 6000)
    ]
    np.testing.assert_allclose(*(model.score_samples(x) for model in models), rtol=1e-6)


@pytest.mark.parametrize("width", [2, 40])
def test_a_kind_too_rare_for_the_sample_is_found(width):
    x = with_a_rare_kind(blobs(30_000, width)[0], 30)
    model = GMAT().fit(x)
    assert len(model.prototypes) == 4
    assert np.flatnonzero(model.labels_ == model.labels_[-1]).tolist() == list(range(30_000, 30_030))
    assert sum(prototype.support for prototype in model.prototypes) == len(x)
    assert len(model.partial_fit(x[-2000:] + 0.01).prototypes) == 4


def test_a_leaf_that_the_sample_gave_a_few_of_its_rows_does_not_hide_it(monkeypatch):
    x = with_a_rare_kind(blobs(9000)[0], 30)
    fit = pipeline._fit

    def with_a_scrap(known, rows, run):
        learned = fit(known, rows, run)
        far = rows.x[rows.x.norm(dim=1).argmax()]
        scrap = replace(learned.state.leaves[0], mass=13, mean=far)
        return replace(learned, state=replace(learned.state, leaves=(*learned.state.leaves, scrap)))

    monkeypatch.setattr(pipeline, "_fit", with_a_scrap)
    model = GMAT().fit(x)
    assert len(model.prototypes) == 4
    assert (model.labels_ == model.labels_[-1]).sum() == 30


def test_rows_that_are_held_but_not_searched_get_the_second_look_too(monkeypatch):
    monkeypatch.setattr(sweep, "HELD_ROWS", 100_000)
    monkeypatch.setattr(unlabelled, "MOST_ROWS", 500)
    model = GMAT().fit(with_a_rare_kind(blobs(10_000)[0], 20))
    assert len(model.prototypes) == 4
    assert (model.labels_ == model.labels_[-1]).sum() == 20


@pytest.mark.parametrize("most_strays", [100, 10_000])
@pytest.mark.parametrize("width", [1, 2, 12])
def test_heavy_tails_found_no_prototype(width, most_strays, monkeypatch):
    monkeypatch.setattr(rare, "MOST_STRAYS", most_strays)
    random = np.random.default_rng(width)
    x = random.standard_t(4, (40_000, width)) + 60 * random.integers(2, size=(40_000, 1))
    assert len(GMAT().fit(x).prototypes) == 2


def test_a_large_update_keeps_the_ids_and_adds_a_rare_kind():
    x, _ = blobs(21_000)
    model = GMAT().fit(x[:900])
    before = model.predict(x)
    model.partial_fit(with_a_rare_kind(x[900:], 30))
    assert len(model.report.added) == 1 and model.report.held_reason is None
    assert (model.predict(x) == before).all()


def test_every_label_is_learned_however_rare():
    x, kind = blobs(8000)
    labels = [*kind.astype(str), *["rare"] * 3]
    model = GMAT().fit(with_a_rare_kind(x, 3), labels)
    assert model.labels_.tolist() == labels
    assert sorted(prototype.support for prototype in model.prototypes) == [3, *sorted(np.bincount(kind))]


def test_a_gap_or_a_gross_value_outside_the_sample_counts():
    table = pd.DataFrame(blobs(9000, 3)[0], columns=["a", "b", "c"])
    table.loc[8000, "a"], table.loc[8001, "b"] = np.nan, 1e7
    model = GMAT().fit(table)
    assert model.report.outliers == 1
    silent = [table[:1].assign(**{name: np.nan}) for name in "ac"]
    assert [bool(model.assign(row).marks[0]) for row in silent] == [False, True]


def test_grow_splits_by_a_sample_of_real_rows():
    x, kind = blobs(6000)
    model = GMAT().fit(x).merge([0, 1]).grow(x)
    assert "replay" not in model.report.cycles[-1].candidates[0].reason
    assert adjusted_rand_score(kind, model.predict(x)) == 1

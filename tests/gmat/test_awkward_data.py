"""Data that breaks similar tools, from the user's objects to the model's answers."""

import copy

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from sklearn.metrics import adjusted_rand_score

from gmat import GMAT
from gmat.errors import InputError


def blobs(n, seed=0):
    kind = np.arange(n) % 3
    return np.random.default_rng(seed).normal(size=(n, 4)) + 12 * np.eye(4)[kind], kind


def plant(n, seed=0):
    """Two operating states, with an id, a clock, a constant, a copied column and columns of pure noise."""
    random = np.random.default_rng(seed)
    busy = random.random(n) < 0.5
    pressure = random.normal(np.where(busy, 6, 2.3), 0.15)
    columns = {
        "id": np.arange(n),
        "taken": pd.date_range("2024-01-01", periods=n, freq="min"),
        "pressure": pressure,
        "copy": pressure,
        "flow rate": random.normal(np.where(busy, 900, 300), 20),
        "voltage": 230.0,
        "site": random.choice(["north", "south", "east"], n),
        "manned": random.random(n) < 0.5,
        "faults": random.integers(0, 3, n),
    }
    return pd.DataFrame(columns), busy


@pytest.fixture(scope="module")
def vectors():
    return GMAT().fit(blobs(450)[0])


@pytest.fixture(scope="module")
def table():
    return GMAT().fit(plant(600)[0])


def assert_same(answer, other, rows=slice(None)):
    np.testing.assert_array_equal(answer.prototype[rows], other.prototype)
    np.testing.assert_allclose(answer.weights[rows], other.weights, atol=1e-4)
    np.testing.assert_allclose(answer.novelty_score[rows], other.novelty_score, atol=1e-2, rtol=1e-3)


def test_an_answer_is_the_same_alone_shuffled_and_after_a_restart(vectors, table):
    records = plant(200, seed=1)[0].to_dict("records")
    records[::3] = [record | {"flow rate": None} for record in records[::3]]
    order = np.random.default_rng(0).permutation(200)
    for model, samples in ((vectors, (blobs(200, seed=1)[0] * 0.6).tolist()), (table, records)):
        together = model.assign(samples)
        assert_same(together, model.assign([samples[row] for row in order]), order)
        assert_same(together, GMAT.from_bytes(model.to_bytes()).assign(samples))
        for row, sample in enumerate(samples):
            assert_same(together, model.assign([sample]), [row])


def test_duplicates_each_get_their_result(vectors):
    x, rows = blobs(3)[0], np.random.default_rng(0).integers(0, 3, 100)
    assert_same(vectors.assign(x), vectors.assign(x[rows]), rows)


@pytest.mark.parametrize("form", [np.array, pd.DataFrame])
@pytest.mark.parametrize(
    "x", [[[1.5, 2.5]], [[0.5, 0], [1e3, 0], [0, 1e3]], [[1.5, 2.5]] * 500], ids=["one", "three", "identical"]
)
def test_too_little_data_gives_one_usable_prototype_and_a_warning(x, form):
    model = GMAT().fit(form(x))
    assert len(model.prototypes) == 1
    assert model.report.warnings
    answer = model.assign(form([x[0], [1e6, -1e6]]))
    assert answer.is_novel.tolist() == [False, True]
    assert np.isfinite(answer.novelty_score).all()


def extremes():
    random, kind = np.random.default_rng(0), np.arange(300) % 2
    yield np.array([[9999], [0]] * 150, np.float32)
    yield np.column_stack([random.normal(1e9, 1e3, 300), random.normal(1e-6 + 1e-6 * kind, 3e-8)])
    yield np.column_stack([random.normal(1e9 + 30 * kind, 1), random.normal(1e-6, 3e-8, 300)])


@pytest.mark.parametrize("form", [np.array, pd.DataFrame])
@pytest.mark.parametrize("x", list(extremes()), ids=["9999", "tiny decides", "huge decides"])
def test_extreme_scales_give_the_right_clusters_and_positive_variances(x, form):
    model = GMAT().fit(form(x))
    assert adjusted_rand_score(np.arange(300) % 2, model.predict(form(x))) == 1
    spread = model.profile(model.prototypes[0].id).spread
    assert all(0 < value < np.inf for value in (spread.values() if form is pd.DataFrame else spread))


@pytest.mark.parametrize("form", [np.array, pd.DataFrame])
def test_constant_and_copied_columns_and_more_columns_than_rows(form):
    x = np.random.default_rng(0).normal(size=(40, 60))
    x[:, 0], x[:, 1] = 5, x[:, 2]
    model = GMAT().fit(form(x))
    assert model.assign(form(x)).is_novel.mean() <= 0.05
    x[:, 0] = 6
    assert model.assign(form(x)).is_novel.all()


def test_noise_in_categories_and_counts_makes_no_kinds_and_ids_are_reported(table):
    frame, busy = plant(1000, seed=1)
    answer = table.assign(frame)
    assert adjusted_rand_score(busy, answer.prototype) == 1
    assert answer.is_novel.mean() < 0.03
    warnings = " ".join(table.report.warnings)
    assert "'id' was left out" in warnings
    assert "'taken' was left out" in warnings


def test_columns_in_another_order_and_spelling(table):
    frame = plant(50, seed=1)[0]
    assert_same(
        table.assign(frame), table.assign(frame.iloc[:, ::-1].rename(columns=lambda n: f" {n.upper()}"))
    )
    with pytest.raises(InputError, match="missing: 'flow rate'"):
        table.assign(frame.drop(columns="flow rate"))


@pytest.mark.parametrize("blank", ["", "NA", "n/a", None])
def test_missing_cells_are_scored_on_the_rest_and_filled_in(table, blank):
    frame = plant(100, seed=1)[0]
    gappy = frame.assign(**{"flow rate": blank, "site": blank})
    answer = table.assign(gappy)
    np.testing.assert_array_equal(answer.prototype, table.predict(frame))
    assert answer.is_novel.mean() <= 0.05
    rebuilt = pd.DataFrame(table.reconstruct(gappy).samples)
    np.testing.assert_allclose(rebuilt["flow rate"], frame["flow rate"], atol=100)
    assert set(rebuilt.site) <= set(frame.site)


@pytest.mark.parametrize("change", [{"site": "west"}, {"voltage": 231}, {"flow rate": 5000}], ids=str)
def test_a_strange_field_is_novel_and_named(table, change):
    frame = plant(20, seed=1)[0]
    answer = table.assign(frame.assign(**change))
    assert answer.is_novel.all()
    assert (answer.novelty_score > table.assign(frame).novelty_score).all()
    assert {e.features.deviating[0].name for e in table.explain(frame.assign(**change))} == set(change)


def test_an_update_learns_a_new_category_and_keeps_every_id(table):
    model = copy.copy(table).partial_fit(plant(300, seed=2)[0].assign(site="west"))
    assert {p.id for p in table.prototypes} <= {p.id for p in model.prototypes}
    frame = plant(200, seed=3)[0]
    assert model.assign(frame.assign(site="west")).is_novel.mean() < 0.1
    assert model.assign(frame.assign(site="up")).is_novel.all()
    np.testing.assert_array_equal(model.predict(frame), table.predict(frame))


def test_an_update_with_the_same_kinds_adds_no_prototype(vectors, table):
    for model, data in ((vectors, blobs(300, seed=2)[0]), (table, plant(300, seed=2)[0])):
        assert copy.copy(model).partial_fit(data).report.added == []


@pytest.mark.parametrize("width", [384, 3072])
def test_unit_embeddings_give_useful_prototypes(width):
    random, kind = np.random.default_rng(0), np.arange(300) % 5
    x = random.normal(size=(5, width))[kind] + random.normal(size=(300, width))
    x /= np.linalg.norm(x, axis=1, keepdims=True)
    assert adjusted_rand_score(kind, GMAT().fit(x.astype(np.float32)).predict(x)) > 0.95


def test_a_point_halfway_between_two_prototypes_gets_half_of_each(vectors):
    first, second = (np.array(vectors.profile(p.id).mean) for p in vectors.prototypes[:2])
    np.testing.assert_allclose(vectors.assign([(first + second) / 2]).weights[0, :2], 0.5, atol=0.15)


def test_a_single_class_then_a_class_of_one_sample():
    x, kind = blobs(300)
    model = GMAT().fit(x[kind == 0], [1, 1.0, "1", "1.0"] * 25)
    assert [p.labels for p in model.prototypes] == [{"1": 1}]
    model.partial_fit(np.vstack([x[kind == 1], x[2]]), ["two"] * 100 + ["three"])
    assert model.predict(blobs(3, seed=1)[0]).tolist() == ["1", "two", "three"]


def test_images_in_another_range_colour_or_size():
    images = (load_digits().images[:200] * 255 / 16).round().astype(np.uint8)
    model = GMAT().fit(images, load_digits().target[:200])
    for other in (images / 255, images[..., None].repeat(3, axis=3), images.repeat(2, 1).repeat(2, 2)):
        assert_same(model.assign(images), model.assign(other))


def test_wine_with_and_without_gaps():
    frame, kind = load_wine(return_X_y=True, as_frame=True)
    gappy = frame.mask(np.random.default_rng(0).random(frame.shape) < 0.1)
    model = GMAT().fit(frame)
    whole = adjusted_rand_score(kind, model.predict(frame))
    assert len(model.prototypes) in (3, 4)
    assert whole >= 0.75
    assert adjusted_rand_score(kind, GMAT().fit(gappy).predict(gappy)) > whole - 0.1


def test_a_moved_field_ranks_first_and_a_broken_correlation_is_flagged():
    frame = load_breast_cancer(as_frame=True).data.sample(frac=1, random_state=0)
    train, test = frame[:420], frame[420:]
    model = GMAT().fit(train)
    fields = np.arange(len(test)) % 30
    moved = test + 5 * np.eye(30)[fields] * train.std().to_numpy()
    firsts = [explanation.features.deviating[0].name for explanation in model.explain(moved)]
    assert (frame.columns[fields] == firsts).mean() >= 0.9
    small = test.nsmallest(30, "mean radius").assign(
        **{"mean perimeter": train["mean perimeter"].quantile(0.8)}
    )
    assert model.assign(small).is_novel.all()


def linked(n, seed, blank=0.0):
    """Eight gauges that follow two loads, in two states. One of the gauges is off in the first state."""
    random = np.random.default_rng(seed)
    busy = random.random((n, 1)) < 0.5
    x = random.normal(size=(n, 2)) @ np.random.default_rng(0).normal(size=(2, 8)) + 15 * busy
    x = (x + 0.05 * random.normal(size=x.shape)) * (busy | (np.arange(8) < 7))
    return pd.DataFrame(np.where(random.random(x.shape) < blank, np.nan, x), columns=list("abcdefgh"))


def test_gaps_in_the_training_rows_leave_the_false_alarm_rate():
    model = GMAT().fit(linked(3000, 1, blank=0.12))
    assert 0.005 < model.assign(linked(4000, 2)).is_novel.mean() < 0.02


@pytest.mark.parametrize("fault", [2, 15, 500])
def test_a_faulty_field_is_blamed_alone_and_expected_where_it_should_be(fault):
    model, rows = GMAT().fit(linked(1000, 1)), linked(20, 2)
    for true, explanation in zip(rows["c"], model.explain(rows.assign(c=rows["c"] + fault)), strict=True):
        first, *others = explanation.features.deviating
        assert first.name == "c"
        assert first.expected == pytest.approx(true, abs=0.5)
        assert all(finding.score < 4 for finding in others)

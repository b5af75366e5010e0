"""Each strategy on a case whose right pick is known."""

from typing import get_args

import numpy as np
import pytest

from gmat import GMAT
from gmat.active.asking import STRATEGIES
from gmat.errors import InputError
from gmat.records import Strategy


def blobs(centres, sizes, seed=0):
    x = np.repeat(np.array(centres, float), sizes, axis=0)
    return x + np.random.default_rng(seed).normal(size=x.shape)


def labels_near(x, points):
    labels = [None] * len(x)
    for point, label in points.items():
        labels[np.linalg.norm(x - point, axis=1).argmin()] = label
    return labels


def picked(model, x, budget, **options):
    return np.array([int(query.sample_id) for query in model.query(x, budget, **options)])


@pytest.fixture(scope="module")
def strip():
    """One even strip, labelled `a` left of x = 0 and `b` right of it."""
    x = np.random.default_rng(0).uniform([-5, -1], [5, 1], (600, 2))
    points = {
        (side * at, y): label
        for side, label in ((-1, "a"), (1, "b"))
        for at in (2, 3, 4.5)
        for y in (-0.6, 0.6)
    }
    return GMAT(max_prototypes=1).fit(x), x, labels_near(x, points)


@pytest.fixture(scope="module")
def three():
    """Blobs of 400, 150 and 40."""
    x = blobs([(0, 0), (14, 0), (0, 14)], [400, 150, 40])
    return GMAT().fit(x), x, np.repeat([0, 1, 2], [400, 150, 40])


def test_the_names_are_the_strategies():
    assert set(get_args(Strategy)) == set(STRATEGIES)


@pytest.mark.parametrize(
    "strategy",
    [
        "auto",
        "least_confidence",
        "entropy",
        "margin",
        "information_density",
        "committee",
        "bald",
        "svm_margin",
        "expected_error",
        "badge",
    ],
)
def test_the_first_pick_is_on_the_border(strip, strategy):
    model, x, labels = strip
    assert abs(x[picked(model, x, 1, labels=labels, strategy=strategy)[0], 0]) < 0.8


def test_entropy_prefers_three_rivals_and_margin_a_tie_of_two():
    corners = np.array([[-1, 0], [1, 0], [0, 3**0.5]]) * 2
    learned = blobs(corners, [100] * 3)
    model = GMAT(max_prototypes=1).fit(learned)
    x, labels = np.array([*corners, [0, -0.3], [0, 1.25]]), ["a", "b", "c", None, None]
    for strategy, row in (("margin", 3), ("entropy", 4), ("least_confidence", 4)):
        assert picked(model, x, 1, labels=labels, strategy=strategy) == [row]


@pytest.mark.parametrize("strategy", ["information_density", "expected_error"])
def test_of_two_borders_the_crowded_one_is_picked(strategy):
    random = np.random.default_rng(0)
    x = np.concatenate([random.uniform([-3, y - 1], [3, y + 1], (n, 2)) for y, n in ((0, 500), (7, 60))])
    labels = labels_near(x, {(-2.5, 0): "a", (2.5, 0): "b", (-2.5, 7): "a", (2.5, 7): "b"})
    (row,) = picked(GMAT(max_prototypes=1).fit(x), x, 1, labels=labels, strategy=strategy)
    assert row < 500
    assert abs(x[row, 0]) < 1.2


def test_random_is_even_and_follows_the_seed(three):
    model, x, kind = three
    rows = picked(model, x, 200, strategy="random")
    assert np.bincount(kind[rows]) / 200 == pytest.approx(np.bincount(kind) / len(x), abs=0.07)
    assert (picked(model, x, 200, strategy="random") == rows).all()
    other = GMAT.from_bytes(model.to_bytes())
    other.settings = other.settings.model_copy(update={"seed": 1})
    assert set(picked(other, x, 200, strategy="random")) != set(rows)


def test_typical_takes_the_middle_of_the_largest_group_without_a_label(three):
    model, x, _ = three
    assert np.linalg.norm(x[picked(model, x, 1, strategy="typical")]) < 0.7
    rows = picked(model, x, 1, labels=labels_near(x, {(0, 0): "a"}), strategy="typical")
    assert np.linalg.norm(x[rows] - [14, 0]) < 0.7


def test_core_set_takes_the_farthest_and_then_the_farthest_from_that():
    x = np.linspace(0, 10, 101)[:, None]
    rows = picked(GMAT().fit(x), x, 2, labels=["a"] + [None] * 100, strategy="core_set")
    assert rows.tolist() == [100, 50]


def test_the_discriminator_finds_the_kind_that_has_no_labels(three):
    model, x, kind = three
    labels = [str(k) if k != 1 and row % 4 == 0 else None for row, k in enumerate(kind)]
    assert set(kind[picked(model, x, 5, labels=labels, strategy="discriminator")]) == {1}


def test_novelty_takes_a_strange_group_and_then_a_lone_outlier(three):
    model, x, _ = three
    pool = np.concatenate([x, blobs([(14, 14)], [12]), [[-60, -60]]])
    rows = picked(model, pool, 13, strategy="novelty")
    assert sorted(rows) == list(range(len(x), len(pool)))
    assert len(pool) - 1 not in rows[:10]


def test_synthesis_lies_between_prototypes_whose_labels_differ(three):
    model, x, _ = three
    queries = model.query(
        x, 5, labels=labels_near(x, {(0, 0): "a", (0, 14): "a", (14, 0): "b"}), strategy="synthesis"
    )
    assert [(query.generated, query.sample_id) for query in queries] == [(True, None)] * 5
    assert queries[0].sample == pytest.approx([7, 0], abs=0.3)
    assert all(4 < query.sample[0] < 10 for query in queries)
    assert len({tuple(query.sample) for query in queries}) == 5


def test_auto_covers_the_prototypes_first_and_the_largest_first(three):
    model, x, kind = three
    rows = picked(model, x, 3)
    assert kind[rows].tolist() == [0, 1, 2]
    assert np.linalg.norm(x[rows] - [[0, 0], [14, 0], [0, 14]], axis=1).max() < 0.8


def test_auto_keeps_some_budget_for_a_new_kind(three):
    model, x, kind = three
    pool = np.concatenate([x, blobs([(14, 14)], [12])])
    labels = [str(k) if row % 20 == 0 else None for row, k in enumerate(kind)] + [None] * 12
    first = model.query(pool, 10, labels=labels)[0]
    assert int(first.sample_id) >= len(x)
    assert "new kind" in first.reason


@pytest.mark.parametrize("strategy", sorted(set(STRATEGIES) - {"random", "novelty", "synthesis"}))
def test_outliers_do_not_eat_the_budget(three, strategy):
    model, x, kind = three
    angle = np.linspace(0, 2 * np.pi, 30, endpoint=False)
    pool = np.concatenate([x, 60 * np.stack([np.cos(angle), np.sin(angle)], 1)])
    labels = [str(k) if row % 40 == 0 else None for row, k in enumerate(kind)] + [None] * 30
    assert picked(model, pool, 20, labels=labels, strategy=strategy).max() < len(x)


def test_outliers_that_were_learned_do_not_either(three):
    x = np.concatenate([three[1], np.random.default_rng(0).uniform(-80, 80, (30, 2))])
    model, labels, junk = GMAT().fit(x), [None] * len(x), []
    for _ in range(4):
        for row in picked(model, x, 10, labels=labels, irrelevant=junk):
            if row < len(three[1]):
                labels[row] = str(three[2][row])
            else:
                junk.append(str(row))
    assert len(junk) <= 4


def test_what_is_like_an_irrelevant_sample_is_left_alone(three):
    model, x, kind = three
    assert 1 in kind[picked(model, x, 20)]
    order = 400 + np.linalg.norm(x[400:550] - [14, 0], axis=1).argsort()
    assert 1 not in kind[picked(model, x, 20, irrelevant=[str(order[0])])]
    assert 1 in kind[picked(model, x, 3, irrelevant=[str(order[120])])]


def test_an_irrelevant_strange_group_does_not_condemn_the_nearest_prototype(three):
    model, x, kind = three
    pool = np.concatenate([x, blobs([(26, 0)], [20])])
    rows = picked(model, pool, 10, irrelevant=[str(len(x)), str(len(x) + 1)])
    assert rows.max() < len(x)
    assert set(kind[rows]) == {0, 1, 2}


@pytest.mark.parametrize("strategy", ["margin", "entropy", "svm_margin", "badge", "auto"])
def test_a_batch_is_spread_over_the_borders(strategy):
    random = np.random.default_rng(0)
    x = np.concatenate([random.uniform([-3, y - 1], [3, y + 1], (300, 2)) for y in (0, 9)])
    labels = labels_near(x, {(-2.5, 0): "a", (2.5, 0): "b", (-2.5, 9): "a", (2.5, 9): "b"})
    rows = picked(GMAT().fit(x), x, 4, labels=labels, strategy=strategy)
    assert set(rows // 300) == {0, 1}


def test_labels_whose_samples_are_gone_still_guide_the_picks(strip):
    _, x, _ = strip
    old = x[abs(x[:, 0]) > 0.3]
    model = GMAT().fit(old, np.where(old[:, 0] < 0, "a", "b"))
    assert abs(x[picked(model, x, 3, strategy="margin"), 0]).max() < 0.8


@pytest.mark.parametrize(("budget", "strategy"), [(0, "auto"), (1001, "auto"), (2.5, "auto"), (5, "best")])
def test_a_bad_budget_or_strategy_is_refused(three, budget, strategy):
    with pytest.raises(InputError, match=r"from 1 to 1000|Choose one of: auto"):
        three[0].query(three[1], budget, strategy=strategy)

"""Ordinary columns, from a DataFrame to the kinds that are found and the answers that are given."""

import copy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_wine
from sklearn.metrics import adjusted_rand_score

from gmat import GMAT
from gmat.inputs import Column, InputSpec
from tests.harness.customers import customers


def frame(x):
    return pd.DataFrame(x).add_prefix("c")


def three_kinds(random, rows=450, gap=10):
    kind = np.arange(rows) % 3
    return frame(gap * np.eye(4)[kind] + random.normal(size=(rows, 4))), kind


def agreement(table, kind):
    return adjusted_rand_score(kind, GMAT().fit(table).predict(table))


@pytest.fixture(scope="module")
def shop():
    return GMAT.from_bytes(GMAT().fit(customers()).to_bytes())


def test_kinds_a_hundredfold_apart_in_long_tailed_amounts():
    random, kind = np.random.default_rng(0), np.arange(450) % 3
    logs = np.log([[10, 2, 5], [1000, 2, 500], [1000, 200, 5]])[kind] + 0.7 * random.normal(size=(450, 3))
    assert agreement(frame(np.exp(logs)), kind) > 0.98


def test_answers_about_a_log_column_are_in_the_users_units(shop):
    rows = customers(40, seed=1)
    assert adjusted_rand_score(np.arange(40) % 2, shop.predict(rows)) == 1
    rebuilt = pd.DataFrame(shop.reconstruct(rows.assign(spend=None)[1:15]).samples)
    assert np.abs(np.log(rebuilt.spend) - (2 + 5 * (np.arange(1, 15) % 2))).max() < 0.7
    found = shop.explain(rows[1:2].assign(spend=1e6))[0].features.deviating[0]
    assert found.name == "spend"
    np.testing.assert_allclose(np.log([found.low, found.high]), [7 - 1.4, 7 + 1.4], atol=0.5)
    spreads = sorted(shop.profile(prototype.id).spread["spend"] for prototype in shop.prototypes)
    np.testing.assert_allclose(spreads, np.exp([2, 7]) * np.sinh(0.7), rtol=0.3)


def test_a_marker_is_a_gap_and_a_counter_runs_on(shop):
    rows = customers(40, seed=1).assign(total=1e6)
    marked, blank = (shop.assign(rows.assign(visits=value)) for value in (-9999, None))
    np.testing.assert_array_equal(marked.novelty_score, blank.novelty_score)
    assert shop.assign(rows[rows.visits > 0]).is_novel.mean() < 0.1


def test_case_and_spaces_make_no_other_category_unless_asked(shop):
    rows = customers(20, seed=1)
    usual, shouted = (shop.assign(rows.assign(site=site)) for site in ("South", " SO UTH"))
    np.testing.assert_array_equal(usual.novelty_score, shouted.novelty_score)
    assert copy.copy(shop).partial_fit(rows.assign(site="SOUTH")).width == shop.width
    exact = InputSpec(kind="table", columns=[Column(name="site", type="category", exact=True)])
    assert GMAT(input=exact).fit(customers()).assign(rows.assign(site="south")).is_novel.all()


def test_a_stored_model_still_tells_cases_apart():
    model = GMAT.load(Path(__file__).parents[1] / "releases/0.1.0/models/table.gmat")
    row = model.profile(model.prototypes[0].id).mean
    name = next(column.name for column in model.input.columns if column.type == "category")
    assert model.assign([row, row | {name: row[name].swapcase()}]).is_novel.tolist() == [False, True]


def test_an_unseen_code_is_novel_and_leaves_the_weights_as_without_it():
    random = np.random.default_rng(0)
    table, kind = three_kinds(random, gap=5)
    table["reply"] = random.choice([200, 404, 500], len(table), p=[0.8, 0.15, 0.05])
    model = GMAT().fit(table)
    assert adjusted_rand_score(kind, model.predict(table)) > 0.95
    unseen, blank = (model.assign(table.assign(reply=code)) for code in (201, None))
    assert unseen.is_novel.all() and np.median(unseen.weight) > 0.99
    np.testing.assert_allclose(unseen.weights, blank.weights, atol=0.02)


COARSE = {
    "jitter": lambda random, n: random.choice([31.004, 31.997, 32.0, 32.004, 32.993, 32.996], n),
    "two levels": lambda random, n: random.choice([32.0, 32.013, 32.987, 33.0], n),
    "valve": lambda random, n: random.choice([0, 100], n),
    "stars": lambda random, n: random.choice([10, 20, 30], n),
    "refunds": lambda random, n: np.exp(random.normal(4, 1, n)) * (random.random(n) < 0.5),
}


@pytest.mark.parametrize("sort", COARSE)
def test_a_coarse_column_makes_no_prototype_per_value(sort):
    random = np.random.default_rng(0)
    table, kind = three_kinds(random)
    assert agreement(table.assign(coarse=COARSE[sort](random, len(table))), kind) == 1


def test_copies_of_continuous_readings_are_not_coarse():
    random, kind = np.random.default_rng(0), np.arange(80) % 2
    table = frame(random.normal(size=(80, 2)) + np.outer(kind, [100, 0]))
    assert agreement(pd.concat([table] * 5), np.tile(kind, 5)) == 1


def answers(rows, seed=0):
    """Five kinds, each with its pattern of seven answers, of which one in twenty is flipped."""
    random, kind = np.random.default_rng(seed), np.arange(rows) % 5
    patterns = np.array([[*word] for word in ("1110000", "0011100", "1000110", "0101010", "1111111")]) == "1"
    return frame(patterns[kind] ^ (random.random((rows, 7)) < 0.05)), kind


def test_patterns_of_answers_are_kinds_and_an_update_keeps_them():
    table, kind = answers(500)
    model = GMAT().fit(table)
    assert len(model.prototypes) == 5 and adjusted_rand_score(kind, model.predict(table)) > 0.85
    report = model.partial_fit(answers(300, seed=1)[0]).report
    assert (report.added, report.suggested_merges) == ([], [])


ONE_KIND = {
    "three answers": lambda random: frame(random.random((1500, 3)) < [0.3, 0.5, 0.6]),
    "one trait": lambda random: frame(
        (3 + random.normal(size=(600, 1)) + 0.8 * random.normal(size=(600, 6))).round().clip(1, 5)
    ),
    "dummies": lambda random: pd.get_dummies(frame(random.choice([*"abc"], (600, 4)))),
    "skewed": lambda random: frame(random.gamma(2, size=(150, 10))),
}


@pytest.mark.parametrize("sort", ONE_KIND)
def test_one_kind_stays_one(sort):
    assert len(GMAT().fit(ONE_KIND[sort](np.random.default_rng(0))).prototypes) == 1


def lumps(random, centres, rows, spread):
    kind = np.arange(rows) % len(centres)
    return frame(centres[kind] + spread * random.normal(size=(rows, centres.shape[1]))), kind


def test_many_kinds_of_few_rows_get_a_closer_look():
    random = np.random.default_rng(0)
    assert agreement(*lumps(random, random.normal(size=(14, 10)), 280, 0.5)) > 0.75  # 0.49 without it


def test_two_kinds_with_a_shallow_valley_are_cut_apart():
    wine, kind = load_wine(return_X_y=True, as_frame=True)
    table = wine[["alcohol", "flavanoids", "color_intensity", "proline"]]
    assert agreement(table, kind) > 0.4


def test_a_lumpy_prototype_is_sharp_around_each_lump():
    random = np.random.default_rng(0)
    centres = random.normal(size=(14, 12))
    model = GMAT().fit(lumps(random, centres, 280, 0.2)[0], ["ok"] * 280)
    between = (centres + np.roll(centres, 1, axis=0)) / 2
    known, gaps = (model.assign(lumps(random, at, 280, 0.2)[0]).is_novel.mean() for at in (centres, between))
    assert known < 0.04 and gaps > 0.5

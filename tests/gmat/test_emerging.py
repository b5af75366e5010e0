"""Emerging groups, and which buds are new in the stream."""

import numpy as np
import pandas as pd
import pytest

from gmat import GMAT
from gmat.inputs import Samples
from tests.harness.api import blobs

WIDTH = 24


def rows(*kinds, count, seed):
    return np.array(blobs(*kinds, rows=count, seed=seed)[0])


def wide(rng, count, shares=(1, 1, 1)):
    kinds = rng.choice(3, count, p=np.divide(shares, sum(shares)))
    return 9 * np.eye(WIDTH)[kinds] + rng.normal(size=(count, WIDTH))


def test_a_group_keeps_its_id_until_it_is_a_prototype():
    model = GMAT().fit(rows(0, 1, count=60, seed=0))
    assert model.emerging() == []
    first = np.vstack([rows(0, 1, count=30, seed=1), rows(2, count=6, seed=1)])
    (group,) = model.partial_fit(first).emerging()
    assert (group.status, len(group.members)) == ("emerging", 6)
    assert np.abs(np.subtract(group.examples, [0, 0, 20, 0])).max() < 5

    model.partial_fit(np.vstack([rows(2, count=2, seed=2), rows(3, count=7, seed=2)]))
    same, other = groups = model.emerging([group])
    assert same.id == group.id != other.id and set(same.members) > set(group.members)

    report = model.partial_fit(rows(2, count=30, seed=3)).report
    same, other = model.emerging(groups)
    assert (same.status, [same.became], report.parted) == ("added", report.added, [])
    assert other.status == "emerging"


def test_rows_that_are_not_novel_gather_too_and_disperse_once_forgotten():
    rng = np.random.default_rng(0)
    model = GMAT().fit(wide(rng, 300))
    centre = 9 * np.eye(WIDTH)[0] + rng.normal(size=WIDTH) * 0.8
    alike = centre + 0.4 * rng.normal(size=(8, WIDTH))
    assert not model.assign(alike).is_novel.any()
    ids = [f"row-{k}" for k in range(38)]
    model.partial_fit(Samples(kind="vector", data=np.vstack([alike, wide(rng, 30)]), ids=ids))
    (group,) = model.emerging()
    assert set(ids[:8]) <= set(group.members) and len(group.members) <= 10
    assert [each.status for each in model.forget(ids).emerging([group])] == ["dispersed"]


@pytest.mark.parametrize(
    "later",
    [
        lambda rng: wide(rng, 60),
        lambda rng: wide(rng, 60, shares=(1, 0, 0)),
        lambda rng: np.vstack([wide(rng, 40), rng.uniform(-60, 60, (12, WIDTH))]),
    ],
    ids=["the same mix", "one known kind", "scattered outliers"],
)
def test_nothing_emerges_from(later):
    rng = np.random.default_rng(1)
    model = GMAT().fit(wide(rng, 300))
    assert model.partial_fit(later(rng)).emerging() == []


def test_equal_rows_are_no_group_for_having_come_last():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({name: rng.choice(list("abc"), 700) for name in "xyz"})
    model = GMAT().fit(table[:600])
    assert all(model.partial_fit(table[at : at + 20]).emerging() == [] for at in range(600, 700, 20))


def test_a_bud_with_a_past_is_reported_as_parted():
    rng = np.random.default_rng(0)

    def both(count):
        return rng.normal(size=(count, 2)) + [[0, 0], [7, 0]] * (count // 2)

    model = GMAT().fit(both(14))
    reports = [model.partial_fit(both(40)).report for _ in range(4)]
    assert [len(report.parted) for report in reports if report.added] == [1]

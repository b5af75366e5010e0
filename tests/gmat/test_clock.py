"""A plain table whose readings follow the clock."""

import numpy as np
import pandas as pd
import pytest

from gmat import GMAT
from gmat.inputs import Column, InputSpec, Series
from tests.harness.series import traffic

OFF = InputSpec(kind="table", columns=(Column(name="time", type="ignore"),))


@pytest.fixture(scope="module")
def model():
    return GMAT().fit(traffic(30, 0))


@pytest.fixture(scope="module")
def unclocked():
    return GMAT(input=OFF).fit(traffic(30, 0))


@pytest.fixture
def outage():
    rows = traffic(10, 1, "2024-03-01")
    return rows[rows.time.str[11:13].isin(["15", "16", "17"])].assign(events=22.0)


def assert_same(one, other):
    for field in ("weights", "novelty_score", "is_novel", "marks"):
        np.testing.assert_array_equal(getattr(one, field), getattr(other, field))


def test_night_traffic_at_the_peak_is_flagged_and_explained(model, unclocked, outage):
    found, before = model.assign(outage), unclocked.assign(outage)
    assert found.is_novel.all() and not any(found.marks) and before.is_novel.mean() < 0.2
    np.testing.assert_array_equal(found.weights, before.weights)
    first = model.explain(outage[1:2])[0].features.deviating[0]
    assert first.text.startswith("events is 22, expected") and first.text.endswith("at this time")
    assert first.expected == pytest.approx(180, abs=3)
    (said,) = model.report.warnings
    assert "'time' is used: 'events' must" in said and "`ignore`" in said


def test_the_checks_share_the_false_alarm_rate(model):
    fresh = traffic(400, 2, "2024-03-01")
    assert 0.005 < model.assign(fresh).is_novel.mean() < 0.02
    found = model.assign(fresh, false_alarm_rate=0.1)
    assert 0.07 < found.is_novel.mean() < 0.13
    np.testing.assert_array_equal(found.is_novel, found.novelty_score > model.novelty_threshold(0.1))


def test_each_row_is_judged_alone_and_the_file_keeps_the_clock(model, outage):
    rows = pd.concat([traffic(1, 3), outage[:3]])
    scores = model.assign(rows).novelty_score
    np.testing.assert_allclose([model.assign(rows[k : k + 1]).novelty_score[0] for k in range(27)], scores)
    np.testing.assert_allclose(GMAT.from_bytes(model.to_bytes()).score_samples(rows[::-1]), -scores[::-1])


@pytest.mark.parametrize("time", ["absent", None, "soon", "2024-13-45", True, 1e300, [1], {"a": 1}])
def test_a_row_without_a_readable_time_is_judged_as_before(model, unclocked, outage, time):
    rows = outage.drop(columns="time").to_dict("records")
    rows = rows if time == "absent" else [row | {"time": time} for row in rows]
    assert_same(model.assign(rows), unclocked.assign(rows))
    assert model.explain(rows[:2]) == unclocked.explain(rows[:2])
    assert model.assign([*rows, outage.iloc[0].to_dict()]).is_novel[-1]


def test_a_clock_that_does_not_matter_changes_nothing():
    rows = traffic(30, 4).assign(events=np.random.default_rng(4).lognormal(3, 1, 720), fee=0.1)
    model, unclocked = (GMAT(input=given).fit(rows[:500]) for given in (None, OFF))
    assert not any("clock" in warning for warning in model.report.warnings)
    assert_same(*(each.partial_fit(rows[500:]).assign(rows) for each in (model, unclocked)))


def test_two_columns_of_times_make_no_clock_unless_one_is_named(outage):
    rows = traffic(10, 0).assign(shipped="2024-05-01")
    assert GMAT().fit(rows).input.clock is None
    named = InputSpec(kind="table", columns=(Column(name="Time", type="ignore", clock=True),))
    assert GMAT(input=named).fit(rows).assign(outage).is_novel.all()


def test_updates_teach_new_hours_and_may_lack_the_time(outage):
    rows = traffic(40, 5).sample(frac=1, random_state=0)
    late = rows.time.str[11:13].isin(["15", "16", "17"])
    model = GMAT().fit(rows[~late][:300])
    assert model.assign(outage).is_novel.mean() < 0.2
    model.partial_fit(rows[late]).partial_fit(rows[~late][300:].drop(columns="time"))
    assert model.assign(outage).is_novel.all()
    assert model.assign(traffic(100, 6)).is_novel.mean() < 0.025


def test_a_weekday_matters_in_a_column_of_dates():
    days = pd.date_range("2024-01-01", periods=140)
    sales = np.where(days.day_of_week < 5, 100, 30) + np.random.default_rng(0).normal(0, 4, 140)
    model = GMAT().fit(pd.DataFrame({"day": days, "sales": sales}))
    monday, sunday = ({"day": day, "sales": 30} for day in ("2024-07-01", "2024-07-07"))
    assert model.assign([monday, sunday]).is_novel.tolist() == [True, False]


def test_the_clock_works_beside_a_trained_encoder(outage):
    model = GMAT(encoder="mlp", training_steps=20).fit(traffic(10, 0))
    assert model.assign(outage).is_novel.all()
    assert any("at this time" in each.text for each in model.explain(outage[:1])[0].features.deviating)


def test_an_update_that_washes_the_pattern_out_says_so():
    model = GMAT().fit(traffic(10, 0))
    other = traffic(20, 1, "2024-02-01")
    other["events"] = np.random.default_rng(0).permutation(other.events)
    assert any("no longer used" in warning for warning in model.partial_fit(other).report.warnings)
    assert model.assign(other).is_novel.mean() < 0.05


@pytest.mark.parametrize("by_update", [False, True])
def test_a_learned_kind_with_a_level_of_its_own_is_not_held_to_the_pattern(outage, by_update):
    usual = traffic(40, 0)
    rare, fresh = (traffic(days, days).assign(events=lambda t: t.events / 9 + 400, cpu=80) for days in (2, 9))
    model = GMAT().fit(usual).partial_fit(rare) if by_update else GMAT().fit(pd.concat([usual, rare]))
    model = GMAT.from_bytes(model.to_bytes())
    assert_same(model.assign(fresh), model.assign(fresh.drop(columns="time")))
    assert model.assign(outage).is_novel.all()


@pytest.mark.parametrize("series", [None, Series(time="time")], ids=["plain", "series"])
def test_heavy_tails_keep_a_strict_rate(series):
    rows = traffic(1000, 0)[["time"]]
    noise = np.random.default_rng(1).standard_t(3, len(rows))
    rows["events"] = 200 - 15 * np.cos((rows.index % 24 - 4) / 24 * 2 * np.pi) + 4 * noise
    model = GMAT(input=InputSpec(kind="table", series=series), false_alarm_rate=0.001).fit(rows[:3000])
    assert 0.0005 < model.assign(rows[3000:]).is_novel.mean() < 0.002
    assert model.assign(rows[-1:].assign(events=400)).is_novel.all()


def test_a_holiday_among_the_learned_days_blinds_nothing():
    history, later = traffic(30, 0), traffic(10, 1, "2024-03-01")
    history.loc[240:263, "events"] = np.random.default_rng(0).normal(20, 4, 24)
    model = GMAT().fit(history)
    assert model.assign(later).is_novel.mean() < 0.03
    assert model.assign(later[16::24].assign(events=150)).is_novel.all()

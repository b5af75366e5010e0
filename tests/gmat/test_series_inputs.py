"""What a series' order and zone tell about its columns."""

import numpy as np
import pandas as pd
import pytest

from gmat import GMAT
from gmat.inputs import InputSpec, Series, as_samples, infer_spec
from tests.harness.series import machine, traffic


@pytest.mark.parametrize("newest_first", [False, True])
def test_a_counter_is_noticed_in_each_entitys_own_order(newest_first):
    pumps = [
        machine(60, k).assign(pump=k, energy=lambda t, k=k: 900 * k + t.power.cumsum()) for k in range(3)
    ]
    rows = pd.concat(pumps).sort_values("time", ascending=not newest_first)
    spec = infer_spec(as_samples(rows), InputSpec(series=Series(time="time", entity="pump")))
    assert [column.name for column in spec.columns if column.reason == "it only counts up"] == ["energy"]


@pytest.mark.parametrize("series", [None, Series(time="time")], ids=["plain", "series"])
@pytest.mark.parametrize("write", [pd.Timestamp.isoformat, pd.Timestamp.timestamp], ids=["utc", "seconds"])
def test_a_logger_in_utc_is_read_on_the_clock_of_the_time_zone(series, write):
    def logged(rows):
        local = pd.to_datetime(rows.time).dt.tz_localize("Europe/Berlin")
        return rows.assign(time=local.dt.tz_convert("UTC").map(write))

    model = GMAT(input=InputSpec(kind="table", series=series, time_zone="Europe/Berlin"))
    model.fit(logged(traffic(20, 0, "2024-01-01")))
    summer = traffic(10, 1, "2024-07-01")
    assert model.assign(logged(summer)).is_novel.mean() < 0.05
    assert model.assign(logged(summer.assign(events=np.roll(summer.events, 1)))).is_novel.mean() > 0.4


def test_a_reading_that_is_wrong_for_its_weekday_is_explained_by_the_time():
    days = pd.date_range("2024-01-01", periods=300)
    sales = np.where(days.day_of_week < 5, 100, 30) + np.random.default_rng(0).normal(0, 4, 300)
    rows = pd.DataFrame({"time": days, "sales": sales})
    model = GMAT(input=InputSpec(series=Series(time="time"))).fit(rows)
    (thursday,) = model.explain(rows[101:102].assign(sales=30))
    assert thursday.features.deviating[0].text.endswith("at this time")

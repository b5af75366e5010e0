"""What a column is taken for, beyond its type."""

import io
from datetime import timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pydantic import ValidationError

from gmat.errors import InputError
from gmat.inputs import Column, InputSpec, as_samples, conform, infer_spec, read

RANDOM, N = np.random.default_rng(0), 600
NORMAL, KIND = RANDOM.normal(size=N), RANDOM.integers(0, 3, N)


def inferred(values, name="x"):
    return infer_spec(as_samples(pd.DataFrame({name: values, "other": NORMAL[: len(values)]}))).columns[0]


def conformed(values, **column):
    spec = InputSpec(kind="table", columns=[Column(name="x", type="number", **column)])
    return conform(as_samples([{"x": value} for value in values]), spec)


def parquet(frame):
    return next(read(io.BytesIO(frame.to_parquet()), None))


@pytest.mark.parametrize(
    ("values", "log"),
    [
        (np.exp(NORMAL), True),
        (np.exp(0.7 * NORMAL + 5 * (KIND > 0)), True),
        (np.exp(3 + NORMAL).round() * (KIND > 0), True),
        (50 + 10 * NORMAL, False),
        (RANDOM.uniform(0, 100, N), False),
        (10 + NORMAL + 1000 * (np.arange(N) % 20 == 0), False),
        (np.abs(NORMAL) * 0.01 + (900 + 20 * NORMAL) * (KIND > 0), False),
        (NORMAL**3, False),
    ],
    ids=["amounts", "two kinds", "with zeros", "normal", "even", "a far cluster", "off or on", "signed"],
)
def test_only_a_long_tail_gets_a_log_scale(values, log):
    assert inferred(values).log == log


@pytest.mark.parametrize(
    ("name", "values", "type"),
    [
        ("reply", np.array([200, 404, 500])[KIND], "category"),
        ("errorCode", KIND, "category"),
        ("status", np.array([200, 500, 500])[KIND], "category"),
        ("rating", KIND + 1, "number"),
        ("rpm", np.array([750, 1500, 3000])[KIND], "number"),
        ("flow", np.array([0, 900, 901])[KIND], "number"),
        ("heat", (100 + 200 * KIND + NORMAL / 2).round(), "number"),
        ("lines of code", RANDOM.integers(1, 240, N), "number"),
    ],
)
def test_whole_numbers_are_codes_by_their_name_or_their_scatter(name, values, type):
    assert inferred(values, name).type == type


@pytest.mark.parametrize(
    ("readings", "value", "is_marker"),
    [
        (1000 + 200 * NORMAL, -200, True),
        (NORMAL, -9999, True),
        (NORMAL.astype(np.float32), -999.9, True),
        (KIND + 1, 999, True),
        (120 + 10 * NORMAL, -1, True),
        (KIND, -1, False),
        (100 * NORMAL, -200, False),
        (900 + 20 * NORMAL, 0, False),
        (RANDOM.uniform(100, 900, N), 999, False),
    ],
)
def test_a_marker_is_a_telling_value_well_beyond_the_readings(readings, value, is_marker):
    values = readings.copy()
    values[::20] = value
    samples = as_samples(pd.DataFrame({"x": values}))
    spec = infer_spec(samples)
    assert spec.columns[0].missing == (value,) * is_marker
    got = conform(samples, spec)
    assert np.isnan(got.data.columns["x"]).sum() == 30 * is_marker
    assert got.notes == (f"In column 'x', {value} was taken for no reading.",) * is_marker


def test_a_counter_is_left_out_and_a_sorted_column_only_noted():
    steps = RANDOM.uniform(0, 3, N) * (KIND > 0)
    assert inferred(steps.cumsum()).reason == "it only counts up"
    assert inferred(steps.cumsum() % 250, "uptime").reason == "it only counts up"
    for values in (NORMAL, NORMAL[:60], NORMAL + 12 * KIND):
        column = inferred(np.sort(values))
        assert column.type == "number" and "only rises" in column.reason


LENGTHS = [timedelta(seconds=90 + 5000 * k) for k in (0, 3, 1, 20)]
FRAME = pd.DataFrame({"x": LENGTHS})


@pytest.mark.parametrize(
    "samples",
    [
        as_samples(FRAME),
        as_samples(pa.table({"x": pa.array(LENGTHS, pa.duration("ms"))})),
        as_samples([{"x": length} for length in LENGTHS]),
        as_samples([{"x": np.timedelta64(length)} for length in LENGTHS]),
        as_samples([{"x": length.isoformat()} for length in FRAME.x]),
        as_samples([{"x": text} for text in ["1m30s", "4 h 11.5 min", "5090 s", "1 day, 3 hours, 48m 10s"]]),
        as_samples([{"x": text} for text in ["0:01:30", "04:11:30", "1:24:50", "27:48:10"]]),
        parquet(FRAME),
        next(read(FRAME.to_csv(index=False).encode(), "text/csv")),
    ],
    ids=["pandas", "arrow", "python", "numpy", "iso", "words", "stopwatch", "parquet", "csv"],
)
def test_durations_are_read_as_seconds(samples):
    spec = infer_spec(samples)
    once = conform(samples, spec)
    assert once.data.columns["x"].tolist() == [90, 15090, 5090, 100090]
    assert conform(once, spec).data.columns["x"].tolist() == [90, 15090, 5090, 100090]


def test_what_may_not_be_a_duration_is_not_read_as_one():
    clock = ["08:15:00", "09:30:10"]
    assert (inferred(clock, "start").type, inferred(clock, "call duration").duration) == ("ignore", True)
    assert [inferred(cells).type for cells in (["20s", "30s"], ["5m", "12 m"])] == ["category"] * 2
    with pytest.raises(InputError, match=r"Row 1, column 'x': expected a duration .* got '12:30'"):
        conformed(["1h", "12:30"], duration=True)
    with pytest.raises(InputError, match="expected a number"):
        conformed(["1h"])
    assert conformed(["-1 days +23:59:00", "-PT1M", ""], duration=True).to_json(1) == {"x": -60}


def test_a_plain_number_column_still_takes_the_units_of_an_arrow_duration():
    spec = InputSpec(kind="table", columns=[Column(name="x", type="number")])
    samples = as_samples(pa.table({"x": pa.array([1500], pa.duration("ms"))}))
    assert conform(samples, spec).to_json(0) == {"x": 1500}


@pytest.mark.parametrize("form", [as_samples, parquet, lambda frame: as_samples(pa.table(frame))])
def test_a_categorical_is_a_category_whatever_it_holds(form):
    columns = {"line": KIND, "size": np.array(["1", "2", "big"])[KIND], "on": KIND > 0, "dose": NORMAL}
    spec = infer_spec(form(pd.DataFrame(columns).astype("category").assign(plain=KIND)))
    assert [column.type for column in spec.columns] == ["category", "category", "boolean", "number", "number"]


def test_a_given_column_is_read_as_it_says_and_shows_no_more_fields_than_it_needs():
    samples = as_samples(pd.DataFrame({"x": np.r_[np.exp(NORMAL), [-9999] * 9]}))
    assert infer_spec(samples).columns[0].model_dump(exclude={"reason"}) == {
        "name": "x",
        "type": "number",
        "log": True,
        "missing": (-9999,),
    }
    given = InputSpec(kind="table", columns=[Column(name="x", type="number")])
    assert infer_spec(samples, given).columns[0].model_dump() == {
        "name": "x",
        "type": "number",
        "reason": None,
    }
    with pytest.raises(ValidationError, match="`log` needs `type` to be number"):
        Column(name="x", type="category", log=True)

"""Rows that are judged with their recent past."""

from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
import torch
from pydantic import ValidationError

from gmat import GMAT
from gmat.errors import InputError
from gmat.inference import series as watching
from gmat.inputs import InputSpec, Series, as_samples, conform
from gmat.inputs.timeline import Timeline
from gmat.learn import plans
from tests.harness.series import machine, modes

SERIES = InputSpec(series=Series(time="time"))
FAULT = slice(130, 179)  # of rows' labels, within one mode


@pytest.fixture(scope="module")
def model():
    return GMAT.from_bytes(GMAT(input=SERIES).fit(machine(2000)).to_bytes(memory=True))


@pytest.fixture
def later():
    return machine(300, seed=1, start="2025-04-01")


def types(marks):
    return [mark.type for mark in marks]


def test_healthy_rows_are_flagged_at_about_the_rate_and_keep_their_modes(model):
    rows = machine(10_000, seed=2)
    found = model.assign(rows)
    assert 0.004 < found.is_novel.mean() < 0.02
    assert len(model.prototypes) == 2 and len(set(zip(found.prototype, modes(10_000), strict=True))) == 2
    assert [types(marks) for marks in found.marks] == [["short_past"]] * 15 + [[]] * 9985


@pytest.mark.parametrize(
    ("column", "change", "words"),
    [
        ("flow", lambda x: x + 1.8, "flow over the last 16 rows averages"),
        ("power", lambda x: x + 2, "given the other fields"),
        ("flow", lambda x: x + 1.8 * (-1) ** np.arange(len(x)), "flow has varied more than usual"),
        ("heat", lambda x: 69 + (x - 69) / 50, "heat has varied less than usual"),
        ("heat", lambda x: 0 * x + 69.5, "heat has read the same for at least"),
        ("heat", lambda x: np.nan * x, "heat has had no reading for at least"),
    ],
    ids=["level", "relative", "oscillation", "quiet", "stuck", "dead"],
)
def test_a_fault_that_no_row_shows_is_flagged_named_and_over_when_it_ends(
    model, later, column, change, words
):
    later.loc[FAULT, column] = change(later.loc[FAULT, column])
    flagged = model.assign(later).is_novel
    assert flagged[148:180].mean() > 0.75 and flagged[186:].mean() < 0.05
    last = np.flatnonzero(flagged[:180])[-1]
    (explained,) = model.explain(later[: last + 1], earlier=int(last))
    assert any(words in finding.text for finding in explained.features.deviating)


def test_a_smooth_sensor_that_jumps_or_ramps_within_its_range_is_flagged():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        {"time": np.arange(2400), "tank": np.sin(np.arange(2400) / 50) + rng.normal(0, 0.01, 2400)}
    )
    smooth = GMAT(input=SERIES).fit(rows[:2000])
    jumped = rows[2000:2060].copy()
    jumped.loc[2059, "tank"] -= 0.3
    assert "tank jumped from" in smooth.explain(jumped, earlier=59)[0].features.deviating[0].text
    ramp = rows[2000:2060].assign(
        tank=np.r_[rows.tank[2000:2044], rows.tank[2043] - 0.045 * np.arange(1, 17)]
    )
    assert smooth.assign(ramp).is_novel[-4:].any() and smooth.assign(rows[2000:]).is_novel.mean() < 0.05


def test_overlapping_modes_are_found_and_do_not_flicker():
    rows = machine(4000, apart=2.2)
    found = GMAT(input=SERIES).fit(rows[:3000]).assign(rows[3000:]).prototype
    assert 9 <= np.count_nonzero(np.diff(found)) <= 15
    assert max((found == modes(1000)).mean(), (found != modes(1000)).mean()) > 0.95


def test_clusters_that_take_turns_at_random_are_one_mode():
    rows = machine(1000, apart=0)
    rows["flow"] += 12 * np.random.default_rng(0).integers(2, size=1000)
    assert len(GMAT(input=SERIES).fit(rows).prototypes) == 1


def test_a_sensor_that_only_drifted_may_drift_on_but_not_leap():
    rows = machine(900, apart=0)
    rows["heat"] = 60 + np.arange(900) / 100 + np.random.default_rng(0).normal(0, 0.02, 900)
    warming = GMAT(input=SERIES).fit(rows[:400])
    assert len(warming.prototypes) == 1 and warming.assign(rows[400:]).is_novel.mean() < 0.05
    assert warming.assign(rows[400:].assign(heat=rows.heat + 60)).is_novel.all()
    rows.loc[650:, "heat"] += 4
    assert not warming.partial_fit(rows[400:]).report.added


def test_calibration_holds_out_stretches(monkeypatch):
    withheld, leaf = [], plans.Plan.leaf
    monkeypatch.setattr(plans.Plan, "leaf", lambda *given: withheld.append(given[3:]) or leaf(*given))
    GMAT(input=SERIES).fit(machine(300, apart=0)[::-1])
    folds = {tuple(torch.nonzero(each[0])[:, 0].tolist()) for each in withheld if each}
    assert folds == {tuple(range(start, start + 30)) for start in range(0, 300, 30)}


@pytest.mark.parametrize("weekly", [False, True])
def test_the_clock_counts_where_it_matters(weekly):
    rng, time = np.random.default_rng(0), pd.date_range("2024-01-01", periods=24 * 42, freq="h")
    busy = (time.hour >= 9) & (time.hour < 18) & ((time.day_of_week < 5) | (not weekly))
    rows = pd.DataFrame(
        {"time": time, "events": rng.normal(np.where(busy, 180, 22), 4), "cpu": rng.normal(40, 3, len(time))}
    )
    hourly, later = GMAT(input=SERIES).fit(rows[:672]), rows[672:]
    outage = later[busy[672:] & (later.time.dt.hour == 15)].assign(events=22)
    weekend = later[(later.time.dt.day_of_week == 6) & (later.time.dt.hour == 15)].assign(events=180, cpu=40)
    assert hourly.assign(outage).is_novel.all() and hourly.assign(later).is_novel.mean() < 0.03
    assert hourly.assign(weekend).is_novel.tolist() == [weekly] * 2
    (finding, *_) = hourly.explain(outage[:1])[0].features.deviating
    assert finding.text.endswith("at this time") and 165 < finding.low < 180 < finding.high < 195


def test_the_clock_is_ignored_where_it_does_not_matter():
    rows = machine(2000).assign(time=lambda rows: 860 * rows.index)
    assert not len(GMAT(input=SERIES).fit(rows)._known.habits.profile.signals)


def test_an_answer_depends_on_its_entitys_reach_alone_and_not_on_the_order(later, monkeypatch):
    spec = InputSpec(series=Series(time="time", entity="pump", window=8))
    pumps = GMAT(input=spec).fit(
        pd.concat([machine(500, seed, apart=3).assign(pump=seed) for seed in range(3)])
    )
    assert "pump" not in pumps.profile(pumps.prototypes[0].id).mean
    own = machine(300, 5, apart=3).assign(pump="new")
    alone = pumps.assign(own)
    mixed = pd.concat([own, later.assign(pump=0, time=own.time)], ignore_index=True).sample(
        frac=1, random_state=0
    )
    monkeypatch.setattr(watching, "BLOCK_READINGS", 200)
    np.testing.assert_allclose(-pumps.score_samples(mixed)[mixed.index.argsort()][:300], alone.novelty_score)
    np.testing.assert_allclose(pumps.predict_proba(own), alone.weights)
    for row in range(95, 125):
        last = pumps.assign(own[row - 16 : row + 1], earlier=16)
        assert (
            last.novelty_score == pytest.approx(alone.novelty_score[[row]])
            and last.prototype == alone.prototype[row]
        )


def test_a_gap_starts_a_new_window_and_a_row_without_a_time_is_alone(model, later):
    later.loc[50:, "time"] += pd.Timedelta(minutes=5)
    later.loc[100:, "time"] += pd.Timedelta(minutes=20)
    later.loc[200, "time"] = pd.NaT
    short = [row for row, marks in enumerate(model.assign(later).marks) if marks]
    assert short == [*range(15), *range(100, 115), 200]


def test_times_are_ordered_by_their_instant_and_read_on_the_local_clock(model):
    times = [
        "2025-10-26T02:50:00+02:00",
        "2025-10-26T02:10:00+01:00",
        "2025/10/26 1:20",
        "26.10.2025 01:30:00 UTC",
        1761442800,
        "1761443400000",
    ]
    samples = conform(as_samples(machine(6).assign(time=times)), model.input)
    timeline = Timeline.of(conform(samples, model.input).data, model.input.series)
    assert timeline.step.tolist() == [np.inf, 1200, 600, 600, 600, 600]
    assert (timeline.clock % 86_400 / 60).tolist() == [170, 130, 80, 90, 100, 110]


def test_updates_learn_a_new_mode_and_a_fault_among_them_blinds_nothing(model, later):
    model, faulty = deepcopy(model), machine(400, seed=3, start="2025-03-10")
    faulty.loc[120:180, "flow"] += 2.5
    model.partial_fit(faulty).partial_fit(faulty[:1])
    new = machine(500, seed=4, apart=0, start="2025-03-20").assign(heat=lambda rows: rows.heat + 30)
    assert len(model.partial_fit(new[:200]).report.added) == 1
    assert model.assign(new[200:]).is_novel.mean() < 0.05
    later.loc[FAULT, "flow"] += 2.5
    assert model.assign(later).is_novel[148:180].mean() > 0.75


def test_labels_lead_and_a_merged_mode_is_still_watched(later):
    labelled = GMAT(input=SERIES).fit(machine(600), modes(600))
    assert labelled.predict(later).tolist() == list(map(str, modes(300)))
    later.loc[FAULT, "power"] += 3
    assert labelled.merge([0, 1]).assign(later).is_novel[148:180].mean() > 0.75


def test_too_few_rows_for_a_window_are_learned_with_a_warning():
    few = GMAT(input=SERIES).fit(machine(10))
    assert any("Too few rows follow each other" in warning for warning in few.report.warnings)
    assert not few.partial_fit(machine(300, start="2025-05-01")).report.warnings


def test_bad_input_is_named(model, later):
    for call, words in [
        (lambda: model.assign(later.drop(columns="time")), "time column 'time' is missing"),
        (lambda: model.assign(later.assign(time="soon")), "Row 0, column 'time': expected a time"),
        (lambda: model.assign(later.assign(time=np.inf)), "expected a time"),
        (lambda: model.assign(later, earlier=300), "fewer than the 300 rows"),
        (lambda: GMAT().fit(later[:30]).assign(later, earlier=1), "Only a series"),
        (lambda: GMAT(input=SERIES, encoder="mlp").fit(later), "without a trained encoder"),
        (lambda: GMAT(input=SERIES).fit(pd.DataFrame(np.eye(3, 300)).assign(time=1)), "at most 256"),
    ]:
        with pytest.raises(InputError, match=words):
            call()
    for given in ({"kind": "text", "series": {"time": "t"}}, {"series": {"time": "t", "entity": "T"}}):
        with pytest.raises(ValidationError):
            InputSpec(**given)
    assert "series" not in InputSpec(kind="table").model_dump()


def test_each_entity_is_held_to_its_own_level():
    def fleet(seed, shift=0):
        pumps = [
            machine(400, seed + k, apart=0).assign(pump=k, flow=lambda rows, k=k: rows.flow + k)
            for k in range(6)
        ]
        pumps[0]["flow"] += shift
        return pd.concat(pumps)

    model = GMAT(input=InputSpec(series=Series(time="time", entity="pump"))).fit(fleet(0))
    found = GMAT.from_bytes(model.to_bytes()).assign(fleet(10, shift=2.5)).is_novel
    assert found[16:400].mean() > 0.9 and found[400:].mean() < 0.03
    assert model.assign(fleet(20).assign(pump=lambda rows: rows.pump + 10)).is_novel.mean() < 0.03


def test_a_fault_among_the_first_rows_does_not_become_a_habit(later):
    rows = machine(2000)
    rows.loc[510:590, "flow"] += 3
    later.loc[FAULT, "flow"] += 2.5
    assert GMAT(input=SERIES).fit(rows).assign(later).is_novel[148:180].mean() > 0.75


@pytest.fixture(scope="module")
def mixed_fleet():
    """One pump logs every minute, and has no heat sensor. The other logs every hour."""

    def rows(seed):
        hourly = pd.date_range("2025-03-01", periods=150, freq="h")
        slow = machine(150, seed, apart=0).assign(pump="slow", time=hourly)
        return pd.concat([slow, machine(1500, seed + 1, apart=0).assign(pump="fast", heat=np.nan)])

    model = GMAT(input=InputSpec(series=Series(time="time", entity="pump"))).fit(rows(0))
    return GMAT.from_bytes(model.to_bytes()), rows(2)


def test_each_entity_has_its_own_pace(mixed_fleet):
    model, later = mixed_fleet
    found = model.assign(later[:150].assign(flow=lambda rows: rows.flow + 2))
    assert not any(found.marks[15:]) and found.is_novel[15:].mean() > 0.9
    assert types(model.assign(later[150::60]).marks[-1]) == ["short_past"]


def test_an_entity_without_a_sensor_excuses_only_itself(mixed_fleet):
    model, later = mixed_fleet
    found = model.assign(later.assign(heat=np.nan))
    assert all(types(marks) == ["dead"] for marks in found.marks[15:150]) and found.is_novel[15:150].all()
    assert not any(found.marks[165:])

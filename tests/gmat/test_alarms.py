"""Thresholds at strict rates, marks on missing readings, and what an explanation lists."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from gmat import GMAT
from gmat.constants import DEFAULTS
from gmat.mixture.calibration import Calibration


def tail_of(distance):
    return Calibration(distance, np.ones(len(distance)), np.zeros(len(distance), int)).tail(DEFAULTS)


def pump(rows, seed=0):
    rng = np.random.default_rng(seed)
    columns = {name: rng.normal(mean, 1, rows) for name, mean in (("heat", 70), ("volts", 230), ("amps", 9))}
    return pd.DataFrame(
        columns | {"flow": rng.normal(32, 0.6, rows).round(), "site": rng.choice(["a", "b"], rows)}
    )


@pytest.fixture(scope="module")
def model():
    return GMAT().fit(pump(1500).assign(amps=lambda rows: rows.amps.mask(rows.index % 50 == 0)))


@pytest.mark.parametrize(
    "law", [stats.chi(6), stats.lognorm(0.4), stats.f(6, 12)], ids=["light", "skewed", "heavy"]
)
@pytest.mark.parametrize("rate", [0.01, 0.001, 0.0002])
def test_the_tail_keeps_the_rate_within_a_factor_of_two(law, rate):
    found = [law.sf(tail_of(law.rvs(3000, random_state=seed)).threshold(rate)) for seed in range(15)]
    assert rate / 2 < np.median(found) < 2 * rate


@pytest.mark.parametrize(("freaks", "size"), [(1, 500), (4, 12), (15, 500)])
def test_freak_calibration_rows_set_no_threshold(freaks, size):
    distance = stats.chi(6).rvs(2000, random_state=0)
    distance[:freaks] = size * np.linspace(1, 1.2, freaks)
    thresholds = [tail_of(distance).threshold(rate) for rate in np.geomspace(0.5, 1e-4, 40)]
    assert thresholds == sorted(thresholds) and stats.chi(6).isf(1e-3) < thresholds[-1] < 8


def test_loose_rates_are_plain_quantiles():
    distance = stats.chi(6).rvs(3000, random_state=0)
    for rate in (0.1, 0.01):
        assert tail_of(distance).threshold(rate) == pytest.approx(
            np.quantile(distance, 1 - rate, method="weibull")
        )


def test_a_strict_rate_still_flags_gross_faults_and_says_that_it_is_a_guess():
    rows = pump(1500)
    rows.loc[700, "volts"] = 255
    strict = GMAT(false_alarm_rate=0.0001).fit(rows)
    assert "Too little data for a false-alarm rate of 0.0001" in strict.report.warnings[0]
    found = strict.assign(pd.concat([rows[:1].assign(heat=85), rows[:1].assign(flow=22), pump(3000, seed=1)]))
    assert found.is_novel[:2].all() and found.is_novel[2:].sum() <= 3
    assert found.notes and not strict.assign(rows[:1], false_alarm_rate=0.001).notes


def test_a_row_with_no_readings_is_marked_and_has_no_label():
    rows = pump(200)
    labelled = GMAT().fit(rows, rows.site)
    found = labelled.assign([dict.fromkeys(rows.columns), rows.iloc[0].to_dict()])
    assert [[mark.type for mark in marks] for marks in found.marks] == [["blank"], []]
    assert found.is_novel[0] and found.novelty_score[0] >= 10 and found.weight[0] < 0.6
    assert found.label.tolist() == [None, rows.site[0]] and np.isnan(found.confidence[0])
    assert found.to_frame().marks.tolist() == ["blank", ""]


def test_only_a_sensor_that_was_never_silent_is_reported_dead(model):
    row = pump(1, seed=3).assign(heat=np.nan, amps=np.nan)
    loaded = GMAT.from_bytes(model.to_bytes())
    assert [(mark.type, mark.name) for mark in loaded.assign(row).marks[0]] == [("dead", "heat")]
    assert (
        loaded.explain(row)[0].features.deviating[0].text == "heat has no reading, and always had one before"
    )
    assert loaded.partial_fit(pd.concat([pump(20, seed=4), row])).assign(row).marks[0] == ()


def test_an_explanation_is_of_the_prototype_that_is_assigned():
    rng, centres = np.random.default_rng(0), np.array([[0, 0, 0, 0], [10, 0, 0, 5], [0, 10, 5, 0]])
    kinds = GMAT().fit(np.repeat(centres, 200, axis=0) + rng.normal(0, 0.5, (600, 4)))
    probes = np.array([[5, 0, 0, 2.5], [10, 0, 0, 0], [0, 0, 0, 5], [0, 10, 0, 0], [6, 0, 0, 0]])
    for prototype, explained in zip(kinds.assign(probes).prototype, kinds.explain(probes), strict=True):
        assert explained.weights[0].prototype == prototype and explained.features.deviating
        for finding in explained.features.deviating:
            assert abs(finding.expected - kinds.profile(prototype).mean[int(finding.name[-1])]) < 1


def test_an_explanation_lists_only_what_deviates(model):
    rows = pump(300, seed=2)
    listed = np.array([len(each.features.deviating) for each in model.explain(rows)])
    assert (listed[~model.assign(rows).is_novel] > 0).mean() < 0.02
    for explained in model.explain(rows[:30].assign(volts=240)):
        assert explained.features.deviating[0].name == "volts" and len(explained.features.deviating) <= 2


def test_a_wild_reading_makes_a_row_novel_but_does_not_choose_its_prototype():
    x = np.random.default_rng(0).normal(size=(400, 5)) * np.repeat([[0.2], [2]], 200, axis=0)
    x[200:] += 20
    kinds = GMAT().fit(x)
    found = kinds.assign(x[:20] + 900 * np.eye(5)[0])
    assert found.is_novel.all() and found.prototype.tolist() == kinds.assign(x[:20]).prototype.tolist()

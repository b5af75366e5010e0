"""Work is done in bounded blocks and for many rows at once, and answers as if row by row."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

from gmat import GMAT
from gmat.errors import HeldWarning, LimitError
from gmat.inference import blocks, comparing, gaps, layout
from gmat.inference.scoring import Scorer
from gmat.inputs import InputSpec
from gmat.learn import forgetting
from gmat.mixture import state
from tests.gmat.test_scoring import invent
from tests.harness.api import blobs
from tests.harness.series import machine
from tests.releases.answers import answers_of, assert_same


def orders(rows, seed):
    rng, kind = np.random.default_rng(seed), np.arange(rows) % 2
    shops = {f"shop{k}": [f"s{n}" for n in 10 * kind + rng.integers(12, size=rows)] for k in range(2)}
    return pd.DataFrame({"amount": rng.normal(20 * kind), "weight": rng.normal(size=rows), **shops})


def table_case():
    probes = orders(90, 1)
    probes.loc[::3, "shop0"], probes.loc[::4, "amount"], probes.loc[5, "shop1"] = None, None, "unseen"
    return GMAT().fit(orders(300, 0), np.arange(300) % 2), probes


def series_case():
    spec = InputSpec(series={"time": "time", "entity": "pump", "window": 4})
    probes = pd.concat([machine(45, seed).assign(pump=seed) for seed in (1, 2)], ignore_index=True)
    probes.loc[10:30, "heat"], probes.loc[60:80, "flow"] = 61.0, None
    return GMAT(input=spec).fit(machine(600).assign(pump=0)), probes.sample(frac=1, random_state=0)


@pytest.mark.parametrize("case", [table_case, series_case])
def test_blocks_answer_as_the_whole_does(case, monkeypatch):
    model, probes = case()

    def answers(model):
        assigned = model.assign(probes, false_alarm_rate=1e-6)
        extra = [model.transform(probes), model.project(probes), model.score_samples(probes)]
        marks = [[mark.text for mark in marks] for marks in assigned.marks]
        return [answers_of(model, probes), [each.tolist() for each in extra], marks, assigned.notes]

    whole, sizes, score = answers(model), [], Scorer.score
    monkeypatch.setattr(blocks, "NUMBERS", 20 * max(model.width, len(model._known.leaves)))
    monkeypatch.setattr(Scorer, "score", lambda self, x, **how: sizes.append(len(x)) or score(self, x, **how))
    blocked = GMAT.from_bytes(model.to_bytes())
    assert_same(answers(blocked), whole, "in blocks")
    assert max(sizes) == 20 + (model.input.series.reach if model.input.series else 0)
    assert any(whole[2]) and whole[3]
    lean = blocked.assign(probes, weights=False)
    assert lean.weights.shape == (90, 0) and lean.prototype.tolist() == whole[0]["assign"]["prototype"]


def covariance_of(scorer, leaf):
    return scorer.factors[leaf].T.astype(float) @ scorer.factors[leaf] + np.diag(scorer.noise[leaf])


@pytest.mark.parametrize("width", [1, 12, 40])
def test_each_row_may_have_gaps_of_its_own(width, monkeypatch):
    monkeypatch.setattr(gaps, "PAIRS", 40)
    rng = np.random.default_rng(width)
    known, x = invent(rng, width, [4, 1, 1, 2, 0])
    x[rng.random(x.shape) < np.linspace(0, 1, len(x))[:, None]] = np.nan
    scorer = Scorer(known)
    squared, log_det = scorer.marginals.of(x)
    for row, leaf in product(range(len(x)), range(5)):
        seen = ~np.isnan(x[row])
        covariance, gap = covariance_of(scorer, leaf)[np.ix_(seen, seen)], (x[row] - scorer.mean[leaf])[seen]
        assert squared[row, leaf] == pytest.approx(gap @ np.linalg.solve(covariance, gap), rel=1e-6, abs=1e-8)
        assert log_det[row, leaf] == pytest.approx(np.linalg.slogdet(covariance)[1], abs=1e-5)


def conditional(scorer, leaf, x):
    """Each feature's mean and variance given the others that are there, and the leaf's cost."""
    covariance, gap, found = covariance_of(scorer, leaf), x - scorer.mean[leaf], []
    for k in range(len(x)):
        others = ~np.isnan(x) & (np.arange(len(x)) != k)
        slope = np.linalg.solve(covariance[np.ix_(others, others)], covariance[others, k])
        found.append(
            (scorer.mean[leaf, k] + slope @ gap[others], covariance[k, k] - slope @ covariance[others, k])
        )
    seen = ~np.isnan(x)
    squared = gap[seen] @ np.linalg.solve(covariance[np.ix_(seen, seen)], gap[seen])
    return *np.transpose(found), squared - 2 * scorer.bias[leaf]


def test_faults_are_set_aside_in_many_rows_at_once_as_in_each_alone():
    rng = np.random.default_rng(0)
    known, _ = invent(rng, 11, [0, 0, 0])
    scorer, x = Scorer(known), rng.normal(size=(12, 11))
    x += rng.normal(0, 40, x.shape) * (np.arange(11) < np.arange(12)[:, None])  # from no fault to all
    x[::3, 4] = np.nan
    compared = comparing.compare(scorer, known.space, x, scorer.score(x).weights, shared_noise=False)
    for row in range(1, len(x)):
        sound = x[row].copy()
        for _ in range(comparing.MOST_FAULTS + 1):
            fits = (conditional(scorer, leaf, sound) for leaf in range(3))
            mean, variance, cost = map(np.array, zip(*fits, strict=True))
            off = np.nan_to_num(np.square(sound - mean) / variance)
            if off[cost.argmin()].max() < scorer.constants.faulty**2:
                break
            sound[off[(cost - off.max(1)).argmin()].argmax()] = np.nan
        np.testing.assert_allclose(compared.expected[row], mean[cost.argmin()], atol=1e-8)
        np.testing.assert_allclose(compared.spread[row] ** 2, variance[cost.argmin()], rtol=1e-8)


def test_many_labels_are_matched_sparsely(monkeypatch):
    rng, labels = np.random.default_rng(0), np.arange(120) % 20
    x = rng.normal(size=(20, 3))[labels] + rng.normal(size=(120, 3)) / 4
    dense = GMAT().fit(x, labels)
    monkeypatch.setattr(state, "SPARSE_LABELS", 0)
    sparse = GMAT.from_bytes(dense.to_bytes())
    assert sparse._scorer.label_matrix.nnz == len(dense._known.leaves)
    np.testing.assert_allclose(sparse.predict_proba(x), dense.predict_proba(x))
    np.testing.assert_allclose(sparse.assign(x).confidence, dense.assign(x).confidence)


def test_among_many_prototypes_only_those_near_a_change_are_replayed(monkeypatch):
    monkeypatch.setattr(forgetting, "REPLAYED", 5 * forgetting.FEWEST)
    rng, labels = np.random.default_rng(0), np.arange(600) % 30
    x = np.column_stack([12.0 * labels, np.zeros(600)]) + rng.normal(size=(600, 2))
    model = GMAT().fit(x, labels)
    host = model.assign([[120, 0]]).prototype[0]
    with pytest.warns(HeldWarning, match=f"prototype {host}'s"):
        model.partial_fit(rng.normal([120, 0], 1, (200, 2)), ["usurper"] * 200)
    assert model.report.replayed < 30 * forgetting.FEWEST and len(model.report.retention) == 30
    assert [each.prototype for each in model.report.retention if each.retained < 0.9] == [host]


def test_a_rough_map_keeps_neighbours_together(monkeypatch):
    monkeypatch.setattr(layout, "MANY", 50)
    rng, family = np.random.default_rng(0), np.arange(80) % 8
    positions = layout.Layout(rng.normal(0, 8, (8, 12))[family] + rng.normal(size=(80, 12)), 1).positions
    apart = np.linalg.norm(positions[:, None] - positions, axis=2)
    assert (family[apart.argsort(1)[:, 1]] == family).all()


def test_labels_do_not_get_round_max_prototypes():
    x, _ = blobs(0, 1)
    labels = [f"label{row}" if row % 30 == 0 else None for row in range(len(x))]
    model = GMAT(max_prototypes=3).fit(x)
    for learn in (
        lambda: model.teach(x, labels, previous={str(row): None for row in range(0, len(x), 30)}),
        lambda: model.partial_fit(x, labels),
    ):
        with pytest.raises(LimitError, match="max_prototypes is 3"):
            learn()
    model.set_params(max_prototypes=4).teach(
        x, labels, previous={str(row): None for row in range(0, 120, 30)}
    )
    labels[0] = "corrected"
    model.set_params(max_prototypes=2).teach(x, labels, previous={"0": "label0"})
    assert model.classes_.tolist() == ["corrected", "label30", "label60", "label90"]

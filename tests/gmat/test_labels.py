"""The rules of docs/labels.md, as far as the library keeps them."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.datasets import load_digits

from gmat import GMAT, Settings
from gmat.errors import HeldWarning
from gmat.inputs import as_samples
from gmat.inputs.spellings import slips
from gmat.mixture.leaves import Leaf
from gmat.run import Run
from tests.gmat.test_updates import Kinds


@pytest.fixture(params=[2, 64], ids=["narrow", "wide"])
def kinds(request):
    return Kinds(request.param)


def mislabelled(kinds, rows=120):
    """Samples, their true labels, and those with the first three wrong."""
    x, y = kinds(rows)
    return x, y.astype(str), np.where(np.arange(rows) < 3, (y + 1) % 3, y).astype(str)


def shares(model):
    return sorted((prototype.support, prototype.labels) for prototype in model.prototypes)


def test_a_leaf_without_some_rows_is_the_leaf_of_the_others():
    run, x = Run(Settings(), "cpu"), torch.from_numpy(np.random.default_rng(0).normal(size=(30, 5)))
    x[:2] += 20
    whole = Leaf.empty(0, x).absorb(x, run, labels={"a": 28, "b": 2})
    left = whole.without(x[:2], run, labels={"b": 2})
    assert (left.mass, left.labels) == (28, {"a": 28})
    torch.testing.assert_close(left.mean, x[2:].mean(0))
    torch.testing.assert_close(left.factors.T @ left.factors + left.rest.diag(), x[2:].T.cov(correction=0))


def test_wrong_labels_that_were_trained_on_are_doubted_until_they_are_kept():
    x, y = (part[:600] for part in load_digits(return_X_y=True))
    wrong = {row: (y[row] + 3) % 10 for row in (20, 101, 222, 343, 464)}
    given = [wrong.get(row, label) for row, label in enumerate(y)]
    model = GMAT().fit(x, given)
    listed = {int(doubt.sample_id): doubt.suggested for doubt in model.doubts(x, given)}
    assert {row: listed.get(row) for row in wrong} == {row: str(y[row]) for row in wrong}
    assert len(listed) <= 10
    assert {int(doubt.sample_id) for doubt in model.doubts(x, given, kept=["20"])} & {20, 101} == {101}


@pytest.mark.parametrize("stored", [120, 3])
def test_a_correction_takes_the_wrong_labels_effect_with_it(kinds, stored):
    x, truth, given = mislabelled(kinds)
    model, clean = GMAT().fit(x, given), GMAT().fit(x, truth)
    model.teach(x[:stored], truth[:stored], previous={str(row): given[row] for row in range(3)})
    assert model.predict(x).tolist() == truth.tolist()
    assert (shares(model), model.report.held_reason) == (shares(clean), None)
    for ours, theirs in zip(model.prototypes, clean.prototypes, strict=True):
        np.testing.assert_allclose(model.profile(ours.id).mean, clean.profile(theirs.id).mean, atol=1e-3)
        np.testing.assert_allclose(model.profile(ours.id).spread, clean.profile(theirs.id).spread, rtol=0.1)
    # A review fits the prototypes afresh to the remembered rows, which must have moved too.
    assert model.partial_fit(kinds(200)[0]).predict(x).tolist() == truth.tolist()


def test_a_correction_leaves_a_tables_small_leaves_alone():
    random = np.random.default_rng(0)
    lumps = random.normal(size=(12, 8)) * 3 + 40 * (np.arange(12) % 2)[:, None]
    x = lumps[np.arange(240) % 12] + 0.1 * random.normal(size=(240, 8))
    rows, truth = [dict(zip("abcdefgh", row, strict=True)) for row in x.tolist()], ["even", "odd"] * 120
    model = GMAT().fit(rows, ["odd", *truth[1:]])
    before = [prototype.leaves for prototype in model.prototypes]
    model.teach(rows, truth, previous={"0": "odd"})
    assert min(before) > 3
    assert [prototype.leaves for prototype in model.prototypes] == pytest.approx(before, abs=1)


def test_a_withdrawn_label_takes_its_effect_with_it(kinds):
    x, truth, given = mislabelled(kinds)
    model = GMAT().fit(x, given)
    model.teach(x, [None] * 3 + [*given[3:]], previous={str(row): given[row] for row in range(3)})
    assert model.predict(x).tolist() == truth.tolist()


def test_a_class_is_renamed_by_correcting_all_its_samples(kinds):
    x, y = kinds(120)
    model, now = GMAT().fit(x, y), np.where(y == 0, 1, y).astype(str)
    before = model.assign(x).prototype
    model.teach(x, now, previous=dict.fromkeys(map(str, np.flatnonzero(y == 0)), "0"))
    assert (model.predict(x) == now).all() and (model.assign(x).prototype == before).all()


@pytest.mark.parametrize("uploaded", [True, False])
@pytest.mark.parametrize("whole", ["whole", None])
def test_one_samples_label_leaves_its_prototypes_standing(kinds, uploaded, whole):
    x, y = kinds(150)
    labels = [str(label) if uploaded else None for label in y]
    model = GMAT().fit(x, labels)
    model = GMAT.from_bytes(model.label_prototype(int(model.assign(x[:1]).prototype[0]), whole).to_bytes())
    row = 0 if whole else int(np.argmax(y != y[0]))
    model.teach(x, [*labels[:row], "one", *labels[row + 1 :]], previous={str(row): labels[row]})
    assert np.mean(model.predict(x[y == y[0]]) == whole) > 0.9


def test_a_split_keeps_the_label_given_to_the_prototype(kinds):
    x = kinds(300, [0, 1])[0]
    model = GMAT().fit(x, ["old"] * 300)
    model.label_prototype(model.prototypes[0].id, "new")
    model.grow([replace(as_samples(x), labels=["old"] * 300)])
    assert [prototype.labels for prototype in model.prototypes] == [{"new": 1}] * 2


def test_a_split_keeps_a_border_between_labels_that_runs_across_it():
    x = Kinds(2)(600, [0, 2])[0]
    sides = np.where(x[:, 0] < 0, "left", "right")
    model = GMAT().fit(x, sides)
    model.merge([prototype.id for prototype in model.prototypes]).grow(x)
    assert len(model.prototypes) == 2
    assert np.mean(model.predict(x) == sides) > 0.9


def test_mistyped_labels_warn_and_hold_no_later_update(kinds):
    model = GMAT().fit(*kinds(400))
    x, y = kinds(40)
    (warning,) = model.partial_fit(x, [f"typo{k}" for k in range(5)] + [*y[5:]]).report.warnings
    assert "'typo" in warning
    for _ in range(4):
        report = model.partial_fit(*kinds(40)).report
        assert (report.held_reason, report.warnings) == (None, [])


def test_a_new_label_warns_on_a_known_kind_and_not_on_a_new_one(kinds):
    model = GMAT().fit(*kinds(900))
    assert model.partial_fit(kinds(30, [3])[0], ["fourth"] * 30).report.warnings == []
    (warning,) = model.partial_fit(kinds(30, [0])[0], ["again"] * 30).report.warnings
    assert "labelled 'again' look like what was learned as '0'" in warning


@pytest.mark.filterwarnings("ignore::gmat.errors.HeldWarning")  # the two prototypes share its samples
def test_a_new_label_warns_on_a_known_kind_that_is_more_varied_than_the_rest():
    random = np.random.default_rng(0)

    def draw(kind, rows):
        return 20 * np.eye(64)[kind] + random.normal(size=(rows, 64)) * (1 if kind == 0 else 0.5)

    model = GMAT().fit(np.concatenate([draw(kind, 60) for kind in range(10)]), np.arange(600) // 60)
    (warning,) = model.partial_fit(draw(0, 60), ["again"] * 60).report.warnings
    assert "labelled 'again' look like what was learned as '0'" in warning


@pytest.mark.filterwarnings("ignore::gmat.errors.HeldWarning")
@pytest.mark.parametrize(("mistaken", "right", "held"), [(5, 0, True), (5, 2, False), (15, 6, True)])
def test_a_hold_takes_more_mistaken_samples_than_chance_would_give(mistaken, right, held):
    kinds = Kinds(64)
    x = np.concatenate([kinds(mistaken, [0])[0], kinds(right, [1])[0]])
    report = GMAT().fit(*kinds(600)).partial_fit(x, [1] * len(x)).report
    told = report.held_reason if held else report.warnings[0]
    assert "labelled '1' look like what was learned as '0'" in told
    assert (report.held_reason is not None) == held


def test_a_kind_under_another_label_is_noticed_among_that_labels_own(kinds):
    model = GMAT().fit(*kinds(600))
    x = np.concatenate([kinds(20, [0])[0], kinds(30, [1])[0]])
    assert (
        "labelled '1' look like what was learned as '0'" in model.partial_fit(x, [1] * 50).report.warnings[0]
    )


def test_partial_fit_warns_when_the_service_would_hold(kinds):
    with pytest.warns(HeldWarning, match="swapped"):
        GMAT().fit(*kinds(300)).partial_fit(kinds(30, [0])[0], [1] * 30)


@pytest.mark.parametrize(
    ("label", "like"),
    [
        *((slip, "card_lost") for slip in ("Card_Lost", "card lost", "card_lots", "card_los", "card_losst")),
        ("OK", "ok"),
        ("Kind1", "kind1"),
        *((other, None) for other in ("card_lost", "card_found", "kind2", "on", "grade_b", "-1", "1.5")),
    ],
)
def test_slips(label, like):
    found = slips([label], ["card_lost", "ok", "kind1", "grade_a", "1", "15"])
    assert [repr(like) in warning for warning in found] == [True] * bool(like)


def test_slips_are_reported_by_each_way_of_learning():
    x, y = Kinds(2)(90)
    labels = np.array(["refund", "delivery", "invoice"])[y].tolist()
    model = GMAT().fit(x, [*labels[:-1], labels[-1].upper()])
    assert f"{labels[-1].upper()!r} is very like {labels[-1]!r}" in model.report.warnings[0]
    model.teach(x, [labels[0] + "s", *labels[1:]], previous={"0": labels[0], "89": labels[-1].upper()})
    assert "very like" in model.report.warnings[0]
    assert "very like" in model.label_prototype(model.prototypes[0].id, "Invoice").report.warnings[0]

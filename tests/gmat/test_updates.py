"""Learning more without the old data."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.datasets import load_digits, make_moons
from sklearn.model_selection import train_test_split

from gmat import GMAT
from gmat.errors import HeldWarning
from gmat.inputs import as_samples


class Kinds:
    """Well-separated kinds. Wide ones vary mostly along a few axes of their own, as embeddings do."""

    def __init__(self, width):
        self.random, self.width = np.random.default_rng(width), width
        plane = np.array([[0, 0], [12, 0], [0, 12], [14, 14]], float)
        self.centres = plane if width == 2 else self.random.normal(size=(4, width))
        self.axes = np.zeros((4, 1, 2)) if width == 2 else self.random.normal(0, 0.3, size=(4, 5, width))
        self.noise = 1 if width == 2 else 0.3

    def __call__(self, rows, kinds=(0, 1, 2)):
        y = self.random.choice(kinds, rows)
        along = np.einsum("nk,nkd->nd", self.random.normal(size=(rows, self.axes.shape[1])), self.axes[y])
        return self.centres[y] + along + self.noise * self.random.normal(size=(rows, self.width)), y


@pytest.fixture(params=[2, 64], ids=["narrow", "wide"])
def kinds(request):
    return Kinds(request.param)


def false_alarms(model, x):
    return model.assign(x).is_novel.mean()


def test_a_new_kind_is_flagged_then_learned_and_borrows_no_label(kinds):
    model, old, new = GMAT().fit(*kinds(1500)), kinds(4000)[0], kinds(1000, [3])[0]
    before = model.assign(old)
    assert 0.004 < before.is_novel.mean() < 0.02
    assert 0.07 < model.assign(old, false_alarm_rate=0.1).is_novel.mean() < 0.13
    assert false_alarms(model, new) > 0.95

    report = model.partial_fit(np.concatenate([kinds(600)[0], kinds(80, [3])[0]])).report
    assert (len(report.added), report.retired, report.held_reason) == (1, [], None)
    answer = model.assign(new)
    assert set(answer.prototype) == set(report.added)
    assert set(answer.label) == {None}
    assert answer.is_novel.mean() < 0.1
    np.testing.assert_array_equal(model.assign(old).prototype, before.prototype)
    assert 0.004 < false_alarms(model, old) < 0.02

    assert model.partial_fit(kinds(3, [3])[0], ["new"] * 3).report.added == []
    assert set(model.predict(new)) == {"new"}


def test_scattered_outliers_are_left_out(kinds):
    model = GMAT().fit(kinds(900)[0])
    junk = kinds.random.uniform(-1, 1, (100, kinds.width)) * (60 if kinds.width == 2 else 3)
    for batch in (np.concatenate([kinds(400)[0], junk]), junk):
        report = model.partial_fit(batch).report
        assert report.added == []
        assert report.outliers >= 85
    assert false_alarms(model, junk) > 0.85


def test_slow_drift_moves_a_prototype(kinds):
    model = GMAT().fit(kinds(3000)[0])
    (drifting,) = set(model.predict(kinds(50, [0])[0]))
    step = np.full(kinds.width, -0.35 if kinds.width == 2 else -0.08)
    for _ in range(15):
        kinds.centres[0] += step
        report = model.partial_fit(kinds(450)[0]).report
        assert (report.added, report.held_reason) == ([], None)
    assert report.moved == [drifting]
    assert np.linalg.norm(model.profile(drifting).mean - kinds.centres[0]) < 3 * np.linalg.norm(step)
    assert false_alarms(model, kinds(1000)[0]) < 0.05


def test_fifty_small_updates_neither_decay_nor_bloat(kinds):
    model = GMAT().fit(*kinds(900))
    leaves = [prototype.leaves for prototype in model.prototypes]
    for number in range(50):
        x, y = kinds(30)
        assert model.partial_fit(x, y if number % 2 else None).report.held_reason is None
    x, y = kinds(4000)
    assert [prototype.leaves for prototype in model.prototypes] == leaves
    assert sum(prototype.support for prototype in model.prototypes) == pytest.approx(2400, abs=10)
    assert (model.predict(x) == y.astype(str)).all()
    assert 0.004 < false_alarms(model, x) < 0.02


def test_rows_captured_for_being_strange_add_nothing_and_move_nothing(kinds):
    model = GMAT().fit(kinds(1500)[0])
    for _ in range(8):
        traffic = kinds(5000)[0]
        strangest = traffic[model.assign(traffic).novelty_score.argsort()[-150:]]
        batch = [replace(as_samples(strangest), fair=False), as_samples(traffic[:200])]
        assert model.partial_fit(batch).report.added == []
    assert 0.005 < false_alarms(model, kinds(5000)[0]) < 0.02


def test_a_label_seen_somewhere_new_keeps_its_old_place_too(kinds):
    model = GMAT().fit(*kinds(900))
    assert model.partial_fit(kinds(100, [3])[0], ["0"] * 100).report.held_reason is None
    assert set(model.predict(kinds(200, [0, 3])[0])) == {"0"}
    assert false_alarms(model, kinds(500, [0, 3])[0]) < 0.1


@pytest.mark.parametrize("rows", [45, 900])
def test_swapped_labels_fail_the_check(kinds, rows):
    model = GMAT().fit(*kinds(900))
    x, y = kinds(rows)
    with pytest.warns(HeldWarning):
        assert "swapped" in model.partial_fit(x, np.array([1, 0, 2])[y]).report.held_reason


def test_a_new_label_that_takes_an_old_ones_samples_fails_the_check(kinds):
    model = GMAT().fit(*kinds(600))
    with pytest.warns(HeldWarning):
        report = model.partial_fit(kinds(1500, [0])[0], ["usurper"] * 1500).report
    assert "min_retention" in report.held_reason
    assert [item.retained < 0.6 for item in report.retention] == [True, False, False]


def test_digits_in_two_lessons_with_honest_retention():
    digits = load_digits()
    x, x_test, y, y_test = train_test_split(digits.images, digits.target, test_size=0.35, random_state=0)
    model, old = GMAT().fit(x[y < 5], y[y < 5]), x_test[y_test < 5]
    before = model.assign(old).prototype
    report = model.partial_fit(x[y >= 5], y[y >= 5]).report
    assert (model.predict(x_test) == y_test.astype(str)).mean() > 0.97
    assert report.held_reason is None
    assert report.replayed > 0
    assert report.retained == pytest.approx((model.assign(old).prototype == before).mean(), abs=0.03)


@pytest.mark.parametrize("every", [2, 40])
def test_a_partly_labelled_batch_teaches_a_new_class(kinds, every):
    model = GMAT().fit(*kinds(600))
    x, y = kinds(600, [0, 1, 2, 3])
    report = model.partial_fit(x, [label if row % every == 0 else None for row, label in enumerate(y)]).report
    x, y = kinds(400, [0, 1, 2, 3])
    assert (len(report.added), report.held_reason) == (1, None)
    assert (model.predict(x) == y.astype(str)).all()


@pytest.mark.parametrize("labelled", [True, False])
def test_one_absurd_cell_spoils_nothing(kinds, labelled):
    def spoiled(rows):
        x, y = kinds(rows)
        x[7, 1] = 1e7
        return x, y if labelled else None

    model = GMAT().fit(*spoiled(450))
    assert (len(model.prototypes), model.report.outliers) == (3, 1)
    assert model.partial_fit(*spoiled(100)).report.outliers >= 1
    assert false_alarms(model, kinds(200, [3])[0]) > 0.95


def test_a_curved_class_is_learned_from_small_batches():
    model = GMAT()
    for seed in range(20):
        assert model.partial_fit(*make_moons(50, noise=0.1, random_state=seed)).report.held_reason is None
    x, y = make_moons(1000, noise=0.1, random_state=99)
    assert (model.predict(x) == y.astype(str)).mean() > 0.97


def test_learning_goes_on_from_a_single_row():
    model, x = GMAT(), np.random.default_rng(0).normal(size=(540, 3))
    for row in x[:40]:
        model.partial_fit(row[None])
    assert model.prototypes[0].support >= 38
    assert false_alarms(model, x[40:]) < 0.1


def test_copies_of_rows_make_neither_kinds_nor_false_alarms():
    kinds = Kinds(64)
    model = GMAT().fit(np.tile(kinds(90)[0], (5, 1)))
    assert len(model.prototypes) == 3
    assert false_alarms(model, kinds(1000)[0]) < 0.08


def test_too_few_of_a_new_kind_are_reported(kinds):
    report = GMAT().fit(kinds(600)[0]).partial_fit(kinds(6, [3])[0]).report
    assert (report.added, report.outliers) == ([], 6)
    assert "left unlearned" in report.warnings[0]


def test_new_digits_get_prototypes_without_labels_though_some_pixels_never_varied():
    digits = load_digits()
    x, y = np.pad(digits.images, ((0, 0), (4, 4), (4, 4))), digits.target
    model = GMAT().fit(x[y < 2])
    for pair in ((2, 3), (4, 6)):
        report = model.partial_fit(x[np.isin(y, pair)]).report
        assert len(report.added) >= 2
        assert np.isin(model.predict(x[np.isin(y, pair)]), report.added).mean() > 0.9

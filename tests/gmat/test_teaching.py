import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import load_digits

from gmat import GMAT
from gmat.errors import NotTrainedError, UnknownPrototypeError

CENTRES = np.array([[0.0, 0], [12, 0], [0, 12]])
EACH = 200


def blobs(seed=0, each=EACH):
    return np.repeat(CENTRES, each, axis=0) + np.random.default_rng(seed).normal(size=(3 * each, 2))


X = blobs()
SIDES = np.array([[-1.5, 0], [1.5, 0]])


@pytest.fixture(scope="module")
def unlabelled():
    return GMAT().fit(X).to_bytes()


@pytest.fixture
def model(unlabelled):
    return GMAT.from_bytes(unlabelled)


def teach(model, now, before=None, x=X, rows=None):
    """`now` and `before` map row numbers to labels. The pool is `rows` of `x`."""
    before, rows = before or {}, range(len(x)) if rows is None else list(rows)
    changed = {str(k): before.get(row) for k, row in enumerate(rows) if now.get(row) != before.get(row)}
    return model.teach(x[rows], [now.get(row) for row in rows], previous=changed)


def supports(model):
    return {prototype.id: prototype.support for prototype in model.prototypes}


def given_counts(model):
    leaves, counts = model._known.leaves, {}
    for label in model._known.classes:
        counts[label] = sum(leaf.labels.get(label, 0) - leaf.inferred.get(label, 0) for leaf in leaves)
    return counts


def halves(count=12):
    """Labels that part the first blob at x = 0."""
    rows = np.flatnonzero(abs(X[:EACH, 0]) > 0.3)[:count]
    return {int(row): "left" if X[row, 0] < 0 else "right" for row in rows}


def test_one_label_reaches_its_whole_prototype_and_no_other(model):
    teach(model, {0: "a", EACH: "b"})
    assert model.predict(blobs(1, 50)).tolist() == ["a"] * 50 + ["b"] * 50 + [None] * 50
    assert model.report.kind == "teach"
    assert model.report.held_reason is None


def test_samples_and_labels_are_not_counted_twice(model):
    before, labels = supports(model), halves() | {EACH: "b"}
    teach(model, labels)
    for _ in range(3):
        teach(model, labels, labels)
    assert supports(model) == before
    assert model.report.added == model.report.retired == []
    assert given_counts(model) == pytest.approx({n: [*labels.values()].count(n) for n in labels.values()})


@pytest.mark.parametrize("share", [1, 0.4, 0])
def test_two_labels_part_one_prototype_whatever_share_of_it_is_stored(model, share):
    before, labels = supports(model), halves()
    teach(model, labels, rows=sorted({*labels, *range(int(share * EACH))}))
    fresh = blobs(1)[:EACH]
    assert np.mean(model.predict(fresh) == np.where(fresh[:, 0] < 0, "left", "right")) > 0.8
    assert supports(model) == before
    assert len(set(model.assign(SIDES).prototype)) == 1


@pytest.mark.parametrize("rows", [None, [0, EACH]])
def test_a_label_is_corrected_and_then_withdrawn(model, rows):
    first, second, third = {0: "a", EACH: "b"}, {0: "z", EACH: "b"}, {EACH: "b"}
    teach(model, first, rows=rows)
    teach(model, second, first, rows=rows)
    assert model.predict(CENTRES).tolist() == ["z", "b", None]
    assert model.report.held_reason is None
    teach(model, third, second, rows=rows)
    assert model.predict(CENTRES).tolist() == [None, "b", None]
    teach(model, {}, third, rows=rows)
    assert [prototype.label for prototype in model.prototypes] == [None] * 3


def test_what_labels_taught_outlives_the_pool(model):
    teach(model, halves() | {EACH: "b"})
    model, later = GMAT.from_bytes(model.to_bytes()), blobs(2, 100)
    model.partial_fit(later)
    before = supports(model)
    for _ in range(5):
        teach(model, {250: "c"}, {250: "c"} if "c" in model._known.classes else {}, x=later)
    assert model.predict([*SIDES, *CENTRES[1:]]).tolist() == ["left", "right", "b", "c"]
    assert supports(model) == before
    assert len(model._known.leaves) <= 6


def test_a_wrong_label_is_doubted_and_outvoted(model):
    right = {row: "abc"[row // EACH] for row in range(0, len(X), 25)}
    teach(model, right)
    assert model.doubts(X, [right.get(row) for row in range(len(X))]) == []
    wrong = right | {50: "b"}
    teach(model, wrong, right)
    (doubt,) = model.doubts(X, [wrong.get(row) for row in range(len(X))])
    assert (doubt.sample_id, doubt.label, doubt.suggested) == ("50", "b", "a")
    assert set(model.predict(X[:EACH])) == {"a"}


def test_the_first_label_of_a_new_class_is_not_outvoted(model):
    far = int(X[:EACH, 0].argmax())
    teach(model, dict.fromkeys(np.argsort(X[:EACH, 0])[:120:20].tolist(), "a") | {far: "rare"})
    assert model.predict([0.7 * X[far], [-1, 0]]).tolist() == ["rare", "a"]


def test_one_correction_leaves_a_fully_labelled_model_as_it_was():
    truth = {row: "abc"[row // EACH] for row in range(len(X))}
    learned = truth | {7: "b"}
    model = GMAT().fit(X, list(learned.values()))
    teach(model, truth, learned)
    assert given_counts(model) == pytest.approx(dict.fromkeys("abc", EACH))
    assert model.predict(X).tolist() == list(truth.values())
    assert list(supports(model).values()) == [EACH] * 3
    assert model.report.held_reason is None


def test_a_whole_prototype_is_labelled_and_stays_so(model):
    prototype = int(model.assign(CENTRES).prototype[2])
    model.label_prototype(prototype, 7)
    assert model.predict(CENTRES).tolist() == [None, None, "7"]
    teach(model, {0: "a"})
    assert model.predict(CENTRES).tolist() == ["a", None, "7"]
    assert model.label_prototype(prototype, None).predict(CENTRES).tolist() == ["a", None, None]
    with pytest.raises(UnknownPrototypeError):
        model.label_prototype(99, "x")


def test_labels_follow_the_shape_of_a_kind():
    x = np.random.default_rng(0).normal(size=(800, 2)) * [4, 0.3] + np.repeat([[0, 0], [0, 4]], 400, axis=0)
    ends = {int(np.abs(x[:400, 0] + 6).argmin()): "low", 400 + int(np.abs(x[400:, 0] - 6).argmin()): "high"}
    assert teach(GMAT().fit(x), ends, x=x).predict(x).tolist() == ["low"] * 400 + ["high"] * 400


def test_forty_labels_teach_the_digits_and_novelty_stays_calibrated():
    x, y = load_digits(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(x))
    x, y, labels = x[order], y[order].astype(str), {}
    model = GMAT().fit(x[:1200])
    before = model.assign(x[1200:]).prototype
    for _ in range(2):
        queries = model.query(x[:1200], 20, labels=[labels.get(row) for row in range(1200)])
        old, labels = labels, labels | {int(q.sample_id): y[int(q.sample_id)] for q in queries}
        assert teach(model, labels, old, x=x[:1200]).report.held_reason is None
    after = model.assign(x[1200:])
    assert np.mean(after.label == y[1200:]) > 0.92
    assert np.mean(after.prototype == before) > 0.97
    assert after.is_novel.mean() < 0.03


def test_a_sparsely_labelled_batch_spreads_its_labels_when_it_is_learned():
    labels = halves() | {EACH: "b"}
    model = GMAT().fit(X, [labels.get(row) for row in range(len(X))])
    assert model.predict([*SIDES, *CENTRES[1:]]).tolist() == ["left", "right", "b", None]
    assert sum(supports(model).values()) == len(X)


def test_a_run_that_is_stopped_changes_nothing(model):
    def stop(step):
        if step.fraction > 0.9:
            raise KeyboardInterrupt

    before = model.prototypes
    with pytest.raises(KeyboardInterrupt):
        model.teach(X, ["a"] + [None] * (len(X) - 1), previous={"0": None}, progress=stop)
    assert model.prototypes == before


def test_an_untrained_model_cannot_be_taught():
    with pytest.raises(NotTrainedError):
        teach(GMAT(), {0: "a"})


ANSWERS = st.dictionaries(st.integers(0, len(X) - 1), st.sampled_from("abc"), max_size=12)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(first=ANSWERS, second=ANSWERS, step=st.sampled_from([1, 3, 1000]))
def test_any_answers_keep_the_ids_and_the_counts_of_samples_and_labels(unlabelled, first, second, step):
    model = GMAT.from_bytes(unlabelled)
    before, rows = supports(model), sorted({*first, *second, *range(0, len(X), step)})
    teach(teach(model, first, rows=rows), second, first, rows=rows)
    assert supports(model) == pytest.approx(before, abs=2)
    assert sum(supports(model).values()) == len(X)
    assert model.report.held_reason is None
    assert given_counts(model) == pytest.approx({n: [*second.values()].count(n) for n in second.values()})

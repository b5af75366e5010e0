"""The same clusters, however the rows arrive."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits
from sklearn.metrics import adjusted_mutual_info_score, adjusted_rand_score

from gmat import GMAT


def blobs(kinds, width=6, seed=0):
    kinds = np.asarray(kinds)
    return 10 * np.eye(width)[kinds] + np.random.default_rng(seed).normal(size=(len(kinds), width))


def topics(kinds, seed=0):
    """Like sentence vectors: wide and noisy. Topic 3 lies beside topic 0."""
    centres = 0.7 * np.random.default_rng(0).normal(size=(4, 128))
    centres[3] = centres[0] + 0.85 * centres[3]
    return centres[kinds] + np.random.default_rng(seed + 1).normal(size=(len(kinds), 128))


def fed(model, x, size):
    for start in range(0, len(x), size):
        report = model.partial_fit(x[start : start + size]).report
        assert (report.retired, report.held_reason) == ([], None)
    return model


def ids(model):
    return [prototype.id for prototype in model.prototypes]


@pytest.mark.parametrize("size", [5, 20, 50])
@pytest.mark.parametrize("order", ["shuffled", "sorted"])
def test_small_batches_from_the_first_row_find_what_one_fit_does(size, order):
    kinds = np.repeat(np.arange(6), 50)
    kinds = np.random.default_rng(0).permutation(kinds) if order == "shuffled" else kinds
    model = fed(GMAT(), blobs(kinds), size)
    assert len(model.prototypes) == 6
    assert adjusted_rand_score(kinds, model.predict(blobs(kinds, seed=1))) == 1
    assert sum(prototype.support for prototype in model.prototypes) == pytest.approx(300, abs=3)


def test_a_stream_of_digits_is_nearly_as_good_as_one_fit():
    digits, random = load_digits(), np.random.default_rng(0)
    order = random.uniform(np.maximum(digits.target[::2] - 3, 0) / 10, 1).argsort()
    x, test, truth = digits.images[::2][order], digits.images[1::2], digits.target[1::2]
    once, stream = (
        adjusted_mutual_info_score(truth, m.predict(test)) for m in (GMAT().fit(x), fed(GMAT(), x, 50))
    )
    assert stream > max(once - 0.05, 0.8)


def test_a_late_kind_buds_though_the_clustering_joins_it_to_a_known_one_and_a_surge_does_not():
    digits = load_digits()
    order = np.random.default_rng(0).permutation(len(digits.target))
    x, y = digits.data[order], digits.target[order]
    old, truth, threes = x[y != 3], y[y != 3], x[y == 3]
    model = GMAT().fit(old[:600], truth[:600])
    (bud,) = model.partial_fit(np.concatenate([old[600:700], threes[:30]])).report.added
    assert (model.assign(threes[30:]).prototype == bud).mean() > 0.7
    assert (model.assign(old[700:]).prototype == bud).mean() < 0.01
    assert model.partial_fit(old[700:][truth[700:] == 9][:60]).report.added == []


def test_a_few_gross_outliers_together_in_a_large_batch_found_no_prototype():
    model, broken = GMAT().fit(blobs([0, 1] * 5000)), blobs([0] * 11, seed=1)
    broken[:, 2] += 999
    next_id = model.next_id
    report = model.partial_fit(np.concatenate([blobs([0, 1] * 1100, seed=2), broken])).report
    assert (report.added, model.next_id) == ([], next_id)
    assert model.assign(broken).is_novel.all()


@pytest.mark.parametrize("size", [1, 5, 12])
@pytest.mark.parametrize("far", [1, 1000])
def test_a_kind_that_trickles_in_waits_and_then_gets_a_prototype(size, far):
    model, new = GMAT().fit(blobs([0, 1] * 200)), blobs([2] * 160, seed=1) + 10 * (far - 1)
    before = [model.profile(prototype).mean for prototype in ids(model)]
    report = model.partial_fit(new[:4]).report
    assert (report.added, report.waiting, report.outliers) == ([], 4, 4)
    np.testing.assert_allclose([model.profile(prototype).mean for prototype in ids(model)], before, atol=0.02)
    assert model.assign(new[60:]).is_novel.all()
    fed(model, new[4:60], size)
    assert len(model.prototypes) == 3
    assert model.assign(new[60:]).is_novel.mean() <= 0.1


def test_the_first_rows_of_a_topic_neither_hide_the_rest_nor_relabel_its_neighbour():
    first, three, later = (
        GMAT().fit(topics([0, 1, 2] * 40)).to_bytes(),
        topics([3] * 3, 1),
        topics([3] * 200, 2),
    )
    model = GMAT.from_bytes(first)
    flagged = model.assign(later).is_novel.mean()
    assert flagged > 0.4
    assert model.partial_fit(three).assign(later).is_novel.mean() > 0.8 * flagged

    model = GMAT.from_bytes(first).partial_fit(three, ["new"] * 3)
    assert (model.predict(topics([0] * 200, 3)) == "new").mean() < 0.05
    assert (model.predict(later) == "new").mean() > 0.2


def test_a_topic_that_comes_three_a_day_becomes_its_neighbours_child():
    model = GMAT().fit(topics([0, 1, 2] * 50))
    (neighbour,) = set(model.predict(topics([0] * 20, 99)))
    for day in range(9):
        model.partial_fit(topics([0, 1, 2] * 5 + [3] * 3, day + 1))
    (bud,) = set(model.predict(topics([3] * 20, 99)))
    assert [(p.id, p.parent) for p in model.prototypes[3:]] == [(bud, neighbour)]
    assert set(model.predict(topics([0] * 20, 99))) == {neighbour}


def test_the_oldest_core_keeps_the_id_and_the_label():
    model = GMAT().fit(blobs([0] * 12 + [1] * 4)).label_prototype(0, "first")
    fed(model, blobs([1] * 100 + [0] * 5, seed=1), 5)
    assert [(p.parent, p.label) for p in model.prototypes] == [(None, "first"), (0, None)]
    assert model.predict(blobs([0, 1], seed=2)).tolist() == ["first", None]
    assert [p.support for p in model.prototypes] == pytest.approx([17, 104], abs=2)
    np.testing.assert_allclose(model.profile(0).mean, 10 * np.eye(6)[0], atol=1)


@pytest.mark.parametrize("tie", ["merge", "labels"])
def test_what_the_user_has_joined_never_buds_apart(tie):
    x = blobs([0, 1] * 30)
    model = GMAT().fit(x).merge([0, 1]) if tie == "merge" else GMAT().fit(x, ["both"] * 60)
    assert len(fed(model, blobs([0, 1] * 250, seed=1), 50).prototypes) == 1
    assert len(fed(model, blobs([2] * 40, seed=2), 10).prototypes) == 2


def test_taught_labels_outlive_reviews_and_follow_their_rows():
    x, labels = blobs([0] * 12 + [1] * 4), ["a"] + [None] * 14 + ["b"]
    model = GMAT().fit(x).teach(x, labels, previous={"0": None, "15": None})
    fed(model, blobs([0, 1] * 60, seed=1), 10)
    assert [prototype.label for prototype in model.prototypes] == ["a", "b"]
    assert model.predict(blobs([0, 1], seed=2)).tolist() == ["a", "b"]


def test_prototypes_that_turn_out_to_be_one_are_suggested_for_a_merge_and_keep_their_ids():
    random = np.random.default_rng(0)
    line = np.column_stack([random.uniform(0, 30, 900), random.normal(size=900)])
    model = GMAT().fit(line[:300][np.abs(line[:300, 0] - 15) > 6])
    assert model.report.suggested_merges == []
    report = fed(model, line[300:], 200).report
    assert (ids(model), report.suggested_merges) == ([0, 1], [[0, 1]])
    assert model.merge([0, 1]).report.suggested_merges == []


@pytest.mark.parametrize("draw", [blobs, topics])
@pytest.mark.parametrize("memory_rows", [0, 300, 10_000])
def test_familiar_updates_add_nothing_and_hold_the_alarm_rate(draw, memory_rows):
    kinds = np.random.default_rng(0).integers(3, size=5000)
    x = draw(kinds)
    model = fed(GMAT(memory_rows=memory_rows).fit(x[:600]), x[600:1800], 30)
    assert len(model.prototypes) == 3
    assert 0.004 < model.assign(x[1800:]).is_novel.mean() < 0.022
    assert model.report.remembered == min(memory_rows, 1800)
    assert sum(prototype.support for prototype in model.prototypes) == pytest.approx(1800, abs=12)


def test_a_full_memory_keeps_rare_kinds_and_still_finds_new_ones():
    model = GMAT(memory_rows=200).fit(blobs([0] * 400 + [1] * 20))
    fed(model, blobs(([0] * 48 + [2] * 2) * 20, seed=1), 50)
    assert [p.support for p in model.prototypes] == pytest.approx([1360, 20, 40], abs=8)
    assert len(set(model.predict(blobs([0, 1, 2], seed=2)))) == 3


@pytest.mark.parametrize("memory_rows", [2, 20, 50, "forgotten"])
def test_a_scant_memory_does_no_harm(memory_rows):
    old = np.arange(320) % 8
    model = GMAT(memory_rows=10_000 if memory_rows == "forgotten" else memory_rows).fit(blobs(old, 9))
    model = model.forget() if memory_rows == "forgotten" else model
    before = model.predict(blobs(old, 9, seed=1))
    for day in range(3):
        model.partial_fit(blobs([*range(8), *[8] * 15], 9, seed=2 + day))
    np.testing.assert_array_equal(model.predict(blobs(old, 9, seed=1)), before)
    *known, new = (prototype.support for prototype in model.prototypes)
    assert known == pytest.approx([43] * 8, abs=1)
    assert new > 30


def test_a_few_labelled_strays_found_a_prototype_and_label_no_other():
    model = (
        GMAT().fit(blobs([0, 1] * 60)).partial_fit(blobs([0] * 30 + [2] * 3, seed=1), [None] * 30 + ["c"] * 3)
    )
    fed(model, blobs([0, 2] * 45, seed=2), 30)
    assert model.predict(blobs([0, 1, 2], seed=3)).tolist() == [None, None, "c"]
    assert len(model.prototypes) == 3


def test_a_withdrawn_label_does_not_come_back_with_a_bud():
    model = GMAT().fit(blobs([0, 1] * 60), ["a", "b"] * 60).partial_fit(blobs([2] * 5, seed=1), ["a"] * 5)
    model.label_prototype(0, None).partial_fit(blobs([2] * 30 + [0] * 10, seed=2))
    assert [prototype.label for prototype in model.prototypes] == [None, "b", None]


def test_max_prototypes_holds_for_buds():
    assert len(fed(GMAT(max_prototypes=3), blobs(np.repeat(np.arange(6), 30)), 30).prototypes) == 3


def plant(rows, seed, *, started=True):
    """Until the plant has started, its flow barely moves, it has no faults, and it has one site."""
    random = np.random.default_rng(seed)
    busy = (random.random(rows) < 0.5) & started
    columns = {
        "pressure": random.normal(2 + 4 * busy, 0.2),
        "flow": random.normal(300, 50 if started else 0.01, rows),
        "faults": random.integers(0, 5, rows) * started,
        "site": random.choice(list("abcdefgh")[: 8 if started else 1], rows),
    }
    return pd.DataFrame(columns), busy


@pytest.mark.parametrize("form", ["table", "vector"])
def test_a_first_batch_of_twenty_rows_does_not_fix_the_scaling(form):
    def shaped(frame):
        return frame if form == "table" else frame[["pressure", "flow"]].to_numpy()

    model = fed(GMAT().fit(shaped(plant(20, 0, started=False)[0])), shaped(plant(600, 1)[0]), 50)
    frame, busy = plant(1000, 2)
    answer = model.assign(shaped(frame))
    assert adjusted_rand_score(busy, answer.prototype) > 0.95
    assert answer.is_novel.mean() < 0.05


def test_twenty_rows_do_not_take_a_category_for_an_id():
    frame = pd.DataFrame({"town": [f"town {k % 14}" for k in range(20)], "size": np.sin(np.arange(20))})
    assert [column.type for column in GMAT().fit(frame).input.columns] == ["category", "number"]


@pytest.mark.parametrize("draw", [blobs, topics])
def test_the_order_of_a_batch_changes_nothing(draw):
    x = draw([0, 1, 2] * 40)
    models = [GMAT().fit(rows) for rows in (x, np.random.default_rng(0).permutation(x))]
    np.testing.assert_allclose(*(model.assign(x + 1).novelty_score for model in models), rtol=1e-4)


@pytest.mark.parametrize("copies", [2, 10, "uneven", "resent"])
def test_copies_of_rows_are_one_piece_of_evidence(copies):
    x, fresh = blobs([0, 1, 2] * 30), blobs([0, 1, 2] * 300, seed=1)
    counts = np.random.default_rng(0).integers(1, 9, 90) if copies == "uneven" else copies
    model = fed(GMAT(), np.tile(x, (5, 1)), 90) if copies == "resent" else GMAT().fit(x.repeat(counts, 0))
    assert len(model.prototypes) == 3
    assert model.assign(fresh).is_novel.mean() < 0.04
    assert model.report.remembered == 90
    total = 450 if copies == "resent" else len(x.repeat(counts, 0))
    assert sum(prototype.support for prototype in model.prototypes) == pytest.approx(total, abs=2)


@pytest.mark.parametrize("copies", [1, 4])
def test_rounded_readings_that_coincide_still_show_where_the_density_is(copies):
    kinds = np.arange(3000) % 2
    x = (np.random.default_rng(0).normal(0, 2, (3000, 2)) + 11 * kinds[:, None] * [1, 0]).round()
    assert adjusted_rand_score(kinds, GMAT().fit(x.repeat(copies, 0)).predict(x)) > 0.95


@pytest.mark.parametrize("size", [240, 20])
def test_stock_answers_get_a_prototype_each_unless_they_belong_to_a_topic(size):
    real, stock = topics([0, 1, 2] * 40), 1.3 * np.random.default_rng(9).normal(size=(2, 128))
    typical = real[::3].mean(0)
    x = np.random.default_rng(0).permutation(np.vstack([real, *[stock] * 40, *[typical] * 40]))
    model = fed(GMAT(), x, size)
    assert len(set(model.predict(stock)) - set(model.predict(real))) == 2
    assert model.predict([typical])[0] == model.predict(real[:1])[0]

"""What the memory holds, and where it goes."""

from dataclasses import replace

import numpy as np
import pytest

from gmat import GMAT
from gmat.errors import InputError
from gmat.inputs import as_samples

X = 10 * np.eye(6)[[0, 1] * 100 + [2] * 14] + np.random.default_rng(0).normal(size=(214, 6))
OLD, EARLY, LATE = slice(200), slice(200, 207), slice(207, 214)  # neither half of the new kind is enough


def named(rows):
    numbers = np.arange(len(X))[rows]
    return replace(as_samples(X[numbers]), ids=[f"row {number}" for number in numbers])


def recall(ids):
    return [named([int(name.split()[1]) for name in reversed(ids)])]


@pytest.fixture
def model():
    return GMAT().fit(named(OLD)).partial_fit(named(EARLY))


@pytest.mark.parametrize("memory", [True, "ids"])
def test_a_file_that_was_asked_for_the_memory_learns_on_as_the_model_does(model, memory):
    loaded = GMAT.from_bytes(model.to_bytes(memory=memory))
    loaded.recall = recall
    assert loaded.remembered == model.remembered
    for each in (model, loaded):
        assert len(each.partial_fit(named(LATE)).report.added) == 1
    np.testing.assert_allclose(loaded.assign(X).novelty_score, model.assign(X).novelty_score)


@pytest.mark.parametrize(("memory", "held"), [(False, False), ("ids", False), (True, True)])
def test_a_file_holds_samples_only_when_asked(model, memory, held):
    data = model.to_bytes(memory=memory)
    assert (model.embed(X[EARLY])[0].tobytes() in data) == held
    assert (b"row 200" in data) == bool(memory)


def test_a_model_without_its_memory_still_updates_and_says_what_that_costs(model):
    loaded = GMAT.from_bytes(model.to_bytes())
    report = loaded.partial_fit(named(LATE)).report
    assert (report.added, report.remembered) == ([], 7)
    assert "remembers no earlier sample" in report.warnings[0]
    report = loaded.partial_fit(named(EARLY)).report
    assert (len(report.added), report.warnings) == (1, [])


def test_forgotten_samples_found_nothing_and_forgetting_changes_no_answer(model):
    before = model.assign(X).novelty_score
    assert len(model.forget(named(EARLY).ids).remembered) == 200
    np.testing.assert_array_equal(model.assign(X).novelty_score, before)
    assert model.partial_fit(named(LATE)).report.added == []


def test_samples_that_can_no_longer_be_fetched_are_forgotten(model):
    loaded = GMAT.from_bytes(model.to_bytes(memory="ids"))
    loaded.recall = lambda ids: recall([name for name in ids if name not in named(EARLY).ids])
    report = loaded.partial_fit(named(LATE)).report
    assert (report.added, report.remembered) == ([], 207)
    assert "7 remembered samples could not be recalled" in report.warnings[0]


def test_a_slip_neither_writes_samples_nor_keeps_or_loses_them(model):
    with pytest.raises(InputError, match="Give True, False"):
        model.to_bytes(memory="id")
    with pytest.raises(InputError, match="Set `recall`"):
        GMAT.from_bytes(model.to_bytes(memory="ids")).partial_fit(named(LATE))
    assert "row 200" not in model.forget("row 200").remembered


def test_the_memory_never_passes_its_limit_even_when_that_is_lowered(model):
    for limit in (50, 1, 0):
        assert (
            model.set_params(memory_rows=limit).partial_fit(X[:30] + limit / 100).report.remembered == limit
        )
    assert GMAT.from_bytes(model.to_bytes(memory=True)).remembered == []


def test_an_update_that_is_stopped_leaves_the_memory_as_it_was(model):
    def stop(step):
        if step.fraction > 0.9:
            raise KeyboardInterrupt

    before = model.to_bytes(memory=True)
    with pytest.raises(KeyboardInterrupt):
        model.partial_fit(named(LATE), progress=stop)
    assert model.to_bytes(memory=True) == before

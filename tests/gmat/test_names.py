"""Suggested names: recognisable, distinct, steady, and no quotation of a sample."""

from itertools import product

import numpy as np
import pytest

from gmat import GMAT
from gmat.errors import BackboneError
from gmat.features.phrases import shared_phrases
from tests.harness.processes import missing


def tickets(*bodies):
    openings, closings = ("Hello, ", "Hi. ", ""), (". Please help", ", thanks", " today", "")
    return ["".join(parts) for parts in product(openings, bodies, closings)]


LATE = tickets("my card has not arrived", "the new card has not arrived", "my card has not arrived yet")
FEES = tickets("why is there an extra fee", "I was charged an extra fee", "an extra fee is on my bill")
PINS = tickets("I forgot my password", "I want to reset my password", "help me reset my password")


@pytest.fixture(scope="module")
def stored():
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("GMAT_TEXT_MODEL", raising=False)
        try:
            yield GMAT().fit(LATE + FEES, ["late"] * len(LATE) + ["fee"] * len(FEES)).to_bytes(memory=True)
        except BackboneError:
            missing("all-MiniLM-L6-v2")


def names(model):
    return {prototype.id: prototype.suggested_name for prototype in model.prototypes}


def readings(*modes, rows=60, seed=0):
    """Rows of temperature, flow and plan, and a field that tells nothing."""
    noise = np.random.default_rng(seed).normal
    return [
        {"temperature": heat + noise(), "flow": flow + noise(), "plan": plan, "humidity": 40 + noise()}
        for heat, flow, plan in modes
        for _ in range(rows)
    ]


def test_a_phrase_is_shared_by_three_texts_and_is_never_a_whole_one():
    texts = [
        "Card not arrived!",
        "My card not arrived",
        "card not arrived, Jo Bloggs",
        "Jo Bloggs: fee",
        "a fee",
    ]
    assert "card not arrived" not in shared_phrases(texts)
    assert shared_phrases([*texts[1:], "so card not arrived"]) == {"card not arrived": 3}
    assert shared_phrases([f"Refund Jo Bloggs {order}" for order in range(9)]) == {}
    assert "pay jo" not in shared_phrases([f"{word} pay 12 jo" for word in ("can", "did", "do")])
    assert list(shared_phrases(["我的卡丢了", "昨天卡丢了", "急卡丢了"])) == ["卡丢了"]


def test_a_phrase_keeps_its_negation():
    found = shared_phrases(
        [f"{who} {no} received the card" for who in ("I", "we") for no in ("never", "haven't")]
    )
    assert list(found) == ["card"]


def test_texts_get_a_phrase_that_stays_through_updates(stored):
    model = GMAT.from_bytes(stored)
    before = names(model)
    assert sorted(before.values()) == ["card has not arrived", "extra fee"]
    assert model.suggest_name(PINS) == "reset my password"
    assert model.suggest_name(LATE) not in before.values() and model.suggest_name(PINS[:1]) is None
    model.partial_fit(tickets("my card is late", "my card is very late", "the card is late") + PINS)
    assert names(model).items() > before.items() and "reset my password" in names(model).values()


def test_a_model_file_holds_no_phrase_but_the_names(stored):
    file = GMAT.from_bytes(stored).to_bytes()
    assert file.count(b"has not arrived") == 1 and b"on my bill" not in file and b"new card" not in file


def test_two_halves_get_different_names_even_without_their_samples(stored):
    model = GMAT.from_bytes(stored).forget()
    before = set(names(model).values())
    ((merged, name),) = names(model.merge(list(names(model)))).items()
    assert name in before
    halves = names(model.grow(prototype=merged))
    late, fee = model.assign([LATE[0], FEES[0]]).prototype
    assert "arrived" in halves[late] and "fee" in halves[fee] and len(set(halves.values())) == len(halves)
    assert [node.suggested_name for node in model.tree if node.id == merged] == [None]


def test_a_stray_text_does_not_name_blank_ones(stored):
    model = GMAT.from_bytes(stored).partial_fit([""] * 60 + ["atmosphere"], ["none"] * 61)
    assert [each.suggested_name for each in model.prototypes if each.label == "none"] == [None]


def test_rows_get_the_fields_that_tell_them_apart():
    model = GMAT().fit(readings((80, 10, "free"), (20, 50, "free")))
    assert {frozenset(name.split(", ")) for name in names(model).values()} == {
        frozenset({"high temperature", "low flow"}),
        frozenset({"low temperature", "high flow"}),
    }
    before, group = names(model), readings((50, 30, "pro"), rows=8)
    assert names(model.partial_fit(readings((80, 10, "free"), (20, 50, "free"), seed=1))) == before
    assert set(model.suggest_name([row | {"flow": None} for row in group]).split(", ")) == {
        "medium temperature",
        "plan is pro",
    }
    assert model.suggest_name(group[:2]) is model.suggest_name([dict.fromkeys(group[0])] * 5) is None


def test_a_category_names_its_rows():
    modes = (20, 50, "free"), (20, 50, "pro")
    model = GMAT().fit(readings(*modes), ["a"] * 60 + ["b"] * 60)
    assert sorted(names(model).values()) == ["plan is free", "plan is pro"]


def test_a_name_that_a_new_prototype_makes_untrue_is_replaced():
    model = GMAT().fit(readings((20, 50, "free"), (40, 50, "free")))
    warm = model.assign(readings((40, 50, "free"), rows=1)).prototype[0]
    assert names(model)[warm] == "high temperature"
    hotter = readings((60, 50, "free"), (80, 50, "free"), seed=1)
    found = names(model.partial_fit(hotter, ["hot"] * 60 + ["hottest"] * 60))
    assert found[warm] == "medium temperature"
    assert sorted(found.values()) == [
        *(f"{n} temperature" for n in ("high", "low", "medium")),
        "temperature near 60",
    ]


def test_vectors_get_their_label_or_nothing():
    x = np.random.default_rng(0).normal(size=(150, 2)) + np.repeat([[0, 0], [20, 0], [0, 20]], 50, axis=0)
    model = GMAT().fit(x)
    assert set(names(model).values()) == {None} and model.suggest_name(x[:10]) is None
    first, second, third = names(model)
    model.label_prototype(first, "good").label_prototype(second, "good")
    assert names(model) == {first: "good", second: f"good #{second}", third: None}
    assert names(model.label_prototype(second, None))[second] is None

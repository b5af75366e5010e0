"""Long texts, texts that the model can't read, and the words that explain a text."""

import numpy as np
import pytest

from gmat import GMAT
from gmat.errors import BackboneError
from gmat.features import occlusion
from gmat.features.base import Comparison
from gmat.features.text import MULTILINGUAL
from tests.harness.processes import missing
from tests.harness.sentences import sentence_model

NOTICE = "This message is meant only for the named reader. If it reached you by mistake, delete it. "
THINGS = ("card", "debit card", "bank card", "credit card")
LOST = [f"{verb} my {thing}" for verb in ("I lost", "Someone stole", "I cannot find") for thing in THINGS]
LATE = [
    f"The {thing} {state}"
    for state in ("has not come", "is delayed", "was never delivered")
    for thing in ("parcel", "package", "shipment", "order")
]


def fitted(texts, monkeypatch, labels=None):
    monkeypatch.delenv("GMAT_TEXT_MODEL", raising=False)
    try:
        return GMAT().fit(texts, labels)
    except BackboneError:
        missing("all-MiniLM-L6-v2")


@pytest.fixture
def short_sighted(tmp_path, monkeypatch):
    """It takes four words at a time, so it reads 32 in all."""
    folder = sentence_model(tmp_path, configs={"sentence_bert_config.json": {"max_seq_length": 6}})
    monkeypatch.setenv("GMAT_TEXT_MODEL", folder)
    return GMAT().fit(["card lost", "fee high", "card " * 33])


def test_a_long_text_is_the_mean_of_its_pieces_by_their_length(short_sighted):
    whole, first, rest = short_sighted.embed(["card lost card lost fee", "card lost card lost", "fee"])
    np.testing.assert_allclose(whole, (4 * first + rest) / np.linalg.norm(4 * first + rest), atol=1e-6)


def test_the_texts_that_are_cut_are_counted_and_marked(short_sighted):
    texts = ["card " * 31 + "fee", "card " * 31 + "lost", "card " * 32 + "fee", "card " * 32 + "lost"]
    vectors, found = short_sighted.embed(texts), short_sighted.assign(texts)
    assert not np.allclose(vectors[0], vectors[1]) and np.allclose(vectors[2], vectors[3], atol=1e-6)
    assert [[mark.type for mark in marks] for marks in found.marks] == [[], [], ["cut"], ["cut"]]
    note = "In {} samples, the text is cut short: only 32 tokens are read."
    assert note.format("2 of 4") in found.notes
    assert note.format("1 of 3") in short_sighted.report.warnings
    assert note.format("2 of 4") in short_sighted.partial_fit(texts).report.warnings


def test_a_split_without_the_texts_gives_each_half_its_own_words(monkeypatch):
    model = fitted(LOST + LATE, monkeypatch, ["lost"] * len(LOST) + ["late"] * len(LATE))
    (merged,) = model.merge([each.id for each in model.prototypes]).forget().prototypes
    model.grow(prototype=merged.id)
    lost, late = (set(model.profile(each).words) for each in model.assign([LOST[0], LATE[0]]).prototype)
    assert {"card", "stole"} <= lost and {"delivered", "delayed"} <= late and not lost & late


def test_topics_after_a_long_notice_are_told_apart_and_explained(monkeypatch):
    notice = NOTICE * 14  # more than the model takes at once
    model = fitted([notice + text for text in LOST + LATE], monkeypatch)
    probes = [notice + "I lost my card", notice + "The parcel has not come", notice + "My cat ate a tulip"]
    found, (lost, late, strange) = model.assign(probes), model.explain(probes)
    assert len(model.prototypes) == 2 and found.prototype[0] != found.prototype[1]
    assert found.is_novel.tolist() == [False, False, True] and not any(found.marks)
    assert (lost.features.deciding[0].name, late.features.deciding[0].name) == ("card", "parcel")
    assert {finding.name for finding in strange.features.deviating[:2]} == {"cat", "tulip"}


def test_unreadable_texts_draw_a_warning_that_names_a_multilingual_model(monkeypatch):
    foreign = ["我的卡丢了", "บัตรของฉันหาย", "Я потерял карту", "Ich habe meine Karte verloren, bitte sperren"]
    english = [
        "Café fee of €5 👍",
        "How do I troubleshoot my contactless?",
        "I paid 東京 Metro twice",
        "4929",
        "",
    ]
    model = fitted(LOST + foreign[:1], monkeypatch)
    found = model.assign(foreign + english)
    marked = [any(mark.type == "unreadable" for mark in marks) for marks in found.marks]
    assert marked == [True] * len(foreign) + [False] * len(english)
    for count, notes in (
        ("1 of 13", model.report.warnings),
        ("4 of 9", found.notes),
        ("4 of 4", model.partial_fit(foreign).report.warnings),
    ):
        (note,) = (note for note in notes if MULTILINGUAL in note)
        assert note.startswith(f"In {count} samples") and "GMAT_TEXT_MODEL" in note


def test_grammar_is_not_blamed_even_without_a_list_of_it(monkeypatch):
    model = fitted(LOST + LATE, monkeypatch)
    monkeypatch.setattr(occlusion, "COMMON", frozenset())
    (found,) = model.explain(["There is a giraffe in my garden"])
    assert {each.name for each in found.features.deviating + found.features.deciding} == {"giraffe", "garden"}


def test_explaining_a_long_text_costs_little_more_than_reading_it():
    read = []

    def embed(texts):
        read.extend(texts)
        return np.array([[1 + len(text) % 7, text.count("a"), 1.0] for text in texts]).reshape(-1, 3)

    text = NOTICE * 50 + " ".join(f"word{'abcdefghij'[k % 10] * (k // 10)}" for k in range(100))
    one = np.ones(3)
    occlusion.explain(text, Comparison(value=one, expected=np.arange(3.0), spread=one, evidence=one), embed)
    assert len(text) * 0.9 < sum(map(len, read)) < 3 * len(text)

"""Text among a table's columns, and several text columns, on a tiny sentence model."""

import sys

import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError

from gmat import GMAT
from gmat.errors import BackboneError, InputError
from gmat.inputs import Column, InputSpec, ReadOptions, as_samples, conform, infer_spec
from tests.harness.processes import missing
from tests.harness.sentences import sentence_model

TEXTS = [Column(name=name, type="text") for name in ("subject", "body")]
SPEC = InputSpec(kind="table", columns=TEXTS)
WORDS = {"lost": ["card", "lost"], "fee": ["fee", "high"]}


def tickets(rows, seed=0):
    """Each label hangs on the words, and for a fee also on the tier."""
    rng = np.random.default_rng(seed)
    intent, tier = rng.choice(list(WORDS), rows), rng.choice(["gold", "basic"], rows)
    frame = pd.DataFrame(
        {
            "subject": [WORDS[each][0] for each in intent],
            "body": [" ".join(rng.choice(WORDS[each], rng.integers(4, 9))) for each in intent],
            "tier": tier,
            "amount": rng.normal(50, 5, rows).round(2),
        }
    )
    return frame, np.where(intent == "fee", np.char.add("fee ", tier), intent)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return sentence_model(tmp_path_factory.mktemp("sentences"))


@pytest.fixture(autouse=True)
def tiny(folder, monkeypatch):
    monkeypatch.setenv("GMAT_TEXT_MODEL", folder)


@pytest.fixture
def model():
    return GMAT.from_bytes(GMAT(input=SPEC).fit(*tickets(150)).to_bytes(memory=True))


def test_both_the_words_and_the_fields_decide(model):
    later, labels = tickets(60, seed=1)
    assert (model.predict(later) == labels).all()
    words = {each.label: model.profile(each.id).words for each in model.prototypes}
    assert "lost" in words["lost"] and "lost" not in words["fee gold"]
    rebuilt = model.reconstruct(later.assign(amount=None)).samples[0]
    assert rebuilt == {"tier": later["tier"][0], "amount": pytest.approx(50, abs=5)}
    deciding = model.explain(later[labels == "fee gold"][:1])[0].features.deciding
    assert "tier" in [found.name for found in deciding]


@pytest.mark.parametrize("change", [{"amount": 5000.0}, {"tier": "staff"}])
def test_a_strange_field_is_novel_and_named_and_the_words_still_choose(model, change):
    later, labels = tickets(20, seed=1)
    odd = later[labels == "lost"].assign(**change)
    found = model.assign(odd)
    assert found.is_novel.all() and (found.label == "lost").all()
    first = model.explain(odd[:1])[0].features.deviating[0]
    assert {first.name: first.value} == change


def test_words_are_explained_beside_the_fields(monkeypatch):
    monkeypatch.delenv("GMAT_TEXT_MODEL")
    frame, labels = tickets(90)
    try:
        model = GMAT(input=SPEC).fit(frame, labels)
    except BackboneError:
        missing("all-MiniLM-L6-v2")
    row = {"subject": "card", "body": "lost card in the volcano", "tier": "gold", "amount": 5000}
    features = model.explain([row])[0].features
    assert [found.name for found in features.deviating[:2]] == ["amount", "volcano"]
    assert features.deciding[0].name in WORDS["lost"]


def test_a_row_may_lack_its_text_and_is_blank_only_if_it_lacks_all(model):
    rows = [{"subject": None, "body": "", "tier": tier, "amount": None} for tier in ("gold", None)]
    marks = [[mark.type for mark in each] for each in model.assign(rows).marks]
    assert "blank" not in marks[0] and marks[1] == ["blank"]
    assert len(model.explain(rows)) == 2


def test_an_update_takes_new_categories_and_rescales_the_fields():
    first, labels = tickets(40)
    model = GMAT(input=SPEC).fit(first, labels)
    more, their_labels = tickets(200, seed=2)
    more["amount"] = (50 + 2 * (more["amount"] - 50)).round(2)
    more.loc[their_labels == "lost", "tier"] = "staff"
    width, at = model.width, model.space.numbers["amount"]
    scale = model.space.scaling[1][at]
    model.partial_fit(more, their_labels)
    assert model.width == width + 1 and model.space.scaling[1][at] > 1.5 * scale
    assert (model.predict(first) == labels).all()
    assert all(model.profile(each.id).mean["amount"] == pytest.approx(50, abs=4) for each in model.prototypes)


def test_a_table_of_texts_alone_is_read_as_joined_text_columns_are():
    frame = tickets(60)[0][["subject", "body"]]
    joined = GMAT().fit(
        as_samples(frame, options=ReadOptions(text_column=["subject", "body"])), frame["subject"]
    )
    assert joined.input.text_column == ("subject", "body")
    assert conform(as_samples(frame), joined.input).data[0] == "\n\n".join(frame.iloc[0])
    table = GMAT(input=SPEC).fit(frame, frame["subject"])
    np.testing.assert_allclose(table.embed(frame), joined.embed(frame), atol=1e-6)
    with pytest.raises(InputError, match="no column 'body'"):
        joined.assign(frame[["subject"]])


def test_text_column_marks_a_tables_text():
    frame, table = tickets(40)[0], InputSpec(kind="table")
    samples = as_samples(frame, options=ReadOptions(text_column=["subject", "body"]), spec=table)
    assert infer_spec(samples, table) == infer_spec(as_samples(frame), SPEC)
    with pytest.raises(InputError, match="doesn't read 'subject', 'body' as text"):
        conform(samples, infer_spec(as_samples(frame)))
    with pytest.raises(ValidationError, match="a series can't"):
        InputSpec(series={"time": "at"}, columns=TEXTS)


@pytest.mark.parametrize("rows", [5, 200])
@pytest.mark.parametrize("body", ["my card was lost on day {}", "カードを紛失しましたので再発行して下さい{}"])
def test_free_text_is_never_left_out_in_silence(rows, body, monkeypatch):
    frame = tickets(rows)[0].assign(body=[body.format(row) for row in range(rows)])
    (note,) = as_samples(frame, options=ReadOptions(text_column="subject")).notes[1:]
    assert "'body'" in note and "repeat text_column" in note
    monkeypatch.setitem(sys.modules, "transformers", None)
    monkeypatch.setenv("GMAT_TEXT_MODEL", "not/loaded")
    assert any("'body' was left out: it looks like free text" in w for w in GMAT().fit(frame).report.warnings)
    with pytest.raises(BackboneError, match=r"pip install"):
        GMAT(input=SPEC).fit(frame)

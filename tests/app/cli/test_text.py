"""Text through the service, the client and the shell: what wasn't read, and suggested names."""

from importlib.util import find_spec
from pathlib import Path

import pytest

from gmat.client import Client, scoring
from gmat.features.text import MULTILINGUAL
from tests.harness.processes import missing

CLOSINGS = ["", " today", " again", ", help", ", thanks", " this week", " now", ", please check"]
TICKETS = [
    f"{opening}{body}{closing}"
    for body in ("I lost my card", "the parcel is late")
    for opening in ("", "Hello. ")
    for closing in CLOSINGS
]
RUSSIAN, ENDLESS = "Я потерял карту", "card " * 2100


def written(name, texts):
    Path(name).write_text("".join(["body\n", *(f'"{text}"\n' for text in texts)]))
    return name


@pytest.fixture
def client(service):
    with Client(service.url, service.key) as connected:
        yield connected


def test_unread_texts_are_told_of_and_prototypes_are_named(gmat, name, client, monkeypatch):
    if find_spec("transformers") is None:
        missing("transformers")
    learned = gmat("learn", name, written("first.csv", [*TICKETS, RUSSIAN]), "--text-column", "body")
    assert "Warning: In 1 of 33 samples" in learned.out and MULTILINGUAL in learned.out
    listed = gmat("prototypes", name).rows
    assert sorted(row["suggested_name"] for row in listed) == ["lost my card", "parcel is late"]

    monkeypatch.setitem(scoring._EMBEDDED_ROWS, "text", 2)  # so that each count spans several requests
    texts = [RUSSIAN, TICKETS[0], RUSSIAN, TICKETS[1], ENDLESS]
    scored = gmat("assign", name, written("new.csv", texts), "--no-reasons")
    assert [row["marks"] for row in scored.rows] == ["unreadable", "", "unreadable", "", "cut"]
    for notes in (scored.err.replace("Note: ", "").splitlines(), client.assign(name, texts).notes):
        unreadable, cut = (note for note in notes if note.startswith("In "))
        assert unreadable.startswith("In 2 of 5 samples") and MULTILINGUAL in unreadable
        assert cut == "In 1 of 5 samples, the text is cut short: only 2,032 tokens are read."

    explained = gmat("explain", name, written("odd.csv", [RUSSIAN, TICKETS[0]]))
    assert [row["marks"] for row in explained.rows] == ["unreadable", ""]
    assert MULTILINGUAL in explained.rows[0]["deviating"] and "In 1 of 2 samples" in explained.err

    updated = gmat("learn", name, written("later.csv", [RUSSIAN, TICKETS[0] + " at home"]))
    assert "Warning: In 1 of 2 samples" in updated.out

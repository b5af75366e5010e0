"""The rules of docs/labels.md hold after every step of any history. LABEL_HISTORIES sets how many to try."""

import os
from dataclasses import dataclass
from itertools import count

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from tests.harness.api import blobs

KINDS, EACH = (0, 1, 2), {"p": 24, "q": 12}  # two batches, and their rows of each kind
CENTRES = [[20.0 * (axis == kind) for axis in range(4)] for kind in KINDS]
SAMPLES = {
    f"{batch}{kind}-{row}": kind for batch, rows in EACH.items() for kind in KINDS for row in range(rows)
}
CHOSEN = st.sampled_from([f"{batch}{kind}-0" for batch in EACH for kind in KINDS])
ANY = st.integers(0, 99)  # picks among what there is
UNKNOWN = object()
models = count()


@dataclass(frozen=True)
class Word:
    number: int
    label: str | None  # no two words have the same one
    sample: str | None = None
    prototype: int | None = None
    kinds: frozenset[int] = frozenset()  # that the prototype held


@dataclass(frozen=True)
class Version:
    heard: int  # words
    labels: dict  # the one that each kind answers with


class Desk(RuleBasedStateMachine):
    """The service, beside a plain record of what people have said."""

    def __init__(self, api):
        super().__init__()
        self.api, self.name = api, f"m{next(models)}"
        self.path = f"/v1/models/{self.name}"
        api.create(self.name, thin_versions=False)
        self.batches = {
            batch: api.upload(
                *blobs(*KINDS, rows=rows), [s for s in SAMPLES if s[0] == batch], name=self.name
            )
            for batch, rows in EACH.items()
        }
        self.words, self.names, self.active = [], {}, api.run("train", name=self.name)["version"]
        self.shown = {sample: Word(0, f"kind{kind}") for sample, kind in SAMPLES.items()}
        self.versions = {self.active: Version(0, {kind: f"kind{kind}" for kind in KINDS})}

    def answers(self):
        return self.api.assign(CENTRES, name=self.name)["results"]

    def current(self):
        return {item["id"]: item for item in self.api.items(f"{self.path}/prototypes")}

    def pending(self):
        later = self.words[self.versions[self.active].heard :]
        return [word for word in later if word.sample is None or word.sample[0] in self.batches]

    def say(self, labelled, target, **fields):
        number = len(self.words) + 1
        self.words.append(word := Word(number, f"word {number}" if labelled else None, **fields))
        self.api.call("POST", f"{self.path}/labels", {"labels": [target | {"label": word.label}]})
        return word

    def run(self, kind, body=None, *, learns):
        version, holders = self.versions[self.active], [answer["prototype"] for answer in self.answers()]
        tree = {node["id"]: node for node in self.api.items(f"{self.path}/tree")}
        job = self.api.run(kind, body, name=self.name)
        if job["version"] is None:
            return None
        assert job["activated"], job
        labels = dict(version.labels)
        for word in self.pending() if learns else ():
            for held in word.kinds:
                line = [holders[held]]
                while tree[line[-1]]["parent"] is not None:
                    line.append(tree[line[-1]]["parent"])
                labels[held] = word.label if word.prototype in line else UNKNOWN  # or it was passed over
                for sample, said in self.shown.items() if word.prototype in line else ():
                    if SAMPLES[sample] == held and said.label and said.number < word.number:
                        self.shown[sample] = word
        self.active = job["version"]
        self.versions[self.active] = Version(len(self.words) if learns else version.heard, labels)
        return job

    @rule(sample=CHOSEN, labelled=st.booleans())
    def label_a_sample(self, sample, labelled):
        if sample[0] in self.batches:
            self.shown[sample] = self.say(labelled, {"sample_id": sample}, sample=sample)

    @rule(kind=st.sampled_from(KINDS), labelled=st.sampled_from([True, True, False]))
    def label_a_prototype(self, kind, labelled):
        holders = [answer["prototype"] for answer in self.answers()]
        held = frozenset(k for k in KINDS if holders[k] == holders[kind])
        self.say(labelled, {"prototype": holders[kind]}, prototype=holders[kind], kinds=held)

    @rule(kind=st.sampled_from(KINDS))
    def name_a_prototype(self, kind):
        prototype = self.answers()[kind]["prototype"]
        self.names[prototype] = f"name {len(self.names)} of {prototype}"
        self.api.call("PATCH", f"{self.path}/prototypes/{prototype}", {"name": self.names[prototype]})

    @rule()
    def update(self):
        self.run("update", learns=True)
        learned = {label for item in self.current().values() for label in item["labels"]}
        for word in self.words:
            if word.sample and word.label and word.sample[0] in self.batches:
                assert (word.label in learned) == (self.shown[word.sample] == word), (word, learned)

    @rule(left_out=st.sampled_from(KINDS))
    def merge(self, left_out):
        ids = sorted({answer["prototype"] for kind, answer in enumerate(self.answers()) if kind != left_out})
        if len(ids) == 2:
            fates = self.api.get(f"{self.path}/losses", action="merge", prototype=ids)["names"]
            assert {each["prototype"] for each in fates} == self.names.keys() & ids
            learns = any(word.prototype in ids for word in self.pending())
            (merged,) = self.run("merge", {"prototypes": ids}, learns=learns)["result"]["added"]
            self.names.update((merged, each["name"]) for each in fates if each["fate"] == "kept")
            assert (merged in self.names) == bool(fates)

    @precondition(lambda self: len(self.current()) < len(KINDS))
    @rule()
    def split(self):
        holders = [answer["prototype"] for answer in self.answers()]
        parent = max(holders, key=holders.count)
        job = self.run("grow", {"prototype": parent, "max_splits": holders.count(parent) - 1}, learns=False)
        named = {p: name for p in job["result"]["added"] if (name := self.current()[p]["name"])}
        assert list(named.values()) == ([self.names[parent]] if parent in self.names else [])
        self.names |= named

    @precondition(lambda self: self.batches and len(self.words) > 1)
    @rule(pick=ANY)
    def erase(self, pick):
        batch = sorted(self.batches)[pick % len(self.batches)]
        lost = {word.sample for word in self.pending() if word.sample and self.shown[word.sample] == word}
        told = self.api.get(f"{self.path}/losses", action="erase", batch=self.batches[batch])
        assert {each["sample_id"] for each in told["labels"]} == {s for s in lost if s[0] == batch}
        self.api.call("DELETE", f"{self.path}/batches/{self.batches.pop(batch)}")

    @precondition(lambda self: len(self.versions) > 1)
    @rule(pick=ANY)
    def roll_back_or_forward(self, pick):
        self.active = sorted(self.versions)[pick % len(self.versions)]
        self.api.activate(self.active, name=self.name)

    @invariant()
    def each_sample_shows_the_latest_word_on_it(self):
        for batch in self.batches.values():
            for sample in self.api.items(f"{self.path}/batches/{batch}/samples"):
                assert sample["label"] == self.shown[sample["id"]].label, sample

    @invariant()
    def each_kind_answers_with_the_latest_learned_word_on_it(self):
        for label, answer in zip(self.versions[self.active].labels.values(), self.answers(), strict=True):
            assert label in (None, UNKNOWN, answer["label"]), answer  # with none, a sample's may spread

    @invariant()
    def nothing_is_lost_or_counted_twice(self):
        current = self.current()
        assert {p: item["name"] for p, item in current.items()} == {p: self.names.get(p) for p in current}
        assert abs(sum(item["support"] for item in current.values()) - len(SAMPLES)) <= 1  # each is rounded
        spoken_of = {(word.sample, word.prototype) for word in self.pending()}
        assert self.api.get(self.path)["pending_labels"] == len(spoken_of)


def test_the_rules_hold_after_every_step(api):
    limits = settings(
        max_examples=int(os.environ.get("LABEL_HISTORIES", 4)),
        stateful_step_count=25,
        deadline=None,
        derandomize=True,
        phases=[Phase.generate],  # shrinking takes minutes, and the histories are short
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(lambda: Desk(api), settings=limits)

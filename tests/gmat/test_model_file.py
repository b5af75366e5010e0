"""What a later release may change without a new format, and what no file may hold."""

from dataclasses import replace

import numpy as np
import pytest

from gmat import GMAT, Settings
from gmat.errors import InputError, ModelFileError
from gmat.mixture import file
from gmat.mixture.tree import Tree
from tests.harness.scoring import fitted


def test_a_setting_that_this_release_lacks_is_ignored():
    class Later(Settings):
        eagerness: int = 3

    x = np.random.default_rng(0).normal(size=(60, 2))
    model = GMAT(false_alarm_rate=0.05).fit(x)
    model.settings = Later(**model.settings.model_dump())
    assert GMAT.from_bytes(model.to_bytes()).settings == Settings(false_alarm_rate=0.05)


def test_notes_travel_in_a_file_and_leave_the_model_alone():
    data = GMAT().fit(np.random.default_rng(0).normal(size=(40, 2))).to_bytes()
    noted = GMAT.annotate(GMAT.annotate(data, {"by": "Zoë", "for": "a"}), {"for": "b"})
    assert (GMAT.annotations(data), GMAT.annotations(noted)) == ({}, {"by": "Zoë", "for": "b"})
    assert GMAT.from_bytes(noted).to_bytes() == data
    with pytest.raises(InputError, match="sha256"):
        GMAT.annotate(data, {"sha256": ""})


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        ({"next_id": 2}, "never handed out"),
        ({"next_id": 2**40}, "never handed out"),
        ({"parents": {0: 2, 1: "2", 2: None}}, "never handed out"),
        ({"parents": {0: 2, 1: 2}, "successors": {}}, "lacks"),
        ({"next_id": 9, "successors": {2: (0, 7)}}, "lacks"),
        ({"parents": {0: 2, 2: None}, "successors": {2: (0,)}}, "have leaves"),
        ({"successors": {}}, "have leaves"),
        ({"successors": {2: (0,), 1: (0,)}}, "have leaves"),
        ({"parents": {0: 2, 1: 2, 2: 0}}, "loop"),
        ({"successors": {2: (0, 1, 2)}}, "loop"),
    ],
)
def test_a_file_with_an_inconsistent_tree_is_refused(change, fault):
    model = fitted(0, 1)
    leaves = tuple(replace(leaf, owner=leaf.owner % 2) for leaf in model._known.leaves)
    known = replace(model._known, leaves=leaves, tree=Tree(3, {0: 2, 1: 2, 2: None}, {2: (0, 1)}), names={})
    assert len(GMAT.from_bytes(file.dump(known, model.settings)).tree) == 3
    with pytest.raises(ModelFileError, match=fault):
        GMAT.from_bytes(file.dump(replace(known, tree=replace(known.tree, **change)), model.settings))

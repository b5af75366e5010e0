"""What remembered rows may overrule in the forgetting check."""

import pytest

from gmat import GMAT
from gmat.learn import forgetting
from gmat.records import Retention
from gmat.run import Run
from tests.harness.api import blobs


@pytest.mark.parametrize(
    ("retained", "label_retained", "is_held"),
    [(0.01, 0.01, False), (0, 0, False), (0, None, False), (0.5, 1, False), (0.5, 0.01, True)],
)
def test_remembered_rows_vouch_for_a_prototype_but_not_for_a_changed_label(
    monkeypatch, retained, label_retained, is_held
):
    model = GMAT().fit(*blobs(0, rows=60))
    known, prototype = model._known, model.prototypes[0].id
    estimate = Retention(prototype=prototype, retained=retained, label_retained=label_retained, moved=0)
    monkeypatch.setattr(forgetting, "_retention", lambda *_: [estimate])
    found = forgetting.check(known, known, Run(model.settings, "cpu"), witnessed={prototype: 0.95})
    assert (found["retained"], found["held_reason"] is not None) == (0.95, is_held)

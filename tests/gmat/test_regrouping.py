"""`grow` and `merge`."""

import numpy as np
import pytest
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

from gmat import GMAT
from gmat.errors import InputError, UnknownPrototypeError

X, Y = make_blobs(1000, centers=[[0, 0], [10, 0], [20, 0], [0, 30], [10, 30]], random_state=0)
ROW = np.where(Y < 3, "low", "high")


@pytest.mark.parametrize("data", [X, None], ids=["stored", "replayed"])
def test_grow_splits_the_named_prototype_and_leaves_the_other(data):
    model = GMAT().fit(X, ROW)
    high, low = (prototype.id for prototype in model.prototypes)
    report = model.grow(data, prototype=low).report
    assert (report.retired, len(report.added), bool(report.warnings)) == ([low], 3, data is None)
    assert set(model.assign(X[Y >= 3]).prototype) == {high}
    assert adjusted_rand_score(Y[Y < 3], model.assign(X[Y < 3]).prototype) > 0.99
    assert (model.predict(X) == ROW).all()
    assert sum(prototype.support for prototype in model.prototypes) == pytest.approx(1000, abs=2)
    assert {p.parent for p in model.prototypes if p.id != high} == {low}
    with pytest.raises(UnknownPrototypeError, match=rf"replaced by \[{report.added[0]}, "):
        model.profile(low)


def test_grow_stops_at_max_splits_and_at_the_true_kinds():
    model = GMAT().fit(X, ROW)
    assert len(model.grow(X, max_splits=1).prototypes) == 3
    assert len(model.grow(X).prototypes) == 5
    assert model.grow(X).report.added == []
    assert model.grow(X, prototype=model.prototypes[0].id).report.added == []


def test_merge_sums_the_weights_under_a_new_id():
    model = GMAT().fit(X)
    before = model.assign(X)
    model.next_id = 100
    assert model.merge([0, 1]).report.added == [100]
    np.testing.assert_array_equal(
        model.assign(X).prototype, np.where(before.prototype < 2, 100, before.prototype)
    )
    assert [node.replaced_by for node in model.tree[:2]] == [[100], [100]]
    with pytest.raises(InputError, match="two different"):
        model.merge([2, 2])
    with pytest.raises(UnknownPrototypeError):
        model.merge([0, 2])


def test_grow_remembers_the_part_that_was_erased():
    model = GMAT().fit(X, ROW)
    assert "replay" in model.grow(X[Y != 0], prototype=1).report.warnings[0]
    assert model.assign(X[Y == 0]).is_novel.mean() < 0.05

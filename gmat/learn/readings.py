"""Which readings a table's rows lack, so that a sensor which goes silent for the first time is reported."""

from dataclasses import replace

import numpy as np

from gmat.features import features_of
from gmat.inputs.batch import Batch
from gmat.learn.rows import Rows
from gmat.mixture.state import State
from gmat.records import Array


def missing_readings(known: State, batch: Batch, rows: Rows) -> Array:
    """Rows x number columns. `rows` has had those gaps filled in."""
    space, at = known.space.fixed, list(known.space.numbers.values())
    if not at or rows.whole.all():
        return np.zeros((len(rows), len(at)), bool)
    return np.concatenate([np.isnan(features_of(space, chunk)[:, at]) for chunk in batch])


def with_unbroken(known: State, missing: Array) -> State:
    """Without the columns that these rows lack a reading of."""
    broken = {name for name, lacks in zip(known.space.numbers, missing.T, strict=True) if lacks.any()}
    return replace(known, unbroken=tuple(name for name in known.unbroken if name not in broken))

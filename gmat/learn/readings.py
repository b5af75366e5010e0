"""Which readings a table's rows lack, so that a sensor which goes silent for the first time is reported."""

from dataclasses import replace

import numpy as np

from gmat.inputs.batch import Batch
from gmat.learn.rows import Rows
from gmat.mixture.state import State
from gmat.records import Array


def missing_readings(known: State, batch: Batch, rows: Rows) -> Array:
    """Rows x number columns. `rows` has had those gaps filled in."""
    names = list(known.space.numbers)
    if not names or rows.whole.all():
        return np.zeros((len(rows), len(names)), bool)
    return np.concatenate([np.isnan([chunk.data.columns[name] for name in names]).T for chunk in batch])


def with_unbroken(known: State, batch: Batch) -> State:
    """Without the columns that these rows lack a reading of."""
    unbroken = known.unbroken
    for chunk in batch if unbroken else ():
        unbroken = tuple(name for name in unbroken if not np.isnan(chunk.data.columns[name]).any())
    return replace(known, unbroken=unbroken)

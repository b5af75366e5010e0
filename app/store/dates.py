"""When each prototype's first and last samples came.

They are kept apart for each source, since those of one can be worked out again and those of another can't.
"""

from collections.abc import Iterable
from typing import Literal

import numpy as np

from gmat.records import Array
from gmat_app.store.tables import PlacingRow

Source = Literal["stored", "expired", "recorded"]


def widen(state: PlacingRow, source: Source, placements: Array) -> None:
    """Take in these samples too."""
    prototypes, which = np.unique(placements["prototype"], return_inverse=True)
    first, last = np.full(len(prototypes), np.inf), np.full(len(prototypes), -np.inf)
    times = np.ascontiguousarray(placements["time"])
    np.minimum.at(first, which, times)
    np.maximum.at(last, which, times)
    known = dict(state.dates.get(source, {}))
    for key, *times_seen in zip(map(str, prototypes.tolist()), first.tolist(), last.tolist(), strict=True):
        times_seen += known.get(key, [])
        known[key] = [min(times_seen), max(times_seen)]
    state.dates = state.dates | {source: known}


def replace(state: PlacingRow, source: Source, blocks: Iterable[Array]) -> None:
    state.dates = state.dates | {source: {}}
    for placements in blocks:
        widen(state, source, placements)


def of(state: PlacingRow, stand_ins: dict[int, int]) -> dict[int, tuple[float, float]]:
    """In seconds since 1970, for each prototype that has samples."""
    seen: dict[int, list[float]] = {}
    for known in state.dates.values():
        for key, times in known.items():
            seen.setdefault(stand_ins.get(int(key), int(key)), []).extend(times)
    return {prototype: (min(times), max(times)) for prototype, times in seen.items()}

"""The rows that a model remembers beside its leaves. No answer depends on them; only later updates do."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Self

import numpy as np

from gmat.inputs.samples import objects
from gmat.mixture.tree import Tree
from gmat.records import Array

# A row's status. The leaves have learned a settled row. The others wait, and only a doubtful one counts in
# its prototype's support: a stray lies beyond any prototype's tail.
SETTLED, DOUBTFUL, STRAY = range(3)
NOWHERE = -1  # in place of a prototype


def _empty(dtype: type) -> Callable[[], Array]:
    return lambda: np.empty(0, dtype)


@dataclass(frozen=True, kw_only=True, eq=False)
class Memory:
    """Each field has one entry per row, in the order of arrival."""

    owner: Array = field(default_factory=_empty(np.int64))  # its prototype, perhaps since retired
    status: Array = field(default_factory=_empty(np.int8))
    copies: Array = field(default_factory=_empty(np.float64))  # how often it came
    weight: Array = field(default_factory=_empty(np.float64))  # its copies, and rows that made room
    serial: Array = field(default_factory=_empty(np.int64))  # rises from row to row
    arrived: Array = field(default_factory=_empty(np.int64))  # the number of its batch
    joined: Array = field(default_factory=_empty(np.int64))  # of that when it joined its owner
    distance: Array = field(default_factory=_empty(np.float32))  # to the nearest leaf, when it came
    fair: Array = field(default_factory=_empty(np.bool_))  # False if picked for being strange
    fresh: Array = field(default_factory=_empty(np.bool_))  # no review has seen it
    merged: Array = field(default_factory=_empty(np.bool_))  # by the user, so it never buds off
    leaning: Array = field(default_factory=_empty(np.int64))  # where the last review would move it
    sightings: Array = field(
        default_factory=_empty(np.int8)
    )  # reviews in a row that saw it in a would-be bud

    id: Array = field(default_factory=_empty(object))  # its sample's, or None
    # The sample itself. A row without features is only pointed at, by its id.
    features: Array = field(default_factory=_empty(object))
    whole: Array = field(default_factory=_empty(np.bool_))  # False if gaps were filled in
    label: Array = field(default_factory=_empty(object))
    text: Array = field(default_factory=_empty(object))

    def __len__(self) -> int:
        return len(self.owner)

    def __getitem__(self, index: Array) -> Self:
        return type(self)(**{name: getattr(self, name)[index] for name in COLUMNS})

    def __add__(self, later: "Memory") -> Self:
        return type(self)(**{n: np.concatenate([getattr(self, n), getattr(later, n)]) for n in COLUMNS})

    @property
    def at_hand(self) -> Array:
        return np.array([row is not None for row in self.features], bool)

    @property
    def supports(self) -> dict[int, float]:
        """How much of each prototype's support the rows stand for."""
        counted = self.status != STRAY
        owners, owner = np.unique(self.owner[counted], return_inverse=True)
        return dict(zip(owners.tolist(), np.bincount(owner, self.weight[counted]).tolist(), strict=True))

    def owned_by(self, prototype: int, tree: Tree) -> Array:
        """Which rows are this prototype's, or a retired one's that it alone has replaced."""
        owners = [node for node in set(self.owner.tolist()) if tree.current(node) == [prototype]]
        return np.isin(self.owner, owners)

    def stacked(self, width: int) -> Array:
        """Rows x width. Features that were added after a row came are 0 for it."""
        x = np.zeros((len(self), width), np.result_type(np.float32, *{row.dtype for row in self.features}))
        for target, row in zip(x, self.features, strict=True):
            target[: len(row)] = row
        return x

    def state(self, width: int, *, content: bool) -> tuple[dict[str, Any], dict[str, Array]]:
        """What a model file keeps: JSON, and arrays. Without `content`, that is the rows that have an id."""
        kept = self[self.at_hand if content else self.id.astype(bool)]
        arrays = {name: getattr(kept, name) for name in COLUMNS if name not in ("id", *CONTENT)}
        if not content:
            return {"id": kept.id.tolist()}, arrays | {"labelled": kept.label.astype(bool)}
        lists = {name: getattr(kept, name).tolist() for name in ("id", "label", "text")}
        return lists, arrays | {"features": kept.stacked(width), "whole": kept.whole}

    @classmethod
    def from_state(cls, meta: dict[str, Any], arrays: dict[str, Array]) -> Self:
        columns, count = arrays | {name: objects(values) for name, values in meta.items()}, len(meta["id"])
        columns.setdefault("serial", np.arange(count))
        if "features" in arrays:
            columns["features"] = one_by_one(arrays["features"])
        else:  # `recalled` will bring the content, and the label in place of this mark
            columns |= {
                "label": np.where(columns.pop("labelled"), "?", np.full(count, None)),
                "whole": np.ones(count, bool),
            }
            columns |= {"features": np.full(count, None), "text": np.full(count, None)}
        if any(len(columns[name]) != count for name in COLUMNS):
            raise ValueError("its memory's columns differ in length")
        return cls(**columns)


COLUMNS = tuple(column.name for column in fields(Memory))
CONTENT = ("features", "whole", "label", "text")


def one_by_one(x: Array | Sequence[Array]) -> Array:
    """Each row as an array of its own, so that forgetting it frees it."""
    return np.fromiter((row.copy() for row in x), object, len(x))

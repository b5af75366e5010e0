"""Samples as learning sees them: features on the device, with their labels."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from gmat.encoders.search import nearest
from gmat.features import Space, features_of
from gmat.inputs import Samples
from gmat.mixture.leaves import precision
from gmat.records import Array
from gmat.run import Run

DONORS = 4000
NEAR = 5
TENSORS = ("x", "label", "fair", "whole", "copies", "weight")  # the fields with an entry per row


@dataclass(frozen=True, kw_only=True)
class Rows:
    x: Tensor  # no NaN
    source: Tensor | None = None  # the fixed features, if `x` is a trained encoder's codes of them
    label: Tensor  # an index into `names`, or -1
    fair: Tensor  # False where a row was picked for being strange
    whole: Tensor  # False where gaps were filled in
    copies: Tensor  # how often each came
    weight: Tensor  # the samples that each stands for
    id: Array  # objects: its sample's id, or None
    text: Array  # objects: the sample if it is a text, or None
    names: tuple[str, ...]
    dither: Tensor  # the space's
    is_table: bool = False  # whether they are a table's independent rows, in its own features
    hidden: bool = False  # the labels only score the report, and aren't learned

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, index: Tensor) -> Self:
        tensors = {n: getattr(self, n)[index] for n in TENSORS}
        numbers = index.cpu().numpy()
        source = None if self.source is None else self.source[index]
        return replace(self, **tensors, source=source, id=self.id[numbers], text=self.text[numbers])

    def __add__(self, other: Self) -> Self:
        """Rows of fixed features, one set after the other."""
        names = (*self.names, *(name for name in other.names if name not in self.names))
        codes = other.label.new_tensor([*map(names.index, other.names), -1])
        other = replace(other, label=codes[other.label])
        tensors: dict[str, Any] = {n: torch.cat([getattr(self, n), getattr(other, n)]) for n in TENSORS}
        ids, texts = np.concatenate([self.id, other.id]), np.concatenate([self.text, other.text])
        return replace(self, **tensors, names=names, id=ids, text=texts)

    @property
    def fixed(self) -> Tensor:
        return self.x if self.source is None else self.source

    def encoded(self, space: Space) -> Self:
        """The same rows in this space, whose fixed features they have."""
        x, source = space.encode(self.fixed), None if space is space.fixed else self.fixed
        dither = self.dither if source is self.source is None else torch.tensor(space.dither).to(x)
        return replace(self, x=x, source=source, is_table=is_table(space), dither=dither)

    @classmethod
    def of(cls, x: Tensor, dither: Tensor) -> Self:
        """Plain features: unlabelled, fair, whole and single."""
        yes, one = x.new_ones(len(x), dtype=torch.bool), x.new_ones(len(x), dtype=torch.float64)
        label, none = torch.full_like(yes, -1, dtype=torch.long), np.full(len(x), None)
        return cls(
            x=x,
            label=label,
            fair=yes,
            whole=yes,
            copies=one,
            weight=one,
            id=none,
            text=none,
            names=(),
            dither=dither,
        )

    def unlabelled(self, x: Tensor) -> Self:
        """Other features in the same space."""
        is_table = self.is_table and self.source is None
        return replace(self.of(x, self.dither), names=self.names, is_table=is_table, hidden=self.hidden)

    def dithered(self, run: Run) -> Tensor:
        """The features with the space's dither added."""
        return self.x + self.dither * run.normal(*self.x.shape, like=self.x) if self.dither.any() else self.x

    def counts(self, index: Tensor) -> dict[str, float]:
        """The labels to learn from these rows."""
        if self.hidden:
            return {}
        counts = (self.label[index] + 1).bincount(self.weight[index])[1:].tolist()
        return {self.names[code]: count for code, count in enumerate(counts) if count}


def is_table(space: Space) -> bool:
    """The rows of a series aren't independent, so they are lumpy even where they are one cluster."""
    return space.distinct_features and space is space.fixed and not space.spec.series


def positions(groups: Tensor) -> dict[int, Tensor]:
    """Where each value stands."""
    values, counts = groups.unique(return_counts=True)
    return dict(zip(values.tolist(), groups.argsort(stable=True).split(counts.tolist()), strict=True))


def places(groups: Array) -> dict[int, Array]:
    """The same for an array."""
    order = groups.argsort(kind="stable")
    values, starts = np.unique(groups[order], return_index=True)
    return dict(zip(values.tolist(), np.split(order, starts[1:]), strict=False))


def gather(chunks: Iterable[Samples], count: int, space: Space, run: Run) -> Rows:
    """The features of `count` conformed samples, a chunk at a time. Gaps are filled from the nearest rows."""
    x = torch.empty(count, space.fixed.width, dtype=precision(space.fixed))
    label, fair = torch.full((count,), -1), torch.ones(count, dtype=torch.bool)
    names: dict[str, int] = {}
    start, whole = 0, torch.ones(count, dtype=torch.bool)
    ids, texts = np.full((2, count), None)
    for chunk in chunks:
        span = slice(start, start + len(chunk))
        features = features_of(space.fixed, chunk)
        whole[span] = torch.from_numpy(~np.isnan(features).any(1))
        x[span], fair[span] = torch.from_numpy(features), chunk.fair
        if chunk.labels is not None:
            label[span] = torch.tensor(
                [-1 if n is None else names.setdefault(n, len(names)) for n in chunk.labels]
            )
        ids[span], texts[span] = chunk.ids, space.fixed.texts(chunk)
        start = span.stop
        run.warnings += [note for note in chunk.notes if note not in run.warnings]
        run.tick(start / count)
    x, label, fair, whole = (t.to(run.device) for t in (x, label, fair, whole))
    if not whole.all():
        _fill_gaps(x, run)
    rows = Rows.of(x, torch.tensor(space.fixed.dither).to(x))
    rows = replace(rows, label=label, fair=fair, whole=whole, names=tuple(names), id=ids, text=texts)
    return rows.encoded(space)


def _fill_gaps(x: Tensor, run: Run) -> None:
    # A mean would land between clusters and become one of its own. The median of a few neighbours doesn't.
    donors, gappy = x[run.subset(len(x), DONORS)], x.isnan().any(1).nonzero()[:, 0]
    with run.part(1, 1):
        order = nearest(x[gappy], donors, min(32, len(donors)), run)[1]
    for index, numbers in zip(gappy.split(256), order.split(256), strict=True):
        block, near = x[index], donors[numbers]
        near = near.where((~near.isnan()).cumsum(1) <= NEAR, torch.nan)
        block = block.where(~block.isnan(), near.nanmedian(1).values)
        x[index] = block.where(~block.isnan(), donors.nanmean(0).nan_to_num())
        run.tick(1)

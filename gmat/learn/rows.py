"""Samples as learning sees them: features on the device, with their labels."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from gmat.encoders.search import nearest
from gmat.features import Space, features_of
from gmat.inputs import Samples
from gmat.mixture.leaves import precision
from gmat.run import Run

DONORS = 4000
NEAR = 5


@dataclass(frozen=True, kw_only=True)
class Rows:
    x: Tensor  # no NaN
    label: Tensor  # an index into `names`, or -1
    fair: Tensor  # False where a row was picked for being strange
    whole: Tensor  # False where gaps were filled in
    names: tuple[str, ...]
    dither: Tensor  # the space's
    hidden: bool = False  # the labels only score the report, and aren't learned

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, index: Tensor) -> Self:
        return replace(
            self, x=self.x[index], label=self.label[index], fair=self.fair[index], whole=self.whole[index]
        )

    def unlabelled(self, x: Tensor) -> Self:
        """Other features in the same space."""
        label = torch.full((len(x),), -1, device=x.device)
        return replace(self, x=x, label=label, fair=label < 0, whole=label < 0)

    def dithered(self, run: Run) -> Tensor:
        """The features with the space's dither added."""
        return self.x + self.dither * run.normal(*self.x.shape, like=self.x) if self.dither.any() else self.x

    def counts(self, index: Tensor) -> Counter[str]:
        """The labels to learn from these rows."""
        if self.hidden:
            return Counter()
        codes, counts = self.label[index].unique(return_counts=True)
        return Counter(
            {self.names[c]: n for c, n in zip(codes.tolist(), counts.tolist(), strict=True) if c >= 0}
        )


def positions(groups: Tensor) -> dict[int, Tensor]:
    """Where each value stands."""
    values, counts = groups.unique(return_counts=True)
    return dict(zip(values.tolist(), groups.argsort(stable=True).split(counts.tolist()), strict=True))


def distinct(x: Tensor, run: Run) -> tuple[Tensor, Tensor]:
    """The number of one row for each distinct row, and each row's place among those."""
    probe = run.normal(x.shape[1], like=x).double()
    twin = torch.cat([(block * probe).sum(1) for block in x.split(1024)]).unique(return_inverse=True)[1]
    numbers = torch.arange(len(x), device=x.device)
    return twin.new_zeros(int(twin.max()) + 1).scatter_reduce_(0, twin, numbers, "amax"), twin


def gather(chunks: Iterable[Samples], count: int, space: Space, run: Run) -> Rows:
    """The features of `count` conformed samples, a chunk at a time. Gaps are filled from the nearest rows."""
    x = torch.empty(count, space.width, dtype=precision(space))
    label, fair = torch.full((count,), -1), torch.ones(count, dtype=torch.bool)
    names: dict[str, int] = {}
    start, whole = 0, torch.ones(count, dtype=torch.bool)
    for chunk in chunks:
        span = slice(start, start + len(chunk))
        features = features_of(space, chunk)
        whole[span] = torch.from_numpy(~np.isnan(features).any(1))
        x[span], fair[span] = torch.from_numpy(features), chunk.fair
        if chunk.labels is not None:
            label[span] = torch.tensor(
                [-1 if n is None else names.setdefault(n, len(names)) for n in chunk.labels]
            )
        start = span.stop
        run.warnings += [note for note in chunk.notes if note not in run.warnings]
        run.tick(start / count)
    x, label, fair, whole = (t.to(run.device) for t in (x, label, fair, whole))
    if not whole.all():
        _fill_gaps(x, run)
    dither = torch.tensor(space.dither).to(x)
    return Rows(x=x, label=label, fair=fair, whole=whole, names=tuple(names), dither=dither)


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

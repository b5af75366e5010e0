"""A leaf: the mean and low-rank covariance of the samples it has learned, which stand in for them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import torch
from torch import Tensor

from gmat.constants import DEFAULTS
from gmat.encoders.principal import principal_axes
from gmat.features import Space
from gmat.mixture.gaussians import Gaussian
from gmat.run import Run

NARROW = DEFAULTS.narrow  # up to this many features, a leaf keeps its whole covariance
BLOCK = 20_000


def rank_for(width: int) -> int:
    return width if width <= NARROW else 16 if width <= 512 else 32


def precision(space: Space) -> torch.dtype:
    return torch.float64 if space.narrow else torch.float32


@dataclass(frozen=True, kw_only=True)
class Leaf(Gaussian[float]):
    """A prototype's component. Its factors are its principal axes, each one standard deviation long."""

    owner: int  # its prototype's id
    labels: Mapping[str, float] = field(default_factory=dict)  # the samples seen with each label
    inferred: Mapping[str, float] = field(default_factory=dict)  # the part of those spread from other samples

    @classmethod
    def empty(cls, owner: int, like: Tensor) -> Self:
        zeros = like.new_zeros(like.shape[-1])
        return cls(owner=owner, mass=0, mean=zeros, factors=zeros[None][:0], rest=zeros)

    @property
    def given(self) -> dict[str, float]:
        """The labels that people gave."""
        return tally([self.labels, _negated(self.inferred)])

    def absorb(
        self, x: Tensor, run: Run, *, weight: float = 1, labels: Mapping[str, float] | None = None
    ) -> Self:
        """The leaf of its own samples and these together, each of these counting `weight` times.

        This is the minimum of the paper's KL term. The mean and the variances are exact; correlations are
        exact up to the rank.
        """
        leaf = replace(self, labels=tally([self.labels, labels or {}]))
        for block in x.split(BLOCK) if len(x) else ():
            added = weight * len(block)
            mass, centre = leaf.mass + added, block.mean(0)
            gap = centre - leaf.mean
            spread = torch.cat(
                [
                    leaf.factors * (leaf.mass / mass) ** 0.5,
                    (block - centre) * (weight / mass) ** 0.5,
                    gap[None] * (leaf.mass * added) ** 0.5 / mass,
                ]
            )
            values, axes = principal_axes(spread, rank_for(len(centre)), run)
            factors = values[:, None] * axes
            left = (spread.square().sum(0) - factors.square().sum(0)).clamp_min(0)
            rest = left + leaf.rest * (leaf.mass / mass)
            leaf = replace(leaf, mass=mass, mean=leaf.mean + gap * (added / mass), factors=factors, rest=rest)
        return leaf

    def without(self, x: Tensor, run: Run, *, labels: Mapping[str, float]) -> Self:
        """The inverse of `absorb`, exact up to the rank. With less than half a sample left, it is empty."""
        mass, centre = self.mass - len(x), x.mean(0)
        if mass < 0.5:
            return self.empty(self.owner, x)
        mean = self.mean + (self.mean - centre) * (len(x) / mass)
        gap = (centre - mean)[None] * (len(x) / self.mass) ** 0.5
        spread = torch.cat([(x - centre) / mass**0.5, gap])
        lengths, axes = principal_axes(self.factors, len(self.factors), run)
        along = spread @ axes.T
        squares, turn = torch.linalg.eigh((lengths.square() * (self.mass / mass)).diag() - along.T @ along)
        factors = (squares.clamp_min(0).sqrt()[:, None] * turn.T @ axes).flip(0)
        variance = self.variance * (self.mass / mass) - spread.square().sum(0)
        rest = (variance - factors.square().sum(0)).clamp_min(0)
        left = tally([self.labels, _negated(labels)])
        inferred = {label: min(count, left[label]) for label, count in self.inferred.items() if label in left}
        return replace(self, mass=mass, mean=mean, factors=factors, rest=rest, labels=left, inferred=inferred)

    def moved(self, device: torch.device | str, space: Space) -> Self:
        """On this device, and widened to the space by features that were 0 in all that it learned."""
        mean, factors, rest = (
            torch.nn.functional.pad(t, (0, space.width - len(self.mean))).to(device, precision(space))
            for t in (self.mean, self.factors, self.rest)
        )
        return replace(self, mean=mean, factors=factors, rest=rest)


def tally(counts: Sequence[Mapping[str, float]]) -> dict[str, float]:
    total: Counter[str] = Counter()
    for count in counts:
        total.update(count)
    return {label: count for label, count in total.items() if count > 0}


def _negated(counts: Mapping[str, float]) -> dict[str, float]:
    return {label: -count for label, count in counts.items()}


def label_shares(leaves: Sequence[Leaf]) -> dict[str, float]:
    """The leaves' mix of labels, commonest first. Empty if they have none."""
    counts = tally([leaf.labels for leaf in leaves])
    total = sum(counts.values())
    return {
        label: counts[label] / total for label in sorted(counts, key=lambda label: (-counts[label], label))
    }


def moments(leaves: Sequence[Leaf]) -> tuple[Tensor, Tensor]:
    """The mean and the variance per feature of the leaves' mixture."""
    means = torch.stack([leaf.mean for leaf in leaves])
    share = means.new_tensor([leaf.mass for leaf in leaves])
    share = share / share.sum()
    mean = share @ means
    return mean, share @ (torch.stack([leaf.variance for leaf in leaves]) + (means - mean).square())


def replay(leaves: Sequence[Leaf], count: int, run: Run) -> tuple[Tensor, Tensor]:
    """About `count` generated samples, in proportion to the leaves' masses, and each one's leaf."""
    total = sum(leaf.mass for leaf in leaves)
    counts = [max(1, round(count * leaf.mass / total)) for leaf in leaves]
    run.replayed += sum(counts)
    x = torch.cat([leaf.sample(n, run) for leaf, n in zip(leaves, counts, strict=True)])
    return x, torch.repeat_interleave(torch.tensor(counts, device=x.device))

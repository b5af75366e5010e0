"""The paper's prototypes: Gaussians with a diagonal covariance."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from gmat.attention import Attention
from gmat.leaves import Leaf, tally
from gmat.paper.equations import weighted_moments
from gmat.rows import Rows


@dataclass(frozen=True)
class Prototypes:
    mass: Tensor  # prototypes: the rows that each stands for, so its prior up to a constant
    mean: Tensor  # prototypes x width
    variance: Tensor  # prototypes x width

    def __len__(self) -> int:
        return len(self.mass)

    def __getitem__(self, index: slice | list[int]) -> Self:
        return type(self)(self.mass[index], self.mean[index], self.variance[index])

    def __add__(self, other: Self) -> Self:
        return type(self)(
            torch.cat([self.mass, other.mass]),
            torch.cat([self.mean, other.mean]),
            torch.cat([self.variance, other.variance]),
        )

    @classmethod
    def of(cls, leaves: Sequence[Leaf], floor: Tensor) -> Self:
        mean = torch.stack([leaf.mean for leaf in leaves])
        variance = torch.stack([leaf.rest for leaf in leaves]).maximum(floor.square())
        return cls(mean.new_tensor([leaf.mass for leaf in leaves]), mean, variance)

    @classmethod
    def matching(cls, z: Tensor, weights: Tensor, floor: Tensor) -> Self:
        """The exact minimum of the KL term, which is the weighted moments.

        Each variance also counts the pooled one as a row, or a prototype of few rows would shrink onto them.
        """
        mass = weights.sum(0).clamp_min(1e-6)
        mean, variance = weighted_moments(z, weights)
        pooled = mass @ variance / mass.sum()
        variance = variance + (pooled - variance) / (mass[:, None] + 1)
        return cls(mass, mean, variance.maximum(floor.square()))

    @cached_property
    def attention(self) -> Attention:
        """One leaf per prototype, with no principal axes."""
        return Attention(
            mean=self.mean,
            factors=self.mean.new_zeros(len(self), 0, self.mean.shape[1]),
            noise=self.variance,
            mass=self.mass,
            owner=torch.arange(len(self), device=self.mean.device),
        )

    def morph(self, shift: Tensor) -> Self:
        """Section 3.2.1: two children of each prototype, with half its prior each, at its mean -/+ `shift`.

        With no shift they give exactly the parent's output. With one below its spread, they keep its moments.
        """
        mass, variance = self.mass / 2, self.variance - shift.square()
        return type(self)(mass, self.mean - shift, variance) + type(self)(mass, self.mean + shift, variance)

    def split(self, number: int, children: Self) -> Self:
        """The first child takes its parent's place and the second goes last, so no other is renumbered."""
        return self[:number] + children[:1] + self[number + 1 :] + children[1:]

    def leaves(self, ids: Sequence[int], rows: Rows, old: Sequence[Leaf] = ()) -> tuple[Leaf, ...]:
        """As a model keeps them. Each counts the rows that it wins, on top of the `old` leaf in its place."""
        won, leaves = self.attention.place(rows.x).leaf, []
        for number, (owner, mean, variance) in enumerate(zip(ids, self.mean, self.variance, strict=True)):
            index, before = (won == number).nonzero()[:, 0], old[number : number + 1]
            leaves.append(
                Leaf(
                    owner=owner,
                    mass=max(len(index) + sum(leaf.mass for leaf in before), 1),
                    mean=mean,
                    factors=mean[None][:0],
                    rest=variance,
                    labels=tally([rows.counts(index), *(leaf.labels for leaf in before)]),
                    inferred=tally([leaf.inferred for leaf in before]),
                )
            )
        return tuple(leaves)

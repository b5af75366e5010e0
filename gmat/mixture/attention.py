"""Gaussian mixture attention (equations 1 to 3), over leaves and summed per prototype."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, Self

import torch
from torch import Tensor

from gmat.constants import Constants
from gmat.mixture.gaussians import Mixture
from gmat.mixture.leaves import Leaf

# How a leaf's noise, the diagonal part of its covariance, is set. `shared`: one level for all leaves and
# features. `own`: per leaf and feature, shrunk towards the other leaves'. `trained`: as the leaf says.
Noise = Literal["shared", "own", "trained"]


def noise_of(leaves: Sequence[Leaf], rule: Noise, floor: Tensor, constants: Constants) -> Tensor:
    """Leaves x features, as variances."""
    rest = torch.stack([leaf.rest for leaf in leaves])
    if rule == "trained":
        return rest.maximum(floor.square())
    variance = torch.stack([leaf.variance for leaf in leaves])
    mass = variance.new_tensor([leaf.mass for leaf in leaves])[:, None]
    pooled = (mass * variance).sum(0) / mass.sum()
    if rule == "shared":
        means = torch.stack([leaf.mean for leaf in leaves])
        unvaried = (pooled < 1e-12) & (means.amax(0) - means.amin(0) < 1e-6)
        level = constants.shared_noise * pooled.mean() * torch.where(unvaried, constants.unvaried_noise, 1)
        return (level + floor.square()).expand_as(rest)
    # Few rows understate a covariance's smallest directions, the more so the more features there are.
    doubt = constants.small_leaf_noise * (len(pooled) / (mass + len(pooled))).square()
    return (
        rest
        + doubt * variance
        + constants.borrowed_rows / (mass + constants.borrowed_rows) * pooled / mass.sqrt()
        + floor.square()
    )


@dataclass(frozen=True, kw_only=True)
class Attention(Mixture):
    """Leaves as they answer: each one's `rest` is its noise. Differentiable throughout."""

    owner: Tensor  # leaves: prototype ids
    temperature: float = 1.0
    typical: float = torch.inf  # the squared distance beyond which weights soften
    volume: float = 1.0  # how much the log-determinant counts

    @classmethod
    def over(cls, leaves: Sequence[Leaf], noise: Tensor, **tuning: Any) -> Self:
        owner = torch.tensor([leaf.owner for leaf in leaves], device=noise.device)
        return cls(**vars(replace(Mixture.of(leaves), rest=noise)), owner=owner, **tuning)

    @classmethod
    def plain(cls, mixture: Mixture) -> Self:
        """The exact posterior, with each component a prototype of its own."""
        return cls(**vars(mixture), owner=torch.arange(len(mixture), device=mixture.mean.device))

    @property
    def noise(self) -> Tensor:
        return self.rest

    @cached_property
    def woodbury(self) -> tuple[Tensor, Tensor]:
        """Per leaf, a rank x width projection and the log-determinant, at a cost linear in the width.

        By Woodbury's identity, the precision is `diag(1 / noise) - projection.T @ projection`.
        """
        factors, noise = self.factors.double(), self.noise.double()
        precision = (1 / noise)[:, None]
        inner = (factors * precision) @ factors.mT + torch.eye(factors.shape[1], device=noise.device)
        root = torch.linalg.cholesky(inner)
        projection = torch.linalg.solve_triangular(root, factors, upper=False) * precision
        log_det = noise.log().sum(1) + 2 * root.diagonal(dim1=1, dim2=2).log().sum(1)
        return projection.to(self.mean), log_det

    @cached_property
    def priors(self) -> tuple[Tensor, Tensor]:
        """Per leaf: the log of its prototype's share of all samples, and of its own share of that."""
        ids, column = self.owner.unique(return_inverse=True)
        support = self.mass.new_zeros(len(ids)).index_add(0, column, self.mass)[column]
        return (support / self.mass.sum()).log(), (self.mass / support).log()

    @cached_property
    def bias(self) -> Tensor:
        """The part of a leaf's logit that doesn't depend on the sample, before the temperature."""
        log_det = self.woodbury[1]
        return self.priors[0] - self.volume * (log_det - log_det.min()).to(self.mean) / 2

    @cached_property
    def expanded(self) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """A centre, and for rows less that centre: the slopes, the offsets and the precisions of squares.

        Each leaf has a slope for its diagonal distance, and one for the position along each of its axes.
        """
        centre = self.mean.detach().mean(0)  # or the expanded squares would cancel
        mean, projection = (self.mean - centre).double(), self.woodbury[0].double()
        weighted = mean / self.noise
        slopes = torch.cat([-2 * weighted[:, None], projection], dim=1).to(centre)
        offsets = torch.cat(
            [(mean * weighted).sum(1, keepdim=True), -(projection @ mean[:, :, None])[..., 0]], 1
        ).to(centre)
        shared = not self.noise.requires_grad and bool((self.noise == self.noise[0]).all())
        return centre, slopes.flatten(0, 1), offsets, 1 / (self.noise[:1] if shared else self.noise)

    def squared_mahalanobis(self, x: Tensor) -> Tensor:
        """Equation 1, squared: rows x leaves, without a rows x leaves x width tensor."""
        centre, slopes, offsets, precision = self.expanded
        parts = []
        for block in x.split(max(64, 1_000_000 // max(slopes.shape))):
            block = block - centre
            linear = torch.addmm(offsets.flatten(), block, slopes.T).view(len(block), *offsets.shape)
            along = torch.linalg.vector_norm(linear[:, :, 1:], dim=2).square()
            parts.append((block.square() @ precision.T + linear[:, :, 0] - along).clamp_min(0))
        return torch.cat(parts)

    def logits(self, squared: Tensor, temperature: Tensor | None = None) -> Tensor:
        """The softmin's argument (equation 2), repaired with the log-determinant, priors and a temperature.

        The temperature rises for a sample that no leaf is near, since a Gaussian's tail is no ground for
        certainty. A leaf's share of its prototype stays outside it, so that splitting a leaf changes nothing.
        """
        softening = (squared.amin(1, keepdim=True) / self.typical).clamp_min(1)
        heat = softening * (self.temperature if temperature is None else temperature)
        return (self.bias - squared / 2) / heat + self.priors[1]

    def per_prototype(self, weights: Tensor) -> Tensor:
        """Leaves' weights summed per prototype, in ascending id."""
        ids, column = self.owner.unique(return_inverse=True)
        return weights.new_zeros(len(weights), len(ids)).index_add(1, column, weights)

    def winners(self, squared: Tensor) -> tuple[Tensor, Tensor]:
        """Each row's prototype, and its heaviest leaf under that prototype."""
        logits = self.logits(squared)
        prototype = self.owner.unique()[self.per_prototype(logits.softmax(1)).argmax(1)]
        return prototype, logits.where(self.owner == prototype[:, None], -torch.inf).argmax(1)

    def place(self, x: Tensor) -> "Placement":
        parts = []
        for block in x.split(8192):
            squared = self.squared_mahalanobis(block)
            parts.append((*self.winners(squared), squared.amin(1).sqrt()))
        return Placement(*(torch.cat(column) for column in zip(*parts, strict=True)))


def stretch(before: Attention, after: Attention, x: Tensor) -> float:
    """How many times further these rows lie from the nearest leaf of `after` than of `before`."""
    was, now = (attention.squared_mahalanobis(x).amin(1).sqrt().sum() for attention in (before, after))
    return float(now / was.clamp_min(1e-9))


@dataclass(frozen=True)
class Placement:
    prototype: Tensor
    leaf: Tensor
    distance: Tensor  # to the nearest leaf of all

"""The Gaussian component, alone or stacked in a mixture, and the two steps of EM for full covariances.

For EM each row is lifted once to its sufficient statistics (1, z, z z'). A log-density is then linear in them
and a component's weighted moments are their weighted sum, so each step is one matrix product.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from gmat.run import Run

FLOOR = 1e-8  # the smallest variance, for data of unit scale

Mass = TypeVar("Mass", float, Tensor)


def sufficient_statistics(z: Tensor) -> Tensor:
    """Rows of (1, z, the upper triangle of z z'), in float64. Centre z first: the squares cancel."""
    z = z.double()
    return torch.cat(
        [z.new_ones(len(z), 1), z, *(z[:, k, None] * z[:, k:] for k in range(z.shape[1]))], dim=1
    )


@dataclass(frozen=True, kw_only=True)
class Gaussian(Generic[Mass]):
    """Its covariance is `factors.T @ factors + diag(rest)`: diagonal at rank 0, and full at rank `width`."""

    mass: Mass  # the rows that it stands for, so its prior up to a constant
    mean: Tensor  # width
    factors: Tensor  # rank x width
    rest: Tensor  # width: the variance that the factors leave

    @property
    def variance(self) -> Tensor:
        return self.factors.square().sum(-2) + self.rest

    @property
    def covariance(self) -> Tensor:
        return self.factors.mT @ self.factors + self.rest.diag_embed()

    def sample(self, count: int, run: Run) -> Tensor:
        """Count x width reparameterised draws from a single component."""
        along = run.normal(count, len(self.factors), like=self.mean) @ self.factors
        return self.mean + along + run.normal(count, len(self.mean), like=self.mean) * self.rest.sqrt()


_FIELDS = ("mass", "mean", "factors", "rest")


@dataclass(frozen=True, kw_only=True)
class Mixture(Gaussian[Tensor]):
    """Components of one rank, stacked along a first axis."""

    def __len__(self) -> int:
        return len(self.mass)

    def __getitem__(self, index: Tensor | slice | list[int]) -> "Mixture":
        return Mixture(**{name: getattr(self, name)[index] for name in _FIELDS})

    def __add__(self, other: "Mixture") -> "Mixture":
        return Mixture(**{name: torch.cat([getattr(self, name), getattr(other, name)]) for name in _FIELDS})

    @staticmethod
    def of(components: Sequence[Gaussian[float]]) -> "Mixture":
        mean = torch.stack([one.mean for one in components])
        return Mixture(
            mass=mean.new_tensor([one.mass for one in components]),
            mean=mean,
            factors=pad_sequence([one.factors for one in components], batch_first=True),
            rest=torch.stack([one.rest for one in components]),
        )

    @staticmethod
    def diagonal(mass: Tensor, mean: Tensor, variance: Tensor) -> "Mixture":
        return Mixture(mass=mass, mean=mean, factors=mean.detach()[:, None][:, :0], rest=variance)

    @staticmethod
    def full(mass: Tensor, mean: Tensor, covariance: Tensor) -> "Mixture":
        factors = torch.linalg.cholesky(covariance).mT
        return Mixture(mass=mass, mean=mean, factors=factors, rest=torch.zeros_like(mean))

    @staticmethod
    def m_step(sums: Tensor) -> "Mixture":
        """The components that minimise the weighted KL term (equations 4 to 7), given summed statistics.

        That minimum is the weighted moments. Covariances are then shrunk towards a sphere as if by
        `width` more rows, without which a component of few rows fits itself to their accidents.
        """
        width = (math.isqrt(8 * sums.shape[1] + 1) - 3) // 2
        mass = sums[:, 0].clamp_min(1e-9)
        moments = sums / mass[:, None]
        mean = moments[:, 1 : 1 + width]
        i, j = torch.triu_indices(width, width, device=sums.device)
        second = sums.new_zeros(len(sums), width, width)
        second[:, i, j] = second[:, j, i] = moments[:, 1 + width :]
        covariance = second - mean[:, :, None] * mean[:, None, :]
        sphere = covariance.diagonal(dim1=1, dim2=2).mean(1).clamp_min(0)
        # Flattened where all the rows are flat: there the sphere would only punish small components.
        overall = sums[:, 1 + width :][:, i == j].sum(0) / mass.sum()
        share = (width / (mass + width))[:, None]
        ridge = share * torch.minimum(sphere[:, None], overall) + FLOOR * (1 + mean.square())
        return Mixture.full(mass, mean, (1 - share[:, :, None]) * covariance + ridge.diag_embed())

    def tied(self) -> "Mixture":
        """With one covariance for all."""
        pooled = (self.mass[:, None, None] * self.covariance).sum(0) / self.mass.sum()
        return Mixture.full(self.mass, self.mean, pooled.expand(len(self), -1, -1))

    def coefficients(self) -> Tensor:
        """Components x statistics. Their product with a row's statistics is log(mass x density)."""
        width = self.mean.shape[1]
        root = torch.linalg.cholesky(self.covariance)
        precision = torch.cholesky_inverse(root)
        linear = (precision @ self.mean[:, :, None])[:, :, 0]
        half_log_det = root.diagonal(dim1=1, dim2=2).log().sum(1)
        constant = (
            self.mass.log() - half_log_det - ((linear * self.mean).sum(1) + width * math.log(math.tau)) / 2
        )
        i, j = torch.triu_indices(width, width, device=root.device)
        return torch.cat([constant[:, None], linear, -precision[:, i, j] * (1 - (i == j) / 2)], dim=1)

    def e_step(self, lifted: Tensor, spent: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Rows x components of responsibilities (the paper's attention), and each row's log-likelihood.

        `spent` are earlier responsibilities to write over, since fresh memory costs more than the step.
        """
        logits = torch.mm(lifted, self.coefficients().T, out=None if spent is None else spent.resize_(0))
        top = logits.amax(1, keepdim=True)
        # The clamp keeps denormal numbers, which are many times slower, out of the products that follow.
        weights = logits.sub_(top).clamp_min_(-60).exp_()
        total = weights.sum(1, keepdim=True)
        return weights.div_(total), (top + total.log())[:, 0] - self.mass.sum().log()

    def morph(self, shift: Tensor) -> tuple["Mixture", "Mixture"]:
        """Section 3.2.1: two children of each, with half its prior each, at its mean plus and minus `shift`.

        With no shift they give exactly the parent's output. With one below its spread, they keep its moments.
        """
        child = Mixture.full(self.mass / 2, self.mean, self.covariance - shift[:, :, None] * shift[:, None])
        return replace(child, mean=self.mean + shift), replace(child, mean=self.mean - shift)

"""Full-covariance Gaussians in a narrow space: the form that leaves have while they grow.

Each row is lifted once to its monomials (1, z, z z'). A log-density is then linear in them and a leaf's
weighted moments are their weighted sum, so attention and training are one matrix product each.
"""

import math
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

FLOOR = 1e-8  # the smallest variance, for data of unit scale


def monomials(z: Tensor) -> Tensor:
    """Rows of (1, z, the upper triangle of z z'), in float64. Centre z first: the squares cancel."""
    z = z.double()
    return torch.cat(
        [z.new_ones(len(z), 1), z, *(z[:, k, None] * z[:, k:] for k in range(z.shape[1]))], dim=1
    )


@dataclass(frozen=True)
class Mixture:
    mass: Tensor  # leaves: the rows that each stands for, so its prior up to a constant
    mean: Tensor  # leaves x width
    covariance: Tensor  # leaves x width x width

    def __len__(self) -> int:
        return len(self.mass)

    def __getitem__(self, index: Tensor) -> Self:
        return type(self)(self.mass[index], self.mean[index], self.covariance[index])

    def __add__(self, other: Self) -> Self:
        return type(self)(
            torch.cat([self.mass, other.mass]),
            torch.cat([self.mean, other.mean]),
            torch.cat([self.covariance, other.covariance]),
        )

    @classmethod
    def matching(cls, sums: Tensor) -> Self:
        """The leaves that minimise the weighted KL term (equations 4 to 7), given summed monomials.

        That minimum is the weighted moments. Covariances are then shrunk towards a sphere as if by
        `width` more rows, without which a leaf of few rows fits itself to their accidents.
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
        # Flattened where all the rows are flat: there the sphere would only punish leaves for being small.
        overall = sums[:, 1 + width :][:, i == j].sum(0) / mass.sum()
        share = (width / (mass + width))[:, None]
        ridge = share * torch.minimum(sphere[:, None], overall) + FLOOR * (1 + mean.square())
        return cls(mass, mean, (1 - share[:, :, None]) * covariance + ridge.diag_embed())

    def tied(self) -> Self:
        """With one covariance for all."""
        pooled = (self.mass[:, None, None] * self.covariance).sum(0) / self.mass.sum()
        return type(self)(self.mass, self.mean, pooled.expand_as(self.covariance))

    def coefficients(self) -> Tensor:
        """Leaves x monomials. Their product with a row's monomials is log(mass x density)."""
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

    def attend(self, lifted: Tensor) -> tuple[Tensor, Tensor]:
        """Each row's weights over the leaves, and its log-likelihood."""
        logits = lifted @ self.coefficients().T
        top = logits.amax(1, keepdim=True)
        # The clamp keeps denormal numbers, which are many times slower, out of the products that follow.
        weights = (logits - top).clamp_min_(-60).exp_()
        total = weights.sum(1, keepdim=True)
        return weights.div_(total), (top + total.log())[:, 0] - self.mass.sum().log()

    def morph(self, shift: Tensor) -> tuple[Self, Self]:
        """Two children of each leaf, with half its prior each, at its mean plus and minus `shift`.

        With no shift they give exactly the parent's output. With any, they keep its mean and covariance.
        """
        covariance = self.covariance - shift[:, :, None] * shift[:, None, :]
        return (
            type(self)(self.mass / 2, self.mean + shift, covariance),
            type(self)(self.mass / 2, self.mean - shift, covariance),
        )

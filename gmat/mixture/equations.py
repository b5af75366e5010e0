"""The paper's equations, under its numbers. All are differentiable. `weights` is rows x prototypes."""

import torch
from torch import Tensor

from gmat.mixture.attention import Attention
from gmat.mixture.gaussians import Mixture


def log_softmin_weights(prototypes: Mixture, z: Tensor) -> Tensor:
    """Equations 1 and 2: the softmin of Mahalanobis distances, plus the log-determinant and the prior."""
    attention = Attention.plain(prototypes)
    return attention.logits(attention.squared_mahalanobis(z)).log_softmax(1)


def reparameterised_reconstruction(weights: Tensor, mean: Tensor, variance: Tensor, noise: Tensor) -> Tensor:
    """Equation 3: the weighted sum of one draw per prototype, given standard normal `noise` for each."""
    return weights @ (mean + variance.sqrt() * noise)


def reconstruction_error(x: Tensor, rebuilt: Tensor) -> Tensor:
    """The mean over rows of the squared distance."""
    return (x - rebuilt).square().sum(1).mean()


def weighted_moments(z: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """Equations 4 and 5: the mean and the variance of the rows, as each prototype weighs them."""
    centre = z.detach().mean(0)  # or the expanded square would cancel
    share, z = (weights / weights.sum(0).clamp_min(1e-12)).T, z - centre
    mean = share @ z
    return centre + mean, (share @ z.square() - mean.square()).clamp_min(0)


def diagonal_m_step(z: Tensor, weights: Tensor, floor: Tensor) -> Mixture:
    """The exact minimum of the KL term over diagonal Gaussians, which is the weighted moments.

    Each variance also counts the pooled one as a row, or a prototype of few rows would shrink onto them.
    """
    mass = weights.sum(0).clamp_min(1e-6)
    mean, variance = weighted_moments(z, weights)
    pooled = mass @ variance / mass.sum()
    variance = variance + (pooled - variance) / (mass[:, None] + 1)
    return Mixture.diagonal(mass, mean, variance.maximum(floor.square()))


def kl_divergence(p_mean: Tensor, p_variance: Tensor, q_mean: Tensor, q_variance: Tensor) -> Tensor:
    """Equations 6 and 7: KL(P || Q) for each pair of diagonal Gaussians."""
    ratio = p_variance / q_variance
    return (ratio + (p_mean - q_mean).square() / q_variance - 1 - ratio.log()).sum(1) / 2


def r1(log_weights: Tensor, home: Tensor) -> Tensor:
    """Equation 8: each row should lean on one prototype. The paper's is its heaviest, and here its `home`."""
    return -log_weights.gather(1, home[:, None]).mean()


def r2(log_weights: Tensor) -> Tensor:
    """Equation 9: each prototype should be some row's own."""
    return -log_weights.amax(0).mean()


def distillation(z: Tensor, before: Tensor, held: Tensor) -> Tensor:
    """Not the paper's: the mean squared distance from the codes before training, of rows that are `held`."""
    return ((z - before).square().sum(1) * held).mean()


def label_matching(z: Tensor, label: Tensor) -> Tensor:
    """Section 3.5: cross-entropy on the softmin of squared distances to each class's mean in the batch.

    A row is left out of its own class's mean, which it would otherwise be nearest to however the classes lie.
    Rows whose label is -1, or the only one of its class, add nothing.
    """
    z = z[label >= 0]
    _, column, count = label[label >= 0].unique(return_inverse=True, return_counts=True)
    judged = count[column] > 1
    if not judged.any():
        return z.new_zeros(())
    member = torch.nn.functional.one_hot(column).to(z)
    means = (member / count).T @ z
    squared = z.square().sum(1, keepdim=True) - 2 * z @ means.T + means.square().sum(1)
    without_itself = (count / (count - 1).clamp_min(1).to(z)).square()
    squared = squared.where(member == 0, squared * without_itself)
    return torch.nn.functional.cross_entropy(-squared[judged], column[judged])

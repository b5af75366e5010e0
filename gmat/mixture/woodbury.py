"""The inverse and the determinant of `factors.T @ factors + diag(noise)`, at a cost linear in the width."""

from typing import NamedTuple

import torch
from torch import Tensor


class Woodbury(NamedTuple):
    """In float64. The precision is `diag(1 / noise) - projection.T @ projection`."""

    root: Tensor  # ... x rank x rank: the Cholesky root of I + factors @ diag(1 / noise) @ factors.T
    loadings: Tensor  # ... x rank x width: the factors, solved against that root
    projection: Tensor  # the loadings over the noise
    log_det: Tensor


def woodbury(factors: Tensor, noise: Tensor, seen: Tensor | None = None) -> Woodbury:
    """For factors of ... x rank x width and noise of ... x width. With `seen`, of that marginal."""
    factors, noise = factors.double(), noise.double()
    counted = 1 if seen is None else seen
    precision = (counted / noise)[..., None, :]
    inner = (factors * precision) @ factors.mT + torch.eye(factors.shape[-2], device=noise.device)
    root = torch.linalg.cholesky(inner)
    loadings = torch.linalg.solve_triangular(root, factors, upper=False)
    log_det = (counted * noise.log()).sum(-1) + 2 * root.diagonal(dim1=-2, dim2=-1).log().sum(-1)
    return Woodbury(root, loadings, loadings * precision, log_det)

"""Principal axes, at a cost linear in the rows."""

import torch
from torch import Tensor

from gmat.run import Run

FITTING_ROWS = 8000
BLOCK = 512  # rows, which stay in the cache


def principal_axes(x: Tensor, count: int, run: Run) -> tuple[Tensor, Tensor]:
    """The largest singular values of `x`, and their right vectors as rows.

    Exact when the rows or the columns number little more than `count`; otherwise by subspace iteration.
    """
    probes = count + 8
    if min(x.shape) > 2 * probes:
        basis = run.normal(len(x), probes, like=x)
        for _ in range(2):
            basis = torch.linalg.qr(x @ (basis.T @ x).T).Q
        x = basis.T @ x
    # The smaller Gram matrix, in float64: float32 fails to converge on pixel covariances.
    exact = x.double()
    tall = len(x) >= x.shape[1]
    squares, vectors = torch.linalg.eigh(exact.T @ exact if tall else exact @ exact.T)
    values, vectors = squares.flip(0)[:count].clamp_min(0).sqrt(), vectors.flip(1)[:, :count].T
    if not tall:
        vectors = torch.nn.functional.normalize(vectors @ exact, dim=1)
    return values.to(x), vectors.to(x)


def components(x: Tensor, count: int, run: Run) -> Tensor:
    """The rows in their first `count` principal axes: centred, and of unit variance on average."""
    sample = x[run.subset(len(x), FITTING_ROWS)]
    centre = sample.mean(0)
    _, axes = principal_axes(sample.sub_(centre), count, run)
    z = torch.cat([(block - centre) @ axes.T for block in x.split(BLOCK)])
    return z / z.square().mean().sqrt().clamp_min(1e-12)

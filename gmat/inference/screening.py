"""Squared Mahalanobis distances from 8-bit integers, with a bound on their error.

They cost a third as much as exact ones, and show which few leaves a row must meet exactly.
"""

from functools import cache

import numpy as np
import torch
from threadpoolctl import ThreadpoolController

from gmat.records import Array

LEVELS = 127
# Without these instructions, torch multiplies bytes far more slowly than BLAS does floats.
AVAILABLE = (
    torch.backends.mkldnn.is_available()
    and torch.cpu.get_capabilities().get("avx512_vnni", False)
    and hasattr(torch, "_int_mm")  # which has no public name
)


class Screen:
    """For leaves that share their noise, with means and rows centred alike.

    A distance is `precision @ x**2 + constant + slope @ x - |axes @ x|**2`. Each row and each leaf is rounded
    on a scale of its own, so no row's result depends on another's.
    """

    def __init__(self, mean: Array, noise: Array, axes: Array) -> None:
        mean = mean.astype(np.float64)
        pull = mean / noise - np.einsum("lr,lrd->ld", np.einsum("lrd,ld->lr", axes, mean), axes)
        self.largest_noise = noise.max()
        self.constant = (mean * pull).sum(1, keepdims=True).astype(np.float32)
        slope, self.slope_step, self.slope_error = _rounded(-2 * pull[:, None])
        axes, self.axes_step, self.axes_error = _rounded(axes)
        self.integers = torch.from_numpy(np.concatenate([slope, axes], axis=1)).flatten(0, 1)

    def estimate(self, x: Array, pure: Array) -> tuple[Array, Array]:
        """Rows x leaves: the estimates, and the most that each can be off. `pure` is the first term."""
        rows, step = _integers(x)
        with _openmp().limit(limits=1):  # for this thread only. A team would spin against other requests
            products = torch._int_mm(self.integers, torch.from_numpy(rows).T).numpy()
        products = products.reshape(len(self.constant), -1, len(x)).astype(np.float32)
        along = np.sqrt(np.einsum("lrn,lrn->ln", products[:, 1:], products[:, 1:])) * self.axes_step * step
        estimates = pure + self.constant + products[:, 0] * self.slope_step * step - np.square(along)
        # At least the length of each row's rounding error, and of the row.
        lengths = np.array([step * (x.shape[1] ** 0.5 / 2), np.sqrt(pure * self.largest_noise)])
        doubt = self.axes_error @ lengths
        return estimates.T, (self.slope_error @ lengths + doubt * (2 * along + doubt)).T


def _integers(rows: Array) -> tuple[Array, Array]:
    """Each row as int8, and the size of its step."""
    step = np.maximum(np.abs(rows).max(1), 1e-12) / LEVELS
    scaled = rows * (1 / step)[:, None]
    with np.errstate(invalid="ignore"):  # a row with gaps has NaN for its step, and so for its estimates
        return np.rint(scaled, out=scaled).astype(np.int8), step


def _rounded(matrices: Array) -> tuple[Array, Array, Array]:
    """Each leaf's matrix as int8, its step, and the two norms that bound the error of a product.

    With M rounded to N and x to y, |N y - M x| is at most |N| |y - x| + |N - M| |x|.
    """
    integers, step = _integers(matrices.reshape(len(matrices), -1))
    integers = integers.reshape(matrices.shape)
    rounded = integers * step[:, None, None]
    norms = [np.sqrt(np.linalg.eigvalsh(m @ m.mT)[:, -1]) for m in (rounded, rounded - matrices)]
    return integers, step[:, None].astype(np.float32), np.stack(norms, axis=1, dtype=np.float32)


@cache
def _openmp() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="openmp")

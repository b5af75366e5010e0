"""After training the leaves follow their rows' codes."""

from dataclasses import replace

import torch
from torch import Tensor

from gmat.learn.rows import positions
from gmat.mixture.leaves import Leaf
from gmat.mixture.state import State

STIFFNESS = 10  # rows that say that a leaf only shifts, and keeps its shape


def followed(known: State, before: Tensor, after: Tensor, weight: Tensor) -> tuple[Leaf, ...]:
    """The leaves, moved as these rows' codes were. One that has none of the rows stays."""
    leaves = list(known.leaves)
    for number, at in positions(known.attention.place(before).leaf).items():
        leaves[number] = _carried(leaves[number], before[at], after[at] - before[at], weight[at])
    return tuple(leaves)


def _carried(leaf: Leaf, z: Tensor, move: Tensor, weight: Tensor) -> Leaf:
    """By the affine map that fits the moves best, and widened by what that leaves unexplained."""
    share = weight / weight.sum()
    centre, shift = share @ z, share @ move
    z, move = (share.sqrt()[:, None] * part for part in (z - centre, move - shift))
    covariance, identity = leaf.covariance, torch.eye(len(centre)).to(z)
    ridge = STIFFNESS * share.square().sum() * covariance + 1e-9 * identity
    slope = torch.linalg.solve(z.T @ z + ridge, z.T @ move)
    left = move - z @ slope
    values, axes = torch.linalg.eigh((identity + slope).T @ covariance @ (identity + slope) + left.T @ left)
    return replace(
        leaf,
        mean=leaf.mean + shift + (leaf.mean - centre) @ slope,
        factors=(axes * values.clamp_min(0).sqrt()).T.flip(0),
        rest=torch.zeros_like(leaf.rest),
    )

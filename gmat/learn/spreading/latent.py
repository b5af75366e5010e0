"""The space that labels spread in: each row is drawn towards its neighbours, so that clusters contract."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn.functional import normalize

from gmat.encoders.neighbours import COMPONENTS, directions
from gmat.encoders.principal import components
from gmat.encoders.search import nearest
from gmat.learn.rows import positions
from gmat.mixture.leaves import NARROW
from gmat.run import Run

NEIGHBOURS = 10
REFERENCES = 20_000  # neighbours are sought among at most this many rows, which keeps the cost linear
PULL = 0.8
STEPS = 6


@dataclass(frozen=True, kw_only=True)
class Latent:
    z: Tensor  # its unit is the median distance from a row to the centre of its prototype
    near: Tensor  # rows x neighbours
    reach: Tensor  # the mean distance to the nearest few, before the contraction
    radius: Tensor  # the distance to its prototype's centre, before the contraction


def latent(x: Tensor, family: Tensor, run: Run) -> Latent:
    wide = x.shape[1] > NARROW
    u = directions(components(x, COMPONENTS, run)) if wide else x - x.median(0).values
    near, gap = _neighbours(u, run)
    # In a narrow space distances are meaningful as they are, and a contraction would only blur the borders.
    z = normalize(_contracted(u, near, gap)) if wide else u
    radius = _radii(z, family)
    unit = radius.median() if radius.median() > 1e-3 else radius.mean().clamp_min(1e-2)
    return Latent(z=z / unit, near=near, reach=gap[:, :3].mean(1), radius=_radii(u, family))


def _neighbours(u: Tensor, run: Run) -> tuple[Tensor, Tensor]:
    references = run.subset(len(u), REFERENCES)
    count = min(NEIGHBOURS, max(len(u) // 20, 2), len(u) - 1)
    gap, near = nearest(u, u[references], count + 1, run)
    others = slice(1 if count else 0, None)  # the nearest is the row itself
    return references[near[:, others]], gap[:, others]


def _contracted(unit: Tensor, near: Tensor, gap: Tensor) -> Tensor:
    """Diffusion over the graph of neighbours (Zhou et al. 2004), of the features rather than the labels."""
    rows, count = near.shape
    cosine = (1 - gap.square() / 2).clamp_min(0.01)
    edges = (cosine.pow(3).flatten().numpy(), near.flatten().numpy(), np.arange(rows + 1) * count)
    graph = sparse.csr_array(edges, shape=(rows, rows))
    graph = graph + graph.T
    scale = sparse.diags_array(graph.sum(1) ** -0.5)
    step, start = PULL * (scale @ graph @ scale), unit.numpy()
    z = start
    for _ in range(STEPS):
        z = step @ z + (1 - PULL) * start
    return torch.from_numpy(z).float()


def _radii(z: Tensor, family: Tensor) -> Tensor:
    radius = z.new_empty(len(z))
    for index in positions(family).values():
        radius[index] = (z[index] - z[index].median(0).values).norm(dim=1)
    return radius

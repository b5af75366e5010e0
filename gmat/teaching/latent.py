"""The space that labels spread in: each row is drawn towards its neighbours, so that kinds contract."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn.functional import normalize, pad

from gmat.axes import components
from gmat.leaves import NARROW
from gmat.neighbours import COMPONENTS, directions
from gmat.rows import positions
from gmat.run import Run

NEIGHBOURS = 10
REFERENCES = 20_000  # neighbours are sought among at most this many rows, which keeps the cost linear
GROUP = 32  # references whose nearest is found in one vectorised step
PULL = 0.8
STEPS = 6


@dataclass(frozen=True, kw_only=True)
class Latent:
    z: Tensor  # its unit is the median distance from a row to the centre of its prototype
    near: Tensor  # rows x neighbours
    reach: Tensor  # the mean distance to the nearest few, before the contraction
    radius: Tensor  # the distance to its prototype's centre, before the contraction


def squared_distances(a: Tensor, b: Tensor) -> Tensor:
    return (
        torch.addmm(b.square().sum(1), a, b.T, alpha=-2).add_(a.square().sum(1, keepdim=True)).clamp_min_(0)
    )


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
    others = u[references]
    offset, count = -others.square().sum(1) / 2, min(NEIGHBOURS, max(len(u) // 20, 2), len(u) - 1)
    spare = -len(others) % GROUP
    others, offset = pad(others, (0, 0, 0, spare)), pad(offset, (0, spare), value=-torch.inf)
    near, gaps = [], []
    for number, block in enumerate(u.split(256)):
        value, index = _largest(torch.addmm(offset, block, others.T), count + 1)
        own = slice(1 if count else 0, None)  # the nearest is the row itself
        near.append(references[index[:, own]])
        gaps.append((block.square().sum(1, keepdim=True) - 2 * value[:, own]).clamp_min(0).sqrt())
        run.tick(256 * number / len(u))
    return torch.cat(near), torch.cat(gaps)


def _largest(scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """`topk`, several times as fast: the largest scores all lie in the groups with the largest maxima."""
    grouped = scores.view(len(scores), GROUP, -1)
    groups = grouped.shape[2]
    best = grouped.amax(1).topk(min(count, groups), sorted=False).indices
    columns = (best[:, None] + groups * torch.arange(GROUP)[:, None]).flatten(1)
    value, place = scores.gather(1, columns).topk(count)
    return value, columns.gather(1, place)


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

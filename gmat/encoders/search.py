"""Nearest neighbours. An exact search costs the product of the two row counts, so callers cap one of them."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from gmat.run import Run

BLOCK = 256
GROUP = 32  # candidates whose nearest is found in one vectorised step
CELL, NEARBY = 200, 3072  # rows: in a cell on average, and that its neighbours are sought among


def squared_distances(a: Tensor, b: Tensor) -> Tensor:
    """Rows of `a` x rows of `b`."""
    return (
        torch.addmm(b.square().sum(1), a, b.T, alpha=-2).add_(a.square().sum(1, keepdim=True)).clamp_min_(0)
    )


def nearest(x: Tensor, among: Tensor, count: int, run: Run) -> tuple[Tensor, Tensor]:
    """Rows x `count`, nearest first: the distances to rows of `among`, and those rows' numbers.

    If `x` has gaps (NaN), a distance is the root mean square over the features that both rows have.
    """
    gaps, spare = bool(x.isnan().any()), -len(among) % GROUP
    values = pad(among, (0, 0, 0, spare)).nan_to_num_()
    present = pad(~among.isnan(), (0, 0, 0, spare)).to(x) if gaps else values
    offset = pad(-among.square().sum(1), (0, spare), value=-torch.inf)
    # Filled in place: small results left between the large blocks would keep the heap from reusing them.
    squared, number = x.new_empty(len(x), count), x.new_empty(len(x), count, dtype=torch.long)
    for start in range(0, len(x), BLOCK):
        rows = slice(start, start + BLOCK)
        block = x[rows].nan_to_num()
        if gaps:
            seen = (~x[rows].isnan()).to(x)
            closeness = 2 * block @ values.T - block.square() @ present.T - seen @ values.square().T
            closeness, own = (closeness / (seen @ present.T)).nan_to_num_(-torch.inf), block.new_zeros(1)
        else:
            closeness, own = torch.addmm(offset, block, values.T, alpha=2), block.square().sum(1)
        largest, number[rows] = _largest(closeness, count)
        squared[rows] = own[:, None] - largest
        run.tick(start / len(x))
    return squared.clamp_min_(0).sqrt_(), number.clamp_max_(len(among) - 1)


def nearest_others(x: Tensor, count: int, run: Run) -> tuple[Tensor, Tensor]:
    """The same among the rows themselves, each one's own place left out."""
    distance, number = nearest(x, x, count + 1, run)
    return distance[:, 1:], number[:, 1:]


def likely_neighbours(x: Tensor, count: int, run: Run) -> Tensor:
    """The numbers that `nearest_others` gives. Of many rows, a few are near misses.

    The rows are parted into cells, and each cell searches the rows that came closest to being its own.
    """
    if len(x) <= 4 * NEARBY:
        return nearest_others(x, count, run)[1]
    centres = x[::CELL]
    for _ in range(3):
        cell = squared_distances(x, centres).argmin(1, keepdim=True).expand_as(x)
        centres = centres.scatter_reduce(0, cell, x, "mean", include_self=False)
    squared = squared_distances(centres, x)
    least, cell = squared.min(0)
    number = cell.new_empty(len(x), count)
    for k, nearby in enumerate(squared.sub_(least).topk(NEARBY, largest=False, sorted=False).indices):
        own = (cell == k).nonzero()[:, 0]
        with run.part(k / len(centres), (k + 1) / len(centres)):
            number[own] = nearby[nearest(x[own], x[nearby], count + 1, run)[1][:, 1:]]
    return number


def _largest(scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """`topk`, several times as fast: the largest scores all lie in the groups with the largest maxima."""
    grouped = scores.view(len(scores), GROUP, -1)
    groups = grouped.shape[2]
    best = grouped.amax(1).topk(min(count, groups), sorted=False).indices
    columns = (best[:, None] + groups * torch.arange(GROUP, device=best.device)[:, None]).flatten(1)
    value, place = scores.gather(1, columns).topk(count)
    return value, columns.gather(1, place)

"""Exact nearest neighbours. The cost is the product of the two row counts, so callers cap one of them."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from gmat.run import Run

BLOCK = 256
GROUP = 32  # candidates whose nearest is found in one vectorised step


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
    present, values = (pad(t, (0, 0, 0, spare)) for t in ((~among.isnan()).to(x), among.nan_to_num()))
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


def _largest(scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """`topk`, several times as fast: the largest scores all lie in the groups with the largest maxima."""
    grouped = scores.view(len(scores), GROUP, -1)
    groups = grouped.shape[2]
    best = grouped.amax(1).topk(min(count, groups), sorted=False).indices
    columns = (best[:, None] + groups * torch.arange(GROUP, device=best.device)[:, None]).flatten(1)
    value, place = scores.gather(1, columns).topk(count)
    return value, columns.gather(1, place)

"""Exact copies of a row are one piece of evidence."""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from gmat.encoders.search import nearest, nearest_others
from gmat.learn.rows import Rows
from gmat.learn.separation import SMALLEST
from gmat.mixture.leaves import NARROW
from gmat.run import Run

SORTED = 30_000  # larger batches without copies are left in their order, which saves copying them
PROBED = 2000
ISOLATED = 0.9  # of the other rows have their neighbours nearer than a stock row has


def twins(x: Tensor, run: Run) -> Tensor:
    """A number for each distinct row, up to the rounding of its features. The rows' order plays no part."""
    probes = run.normal(x.shape[1], 2, like=x).double() / x.shape[1] ** 0.5
    along = torch.cat([block.double() @ probes for block in x.split(256)])
    order = along[:, 0].argsort()
    steps = (along[order].diff(dim=0).abs() > torch.finfo(x.dtype).eps ** 0.7).any(1)
    return torch.empty_like(order).index_copy_(0, order, pad(steps.cumsum(0), (1, 0)))


def sets_of_copies(rows: Rows, run: Run) -> tuple[Tensor, Tensor]:
    """The first row of each set of copies with one label, and each row's set.

    Rounded readings coincide by chance, and their counts are the evidence. Then a set is only as large as
    every row is repeated.
    """
    x, label = rows.fixed, rows.label
    numbers, group = torch.arange(len(x), device=x.device), twins(x, run)

    def firsts(sets: Tensor) -> Tensor:
        return numbers.new_full((int(sets.max()) + 1,), len(x)).scatter_reduce_(0, sets, numbers, "amin")

    counts = group.bincount()
    if counts.max() > counts.min() and _is_lattice(x[firsts(group)], run):
        order = group.argsort(stable=True)
        rank = torch.empty_like(order).index_copy_(
            0, order, numbers - (counts.cumsum(0) - counts)[group[order]]
        )
        repeats = math.gcd(*counts.unique().tolist())
        group = (group * len(x) + rank // repeats).unique(return_inverse=True)[1]
    group = (group * (int(label.max()) + 2) + label + 1).unique(return_inverse=True)[1]
    return firsts(group), group


def _is_lattice(distinct: Tensor, run: Run) -> bool:
    """Whether most rows have another one a single step away, a step being a feature's smallest gap."""
    x = distinct[run.subset(len(distinct), 4 * PROBED)]
    gaps = np.diff(np.sort(x.cpu().numpy().T))  # numpy sorts ten times as fast as torch
    x /= x.new_tensor(gaps.min(1, where=gaps > 1e-6, initial=np.inf))
    probes = x[: PROBED if x.shape[1] <= NARROW else PROBED // 10]
    neighbour = nearest(probes, x, 2, run)[1][:, 1]
    return bool((probes - x[neighbour]).square().sum(1).median() < 2.1)  # a category moves two features


def once_each(rows: Rows, run: Run) -> Rows:
    """One row for each set of copies, weighted by their number, in an order that only the values decide."""
    first, group = sets_of_copies(rows, run)
    if len(first) == len(rows) > SORTED:
        return rows
    copies = group.bincount(rows.copies)
    return replace(rows[first], copies=copies, weight=copies, fair=group.bincount(rows.fair.double()) > 0)


def stock_rows(rows: Rows, run: Run) -> Tensor:
    """The numbers of the rows that are a cluster each: repeated far more than others, and apart from them."""
    usual = rows.copies.median() if len(rows) >= 2 * SMALLEST else 1
    repeated = rows.copies >= SMALLEST * usual
    numbers, others = repeated.nonzero()[:, 0], rows.fixed[~repeated]
    if len(numbers) and len(others) > SMALLEST:
        others = others[run.subset(len(others), 4 * PROBED)]
        reach = nearest_others(others, SMALLEST, run)[0][:, -1].quantile(ISOLATED)
        numbers = numbers[nearest(rows.fixed[numbers], others, SMALLEST, run)[0][:, -1] > reach]
    return numbers[rows.copies[numbers].argsort(descending=True)]

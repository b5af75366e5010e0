"""Small leaves for a table's rows that no Gaussian describes, so that the gaps among them count as novel."""

import torch
from torch import Tensor

from gmat.learn import copula
from gmat.learn.rows import Rows, positions
from gmat.run import Run

SIZE = 15  # rows in a patch, on average
FEWEST = 6
MOST = 200  # patches that all the rows together may make
LUMPY = 2  # standard errors. A needless patch costs less than a needless prototype
VERY_LUMPY = 6  # for patches with fewer rows than features, which lose the leaf's tight correlations
STEPS = 12


def patches(rows: Rows, index: Tensor, run: Run) -> list[Tensor]:
    """One leaf's row numbers, cut by k-means if they are lumpy. A Gaussian leaf of many rows is sharper."""
    count = len(index) // max(SIZE, len(rows) // MOST)
    if not rows.is_table or run.is_draft or count < 2 or rows.x.shape[1] > copula.MOST_FEATURES:
        return [index]
    if copula.lumpiness(rows[index], run) < (
        LUMPY if rows.x.shape[1] <= len(index) / count + 1 else VERY_LUMPY
    ):
        return [index]
    x = rows.x[index]
    centres = x[run.subset(len(x), count)]
    for step in range(STEPS):
        patch = torch.cdist(x, centres).argmin(1)
        sizes = patch.bincount(minlength=len(centres))
        centres = torch.zeros_like(centres).index_add_(0, patch, x) / sizes[:, None]
        centres = centres[sizes >= (FEWEST if 2 * step > STEPS else 1)]
    return [index[at] for at in positions(torch.cdist(x, centres).argmin(1)).values()]

"""Finds the kinds among unlabelled rows: encode, overgrow leaves, then join them across no valley."""

import torch
from sklearn.metrics import normalized_mutual_info_score
from torch import Tensor

from gmat import growth, neighbours, valleys
from gmat.axes import components
from gmat.leaves import NARROW
from gmat.mixture import monomials
from gmat.records import Candidate, Cycle
from gmat.rows import Rows
from gmat.run import Run

MOST_ROWS = 30_000  # the neighbour search is quadratic, so callers pass a sample of at most this many
LEAVES = 200
FEW = 25  # rows per dimension, below which the leaves share a covariance
SMALLEST = 10  # rows in a leaf
BLUR = 0.25  # of the neighbour encoding: it clumps at every scale, and smaller clumps than this aren't kinds


def nmi(rows: Rows, groups: Tensor) -> float | None:
    """Normalised mutual information with the labels, over the rows that have one."""
    known = rows.label >= 0
    if known.sum() < 2:
        return None
    return float(normalized_mutual_info_score(rows.label[known].cpu().numpy(), groups[known].cpu().numpy()))


def latent(rows: Rows, run: Run, *, plain: bool) -> tuple[Tensor, Tensor]:
    """The rows in the narrow space that leaves grow in: as they are, and blurred."""
    x, encoder = rows.x, run.settings.encoder
    if rows.dither.any():
        x = x + rows.dither * run.normal(*x.shape, like=x)
    if plain or encoder == "identity" or (encoder == "auto" and x.shape[1] <= NARROW):
        z = components(x, NARROW if x.shape[1] <= NARROW else NARROW // 2, run)
        return z, z
    encoded = neighbours.encode(x, run)
    blurred = encoded + BLUR / run.settings.granularity**0.5 * run.normal(*encoded.shape, like=encoded)
    clean, blurred = components(torch.cat([encoded, blurred]), NARROW, run).chunk(2)
    return clean, blurred


def discover(rows: Rows, run: Run, *, most: int, plain: bool = False) -> Tensor:
    """Each row's kind, numbered from 0. `plain` skips the neighbour encoding."""
    if len(rows) < 2 * SMALLEST or most < 2 or (rows.x == rows.x[0]).all():
        return torch.zeros(len(rows), dtype=torch.long, device=run.device)
    with run.part(0, 0.55, "finding neighbours"):
        z, blurred = latent(rows, run, plain=plain)

    def observe(candidates: list[Candidate], loss: float, leaf: Tensor) -> None:
        count = len(leaf.unique())
        run.tick(
            cycle=Cycle(stage="grow", count=count, loss=loss, nmi=nmi(rows, leaf), candidates=candidates)
        )

    few = blurred is z and z.shape[1] > 2 and len(z) < FEW * z.shape[1]
    budget = LEAVES
    while True:
        with run.part(0.55, 0.9, "growing by splitting"):
            grown = growth.grow(blurred, run, most=budget, smallest=SMALLEST, trials=2, observe=observe)
            grown = growth.train_tied(grown.weights, z) if few else grown
        with run.part(0.9, 1, "joining leaves into prototypes"):
            root = grown.weights.sqrt()
            arrays = (t.cpu().numpy() for t in (blurred.double(), root.argmax(1), root.T @ root))
            numbers, candidates = valleys.join(next(arrays), next(arrays), next(arrays), most, run)
        # With nearly as many kinds as leaves, the budget may have been what stopped them.
        if numbers.max() < 0.6 * budget or budget >= 2 * most or len(grown.mixture) < 0.9 * budget:
            break
        budget *= 3
    leaf = grown.mixture.attend(monomials(z))[0].argmax(1)
    groups = torch.from_numpy(numbers).to(run.device)[leaf].unique(return_inverse=True)[1]
    if few:
        start = torch.nn.functional.one_hot(groups).double()
        groups = growth.train_tied(start, z).weights.argmax(1).unique(return_inverse=True)[1]
    count = int(groups.max()) + 1
    run.tick(
        1, Cycle(stage="merge", count=count, loss=grown.loss, nmi=nmi(rows, groups), candidates=candidates)
    )
    return groups

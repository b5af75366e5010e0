"""Finds the clusters among unlabelled rows: encode, overgrow leaves, then join them across no valley."""

import torch
from sklearn.metrics import normalized_mutual_info_score
from torch import Tensor

from gmat.encoders import neighbours
from gmat.encoders.principal import components
from gmat.learn import growth, separation
from gmat.learn.linking import Grouping, link, rejoin
from gmat.learn.rows import Rows, distinct, positions
from gmat.learn.separation import CLEAR, SMALLEST, Bar
from gmat.mixture.gaussians import sufficient_statistics
from gmat.mixture.leaves import NARROW
from gmat.records import Candidate, Cycle
from gmat.run import Run

MOST_ROWS = 30_000  # the neighbour search is quadratic, so callers pass a sample of at most this many
LEAVES = 200
DIRECT = 8  # up to this many features are never encoded
ENCODED_ROWS = 500  # with fewer, Gaussians do better on narrow rows than their neighbours do
DEEP = Bar(depth=0.2, significance=3.5, surplus=0)
FEW = 25  # rows per dimension, below which the leaves share a covariance
BLUR = 0.23  # of the neighbour encoding, which clumps at every scale: smaller clumps aren't clusters
SHARP = 10_000  # rows, beyond which it clumps more sharply and needs more blur


def nmi(label: Tensor, groups: Tensor) -> float | None:
    """Normalised mutual information with the labels that aren't -1, if they are enough and differ."""
    known = label >= 0
    if known.sum() < SMALLEST or len(label[known].unique()) < 2:
        return None
    return float(normalized_mutual_info_score(label[known].cpu().numpy(), groups[known].cpu().numpy()))


def latent(x: Tensor, run: Run, *, plain: bool) -> tuple[Tensor, Tensor, Tensor]:
    """The rows in their principal axes; in the narrow space that leaves grow in; and there, blurred."""
    if plain:
        z = components(x, NARROW if x.shape[1] <= NARROW else NARROW // 2, run)
        return z, z, z
    principal = components(x, neighbours.COMPONENTS, run)
    encoded = neighbours.encode(principal, run)
    blur = BLUR * max(1, len(x) / SHARP) ** 0.25 / run.settings.granularity**0.5
    blurred = encoded + blur * run.normal(*encoded.shape, like=encoded)
    clean, blurred = components(torch.cat([encoded, blurred]), NARROW, run).chunk(2)
    return principal, clean, blurred


def discover(rows: Rows, run: Run, *, most: int, plain: bool = False) -> Tensor:
    """Each row's cluster, numbered from 0. `plain` skips the neighbour encoding."""
    if len(rows) < 2 * SMALLEST or most < 2 or (rows.x == rows.x[0]).all():
        return torch.zeros(len(rows), dtype=torch.long, device=run.device)
    encoder, width = run.settings.encoder, rows.x.shape[1]
    if plain or encoder == "identity" or (encoder == "auto" and width <= DIRECT):
        return _discover(rows, run, most, plain=True)
    # Copies of a row would be each other's only neighbours.
    first, twin = distinct(rows.x, run)
    if len(first) < (ENCODED_ROWS if encoder == "auto" and width <= NARROW else 2 * SMALLEST):
        return _discover(rows, run, most, plain=True)
    rows = rows[first]
    if encoder == "neighbours":
        return _discover(rows, run, most, plain=False)[twin]
    return _better_of_both(rows, run, most)[twin]


def _better_of_both(rows: Rows, run: Run, most: int) -> Tensor:
    """Neighbours part clusters that curl round each other, but blur those that differ in few directions.

    So the rows are taken as they are if a quick look at deep valleys finds more clusters, or only thin ones.
    """
    with run.part(0, 0.15), run.unreported():
        direct = _discover(rows, run, most, plain=True, bar=DEEP, budget=LEAVES // 4)
    thin = direct.any() and all(separation.is_thin(rows.x[at], run) for at in positions(direct).values())
    start = len(run.cycles)
    with run.part(0.15, 0.95):
        found = _discover(rows, run, most, plain=bool(thin))
    if thin or (found.bincount() >= SMALLEST).sum() >= (direct.bincount() >= SMALLEST).sum():
        return found
    del run.cycles[start:]
    with run.part(0.95, 1):
        return _discover(rows, run, most, plain=True)


def _discover(
    rows: Rows, run: Run, most: int, *, plain: bool, bar: Bar = CLEAR, budget: int = LEAVES
) -> Tensor:
    with run.part(0, 0.55, "finding neighbours"):
        principal, z, blurred = latent(rows.dithered(run), run, plain=plain)

    def observe(candidates: list[Candidate], loss: float, leaf: Tensor) -> None:
        count = len(leaf.unique())
        run.tick(
            cycle=Cycle(
                stage="grow", count=count, loss=loss, nmi=nmi(rows.label, leaf), candidates=candidates
            )
        )

    few = plain and z.shape[1] > 2 and len(z) < FEW * z.shape[1]
    while True:
        with run.part(0.55, 0.9, "growing by splitting"):
            grown = growth.grow(blurred, run, most=budget, smallest=SMALLEST, trials=2, observe=observe)
            grown = growth.fit_tied_em(grown.weights, z) if few else grown
        with run.part(0.9, 1, "joining leaves into prototypes"):
            clusters, candidates = link(blurred, grown.weights, most, bar, run)
        # With nearly as many clusters as leaves, the budget may have been what stopped them.
        if clusters.max() < 0.6 * budget or budget >= 2 * most or len(grown.mixture) < 0.9 * budget:
            break
        budget = min(3 * budget, 2 * most)
    if run.settings.granularity <= 1:
        clusters = rejoin(clusters, Grouping(principal, grown.weights, not plain, candidates), run)
    leaf = grown.mixture.e_step(sufficient_statistics(z))[0].argmax(1)
    groups = clusters[leaf].unique(return_inverse=True)[1]
    if few:
        start = torch.nn.functional.one_hot(groups).double()
        groups = growth.fit_tied_em(start, z).weights.argmax(1).unique(return_inverse=True)[1]
    count = int(groups.max()) + 1
    run.tick(
        1,
        Cycle(
            stage="merge", count=count, loss=grown.loss, nmi=nmi(rows.label, groups), candidates=candidates
        ),
    )
    return groups

"""Finds the kinds among unlabelled rows: encode, overgrow leaves, then join them across no valley."""

import numpy as np
import torch
from scipy.sparse.csgraph import connected_components
from sklearn.metrics import normalized_mutual_info_score
from torch import Tensor

from gmat import growth, neighbours, valleys
from gmat.axes import components
from gmat.leaves import NARROW
from gmat.mixture import Mixture, monomials
from gmat.records import Candidate, Cycle
from gmat.rows import Rows, distinct, positions
from gmat.run import Run

MOST_ROWS = 30_000  # the neighbour search is quadratic, so callers pass a sample of at most this many
LEAVES = 200
AXES = 6
FEW = 25  # rows per dimension, below which the leaves share a covariance
SMALLEST = 10  # rows in a leaf
BLUR = 0.23  # of the neighbour encoding, which clumps at every scale: smaller clumps than this aren't kinds
SHARP = 10_000  # rows, beyond which it clumps more sharply and needs more blur


def nmi(rows: Rows, groups: Tensor) -> float | None:
    """Normalised mutual information with the labels, over the rows that have one, if they are enough."""
    known = rows.label >= 0
    if known.sum() < SMALLEST:
        return None
    return float(normalized_mutual_info_score(rows.label[known].cpu().numpy(), groups[known].cpu().numpy()))


def latent(rows: Rows, run: Run, *, plain: bool) -> tuple[Tensor, Tensor]:
    """The rows in the narrow space that leaves grow in: as they are, and blurred."""
    x = rows.x
    if rows.dither.any():
        x = x + rows.dither * run.normal(*x.shape, like=x)
    if plain:
        z = components(x, NARROW if x.shape[1] <= NARROW else NARROW // 2, run)
        return z, z
    encoded = neighbours.encode(x, run)
    blur = BLUR * max(1, len(x) / SHARP) ** 0.25 / run.settings.granularity**0.5
    blurred = encoded + blur * run.normal(*encoded.shape, like=encoded)
    clean, blurred = components(torch.cat([encoded, blurred]), NARROW, run).chunk(2)
    return clean, blurred


def _rejoin(
    numbers: Tensor, merges: list[Candidate], leaf: Tensor, z: Tensor, run: Run, *, wide: bool
) -> tuple[Tensor, list[Candidate]]:
    """Join groups that only weak valleys part, where one Gaussian fits them as well.

    Chance gaps can cut a kind into three or more slices, no two of which look like a whole. So chains of weak
    valleys are tried as well as pairs. The neighbour encoding deepens such gaps, so `wide` rows are judged as
    they were before it, in the slices' own few principal axes.
    """
    parted = [merge for merge in merges if not merge.accepted and merge.strength < 2 * valleys.PLAIN]
    linked = np.zeros((int(numbers.max()) + 1,) * 2, bool)
    for merge in parted:
        linked[tuple(numbers[merge.of].tolist())] |= merge.strength < valleys.PLAIN
    chains = torch.from_numpy(connected_components(linked, directed=False)[1]).to(numbers.device)
    pairs = {tuple(numbers[merge.of].unique().tolist()) for merge in parted}
    groups, root, candidates = numbers[leaf], torch.arange(len(linked), device=numbers.device), []
    for tried in [*map(numbers.new_tensor, sorted(pairs)), *positions(chains).values()]:
        if len(root[tried].unique()) < 2:
            continue
        # With all that they were joined to already, or one stray clump would tie two kinds together.
        members = torch.isin(root, root[tried]).nonzero()[:, 0]
        inside = torch.isin(groups, members)
        lifted = monomials(components(z[inside], AXES, run) if wide else z[inside])
        sums = torch.stack([lifted[groups[inside] == member].sum(0) for member in members])
        many, one = (Mixture.matching(s).attend(lifted)[1] for s in (sums, sums.sum(0)[None]))
        gain, cost = (many - one).sum().item(), (len(members) - 1) * (lifted.shape[1] if wide else 5)
        if gain < cost:
            root[members] = members[0].item()
            reason = f"as slices of one Gaussian they gain {gain:.0f} nats and cost {cost}"
            candidates.append(
                Candidate(action="merge", of=members.tolist(), strength=gain, accepted=True, reason=reason)
            )
    return root[numbers], candidates


def discover(rows: Rows, run: Run, *, most: int, plain: bool = False) -> Tensor:
    """Each row's kind, numbered from 0. `plain` skips the neighbour encoding."""
    if len(rows) < 2 * SMALLEST or most < 2 or (rows.x == rows.x[0]).all():
        return torch.zeros(len(rows), dtype=torch.long, device=run.device)
    encoder = run.settings.encoder
    if plain or encoder == "identity" or (encoder == "auto" and rows.x.shape[1] <= NARROW):
        return _discover(rows, run, most, plain=True)
    # Copies of a row would be each other's only neighbours.
    first, twin = distinct(rows.x, run)
    if len(first) < 2 * SMALLEST:
        return _discover(rows, run, most, plain=True)
    return _discover(rows[first], run, most, plain=False)[twin]


def _discover(rows: Rows, run: Run, most: int, *, plain: bool) -> Tensor:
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
        budget = min(3 * budget, 2 * most)
    kinds = torch.from_numpy(numbers).to(run.device)
    if run.settings.granularity <= 1:
        kinds, rejoined = _rejoin(
            kinds, candidates, grown.weights.argmax(1), z if plain else rows.x, run, wide=not plain
        )
        candidates += rejoined
    leaf = grown.mixture.attend(monomials(z))[0].argmax(1)
    groups = kinds[leaf].unique(return_inverse=True)[1]
    if few:
        start = torch.nn.functional.one_hot(groups).double()
        groups = growth.train_tied(start, z).weights.argmax(1).unique(return_inverse=True)[1]
    count = int(groups.max()) + 1
    run.tick(
        1, Cycle(stage="merge", count=count, loss=grown.loss, nmi=nmi(rows, groups), candidates=candidates)
    )
    return groups

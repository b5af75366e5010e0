"""The cycle that grows leaves from one: train, morph, score, split."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from gmat.mixture.gaussians import Mixture, sufficient_statistics
from gmat.records import Candidate
from gmat.run import Run

DISPLACEMENT = 0.9  # how far children start from their parent's mean, in its standard deviations
CHILD_STEPS = 5
TRAIN_STEPS = 6
TIED_STEPS = 15
TOLERANCE = 5e-3  # nats per row
TILE = 64
FLAT = 3  # standard errors of the kurtosis

# Told of each cycle: its candidates, the loss after it, and each row's leaf.
Observer = Callable[[list[Candidate], float, Tensor], None]


@dataclass(frozen=True)
class Fit:
    mixture: Mixture
    weights: Tensor  # rows x leaves
    loss: float  # mean negative log-likelihood


def fit_em(mixture: Mixture, lifted: Tensor, run: Run) -> Fit:
    """EM: alternate attention with the KL term's exact minimum, until the loss stops falling."""
    weights, likelihood = mixture.e_step(lifted)
    for _ in range(TRAIN_STEPS):
        sums = weights.T @ lifted
        mixture = Mixture.m_step(sums[sums[:, 0] >= min(2, len(lifted) / 2)])
        before = likelihood.mean()
        weights, likelihood = mixture.e_step(lifted, weights)
        run.tick()
        if abs(likelihood.mean() - before) < TOLERANCE:
            break
    return Fit(mixture, weights, -likelihood.mean().item())


def fit_tied_em(weights: Tensor, z: Tensor) -> Fit:
    """Leaves that share one covariance, from these weights. Few rows can't support one each."""
    lifted = sufficient_statistics(z)
    for _ in range(TIED_STEPS):
        sums = weights.T @ lifted
        mixture = Mixture.m_step(sums[sums[:, 0] >= 2]).tied()
        weights, likelihood = mixture.e_step(lifted)
    return Fit(mixture, weights, -likelihood.mean().item())


@dataclass(frozen=True)
class Tiles:
    """Rows sorted into equal tiles of one leaf each, so that work on every leaf is one batched product."""

    lifted: Tensor  # tiles x TILE x statistics. Rows that only fill a tile are 0, their count too
    leaf: Tensor
    count: int

    @classmethod
    def of(cls, lifted: Tensor, leaf: Tensor, count: int) -> Self:
        sizes = leaf.bincount(minlength=count)
        tiles, order = (sizes + TILE - 1) // TILE, leaf.argsort(stable=True)
        filler = TILE * tiles - sizes
        place = torch.empty_like(leaf)
        place[order] = torch.arange(len(leaf), device=leaf.device) + (filler.cumsum(0) - filler)[leaf[order]]
        padded = lifted.new_zeros(TILE * int(tiles.sum()), lifted.shape[1]).index_copy_(0, place, lifted)
        return cls(padded.view(-1, TILE, lifted.shape[1]), torch.repeat_interleave(tiles), count)

    def per_leaf(self, values: Tensor) -> Tensor:
        return values.new_zeros(self.count, *values.shape[1:]).index_add_(0, self.leaf, values)

    def logits(self, coefficients: Tensor) -> Tensor:
        """Tiles x ways x TILE, from coefficients that have the same number of ways for each leaf in turn."""
        return coefficients.view(self.count, -1, coefficients.shape[1])[self.leaf] @ self.lifted.mT


def split_directions(mixture: Mixture, tiles: Tiles) -> Tensor:
    """Ways to part each leaf's children, each one standard deviation long: leaves x ways x width.

    The principal axis; the splitting matrix's lowest eigenvector, along which the rows are flattest
    (Liu, Wu and Wang 2019); and the direction of skew, which points at a small cluster beside a large one.
    """
    values, vectors = torch.linalg.eigh(mixture.covariance)
    roots, whitening = vectors * values.sqrt()[:, None, :], vectors / values.sqrt()[:, None, :]
    real, z = tiles.lifted[:, :, :1], tiles.lifted[:, :, 1 : 1 + values.shape[1]]
    white = real * (z - mixture.mean[tiles.leaf, None]) @ whitening[tiles.leaf]
    weighted = white * white.square().sum(2, keepdim=True)
    flattest = torch.linalg.eigh(tiles.per_leaf(weighted.mT @ white)).eigenvectors[:, :, 0]
    skewed = torch.nn.functional.normalize(tiles.per_leaf(weighted.sum(1)), dim=1)
    return torch.cat([roots[:, :, -1:], roots @ torch.stack([flattest, skewed], dim=2)], dim=2).mT


def score_splits(lifted: Tensor, leaf: Tensor, count: int) -> tuple[Tensor, Mixture, Mixture]:
    """Each leaf's split strength (the nats that two trained children gain on its rows), and the children."""
    tiles = Tiles.of(lifted, leaf, count)
    sums = tiles.per_leaf(tiles.lifted.sum(1))
    parents = Mixture.m_step(sums)
    directions = split_directions(parents, tiles)
    ways, numbers = directions.shape[1], torch.arange(count, device=leaf.device)
    parent = numbers.repeat_interleave(ways)
    first, second = parents[parent].morph(DISPLACEMENT * directions.flatten(0, 1))
    for _ in range(CHILD_STEPS):
        odds = tiles.logits(first.coefficients() - second.coefficients())
        share = tiles.per_leaf(odds.clamp(-20, 20).sigmoid() @ tiles.lifted).flatten(0, 1)
        first, second = Mixture.m_step(share), Mixture.m_step(sums[parent] - share)
    before, one, other = (tiles.logits(part.coefficients()) for part in (parents, first, second))
    gain = tiles.per_leaf((torch.logaddexp(one, other) - before) @ tiles.lifted[:, :, :1])[:, :, 0]
    strength, best = gain.where(torch.minimum(first.mass, second.mass).view_as(gain) >= 3, 0).max(1)
    return strength, first[ways * numbers + best], second[ways * numbers + best]


def grow(
    z: Tensor, run: Run, *, most: int, smallest: int, trials: int, observe: Observer | None = None
) -> Fit:
    """Up to `most` leaves, on rows in their principal axes. One of under `2 * smallest` is never split.

    A split needs evidence: its strength must pay for its parameters (BIC). A ring or a grid of clusters can
    look like one Gaussian until it is cut twice, so `trials` times the leaves are split without any.
    After those, if there were any, the flat leaves still are.
    """
    lifted = sufficient_statistics(z)
    grown = fit_em(Mixture.m_step(lifted.sum(0, keepdim=True)), lifted, run)
    stalled, exploring = False, trials > 0
    for _ in range(4 * math.ceil(math.log2(most + 1))):
        mixture, leaf = grown.mixture, grown.weights.argmax(1)
        count = len(mixture)
        run.tick(math.log(count) / math.log(most + 1))
        if count >= most or mixture.mass.max() < 2 * smallest:
            break
        gain, first, second = score_splits(lifted, leaf, count)
        strength = gain / len(z)
        cost = lifted.shape[1] * mixture.mass.clamp_min(2).log() / 2
        big = mixture.mass >= 2 * smallest
        able = big & (gain != 0) & (strength.clamp_min(0) >= run.settings.split_threshold)
        evident = able & (gain > cost)
        on_trial = exploring and (stalled or not evident.any())
        wanted = evident & (not stalled)
        if on_trial:
            wanted, trials = able if trials > 0 else able & _is_flat(mixture, z, leaf), trials - 1
        # The strongest go first, a few at a time as the budget runs out.
        room = min(most - count, max((most - count + 1) // 2, most // 8))
        order = gain.where(wanted, -math.inf).argsort(descending=True)
        accepted = wanted & (order.argsort() < room)
        if accepted.any():
            before = grown.loss
            grown = fit_em(mixture[~accepted] + first[accepted] + second[accepted], lifted, run)
            # A leaf's own rows flatter its split, since their edge is cut off. All the rows must agree.
            stalled = not on_trial and (before - grown.loss) * len(z) < cost[accepted].sum().item()
        if observe is not None:
            facts = zip(*(t.tolist() for t in (strength, gain, cost, big, wanted, accepted)), strict=True)
            candidates = [_candidate(k, *fact) for k, fact in enumerate(facts)]
            observe(candidates, grown.loss, grown.weights.argmax(1))
        if not accepted.any():
            break
    return grown


def _is_flat(mixture: Mixture, z: Tensor, leaf: Tensor) -> Tensor:
    """Whether a leaf's rows are flatter than a Gaussian along its principal axis, as a row of clusters is."""
    axis = torch.linalg.eigh(mixture.covariance).eigenvectors[:, :, -1]
    square = torch.linalg.vecdot(z - mixture.mean[leaf], axis[leaf]).square()
    rows, second, fourth = (torch.zeros_like(mixture.mass).index_add_(0, leaf, square**k) for k in range(3))
    return (3 - rows * fourth / second.square()) * (rows / 24).sqrt() > FLAT


def _candidate(
    leaf: int, strength: float, gain: float, cost: float, big: bool, wanted: bool, accepted: bool
) -> Candidate:
    reason = f"gains {gain:.0f} nats and costs {cost:.0f}"
    if not big:
        reason = "too few rows"
    elif accepted and gain <= cost:
        reason += "; split on trial"
    elif wanted and not accepted:
        reason += "; stronger splits came first"
    elif gain > cost and not wanted:
        reason += "; weaker than split_threshold"
    return Candidate(action="split", of=[leaf], strength=strength, accepted=accepted, reason=reason)

"""The cycle that grows leaves from one: train, morph, score, split."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from gmat.mixture import Mixture, monomials
from gmat.records import Candidate
from gmat.run import Run

DISPLACEMENT = 0.9  # how far children start from their parent's mean, in its standard deviations
CHILD_STEPS = 5
TRAIN_STEPS = 6
TIED_STEPS = 15
TOLERANCE = 5e-3  # nats per row

# Told of each cycle: its candidates, the loss after it, and each row's leaf.
Observer = Callable[[list[Candidate], float, Tensor], None]


@dataclass(frozen=True)
class Grown:
    mixture: Mixture
    weights: Tensor  # rows x leaves
    loss: float  # mean negative log-likelihood


def train(mixture: Mixture, lifted: Tensor, run: Run) -> Grown:
    """Alternate attention with the KL term's exact minimum, until the loss stops falling."""
    weights, likelihood = mixture.attend(lifted)
    for _ in range(TRAIN_STEPS):
        sums = weights.T @ lifted
        mixture = Mixture.matching(sums[sums[:, 0] >= min(2, len(lifted) / 2)])
        before = likelihood.mean()
        weights, likelihood = mixture.attend(lifted)
        run.tick()
        if abs(likelihood.mean() - before) < TOLERANCE:
            break
    return Grown(mixture, weights, -likelihood.mean().item())


def train_tied(weights: Tensor, z: Tensor) -> Grown:
    """Leaves that share one covariance, from these weights. Few rows can't support one each."""
    lifted = monomials(z)
    for _ in range(TIED_STEPS):
        sums = weights.T @ lifted
        mixture = Mixture.matching(sums[sums[:, 0] >= 2]).tied()
        weights, likelihood = mixture.attend(lifted)
    return Grown(mixture, weights, -likelihood.mean().item())


def split_directions(mixture: Mixture, z: Tensor, leaf: Tensor) -> list[Tensor]:
    """Ways to part each leaf's children, each one standard deviation long.

    The principal axis; the splitting matrix's lowest eigenvector, along which the rows are flattest
    (Liu, Wu and Wang 2019); and the direction of skew, which points at a small kind beside a large one.
    """
    values, vectors = torch.linalg.eigh(mixture.covariance)
    roots = vectors * values.sqrt()[:, None, :]
    flat, skew = [], []
    for k, rows in enumerate(z[leaf.argsort()].split(leaf.bincount(minlength=len(mixture)).tolist())):
        white = (rows - mixture.mean[k]) @ vectors[k] / values[k].sqrt()
        weighted = white * white.square().sum(1, keepdim=True)
        flat.append(weighted.T @ white)
        skew.append(weighted.sum(0))
    flattest = torch.linalg.eigh(torch.stack(flat)).eigenvectors[:, :, 0]
    skewed = torch.nn.functional.normalize(torch.stack(skew), dim=1)
    return [roots[:, :, -1], *((roots @ way[:, :, None])[:, :, 0] for way in (flattest, skewed))]


def score_splits(
    mixture: Mixture, z: Tensor, lifted: Tensor, leaf: Tensor
) -> tuple[Tensor, Mixture, Mixture]:
    """Each leaf's split strength (the nats that two trained children gain on its rows), and the children."""
    count = len(mixture)

    def per_leaf(values: Tensor) -> Tensor:
        return values.new_zeros(count, *values.shape[1:]).index_add_(0, leaf, values)

    def logit(of: Mixture) -> Tensor:
        return torch.linalg.vecdot(lifted, of.coefficients()[leaf])

    sums = per_leaf(lifted)
    parents = Mixture.matching(sums)
    before = logit(parents)
    gains, firsts, seconds = [], [], []
    for direction in split_directions(parents, z, leaf):
        first, second = parents.morph(DISPLACEMENT * direction)
        for _ in range(CHILD_STEPS):
            odds = torch.linalg.vecdot(lifted, (first.coefficients() - second.coefficients())[leaf])
            share = per_leaf(lifted * odds.clamp(-20, 20).sigmoid()[:, None])
            first, second = Mixture.matching(share), Mixture.matching(sums - share)
        gain = per_leaf(torch.logaddexp(logit(first), logit(second)) - before)
        gains.append(gain.where(torch.minimum(first.mass, second.mass) >= 3, 0))
        firsts.append(first)
        seconds.append(second)
    strength, best = torch.stack(gains).max(0)
    pick = best * count + torch.arange(count, device=best.device)
    return strength, sum(firsts[1:], firsts[0])[pick], sum(seconds[1:], seconds[0])[pick]


def grow(
    z: Tensor, run: Run, *, most: int, smallest: int, trials: int, observe: Observer | None = None
) -> Grown:
    """Up to `most` leaves, on rows in their principal axes. One of under `2 * smallest` is never split.

    A split needs evidence: its strength must pay for its parameters (BIC). A ring or a grid of kinds can
    look like one Gaussian until it is cut twice, so `trials` times the leaves are split without any.
    """
    z = z.double()
    lifted = monomials(z)
    grown = train(Mixture.matching(lifted.sum(0, keepdim=True)), lifted, run)
    stalled = False
    for _ in range(4 * math.ceil(math.log2(most + 1))):
        mixture, leaf = grown.mixture, grown.weights.argmax(1)
        count = len(mixture)
        run.tick(math.log(count) / math.log(most + 1))
        if count >= most or mixture.mass.max() < 2 * smallest:
            break
        gain, first, second = score_splits(mixture, z, lifted, leaf)
        strength = gain / len(z)
        cost = lifted.shape[1] * mixture.mass.clamp_min(2).log() / 2
        big = mixture.mass >= 2 * smallest
        able = big & (gain != 0) & (strength.clamp_min(0) >= run.settings.split_threshold)
        evident = able & (gain > cost)
        on_trial = trials > 0 and (stalled or not evident.any())
        trials -= on_trial
        wanted = able if on_trial else evident & (not stalled)
        # The strongest go first, a few at a time as the budget runs out.
        room = min(most - count, max((most - count + 1) // 2, most // 8))
        order = gain.where(wanted, -math.inf).argsort(descending=True)
        accepted = wanted & (order.argsort() < room)
        if accepted.any():
            before = grown.loss
            grown = train(mixture[~accepted] + first[accepted] + second[accepted], lifted, run)
            # A leaf's own rows flatter its split, since their edge is cut off. All the rows must agree.
            stalled = not on_trial and (before - grown.loss) * len(z) < cost[accepted].sum().item()
        if observe is not None:
            facts = zip(*(t.tolist() for t in (strength, gain, cost, big, wanted, accepted)), strict=True)
            candidates = [_candidate(k, *fact) for k, fact in enumerate(facts)]
            observe(candidates, grown.loss, grown.weights.argmax(1))
        if not accepted.any():
            break
    return grown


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

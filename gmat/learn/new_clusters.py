"""Tells a new cluster from known clusters, their drift, and scattered outliers.

A new cluster is a group, not an outlier: beside a known one, few of its samples are flagged one by one. So
the whole batch is grouped, and each group's leaf competes with the old leaves for the group's rows.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from gmat.learn import separation
from gmat.learn.discovery import MOST_ROWS, discover
from gmat.learn.rows import Rows, positions
from gmat.learn.separation import SMALLEST
from gmat.mixture.attention import Attention, Placement
from gmat.mixture.calibration import Calibration
from gmat.mixture.leaves import Leaf, rank_for, replay
from gmat.mixture.state import State
from gmat.records import Candidate, Cycle
from gmat.run import Run

STRANGE = 0.8  # a new cluster's median sample is further out than this share of familiar ones
SCATTERED = 16  # times a known leaf's variance: a narrow group this diffuse is noise
SHAPELESS = 0.85  # a wide group is noise if its axes leave this much of what random axes would
OWN_SCALE = 200  # held-out distances, for a prototype to be a yardstick of its own
JUDGED_ROWS = 3000
FOLDS = 4


@dataclass(frozen=True)
class Group:
    rows: Tensor
    extends: int | None = None  # the old prototype that they are a new part of, if they aren't a new cluster


@dataclass(frozen=True)
class Verdict:
    group: Group | None
    strength: float
    reason: str


def find_new_clusters(known: State, rows: Rows, placed: Placement, run: Run) -> list[Group]:
    """The groups that need new leaves, most convincing first."""
    strangeness = _strangeness(known.calibration, placed)
    room = run.settings.max_prototypes - len(known.families)
    if (strangeness > STRANGE).sum() < SMALLEST:
        return []
    # Every flagged row is looked at, however large the batch, as long as they are a minority.
    flagged = (strangeness > 0.99) & ((strangeness > 0.99).sum() < MOST_ROWS / 2)
    sample = (run.uniform(len(rows)) - flagged.float()).argsort()[:MOST_ROWS]
    with run.part(0, 0.8):
        groups = discover(rows[sample], run, most=run.settings.max_prototypes)
    verdicts, old = {}, known.attention
    if known.noise_rule == "shared":
        old = Attention.over(known.leaves, _shared_noise(known).expand(len(known.leaves), -1))
    with run.part(0.8, 1, "looking for new kinds"):
        for number, at in positions(groups).items():
            verdicts[number] = _judge(known, old, rows, sample[at], placed, strangeness, run)
            run.tick(len(verdicts) / (int(groups.max()) + 1))
    ranked = sorted(verdicts.items(), key=lambda item: -item[1].strength)
    found, candidates = [], []
    for number, verdict in ranked:
        new = verdict.group is not None and verdict.group.extends is None
        if verdict.group is not None and (room > 0 or not new):
            found.append(verdict.group)
        reason = verdict.reason + ("; there would be too many prototypes" if new and room < 1 else "")
        accepted = new and room > 0
        candidates.append(
            Candidate(action="add", of=[number], strength=verdict.strength, accepted=accepted, reason=reason)
        )
        room -= accepted
    count, loss = run.settings.max_prototypes - room, placed.distance.square().mean().item() / 2
    run.tick(1, Cycle(stage="new_kinds", count=count, loss=loss, candidates=candidates))
    return found


def _strangeness(calibration: Calibration, placed: Placement) -> Tensor:
    """The share of familiar samples that lie nearer: of all, or of the row's own prototype if that is more.

    A cluster beside a tight prototype is strange to it, while no further out than a loose one's samples.
    """
    distance, prototype = placed.distance.cpu().numpy(), placed.prototype.cpu().numpy()
    share = calibration.percentile(distance)
    for owner in np.flatnonzero(np.bincount(calibration.owner) >= OWN_SCALE):
        own, mine = calibration.owner == owner, prototype == owner
        alone = Calibration(calibration.distance[own], calibration.weight[own], calibration.owner[own])
        share[mine] = np.maximum(share[mine], alone.percentile(distance[mine]))
    return torch.tensor(share, device=placed.distance.device)


def _judge(
    known: State,
    old: Attention,
    rows: Rows,
    group: Tensor,
    placed: Placement,
    strangeness: Tensor,
    run: Run,
) -> Verdict:
    if (strangeness[group] > STRANGE).sum() < max(SMALLEST, len(group) / 4):
        return Verdict(None, 0, f"{len(group)} rows, too few of them strange")
    gain, distance = _compete(known, old, rows.x[group], strangeness[group] > 0.5, run)
    members = group[gain > 0]
    if len(members) < max(SMALLEST, len(group) / 4):
        return Verdict(None, 0, f"{len(group)} rows, which the known prototypes explain as well")
    strength = gain[gain > 0].sum().item() / len(rows)
    x, far = rows.x[members], placed.distance[members].median().item() > known.calibration.outlying
    # Rows picked for being strange prove nothing by being so, unless they are past any known cluster's tail.
    fair = members[rows.fair[members]]
    if not far and (len(fair) < SMALLEST or strangeness[fair].median() < STRANGE):
        return Verdict(None, strength, f"{len(members)} rows, not stranger than a known kind's tail")
    if _scattered(known, x, distance[gain > 0]):
        return Verdict(None, strength, f"{len(members)} scattered outliers")
    neighbour = int(placed.prototype[members].mode().values)
    # The group's other rows stand with the neighbour, or leaving them out would dig the valley.
    others = group[(gain <= 0) & (placed.prototype[group] == neighbour)]
    found = _valley_to(known, neighbour, x, rows.x[others], run)
    reason = f"{len(members)} rows beside prototype {neighbour}; {found}"
    if found.parts(run.settings.granularity):
        return Verdict(Group(members), strength, reason)
    # Without a valley they are the neighbour's: its drift if they are near, and a new part of it if not.
    return Verdict(Group(members, neighbour) if far else None, strength, reason)


def _log_density(attention: Attention, x: Tensor) -> Tensor:
    return (-(attention.squared_mahalanobis(x) + attention.woodbury[1]) / 2 + attention.priors[1]).amax(1)


def _compete(known: State, leaves: Attention, x: Tensor, members: Tensor, run: Run) -> tuple[Tensor, Tensor]:
    """Per row, by a leaf of the other members: the nats gained over the old `leaves`, and the distance."""
    shared, old = known.noise_rule == "shared", _log_density(leaves, x)
    fold = run.subset(len(x), len(x)) % FOLDS
    gain, distance = torch.zeros_like(old), torch.zeros_like(old)
    for _ in range(2):
        for k in range(FOLDS):
            fitted, judged = x[members & (fold != k)][:JUDGED_ROWS], fold == k
            if len(fitted) < 2:
                return torch.zeros_like(old), distance
            leaf = Leaf.empty(-1, x).absorb(fitted, run)
            rival = Attention.over([leaf], leaves.noise[:1] if shared else known.noise([leaf]))
            gain[judged] = _log_density(rival, x[judged]) - old[judged]
            distance[judged] = rival.place(x[judged]).distance.double()
        members = gain > 0
    return gain, distance


def _shared_noise(known: State) -> Tensor:
    """Without the tight level of features that never varied, which a new cluster may well use."""
    return known.attention.noise.max().expand(1, known.space.width)


def _scattered(known: State, x: Tensor, distance: Tensor) -> bool:
    """Whether the rows are far more diffuse than a known cluster. `distance` is to their leaf, held out."""
    centre, variance = x.mean(0), x.var(0).sum()
    if known.noise_rule == "shared":
        # A broad cluster still has axes of its own, which account for much of it. Noise has none.
        unexplained = distance.square().mean() * _shared_noise(known)[0, 0] / variance.clamp_min(1e-12)
        by_chance = 1 - rank_for(x.shape[1]) / x.shape[1]
        return bool(
            distance.median() > known.calibration.threshold(0.01) and unexplained > SHAPELESS * by_chance
        )
    attention = known.attention
    widths = torch.stack([leaf.variance.sum() for leaf in known.leaves]) + attention.noise.sum(1)
    usual = (widths * attention.mass).sum() / attention.mass.sum()
    return bool(
        variance > SCATTERED * usual and (attention.mean - centre).square().sum(1).min() < 4 * variance
    )


def _valley_to(known: State, prototype: int, x: Tensor, others: Tensor, run: Run) -> separation.Valley:
    """The valley between the rows and replay of a prototype. Drift leaves none."""
    share = min(1, JUDGED_ROWS / len(x))
    x, others = (part[run.subset(len(part), round(share * len(part)))] for part in (x, others))
    family = known.families[prototype]
    generated = torch.cat([replay(family, max(len(x), 100), run)[0], others])
    if known.noise_rule != "shared":
        dither = torch.tensor(known.space.dither).to(x)
        a, b = ((part + dither * run.normal(*part.shape, like=x)).cpu().numpy() for part in (generated, x))
        return separation.valley(a, b)
    return separation.cross_fitted_valley(generated, x, _shared_noise(known)[0], run)

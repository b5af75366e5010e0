"""Tells a new kind from known kinds, their drift, and scattered outliers.

A new kind is a group, not an outlier: beside a known kind, few of its samples are flagged one by one. So the
whole batch is grouped, and each group's leaf competes with the old leaves for the group's rows.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from gmat import valleys
from gmat.attention import Attention, Placement
from gmat.discovery import MOST_ROWS, SMALLEST, discover
from gmat.knowledge import Knowledge
from gmat.leaves import Leaf, replay
from gmat.records import Candidate, Cycle
from gmat.rows import Rows, positions
from gmat.run import Run

STRANGE = 0.8  # a new kind's median sample is further out than this share of familiar ones
SCATTERED = 16  # times the widest known prototype's variance: a group this diffuse is noise
JUDGED_ROWS = 3000
FOLDS = 4


@dataclass(frozen=True)
class Verdict:
    members: Tensor | None
    strength: float
    reason: str


def find_new_kinds(known: Knowledge, rows: Rows, placed: Placement, run: Run) -> list[Tensor]:
    """The rows of each new kind, most convincing first."""
    strangeness = torch.tensor(known.calibration.percentile(placed.distance.cpu().numpy()), device=run.device)
    room = run.settings.max_prototypes - len(known.families)
    if (strangeness > STRANGE).sum() < SMALLEST or room < 1:
        return []
    # Every flagged row is looked at, however large the batch, as long as they are a minority.
    flagged = (strangeness > 0.99) & ((strangeness > 0.99).sum() < MOST_ROWS / 2)
    sample = (run.uniform(len(rows)) - flagged.float()).argsort()[:MOST_ROWS]
    with run.part(0, 0.8):
        groups = discover(rows[sample], run, most=run.settings.max_prototypes)
    verdicts = {}
    with run.part(0.8, 1, "looking for new kinds"):
        for number, at in positions(groups).items():
            verdicts[number] = _judge(known, rows, sample[at], placed, strangeness, run)
            run.tick(len(verdicts) / (int(groups.max()) + 1))
    ranked = sorted(verdicts.items(), key=lambda item: -item[1].strength)
    found = {number: verdict.members for number, verdict in ranked if verdict.members is not None}
    found = dict(list(found.items())[:room])
    candidates = [
        Candidate(action="add", of=[number], strength=v.strength, accepted=number in found, reason=v.reason)
        for number, v in ranked
    ]
    count, loss = len(known.families) + len(found), placed.distance.square().mean().item() / 2
    run.tick(1, Cycle(stage="new_kinds", count=count, loss=loss, candidates=candidates))
    return list(found.values())


def _judge(
    known: Knowledge, rows: Rows, group: Tensor, placed: Placement, strangeness: Tensor, run: Run
) -> Verdict:
    if (strangeness[group] > STRANGE).sum() < max(SMALLEST, len(group) / 4):
        return Verdict(None, 0, f"{len(group)} rows, too few of them strange")
    gain = _compete(known, rows.x[group], strangeness[group] > 0.5, run)
    members = group[gain > 0]
    if len(members) < max(SMALLEST, len(group) / 4):
        return Verdict(None, 0, f"{len(group)} rows, which the known prototypes explain as well")
    strength = gain[gain > 0].sum().item() / len(rows)
    x, far = rows.x[members], placed.distance[members].median().item() > known.calibration.outlying
    # Rows picked for being strange prove nothing by being so, unless they are past any known kind's tail.
    fair = members[rows.fair[members]]
    if not far and (len(fair) < SMALLEST or strangeness[fair].median() < STRANGE):
        return Verdict(None, strength, f"{len(members)} rows, not stranger than a known kind's tail")
    if _scattered(known, x):
        return Verdict(None, strength, f"{len(members)} scattered outliers")
    neighbour = int(placed.prototype[members].mode().values)
    found = _valley_to(known, neighbour, x, run)
    reason = f"{len(members)} rows beside prototype {neighbour}; {found}"
    return Verdict(members if found.parts(run.settings.granularity) else None, strength, reason)


def _log_density(attention: Attention, x: Tensor) -> Tensor:
    return (-(attention.squared_mahalanobis(x) + attention.woodbury[1]) / 2 + attention.priors[1]).amax(1)


def _compete(known: Knowledge, x: Tensor, members: Tensor, run: Run) -> Tensor:
    """The nats by which a leaf of the other members explains each row better than the old leaves do."""
    old = _log_density(known.attention, x)
    fold = run.subset(len(x), len(x)) % FOLDS
    gain = torch.zeros_like(old)
    for _ in range(2):
        for k in range(FOLDS):
            fitted = x[members & (fold != k)][:JUDGED_ROWS]
            if len(fitted) < 2:
                return torch.zeros_like(old)
            leaf = Leaf.empty(-1, x).absorb(fitted, run)
            noise = known.attention.noise[:1] if known.noise_rule == "shared" else known.noise([leaf])
            gain[fold == k] = _log_density(Attention.over([leaf], noise), x[fold == k]) - old[fold == k]
        members = gain > 0
    return gain


def _scattered(known: Knowledge, x: Tensor) -> bool:
    """Whether the rows are far more diffuse than any known kind, and reach around one."""
    centre, variance = x.mean(0), x.var(0).sum()
    attention = known.attention
    widths = torch.stack([leaf.variance.sum() for leaf in known.leaves]) + attention.noise.sum(1) / 4
    usual = (widths * attention.mass).sum() / attention.mass.sum()
    return bool(
        variance > SCATTERED * usual and (attention.mean - centre).square().sum(1).min() < 4 * variance
    )


def _valley_to(known: Knowledge, prototype: int, x: Tensor, run: Run) -> valleys.Valley:
    """The valley between the rows and replay of a prototype. Drift leaves none."""
    x = x[run.subset(len(x), JUDGED_ROWS)]
    family = known.families[prototype]
    generated = replay(family, max(len(x), 100), run)[0]
    if known.noise_rule != "shared":
        generated = generated + rows_dither(known, generated, run)
        return valleys.valley(generated.cpu().numpy(), (x + rows_dither(known, x, run)).cpu().numpy())
    # Among this many features some line parts any two sets, so each half is projected on the other's line.
    whole = Attention.over(
        [Leaf.empty(-1, x).absorb(torch.cat([generated - generated.mean(0), x - x.mean(0)]), run)],
        known.attention.noise[:1],
    )
    projection, noise = whole.woodbury[0][0], whole.noise[0]
    sides: list[list[Tensor]] = [[], []]
    for half in (0, 1):
        centre = generated[half::2].mean(0)
        gap = x[half::2].mean(0) - centre
        line = gap / noise - projection.T @ (projection @ gap)
        for side, part in zip(sides, (generated, x), strict=True):
            side.append((part[1 - half :: 2] - centre) @ line / (gap @ line).clamp_min(1e-12))
    a, b = (torch.cat(side).cpu().numpy().astype(np.float64) for side in sides)
    return valleys.valley_on_line(a, b)


def rows_dither(known: Knowledge, x: Tensor, run: Run) -> Tensor:
    return torch.tensor(known.space.dither).to(x) * run.normal(*x.shape, like=x)

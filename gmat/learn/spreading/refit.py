"""Leaves that agree with the labels: where one holds rows of several, each label gets a leaf of its own."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from gmat.learn import patches
from gmat.learn.plans import Plan, fit_and_calibrate, smallest_leaf
from gmat.learn.rows import Rows, positions
from gmat.learn.spreading.belief import Belief
from gmat.learn.spreading.remainder import per_family
from gmat.learn.spreading.survey import Survey
from gmat.mixture.leaves import Leaf
from gmat.mixture.state import State
from gmat.run import Run

FEWEST = 3  # rows that earn a leaf with no given label among them
SETTLED = 0.03  # a leaf that gains and loses less than this share of its rows keeps its shape


@dataclass(frozen=True)
class WeightedPlan(Plan):
    weight: float

    def leaf(self, rows: Rows, run: Run, without: Tensor | None = None) -> Leaf:
        index = self.rows if without is None else self.rows[~without[self.rows]]
        return self.base.absorb(rows.x[index], run, weight=self.weight)


def reshape(belief: Belief, run: Run) -> State:
    """Every prototype keeps its id and its support."""
    survey, known = belief.survey, belief.survey.known
    # Unlabelled outliers were never learned.
    weight = survey.weight.where(survey.given | ~survey.strange, 0)
    cell, parent = survey.leaf, torch.arange(len(known.leaves))
    if not known.trained_noise:  # trained leaves aren't their rows' moments, so they only take labels
        cell, parent = _cells(belief, weight)
    plans = [_plan(survey, cell, k, int(old), weight, run) for k, old in enumerate(parent)]
    alive = torch.tensor([plan.base.mass > 0 or len(plan.rows) > 0 for plan in plans])
    plans = [plan for plan, lives in zip(plans, alive, strict=True) if lives]
    after = replace(known, leaves=tuple(plan.base for plan in plans))
    if any(len(plan.rows) for plan in plans):
        after = fit_and_calibrate(_recalibrating(known, plans), plans, survey.pool.rows, run).state

    family = survey.remainder.family[parent[alive]]
    mass = torch.tensor([leaf.mass for leaf in after.leaves], dtype=torch.float64)
    support = mass.new_tensor([sum(leaf.mass for leaf in leaves) for leaves in known.families.values()])
    mass *= support[family] / per_family(mass, family)
    told, inferred = _counts(belief, cell, parent, weight, alive, mass)
    names = survey.remainder.names
    leaves = (
        replace(leaf, mass=m, labels=_named(a + b, names), inferred=_named(b, names))
        for leaf, m, a, b in zip(after.leaves, mass.tolist(), told, inferred, strict=True)
    )
    return replace(after, leaves=tuple(leaves))


def _cells(belief: Belief, weight: Tensor) -> tuple[Tensor, Tensor]:
    """Each row's new leaf, and each new leaf's parent. The old leaves keep their numbers."""
    survey, label = belief.survey, belief.labels
    cell, parent = survey.leaf.clone(), list(range(len(survey.known.leaves)))
    taking_part = ((label >= 0) & (weight > 0)).nonzero()[:, 0]
    vouched = survey.real & (survey.label == label)
    small = patches.FEWEST if survey.pool.rows.is_table else smallest_leaf(survey.x.shape[1])
    for at in positions(survey.family[taking_part]).values():
        rows = taking_part[at]
        by_leaf = {k: rows[mine] for k, mine in positions(survey.leaf[rows]).items()}
        main = {k: int(label[mine].bincount(weight[mine]).argmax()) for k, mine in by_leaf.items()}
        for code, mine in positions(label[rows]).items():
            group = rows[mine]
            homes = sorted((k for k in main if main[k] == code), key=lambda k: -len(by_leaf[k]))
            # Leaves smaller than learning makes join their label's largest, or each round would add more.
            homes = homes[:1] + [
                k for k in homes[1:] if len(by_leaf[k]) >= small or survey.remainder.mass[k] > 0
            ]
            strays = group[~torch.isin(survey.leaf[group], torch.tensor(homes, dtype=torch.long))]
            if homes:
                cell[strays] = torch.tensor(homes)[
                    torch.cdist(survey.x[strays], survey.known.attention.mean[homes]).argmin(1)
                ]
            elif len(group) >= FEWEST or vouched[group].any():
                cell[group] = len(parent)
                parent.append(int(survey.leaf[group].mode().values))
    return cell, torch.tensor(parent)


def _plan(survey: Survey, cell: Tensor, number: int, parent: int, weight: Tensor, run: Run) -> Plan:
    old = survey.known.leaves[parent]
    now, was = (cell == number) & (weight > 0), (survey.leaf == number) & (weight > 0)
    rows, stand_ins = (now & survey.real).nonzero()[:, 0], now & ~survey.real
    if number == parent and weight[now ^ was].sum() <= SETTLED * weight[was].sum():
        return Plan(old, rows[:0])
    base = Leaf.empty(old.owner, old.mean)
    own = was & ~survey.real
    if own.any() and weight[own & now].sum() >= (1 - 3 * SETTLED) * weight[own].sum():
        # The old leaf is a better stand-in than its own replay.
        base, stand_ins = replace(old, mass=weight[own & now].sum().item()), stand_ins & ~own
    if stand_ins.any():
        base = base.absorb(survey.x[stand_ins], run, weight=weight[stand_ins].mean().item())
    return WeightedPlan(base, rows, weight[rows].mean().item() if len(rows) else 1)


def _recalibrating(known: State, plans: list[Plan]) -> State:
    """Without the held-out distances of the samples that are about to be measured again."""
    shares = {}
    for owner in known.families:
        again = sum(len(plan.rows) for plan in plans if plan.base.owner == owner)
        shares[owner] = max(1 - again / known.support(owner), 0.01)
    return replace(known, calibration=known.calibration.weighted(shares))


def _counts(
    belief: Belief, cell: Tensor, parent: Tensor, weight: Tensor, alive: Tensor, mass: Tensor
) -> tuple[Tensor, Tensor]:
    """Living leaves x labels: the given counts, and those inferred for the rest of each leaf's mass."""
    survey, remainder = belief.survey, belief.survey.remainder

    def count(label: Tensor, rows: Tensor) -> Tensor:
        table = weight.new_zeros(len(parent), len(remainder.names))
        return table.index_put_((cell[rows], label[rows]), weight[rows], accumulate=True)

    told, seen = count(survey.label, survey.given), count(belief.labels, belief.labels >= 0)
    family = remainder.family[parent]
    for old, code in remainder.given.nonzero().tolist():
        heir = old
        if not alive[old] or (seen[old].any() and not seen[old, code]):
            # It follows its rows if they went to another leaf.
            best = int(seen[:, code].where(alive & (family == family[old]), -1).argmax())
            heir = best if seen[best, code] or not alive[old] else old
        told[heir, code] += remainder.given[old, code]
    # A leaf without rows keeps what it was taught, and otherwise goes by its prototype.
    empty = (seen[: len(remainder.taught)].sum(1) == 0).nonzero()[:, 0]
    seen[empty] = remainder.taught[empty]
    told, unexplained = told[alive], (seen - told).clamp_min(0)[alive]
    room = (mass - told.sum(1)).clamp_min(0)[:, None]
    return told, unexplained * room / unexplained.sum(1, keepdim=True).clamp_min(1)


def _named(counts: Tensor, names: tuple[str, ...]) -> dict[str, float]:
    values = counts.numpy()
    return {names[k]: float(values[k]) for k in np.flatnonzero(values > 1e-6)}

"""The leaves and the calibration after a review.

A prototype whose rows are all remembered is fitted to them afresh, so that it keeps no trace of rows that it
once took by mistake. Another one only absorbs what is new, unless a good share of its rows have left it.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import torch

from gmat.learn import doubt
from gmat.learn.calibrating import familiar_tail
from gmat.learn.drift import has_drifted, main_label, plan_old
from gmat.learn.plans import Learned, Plan, fit_and_calibrate, plan_leaves
from gmat.learn.rows import Rows, places
from gmat.mixture.calibration import Calibration
from gmat.mixture.leaves import tally
from gmat.mixture.memory import SETTLED, STRAY, Memory
from gmat.mixture.state import State
from gmat.records import Array
from gmat.run import Run

NEARLY_ALL = 0.9  # of a prototype's rows are remembered, or have stayed


@dataclass(frozen=True)
class Change:
    """The same rows before a review and after it."""

    before: Memory
    after: Memory
    rows: Rows
    covered: Mapping[int, float]  # the share of each old prototype's support that remembered rows stood for
    arrived: Array  # per row: it came with this batch
    company: Array  # per row: it waits, near others that do


def refit(known: State, change: Change, run: Run) -> Learned:
    with run.part(0, 0.3, "growing leaves"):
        plans, afresh = _plan(known, change, run)
    measured = np.isin(change.after.owner, list(afresh))
    # Rows that the leaves had absorbed, or that waited, say nothing of how far fresh rows lie from them.
    rows = replace(change.rows, fair=change.rows.fair & _index(measured | change.arrived, run))
    with run.part(0.3, 1):
        learned = fit_and_calibrate(
            replace(known, calibration=known.calibration.weighted(afresh)), plans, rows, run
        )
    others = _other_distances(known, learned.state, change, measured, run)
    calibration = Calibration.join([learned.state.calibration, *others])
    return replace(learned, state=replace(learned.state, calibration=calibration))


def _plan(known: State, change: Change, run: Run) -> tuple[list[Plan], dict[int, float]]:
    """Every leaf, and for each prototype that is fitted afresh, the share of it that no row stands for."""
    before, after, rows = change.before, change.after, change.rows
    was, settled = before.status == SETTLED, after.status == SETTLED
    stayed = was & (before.owner == after.owner)
    now, earlier, none = places(after.owner), places(before.owner), np.empty(0, int)
    plans, afresh = [], {}
    for prototype in sorted(known.families.keys() | now.keys()):
        at, had = now.get(prototype, none), earlier.get(prototype, none)
        at, had = at[settled[at]], had[was[had]]
        if prototype not in known.families:
            # A label that was withdrawn from a whole prototype is still on its remembered rows.
            pairs = zip(before.label[at], before.owner[at].tolist(), strict=True)
            given = Counter(label for label, owner in pairs if label in known.label_shares[owner])
            plans += _labelled(plan_leaves(prototype, rows, _index(at, run), run), given, {})
            afresh[prototype] = 0.0
            continue
        share, new = change.covered[prototype], at[~stayed[at]]
        whole = share >= NEARLY_ALL and before.copies[had].sum() >= NEARLY_ALL * before.weight[had].sum()
        changed = len(new) or not stayed[had].all() or after.fresh[at].any()
        renewed = whole and changed and len(at) and not has_drifted(known, after[at], rows.x[at])
        if len(at) and (renewed or stayed[had].sum() < NEARLY_ALL * len(had)):
            afresh[prototype] = 0 if share >= NEARLY_ALL else 1 - share
            gone = Counter(before.label[had[~stayed[had]]])
            plans += _plan_afresh(known, prototype, afresh[prototype], gone, change, at, run)
        else:
            plans += plan_old(known, known.leaf_numbers(prototype), rows, _index(new, run), run)
    return plans, afresh


def _other_distances(old: State, new: State, change: Change, measured: Array, run: Run) -> list[Calibration]:
    """Those that no held-out row stands for: of rows that wait alone, or were absorbed as they came.

    Rows that wait in company may be a new cluster, which mustn't raise the threshold. A fresh row may yet
    find company, so it is left for the next review if that will measure it again. Nor do fresh rows count
    if more of them wait than familiar ones would.
    """
    memory = change.after
    settled, distance = memory.status == SETTLED, memory.distance.astype(np.float64)
    lone = ~settled & ~change.company & memory.fair & (measured != memory.fresh)
    fresh = memory.fresh & memory.fair
    if doubt.are_too_many((fresh & ~settled).sum(), fresh.sum(), chance=0.01):
        lone &= ~memory.fresh
    if lone.any():
        distance[lone] = new.attention.place(change.rows.x[_index(lone, run)]).distance.cpu().numpy()
    absorbed = settled & memory.fair & memory.fresh & ~measured & ~change.arrived
    strays = lone & (memory.status == STRAY)
    told, count = absorbed | (lone & ~strays), int((memory.fair & (measured | memory.fresh)).sum())
    return [
        Calibration(distance[told], np.ones(told.sum()), memory.owner[told]),
        familiar_tail(old.calibration, distance[strays], memory.owner[strays], count, run),
    ]


def _index(rows: Array, run: Run) -> torch.Tensor:
    return torch.from_numpy(rows).to(run.device)


def _plan_afresh(
    known: State, prototype: int, rest: float, gone: Counter[str], change: Change, at: Array, run: Run
) -> list[Plan]:
    """Leaves for these rows and for the `rest` of the old leaves. Each label keeps leaves of its own."""
    family, rows = known.families[prototype], change.rows
    mains = [main_label(leaf) for leaf in family]
    landed = known.attention_over(family).place(rows.x[at]).leaf.tolist()
    given = change.after.label[at]
    taken_for = [own if own and own in mains else mains[k] for own, k in zip(given, landed, strict=True)]
    total, plans = tally([leaf.labels for leaf in family]), []
    for main in dict.fromkeys(mains):
        leaves = [leaf for leaf, label in zip(family, mains, strict=True) if label == main]
        mine = _index(at[[label == main for label in taken_for]], run)
        labels = tally([leaf.labels for leaf in leaves])
        labels = tally([{name: n * (1 - gone[name] / total[name]) for name, n in labels.items()}])
        inferred = tally([leaf.inferred for leaf in leaves])
        old = [replace(leaf, mass=rest * leaf.mass) for leaf in leaves if rest]
        if len(mine):
            plans += _labelled(plan_leaves(prototype, rows, mine, run, old), labels, inferred)
        elif rest or (labels and not gone[main or ""]):  # a label outlives its remembered rows
            plans += [Plan(leaf, mine) for leaf in old or leaves]
    return plans


def _labelled(plans: list[Plan], labels: Mapping[str, float], inferred: Mapping[str, float]) -> list[Plan]:
    """The plans share these counts by their size."""
    sizes = np.array([plan.base.mass + len(plan.rows) for plan in plans])
    shared = []
    for plan, share in zip(plans, (sizes / sizes.sum()).tolist(), strict=True):
        counts = {name: share * n for name, n in labels.items()}
        spread = {name: min(share * n, counts[name]) for name, n in inferred.items() if name in counts}
        shared.append(Plan(replace(plan.base, labels=counts, inferred=spread), plan.rows))
    return shared

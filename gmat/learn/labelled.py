"""Learning labelled rows: each label finds its prototypes, or gets one."""

from dataclasses import replace

import numpy as np
import torch
from scipy.stats import combine_pvalues
from torch import Tensor

from gmat.errors import LimitError
from gmat.learn.discovery import nmi
from gmat.learn.doubt import STRANGE
from gmat.learn.drift import main_label, plan_old
from gmat.learn.plans import Learned, Plan, fit_and_calibrate, owners_of, plan_groups
from gmat.learn.remembering import remember_learned
from gmat.learn.rows import Rows, positions
from gmat.learn.separation import SMALLEST
from gmat.mixture.leaves import BLOCK
from gmat.mixture.state import State
from gmat.records import Array, Candidate, Cycle
from gmat.run import Run

BY_CHANCE = 0.01  # that a few typical rows of a prototype don't pass their label on to it


def learn_labelled(known: State, rows: Rows, run: Run) -> Learned:
    by_label = dict(sorted(positions(rows.label).items(), key=lambda item: rows.names[item[0]]))
    homes = _homes(known, rows, by_label) if known.leaves else {}
    fresh = [index for code, index in by_label.items() if not homes.get(code)]
    if fresh and len(known.families) + len(fresh) > run.settings.max_prototypes:
        raise LimitError(
            f"{len(fresh)} new labels need a prototype each, and max_prototypes is "
            f"{run.settings.max_prototypes}. Raise it, or use fewer labels."
        )
    leaf = torch.full_like(rows.label, -1)
    for code, numbers in homes.items():
        if numbers:
            for index in by_label[code].split(BLOCK):
                logits = known.attention.logits(known.attention.squared_mahalanobis(rows.x[index]))
                leaf[index] = leaf.new_tensor(numbers)[logits[:, numbers].argmax(1)]
    alike: dict[tuple[int, str | None], list[int]] = {}
    for k, old in enumerate(known.leaves):
        alike.setdefault((old.owner, main_label(old)), []).append(k)
    plans = []
    with run.part(0, 0, "matching labels"):
        for numbers in alike.values():
            plans += _plan_alike(
                known, numbers, rows, torch.isin(leaf, leaf.new_tensor(numbers)).nonzero()[:, 0], run
            )
    tree, owners = known.tree.add(len(fresh))
    with run.part(0, 0.5, "growing leaves"):
        plans += plan_groups(owners, fresh, rows, run)
    with run.part(0.5, 1):
        learned = fit_and_calibrate(replace(known, tree=tree), plans, rows, run)
    run.tick(1, _summary(learned, owners, fresh, rows))
    return replace(learned, state=remember_learned(learned.state, rows, owners_of(plans, rows), run))


def require_room_for_labels(before: State, after: State, run: Run) -> None:
    """A label takes a leaf at least, however it came. A model that has too many already may keep them."""
    if len(after.classes) > max(run.settings.max_prototypes, len(before.classes)):
        raise LimitError(
            f"The model would have {len(after.classes):,} labels, and max_prototypes is "
            f"{run.settings.max_prototypes:,}. Raise it, or use fewer labels."
        )


def _summary(learned: Learned, owners: list[int], fresh: list[Tensor], rows: Rows) -> Cycle:
    """Its loss is the share of held-out rows that go to another prototype than their label's."""
    held_out = learned.held_out[0]
    candidates = [
        Candidate(
            action="add",
            of=[owner],
            strength=len(index) / len(rows),
            accepted=True,
            reason=f"{len(index)} rows have a label that no prototype stood for",
        )
        for owner, index in zip(owners, fresh, strict=True)
    ]
    return Cycle(
        stage="prototypes",
        count=len(learned.state.families),
        loss=(held_out.won != held_out.planned).sum().item() / max(len(held_out.won), 1),
        nmi=nmi(rows.label[held_out.rows], held_out.won),
        candidates=candidates,
    )


def _homes(known: State, rows: Rows, by_label: dict[int, Tensor]) -> dict[int, list[int]]:
    """For each label, the old leaves that may learn it: its own, and unlabelled ones that its rows lie on."""
    mains = [main_label(leaf) or next(iter(known.label_shares[leaf.owner]), None) for leaf in known.leaves]
    placed = known.attention.place(rows.x)
    strangeness = known.calibration.percentile(placed.distance.cpu().numpy())
    homes = {}
    for code, index in by_label.items():
        homes[code] = [k for k, main in enumerate(mains) if main == rows.names[code]]
        for prototype, at in positions(placed.prototype[index]).items():
            if known.label_shares[prototype]:
                continue
            # A handful are judged with the label's other rows, of which they may be the least strange.
            views = [index[at]] if len(at) >= SMALLEST else [index[at], index]
            familiar = all(_are_familiar(strangeness[view.cpu().numpy()]) for view in views)
            leads = rows.label[placed.prototype == prototype].bincount().max() == len(at)
            if familiar and (leads or len(at) >= len(index) / 2):
                homes[code] += known.leaf_numbers(prototype)
    return homes


def _are_familiar(strangeness: Array) -> bool:
    """A few rows count as strange only if familiar ones would rarely be so far out, by Fisher's method."""
    chance = combine_pvalues((1 - strangeness).clip(1e-3)).pvalue
    return bool(np.median(strangeness) <= STRANGE or chance > BY_CHANCE)


def _plan_alike(known: State, numbers: list[int], rows: Rows, index: Tensor, run: Run) -> list[Plan]:
    """Where several labels land on the same leaves, each lesser one with enough rows gets its own."""
    parts = sorted((index[at] for at in positions(rows.label[index]).values()), key=len, reverse=True)
    apart = [part for part in parts[1:] if len(part) >= SMALLEST]
    shared = index[~torch.isin(index, torch.cat([index[:0], *apart]))]
    owners = [known.leaves[numbers[0]].owner] * len(apart)
    return plan_old(known, numbers, rows, shared, run) + plan_groups(owners, apart, rows, run)

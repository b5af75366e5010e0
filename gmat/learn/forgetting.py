"""The forgetting check: how much of each old prototype an update keeps, estimated without the old data."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gmat.encoders.space import NetworkSpace
from gmat.learn.calibrating import HeldOut
from gmat.learn.contradiction import ESTABLISHED, contradiction
from gmat.learn.rows import Rows, positions
from gmat.mixture.attention import Attention
from gmat.mixture.leaves import Leaf, moments, replay
from gmat.mixture.state import State
from gmat.records import Retention
from gmat.run import Run

REPLAYED, FEWEST, MOST = 6000, 40, 400  # rows: in all, and of each prototype
NEIGHBOURS = 4  # prototypes that are replayed for each one that has changed, at least
SLIGHT = 0.05  # more samples than before
MOVED = 0.1  # standard deviations: a report calls less than this staying put


def check(
    before: State,
    after: State,
    run: Run,
    rows: Rows | None = None,
    held_out: Sequence[HeldOut] = (),
    witnessed: Mapping[int, float] | None = None,
) -> dict[str, Any]:
    """The check's fields of a `Report`. `rows` are a batch's fixed features, whose labels it checks.

    `witnessed` is the share of their remembered rows that some prototypes keep. It overrules a low estimate
    from replay, which is a poor likeness of a prototype that was a mixture.
    """
    least, witnessed = run.settings.min_retention, witnessed or {}
    kept = [
        _overruled(item, share)
        if item.retained < least and (share := witnessed.get(item.prototype))
        else item
        for item in _retention(before, after, held_out, run)
    ]
    reason = None if rows is None else contradiction(before, rows, run)
    support = [before.support(item.prototype) for item in kept]
    defended = [item for item, count in zip(kept, support, strict=True) if count >= ESTABLISHED]
    return {
        "retention": kept,
        "retained": float(np.average([item.retained for item in kept], weights=support)),
        "moved": [item.prototype for item in kept if item.moved >= MOVED],
        "held_reason": reason or _shortfall(defended, least),
    }


def _overruled(item: Retention, share: float) -> Retention:
    """Samples that lost their label though they stayed have lost it all the same."""
    label = (
        None if item.label_retained is None else max(0, share - max(0, item.retained - item.label_retained))
    )
    return item.model_copy(update={"retained": share, "label_retained": label})


def _answers(known: State, x: Tensor) -> tuple[Tensor, Tensor]:
    """Each row's prototype, and its label's place in `known.classes` if there are any."""
    parts, rows = [], min(2048, 2**20 // len(known.leaves) + 1)
    for squared in map(known.attention.squared_mahalanobis, x.split(rows)):
        prototype = known.attention.winners(squared)[0]
        shares = known.label_weights(known.attention.logits(squared).softmax(1))
        label = shares.argmax(1) if known.classes else torch.zeros_like(prototype)
        parts.append(torch.stack([prototype, label]))
    prototype, label = torch.cat(parts, dim=1)
    return prototype, label


def _retention(before: State, after: State, held_out: Sequence[HeldOut], run: Run) -> list[Retention]:
    """Replay shows what moved leaves lose. It is too clean to show what a new neighbour takes.

    That is estimated from the neighbour's own held-out rows: at a calibrated border, about as many samples
    cross one way as the other.
    """
    taken: dict[int, float] = dict.fromkeys(before.families, 0.0)
    for held in held_out:
        new = (held.planned >= 0) & ~torch.isin(held.planned, before.attention.owner)
        new &= _parents(before, after, held.planned) != held.won
        for prototype, at in positions(held.won[new]).items():
            if prototype in taken:
                taken[prototype] += len(at) * held.samples / len(held.rows)
    # Leaves that have only absorbed a few more rows barely move, so a glance at them will do.
    mass, now = (sum(leaf.mass for leaf in known.leaves) for known in (before, after))
    slight = not held_out and mass < now < (1 + SLIGHT) * mass
    families = _at_risk(before, after)
    each = max(FEWEST, min(MOST, REPLAYED // len(families))) // (8 if slight else 1)
    drawn = [replay(family, each, run)[0] for family in families.values()]
    x, sizes = torch.cat(drawn), [len(part) for part in drawn]
    old_codes = new_codes = x
    if isinstance(before.space, NetworkSpace):  # each model's encoder reads the decoded replay
        x = before.space.network.generate(x, run)
        old_codes, new_codes = before.space.encode(x), after.space.encode(x)
    columns = [
        column.split(sizes)
        for column in (*_answers(before, old_codes), *_answers(after, new_codes), new_codes)
    ]
    places = {label: k for k, label in enumerate(after.classes)}
    renamed = torch.tensor([places.get(label, -1) for label in before.classes], device=x.device)
    found = {}
    for prototype in before.families.keys() - families.keys():
        kept = 1 - min(1, taken[prototype] / before.support(prototype))
        labelled = kept if before.label_shares[prototype] else None
        found[prototype] = Retention(prototype=prototype, retained=kept, label_retained=labelled, moved=0)
    for (prototype, family), was, old_label, now, label, codes in zip(
        families.items(), *columns, strict=True
    ):
        mine = was == prototype if (was == prototype).any() else was >= 0
        crossed = min(1, taken[prototype] / before.support(prototype))
        budded = (now != was) & (_parents(before, after, now) == was)
        kept, label_kept = ((now == was) | budded)[mine].float().mean().item(), None
        if before.label_shares[prototype]:
            label_kept = min(
                ((renamed[old_label] == label) | budded)[mine].float().mean().item(), 1 - crossed
            )
        mean, variance = moments(family) if new_codes is old_codes else (codes.mean(0), codes.var(0))
        shift = (moments(after.families[prototype])[0] - mean).square().sum()
        moved = (shift / (variance.sum() + 1e-6)).sqrt().item()
        found[prototype] = Retention(
            prototype=prototype, retained=min(kept, 1 - crossed), label_retained=label_kept, moved=moved
        )
    return [found[prototype] for prototype in before.families]


def _at_risk(before: State, after: State) -> dict[int, list[Leaf]]:
    """The prototypes to replay. If there are too many, only those that have changed and the nearest others.

    Each replayed row meets every leaf, so replaying them all would cost the square of their number.
    """
    most = REPLAYED // FEWEST
    if len(before.families) <= most or before.space is not after.space:
        return before.families
    changed = {p for p, now in after.families.items() if not _is_same(before.families.get(p, []), now)}
    most, chosen = max(most, NEIGHBOURS * len(changed)), changed & before.families.keys()
    if most >= len(before.families):
        return before.families
    movers = [k for k, leaf in enumerate(after.leaves) if leaf.owner in changed] or [0]
    apart = Attention.plain(after.attention[movers]).squared_mahalanobis(before.attention.mean).amin(1)
    for prototype in before.attention.owner[apart.argsort()].tolist():
        if len(chosen) < most:
            chosen.add(prototype)
    return {p: family for p, family in before.families.items() if p in chosen}


def _is_same(old: Sequence[Leaf], new: Sequence[Leaf]) -> bool:
    return len(old) == len(new) and all(
        a.labels == b.labels and math.isclose(a.mass, b.mass) and torch.equal(a.mean, b.mean)
        for a, b in zip(old, new, strict=True)
    )


def _parents(before: State, after: State, prototypes: Tensor) -> Tensor:
    """With each bud replaced by the prototype that it came from, which hasn't forgotten what it passed on."""
    prototypes = prototypes.clone()
    for bud in after.families.keys() - before.families.keys():
        if (parent := after.tree.parents[bud]) in before.families:
            prototypes[prototypes == bud] = parent
    return prototypes


def _shortfall(found: Sequence[Retention], least: float) -> str | None:
    """Says so if a prototype keeps too few of its samples, or too few of their labels."""
    for item in sorted(found, key=lambda item: item.retained):
        for share, what in ((item.retained, "their prototype"), (item.label_retained, "their label")):
            if share is not None and share < least:
                return (
                    f"Only about {share:.0%} of prototype {item.prototype}'s old samples would keep {what}; "
                    f"min_retention is {least:.0%}."
                )
    return None

"""Taking a wrong label's effect back. A label chooses the leaf that learns its sample, and so shapes it."""

from dataclasses import replace

import torch
from torch import Tensor

from gmat.learn.drift import main_label
from gmat.learn.remembering import relabelled
from gmat.learn.rows import positions
from gmat.learn.spreading.pool import Pool
from gmat.learn.spreading.remainder import LOYALTY, TRACE
from gmat.mixture.leaves import Leaf, tally
from gmat.mixture.state import State
from gmat.run import Run


def with_whole_labels(known: State, pool: Pool) -> Pool:
    """Without the samples' own labels that a later label for their prototype has replaced."""
    if not known.labelled_whole:
        return pool
    previous = pool.previous.clone()
    for prototype, at in positions(known.attention.place(pool.rows.x).prototype).items():
        if prototype in known.labelled_whole:
            held = tally([leaf.given for leaf in known.families[prototype]])
            for code, mine in positions(previous[at]).items():
                if code >= 0 and held.get(pool.rows.names[code], 0) < len(mine) / 2:
                    previous[at[mine]] = -1
    label = previous.where(pool.rows.label == pool.previous, pool.rows.label)
    return replace(pool, rows=replace(pool.rows, label=label), previous=previous)


def relocate(known: State, pool: Pool, run: Run) -> State:
    """Each sample whose label changes moves, with its old label, to where it lies by the others' evidence."""
    changed = ((pool.previous >= 0) & (pool.previous != pool.rows.label)).nonzero()[:, 0]
    if known.trained_noise or not len(changed):  # trained leaves aren't their rows' moments
        return known
    source = _sources(known, pool, changed)
    owner = known.attention.owner[source]
    # Where most of a prototype changes, it is the prototype that was misnamed, and its samples stay.
    few = [p for p, at in positions(owner[source >= 0]).items() if len(at) <= known.support(p) / 2]
    free = (source >= 0) & torch.isin(owner, owner.new_tensor(few))
    changed, source, owner = changed[free], source[free], owner[free]
    if not len(changed):
        return known
    others = [leaf for leaf in _without(known, pool, changed, source, run) if leaf.mass]
    target = _homes(known, others, pool, changed)
    moves = torch.tensor([leaf.owner for leaf in others])[target] != owner
    changed, source = changed[moves], source[moves]
    if not len(changed):
        return known
    leaves = [leaf for leaf in _without(known, pool, changed, source, run) if leaf.mass]
    target, rows = _homes(known, leaves, pool, changed), replace(pool.rows, label=pool.previous)
    for k, at in positions(target).items():
        leaves[k] = leaves[k].absorb(rows.x[changed[at]], run, labels=rows.counts(changed[at]))
    after = replace(known, leaves=tuple(leaves))
    return relabelled(after, pool.rows[changed], run, after.attention.owner[target])


def _sources(known: State, pool: Pool, index: Tensor) -> Tensor:
    """The leaf that learned each row, or -1: the nearest that holds its label, and is wide enough for it."""
    x, attention, names = pool.rows.x[index], known.attention, pool.rows.names
    holds = torch.tensor([[leaf.given.get(name, 0) > TRACE for leaf in known.leaves] for name in names])
    scatter = x.new_tensor([leaf.mass * leaf.variance.sum().item() for leaf in known.leaves])
    possible = holds[pool.previous[index]] & (torch.cdist(x, attention.mean).square() <= scatter + TRACE)
    nearest = attention.logits(attention.squared_mahalanobis(x)).where(possible, -torch.inf).argmax(1)
    return nearest.where(possible.any(1), -1)


def _without(known: State, pool: Pool, index: Tensor, source: Tensor, run: Run) -> list[Leaf]:
    leaves, rows = list(known.leaves), replace(pool.rows, label=pool.previous)
    for k, at in positions(source).items():
        leaves[k] = leaves[k].without(rows.x[index[at]], run, labels=rows.counts(index[at]))
    return leaves


def _homes(known: State, leaves: list[Leaf], pool: Pool, index: Tensor) -> Tensor:
    """Each row's likeliest leaf, with those of its new label favoured."""
    mains, attention = [main_label(leaf) for leaf in leaves], known.attention_over(leaves)
    alike = torch.tensor([[main == name for main in mains] for name in (*pool.rows.names, "")])
    logits = attention.logits(attention.squared_mahalanobis(pool.rows.x[index]))
    return (logits + LOYALTY * alike[pool.rows.label[index]]).argmax(1)

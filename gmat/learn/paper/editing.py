"""`grow`: the cycle again, inside one prototype at a time. The encoder and the other prototypes stay put."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import torch

from gmat.encoders.networks import Autoencoder
from gmat.learn.editing import with_children
from gmat.learn.paper.cycle import Growth, as_leaves
from gmat.learn.paper.lessons import Lesson
from gmat.learn.paper.training import Trainer
from gmat.learn.rows import Rows
from gmat.mixture.equations import diagonal_m_step
from gmat.mixture.leaves import Leaf, tally
from gmat.mixture.state import State
from gmat.records import Candidate
from gmat.run import Run


def split(known: State, stored: Mapping[int, Rows], room: int, run: Run, *, insist: bool) -> State:
    """Split those that hold several clusters, the strongest first. `insist` asks for strength alone."""
    at_hand = {
        prototype: rows for prototype, rows in stored.items() if len(rows) >= 0.9 * known.support(prototype)
    }
    if len(at_hand) < len(stored):
        run.warnings.append(
            "Prototypes whose samples are no longer stored were left whole: under the `paper` recipe "
            "their replay is one Gaussian, which shows no split."
        )

    def strength(prototype: int) -> float:
        return sum(split.strength for _, split in _growth(known, prototype, at_hand[prototype], run).score())

    most = len(known.families) + room
    for prototype in sorted(at_hand, key=lambda prototype: -strength(prototype) * len(at_hand[prototype])):
        if (room := most - len(known.families)) > 0:
            growth = _growth(known, prototype, at_hand[prototype], run)
            growth.optimal_splitting(room + 1)
            if insist and len(growth.ids) == 1:
                growth = _insist(_growth(known, prototype, at_hand[prototype], run))
            if len(growth.ids) > 1:
                known = _replaced(known, prototype, growth, at_hand[prototype])
    return known


def _growth(known: State, prototype: int, rows: Rows, run: Run) -> Growth:
    x = rows.dithered(run)
    trainer = Trainer(
        Autoencoder(), Lesson.of(replace(rows, x=x)), torch.tensor(known.space.floor).to(x), run
    )
    return Growth(trainer, trainer.first(), [prototype], known.tree)


def _insist(growth: Growth) -> Growth:
    """Split without a second mode, if the strength pays for the new parameters (BIC)."""
    rows, width = growth.trainer.z.shape
    least = max((width + 0.5) * np.log(rows) / rows, growth.run.settings.split_threshold)
    for number, split in growth.score():
        of, accepted = [growth.ids[number]], bool(split.strength > least)
        if accepted:
            growth.split(number, split)
            growth.train()
        reason = f"it was named, and needs a strength of {least:.3g}"
        growth.report(
            [Candidate(action="split", of=of, strength=split.strength, accepted=accepted, reason=reason)]
        )
    return growth


def _replaced(known: State, prototype: int, growth: Growth, rows: Rows) -> State:
    """The children share out their parent's mass and labels."""
    family, trainer = known.families[prototype], growth.trainer
    fitted = diagonal_m_step(rows.x, trainer.weights(growth.prototypes), trainer.floor)
    children = as_leaves(fitted, growth.ids, rows)
    total = sum(leaf.mass for leaf in children)
    mass, labels = sum(leaf.mass for leaf in family), tally([leaf.labels for leaf in family])
    inferred, seen = tally([leaf.inferred for leaf in family]), tally([leaf.labels for leaf in children])

    def heir(leaf: Leaf) -> Leaf:
        share = leaf.mass / total
        mine = {k: n * (leaf.labels.get(k, 0) / seen[k] if k in seen else share) for k, n in labels.items()}
        guessed = {k: n * inferred.get(k, 0) / labels[k] for k, n in mine.items()}
        return replace(leaf, mass=mass * share, labels=tally([mine]), inferred=tally([guessed]))

    return with_children(replace(known, tree=growth.tree), prototype, [*map(heir, children)], growth.run)

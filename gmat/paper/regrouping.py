"""`grow`: the cycle again, inside one prototype at a time. The encoder and the other prototypes stay put."""

from dataclasses import replace

import numpy as np
import torch

from gmat.knowledge import Knowledge
from gmat.leaves import Leaf, tally
from gmat.paper.cycle import Growth
from gmat.paper.lessons import Lesson
from gmat.paper.networks import Autoencoder
from gmat.paper.training import Trainer
from gmat.records import Candidate
from gmat.rows import Rows, positions
from gmat.run import Run


def grow(known: Knowledge, stored: Rows, only: int | None, max_splits: int | None, run: Run) -> Knowledge:
    """Split prototypes that hold several kinds, the strongest first. A named one needs strength alone."""
    homes = positions(known.attention.place(stored.x).prototype) if len(stored) else {}
    targets = list(known.families) if only is None else [only]
    at_hand = {
        prototype: stored[homes[prototype]]
        for prototype in targets
        if len(homes.get(prototype, ())) >= 0.9 * sum(leaf.mass for leaf in known.families[prototype])
    }
    if len(at_hand) < len(targets):
        run.warnings.append(
            "Prototypes whose samples are no longer stored were left whole: under the `paper` recipe "
            "their replay is one Gaussian, which shows no split."
        )

    def strength(prototype: int) -> float:
        return sum(split.strength for _, split in _growth(known, prototype, at_hand[prototype], run).score())

    most = run.settings.max_prototypes
    most = most if max_splits is None else min(most, len(known.families) + max_splits)
    for prototype in sorted(at_hand, key=lambda prototype: -strength(prototype) * len(at_hand[prototype])):
        if (room := most - len(known.families)) > 0:
            growth = _growth(known, prototype, at_hand[prototype], run)
            growth.optimal_splitting(room + 1)
            if only is not None and len(growth.ids) == 1:
                growth = _insist(_growth(known, prototype, at_hand[prototype], run))
            if len(growth.ids) > 1:
                known = _replaced(known, prototype, growth, at_hand[prototype])
    return known


def _growth(known: Knowledge, prototype: int, rows: Rows, run: Run) -> Growth:
    x = rows.x + rows.dither * run.normal(*rows.x.shape, like=rows.x)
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


def _replaced(known: Knowledge, prototype: int, growth: Growth, rows: Rows) -> Knowledge:
    """The children share out their parent's mass, labels, words and held-out distances."""
    family, trainer = known.families[prototype], growth.trainer
    fitted = growth.prototypes.matching(rows.x, trainer.weights(growth.prototypes), trainer.floor)
    children = fitted.leaves(growth.ids, rows)
    total = sum(leaf.mass for leaf in children)
    mass, labels = sum(leaf.mass for leaf in family), tally([leaf.labels for leaf in family])
    inferred, seen = tally([leaf.inferred for leaf in family]), tally([leaf.labels for leaf in children])

    def heir(leaf: Leaf) -> Leaf:
        share = leaf.mass / total
        mine = {k: n * (leaf.labels.get(k, 0) / seen[k] if k in seen else share) for k, n in labels.items()}
        guessed = {k: n * inferred.get(k, 0) / labels[k] for k, n in mine.items()}
        return replace(leaf, mass=mass * share, labels=tally([mine]), inferred=tally([guessed]))

    owner = known.calibration.owner.copy()
    places = np.linspace(0, total, (owner == prototype).sum(), endpoint=False)
    owner[owner == prototype] = np.array(growth.ids)[
        np.cumsum([c.mass for c in children]).searchsorted(places)
    ]
    words = dict(known.words)
    if prototype in words:
        words |= dict.fromkeys(growth.ids, words.pop(prototype))
    return replace(
        known,
        leaves=(*(leaf for leaf in known.leaves if leaf.owner != prototype), *map(heir, children)),
        tree=growth.tree,
        calibration=replace(known.calibration, owner=owner),
        words=words,
    )

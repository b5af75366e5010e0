"""Queries that are no stored sample: points halfway between prototypes whose labels differ."""

from itertools import cycle, islice

import torch

from gmat.active.interface import Pick, Situation
from gmat.errors import InputError
from gmat.learn.rows import positions

NEAREST = 2  # differently labelled neighbours that each prototype is paired with


def synthesis(case: Situation, budget: int) -> list[Pick]:
    """The nearest pairs first: halfway between their means, and after that between random samples of each."""
    survey, labels = case.survey, case.belief.labels
    if survey.known.space.spec.kind == "text" or survey.known.space.spec.backbone:
        raise InputError("Texts and photos can't be generated for a person to read. Choose another strategy.")
    labelled = ((labels >= 0) & ~survey.scattered).nonzero()[:, 0]
    groups = [labelled[at] for at in positions(survey.family[labelled]).values()]
    main = torch.tensor([int(labels[rows].mode().values) for rows in groups])
    if len(main.unique()) < 2:  # the labels differ only within a prototype
        groups = [labelled[at] for at in positions(labels[labelled]).values()]
        main = labels[labelled].unique()
    if len(groups) < 2:
        return []
    means = torch.stack([survey.x[rows].mean(0) for rows in groups])
    gap = torch.cdist(means, means).where(main[:, None] != main, torch.inf)
    nearest = gap.topk(min(NEAREST, len(groups)), largest=False).indices.tolist()
    pairs = {(min(a, b), max(a, b)) for a, row in enumerate(nearest) for b in row if gap[a, b].isfinite()}
    picks = []
    for turn, pair in enumerate(islice(cycle(sorted(pairs, key=lambda pair: (gap[pair], pair))), budget)):
        ends = [
            means[k] if turn < len(pairs) else survey.x[groups[k][case.run.integers(len(groups[k]), 1)[0]]]
            for k in pair
        ]
        a, b = (
            f"prototype {case.prototype(int(groups[k][0]))} ({survey.remainder.names[main[k]]!r})"
            for k in pair
        )
        picks.append(
            Pick(
                (ends[0] + ends[1]) / 2,
                1 / (1 + gap[pair].item()),
                f"It was generated halfway between {a} and {b}.",
            )
        )
    return picks

"""Strategies that ask where the label is least certain."""

import torch
from torch import Tensor

from gmat.active.interface import Pick, Situation, best

DENSITY_ROWS = 1000


def entropy_of(probabilities: Tensor) -> Tensor:
    return torch.special.entr(probabilities).sum(-1)


def closeness(probabilities: Tensor) -> Tensor:
    """1 where the two likeliest labels tie, and 0 where one is certain."""
    top = probabilities.topk(2).values
    return 1 - top[:, 0] + top[:, 1]


def least_confidence(case: Situation, budget: int) -> list[Pick]:
    scores = 1 - case.belief.probabilities[case.candidates].amax(1)
    return best(case, scores, budget, lambda _, score: f"Even its likeliest label has only {1 - score:.0%}.")


def entropy(case: Situation, budget: int) -> list[Pick]:
    scores = entropy_of(case.belief.probabilities[case.candidates])
    return best(
        case,
        scores,
        budget,
        lambda row, score: f"Its label is {score:.2f} nats uncertain: {case.rivals(row)}.",
    )


def margin(case: Situation, budget: int) -> list[Pick]:
    """Best versus second best (Joshi, Porikli and Papanikolopoulos 2009)."""
    scores = closeness(case.belief.probabilities[case.candidates])
    return best(case, scores, budget, lambda row, _: f"It is a close call: {case.rivals(row)}.")


def information_density(case: Situation, budget: int) -> list[Pick]:
    """Entropy times the mean likeness to the pool (Settles and Craven 2008)."""
    rows = case.candidates
    density = case.survey.likeness(rows, rows[case.run.subset(len(rows), DENSITY_ROWS)], 1.0).mean(1)
    scores = entropy_of(case.belief.probabilities[rows]) * density
    return best(
        case, scores, budget, lambda row, _: f"It is like many others, and uncertain: {case.rivals(row)}."
    )

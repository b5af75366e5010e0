"""The default strategy: a share for new clusters, a label for every prototype, and then the borders."""

import torch
from torch import Tensor

from gmat.active.interface import Pick, Situation, representatives
from gmat.active.uncertainty import closeness
from gmat.learn.rows import positions

NEW_KINDS = 0.1  # of the budget, at most
UNSERVED = 0.01  # a strange group with less than this share of the strange rows left to explain is done
BORDER = 0.5  # the share of the candidates that counts as border at one label per class. It shrinks with more
NARROWEST = 0.2


def auto(case: Situation, budget: int) -> list[Pick]:
    picks = _new_kinds(case, max(round(NEW_KINDS * budget), budget > 1))
    picks = _cover(case, budget - len(picks)) + picks
    return picks + _refine(case, _rows(picks), budget - len(picks))


def _rows(picks: list[Pick]) -> Tensor:
    return torch.tensor([pick.row for pick in picks], dtype=torch.long)


def _new_kinds(case: Situation, budget: int) -> list[Pick]:
    rows = case.candidates[case.survey.strange[case.candidates]]
    found = representatives(case, rows, torch.ones(len(rows)), case.belief.examples, budget)
    reason = "It is typical of a group of strange samples, which may be a new kind."
    return [Pick(row, gain, reason) for row, gain in found if gain > UNSERVED]


def _cover(case: Situation, budget: int) -> list[Pick]:
    """The most typical row of each prototype that has no label, the largest prototype first."""
    survey, rows = case.survey, case.candidates
    rows = rows[~case.belief.held.any(1)[survey.family[rows]] & ~survey.strange[rows]]
    picks = []
    for at in sorted(positions(survey.family[rows]).values(), key=len, reverse=True)[:budget]:
        ((row, _),) = representatives(
            case, rows[at][case.run.subset(len(at), 500)], torch.ones(min(len(at), 500)), rows[:0], 1
        )
        reason = f"It is typical of prototype {case.prototype(row)}, which has no label yet."
        picks.append(Pick(row, len(at) / len(case.candidates), reason))
    return picks


def _refine(case: Situation, picked: Tensor, budget: int) -> list[Pick]:
    """Rows that stand for many uncertain ones. While labels are few, they are the middles of groups."""
    rows = case.candidates[~torch.isin(case.candidates, picked)]
    if not budget or not len(rows):
        return []
    rivals = len(case.belief.classes) > 1
    need = closeness(case.belief.probabilities[rows]) if rivals else torch.ones(len(rows))
    if rivals:
        share = max(BORDER * len(case.belief.classes) / len(case.belief.examples), NARROWEST)
        need, order = need.topk(min(len(rows), max(int(share * len(rows)), 5 * budget)))
        rows = rows[order]

    def reason(row: int) -> str:
        if rivals:
            return f"It stands for samples whose label is unsettled: {case.rivals(row)}."
        return f"It is typical of a part of prototype {case.prototype(row)} that has no label nearby."

    taken = torch.cat([case.belief.examples, picked])
    return [Pick(row, gain, reason(row)) for row, gain in representatives(case, rows, need, taken, budget)]

"""Strategies that need no labels: they ask for what the answers so far don't cover."""

import torch

from gmat.active.interface import Pick, Situation, best, representatives
from gmat.active.networks import Perceptron
from gmat.encoders.search import squared_distances

UNLABELLED = 1000  # rows that the discriminator is trained on


def random(case: Situation, budget: int) -> list[Pick]:
    rows = case.unanswered[case.run.subset(len(case.unanswered), budget)]
    return [Pick(row, 0.0, "It was drawn at random.") for row in rows.tolist()]


def typical(case: Situation, budget: int) -> list[Pick]:
    """Pre-clustering (Nguyen and Smeulders 2004): the middles of the largest groups that have no answer."""
    rows = case.candidates
    return [
        Pick(
            row, gain, f"It is typical of a part of prototype {case.prototype(row)} that has no label nearby."
        )
        for row, gain in representatives(case, rows, torch.ones(len(rows)), case.belief.examples, budget)
    ]


def core_set(case: Situation, budget: int) -> list[Pick]:
    """Greedy k-center (Sener and Savarese 2018). With no answers, the pool's mean is the first centre."""
    latent, examples = case.survey.latent.z, case.belief.examples
    z = latent[case.candidates]
    centres = latent[examples] if len(examples) else z.mean(0, keepdim=True)
    apart = torch.cat([squared_distances(block, centres).amin(1) for block in z.split(2048)])
    picks = []
    for _ in range(min(budget, len(z))):
        at = int(apart.argmax())
        reason = "It is the farthest from every labelled sample and every earlier pick."
        picks.append(Pick(int(case.candidates[at]), apart[at].sqrt().item(), reason))
        apart = apart.minimum((z - z[at]).square().sum(1))
        apart[at] = -1
    return picks


def discriminator(case: Situation, budget: int) -> list[Pick]:
    """The idea of VAAL (Sinha, Ebrahimi and Darrell 2019), on a latent space that stays fixed."""
    rows, examples = case.candidates, case.belief.examples
    if not len(examples):
        return typical(case, budget)
    training = torch.cat([examples, rows[case.run.subset(len(rows), UNLABELLED)]])
    target = (torch.arange(len(training)) >= len(examples)).long()
    logits = Perceptron(case.features[training], target, 2, 0, case.run)(case.features[rows])
    return best(
        case,
        logits[:, 1] - logits[:, 0],
        budget,
        lambda *_: "A network that tells labelled samples from the rest finds it unlike the labelled ones.",
    )


def novelty(case: Situation, budget: int) -> list[Pick]:
    """The strangest rows: first those that lie together, which may be a new cluster, and then lone ones."""
    survey = case.survey
    rows = case.unanswered[~case.belief.off_task[case.unanswered]]
    score = survey.remainder.distance / survey.known.calibration.typical
    together = (survey.strange & ~survey.scattered)[rows]

    def reason(row: int, _: float) -> str:
        return f"It lies {score[row]:.1f} times as far from the prototypes as a typical sample."

    first, rest = rows[together], rows[~together]
    picks = best(case, score[first], budget, reason, first)
    return picks + best(case, score[rest], budget - len(picks), reason, rest)

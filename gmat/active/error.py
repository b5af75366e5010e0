"""Strategies that ask for the label that would shrink the version space or the error, or change the model."""

import torch
from torch.nn.functional import one_hot, pad

from gmat.active.interface import Pick, Situation, best
from gmat.active.networks import minimise
from gmat.learn.spreading.belief import RIDGE, SHARPNESS

TRIED = 400  # expected error: rows whose labels are imagined, or four times the budget
JUDGES = 600  # rows that the error is estimated on
OUTCOMES = 2  # labels imagined for each


def svm_margin(case: Situation, budget: int) -> list[Pick]:
    """The nearest to a linear SVM's hyperplane between their best two labels (Tong and Koller 2001)."""
    examples, labels = case.examples
    z, sign = pad(case.features, (0, 1), value=1), 2 * one_hot(labels) - 1
    known, planes = z[examples], z.new_zeros(z.shape[1], sign.shape[1])
    minimise(
        lambda: (1 - sign * (known @ planes)).relu().square().sum() + planes[:-1].square().sum() / 20,
        [planes],
        0.1,
        case.run,
    )
    value, side = (z[case.candidates] @ planes).topk(2)
    normals = planes[:-1].T
    distance = (value[:, 0] - value[:, 1]) / (normals[side[:, 0]] - normals[side[:, 1]]).norm(
        dim=1
    ).clamp_min(1e-9)
    return best(case, -distance, budget, lambda _, score: f"It lies {-score:.3f} from an SVM's hyperplane.")


def expected_error(case: Situation, budget: int) -> list[Pick]:
    """Roy and McCallum 2001, on a subsample. Adding one label to a Gaussian process is a rank-one update."""
    belief, kernel, rows = case.belief, case.survey.kernel, case.candidates
    tried, judges = (rows[case.run.subset(len(rows), most)] for most in (max(TRIED, 4 * budget), JUDGES))
    across = kernel(tried, belief.examples).double()
    explained = across @ belief.inverse
    covariance = kernel(tried, judges) - explained @ kernel(belief.examples, judges).double()
    variance = kernel(tried[:1], tried[:1])[0] - (explained * across).sum(1) + RIDGE
    scores, judged = belief.scores[tried][:, belief.classes], belief.scores[judges][:, belief.classes]
    before, outcomes = belief.probabilities[judges].amax(1).mean(), torch.eye(len(belief.classes))
    gains = []
    for k, reach in enumerate((covariance / variance[:, None]).float()):
        chance, label = belief.probabilities[tried[k]].topk(OUTCOMES)
        after = judged + reach[:, None] * (outcomes[label] - scores[k])[:, None]
        gains.append(chance @ (SHARPNESS * after).softmax(2).amax(2).mean(1) / chance.sum() - before)
        case.run.tick(k / len(tried))
    return best(
        case,
        torch.stack(gains),
        budget,
        lambda _, score: f"Its label is expected to change the pool's error by {-100 * score:+.2f} points.",
        tried,
    )


def badge(case: Situation, budget: int) -> list[Pick]:
    """k-means++ seeding on the gradients that the likeliest labels would give (Ash et al. 2020).

    A gradient is the outer product of a residual and a row, so distances need only the two factors.
    """
    rows = case.candidates
    z, probabilities = pad(case.features[rows], (0, 1), value=1), case.belief.probabilities[rows]
    residual = probabilities - one_hot(probabilities.argmax(1), probabilities.shape[1])
    squared = residual.square().sum(1) * z.square().sum(1)
    apart, at, picks = torch.full_like(squared, torch.inf), int(squared.argmax()), []
    for _ in range(min(budget, len(rows))):
        reason = (
            f"Its label would move the model far, and unlike the other picks: {case.rivals(int(rows[at]))}."
        )
        picks.append(Pick(int(rows[at]), squared[at].sqrt().item(), reason))
        gap = squared + squared[at] - 2 * (residual @ residual[at]) * (z @ z[at])
        apart = apart.minimum(gap.clamp_min(1e-20))
        apart[at] = 0
        at = int((apart / -case.run.uniform(len(rows)).clamp_min(1e-9).log()).argmax())  # in proportion
    return picks

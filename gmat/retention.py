"""The forgetting check: how much of each old prototype an update keeps, estimated without the old data."""

from collections.abc import Sequence

import torch
from torch import Tensor

from gmat.knowledge import Knowledge
from gmat.leaves import moments, replay
from gmat.plans import HeldOut
from gmat.records import Retention
from gmat.rows import Rows, positions
from gmat.run import Run

REPLAYED = 6000
JUDGED_ROWS = 20_000
CONTRADICTED = 0.6  # of a known label's rows
FEWEST = 5


def labels_of(known: Knowledge, x: Tensor) -> tuple[Tensor, Tensor]:
    """Each row's prototype, and its probability for each of `known.classes`."""
    squared = known.attention.squared_mahalanobis(x)
    return known.attention.winners(squared)[0], known.attention.logits(squared).softmax(
        1
    ) @ known.label_matrix


def retention(before: Knowledge, after: Knowledge, held_out: Sequence[HeldOut], run: Run) -> list[Retention]:
    """Replay shows what moved leaves lose. It is too clean to show what a new neighbour takes.

    That is estimated from the neighbour's own held-out rows: at a calibrated border, about as many samples
    cross one way as the other.
    """
    taken: dict[int, float] = dict.fromkeys(before.families, 0.0)
    for held in held_out:
        new = ~torch.isin(held.planned, before.attention.owner)
        for prototype, at in positions(held.won[new]).items():
            if prototype in taken:
                taken[prototype] += len(at) * held.stands_for
    found = []
    for prototype, family in before.families.items():
        x = replay(family, max(40, min(400, REPLAYED // len(before.families))), run)[0]
        (was, old_labels), (now, new_labels) = labels_of(before, x), labels_of(after, x)
        mine = was == prototype if (was == prototype).any() else was >= 0
        crossed = min(1, taken[prototype] / sum(leaf.mass for leaf in family))
        kept, label_kept = (now == was)[mine].float().mean().item(), None
        if before.label_shares[prototype]:
            renamed = was.new_tensor([after.classes.index(label) for label in before.classes])
            same = renamed[old_labels.argmax(1)] == new_labels.argmax(1)
            label_kept = min(same[mine].float().mean().item(), 1 - crossed)
        mean, variance = moments(family)
        shift = (moments(after.families[prototype])[0] - mean).square().sum()
        moved = (shift / (variance.sum() + 1e-6)).sqrt().item()
        found.append(
            Retention(
                prototype=prototype, retained=min(kept, 1 - crossed), label_retained=label_kept, moved=moved
            )
        )
    return found


def contradiction(known: Knowledge, rows: Rows, run: Run) -> str | None:
    """Says so if the batch gives one known label to what is plainly another's."""
    index = (rows.label >= 0).nonzero()[:, 0]
    if not known.classes or not len(index):
        return None
    index = index[run.subset(len(index), JUDGED_ROWS)]
    confidence, answer = labels_of(known, rows.x[index])[1].max(1)
    familiar = known.attention.place(rows.x[index]).distance <= known.calibration.outlying
    # Only a label that the model has seen often enough is worth defending.
    seen = torch.tensor(
        [sum(leaf.labels.get(c, 0) - leaf.inferred.get(c, 0) for leaf in known.leaves) for c in known.classes]
    )
    sure = familiar & (confidence > 0.5) & (seen.to(run.device)[answer] >= 2 * FEWEST)
    for code, at in positions(rows.label[index]).items():
        label = rows.names[code]
        if label in known.classes and sure[at].any():
            other = int(answer[at][sure[at]].mode().values)
            count = int((sure[at] & (answer[at] == other)).sum())
            if known.classes[other] != label and count >= max(FEWEST, CONTRADICTED * len(at)):
                return (
                    f"{count} of {len(at)} samples labelled {label!r} look like what was learned as "
                    f"{known.classes[other]!r}. The batch's labels may be swapped or wrong."
                )
    return None


def shortfall(found: Sequence[Retention], least: float) -> str | None:
    """Says so if a prototype keeps too few of its samples, or too few of their labels."""
    for item in sorted(found, key=lambda item: item.retained):
        for share, what in ((item.retained, "their prototype"), (item.label_retained, "their label")):
            if share is not None and share < least:
                return (
                    f"Only about {share:.0%} of prototype {item.prototype}'s old samples would keep {what}; "
                    f"min_retention is {least:.0%}."
                )
    return None

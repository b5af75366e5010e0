"""Algorithm 1: train, morph, score, split. Then merge what the splits cut in two."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from gmat.encoders.networks import Network
from gmat.learn.discovery import nmi
from gmat.learn.paper.evidence import evidence
from gmat.learn.paper.lessons import Lesson
from gmat.learn.paper.splitting import JUDGED_ROWS, Split, splitting_indicator
from gmat.learn.paper.training import Trainer
from gmat.learn.rows import Rows
from gmat.mixture.attention import Attention
from gmat.mixture.equations import diagonal_m_step
from gmat.mixture.gaussians import Mixture
from gmat.mixture.leaves import Leaf, tally
from gmat.mixture.tree import Tree
from gmat.records import Candidate, Cycle

STALLS = 3  # growth ends after this many cycles whose splits training undid
TRIALS = 2  # splits without evidence, never two in a row. The merges undo those that lead nowhere
TRIAL_STRENGTH = 0.1
AT_ONCE = 4  # a cycle makes one split, or one for every this many prototypes
NEIGHBOURS = 3  # that each prototype is tried for a merge with


class Growth:
    """Prototypes while they grow, with their ids. The first `old` keep both their place and their id."""

    def __init__(self, trainer: Trainer, prototypes: Mixture, ids: list[int], tree: Tree, old: int = 0):
        self.trainer, self.run, self.old = trainer, trainer.run, old
        self.prototypes, self.ids, self.tree = prototypes, list(ids), tree
        self.loss = 0.0

    @property
    def winners(self) -> Tensor:
        return self.trainer.weights(self.prototypes).argmax(1)

    @property
    def _latent(self) -> Lesson:
        return replace(self.trainer.lesson, x=self.trainer.z)

    def train(self) -> None:
        self.prototypes, self.loss = self.trainer.train(self.prototypes)

    def score(self) -> list[tuple[int, Split]]:
        """Each prototype's number and best split, the strongest first, in nats per row of the lesson."""
        rows, winners, found = self._latent, self.winners, []
        for number in range(len(self.ids)):
            mine = rows[winners == number]
            if split := splitting_indicator(mine, self.trainer.floor, self.run):
                found.append((number, replace(split, strength=split.strength * len(mine) / len(rows))))
            self.run.tick()
        return sorted(found, key=lambda item: -item[1].strength)

    def split(self, number: int, split: Split) -> None:
        children = replace(split.children, mass=split.children.mass * self.prototypes.mass[number])
        # The first child takes its parent's place and the second goes last, so no other is renumbered.
        self.prototypes = (
            self.prototypes[:number] + children[:1] + self.prototypes[number + 1 :] + children[1:]
        )
        if number < self.old:
            self.tree, (second,) = self.tree.add(1)
        else:
            self.tree, (self.ids[number], second) = self.tree.split(self.ids[number], 2)
        self.ids.append(second)

    def optimal_splitting(self, most: int) -> None:
        """Train and split until no split has both strength and evidence, or there are `most` prototypes."""
        peak, stalls, on_trial = 0, 0, False
        # Ten clusters in a network's code can look like one Gaussian until they have been cut once.
        trials = TRIALS if isinstance(self.trainer.coder, Network) and not self.old else 0
        while True:
            self.train()
            alive = len(self.winners.unique())
            peak, stalls = (alive, 0) if alive > peak else (peak, stalls + 1)
            count = len(set(self.ids))
            candidates: list[Candidate] = []
            room = min(most - count, max(1, count // AT_ONCE)) if stalls < STALLS else 0
            scored = self.score()
            on_trial = trials > 0 and not on_trial and not any(s.evidence.distinct for _, s in scored)
            trials -= on_trial
            for number, split in scored:
                accepted, reason = split.evidence.distinct, split.evidence.reason
                if on_trial and not candidates and split.strength > TRIAL_STRENGTH:
                    accepted, reason = True, f"{reason}; split on trial"
                if accepted and split.strength < self.run.settings.split_threshold:
                    accepted, reason = False, f"{reason}; weaker than split_threshold"
                elif accepted and len(set(self.ids)) - count >= room:
                    why = "stronger splits came first" if room > 0 else "growth is at its limit"
                    accepted, reason = False, f"{reason}; {why}"
                of = [self.ids[number]]
                candidates.append(
                    Candidate(
                        action="split", of=of, strength=split.strength, accepted=accepted, reason=reason
                    )
                )
                if accepted:
                    self.split(number, split)
            self.report(candidates)
            if len(set(self.ids)) == count:
                break
        while self._merge():
            pass

    def _merge(self) -> bool:
        """Join neighbours that show no evidence of being two clusters. Returns whether any did."""
        rows, weights = self._latent, self.trainer.weights(self.prototypes)
        winners, mean = weights.argmax(1), self.prototypes.mean
        nearness = torch.cdist(mean, mean).fill_diagonal_(torch.inf).sort(1)
        pairs = {
            (min(a, b), max(a, b)): float(nearness.values[a, rank])
            for a in range(self.old, len(mean))
            for rank, b in enumerate(nearness.indices[a, : min(NEIGHBOURS, len(mean) - 1)].tolist())
        }
        candidates, taken, gone = [], set[int](), set()
        for a, b in sorted(pairs, key=pairs.__getitem__):
            if a in taken or b in taken:
                continue
            index = ((winners == a) | (winners == b)).nonzero()[:, 0]
            index = index[self.run.subset(len(index), JUDGED_ROWS)]
            found = evidence(
                rows.x[index], winners[index] == b, rows.label[index], rows.source[index] >= 0, self.run
            )
            of = [self.ids[a], self.ids[b]]
            candidates.append(
                Candidate(action="merge", of=of, strength=0, accepted=not found.distinct, reason=found.reason)
            )
            self.run.tick()
            if not found.distinct:
                taken |= {a, b}
                gone.add(b)
                weights[:, a] += weights[:, b]
                if a < self.old:
                    self.tree = replace(self.tree, successors={**self.tree.successors, of[1]: (of[0],)})
                else:
                    self.tree, self.ids[a] = self.tree.merge(of)
        if gone:
            kept = [number for number in range(len(mean)) if number not in gone]
            joined = diagonal_m_step(rows.x, weights[:, kept] * rows.weight[:, None], self.trainer.floor)
            self.prototypes, self.ids = self.trainer.settle(joined), [self.ids[number] for number in kept]
        if candidates:
            self.report(candidates)
        return bool(gone)

    def report(self, candidates: list[Candidate]) -> None:
        agreement = nmi(self.trainer.lesson.label, self.winners)
        cycle = Cycle(
            stage="prototypes", count=len(set(self.ids)), loss=self.loss, nmi=agreement, candidates=candidates
        )
        # How many cycles there will be is unknown, so each covers a share of what is left.
        self.run.tick(1 - 0.9 ** (len(self.run.cycles) + 1), cycle)


def as_leaves(
    prototypes: Mixture, ids: Sequence[int], rows: Rows, old: Sequence[Leaf] = ()
) -> tuple[Leaf, ...]:
    """As a model keeps them. Each counts the rows that it wins, on top of the `old` leaf in its place."""
    won, leaves = Attention.plain(prototypes).place(rows.x).leaf, []
    for number, (owner, mean, variance) in enumerate(
        zip(ids, prototypes.mean, prototypes.variance, strict=True)
    ):
        index, before = (won == number).nonzero()[:, 0], old[number : number + 1]
        leaves.append(
            Leaf(
                owner=owner,
                mass=max(len(index) + sum(leaf.mass for leaf in before), 1),
                mean=mean,
                factors=mean[None][:0],
                rest=variance,
                labels=tally([rows.counts(index), *(leaf.labels for leaf in before)]),
                inferred=tally([leaf.inferred for leaf in before]),
            )
        )
    return tuple(leaves)

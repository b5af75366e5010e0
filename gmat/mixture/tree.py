"""The tree of splits. Ids are handed out once; a node that was split or merged says what replaced it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from graphlib import CycleError, TopologicalSorter
from typing import Self

from scipy.cluster.hierarchy import linkage

from gmat.records import Array

MAX_ID = 2**31 - 1


@dataclass(frozen=True)
class Tree:
    next_id: int = 0
    parents: Mapping[int, int | None] = field(default_factory=dict)  # of every node
    successors: Mapping[int, tuple[int, ...]] = field(default_factory=dict)  # of the retired ones

    def add(self, count: int, parent: int | None = None) -> tuple[Self, list[int]]:
        ids = list(range(self.next_id, self.next_id + count))
        return replace(
            self, next_id=self.next_id + count, parents={**self.parents, **dict.fromkeys(ids, parent)}
        ), ids

    def split(self, node: int, count: int) -> tuple[Self, list[int]]:
        tree, children = self.add(count, node)
        return replace(tree, successors={**tree.successors, node: tuple(children)}), children

    def merge(self, nodes: Sequence[int]) -> tuple[Self, int]:
        """One node for them all, under their nearest common ancestor."""
        lines = [self.ancestors(node) for node in nodes]
        tree, (merged,) = self.add(1, next((a for a in lines[0] if all(a in line for line in lines)), None))
        return replace(tree, successors={**tree.successors, **dict.fromkeys(nodes, (merged,))}), merged

    def nest(self, ids: Sequence[int], means: Array) -> Self:
        """Put parentless prototypes under one root, by the splits that best part their means (Ward)."""
        if len(ids) < 2:
            return self
        tree, inner = self.add(len(ids) - 1)
        nodes = [*ids, *reversed(inner)]
        pairs = zip(nodes[len(ids) :], linkage(means, "ward")[:, :2].astype(int).tolist(), strict=True)
        successors = {node: (nodes[a], nodes[b]) for node, (a, b) in pairs}
        parents = {child: node for node, children in successors.items() for child in children}
        return replace(
            tree, parents={**tree.parents, **parents}, successors={**tree.successors, **successors}
        )

    def check(self, prototypes: Collection[int]) -> None:
        """Raise ValueError unless it is whole, has no loop, and has just these as its current nodes."""
        above = {node: [parent] for node, parent in self.parents.items() if parent is not None}
        linked = [node for links in (above, self.successors) for nodes in links.values() for node in nodes]
        ids = [*self.parents, *linked, *prototypes]
        if any(type(n) is not int for n in (*ids, self.next_id)) or not all(
            0 <= n < self.next_id <= MAX_ID for n in ids
        ):
            raise ValueError("its tree has an id that was never handed out")
        if not self.parents.keys() >= set(linked):
            raise ValueError("its tree refers to a node that it lacks")
        if self.parents.keys() - self.successors.keys() != set(prototypes):
            raise ValueError("its tree's current prototypes are not those that have leaves")
        try:
            TopologicalSorter(above).prepare()
            TopologicalSorter(self.successors).prepare()
        except CycleError:
            raise ValueError("its tree has a loop") from None

    def ancestors(self, node: int) -> list[int]:
        line = []
        while (parent := self.parents[node]) is not None:
            line.append(node := parent)
        return line

    def current(self, *nodes: int) -> list[int]:
        """The prototypes that stand for these nodes today: each itself, unless it is retired."""
        seen, waiting = set(nodes), list(nodes)
        while waiting:
            later = set(self.successors.get(waiting.pop(), ())) - seen
            seen |= later
            waiting.extend(later)
        return sorted(seen - self.successors.keys())

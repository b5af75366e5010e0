"""Holds the prototypes against the clusters of the remembered rows, without retiring an id.

A prototype's core is the cluster that has its oldest rows. A cluster that is no prototype's core buds off the
one that has most of its rows, and so may a group of newcomers within a cluster. Prototypes with one core are
suggested for a merge.
"""

from dataclasses import replace
from typing import Self

import numpy as np
import torch
from scipy.stats import mode
from torch import Tensor

from gmat.encoders import neighbours
from gmat.encoders.principal import components
from gmat.learn.copies import stock_rows
from gmat.learn.doubt import DOUBTED, is_scattered, is_strange
from gmat.learn.newcomers import newcomers
from gmat.learn.rows import Rows, places
from gmat.learn.separation import SINGLE, SMALLEST, UNENCODED, Level, Valley, valley
from gmat.mixture.leaves import replay
from gmat.mixture.memory import NOWHERE, SETTLED, STRAY, Memory
from gmat.mixture.state import State
from gmat.records import Array, Candidate
from gmat.run import Run

# Every review is another chance for a false split, and none can be undone. So the valley between two
# clusters of the same age must be the plainer, the fewer reviews in a row have found them.
BY_SIGHTINGS = (Level(depth=0.2, nats=6), Level(depth=0.3, nats=SINGLE.nats), SINGLE)
LATER = 2 / 3  # of a bud's rows came after its parent. To judge the same rows again only adds chances
OLDEST = 0.25  # of a prototype's rows
NEIGHBOUR = 0.2  # a prototype that has this share of a cluster's rows must be apart from it
VOUCHED = 0.25  # times its prototype's share of labelled or merged rows: a cluster with more stays
YIELDED = 0.2  # of a prototype's settled rows may go to others than its children in one review
JUDGED_ROWS = 3000


class Budding:
    """One review's decisions. `owner`, `leaning` and `sightings` are the memory's columns as they will be."""

    def __init__(
        self, known: State, memory: Memory, rows: Rows, cluster: Array, covered: dict[int, float], run: Run
    ):
        """`cluster` is -1 for a row in none. `covered` is the share of each support that rows stand for."""
        self.known, self.memory, self.rows, self.run = known, memory, rows, run
        self.clusters = places(cluster)
        self.gross = self.clusters.pop(-1, np.empty(0, int))
        self.means = torch.stack([rows.x[at].mean(0) for at in self.clusters.values()] or [rows.x[0]])
        self.cores = _cores(memory, cluster, covered)
        self.stock = set(cluster[stock_rows(rows, run).cpu().numpy()].tolist())
        # The user's word holds: a labelled or merged row stays with its prototype.
        self.free = ~(memory.merged | _has_main_label(known, memory))
        self.tree, self.owner = known.tree, memory.owner.copy()
        self.leaning, self.sightings = np.full(len(memory), NOWHERE), np.zeros_like(memory.sightings)
        self.buds: list[int] = []
        self.kept: dict[int, float] = {}  # the share of each one's settled rows that it or a child still has
        self.merges: list[tuple[int, ...]] = []
        self.candidates: list[Candidate] = []

    def regroup(self) -> Self:
        for number, at in sorted(self.clusters.items(), key=lambda item: -len(item[1])):
            at = self.clusters[number] = at[~self._at_home(at)]
            if claimants := [prototype for prototype, core in self.cores.items() if core == number]:
                self._gather(at, claimants)
            elif self.free[at].sum() >= (1 if number in self.stock else SMALLEST):
                self._bud(number, at)
            self.run.tick()
        with self.run.part(1, 1):
            for at in newcomers(self.known, self.memory, self.rows.x, self.run):
                self._carve(at[~np.isin(self.owner[at], self.buds) & ~np.isin(at, self.gross)])
        self._limit_losses()
        return self

    def _carve(self, at: Array) -> None:
        """Rows that their clusters did not set apart are tried as a cluster of their own."""
        rest = {number: np.setdiff1d(rows, at) for number, rows in self.clusters.items()}
        if self.free[at].sum() >= SMALLEST and all(len(rest[core]) for core in self.cores.values()):
            self.clusters = rest | {len(self.means): at}
            self.means = torch.cat([self.means, self.rows.x[at].mean(0, keepdim=True)])
            self._bud(len(self.means) - 1, at)

    def _at_home(self, at: Array) -> Array:
        """Familiar rows of a prototype without a core, which were too few to be a cluster themselves."""
        rows, x = self.memory[at], self.rows.x[at]
        home = ~np.isin(rows.owner, list(self.cores)) & (
            rows.distance <= self.known.calibration.threshold(DOUBTED)
        )
        if home.any():
            nearest = torch.cdist(x, self.known.attention.mean).amin(1)
            home &= (nearest < (x - x.mean(0)).norm(dim=1) / 2**0.5).cpu().numpy()
        return home

    def _gather(self, at: Array, claimants: list[int]) -> None:
        """The rest of a core's rows go to its prototype."""
        theirs = np.isin(self.memory.owner[at], claimants)
        self._offer(at[~theirs & self.free[at]], int(mode(self.memory.owner[at][theirs]).mode))
        labels = {label for p in claimants for label in list(self.known.label_shares[p])[:1]}
        if len(claimants) > 1 and len(labels) < 2:
            self.merges.append(tuple(claimants))

    def _offer(self, at: Array, home: int) -> None:
        """Borders are ragged, so a row that has settled elsewhere moves only when two reviews agree."""
        rows = self.memory[at]
        unlabelled = ~rows.label.astype(bool)
        sure = rows.fresh | (rows.status != SETTLED) | (rows.leaning == home)
        self.owner[at[unlabelled & sure]], self.leaning[at[unlabelled & ~sure]] = home, home

    def _bud(self, number: int, at: Array) -> None:
        """A cluster that is nobody's core becomes a prototype if it is apart from all its neighbours."""
        settings, loose = self.run.settings, at[self.free[at]]
        members, sample = self.memory[loose], self._sample(loose)
        parent, strength = int(mode(members.owner).mode), len(loose) / len(self.memory)
        sightings = min(int(np.median(members.sightings)), len(BY_SIGHTINGS) - 1)
        found, reason = number in self.stock, "they are copies of one that lies apart"
        if objection := self._objection(at, members, parent, sample.x, number in self.stock):
            found, reason = False, objection
        elif not found:
            valleys = self._valleys(members, parent, sample, BY_SIGHTINGS[sightings])
            nearest = min(valleys, key=lambda prototype: valleys[prototype].nats - valleys[prototype].needed)
            found, reason = valleys[nearest].parts, f"beside prototype {nearest}, {valleys[nearest]}"
            if not found and valleys[parent].parts and nearest in self.cores:
                self._offer(loose, nearest)
        full = len(self.known.families) + len(self.buds) >= settings.max_prototypes
        if found and (full or strength < settings.split_threshold):
            found, reason = False, f"{reason}; past max_prototypes or weaker than split_threshold"
        if found:
            self.tree, (bud,) = self.tree.add(1, parent)
            self.owner[loose], self.cores[bud] = bud, number
            self.buds.append(bud)
        else:
            self.sightings[loose] = sightings + 1
        reason = f"{members.copies.sum():.0f} rows; {reason}"
        self.candidates.append(
            Candidate(action="add", of=[parent], strength=strength, accepted=found, reason=reason)
        )

    def _objection(self, at: Array, members: Memory, parent: int, x: Tensor, stock: bool) -> str | None:
        known = self.known
        if 1 - self.free[at].mean() > VOUCHED * (1 - self.free[self.memory.owner == parent].mean()):
            return "labels or a merge tie them to their prototype"
        if parent in self.cores:
            founded = self.memory.joined[self.memory.owner == parent].min()
            if (members.joined > founded).mean() < LATER and not stock:
                return "their prototype was formed in view of too many of them"
        if (parent not in self.cores or members.fair.mean() < 0.5) and not is_strange(known, members):
            return "they are no stranger than their prototype's tail"
        if (members.distance > known.calibration.outlying).mean() > 0.5 and is_scattered(known, x):
            return "they are scattered outliers"
        return None

    def _valleys(self, members: Memory, parent: int, sample: Rows, level: Level) -> dict[int, Valley]:
        """To each prototype that has a good share of the rows, and to the one whose core is nearest."""
        owners, counts = np.unique(members.owner, return_counts=True)
        beside = {parent, *owners[counts >= NEIGHBOUR * len(members)].tolist()}
        if self.cores:
            gaps = (self.means[list(self.cores.values())] - sample.x.mean(0)).norm(dim=1)
            beside.add(list(self.cores)[int(gaps.argmin())])
        valleys = {}
        for prototype in sorted(beside):
            # That a cluster came later than a core is evidence of its own.
            core = self.memory.arrived[self.clusters[self.cores[prototype]]] if prototype in self.cores else 0
            later = np.median(members.arrived) > np.quantile(core, 2 / 3)
            valleys[prototype] = self._valley(prototype, sample, UNENCODED if later else level)
        return valleys

    def _sample(self, at: Array) -> Rows:
        """Rows picked for being strange would be a peak in any tail, so they count only far beyond it."""
        if (
            np.median(self.memory.distance[at]) <= self.known.calibration.outlying
            and self.memory.fair[at].any()
        ):
            at = at[self.memory.fair[at]]
        chosen = self.run.subset(len(at), JUDGED_ROWS)
        return self.rows[torch.from_numpy(at).to(chosen)[chosen]]

    def _valley(self, prototype: int, sample: Rows, level: Level) -> Valley:
        """Between the rows and a prototype's core, or else replay of the leaves that they lie nearest to."""
        run, fixed = self.run, self.known.space.fixed
        if prototype in self.cores:
            core = self._sample(self.clusters[self.cores[prototype]])
            core, sample = core.encoded(fixed), sample.encoded(fixed)
        else:
            family = self.known.families[prototype]
            landed = self.known.attention_over(family).place(sample.x).leaf.bincount(minlength=len(family))
            leaves = [replace(leaf, mass=n) for leaf, n in zip(family, landed.tolist(), strict=True) if n]
            core = sample.unlabelled(replay(leaves, max(len(sample), 100), run)[0])
        both = torch.cat([core.dithered(run), sample.dithered(run)])
        z = components(both, neighbours.COMPONENTS, run).double().cpu().numpy()
        a, b = z[: len(core)], z[len(core) :]
        facing = a[np.square(a - b.mean(0)).sum(1).argsort()[: len(b)]]
        return valley(a, b, level.at(run.settings.granularity), contact=(facing.mean(0) + b.mean(0)) / 2)

    def _limit_losses(self) -> None:
        settled = np.where(self.memory.status == SETTLED, self.memory.owner, NOWHERE)
        for prototype, at in places(settled).items():
            own = [prototype, *(bud for bud in self.buds if self.tree.parents[bud] == prototype)]
            leaving = at[~np.isin(self.owner[at], own) & (prototype != NOWHERE)]
            excess = max(0, len(leaving) - int(YIELDED * len(at)))
            staying = leaving[self.run.subset(len(leaving), excess).cpu().numpy()]
            self.leaning[staying], self.owner[staying] = self.owner[staying], prototype
            if prototype in self.cores:
                self.kept[prototype] = 1 - (len(leaving) - excess) / len(at)


def _cores(memory: Memory, cluster: Array, covered: dict[int, float]) -> dict[int, int]:
    """For each prototype whose rows are mostly remembered, the cluster that has most of its oldest."""
    cores = {}
    learned = (memory.status != STRAY) & (cluster >= 0)
    for prototype, at in places(np.where(learned, memory.owner, NOWHERE)).items():
        if covered.get(prototype, 0) >= 0.5:
            joined = np.sort(memory.joined[at])
            oldest = joined[min(max(SMALLEST, int(OLDEST * len(at))), len(at)) - 1]
            cores[prototype] = int(mode(cluster[at][memory.joined[at] <= oldest]).mode)
    return cores


def _has_main_label(known: State, memory: Memory) -> Array:
    main = {prototype: next(iter(shares), "") for prototype, shares in known.label_shares.items()}
    return np.array([main[p] == label for p, label in zip(memory.owner.tolist(), memory.label, strict=True)])

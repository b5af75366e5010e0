"""Which photos go to which bank of normal patches. Prototypes that show one surface share a bank."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, repeat
from typing import NamedTuple

import numpy as np
import torch
from scipy.cluster.hierarchy import fcluster, linkage
from torch import Tensor

from gmat.features.photo import PhotoSpace
from gmat.inputs import Samples, conform
from gmat.inputs.batch import Batch
from gmat.inputs.labels import show_all
from gmat.learn import coreset
from gmat.learn.rows import Rows, places, positions
from gmat.learn.separation import SMALLEST
from gmat.mixture.bank import Bank, likeliest
from gmat.mixture.memory import STRAY
from gmat.mixture.state import State
from gmat.records import Array
from gmat.run import Run

MOST_BANKS = 64
MOST_PHOTOS, PHOTOS_IN_ALL = 256, 2048  # that one run learns the patches of: per prototype, and shared by all
ROUND = 96  # photos whose patches are held at once
FEWEST_APART = 20  # photos of a round, for a prototype's second surface to get a bank of its own
SAME_SURFACE = 1.5  # the factor within which photos' spread must be a bank's


class Photo(NamedTuple):
    file: bytes
    name: str  # for a warning


def with_banks(known: State, space: PhotoSpace, batch: Batch, rows: Rows, run: Run) -> State:
    """With the batch's patches learned. Nothing else changes."""
    groups, left_out = _by_prototype(known, batch, rows, run)
    total, done = sum(map(len, groups.values())), 0
    for prototype, photos in sorted(groups.items(), key=lambda group: -len(group[1])):
        rounds = math.ceil(len(photos) / ROUND)
        for some in (photos[start::rounds] for start in range(rounds)):
            grids = []
            for photo in some:
                grids.append(space.patches(photo.file))
                run.tick((done := done + 1) / total)
            with run.part(done / total, done / total):
                known, defective = _with_round(known, prototype, grids, run)
            left_out += [some[k].name for k in defective]
    _warn(known, left_out, run)
    return known


def _by_prototype(
    known: State, batch: Batch, rows: Rows, run: Run
) -> tuple[dict[int, list[Photo]], list[str]]:
    """The photos to learn, and the names of the strays. Those captured for being strange are neither."""
    placed, checked = known.attention.place(rows.x), _checked(known)
    is_stray = placed.distance > known.calibration.outlying
    members = positions(placed.prototype.where(rows.fair & ~is_stray, -1))
    most = min(MOST_PHOTOS, max(PHOTOS_IN_ALL // len(members), 2 * SMALLEST))
    chosen = {p: at[run.subset(len(at), most)].tolist() for p, at in members.items() if p >= 0}
    wanted, strays, photos, names = set(chain(*chosen.values())), (rows.fair & is_stray).tolist(), {}, []
    for row, photo in enumerate(_photos(batch)):
        if row in wanted:
            photos[row] = photo
        elif strays[row]:
            names.append(photo.name)
    groups = {}
    for prototype in known.families:
        group = [photos[row] for row in chosen.get(prototype, ())]
        if prototype not in checked and len(group) < SMALLEST:
            group += _remembered(known, prototype, most, run)
        # A copy in another fold would flatter a photo's score.
        groups[prototype] = list({photo.file: photo for photo in reversed(group)}.values())
    return groups, names


def _with_round(known: State, prototype: int, grids: list[Tensor], run: Run) -> tuple[State, list[int]]:
    """Also the positions of the photos that look defective."""
    own, defective = _own(known, prototype), []
    nearest = np.array([own.index(likeliest(own, grid)) if own else 0 for grid in grids])
    for at in chain(*(_surfaces(known, grids, part) for part in places(nearest).values())):
        some = [grids[k] for k in at]
        if home := _home(known, prototype, some):
            bank, odd = coreset.learn(replace(home, owners=np.union1d(home.owners, [prototype])), some, run)
            known = replace(known, banks=(*(each for each in known.banks if each is not home), bank))
            defective += at[odd].tolist()
    return known, defective


def _surfaces(known: State, grids: list[Tensor], at: Array) -> list[Array]:
    """These photos by surface: Ward's method halves them, while neither half's Gaussian fits the other."""
    if len(at) < 2 * FEWEST_APART:
        return [at]
    side = fcluster(linkage([grids[k].float().mean((0, 1)).numpy() for k in at], "ward"), 2, "maxclust") == 1
    parts = at[side], at[~side]
    if min(map(len, parts)) < FEWEST_APART:
        return [at]
    first, second = (torch.cat([grids[k].flatten(0, 1)[::3] for k in part]).float() for part in parts)
    for one, other in ((first, second), (second, first)):
        gaussian = coreset.with_moments(coreset.empty(known.space.constants, one.shape[1]), one, 1)
        if gaussian.spread(other[None]) < SAME_SURFACE:
            return [at]
    return [surface for part in parts for surface in _surfaces(known, grids, part)]


def _photos(chunks: Iterable[Samples]) -> Iterator[Photo]:
    named = (pair for each in chunks for pair in zip(each.data, each.ids or repeat(None), strict=False))
    return (Photo(file, name or f"row {row}") for row, (file, name) in enumerate(named))


def _remembered(known: State, prototype: int, most: int, run: Run) -> list[Photo]:
    """For a kind whose photos came a few at a time. Only a store can give them back."""
    if run.recall is None or len(known.banks) >= MOST_BANKS:
        return []
    memory = known.memory
    mine = memory.owned_by(prototype, known.tree) & memory.fair & (memory.status != STRAY)
    ids = list(filter(None, memory.id[mine]))[-most:]
    chunks = run.recall(ids) if len(ids) >= SMALLEST else ()
    return list(_photos(conform(chunk, known.space.spec) for chunk in chunks))


def _home(known: State, prototype: int, grids: Sequence[Tensor]) -> Bank | None:
    """A bank of the same surface; or a new one, if the photos are enough; or else any of the prototype's.

    Another prototype's must have the same label and pass most of the photos, so that a class of defective
    parts doesn't teach the good parts' bank its defects.
    """

    def label(owner: int) -> str | None:
        return next(iter(known.label_shares[owner]), None)

    def suits(bank: Bank) -> bool:
        if not 1 / SAME_SURFACE < np.median([bank.spread(grid) for grid in probes]) < SAME_SURFACE:
            return False
        owners = bank.prototypes(known.tree)
        return prototype in owners or (
            {label(owner) for owner in owners} == {label(prototype)}
            and bool(np.median([bank.heat(grid).max() for grid in probes]) <= bank.tail.threshold(0.01))
        )

    probes = grids[:SMALLEST]
    if suited := [bank for bank in known.banks if suits(bank)]:
        return likeliest(suited, grids[0])
    if len(grids) >= SMALLEST and len(known.banks) < MOST_BANKS:
        return coreset.empty(known.space.constants, grids[0].shape[2])
    own = _own(known, prototype)
    return likeliest(own, grids[0]) if own else None


def _own(known: State, prototype: int) -> list[Bank]:
    return [bank for bank in known.banks if prototype in bank.prototypes(known.tree)]


def _checked(known: State) -> set[int]:
    return {prototype for bank in known.banks for prototype in bank.prototypes(known.tree)}


def _warn(known: State, left_out: list[str], run: Run) -> None:
    if left_out:
        run.warnings.append(
            f"Photos unlike the others were not learned as normal surface ({len(left_out):,} in all): "
            f"{show_all(left_out)}. If they are good, send a batch in which most photos show the same."
        )
    if unchecked := sorted(known.families.keys() - _checked(known)):
        why = (
            f"A model learns at most {MOST_BANKS} surfaces."
            if len(known.banks) >= MOST_BANKS
            else f"That takes {SMALLEST} different photos of a prototype, best sent in one batch."
        )
        run.warnings.append(
            "Photos of these prototypes are judged only as a whole, and get no heat map: "
            f"{show_all(list(map(str, unchecked)))}. {why}"
        )

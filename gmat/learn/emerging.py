"""What is new in a stream: groups of rows that have begun to gather, and buds that had no past."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from scipy.stats import mode
from torch import Tensor

from gmat.learn.remembering import as_rows, recalled
from gmat.learn.scan import CENTRES, FEWEST, FOUND, Ball, balls, far_rows, is_evidence, is_new, is_new_bud
from gmat.mixture.memory import Memory
from gmat.mixture.state import State
from gmat.records import Array, Group
from gmat.run import Run

Embed = Callable[[list[str]], Mapping[str, Array]]

KEPT = 8.0  # nats, for a group to stay one
SAME = 0.2  # of a ball's rows are around a group, or the reverse, if it is that group
MOST_MEMBERS, MOST_EMERGING, MOST_ENDED, EXAMPLES = 100, 20, 30, 5


def parted(known: State, added: Collection[int]) -> list[int]:
    """Those of the prototypes whose rows have been coming for about as long as their parents'."""
    return [prototype for prototype in sorted(added) if not is_new(known, prototype)]


@dataclass
class _Draft:
    """A group as the balls are shared out. Its sets hold rows of the memory."""

    id: int
    before: Group | None
    seed: set[int]  # its earlier members, or those of its first ball
    reach: set[int]  # those, and the recent rows around its balls
    members: set[int]
    evidence: float = 0.0


def groups(known: State, earlier: Sequence[Group], embed: Embed | None, run: Run) -> list[Group]:
    """In ascending id: those that are emerging, and the latest of the `earlier` ones that have ended."""
    memory, x = _embedded(known, embed, run)
    keys = [name or f"#{serial}" for name, serial in zip(memory.id, memory.serial.tolist(), strict=True)]
    row_of = {key: row for row, key in enumerate(keys)}
    drafts = []
    for group in sorted(earlier, key=lambda group: group.id):
        rows = [row_of[key] for key in group.members if key in row_of]
        drafts.append(
            _Draft(group.id, _followed(known, group, memory.owner[rows]), set(rows), set(rows), set())
        )
    for ball in _balls(known, memory, x, [row for draft in drafts for row in draft.reach], run):
        _share_out(ball, drafts)

    found = []
    for draft in drafts:
        if draft.before and (draft.before.status == "added" or not draft.members):
            ended = "added" if draft.before.status == "added" else "dispersed"
            found.append(draft.before.model_copy(update={"status": ended, "examples": []}))
            continue
        rows = _central_first(x, sorted(draft.members))
        facts = {"nearest": int(mode(memory.owner[rows]).mode), "evidence": round(draft.evidence, 1)}
        examples = [] if embed else _samples(known, memory[np.array(rows[:EXAMPLES])], x[rows[:EXAMPLES]])
        members = [keys[row] for row in rows]
        found.append(Group(id=draft.id, status="emerging", members=members, examples=examples, **facts))
    dropped = [group.id for group in found if group.status != "emerging"][:-MOST_ENDED]
    return [group for group in found if group.id not in dropped]


def _embedded(known: State, embed: Embed | None, run: Run) -> tuple[Memory, Tensor]:
    """The rows that are evidence, and their features."""
    memory = known.memory[is_evidence(known, known.memory)]
    if embed is None or memory.at_hand.all():
        memory = recalled(replace(known, memory=memory), run).memory
        return memory, as_rows(known, memory, run).x
    held, like = memory.at_hand, known.leaves[0].mean
    given = embed(memory.id[~held].tolist())
    x = torch.zeros(len(memory), len(like), dtype=like.dtype)
    x[held] = as_rows(known, memory[held], run).x.to(like)
    fetched = ~held & np.array([name in given for name in memory.id])
    x[fetched] = torch.from_numpy(np.reshape([given[n] for n in memory.id[fetched]], (-1, len(like)))).to(x)
    return memory[held | fetched], x[held | fetched]


def _followed(known: State, group: Group, owners: Array) -> Group:
    """`added`, if a prototype has half of its members and little else, or has budded since and is new."""
    if group.became is not None and group.became in known.tree.parents:
        return group
    if len(owners) and (home := int(mode(owners).mode)) in known.families:
        members = (owners == home).sum()
        mostly_theirs = 2 * members >= (known.memory.owner == home).sum()
        is_theirs = mostly_theirs or is_new_bud(known, home)
        if 2 * members >= len(owners) and home != group.nearest and is_theirs:
            return group.model_copy(update={"status": "added", "became": home})
    return group.model_copy(update={"status": "emerging", "became": None})


def _balls(known: State, memory: Memory, x: Tensor, members: list[int], run: Run) -> list[Ball]:
    """Around the newest rows, the strays and the groups' members."""
    later = np.flatnonzero(memory.arrived > memory.arrived.min(initial=np.iinfo(int).max))
    far = np.flatnonzero(far_rows(known, memory))
    centres = np.unique([*later[-CENTRES:], *far[-CENTRES:], *members])
    return balls(known, memory, x, centres, run, least=KEPT)


def _share_out(ball: Ball, drafts: list[_Draft]) -> None:
    """A ball is of the group that it overlaps most, or else it may found one."""
    rows, around = set(ball.rows.tolist()), set(ball.around.tolist())

    def overlap(draft: _Draft) -> float:
        return max(
            len(rows & draft.reach) / len(rows), len(around & draft.seed) / max(len(draft.seed), FEWEST)
        )

    draft = max(drafts, key=overlap, default=None)
    if draft is None or overlap(draft) < SAME:
        if ball.evidence >= FOUND and sum(bool(draft.members) for draft in drafts) < MOST_EMERGING:
            drafts.append(
                _Draft(drafts[-1].id + 1 if drafts else 0, None, rows, around, set(rows), ball.evidence)
            )
    elif not draft.members:
        draft.reach, draft.members, draft.evidence = draft.reach | around, rows, ball.evidence
    elif ball.evidence >= FOUND:
        draft.reach |= around
        if 2 * len(rows & draft.members) >= len(rows):
            draft.members |= rows


def _central_first(x: Tensor, rows: list[int]) -> list[int]:
    order = (x[rows] - x[rows].mean(0)).norm(dim=1).argsort()
    return [rows[at] for at in order[:MOST_MEMBERS].tolist()]


def _samples(known: State, memory: Memory, x: Tensor) -> list[Any]:
    if known.space.spec.kind == "text":
        return list(memory.text)
    decoded = known.space.decode(x.numpy())
    return list(decoded.tolist() if isinstance(decoded, np.ndarray) else decoded)

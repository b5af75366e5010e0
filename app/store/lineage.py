"""What the ids that samples were once given mean in a version."""

from functools import cached_property

import numpy as np
from sqlalchemy.orm import Session

from gmat.errors import UnknownPrototypeError
from gmat.records import Array
from gmat_app.store import prototypes, versions
from gmat_app.store.tables import ModelRow, VersionRow


class Lineage:
    """In the active version, unless another is given."""

    def __init__(self, session: Session, model: ModelRow, version: VersionRow | None = None) -> None:
        self.nodes = prototypes.tree(version or versions.get(session, model))
        self.rows = prototypes.rows(session, model)
        self._model = model

    @cached_property
    def _holders(self) -> dict[int, list[int]]:
        """For each id, the current prototypes that its samples have gone to, or gone back to."""
        holders: dict[int, list[int]] = {}
        for row in sorted(self.rows.values(), key=lambda row: row.created_in):
            before = {holder for earlier in row.predecessors or () for holder in holders.get(earlier, ())}
            holders[row.id] = prototypes.heirs(self.nodes, row.id, self.rows) or sorted(before)
        return holders

    @cached_property
    def stand_ins(self) -> dict[int, int]:
        """The ids that are not current, and whose samples all belong to one that is."""
        return {old: now[0] for old, now in self._holders.items() if len(now) == 1 and now != [old]}

    def today(self, given: Array) -> Array:
        """The ids, each replaced by its stand-in if it has one."""
        if not self.stand_ins:
            return given
        ids, which = np.unique(given, return_inverse=True)
        return np.array([self.stand_ins.get(old, old) for old in ids.tolist()], given.dtype)[which]

    def covered_by(self, prototype: int) -> list[int]:
        """It, the prototypes that it has become, and the ids that those stand in for."""
        if prototype not in self.rows:
            raise UnknownPrototypeError(f"Model {self._model.name!r} has no prototype {prototype}.")
        wanted = {prototype, *prototypes.heirs(self.nodes, prototype, self.rows)}
        return sorted(wanted | {old for old, now in self.stand_ins.items() if now in wanted})


def note_predecessors(session: Session, model: ModelRow, base: int, made: VersionRow) -> None:
    """For a version that was just made from another: where its new prototypes' samples were until then."""
    before = set(prototypes.current_ids(versions.get(session, model, base)))
    if not (new := set(prototypes.current_ids(made)) - before):
        return
    lineage = Lineage(session, model, made)
    became = {old: prototypes.heirs(lineage.nodes, old, lineage.rows) for old in sorted(before)}
    for prototype in new:
        parent = lineage.nodes[prototype].parent  # a bud's stays current
        sources = [old for old, heirs in became.items() if prototype in heirs or old == parent]
        lineage.rows[prototype].predecessors = sources

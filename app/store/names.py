"""Names that pass from retired prototypes to their heirs."""

from collections.abc import Iterable

from sqlalchemy.orm import Session

from gmat.records import Prototype
from gmat_app.store import prototypes, versions
from gmat_app.store.lineage import Lineage
from gmat_app.store.tables import ModelRow, VersionRow


def by_precedence(nodes: Iterable[Prototype]) -> list[Prototype]:
    """Where names compete for a prototype, or prototypes for a name, the first wins."""
    return sorted(nodes, key=lambda node: (-node.support, node.id))


def pass_on(session: Session, model: ModelRow, base: int, made: VersionRow) -> list[str]:
    """For a version that was just made from another. Returns a warning for each name that found no heir."""
    before = versions.get(session, model, base)
    if not (retired := set(prototypes.current_ids(before)) - set(prototypes.current_ids(made))):
        return []
    lineage, warnings = Lineage(session, model, made), []
    for old in by_precedence(node for node in prototypes.tree(before).values() if node.id in retired):
        if (name := lineage.rows[old.id].name) is None:
            continue
        ids = prototypes.heirs(lineage.nodes, old.id, lineage.rows)
        # After training anew, the largest of several heirs may be a neighbour that took a few samples.
        if len(ids) == 1 or old.id in lineage.nodes:
            heir = lineage.rows[by_precedence(lineage.nodes[each] for each in ids)[0].id]
            heir.name = heir.name or name
        if not any(lineage.rows[each].name == name for each in ids):
            went = f" Its samples went to {', '.join(map(str, ids))}." if ids else ""
            warnings.append(f"The name {name!r} was retired with prototype {old.id}.{went}")
    return warnings

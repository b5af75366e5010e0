"""Prototypes as the database knows them: a version's tree, and what belongs to each id."""

from collections.abc import Iterable, Mapping

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from gmat.errors import UnknownPrototypeError
from gmat.records import Prototype
from gmat_app.store import batches, labels, versions
from gmat_app.store.tables import BatchRow, ModelRow, PrototypeRow, VersionRow


def rows(session: Session, model: ModelRow) -> dict[int, PrototypeRow]:
    return {row.id: row for row in session.scalars(select(PrototypeRow).filter_by(model_id=model.id))}


def tree(version: VersionRow) -> dict[int, Prototype]:
    if not version.tree:
        raise versions.pruned(version)
    return {node["id"]: Prototype.model_validate(node) for node in version.tree}


def current_ids(version: VersionRow) -> list[int]:
    return sorted(node["id"] for node in version.tree if not node["replaced_by"])


def heirs(
    nodes: Mapping[int, Prototype], prototype: int, known: Mapping[int, PrototypeRow] = {}
) -> list[int]:
    """The current prototypes that an id has become (itself, if current). `known` reaches past a `train`."""
    ids = {prototype}
    while earlier := {node for node in ids if node not in nodes}:
        ids = (ids - earlier).union(*(known[old].successors or () for old in earlier & known.keys()))
    return sorted({heir for node in ids for heir in nodes[node].current})


def require_current(version: VersionRow, ids: Iterable[int]) -> None:
    for missing in sorted(set(ids).difference(current_ids(version))):
        replaced_by = ", ".join(map(str, heirs(tree(version), missing)))
        advice = f"It was replaced by {replaced_by}." if replaced_by else "List its prototypes for the ids."
        raise UnknownPrototypeError(f"Version {version.number} has no current prototype {missing}. {advice}")


def rename(session: Session, model: ModelRow, prototype: int, name: str | None) -> None:
    session.execute(update(PrototypeRow).filter_by(model_id=model.id, id=prototype).values(name=name))
    model.revision += 1


def labelled_whole(session: Session, model: ModelRow) -> dict[int, str]:
    """The labels that were given to the active version's prototypes, also to those merged or split since."""
    nodes, said = tree(versions.get(session, model)), labels.for_prototypes(session, model)
    return {prototype: word.label for prototype, word in said.items() if word.label and prototype in nodes}


def named(session: Session, model: ModelRow) -> dict[int, str]:
    """The names in the active version's tree, without the retired bearers of one that has passed on."""
    active, known = versions.get(session, model), rows(session, model)
    names = {node["id"]: name for node in active.tree if (name := known[node["id"]].name)}
    current = set(current_ids(active))
    borne = {name for prototype, name in names.items() if prototype in current}
    return {prototype: name for prototype, name in names.items() if prototype in current or name not in borne}


def lost_by_training(session: Session, model: ModelRow) -> str | None:
    """What learning from nothing would lose, in words."""
    if model.active_version is None:
        return None
    active = versions.get(session, model)
    known, current = rows(session, model), current_ids(active)
    erased = batches.find(
        session, model, ~batches.STORED, ~BatchRow.excluded, BatchRow.learned_at.is_not(None)
    )
    losses = {
        "prototype names": len(named(session, model)),
        "labels given to whole prototypes": len(labelled_whole(session, model)),
        "imported prototypes": sum(known[prototype].origin is not None for prototype in current),
        "erased batches that it has learned": len(erased),
    }
    return ", ".join(f"{what} ({count})" for what, count in losses.items() if count) or None

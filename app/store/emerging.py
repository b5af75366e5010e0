"""Each version's emerging groups, and the news that activating it brings.

A group only points at its samples, by their places. So erasing wins, and a rollback restores the groups.
"""

from datetime import datetime

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from gmat.records import Group
from gmat_app.store import events, watches
from gmat_app.store.tables import EmergingRow, ModelRow, PrototypeRow, VersionRow, VersionStatus


class DatedGroup(Group):
    first_seen: datetime
    last_seen: datetime


def of(session: Session, model: ModelRow, version: int | None) -> list[DatedGroup]:
    row = session.get(EmergingRow, (model.id, version)) if version else None
    return [DatedGroup(**group) for group in row.groups] if row else []


def known(session: Session, model: ModelRow) -> list[DatedGroup]:
    """The active version's, and those that only a later one has. So one that is found again keeps its id."""
    newest = select(EmergingRow.version).filter_by(model_id=model.id).order_by(EmergingRow.version.desc())
    versions = (session.scalar(newest.limit(1)), model.active_version)
    return list({group.id: group for version in versions for group in of(session, model, version)}.values())


def put(session: Session, model: ModelRow, row: EmergingRow) -> None:
    """For the version that is about to be added."""
    its_version = (VersionRow.model_id == model.id, VersionRow.number == EmergingRow.version)
    is_pruned = select(VersionRow.number).where(*its_version, VersionRow.status == VersionStatus.PRUNED)
    session.execute(delete(EmergingRow).where(EmergingRow.model_id == model.id, is_pruned.exists()))
    row.model_id, row.version = model.id, model.last_version + 1
    session.merge(row)


def announce(session: Session, model: ModelRow, version: VersionRow) -> None:
    """For a version that becomes active for the first time."""
    groups, row = of(session, model, version.number), session.get(EmergingRow, (model.id, version.number))
    for group in groups:
        if group.status == "emerging":
            summary = f"{len(group.members)} samples may be of a new kind, beside {events.KIND}."
            facts = {"group": group.id, "samples": len(group.members), "nearest": group.nearest}
            facts |= group.model_dump(mode="json", include={"first_seen"})
            events.add(
                session, model, "kind_emerging", summary, facts, time=group.last_seen, once=str(group.id)
            )
    if version.kind not in ("update", "grow"):  # the prototypes of a training, import or merge are no news
        return
    made_here = select(PrototypeRow.id).filter_by(model_id=model.id, created_in=version.number)
    sources = {group.became: group.id for group in reversed(groups)}
    old = set((version.report or {}).get("parted", ())) - sources.keys()
    new = set(session.scalars(made_here)) - old
    added = [node for node in version.tree if node["id"] in new and not node["replaced_by"]]
    for node in added:
        summary = f"A new kind was added, with {node['support']:,} samples: {events.KIND}."
        origin = {"version": version.number, "group": sources.get(node["id"]), "parent": node["parent"]}
        events.add(
            session,
            model,
            "kind_added",
            summary,
            origin | {"support": node["support"]},
            prototype=node["id"],
            time=row.latest if row else None,
        )
    if added and version.kind == "update":
        watches.note_young(session, model, [node["id"] for node in added])

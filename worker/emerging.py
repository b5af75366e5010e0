"""Seeks emerging groups in a new version's memory, before the transaction that stores both."""

from collections.abc import Collection
from datetime import UTC, datetime
from functools import partial

from gmat import GMAT
from gmat.records import Array, Group, Report
from gmat_app.store import emerging, samples, similar
from gmat_app.store.emerging import DatedGroup
from gmat_app.store.samples import Place
from gmat_app.store.tables import BatchRow, EmergingRow, ModelRow
from gmat_worker.lease import Lease

# A search reads every remembered sample. Among more than `FEW`, it waits until this share of them is new.
FEW, NEW = 2000, 0.005


def seek(
    lease: Lease, model: ModelRow, learner: GMAT, report: Report, new: Collection[BatchRow]
) -> EmergingRow:
    """The groups as they are after a job that has learned the `new` batches."""
    groups = lease.read(partial(emerging.known, model=model))
    before = lease.read(lambda session: session.get(EmergingRow, (model.id, model.active_version or 0)))
    unseen, is_update = (before.unseen if before else 0) + report.rows, report.kind == "update"
    if (is_update or groups) and (
        unseen >= NEW * (report.remembered - FEW) or report.outliers or report.added
    ):
        known, unseen = {group.id: group for group in groups}, 0
        found = learner.emerging(groups, embed=partial(_embed, lease, learner))
        groups = [dated for group in found if (dated := _dated(lease, group, known.get(group.id)))]
    lasts = [Place(batch.id, batch.rows - 1) for batch in new if is_update and report.added]
    return EmergingRow(
        unseen=unseen,
        latest=max(_times(lease, lasts, whole_chunks=True), default=None),
        groups=[group.model_dump(mode="json") for group in groups],
    )


def _embed(lease: Lease, learner: GMAT, ids: list[str]) -> dict[str, Array]:
    places = list(filter(None, map(Place.parse, ids)))
    found = lease.read(lambda session: similar.embed_each(session, learner, places))
    return {str(place): row for place, row in found.items()}


def _dated(lease: Lease, group: Group, before: DatedGroup | None) -> DatedGroup | None:
    places = filter(None, map(Place.parse, group.members if group.status == "emerging" else ()))
    times = [datetime.fromtimestamp(time, UTC) for time in _times(lease, list(places))]
    times += [before.first_seen, before.last_seen] if before else []
    if not times:
        return None
    dates = {"first_seen": min(times), "last_seen": max(times)}
    return DatedGroup(**group.model_dump() | dates | {"examples": []})


def _times(lease: Lease, places: list[Place], *, whole_chunks: bool = False) -> list[float]:
    times = []
    for first, here in lease.read(partial(samples.by_chunk, places=places)).items():
        chunk = lease.read(partial(samples.read_chunk, batch_id=first.batch_id, start=first.row))
        if chunk is not None and chunk.times is not None:
            times += chunk.times[slice(None) if whole_chunks else [p.row - first.row for p in here]].tolist()
    return times

"""Writes down what a prototype's new label means for the samples in it that have a label of their own."""

from collections.abc import Iterator, Mapping

from sqlalchemy.orm import Session

from gmat_app.store import labels, prototypes, versions
from gmat_app.store.samples import Place
from gmat_app.store.tables import JobRow, LabelChangeRow, ModelRow
from gmat_worker.lease import Lease
from gmat_worker.snapshot import Snapshot, StaleError, Stock, Stored, take_all


def overrule(lease: Lease, device: str) -> dict[int, labels.Said]:
    """For the pending labels of prototypes, which it returns. Doing it twice changes nothing."""
    whole = lease.read(lambda session: pending(session, Snapshot.take(session, lease).model))
    if not whole:
        return {}
    snapshot, stock = lease.read(lambda session: take_all(session, lease))
    heirs = lease.read(lambda session: _heirs(session, snapshot.model, whole))
    found = dict(_overruled(lease, device, snapshot, stock, heirs))

    def store(session: Session, model: ModelRow, _: JobRow) -> None:
        snapshot.require_usable(session, stock.learned)
        if pending(session, model) != whole or model.active_version != snapshot.model.active_version:
            raise StaleError
        later = labels.answers(session, model, LabelChangeRow.number > snapshot.model.last_label).said
        changes = (
            LabelChangeRow(
                **place._asdict(),
                prototype=word.prototype,
                action="withdraw" if word.label is None else "label",
                label=word.label,
                author=word.author,
                created_at=word.time,
            )
            for place, word in found.items()
            if place not in later
        )
        labels.add(session, model, changes)

    lease.write(store)
    return whole


def pending(session: Session, model: ModelRow) -> dict[int, labels.Said]:
    return labels.for_prototypes(session, model, after=labels.learned_up_to(session, model))


def _heirs(session: Session, model: ModelRow, whole: Mapping[int, labels.Said]) -> dict[int, labels.Said]:
    """The latest word on each current prototype: of itself, or of one that it was split from."""
    version = versions.get(session, model)
    nodes, heirs = prototypes.tree(version), {}
    for heir in prototypes.current_ids(version):
        line = [heir]
        while (parent := nodes[line[-1]].parent) is not None:
            line.append(parent)
        if words := [whole[node] for node in line if node in whole and heir in nodes[node].current]:
            heirs[heir] = max(words, key=lambda word: word.number)
    return heirs


def _overruled(
    lease: Lease, device: str, snapshot: Snapshot, stock: Stock, heirs: Mapping[int, labels.Said]
) -> Iterator[tuple[Place, labels.Said]]:
    learner, said = snapshot.learner(lease, device), stock.answers.said
    rate = learner.settings.false_alarm_rate
    for chunk in Stored(lease, stock.learned, stock.answers.labels):
        if not (rows := [row for row, label in enumerate(chunk.labels or ()) if label is not None]):
            continue
        part = chunk.take(rows)
        places = filter(None, map(Place.parse, part.ids or ()))
        for place, label, owner in zip(
            places, part.labels or (), learner.placer.assign(part, rate).prototype, strict=True
        ):
            word = heirs.get(int(owner))
            if word and word.label != label and (place not in said or said[place].number < word.number):
                yield place, word

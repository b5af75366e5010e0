"""The stored samples nearest to given ones: shortlisted by their sketches, and then measured exactly."""

from collections import defaultdict
from typing import TYPE_CHECKING

import numpy as np
from sqlalchemy import select
from sqlalchemy.orm import Session

from gmat.inputs import Samples
from gmat.records import Array
from gmat_app.store import embeddings, members, placements, samples
from gmat_app.store.members import Member
from gmat_app.store.samples import Place
from gmat_app.store.sketches import Sketcher
from gmat_app.store.tables import EpochRow, ModelRow, SpanRow

if TYPE_CHECKING:
    from gmat import GMAT

ESTIMATES_AT_ONCE = 2**21
MEASURED_AT_ONCE = 2000  # samples


def nearest(
    session: Session, model: ModelRow, learner: "GMAT", queries: Array, top: int
) -> list[list[tuple[Member, float]]]:
    """For each embedding, so many samples with their Euclidean distances, nearest first."""
    shortlists: list[list[int]] = [[] for _ in queries]
    for epoch in session.scalars(select(EpochRow).filter_by(model_id=model.id)).all():
        for shortlist, serials in zip(
            shortlists, _shortlists(session, model, epoch, queries, top), strict=True
        ):
            shortlist += serials
    askers = defaultdict(list)
    for query, shortlist in enumerate(shortlists):
        for serial in shortlist:
            askers[serial].append(query)
    found = members.by_serial(session, model, list(askers))
    serials, distances = list(found), [list[tuple[float, int]]() for _ in queries]
    at_once = min(MEASURED_AT_ONCE, learner.placer.rows_at_once)
    for start in range(0, len(serials), at_once):
        group = serials[start : start + at_once]
        embedded = embed(session, learner, [found[serial].place for serial in group])
        for serial, x in zip(group, embedded.astype(float), strict=True):
            for query in askers[serial]:
                distances[query].append((float(np.linalg.norm(x - queries[query])), serial))
    return [[(found[serial], distance) for distance, serial in sorted(each)[:top]] for each in distances]


def embed(session: Session, learner: "GMAT", places: list[Place]) -> Array:
    """Of stored samples."""
    found = embed_each(session, learner, places)
    return np.stack([found[place] for place in places])


def embed_each(session: Session, learner: "GMAT", places: list[Place]) -> dict[Place, Array]:
    """Of those that are still stored. A pretrained model runs only for those whose features aren't kept."""
    placer = learner.placer
    kept = embeddings.fetch(session, places, key) if (key := placer.pretrained_key) else {}
    features = dict(kept) if placer.is_all_pretrained else {}
    for known in (True, False):
        wanted = [place for place in places if place not in features and (place in kept) == known]
        if fetched := list(samples.fetch(session, wanted)):
            found = [place for here, _ in fetched for place in here]
            pretrained = np.stack([kept[place] for place in found]) if known else None
            made = placer.features(Samples.concat([part for _, part in fetched]), pretrained)
            features.update(zip(found, made, strict=True))
    return dict(zip(features, placer.embed(np.stack([*features.values()])), strict=True)) if features else {}


def _shortlists(
    session: Session, model: ModelRow, epoch: EpochRow, queries: Array, top: int
) -> list[list[int]]:
    """For each query, the serials of the epoch's samples that seem nearest."""
    sketcher = Sketcher(epoch)
    estimate, length = sketcher.estimator(queries), sketcher.candidates * max(top, 5)
    best, best_serials = np.empty((len(queries), 0)), np.empty((len(queries), 0), np.int64)
    rows = max(1, ESTIMATES_AT_ONCE // len(queries))
    for block in placements.blocks(session, model, SpanRow.sketches, SpanRow.epoch == epoch.number):
        sketches, serials = np.frombuffer(block.data, sketcher.dtype), block.serials
        for start in range(0, len(serials), rows):
            squared, among = estimate(sketches[start : start + rows]).T, serials[start : start + rows]
            if best.shape[1] == length:
                nearer = (squared < best.max(1, keepdims=True)).any(0)
                squared, among = squared[:, nearer], among[nearer]
            best = np.hstack([best, squared])
            best_serials = np.hstack([best_serials, np.broadcast_to(among, squared.shape)])
            if best.shape[1] > length:
                first = best.argpartition(length, axis=1)[:, :length]
                best, best_serials = (
                    np.take_along_axis(best, first, 1),
                    np.take_along_axis(best_serials, first, 1),
                )
    listed: list[list[int]] = best_serials.tolist()
    return listed

"""Runs the pretrained model over stored texts and photos that it hasn't seen, before a job reads them."""

import time
from collections.abc import Collection, Sequence
from functools import partial
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

import numpy as np
from sqlalchemy.orm import Session

from gmat import GMAT
from gmat.inputs import Samples
from gmat.records import Array
from gmat_app.store import batches, embeddings, placing
from gmat_app.store import shards as stored_shards
from gmat_app.store.samples import Place
from gmat_app.store.shards import Piece, Plan
from gmat_app.store.tables import BatchRow
from gmat_worker import pieces, shards
from gmat_worker.lease import Lease
from gmat_worker.setting_aside import OF_SAMPLES

if TYPE_CHECKING:
    from gmat.features.embedder import Embedder

SHARE = 0.5  # of a job's progress. The library counts about as much for reading such samples

_embedders: "WeakKeyDictionary[GMAT, Embedder]" = WeakKeyDictionary()


def prepare(lease: Lease, learner: GMAT, version: int | None, stored: Collection[BatchRow]) -> None:
    """`learner` is that version, or untrained. It embeds for itself whatever this leaves undone."""
    spec = learner.input
    if not (spec and spec.backbone and stored):
        return

    def plan() -> Sequence[Plan]:
        chunks, rows = pieces.of_batches(lease, stored, spec)
        if not chunks or (first := pieces.Reader(lease).samples(chunks[0])) is None:
            return []
        key = _embedder(learner, first).key
        spans = [span for chunk in chunks for span in chunk.cut(embeddings.SPAN_ROWS[str(spec.kind)])]
        return stored_shards.grouped(lease.read(partial(embeddings.lacking, spans=spans, key=key)), rows)

    if shards.spread(lease, embed, learner, version, plan, lease.progress(0, SHARE), "embedding samples"):
        lease.write(lambda session, _, job: stored_shards.clear(session, job))


@shards.kind
def embed(lease: Lease, learner: GMAT, plan: Plan) -> shards.Done:
    # Placing embeds new samples too. It keeps off while there are shards, but may be in mid-step.
    while lease.read(partial(placing.is_under_way, model_id=lease.job.model_id)):
        time.sleep(shards.WAIT_SECONDS)
    try:
        key, made = _features(lease, learner, plan.pieces)
    except OF_SAMPLES:  # the learner meets the fault too, where an update can set its batch aside
        key, made = "", {}

    def store(session: Session) -> None:
        left = batches.stored(session, {first.batch_id for first in made})
        for first, features in made.items():
            if first.batch_id in left:
                embeddings.put(session, first, features, key)

    return shards.Done(store)


def _features(lease: Lease, learner: GMAT, spans: Sequence[Piece]) -> tuple[str, dict[Place, Array]]:
    """The embedder's key, and the features of each span that is still stored and still lacks them."""
    reader = pieces.Reader(lease)
    if not (found := {span: part for span in spans if (part := reader.samples(span)) is not None}):
        return "", {}
    embedder = _embedder(learner, next(iter(found.values())))
    if not (spans := lease.read(partial(embeddings.lacking, spans=list(found), key=embedder.key))):
        return "", {}
    features = embedder(Samples.concat([found[span] for span in spans]))
    parts = np.split(features, np.cumsum([span.rows for span in spans[:-1]], dtype=int))
    firsts = (Place(str(span.batch_id), span.start) for span in spans)
    return embedder.key, dict(zip(firsts, parts, strict=True))


def _embedder(learner: GMAT, samples: Samples) -> "Embedder":
    """Made once, since an untrained model runs its network to make one."""
    if learner not in _embedders:
        _embedders[learner] = learner.embedder(samples)
    return _embedders[learner]

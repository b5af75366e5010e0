"""Runs the pretrained model over stored texts and photos that it hasn't seen, before a job reads them."""

import time
from collections.abc import Collection, Sequence
from functools import partial
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from sqlalchemy.orm import Session

from gmat import GMAT
from gmat.inputs import Samples
from gmat_app.store import batches, embeddings, placing
from gmat_app.store import shards as stored_shards
from gmat_app.store.samples import Place
from gmat_app.store.shards import Piece, Plan
from gmat_app.store.tables import BatchRow
from gmat_worker import pieces, shards
from gmat_worker.lease import Lease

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
    reader = pieces.Reader(lease)
    found = {span: part for span in plan.pieces if (part := reader.samples(span)) is not None}
    if not found:
        return shards.Done(lambda _: None)
    embedder = _embedder(learner, next(iter(found.values())))
    spans = lease.read(partial(embeddings.lacking, spans=list(found), key=embedder.key))
    features = embedder(Samples.concat([found[span] for span in spans])) if spans else None

    def store(session: Session) -> None:
        start, left = 0, batches.stored(session, {str(span.batch_id) for span in spans})
        for span in spans:
            mine = slice(start, start := start + span.rows)
            if features is not None and span.batch_id in left:
                embeddings.put(session, _first(span), features[mine], embedder.key)

    return shards.Done(store)


def _embedder(learner: GMAT, samples: Samples) -> "Embedder":
    """Made once, since an untrained model runs its network to make one."""
    if learner not in _embedders:
        _embedders[learner] = learner.embedder(samples)
    return _embedders[learner]


def _first(span: Piece) -> Place:
    return Place(str(span.batch_id), span.start)

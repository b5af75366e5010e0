"""What a pretrained model made of each stored sample, so that it need not run again."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable

import numpy as np
from sqlalchemy import select
from sqlalchemy.orm import Session

from gmat.records import Array
from gmat_app.store.database import in_groups
from gmat_app.store.samples import Place
from gmat_app.store.tables import EmbeddingRow


def put(session: Session, first: Place, features: Array, key: str) -> None:
    """Of the samples that lie in a row from `first` on."""
    fields = {"rows": len(features), "dtype": features.dtype.str, "data": features.tobytes()}
    session.merge(EmbeddingRow(batch_id=first.batch_id, start=first.row, features_key=key, **fields))


def get(session: Session, first: Place, key: str) -> Array | None:
    """Those that were put there, unless they were made by another pretrained model."""
    query = select(EmbeddingRow.rows, EmbeddingRow.dtype, EmbeddingRow.data)
    query = query.filter_by(batch_id=first.batch_id, start=first.row, features_key=key)
    found = session.execute(query).first()
    return None if found is None else np.frombuffer(found.data, found.dtype).reshape(found.rows, -1).copy()


def fetch(session: Session, places: Iterable[Place], key: str) -> dict[Place, Array]:
    """The features of those that have any with this key, which is a model's `placer.pretrained_key`."""
    wanted = sorted(set(places))
    edges: dict[str, list[tuple[int, int]]] = defaultdict(list)
    query = select(EmbeddingRow.batch_id, EmbeddingRow.start, EmbeddingRow.rows).order_by(EmbeddingRow.start)
    for group in in_groups(place.batch_id for place in wanted):
        for batch_id, start, rows in session.execute(query.where(EmbeddingRow.batch_id.in_(group))):
            edges[batch_id].append((start, start + rows))
    by_span = defaultdict(list)
    for place in wanted:
        spans = edges[place.batch_id]
        if (after := bisect_right(spans, place.row, key=lambda span: span[0])) and place.row < spans[
            after - 1
        ][1]:
            by_span[Place(place.batch_id, spans[after - 1][0])].append(place)
    found: dict[Place, Array] = {}
    for first, here in by_span.items():
        if (features := get(session, first, key)) is not None:
            found.update(zip(here, features[[place.row - first.row for place in here]], strict=True))
    return found

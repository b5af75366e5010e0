"""What a pretrained model made of each stored sample, so that it need not run again.

They are kept by the span. Whoever writes one cuts a chunk at the same places, so spans never overlap.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import groupby

import numpy as np
from sqlalchemy import select
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.orm import Session

from gmat.inputs import Lookup
from gmat.records import Array
from gmat_app.store.database import in_groups
from gmat_app.store.samples import Place, Read
from gmat_app.store.shards import Piece
from gmat_app.store.tables import EmbeddingRow

SPAN_ROWS = {"image": 16, "text": 64, "table": 64}  # a few seconds of a pretrained model
SPANS_AT_ONCE = 200


def put(session: Session, first: Place, features: Array, key: str) -> None:
    """Of the samples that lie in a row from `first` on. Any by the same model that are there already stay."""
    dialect = sqlite if session.get_bind().dialect.name == "sqlite" else postgresql
    fields = {"features_key": key, "rows": len(features), "dtype": features.dtype.str}
    new = dialect.insert(EmbeddingRow).values(
        batch_id=first.batch_id, start=first.row, data=features.tobytes(), **fields
    )
    changes = {name: new.excluded[name] for name in (*fields, "data")}
    session.execute(
        new.on_conflict_do_update(
            index_elements=["batch_id", "start"], set_=changes, where=EmbeddingRow.features_key != key
        )
    )


def get(session: Session, first: Place, key: str) -> Array | None:
    """Those that were put there, unless they were made by another pretrained model."""
    return _spans(session, first.batch_id, [first.row], key).get(first.row)


def lacking(session: Session, spans: Sequence[Piece], key: str) -> list[Piece]:
    """Those of the spans that have none with this key."""
    query = select(EmbeddingRow.batch_id, EmbeddingRow.start).filter_by(features_key=key)
    starts = [span.start for span in spans] or [0]
    query = query.where(EmbeddingRow.start.between(min(starts), max(starts)))
    groups = in_groups(str(span.batch_id) for span in spans)
    kept = {
        tuple(row) for ids in groups for row in session.execute(query.where(EmbeddingRow.batch_id.in_(ids)))
    }
    return [span for span in spans if (span.batch_id, span.start) not in kept]


def fetch(session: Session, places: Iterable[Place], key: str) -> dict[Place, Array]:
    """The features of those that have any with this key, which is a model's `placer.pretrained_key`."""
    found: dict[Place, Array] = {}
    for batch_id, group in groupby(sorted(set(places)), lambda place: place.batch_id):
        wanted = list(group)
        near = EmbeddingRow.start.between(wanted[0].row - max(SPAN_ROWS.values()), wanted[-1].row)
        query = select(EmbeddingRow.start).filter_by(batch_id=batch_id).where(near)
        edges, by_span = sorted(session.scalars(query)), defaultdict(list)
        for place in wanted:
            if after := bisect_right(edges, place.row):
                by_span[edges[after - 1]].append(place)
        starts = list(by_span)
        for at in range(0, len(starts), SPANS_AT_ONCE):
            for start, features in _spans(session, batch_id, starts[at : at + SPANS_AT_ONCE], key).items():
                here = [place for place in by_span[start] if place.row < start + len(features)]
                found.update(zip(here, features[[place.row - start for place in here]], strict=True))
    return found


def lookup(read: Read) -> Lookup:
    """For samples whose ids are their places."""

    def look(key: str, ids: list[str]) -> dict[str, Array]:
        places = filter(None, map(Place.parse, ids))
        return {str(place): row for place, row in read(partial(fetch, places=list(places), key=key)).items()}

    return look


def _spans(session: Session, batch_id: str, starts: list[int], key: str) -> dict[int, Array]:
    query = select(EmbeddingRow.start, EmbeddingRow.rows, EmbeddingRow.dtype, EmbeddingRow.data)
    query = query.filter_by(batch_id=batch_id, features_key=key).where(EmbeddingRow.start.in_(starts))
    return {
        span.start: np.frombuffer(span.data, span.dtype).reshape(span.rows, -1).copy()
        for span in session.execute(query)
    }

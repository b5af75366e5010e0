"""A version's file, in parts. PostgreSQL stores a value of up to 1 GB, but can't dump one over 512 MB."""

import io

from sqlalchemy import insert, select
from sqlalchemy.orm import Session

from gmat_app.store.tables import WeightPartRow, WeightsRow

PART_BYTES = 32 * 2**20


def write(session: Session, model_id: str, version: int, data: bytes) -> None:
    key = {"model_id": model_id, "version": version}
    session.execute(insert(WeightsRow), key | {"data": data[:PART_BYTES]})
    for start in range(PART_BYTES, len(data), PART_BYTES):
        session.execute(
            insert(WeightPartRow), key | {"start": start, "data": data[start : start + PART_BYTES]}
        )


def read(session: Session, model_id: str, version: int) -> bytes:
    """Whatever is stored, which is for the caller to check."""
    key = {"model_id": model_id, "version": version}
    file = io.BytesIO()
    file.write(session.scalar(select(WeightsRow.data).filter_by(**key)) or b"")
    for start in sorted(session.scalars(select(WeightPartRow.start).filter_by(**key))):
        file.write(session.scalar(select(WeightPartRow.data).filter_by(start=start, **key)) or b"")
    return file.getvalue()

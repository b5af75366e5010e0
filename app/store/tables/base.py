"""What the tables share: their base class, and their kinds of column."""

import secrets
import time
from datetime import UTC, datetime
from typing import Annotated, Any, ClassVar

from sqlalchemy import (
    JSON,
    BigInteger,
    DateTime,
    Dialect,
    ForeignKey,
    MetaData,
    Text,
    TypeDecorator,
    bindparam,
)
from sqlalchemy.orm import DeclarativeBase, mapped_column


def now() -> datetime:
    return datetime.now(UTC)


def new_id() -> str:
    """Sorts by time, and can't be foreseen, so no sample id of a user's is in a later batch's way."""
    return f"{time.time_ns() // 1000:014x}{secrets.token_hex(3)}"


class UtcTime(TypeDecorator[datetime]):
    """SQLite forgets time zones, and PostgreSQL answers in the session's."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and (value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC))


Id = Annotated[str, mapped_column(primary_key=True, default=new_id)]
Created = Annotated[datetime, mapped_column(default=now)]
OfModel = Annotated[str, mapped_column(ForeignKey("models.id", ondelete="CASCADE"))]
OfBatch = Annotated[str, mapped_column(ForeignKey("batches.id", ondelete="CASCADE"))]
OfJob = Annotated[str, mapped_column(ForeignKey("jobs.id", ondelete="CASCADE"))]
OfScoring = Annotated[str, mapped_column(ForeignKey("scorings.job_id", ondelete="CASCADE"))]


# The time at which a statement runs. With it, one that is polled is built once, which is most of its cost.
PRESENT = bindparam(None, type_=UtcTime, callable_=now)


class Base(DeclarativeBase):
    metadata = MetaData(
        naming_convention={
            "pk": "pk_%(table_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        }
    )
    type_annotation_map: ClassVar[dict[Any, Any]] = {
        str: Text,
        int: BigInteger,
        datetime: UtcTime,
        dict[str, Any]: JSON(none_as_null=True),
        list[Any]: JSON(none_as_null=True),
    }

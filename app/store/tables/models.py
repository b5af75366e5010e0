"""Models and their versions."""

from datetime import datetime
from enum import StrEnum
from typing import Any

from sqlalchemy import ForeignKeyConstraint, Index, false
from sqlalchemy.orm import Mapped, mapped_column

from gmat_app.store.policy import ModelSettings
from gmat_app.store.tables.base import Base, Created, Id, OfModel


class VersionStatus(StrEnum):
    ACTIVE = "active"  # the one that answers
    INACTIVE = "inactive"  # was active once, and can be again
    HELD = "held"  # not activated; `held_reason` says why
    PRUNED = "pruned"  # its weights are gone, its record stays


class ModelRow(Base):
    __tablename__ = "models"

    id: Mapped[Id]  # a model that is deleted and made again under its name gets another
    name: Mapped[str] = mapped_column(unique=True)
    declared_input: Mapped[dict[str, Any] | None]  # what the user said of the input
    input: Mapped[dict[str, Any] | None]  # that, completed by the first batch
    chosen_settings: Mapped[dict[str, Any]] = mapped_column(default=dict)  # only those that the user set
    active_version: Mapped[int | None]
    revision: Mapped[int] = mapped_column(default=0)  # rises whenever an answer may change
    last_version: Mapped[int] = mapped_column(default=0)
    last_label: Mapped[int] = mapped_column(default=0)
    next_prototype: Mapped[int] = mapped_column(default=0)
    last_update_at: Mapped[datetime | None]  # when an update was last submitted, whatever became of it
    created_at: Mapped[Created]

    @property
    def settings(self) -> ModelSettings:
        return ModelSettings(**self.chosen_settings)


class VersionRow(Base):
    __tablename__ = "versions"
    __table_args__ = (Index(None, "model_id", "status"),)

    model_id: Mapped[OfModel] = mapped_column(primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True)
    parent: Mapped[int | None]  # None after `train` or an import
    kind: Mapped[str]
    status: Mapped[str]
    held_reason: Mapped[str | None]
    job_id: Mapped[str | None]  # a version outlives the record of its job
    settings: Mapped[dict[str, Any]]
    input: Mapped[dict[str, Any]]
    batches: Mapped[list[Any]]  # learned here, on top of the parent's
    last_label: Mapped[int]  # it has learned every label change up to this number
    prototypes: Mapped[int]
    size: Mapped[int]
    checksum: Mapped[str]
    routine: Mapped[bool] = mapped_column(default=False, server_default=false())  # so it may be thinned
    created_at: Mapped[Created]
    report: Mapped[dict[str, Any] | None] = mapped_column(deferred=True)
    tree: Mapped[list[Any]] = mapped_column(deferred=True)  # of `gmat.records.Prototype`; empty if thinned


class WeightsRow(Base):
    """The start of a version's file, which is mostly all of it. `store.weights` reads and writes it."""

    __tablename__ = "weights"

    model_id: Mapped[OfModel] = mapped_column(primary_key=True)
    version: Mapped[int] = mapped_column(primary_key=True)
    data: Mapped[bytes]


class WeightPartRow(Base):
    """A further part of a large file."""

    __tablename__ = "weight_parts"
    __table_args__ = (
        ForeignKeyConstraint(
            ["model_id", "version"], ["weights.model_id", "weights.version"], ondelete="CASCADE"
        ),
    )

    model_id: Mapped[str] = mapped_column(primary_key=True)
    version: Mapped[int] = mapped_column(primary_key=True)
    start: Mapped[int] = mapped_column(primary_key=True)
    data: Mapped[bytes]


class PrototypeRow(Base):
    """What belongs to an id, whatever the version."""

    __tablename__ = "prototypes"

    model_id: Mapped[OfModel] = mapped_column(primary_key=True)
    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str | None]
    created_in: Mapped[int]
    origin: Mapped[str | None]  # the id of the model that it was imported from
    successors: Mapped[list[Any] | None]  # where its samples went, in each `train` that retired it
    predecessors: Mapped[list[Any] | None]  # the prototypes that had its samples before it was made


class ActivationRow(Base):
    __tablename__ = "activations"

    id: Mapped[Id]
    model_id: Mapped[OfModel] = mapped_column(index=True)
    version: Mapped[int]
    previous: Mapped[int | None]
    actor: Mapped[str]
    created_at: Mapped[Created]

"""The service's replies. Fields that a later release adds are kept, as attributes."""

from datetime import datetime
from typing import Any, Generic, Literal, TypeVar

from pydantic import BaseModel, ConfigDict

from gmat.inputs import InputSpec
from gmat.records import Report

T = TypeVar("T")

Scope = Literal["read", "write", "admin"]


class Reply(BaseModel):
    model_config = ConfigDict(extra="allow", frozen=True)


class Model(Reply):
    name: str
    input: dict[str, Any] | None
    settings: dict[str, Any]
    active_version: int | None
    held_versions: list[int]
    prototypes: int
    stored_rows: int
    pending_rows: int
    pending_labels: int
    captured_rows: int

    @property
    def input_spec(self) -> InputSpec | None:
        """`input`, as the library takes it."""
        return None if self.input is None else InputSpec(**self.input)


class Activated(Model):
    """A model whose active version has just changed."""

    pending_batches: list[str]  # the next update learns them, unless they are excluded
    erased_batches: list[str]  # this version never learned them, and now it can't


class Batch(Reply):
    id: str
    rows: int
    labelled: int
    status: Literal["pending", "learned", "excluded", "erased"]
    notes: list[str]


class StoredSample(Reply):
    sample: Any
    label: str | None


class Job(Reply):
    id: str
    model: str
    kind: str
    status: Literal["queued", "running", "succeeded", "failed", "cancelled"]
    progress: float
    stage: str | None
    version: int | None  # None when there was nothing to learn
    activated: bool  # False beside a version means that it is held
    result: dict[str, Any] | None
    error: str | None
    error_code: str | None
    created_at: datetime

    @property
    def report(self) -> Report | None:
        """What a job that made a version did."""
        return None if self.version is None or self.result is None else Report.model_validate(self.result)


class Version(Reply):
    number: int
    status: Literal["active", "inactive", "held", "pruned"]
    kind: str
    parent: int | None
    prototypes: int
    batches: list[str]
    held_reason: str | None
    created_at: datetime
    report: Report | None = None  # not in lists


class Imported(Version):
    notes: list[str] = []  # what was left out of the file


class Prototype(Reply):
    id: int
    name: str | None
    parent: int | None
    support: int
    label: str | None
    labels: dict[str, float]  # each label's share
    created_in: int
    retired: bool
    replaced_by: list[int]
    mean: Any = None  # these three come with `profiles=True`, or when one prototype is asked for
    spread: Any = None
    words: list[str] | None = None


class Key(Reply):
    id: str
    name: str
    scope: Scope
    created_at: datetime


class NewKey(Key):
    key: str  # shown this once


class Assignment(Reply):
    id: str | None = None
    prototype: int
    name: str | None
    weight: float
    label: str | None
    confidence: float | None
    novelty_score: float
    is_novel: bool


class Reconstruction(Reply):
    id: str | None = None
    reconstruction: Any
    error: float


class Embedding(Reply):
    id: str | None = None
    embedding: list[float]


class Scored(Reply, Generic[T]):
    """One result per sample, in order, all from one version."""

    version: int
    results: list[T]

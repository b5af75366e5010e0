"""The service's replies. Fields that a later release adds are kept, as attributes."""

from datetime import datetime
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeVar

from pydantic import BaseModel, ConfigDict

from gmat import records
from gmat.inputs import InputSpec
from gmat.records import Explanation, Mark, Report, to_frame

if TYPE_CHECKING:
    from pandas import DataFrame

T = TypeVar("T", bound=BaseModel)

Scope = Literal["read", "write", "admin"]
DeliveryStatus = Literal["pending", "delivered", "failed"]


class Reply(BaseModel):
    model_config = ConfigDict(extra="allow", frozen=True)


class Model(Reply):
    name: str
    input: dict[str, Any] | None
    columns: list[dict[str, Any]] | None = None  # a table's, with how each is read
    time_and_meta: dict[str, Any] = {}  # the columns of those, which it remembers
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
        whole = self.time_and_meta | ({"columns": self.columns} if self.columns else {})
        return None if self.input is None else InputSpec(**self.input | whole)

    @property
    def is_settled(self) -> bool:
        """Whether samples have completed `input`. Until then it is only what was declared."""
        return bool(self.stored_rows or self.active_version)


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
    skipped: int  # rows whose ids were taken
    filename: str | None
    duplicate_of: str | None  # an earlier batch of the same samples
    created_at: str  # ISO 8601


class Stored(list[Batch]):
    """The batches of one upload. There are none if it had no new row."""

    def __init__(self) -> None:
        self.skipped = 0  # rows whose ids were taken
        self.notes: list[str] = []  # what was left out or changed in reading
        self.warnings: list[str] = []  # of samples that were sent before


class Preview(Reply):
    input: dict[str, Any] | None
    rows: int
    labelled: int
    notes: list[str]
    samples: list[Any]  # the first few, as they would be stored
    labels: list[str | None]
    times: list[datetime | None]  # None where it would be the time of arrival
    meta: list[dict[str, Any]]


class Capture(Reply):
    id: str
    sample: Any
    time: datetime
    meta: dict[str, Any]
    label: str | None
    fair: bool  # drawn at random from the traffic, rather than for being strange
    version: int
    prototype: int
    novelty_score: float
    is_novel: bool
    created_at: datetime


class StoredSample(Reply):
    id: str
    sample: Any
    time: datetime
    meta: dict[str, Any]
    label: str | None
    kept: bool = False  # a person has confirmed the label
    labelled_by: str | None = None  # these two are None while the label is as it was uploaded
    labelled_at: datetime | None = None
    labelled_through: int | None = None  # the prototype, if the label was given to all of one
    label_pending: bool = False


class Label(Reply):
    label: str
    learned: bool
    pending: int  # how often it waits for an update


class Doubt(records.Doubt):
    sample: Any
    time: datetime
    meta: dict[str, Any]


class Losses(Reply):
    summary: str  # empty if nothing would be lost
    names: list[dict[str, Any]]  # each with its `prototype`, `name` and `fate`
    labels: list[dict[str, Any]]  # each with its `sample_id` or `prototype`, and `label`
    unlearned_labels: int
    unlearned_rows: int


class Query(records.Query):
    time: datetime | None = None  # these two are None for a generated sample
    meta: dict[str, Any] | None = None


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


class Activation(Reply):
    version: int
    previous: int | None
    actor: str  # a key's name, or a job
    created_at: datetime


class Prototype(Reply):
    id: int
    name: str | None
    suggested_name: str | None = None  # to show while it has no name
    parent: int | None
    support: int
    label: str | None
    labels: dict[str, float]  # each label's share
    pending_label: str | None = None  # given to all of it, for the next update
    pending_withdrawal: bool = False
    created_in: int
    retired: bool
    replaced_by: list[int]
    first_seen: datetime | None = None  # the time of its first stored or recorded sample
    last_seen: datetime | None = None
    mean: Any = None  # these three come with `profiles=True`, or when one prototype is asked for
    spread: Any = None
    words: list[str] | None = None


class Point(Reply):
    id: int
    x: float
    y: float


class SamplePoint(Reply):
    sample_id: str
    prototype: int
    is_novel: bool
    x: float
    y: float


class Map(Reply):
    version: int
    prototypes: list[Point]
    samples: list[SamplePoint]


class AuditRecord(Reply):
    id: str
    key_id: str | None  # None for what the service did by a model's settings
    key_name: str
    action: str
    target: str
    details: dict[str, Any]
    created_at: datetime


class Worker(Reply):
    name: str
    queues: list[str]
    device: str
    seen_at: datetime


class Identity(Reply):
    id: str
    name: str
    scope: Scope
    models: list[str] | None = None  # those that it is limited to


class Key(Identity):
    created_at: datetime


class NewKey(Key):
    key: str  # shown this once
    notes: list[str] = []


class Event(Reply):
    id: str  # ids sort in the order of recording
    type: str
    model: str
    time: datetime  # when it happened
    prototype: int | None
    name: str | None  # that prototype's
    summary: str
    data: dict[str, Any]
    created_at: datetime  # when it was recorded


class Webhook(Reply):
    id: str
    url: str
    types: list[str] | None  # None for all
    model: str | None  # None for all
    pending: int
    failed: int
    created_at: datetime


class NewWebhook(Webhook):
    secret: str  # shown this once


class Attempt(Reply):
    time: datetime
    seconds: float
    status_code: int | None
    error: str | None


class Delivery(Reply):
    id: str
    event: str | None  # None for a test
    type: str
    status: DeliveryStatus
    attempts: int
    next_attempt_at: datetime | None
    log: list[Attempt]  # the last ten, oldest first
    created_at: datetime


class Assignment(Reply):
    id: str | None = None
    prototype: int
    name: str | None
    weight: float
    label: str | None
    confidence: float | None
    novelty_score: float
    is_novel: bool
    marks: list[Mark] = []


class Explained(Explanation, Reply):
    id: str | None = None


class Reconstruction(Reply):
    id: str | None = None
    reconstruction: Any
    error: float


class Embedding(Reply):
    id: str | None = None
    embedding: list[float]


class Scored(Reply, Generic[T]):
    """One result per sample, in order, all from one version.

    Of many files, or with bad rows set aside, each result also has its `file` and its `row` there.
    """

    version: int
    results: list[T]
    notes: list[str] = []  # what was left out or changed in reading

    def to_frame(self) -> "DataFrame":
        """A pandas DataFrame with a row for each result, and the version in the last column."""
        frame = to_frame(self.results)
        unused = [name for name in ("id", "file") if name in frame and frame[name].isna().all()]
        unused += ["marks"] if "marks" in frame and not frame["marks"].any() else []
        return frame.drop(columns=unused).assign(version=self.version)

"""What a model answers with, and what a learning run reports."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

if TYPE_CHECKING:
    from pandas import DataFrame

Array = NDArray[Any]

Strategy = Literal[
    "auto",
    "random",
    "least_confidence",
    "entropy",
    "margin",
    "information_density",
    "committee",
    "bald",
    "svm_margin",
    "expected_error",
    "badge",
    "core_set",
    "typical",
    "discriminator",
    "novelty",
    "synthesis",
]

MAX_BUDGET = 1000  # samples in one query
FINDINGS = 10  # the most that an explanation lists, of each sort
FINDINGS_IN_BRIEF = 3


class Record(BaseModel):
    model_config = ConfigDict(frozen=True)


class Mark(Record):
    """Something amiss with a sample's readings, whatever its novelty."""

    type: Literal["blank", "dead", "stuck", "short_past", "cut", "unreadable"]
    name: str | None = None  # the field, if it is dead or stuck
    text: str  # "flow has no reading, and always had one before"


def text_notes(marks: Iterable[Mark], samples: int) -> list[str]:
    """From all the marks of this many samples: how many texts were cut, and how many are unreadable."""
    counts = Counter(mark.text for mark in marks if mark.type in ("cut", "unreadable"))
    return [f"In {count:,} of {samples:,} samples, {text}." for text, count in counts.items()]


def brief_marks(marks: Iterable[Mark]) -> str:
    """For a table's cell: "stuck:flow; short_past"."""
    return "; ".join(mark.type if mark.name is None else f"{mark.type}:{mark.name}" for mark in marks)


@dataclass(frozen=True, kw_only=True, slots=True)
class Assignments:
    """One entry per sample, in order."""

    prototype: Array  # the id with the largest weight
    weight: Array  # that weight
    weights: Array  # samples x prototypes, columns in ascending id; each row sums to 1
    label: Array  # objects: a string, or None
    confidence: Array  # NaN where the label is None
    novelty_score: Array
    is_novel: Array
    marks: Array = field(default_factory=lambda: np.empty(0, object))  # objects: a tuple of `Mark`
    notes: tuple[str, ...] = ()  # on them all: that the model has seen too little for the rate

    def take(self, rows: slice) -> Self:
        """Those of some samples."""
        return type(self)(
            notes=self.notes,
            prototype=self.prototype[rows],
            weight=self.weight[rows],
            weights=self.weights[rows],
            label=self.label[rows],
            confidence=self.confidence[rows],
            novelty_score=self.novelty_score[rows],
            is_novel=self.is_novel[rows],
            marks=self.marks[rows],
        )

    def to_frame(self) -> "DataFrame":
        """A pandas DataFrame with a row for each sample. It lacks `weights`, and `marks` if all are empty."""
        names = ("prototype", "weight", "label", "confidence", "novelty_score", "is_novel")
        marks = {"marks": list(map(brief_marks, self.marks))} if any(self.marks) else {}
        return _frame({name: getattr(self, name) for name in names} | marks)


@dataclass(frozen=True, kw_only=True, slots=True)
class Reconstructions:
    samples: Any  # in the form and units they came in: an array, or a list of dicts for a table
    error: Array  # mean squared error in feature space


class Weight(Record):
    prototype: int
    weight: float
    distance: float  # Mahalanobis, to the prototype's nearest leaf


class Finding(Record):
    """One field, vector element or pixel of a sample, beside what its prototype expects there."""

    name: str
    value: float | str | bool | None
    expected: float | str | bool | None
    low: float | None = None
    high: float | None = None
    score: float  # standard deviations off (`deviating`), or evidence in nats (`deciding`)
    text: str  # "pressure is 9.1, expected 2.0 to 2.6"


class Peak(Record):
    x: int
    y: int
    value: float


class Box(Record):
    """As Pillow takes one: `right` and `bottom` are just outside it."""

    left: int
    top: int
    right: int
    bottom: int


class HeatMap(Record):
    """Where a photo is unlike those learned. Positions are in the pixels of the photo as sent, upright."""

    width: int
    height: int
    values: list[list[float]]  # rows of cells, which cover the photo evenly. One above 1 makes it novel
    peak: Peak
    box: Box | None  # around the peak's region of cells above 1 and above half the peak


class Features(Record):
    deviating: list[Finding]  # what makes the sample strange, strongest first
    deciding: list[Finding]  # what chose its prototype over the runner-up, strongest first
    deviation_map: list[list[float]] | None = None  # images: standard deviations off, per pixel
    heat_map: HeatMap | None = Field(default=None, exclude_if=lambda it: it is None)  # photos


class Explanation(Record):
    weights: list[Weight]
    features: Features
    marks: tuple[Mark, ...] = Field(default=(), exclude_if=lambda it: not it)  # as `assign` gives them

    def brief(self) -> dict[str, Any]:
        """As a row of a table: the heaviest prototype, and the strongest findings of each sort in words."""
        unread = [mark.text for mark in self.marks if mark.type in ("blank", "unreadable")]
        findings = {
            "deviating": unread + [each.text for each in self.features.deviating],
            "deciding": [each.text for each in self.features.deciding],
        }
        words = {sort: "; ".join(texts[:FINDINGS_IN_BRIEF]) for sort, texts in findings.items()}
        return self.weights[0].model_dump() | words | {"marks": brief_marks(self.marks)}


class Prototype(Record):
    """A node of the tree of splits. It is a current prototype unless it has been replaced."""

    id: int
    parent: int | None
    support: int  # real samples learned
    label: str | None
    labels: dict[str, float]  # each label's share
    leaves: int
    replaced_by: list[int]
    suggested_name: str | None = None  # a phrase, the telling fields, or else the label

    @property
    def current(self) -> list[int]:
        """The prototypes that stand for it today: itself, unless it has been replaced."""
        return self.replaced_by or [self.id]


class Profile(Record):
    """A prototype in the user's own form and units."""

    mean: Any
    spread: Any
    words: list[str] | None = None  # text: its distinctive words


class Candidate(Record):
    """A split or a merge that was considered."""

    action: Literal["split", "merge", "add"]
    of: list[int]  # the cycle's own numbers for its leaves or groups; ids in the `prototypes` stage
    strength: float
    accepted: bool
    reason: str


class Cycle(Record):
    stage: Literal["grow", "merge", "new_kinds", "prototypes", "leaves"]
    prototype: int | None = None  # in the `leaves` stage: whose they are
    count: int  # components once the cycle ended
    loss: float
    nmi: float | None = None
    candidates: list[Candidate]


class Retention(Record):
    prototype: int
    retained: float  # estimated share of its old samples that keep their prototype
    label_retained: float | None  # the same for their label
    moved: float  # how far its mean went, in its own standard deviations


class Group(Record):
    """Recent samples that lie together where few came before, and have no prototype of their own."""

    id: int
    status: Literal["emerging", "added", "dispersed"]
    members: list[str]  # their ids, the most central first. One that came without an id is "#" and a number
    nearest: int  # the prototype that had most of them
    became: int | None = None  # the prototype, once it is `added`
    evidence: float  # in nats, against chance
    examples: list[Any] = []  # the first few members, as samples, unless the memory only points at them


class Report(Record):
    """What one run of learning did."""

    kind: Literal["train", "update", "grow", "merge", "teach"]
    rows: int = 0
    seconds: float = 0.0
    prototypes: int = 0
    added: list[int] = []
    parted: list[int] = []  # those of them that had long been in the stream, as part of their parents
    moved: list[int] = []
    retired: list[int] = []
    outliers: int = 0  # scattered strange rows, left unlearned
    remembered: int = 0  # rows in the memory
    waiting: int = 0  # those of them that are in doubt, and have moved no prototype
    suggested_merges: list[list[int]] = []  # prototypes that have turned out to be one cluster
    replayed: int = 0  # generated samples that stood in for old data
    retention: list[Retention] = []
    retained: float | None = None  # over all old prototypes, weighted by support
    held_reason: str | None = None  # set when the forgetting check failed
    nmi: float | None = None
    cycles: list[Cycle] = []
    warnings: list[str] = []

    def followed_by(self, later: "Report") -> "Report":
        """This run and a later one, reported as one."""
        joined = ("added", "parted", "cycles", "warnings")
        lists = {name: getattr(self, name) + getattr(later, name) for name in joined}
        totals = {
            "seconds": self.seconds + later.seconds,
            **later.model_dump(include={"prototypes", "remembered", "waiting", "suggested_merges"}),
            "held_reason": self.held_reason or later.held_reason,
        }
        return self.model_copy(update=lists | totals)


@dataclass(frozen=True, kw_only=True, slots=True)
class Step:
    fraction: float  # from 0 to 1, never falling
    stage: str  # in words, for people
    cycle: Cycle | None = None  # set when one has just ended


# Called often while learning. Raise from it to stop: the model is then left as it was.
Progress = Callable[[Step], None]


class Query(Record):
    """A sample worth labelling."""

    sample_id: str | None  # None for a generated sample
    sample: Any
    score: float
    reason: str
    generated: bool = False


class Doubt(Record):
    """A label that the other samples contradict."""

    sample_id: str
    label: str
    suggested: str
    confidence: float


def to_frame(records: Iterable[BaseModel]) -> "DataFrame":
    """A pandas DataFrame with a row for each record or reply, and a column for each field."""

    def row(record: BaseModel) -> dict[str, Any]:
        if isinstance(record, Explanation):
            return record.model_dump(exclude={"weights", "features", "marks"}) | record.brief()
        fields = record.model_dump()
        return fields | {"marks": brief_marks(getattr(record, "marks", ()))} if "marks" in fields else fields

    return _frame([row(record) for record in records])


def _frame(data: Any) -> "DataFrame":
    import pandas  # no dependency of gmat's: whoever wants a DataFrame has it

    return pandas.DataFrame(data)

"""The model that users hold: how it is set up, learns and is stored."""

import time
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import torch
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags

from gmat.active import asking
from gmat.errors import HeldWarning, InputError
from gmat.features.embedder import Embedder
from gmat.inference.judging import Judge
from gmat.inference.predictor import Predictor, UnfittedError
from gmat.inputs import InputSpec, Samples
from gmat.inputs.batch import Batch
from gmat.inputs.labels import MINUS_ONE, means_unlabelled, to_labels
from gmat.learn import editing, emerging, naming, pipeline, remembering, spreading
from gmat.mixture import file
from gmat.mixture.memory import SETTLED
from gmat.mixture.state import State
from gmat.records import Array, Doubt, Group, Progress, Query, Report, Strategy
from gmat.run import Recall, Run
from gmat.settings import Settings


class GMAT(Predictor, TransformerMixin, BaseEstimator):
    """Learns the clusters in its samples, and answers for new samples.

    Any field of `Settings` is also a keyword, and `random_state` is another name for `seed`.

    `data` holds n samples: an array, a list, a DataFrame or a `Path`. The learning calls also take an
    iterable of `Samples`, which they read more than once. One that raises leaves the model as it was.
    Scoring is thread-safe, and always runs on the CPU.

    In the examples, `x` is 100 points around (0, 0) and then 100 around (9, 9), and `y` is their 0 or 1.
    """

    def __init__(
        self,
        settings: Settings | None = None,
        *,
        input: InputSpec | None = None,
        device: str | torch.device = "cpu",
        **overrides: Any,
    ) -> None:
        super().__init__(_overridden(settings or Settings(), overrides))
        self.device = device
        self.report: Report | None = None  # of the last run of learning
        self.next_id = 0  # no prototype is given a smaller id
        self.recall: Recall | None = None  # fetches the remembered samples that a file only points at
        self._given_input = input
        self._labels: Array | Callable[[], Array] | None = None

    # Learning

    def fit(self, data: Any, y: Any = None, *, labels: Any = None, progress: Progress | None = None) -> Self:
        """Learn from nothing. `y`, also called `labels`, is (n,). It may be missing, or None in places.

        >>> [prototype.support for prototype in GMAT().fit(x).prototypes]
        [100, 100]
        """
        batch = Batch(data, _either(y, labels), self._given_input, complete=False)
        _check_labels(batch, ())
        self._run(
            "train",
            batch.count,
            progress,
            lambda run: pipeline.learn(pipeline.blank(batch, self.next_id, run), batch, run),
        )
        self._labels = partial(_predictions, self.settings, self._known, batch)
        return self

    def partial_fit(
        self, data: Any, y: Any = None, *, labels: Any = None, progress: Progress | None = None
    ) -> Self:
        """Learn n more samples without the earlier ones. Every id stays.

        If the forgetting check fails, it has learned them all the same, and gives a `HeldWarning`.

        >>> len(GMAT().fit(x).partial_fit(x[:100] - 20).report.added)
        1
        """
        if self._state is None:
            return self.fit(data, y, labels=labels, progress=progress)
        batch = self._batch(data, _either(y, labels))
        if not batch.count:
            raise InputError("There are no samples to learn from.", code="empty")
        self._run("update", batch.count, progress, lambda run: pipeline.learn(self._growing(), batch, run))
        self._labels = partial(_predictions, self.settings, self._known, batch)
        if self.report and (reason := self.report.held_reason):
            warnings.warn(f"The service would have held this update. {reason}", HeldWarning, stacklevel=2)
        return self

    def fit_predict(self, data: Any, y: Any = None, **options: Any) -> Array:
        """`fit`, and then the (n,) `labels_`.

        >>> np.bincount(GMAT().fit_predict(x)).tolist()
        [100, 100]
        """
        return self.fit(data, y, **options).labels_

    def grow(
        self,
        data: Any = None,
        *,
        prototype: int | None = None,
        max_splits: int | None = None,
        progress: Progress | None = None,
    ) -> Self:
        """Split prototypes, or the one named. Replay stands in for learned samples that `data` lacks."""
        if prototype is not None:
            self._family(prototype)
        batch = self._batch([] if data is None else data)
        return self._run(
            "grow",
            batch.count,
            progress,
            lambda run: pipeline.grow(self._growing(), batch, prototype, max_splits, run),
        )

    def merge(self, prototypes: Sequence[int]) -> Self:
        """Join two or more prototypes under a new id.

        >>> [prototype.support for prototype in GMAT().fit(x).merge([0, 1]).prototypes]
        [200]
        """
        distinct = sorted({int(prototype) for prototype in prototypes})
        for prototype in distinct:
            self._family(prototype)
        if len(distinct) < 2:
            raise InputError("Name at least two different prototypes to merge.")
        return self._run("merge", 0, None, lambda _: (editing.merge(self._growing(), distinct), {}))

    def _batch(self, data: Any, labels: Any = None) -> Batch:
        batch = Batch(data, labels, self.space.spec, complete=True)
        _check_labels(batch, self._known.classes, depth=4)
        return batch

    def _growing(self) -> State:
        known = self._known
        return replace(known, tree=replace(known.tree, next_id=max(known.tree.next_id, self.next_id)))

    def _run(
        self,
        kind: Any,
        rows: int,
        progress: Progress | None,
        work: Callable[[Run], tuple[State, pipeline.Facts]],
    ) -> Self:
        started, run = time.monotonic(), Run(self.settings, self.device, progress, self.recall)
        before = set(self._known.families) if self._state and kind != "train" else set()
        with torch.enable_grad():
            known, facts = work(run)
        self._adopt(naming.with_names(known.moved("cpu")))
        self.report = Report(
            kind=kind,
            rows=rows,
            seconds=time.monotonic() - started,
            prototypes=len(known.families),
            added=sorted(known.families.keys() - before),
            parted=emerging.parted(known, known.families.keys() - before) if kind == "update" else [],
            retired=sorted(before - known.families.keys()),
            remembered=len(known.memory),
            waiting=int((known.memory.status != SETTLED).sum()),
            suggested_merges=[list(ids) for ids in known.merges if known.families.keys() >= set(ids)],
            replayed=run.replayed,
            cycles=run.cycles,
            warnings=run.warnings,
            **facts,
        )
        return self

    def _adopt(self, known: State) -> None:
        self._state, self.next_id = (known, Judge(known)), known.tree.next_id
        self.__dict__.pop("_layout", None)

    # The memory

    @property
    def remembered(self) -> list[str | None]:
        """The id of each remembered sample, oldest first, or None if it came without one."""
        return list(self._known.memory.id)

    def forget(self, ids: Collection[str] | None = None) -> Self:
        """Drop the samples with these ids from the memory, or all of them. No answer changes.

        >>> len(GMAT().fit(x).forget().remembered)
        0
        """
        known, judge = self._trained
        gone = set(known.memory.id if ids is None else [ids] if isinstance(ids, str) else ids)
        kept = np.array([name not in gone for name in known.memory.id], bool)
        self._state = replace(known, memory=known.memory[kept]), judge
        if callable(self._labels):  # which refers to the last batch
            self._labels = None
        return self

    def emerging(self, earlier: Sequence[Group] = (), *, embed: emerging.Embed | None = None) -> list[Group]:
        """Remembered samples that have begun to gather, before they are a prototype.

        Given its `earlier` answer, groups keep their ids, and those that have ended say how. `embed` stands
        in for `recall`: from ids, it gives what `embed` would for each of those samples that still exists.

        >>> model = GMAT().fit(x).partial_fit(x[:7] - 20)
        >>> (group,) = model.emerging()
        >>> len(group.members), model.partial_fit(x[7:50] - 20).emerging([group])[0].became
        (7, 3)
        """
        return emerging.groups(self._known, earlier, embed, Run(self.settings, "cpu", recall=self.recall))

    # Labels. A sample without an id goes by its row number, as a string.

    def query(
        self,
        pool: Any,
        budget: int,
        *,
        labels: Any = None,
        strategy: Strategy = "auto",
        exclude: Collection[str] = (),
        irrelevant: Collection[str] = (),
        progress: Progress | None = None,
    ) -> list[Query]:
        """Up to `budget` of the pool's n samples, the most worth labelling first. It needs no training.

        `labels` is (n,), with None where there is none yet.

        >>> sorted(int(y[int(query.sample_id)]) for query in GMAT().fit(x).query(x, 2))
        [0, 1]
        """
        known = self._known if self._state else None
        batch = Batch(pool, labels, self.input, complete=known is not None)
        _check_labels(batch, known.classes if known else ())
        run = Run(self.settings, "cpu", progress)
        return asking.query(known, batch, budget, strategy, exclude, irrelevant, run)

    def teach(
        self,
        pool: Any,
        labels: Any = None,
        *,
        previous: Mapping[str, str | None],
        irrelevant: Collection[str] = (),
        kept: Collection[str] = (),
        progress: Progress | None = None,
    ) -> Self:
        """Learn the current (n,) labels of n samples that it has already learned. Every id stays.

        `previous` has, for each sample whose label has changed, the label that was learned, or None.
        The labels of the samples in `kept` are beyond doubt.

        >>> labels = ["low"] + [None] * 198 + ["high"]
        >>> GMAT().fit(x).teach(x, labels, previous={"0": None, "199": None}).predict([[9, 9]]).tolist()
        ['high']
        """
        batch = self._batch(pool, labels)
        return self._run(
            "teach",
            batch.count,
            progress,
            lambda run: spreading.teach(self._growing(), batch, previous, irrelevant, run, kept),
        )

    def label_prototype(self, prototype: int, label: str | None) -> Self:
        """Label all of a prototype's samples, in place of any labels they had. None withdraws them all."""
        self._family(prototype)
        return self.label_prototypes({prototype: label})

    def label_prototypes(self, labels: Mapping[int, str | None]) -> Self:
        """`label_prototype` for each in turn. A split id stands for its parts; a merged one only warns."""
        return self._run(
            "teach", 0, None, lambda run: (spreading.label_prototypes(self._growing(), labels, run), {})
        )

    def doubts(self, pool: Any, labels: Any = None, *, kept: Collection[str] = ()) -> list[Doubt]:
        """Those of the (n,) labels that the other samples contradict, the most doubtful first.

        The samples in `kept` are left out: a person has confirmed their labels.
        """
        return spreading.doubts(self._known, self._batch(pool, labels), Run(self.settings, "cpu"), kept)

    # Parameters, and scikit-learn's other habits

    @property
    def input(self) -> InputSpec | None:
        """What the model takes: complete once it is trained, and until then as it was given."""
        return self.space.spec if self._state else self._given_input

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's keywords: every setting, `random_state`, `input` and `device`."""
        others = {"random_state": self.settings.seed, "input": self._given_input, "device": self.device}
        return dict(self.settings) | others

    def set_params(self, **params: Any) -> Self:
        """Change any of `get_params`. What has been learned stays.

        >>> GMAT().set_params(granularity=2, random_state=7)
        GMAT(granularity=2.0, seed=7)
        """
        given, device = params.pop("input", self._given_input), params.pop("device", self.device)
        self.settings = _overridden(self.settings, params)
        self._given_input, self.device = given, device
        return self

    @property
    def labels_(self) -> Array:
        """(n,): what `predict` gave the samples of the last `fit` or `partial_fit`, just after it.

        They are worked out on first use, and until then the model refers to those samples: don't change them.
        A model file holds neither.
        """
        if self._labels is None:
            raise UnfittedError("Only `fit` and `partial_fit` set `labels_`. Call one, or use `predict`.")
        if callable(self._labels):
            self._labels = self._labels()
        return self._labels

    def score(self, data: Any, y: Any = None) -> float:
        """The accuracy on those of (n,) `y` that aren't None. Without `y`, the mean of `score_samples`."""
        if y is None:
            return float(self.score_samples(data).mean())
        if not self._known.classes:
            raise InputError("The model has learned no labels to compare with `y`. Leave `y` out.")
        predicted = self.predict(data)
        truth = np.array(to_labels(y, len(predicted)), object)
        if not (given := truth.astype(bool)).any():
            raise InputError("`y` holds no labels. Give some, or leave it out.")
        return float((predicted == truth)[given].mean())

    def __sklearn_clone__(self) -> Self:
        # scikit-learn's own wants each parameter back as the very object, and `Settings` converts them.
        return type(self)(self.settings, input=self._given_input, device=self.device)

    def __sklearn_is_fitted__(self) -> bool:
        return self._state is not None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "clusterer"
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds `labels_` and the memory, but not the last batch."""
        return super().__getstate__() | {"_labels": None if self._labels is None else self.labels_}

    def __repr__(self) -> str:
        changed = self.settings.model_dump(exclude_defaults=True)
        changed |= {"input": self._given_input} if self._given_input else {}
        changed |= {} if self.device == "cpu" else {"device": self.device}
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in changed.items())})"

    # Files

    def to_bytes(self, *, memory: bool | Literal["ids"] = False) -> bytes:
        """The model file. It holds no samples, unless `memory` asks for the remembered ones.

        With "ids" it only points at those that came with an id. Set `recall` after loading such a file.
        """
        if memory not in (True, False, "ids"):
            raise InputError(f'`memory` is {memory!r}. Give True, False or "ids".')
        known = self._known
        if memory and memory != "ids":
            known = remembering.recalled(known, Run(self.settings, "cpu", recall=self.recall))
        return file.dump(known, self.settings, memory)

    @classmethod
    def from_bytes(cls, data: bytes, *, device: str | torch.device = "cpu") -> Self:
        """The model in a file of this release or an earlier one. It learns on `device`.

        >>> len(GMAT.from_bytes(GMAT().fit(x).to_bytes()).prototypes)
        2
        """
        known, settings = file.load(bytes(data))
        model = cls(settings, input=known.space.spec, device=device)
        model._adopt(known)
        return model

    @staticmethod
    def annotate(data: bytes, notes: Mapping[str, str]) -> bytes:
        """A model file with notes of your own in it. Its checksum and loading both ignore them."""
        return file.annotate(data, notes)

    @staticmethod
    def annotations(data: bytes) -> dict[str, str]:
        """The notes that `annotate` has put in a model file."""
        return file.annotations(data)

    def check_backbone(self) -> None:
        """Load the pretrained model, if there is one. Any but the one learned with is an error."""
        if self.space.spec.backbone:
            Embedder(self.space).load()

    def embedder(self, samples: Samples) -> Embedder:
        """The pretrained model that it has, or would be trained with on such samples. It is internal."""
        return Embedder(self.space) if self._state else Embedder.for_training(self._given_input, samples)

    def save(self, path: str | PathLike[str], *, memory: bool | Literal["ids"] = False) -> None:
        """Write `to_bytes` to a file."""
        Path(path).write_bytes(self.to_bytes(memory=memory))

    @classmethod
    def load(cls, path: str | PathLike[str], *, device: str | torch.device = "cpu") -> Self:
        """`from_bytes` of a file."""
        return cls.from_bytes(Path(path).read_bytes(), device=device)


def _overridden(settings: Settings, overrides: dict[str, Any]) -> Settings:
    state = overrides.pop("random_state", None)
    if state is not None:
        seed = int(state.randint(2**31)) if isinstance(state, np.random.RandomState) else state
        if overrides.setdefault("seed", seed) != seed:
            raise InputError("`random_state` is another name for `seed`, and the two differ. Give one.")
    return Settings(**settings.model_dump() | overrides)


def _either(y: Any, labels: Any) -> Any:
    if y is not None and labels is not None:
        raise InputError("`y` is another name for `labels`. Give one.")
    return labels if y is None else y


def _check_labels(batch: Batch, learned: Collection[str], depth: int = 3) -> None:
    if "-1" not in learned and means_unlabelled({*batch.labels, *learned}):
        warnings.warn(MINUS_ONE, stacklevel=depth)


def _predictions(settings: Settings, known: State, batch: Batch) -> Array:
    return Predictor(settings, known).predict(batch)

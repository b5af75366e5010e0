"""The model that users hold."""

import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch

from gmat.active import asking
from gmat.errors import InputError, NotTrainedError, UnknownPrototypeError
from gmat.features import Space, features_of
from gmat.inference import explaining
from gmat.inference.keywords import distinctive
from gmat.inference.layout import Layout
from gmat.inference.scoring import Scorer
from gmat.inputs import InputSpec, Samples, as_samples, conform
from gmat.inputs.batch import Batch
from gmat.learn import editing, pipeline, spreading
from gmat.mixture import file
from gmat.mixture.leaves import Leaf, label_shares, moments, replay
from gmat.mixture.state import State
from gmat.records import (
    Array,
    Assignments,
    Doubt,
    Explanation,
    Profile,
    Progress,
    Prototype,
    Query,
    Reconstructions,
    Report,
    Strategy,
)
from gmat.run import Run
from gmat.settings import Settings

SUCCESSOR_SHARE = 0.2


class GMAT:
    """Learns what kinds of sample there are, and answers for new samples.

    `data` is an array, a list of samples, a DataFrame or a `Path`. The learning calls also take an iterable
    of `Samples`, which they read more than once. One that raises leaves the model as it was. Scoring is
    thread-safe, and always runs on the CPU.
    """

    def __init__(
        self,
        settings: Settings | None = None,
        *,
        input: InputSpec | None = None,
        device: str | torch.device = "cpu",
        **overrides: Any,
    ) -> None:
        self.settings = Settings(**(settings.model_dump() if settings else {}) | overrides)
        self.device = device
        self.report: Report | None = None  # of the last run of learning
        self.next_id = 0  # no prototype is given a smaller id
        self._given_input = input
        self._state: tuple[State, Scorer] | None = None

    # Learning

    def fit(self, data: Any, labels: Any = None, *, progress: Progress | None = None) -> Self:
        """Learn from nothing. `labels` may be missing, or None for some samples."""
        batch = Batch(data, labels, self._given_input, complete=False)
        return self._run(
            "train",
            batch.count,
            progress,
            lambda run: pipeline.learn(pipeline.blank(batch, self.next_id, run), batch, run),
        )

    def partial_fit(self, data: Any, labels: Any = None, *, progress: Progress | None = None) -> Self:
        """Learn more, without the earlier data. Every id stays. Check `report.held_reason` afterwards."""
        if self._state is None:
            return self.fit(data, labels, progress=progress)
        batch = self._batch(data, labels)
        if not batch.count:
            raise InputError("There are no samples to learn from.", code="empty")
        return self._run(
            "update", batch.count, progress, lambda run: pipeline.learn(self._growing(), batch, run)
        )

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
        """Join prototypes under a new id."""
        distinct = sorted({int(prototype) for prototype in prototypes})
        for prototype in distinct:
            self._family(prototype)
        if len(distinct) < 2:
            raise InputError("Name at least two different prototypes to merge.")
        return self._run("merge", 0, None, lambda _: (editing.merge(self._growing(), distinct), {}))

    def _batch(self, data: Any, labels: Any = None) -> Batch:
        return Batch(data, labels, self.space.spec, complete=True)

    def _growing(self) -> State:
        known = self._known
        if known.trained_noise != (self.settings.recipe == "paper"):
            raise InputError("The model was trained with another recipe. Set that one, or train it anew.")
        return replace(known, tree=replace(known.tree, next_id=max(known.tree.next_id, self.next_id)))

    def _run(
        self,
        kind: Any,
        rows: int,
        progress: Progress | None,
        work: Callable[[Run], tuple[State, pipeline.Facts]],
    ) -> Self:
        started, run = time.monotonic(), Run(self.settings, self.device, progress)
        before = set(self._known.families) if self._state and kind != "train" else set()
        with torch.enable_grad():
            known, facts = work(run)
        self._adopt(known.moved("cpu"))
        self.report = Report(
            kind=kind,
            rows=rows,
            seconds=time.monotonic() - started,
            prototypes=len(known.families),
            added=sorted(known.families.keys() - before),
            retired=sorted(before - known.families.keys()),
            replayed=run.replayed,
            cycles=run.cycles,
            warnings=run.warnings,
            **facts,
        )
        return self

    def _adopt(self, known: State) -> None:
        self._state, self.next_id = (known, Scorer(known)), known.tree.next_id
        self.__dict__.pop("_layout", None)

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
        """The unlabelled samples most worth labelling, given the labels so far. It needs no training."""
        known = self._known if self._state else None
        batch = Batch(pool, labels, self.input, complete=known is not None)
        run = Run(self.settings, "cpu", progress)
        return asking.query(known, batch, budget, strategy, exclude, irrelevant, run)

    def teach(
        self,
        pool: Any,
        labels: Any = None,
        *,
        previous: Mapping[str, str | None],
        irrelevant: Collection[str] = (),
        progress: Progress | None = None,
    ) -> Self:
        """Learn the current labels of samples that it has already learned. Every id and support stays.

        `previous` has, for each sample whose label has changed, the label that was learned, or None.
        """
        batch = self._batch(pool, labels)
        return self._run(
            "teach",
            batch.count,
            progress,
            lambda run: spreading.teach(self._growing(), batch, previous, irrelevant, run),
        )

    def label_prototype(self, prototype: int, label: str | None) -> Self:
        """Label all of a prototype's samples, in place of any labels they had. None withdraws them all."""
        self._family(prototype)
        return self._run(
            "teach", 0, None, lambda _: (spreading.label_prototype(self._growing(), prototype, label), {})
        )

    def label_prototypes(self, labels: Mapping[int, str | None]) -> Self:
        """`label_prototype` for each in turn. A retired id stands for its heirs; an unknown one warns."""

        def work(run: Run) -> tuple[State, pipeline.Facts]:
            known = self._growing()
            for prototype, label in labels.items():
                if prototype not in known.tree.parents:
                    run.warnings.append(
                        f"Prototype {prototype} is not in this version, so its label was passed over."
                    )
                for heir in known.tree.current(prototype):
                    known = spreading.label_prototype(known, heir, label)
            return known, {}

        return self._run("teach", 0, None, work)

    def doubts(self, pool: Any, labels: Any = None) -> list[Doubt]:
        """The labels that the other samples contradict, the most doubtful first."""
        return spreading.doubts(self._known, self._batch(pool, labels), Run(self.settings, "cpu"))

    # Scoring

    def assign(self, data: Any, *, false_alarm_rate: float | None = None) -> Assignments:
        """Each sample's prototype, weights, label and novelty."""
        rate = self.settings.false_alarm_rate if false_alarm_rate is None else false_alarm_rate
        if not 0 < rate < 1:
            raise InputError(f"false_alarm_rate is {rate}; it must lie between 0 and 1.")
        return self._scorer.assign(features_of(self.space, self._samples(data)), rate)

    def predict(self, data: Any) -> Array:
        """Labels, as strings, if the model has learned any. Otherwise prototype ids."""
        answers = (self.assign(chunk) for chunk in self._batch(self._samples(data)))
        return np.concatenate([a.label if self._known.classes else a.prototype for a in answers])

    def reconstruct(self, data: Any) -> Reconstructions:
        x = features_of(self.space, self._samples(data))
        rebuilt = explaining.reconstruct(self._scorer, x)
        error = np.nansum((x - rebuilt) ** 2, axis=1) / (~np.isnan(x)).sum(1).clip(1)
        return Reconstructions(samples=self.space.decode(rebuilt), error=error)

    def explain(self, data: Any, *, top: int | None = None) -> list[Explanation]:
        samples, scorer = self._samples(data), self._scorer
        x = features_of(self.space, samples)
        scores, shared = scorer.score(x), self._known.noise_rule == "shared"
        return [
            Explanation(
                weights=weights,
                features=self.space.explain(
                    samples.take([row]),
                    explaining.compare(scorer, x[row], scores.weights[row], shared_noise=shared),
                ),
            )
            for row, weights in enumerate(explaining.ranked_weights(scorer, scores, top))
        ]

    def embed(self, data: Any) -> Array:
        """The samples in the space that the prototypes live in, with any gaps filled in."""
        x = features_of(self.space, self._samples(data))
        return np.where(np.isnan(x), explaining.reconstruct(self._scorer, x), x) if np.isnan(x).any() else x

    def project(self, data: Any = None) -> Array:
        """Positions on a map: of the samples, or else of the prototypes."""
        if data is None:
            return self._layout.positions
        x = self.embed(data)
        return self._layout.place(x, self._scorer.per_prototype(self._scorer.score(x).weights))

    def _samples(self, data: Any) -> Samples:
        spec = self.space.spec
        return conform(data if isinstance(data, Samples) else as_samples(data, spec=spec), spec)

    @cached_property
    def _layout(self) -> Layout:
        means, variances = zip(*(moments(family) for family in self._known.families.values()), strict=True)
        return Layout(torch.stack(means).numpy(), torch.stack(variances).sum(1).median().item())

    # Looking

    @property
    def prototypes(self) -> list[Prototype]:
        return [self._node(node) for node in self._known.families]

    @property
    def tree(self) -> list[Prototype]:
        """Every node, retired ones too. A node's weight for a sample is the sum over its `replaced_by`."""
        return [self._node(node) for node in sorted(self._known.tree.parents)]

    def _node(self, node: int) -> Prototype:
        current = self._known.tree.current(node)
        leaves = [leaf for prototype in current for leaf in self._known.families.get(prototype, ())]
        shares = label_shares(leaves)
        return Prototype(
            id=node,
            parent=self._known.tree.parents[node],
            support=round(sum(leaf.mass for leaf in leaves)),
            label=next(iter(shares), None),
            labels=shares,
            leaves=len(leaves),
            replaced_by=[] if current == [node] else current,
        )

    def successors_in(self, other: "GMAT", data: Any) -> dict[int, list[int]]:
        """For each node of the tree, what stands for it once `other`, trained anew, replaces this model.

        For a current prototype that is each of `other`'s that takes a good share of its samples in `data`.
        """
        before, after = self.assign(data).prototype, other.assign(data).prototype

        def takers(prototype: int) -> list[int]:
            ids, counts = np.unique(after[before == prototype], return_counts=True)
            return ids[counts >= min(SUCCESSOR_SHARE * counts.sum(), counts.max(initial=0))].tolist()

        return {node.id: node.replaced_by or takers(node.id) for node in self.tree}

    def profile(self, prototype: int) -> Profile:
        mean, variance = (moment.numpy() for moment in moments(self._family(prototype)))
        decoded = (
            self.space.decode(mean[None])[0],
            self.space.decode_spread(mean, np.hypot(np.sqrt(variance), self.space.floor)),
        )
        plain = [part.tolist() if isinstance(part, np.ndarray) else part for part in decoded]
        words = distinctive(self._known.words, prototype) if self.space.spec.kind == "text" else None
        return Profile(mean=plain[0], spread=plain[1], words=words)

    def generate(self, prototype: int, n: int, *, seed: int = 0) -> Any:
        """Samples drawn from a prototype, in the form that samples come in."""
        run, leaves = Run(Settings(seed=seed), "cpu"), self._family(prototype)
        if self._known.noise_rule == "shared":  # what the axes leave is only speckle
            leaves = [replace(leaf, rest=torch.zeros_like(leaf.rest)) for leaf in leaves]
        x = replay(leaves, n + len(leaves), run)[0]
        return self.space.decode(x[run.subset(len(x), n)].numpy())

    def picture(self, prototype: int) -> Array | None:
        """The decoded mean as height x width x channels bytes. None unless the model learns pixels."""
        spec, mean = self.space.spec, moments(self._family(prototype))[0]
        if spec.kind != "image" or spec.shape is None or spec.scale is None:
            return None
        pixels = (self.space.decode(mean[None].numpy())[0] - spec.offset) / (spec.scale - spec.offset)
        return (255 * pixels).round().astype(np.uint8).reshape(spec.shape)

    def _family(self, prototype: int) -> list[Leaf]:
        if prototype not in self._known.families:
            tree = self._known.tree
            hint = (
                f"It was replaced by {tree.current(prototype)}."
                if prototype in tree.parents
                else "List them."
            )
            raise UnknownPrototypeError(f"There is no current prototype {prototype}. {hint}")
        return self._known.families[prototype]

    @property
    def _known(self) -> State:
        return self._trained[0]

    @property
    def _scorer(self) -> Scorer:
        return self._trained[1]

    @property
    def _trained(self) -> tuple[State, Scorer]:
        if self._state is None:
            raise NotTrainedError("The model has learned nothing yet. Train it first.")
        return self._state

    @property
    def space(self) -> Space:
        return self._known.space

    @property
    def width(self) -> int:
        """The features that `embed` gives a sample."""
        return self.space.width

    @property
    def input(self) -> InputSpec | None:
        return self.space.spec if self._state else self._given_input

    @property
    def nbytes(self) -> int:
        """About how much memory it holds: the leaves, and the constants derived from them."""
        return 2 * sum(array.nbytes for array in vars(self._scorer).values() if isinstance(array, np.ndarray))

    # Files

    def to_bytes(self) -> bytes:
        return file.dump(self._known, self.settings)

    @classmethod
    def from_bytes(cls, data: bytes, *, device: str | torch.device = "cpu") -> Self:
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
            self.space.fixed.features(Samples(kind="text", data=[]))

    def save(self, path: str | PathLike[str]) -> None:
        Path(path).write_bytes(self.to_bytes())

    @classmethod
    def load(cls, path: str | PathLike[str], *, device: str | torch.device = "cpu") -> Self:
        return cls.from_bytes(Path(path).read_bytes(), device=device)

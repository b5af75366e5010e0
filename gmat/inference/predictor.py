"""What a trained model answers. `gmat.GMAT` adds learning and files."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from sklearn.exceptions import NotFittedError

from gmat.errors import InputError, NotTrainedError, UnknownPrototypeError
from gmat.features import Space, features_of
from gmat.inference import explaining
from gmat.inference.keywords import distinctive
from gmat.inference.layout import Layout
from gmat.inference.scoring import Scorer
from gmat.inputs import Samples, as_samples, conform
from gmat.inputs.batch import Batch
from gmat.mixture.leaves import Leaf, label_shares, moments, replay
from gmat.mixture.state import State
from gmat.records import Array, Assignments, Explanation, Profile, Prototype, Reconstructions
from gmat.run import Run
from gmat.settings import Settings

SUCCESSOR_SHARE = 0.2


class UnfittedError(NotTrainedError, NotFittedError):
    """Both gmat's error and scikit-learn's. `gmat.errors` can't import the latter: the client uses it."""


class Predictor:
    """In shapes, `n` counts the samples in `data`, and `k` the current prototypes, in ascending id."""

    def __init__(self, settings: Settings, known: State | None = None) -> None:
        self.settings = settings
        self._state = None if known is None else (known, Scorer(known))

    # Scoring

    def assign(self, data: Any, *, false_alarm_rate: float | None = None) -> Assignments:
        """Each sample's prototype, label and novelty, as (n,) arrays, and its (n, k) weights.

        >>> GMAT().fit(x).assign([[0, 0], [40, -40]]).is_novel.tolist()
        [False, True]
        """
        rate = self.settings.false_alarm_rate if false_alarm_rate is None else false_alarm_rate
        if not 0 < rate < 1:
            raise InputError(f"false_alarm_rate is {rate}; it must lie between 0 and 1.")
        return self._assigned(self._samples(data), rate)

    def _assigned(self, samples: Samples, rate: float) -> Assignments:
        if not self._known.with_error:
            return self._scorer.assign(features_of(self.space, samples), rate)
        x = torch.from_numpy(features_of(self.space.fixed, samples))
        z = self.space.encode(x)
        return self._scorer.assign(z.numpy(), rate, self.space.errors(x, z).numpy())

    def predict(self, data: Any) -> Array:
        """(n,) labels, if the model has learned any. Otherwise prototype ids.

        A label is a string, or None where the sample's prototype has none.

        >>> GMAT().fit(x, y).predict([[0, 0], [9, 9]]).tolist()
        ['0', '1']
        """

        def answer(x: Array) -> Array:
            assigned = self._scorer.assign(x, self.settings.false_alarm_rate)
            return assigned.label if self._known.classes else assigned.prototype

        return self._chunked(data, answer)

    def predict_proba(self, data: Any) -> Array:
        """(n, len(classes_)) probabilities. What a row lacks of 1 belongs to prototypes without a label.

        >>> GMAT().fit(x, y).predict_proba([[9, 9]]).round(2).tolist()
        [[0.0, 1.0]]
        """
        scorer = self._scorer

        def answer(x: Array) -> Array:
            weights = scorer.score(x, shortlist=True).weights
            return weights @ scorer.label_matrix if self._known.classes else scorer.per_prototype(weights)

        return self._chunked(data, answer).clip(max=1)

    def transform(self, data: Any) -> Array:
        """(n, k) Mahalanobis distances, to each prototype's nearest leaf.

        >>> GMAT().fit(x).transform(x).shape
        (200, 2)
        """
        scorer = self._scorer
        squared = self._chunked(
            data, lambda x: np.minimum.reduceat(scorer.score(x).squared, scorer.starts, 1)
        )
        return np.sqrt(squared)

    def score_samples(self, data: Any) -> Array:
        """(n,) novelty scores, negated: as in scikit-learn, lower is stranger. A typical sample has -1."""
        rate = self.settings.false_alarm_rate
        return -np.concatenate([self._assigned(chunk, rate).novelty_score for chunk in self._chunks(data)])

    def _chunked(self, data: Any, answer: Callable[[Array], Array]) -> Array:
        """`answer` for each chunk's features, joined."""
        return np.concatenate([answer(features_of(self.space, chunk)) for chunk in self._chunks(data)])

    def _chunks(self, data: Any) -> Batch:
        spec = self.space.spec
        return data if isinstance(data, Batch) else Batch(self._samples(data), None, spec, complete=True)

    def reconstruct(self, data: Any) -> Reconstructions:
        """The n samples as their prototypes would rebuild them, in their own form, and (n,) errors."""
        x = torch.from_numpy(features_of(self.space.fixed, self._samples(data)))
        z = self.space.encode(x)
        rebuilt = explaining.reconstruct(self._scorer, z.numpy())
        # Format 1 measured a network's error in its codes.
        space, rows = (self.space, x) if self._known.with_error else (self.space.fixed, z)
        error = space.errors(rows, torch.from_numpy(rebuilt)).numpy()
        return Reconstructions(samples=self.space.decode(rebuilt), error=error)

    def explain(self, data: Any, *, top: int | None = None) -> list[Explanation]:
        """For each of n samples, its `top` weights, and the features that make it strange or decide it.

        >>> (explanation,) = GMAT().fit(x).explain([[0, -30]])
        >>> explanation.features.deviating[0].value
        -30.0
        """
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
        """(n, width): the samples in the space that the prototypes live in, with any gaps filled in."""
        x = features_of(self.space, self._samples(data))
        return np.where(np.isnan(x), explaining.reconstruct(self._scorer, x), x) if np.isnan(x).any() else x

    def project(self, data: Any = None) -> Array:
        """Positions on a map: (n, 2) of the samples, or else (k, 2) of the prototypes."""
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
    def classes_(self) -> Array:
        """The columns of `predict_proba`: the labels, sorted as strings, or else the prototypes' ids."""
        return (self._scorer.classes[:-1] if self._known.classes else self._scorer.ids).copy()

    @property
    def prototypes(self) -> list[Prototype]:
        """The k current prototypes, in ascending id."""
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

    def successors_in(self, other: "Predictor", data: Any) -> dict[int, list[int]]:
        """For each node of the tree, what stands for it once `other`, trained anew, replaces this model.

        For a current prototype that is each of `other`'s that takes a good share of its samples in `data`.
        """
        before, after = self.assign(data).prototype, other.assign(data).prototype

        def takers(prototype: int) -> list[int]:
            ids, counts = np.unique(after[before == prototype], return_counts=True)
            return ids[counts >= min(SUCCESSOR_SHARE * counts.sum(), counts.max(initial=0))].tolist()

        return {node.id: node.replaced_by or takers(node.id) for node in self.tree}

    def profile(self, prototype: int) -> Profile:
        """A prototype's mean and standard deviation, each in the form and units of one sample."""
        mean, variance = (moment.numpy() for moment in moments(self._family(prototype)))
        decoded = (
            self.space.decode(mean[None])[0],
            self.space.decode_spread(mean, np.hypot(np.sqrt(variance), self.space.floor)),
        )
        plain = [part.tolist() if isinstance(part, np.ndarray) else part for part in decoded]
        words = distinctive(self._known.words, prototype) if self.space.spec.kind == "text" else None
        return Profile(mean=plain[0], spread=plain[1], words=words)

    def generate(self, prototype: int, n: int, *, seed: int = 0) -> Any:
        """`n` samples drawn from a prototype, in the form that samples come in."""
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
            raise UnfittedError("The model has learned nothing yet. Train it first.")
        return self._state

    @property
    def space(self) -> Space:
        """The map between samples and features."""
        return self._known.space

    @property
    def width(self) -> int:
        """The features that `embed` gives a sample."""
        return self.space.width

    @property
    def nbytes(self) -> int:
        """About how much memory it holds: the leaves, and the constants derived from them."""
        return 2 * sum(array.nbytes for array in vars(self._scorer).values() if isinstance(array, np.ndarray))

"""What a trained model answers. `gmat.GMAT` adds learning and files."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from sklearn.exceptions import NotFittedError

from gmat.errors import InputError, NotTrainedError, UnknownPrototypeError
from gmat.features import Space, features_of
from gmat.inference import explaining
from gmat.inference.blocks import Block, blocks, gathered
from gmat.inference.effort import Effort, effort
from gmat.inference.judging import Judge, Verdicts
from gmat.inference.keywords import distinctive
from gmat.inference.layout import Layout
from gmat.inference.placing import Placer
from gmat.inference.scoring import Scorer
from gmat.inputs import Samples, as_samples, conform
from gmat.inputs.batch import Batch
from gmat.inputs.samples import objects
from gmat.learn.naming import group_name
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
        self._state = None if known is None else (known, Judge(known))

    # Scoring

    def assign(
        self, data: Any, *, false_alarm_rate: float | None = None, earlier: int = 0, weights: bool = True
    ) -> Assignments:
        """Each sample's prototype, label, novelty and marks, as (n,) arrays, and its (n, k) weights.

        In a series, the first `earlier` rows are only the past of the others, and get no answer.
        Without `weights` those are (n, 0), which saves memory where both n and k are large.

        >>> GMAT().fit(x).assign([[0, 0], [40, -40]]).is_novel.tolist()
        [False, True]
        """
        rate = self._rate(false_alarm_rate)
        assigned = self._judge.assign(self._samples(data, earlier), rate, weights=weights)
        return assigned.take(slice(earlier, None)) if earlier else assigned

    def predict(self, data: Any) -> Array:
        """(n,) labels, if the model has learned any. Otherwise prototype ids.

        A label is a string, or None where the sample's prototype has none.

        >>> GMAT().fit(x, y).predict([[0, 0], [9, 9]]).tolist()
        ['0', '1']
        """
        field = "label" if self._known.classes else "prototype"
        return self._chunked(data, lambda verdicts: getattr(verdicts.assigned, field))

    def predict_proba(self, data: Any) -> Array:
        """(n, len(classes_)) probabilities. What a row lacks of 1 belongs to prototypes without a label.

        >>> GMAT().fit(x, y).predict_proba([[9, 9]]).round(2).tolist()
        [[0.0, 1.0]]
        """
        scorer = self._scorer

        def answer(verdicts: Verdicts) -> Array:
            weights = verdicts.scores.weights
            return weights @ scorer.label_matrix if self._known.classes else scorer.per_prototype(weights)

        return self._chunked(data, answer).clip(max=1)

    def transform(self, data: Any) -> Array:
        """(n, k) Mahalanobis distances, to each prototype's nearest leaf.

        >>> GMAT().fit(x).transform(x).shape
        (200, 2)
        """
        scorer = self._scorer
        squared = self._chunked(
            data,
            lambda verdicts: np.minimum.reduceat(verdicts.scores.squared, scorer.starts, 1),
            shortlist=False,
        )
        return np.sqrt(squared)

    def score_samples(self, data: Any) -> Array:
        """(n,) novelty scores, negated: as in scikit-learn, lower is stranger. A typical sample has -1."""
        return -self._chunked(data, lambda verdicts: verdicts.assigned.novelty_score, novelty=True)

    def novelty_threshold(self, false_alarm_rate: float | None = None) -> float:
        """The novelty score past which `assign` calls a sample novel."""
        return self._judge.threshold(self._rate(false_alarm_rate))

    def _rate(self, given: float | None) -> float:
        rate = self.settings.false_alarm_rate if given is None else given
        if not 0 < rate < 1:
            raise InputError(f"false_alarm_rate is {rate}; it must lie between 0 and 1.")
        return rate

    def _chunked(
        self, data: Any, answer: Callable[[Verdicts], Array], *, shortlist: bool = True, novelty: bool = False
    ) -> Array:
        """`answer` for each block, joined. A series is read whole, since its rows need each other."""

        def of_block(block: Block) -> list[Array]:
            fixed = None if novelty else features_of(self.space.fixed, block.samples)  # spares the patches
            return [answer(judge.verdicts(block.samples, rate, shortlist=shortlist, fixed=fixed))]

        judge, spec, rate = self._judge, self.space.spec, self.settings.false_alarm_rate
        batch = data if isinstance(data, Batch) else Batch(self._samples(data), None, spec, complete=True)
        chunks = [Samples.concat(list(batch))] if spec.series else batch
        return np.concatenate(
            [gathered(each, judge.rows_at_once, spec.series, of_block)[0] for each in chunks]
        )

    def _gathered(self, data: Any, answer: Callable[[Samples], Sequence[Array]]) -> Sequence[Array]:
        """For answers that need no past."""
        return gathered(self._samples(data), self._judge.rows_at_once, None, lambda it: answer(it.samples))

    def reconstruct(self, data: Any) -> Reconstructions:
        """The n samples as their prototypes would rebuild them, in their own form, and (n,) errors."""

        def answer(samples: Samples) -> tuple[Array, Array]:
            x = torch.from_numpy(features_of(self.space.fixed, samples))
            z = self.space.encode(x)
            rebuilt = explaining.reconstruct(self._scorer, z.numpy())
            # Format 1 measured a network's error in its codes.
            space, rows = (self.space, x) if self._known.with_error else (self.space.fixed, z)
            decoded, error = self.space.decode(rebuilt), space.errors(rows, torch.from_numpy(rebuilt))
            return objects(decoded) if isinstance(decoded, list) else decoded, error.numpy()

        samples, error = self._gathered(data, answer)
        return Reconstructions(samples=samples.tolist() if samples.dtype == object else samples, error=error)

    def explain(self, data: Any, *, top: int | None = None, earlier: int = 0) -> list[Explanation]:
        """For each of n samples, its `top` weights, and the features that make it strange or decide it.

        They are compared with the prototype that `assign` names. `earlier` is as it is there.

        >>> (explanation,) = GMAT().fit(x).explain([[0, -30]])
        >>> explanation.features.deviating[0].value
        -30.0
        """
        found = dict(self.explanations(data, top=top, earlier=earlier))
        return [found[row] for row in range(len(found))]

    def explanations(
        self, data: Any, *, top: int | None = None, earlier: int = 0
    ) -> Iterator[tuple[int, Explanation]]:
        """`explain` one at a time, each with its place in that list. Only a series' come out of order."""
        judge, rate = self._judge, self.settings.false_alarm_rate
        for block in blocks(self._samples(data, earlier), judge.rows_at_once, self.space.spec.series):
            for place, explanation in explaining.explanations(judge, block, rate, top, earlier):
                yield place - earlier, explanation

    def embed(self, data: Any) -> Array:
        """(n, width): the samples in the space that the prototypes live in, with any gaps filled in."""
        (x,) = self._gathered(data, lambda samples: [features_of(self.space, samples)])
        return explaining.filled(self._judge, x)

    def project(self, data: Any = None) -> Array:
        """Positions on a map: (n, 2) of the samples, or else (k, 2) of the prototypes."""

        def answer(samples: Samples) -> list[Array]:
            x = explaining.filled(self._judge, features_of(self.space, samples))
            return [self._layout.place(x, self._scorer.per_prototype(self._scorer.score(x).weights))]

        return self._layout.positions if data is None else self._gathered(data, answer)[0]

    def _samples(self, data: Any, earlier: int = 0) -> Samples:
        spec = self.space.spec
        samples = conform(data if isinstance(data, Samples) else as_samples(data, spec=spec), spec)
        if earlier and not spec.series:
            raise InputError("Only a series has earlier rows, and this model is none. Leave `earlier` out.")
        if earlier and not (isinstance(earlier, int) and 0 < earlier < len(samples)):
            raise InputError(
                f"`earlier` is {earlier}; it must count fewer than the {len(samples)} rows sent."
            )
        return samples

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
            suggested_name=name.text if (name := self._known.names.get(node)) else None,
        )

    def successors_in(self, other: "Predictor", data: Any) -> dict[int, list[int]]:
        """For each node of the tree, what stands for it once `other`, trained anew, replaces this model.

        For a current prototype that is each of `other`'s that takes a good share of its samples in `data`.
        """
        before, after = (
            each._chunked(data, lambda found: found.assigned.prototype) for each in (self, other)
        )

        def takers(prototype: int) -> list[int]:
            ids, counts = np.unique(after[before == prototype], return_counts=True)
            return ids[counts >= min(SUCCESSOR_SHARE * counts.sum(), counts.max(initial=0))].tolist()

        return {node.id: node.replaced_by or takers(node.id) for node in self.tree}

    def profile(self, prototype: int) -> Profile:
        """A prototype's mean and standard deviation, each in the form and units of one sample."""
        self._family(prototype)
        parts = self._known.profile(prototype)
        mean, spread = (part.tolist() if isinstance(part, np.ndarray) else part for part in parts)
        words = distinctive(self._known.words, prototype) if self.space.fixed.sentences else None
        return Profile(mean=mean, spread=spread, words=words)

    def suggest_name(self, data: Any) -> str | None:
        """A name for these samples as a group, unlike any prototype's. None if nothing marks them out.

        It is a phrase that three or more of the texts share, or a table's telling fields.
        """
        return group_name(self._known, self._samples(data))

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
        return self._judge.scorer

    @property
    def _judge(self) -> Judge:
        return self._trained[1]

    @property
    def _trained(self) -> tuple[State, Judge]:
        if self._state is None:
            raise UnfittedError("The model has learned nothing yet. Train it first.")
        return self._state

    @property
    def space(self) -> Space:
        """The map between samples and features."""
        return self._known.space

    @property
    def placer(self) -> Placer:
        """Scores stored samples. Like `space`, it is internal: the service uses it."""
        return Placer(self._judge)

    def effort(self, samples: Samples, *, explaining: bool = False) -> Effort:
        """What scoring these conformed samples will take. Like `placer`, it is for the service."""
        return effort(self._judge, samples, explaining=explaining)

    @property
    def width(self) -> int:
        """The features that `embed` gives a sample."""
        return self.space.width

    @property
    def nbytes(self) -> int:
        """About how much memory it holds: the leaves, and the constants derived from them."""
        held = (each for part in (self._scorer, *self._known.banks) for each in vars(part).values())
        return 2 * sum(array.nbytes for array in held if isinstance(array, np.ndarray))

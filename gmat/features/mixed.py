"""A table with text among its columns: the text's embedding, and beside it the other fields, weighed."""

import math
from dataclasses import fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from gmat.constants import Constants
from gmat.features.base import Comparison, Space
from gmat.features.table import TableSpace
from gmat.features.text import TextSpace
from gmat.inputs import InputSpec, Samples
from gmat.inputs.tables import joined
from gmat.records import FINDINGS, Array, Features, Mark


class MixedSpace(Space):
    """Its features are a unit vector for the text, then each number's excess, then the table's own.

    They share one noise level, as an embedding's do, so a field counts as much as it is weighed. A number
    counts only up to `faulty` standard deviations. Its excess makes the row novel, and chooses no prototype.
    """

    name = "mixed"
    provisional = True

    def __init__(self, spec: InputSpec, text: TextSpace, table: TableSpace) -> None:
        self.spec, self.constants = spec, table.constants
        self._text, self._table = text, table
        self._numbers = list(table.numbers.values())  # among the table's features
        self._excess = slice(text.width, text.width + len(self._numbers))
        self._own = slice(self._excess.stop, None)
        self.width = self._excess.stop + table.width
        # Past a few, the fields share their weight, so that together they never outweigh the words.
        columns = table.spec.used_columns
        self._weight = self.constants.field_weight / math.sqrt(
            max(1, len(columns) / self.constants.few_fields)
        )
        # Any two categories lie equally far apart, however many their column has.
        self._gain = self._weight * table.scaling[1]
        self._gain[[k for k, column in enumerate(columns) if column.type != "category"]] = self._weight

    @classmethod
    def fit(cls, spec: InputSpec, constants: Constants, samples: Samples) -> Self:
        of_text, of_table = _specs(spec)
        text = TextSpace.fit(of_text, constants, _texts(spec, samples.take([0])))
        spec = spec.model_copy(update={"backbone": text.spec.backbone})
        return cls(spec, text, TableSpace.fit(of_table, constants, samples))

    def extended(self, samples: Samples) -> Self:
        table = self._table.extended(samples)
        return self if table is self._table else type(self)(self.spec, self._text, table)

    def refitted(self, features: Array) -> Self:
        table = self._table.refitted(self._unweighed(features).astype(features.dtype))
        return type(self)(self.spec, self._text, table)

    def features(self, samples: Samples, embedded: Array | None = None) -> Array:
        """The texts may have been `embedded` before."""
        texts = _texts(self.spec, samples)
        embedded = self._text.features(texts) if embedded is None else embedded
        own, edge = self._table.features(samples), self.constants.faulty
        readings = own[:, self._numbers]
        own[:, self._numbers] = tame = readings.clip(-edge, edge)
        excess = self.constants.excess_weight * np.arcsinh(np.nan_to_num(readings - tame))
        features = np.hstack([embedded, excess, own * self._gain], dtype=np.float32)
        # A row with fields and no text is like others that have none. One with neither is blank.
        features[np.isnan(own).all(1) & np.array([not text.strip() for text in texts.data], bool)] = np.nan
        return features

    def _unweighed(self, features: Array) -> Array:
        """The table's own features, from rows of these."""
        own: Array = features[:, self._own] / self._gain
        own[:, self._numbers] += np.sinh(
            features[:, self._excess].astype(np.float64) / self.constants.excess_weight
        )
        return own

    def _beside(self, own: Array, others: float) -> Array:
        """A value for each feature, from those for the table's own."""
        return np.concatenate([np.full(self._excess.stop, others), own])

    @property
    def scaling(self) -> tuple[Array, Array]:
        centre, scale = self._table.scaling
        return self._beside(centre, 0), self._beside(scale / self._gain, 1)

    @cached_property
    def numbers(self) -> dict[str, int]:
        return {name: self._excess.stop + feature for name, feature in self._table.numbers.items()}

    @property
    def fields(self) -> list[int]:
        return list(range(self._excess.stop, self.width))

    @property
    def unlearned(self) -> list[int]:
        unseen = [self._excess.stop + feature for feature in self._table.unlearned]
        return [*range(self._excess.start, self._excess.stop), *unseen]

    @property
    def dither(self) -> Array:
        return self._beside(self._table.dither * self._weight, 0)

    @property
    def sentences(self) -> TextSpace:
        return self._text

    def texts(self, samples: Samples) -> list[str]:
        return list(_texts(self.spec, samples).data)

    def marks(self, samples: Samples) -> dict[int, tuple[Mark, ...]]:
        return self._text.marks(_texts(self.spec, samples))

    def decode(self, features: Array) -> list[dict[str, Any]]:
        """The other fields. An embedding can't be turned back into words."""
        return self._table.decode(self._unweighed(features)) or [{} for _ in features]

    def decode_spread(self, mean: Array, spread: Array) -> dict[str, Any]:
        return self._table.decode_spread(mean[self._own] / self._gain, spread[self._own] / self._gain)

    def explain(self, sample: Samples, comparison: Comparison) -> Features:
        """The fields that stand out, and then the words."""
        arrays = {field.name: getattr(comparison, field.name) for field in fields(comparison)}
        of_text = {name: each[: self._text.width] for name, each in arrays.items() if each is not None}
        text = _texts(self.spec, sample)
        words = self._text.explain(text, replace(comparison, **of_text)) if text.data[0].strip() else None
        own = self._table.explain(
            sample,
            Comparison(
                value=self._table.features(sample)[0],
                expected=comparison.expected[self._own] / self._gain,
                spread=comparison.spread[self._own] / self._gain,
                evidence=comparison.evidence[self._own],
            ),
        )
        if words is None:
            return own
        # A field decides only if it says more than an average word does.
        least = comparison.evidence[: self._text.width].sum() / len(text.data[0].split())
        deciding = [found for found in own.deciding if found.score > least]
        return Features(
            deviating=own.deviating + words.deviating,
            deciding=(words.deciding[: FINDINGS - len(deciding)] + deciding),
        )

    def state(self) -> tuple[dict[str, Any], dict[str, Array]]:
        return {"text": self._text.state()[0], "table": self._table.state()[0]}, {}

    @classmethod
    def from_state(
        cls, spec: InputSpec, constants: Constants, meta: dict[str, Any], arrays: dict[str, Array]
    ) -> Self:
        of_text, of_table = _specs(spec)
        text = TextSpace.from_state(of_text, constants, meta["text"], {})
        return cls(spec, text, TableSpace.from_state(of_table, constants, meta["table"], {}))


def _specs(spec: InputSpec) -> tuple[InputSpec, InputSpec]:
    others = tuple(column for column in spec.used_columns if column.type != "text")
    return InputSpec(kind="text", backbone=spec.backbone), InputSpec(kind="table", columns=others)


def _texts(spec: InputSpec, samples: Samples) -> Samples:
    """Each row's text columns, joined."""
    columns = [samples.data.columns[name].tolist() for name in spec.text_columns]
    texts = [joined(row) for row in zip(*columns, strict=True)]
    return Samples(kind="text", data=texts, ids=samples.ids, lookup=samples.lookup)

"""Tables: a scaled feature per number, one per boolean, and one per category of a column."""

import math
from collections import Counter
from copy import deepcopy
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

import numpy as np

from gmat.constants import Constants
from gmat.features.base import Comparison, Space, unrounded
from gmat.inputs import InputSpec, Samples
from gmat.inputs.options import MAX_CATEGORIES
from gmat.records import FINDINGS, Array, Features, Finding

_FARTHEST = 1e6  # scaled values are clipped here, so that their squares stay small
_USUAL = 2.0  # standard deviations: the range that an explanation calls expected


@dataclass(kw_only=True)
class _Field:
    """Where one column lies among the features. There, a value is `(value - centre) / scale`."""

    name: str
    type: str
    feature: int  # of a category column: the one for values never seen
    centre: float = 0.0
    scale: float = 1.0
    step: float = 0.0  # between neighbouring values, in the user's units; 0 if they are continuous
    is_constant: bool = False
    categories: dict[str, int] = field(default_factory=dict)

    @property
    def features(self) -> list[int]:
        return [self.feature, *self.categories.values()]


class TableSpace(Space):
    name = "table"
    distinct_features = provisional = True

    def __init__(self, spec: InputSpec, constants: Constants, fields: list[_Field]) -> None:
        self.spec, self.constants = spec, constants
        self._fields = fields
        self.width = sum(len(column.features) for column in fields)

    @classmethod
    def fit(cls, spec: InputSpec, constants: Constants, samples: Samples) -> Self:
        fields = []
        for feature, column in enumerate(spec.used_columns):
            values = samples.data.columns[column.name]
            if column.type == "category":
                scaling = _fit_categories(min(len(set(values.tolist()) - {None}), MAX_CATEGORIES))
            else:
                scaling = _fit_numbers(values.astype(np.float64))
            fields.append(_Field(name=column.name, type=column.type, feature=feature, **scaling))
        return cls(spec, constants, fields).extended(samples)

    def extended(self, samples: Samples) -> Self:
        fields, width = deepcopy(self._fields), self.width
        for column in fields:
            if column.type == "category":
                for word, _ in Counter(samples.data.columns[column.name].tolist()).most_common():
                    if (
                        word is not None
                        and word not in column.categories
                        and len(column.categories) < MAX_CATEGORIES
                    ):
                        column.categories[word] = width
                        width += 1
        return self if width == self.width else type(self)(self.spec, self.constants, fields)

    @property
    def scaling(self) -> tuple[Array, Array]:
        centre, scale = super().scaling
        for column in self._fields:
            centre[column.features], scale[column.features] = column.centre, column.scale
        return centre, scale

    def refitted(self, features: Array) -> Self:
        fields = []
        for column in self._fields:
            if column.type == "category":
                scaling = _fit_categories(len(column.categories))
            else:
                values = unrounded(features[:, column.feature], column.centre, column.scale)
                scaling = {"is_constant": False, "step": 0.0} | _fit_numbers(values)
            # These rows may be only the latest, so they can't show that a column is constant.
            fields.append(column if scaling.get("is_constant") else replace(column, **scaling))
        return type(self)(self.spec, self.constants, fields)

    def features(self, samples: Samples) -> Array:
        features = np.zeros((len(samples), self.width))
        for column in self._fields:
            values = samples.data.columns[column.name]
            if column.type != "category":
                features[:, column.feature] = (values.astype(np.float64) - column.centre) / column.scale
                continue
            words = values.tolist()
            places = [column.categories.get(word, column.feature) for word in words]
            features[np.arange(len(words)), places] = 1 / column.scale
            if None in words:
                features[np.ix_([word is None for word in words], column.features)] = np.nan
        return features.clip(-_FARTHEST, _FARTHEST, out=features)

    @property
    def floor(self) -> Array:
        floor, least = super().floor, self.constants.floor
        for column in self._fields:
            floor[column.features] = max(least, self.constants.step_floor * column.step / column.scale)
            if column.type == "category" or column.is_constant:  # any change here is news
                floor[column.feature] = least / (column.scale if column.categories else 1)
        return floor

    @property
    def dither(self) -> Array:
        dither = super().dither
        for column in self._fields:
            stepped = column.features[1:] if column.type == "category" else column.features
            dither[stepped] = 0.5 * column.step / column.scale
        return dither

    def decode(self, features: Array) -> list[dict[str, Any]]:
        columns = [_decode(column, features) for column in self._fields]
        names = [column.name for column in self._fields]
        return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]

    def decode_spread(self, mean: Array, spread: Array) -> dict[str, Any]:
        """A number's standard deviation. For a category or a boolean, the share of each common value."""
        spreads: dict[str, Any] = {}
        for column in self._fields:
            if column.type == "number":
                spreads[column.name] = (
                    0.0
                    if column.is_constant and spread[column.feature] < 2 * self.constants.floor
                    else float(spread[column.feature] * column.scale)
                )
                continue
            if column.type == "boolean":
                true = mean[column.feature] * column.scale + column.centre
                shares = {"true": true, "false": 1 - true}
            else:
                shares = {word: mean[feature] * column.scale for word, feature in column.categories.items()}
            common = sorted((word for word in shares if shares[word] >= 0.01), key=lambda word: -shares[word])
            spreads[column.name] = {
                word: round(min(float(shares[word]), 1.0), 3) for word in common[:FINDINGS]
            }
        return spreads

    def explain(self, sample: Samples, comparison: Comparison) -> Features:
        row = sample.to_json(0)
        off = np.abs(comparison.value - comparison.expected) / comparison.spread
        present = [column for column in self._fields if row[column.name] is not None]

        def strongest(scores: list[float], least: float) -> list[Finding]:
            ranked = sorted(zip(scores, present, strict=True), key=lambda pair: -pair[0])[:FINDINGS]
            return [_finding(c, row[c.name], comparison, score) for score, c in ranked if score > least]

        return Features(
            deviating=strongest([float(off[column.features].max()) for column in present], _USUAL),
            deciding=strongest([float(comparison.evidence[column.features].sum()) for column in present], 0),
        )

    def state(self) -> tuple[dict[str, Any], dict[str, Array]]:
        return {"fields": [asdict(column) for column in self._fields]}, {}

    @classmethod
    def from_state(
        cls, spec: InputSpec, constants: Constants, meta: dict[str, Any], arrays: dict[str, Array]
    ) -> Self:
        return cls(spec, constants, [_Field(**column) for column in meta["fields"]])


def _fit_categories(count: int) -> dict[str, Any]:
    """However many categories a column has, its dither adds up to that of three."""
    return {"scale": math.sqrt(max(count / 3, 1)), "step": 1.0}


def _fit_numbers(values: Array) -> dict[str, Any]:
    values = values[~np.isnan(values)]
    if not len(values):
        return {}
    centre, gaps = float(np.median(values)), np.diff(np.unique(values))
    if not len(gaps):
        # At the floor, a change of 1 or of a hundredth is far out, and float32's rounding is not.
        return {
            "centre": centre,
            "scale": max(min(abs(centre), 1), abs(centre) / 1000) or 1.0,
            "is_constant": True,
        }
    step = 1.0 if (values % 1 == 0).all() else 0.0
    if len(gaps) >= 3 and np.median(gaps) < 1.001 * gaps.min():
        step = float(gaps.min())
    # Clipping the tails keeps a few wild values from flattening the rest. The interquartile range would too,
    # but it collapses on a column that is mostly one value.
    tame = values.clip(*np.quantile(values, [0.02, 0.98], method="nearest")) - centre
    scale = float(tame.std() or (values - centre).std())
    return {"centre": centre, "scale": max(scale, step, 1e-200), "step": step}


def _decode(column: _Field, features: Array) -> list[Any]:
    if column.type == "category":
        words = list(column.categories)
        if not words:
            return [None] * len(features)
        return [words[place] for place in features[:, column.features[1:]].argmax(axis=1).tolist()]
    values = features[:, column.feature].astype(np.float64) * column.scale + column.centre
    values[np.abs(values) < 1e-9 * column.scale] = 0  # what rounding leaves of a 0
    return (values > 0.5 if column.type == "boolean" else values).tolist()


def _finding(column: _Field, value: Any, comparison: Comparison, score: float) -> Finding:
    expected = _decode(column, comparison.expected[None])[0]
    low = high = None
    if column.type == "number":
        margin = _USUAL * float(comparison.spread[column.feature]) * column.scale
        low, high = expected - margin, expected + margin
        places = 1 - math.floor(math.log10(max(2 * margin, 1e-300)) - 0.25)
        text = f"{_number(value, places + 2)}, expected {_span(low, high, places)}"
    elif value == expected:
        text = f"{_word(value)}, as expected"
    else:
        is_new = column.type == "category" and value not in column.categories
        text = f"{_word(value)}{' (never seen before)' if is_new else ''}, expected {_word(expected)}"
    return Finding(
        name=column.name,
        value=value,
        expected=expected,
        low=low,
        high=high,
        score=score,
        text=f"{column.name} is {text}",
    )


def _number(value: float, places: int) -> str:
    return f"{round(value, places) + 0.0:.15g}"


def _span(low: float, high: float, places: int) -> str:
    """Both ends with the same decimals, and no more of them than either needs."""
    ends = [_number(end, places) for end in (low, high)]
    if not any("e" in end for end in ends):
        decimals = max(len(end.partition(".")[2]) for end in ends)
        ends = [f"{float(end):.{decimals}f}" for end in ends]
    return " to ".join(ends)


def _word(value: str | bool | None) -> str:
    return value if isinstance(value, str) else {True: "true", False: "false", None: "nothing"}[value]

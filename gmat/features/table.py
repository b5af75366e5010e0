"""Tables: a scaled feature per number, one per boolean, and one per category of a column."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, replace
from typing import Any, Self

import numpy as np

from gmat.constants import Constants
from gmat.features import table_findings
from gmat.features.base import Comparison, Space, unrounded
from gmat.features.steps import grain, step_of
from gmat.features.table_fields import Field
from gmat.inputs import Column, InputSpec, Samples
from gmat.inputs.options import MAX_CATEGORIES
from gmat.records import FINDINGS, Array, Features

_FARTHEST = 1e6  # scaled values are clipped here, so that their squares stay small
_KNEE_STEPS = 3  # a count's knee lies at least so many steps above 0
_FEW_ZEROS = 0.02
_ZERO_GAP = 0.7  # once bent, about the way from 0 to the knee


class TableSpace(Space):
    name = "table"
    distinct_features = provisional = True

    def __init__(self, spec: InputSpec, constants: Constants, fields: list[Field]) -> None:
        self.spec, self.constants = spec, constants
        self._fields = fields
        self.width = sum(len(column.features) for column in fields)

    @classmethod
    def fit(cls, spec: InputSpec, constants: Constants, samples: Samples) -> Self:
        columns = enumerate(spec.used_columns)
        fields = [_fit(column, feature, samples.data.columns[column.name]) for feature, column in columns]
        return cls(spec, constants, fields).extended(samples)

    def extended(self, samples: Samples) -> Self:
        fields, width = [], self.width
        for column in self._fields:
            words = _new_words(column, samples.data.columns[column.name]) if column.type == "category" else []
            new = {word: feature for feature, word in enumerate(words, width)}
            fields.append(replace(column, categories=column.categories | new))
            width += len(new)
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
                scaling = {"is_constant": False, "step": 0.0, "gap": 0.0} | _fit_numbers(values)
                scaling |= {"step": column.step, "gap": column.gap} if column.knee else {}
            # These rows may be only the latest, so they can't show that a column is constant.
            fields.append(column if scaling.get("is_constant") else replace(column, **scaling))
        return type(self)(self.spec, self.constants, fields)

    def features(self, samples: Samples) -> Array:
        features = np.zeros((len(samples), self.width))
        for column in self._fields:
            values = samples.data.columns[column.name]
            if column.type != "category":
                features[:, column.feature] = (
                    column.bent(values.astype(np.float64)) - column.centre
                ) / column.scale
                continue
            words = values.tolist()
            known = {word: column.places.get(column.key(word)) for word in set(words) - {None}}
            places = np.array([known.get(word) or column.feature for word in words], int)
            features[np.arange(len(words)), places] = 1 / column.scale
            if column.is_open and None in known.values():
                features[np.ix_(places == column.feature, column.features[1:])] = np.nan
            if None in words:
                features[np.ix_([word is None for word in words], column.features)] = np.nan
        return features.clip(-_FARTHEST, _FARTHEST, out=features)

    @property
    def unlearned(self) -> list[int]:
        return [column.feature for column in self._fields if column.is_open]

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
            dither[stepped] = 0.5 * max(column.step, column.gap) / column.scale
        return dither

    def decode(self, features: Array) -> list[dict[str, Any]]:
        columns = [column.decode(features[:, column.features]) for column in self._fields]
        names = [column.name for column in self._fields]
        return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]

    def decode_spread(self, mean: Array, spread: Array) -> dict[str, Any]:
        """A number's standard deviation. For a category or a boolean, the share of each common value."""
        spreads: dict[str, Any] = {}
        for column in self._fields:
            if column.type == "number":
                is_still = column.is_constant and spread[column.feature] < 2 * self.constants.floor
                low, high = column.around(mean[column.feature], spread[column.feature])
                spreads[column.name] = 0.0 if is_still else (high - low) / 2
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
        return next(self.explain_each(sample, comparison[None]))

    def explain_each(self, samples: Samples, comparisons: Comparison) -> Iterator[Features]:
        return table_findings.explain(self._fields, samples.data, comparisons)

    def readings(self, name: str, values: Array) -> list[float]:
        return next(column for column in self._fields if column.name == name).decode(values[:, None])

    def state(self) -> tuple[dict[str, Any], dict[str, Array]]:
        return {"fields": [asdict(column) for column in self._fields]}, {}

    @classmethod
    def from_state(
        cls, spec: InputSpec, constants: Constants, meta: dict[str, Any], arrays: dict[str, Array]
    ) -> Self:
        return cls(spec, constants, [Field(**column) for column in meta["fields"]])


def _fit(column: Column, feature: int, values: Array) -> Field:
    blank = Field(name=column.name, type=column.type, feature=feature)
    if column.type == "category":
        blank = replace(blank, is_folded=not column.exact, skips_unseen=True)
        return replace(blank, **_fit_categories(len(_new_words(blank, values))))
    values = values.astype(np.float64)
    if not column.log:
        return replace(blank, **_fit_numbers(values))
    step = step_of(values[~np.isnan(values)])
    blank = replace(blank, knee=_knee(values, step))
    gap = _ZERO_GAP if (values == 0).mean() > _FEW_ZEROS else 0.0  # any amount or none is a yes or no
    return replace(replace(blank, **_fit_numbers(blank.bent(values))), step=step / blank.knee, gap=gap)


def _new_words(column: Field, values: Array) -> list[str]:
    """The commonest spelling of each category that the column lacks and has room for, commonest first."""
    new: dict[str, str] = {}
    for word, _ in Counter(values.tolist()).most_common():
        if word is not None and column.key(word) not in column.places:
            new.setdefault(column.key(word), word)
    return list(new.values())[: MAX_CATEGORIES - len(column.categories)]


def _knee(values: Array, step: float) -> float:
    """Among the smallest amounts, but not so low that zeros, or the first steps of a count, stand apart."""
    sizes = np.abs(values[~np.isnan(values)])
    if not sizes.any():
        return 1.0
    share = np.clip((sizes == 0).mean(), 0.02, 0.5)
    return max(float(np.quantile(sizes[sizes > 0], share)), _KNEE_STEPS * step, 1e-200)


def _fit_categories(count: int) -> dict[str, Any]:
    """However many categories a column has, its dither adds up to that of three."""
    return {"scale": math.sqrt(max(count / 3, 1)), "step": 1.0}


def _fit_numbers(values: Array) -> dict[str, Any]:
    values = values[~np.isnan(values)]
    if not len(values):
        return {}
    centre = float(np.median(values))
    if not np.ptp(values):
        # At the floor, a change of 1 or of a hundredth is far out, and float32's rounding is not.
        return {
            "centre": centre,
            "scale": max(min(abs(centre), 1), abs(centre) / 1000) or 1.0,
            "is_constant": True,
        }
    step = step_of(values)
    gap = grain(values)
    # Clipping the tails keeps a few wild values from flattening the rest. The interquartile range would too,
    # but it collapses on a column that is mostly one value.
    tame = values.clip(*np.quantile(values, [0.02, 0.98], method="nearest")) - centre
    scale = float(tame.std() or (values - centre).std())
    return {"centre": centre, "scale": max(scale, step, gap, 1e-200), "step": step, "gap": gap}

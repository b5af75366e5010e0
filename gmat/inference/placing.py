"""Scoring for a store that is scored again and again, and that keeps the features which are slow to make."""

import hashlib
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np
import orjson
import torch

from gmat.features import Space, features_of
from gmat.features.embedder import Embedder
from gmat.features.mixed import MixedSpace
from gmat.inference.explaining import filled
from gmat.inference.judging import Judge
from gmat.inputs import Samples
from gmat.inputs.series import instant_and_clock
from gmat.inputs.spec import Series
from gmat.inputs.timeline import entities
from gmat.records import Array, Assignments


class Placed(NamedTuple):
    assigned: Assignments
    features: Array  # as `Placer.features` gives them
    pretrained: Array | None


class Placer:
    """It takes conformed samples. Their `pretrained` features are those that a backbone made of them."""

    def __init__(self, judge: Judge) -> None:
        self._judge, self._space = judge, judge.known.space
        fixed = self._space.fixed
        self._pretrained = (fixed.sentences or fixed) if fixed.spec.backbone else None
        self.is_all_pretrained = self._pretrained is fixed  # and not a table with text
        self.prototypes: Array = judge.scorer.ids
        self.rows_at_once = judge.rows_at_once

    @cached_property
    def pretrained_key(self) -> str | None:
        """Models with the same key give a sample the same pretrained features. None without a backbone."""
        return None if self._pretrained is None else Embedder(self._space).key

    @cached_property
    def embedding_key(self) -> str:
        """Models with the same key give a sample without gaps the same embedding."""
        return _key(self._space)

    @property
    def means(self) -> Array:
        """Prototypes x width, as embeddings."""
        return self._judge.known.means

    def features(self, samples: Samples, pretrained: Array | None = None) -> Array:
        """Before any trained encoder, and with NaN for what is missing."""
        fixed = self._space.fixed
        if pretrained is None:
            return features_of(fixed, samples)
        return fixed.features(samples, pretrained) if isinstance(fixed, MixedSpace) else pretrained

    def embed(self, features: Array) -> Array:
        """What `GMAT.embed` gives the samples that have these features."""
        return filled(self._judge, self._space.encode(torch.from_numpy(features)).numpy())

    def place(self, samples: Samples, rate: float, pretrained: Array | None = None) -> Placed:
        """`GMAT.assign` without `weights`. Given the pretrained features, it checks no photo's patches."""
        if pretrained is None and self._judge.inspector:
            verdicts = self._judge.verdicts(samples, rate, weights=False)
            assigned, features = verdicts.assigned, verdicts.fixed
        else:
            features = self.features(samples, pretrained)
            assigned = self._judge.assign(samples, rate, weights=False, fixed=features)
        made = None if self._pretrained is None else features[:, : self._pretrained.width]
        return Placed(assigned, features, made)

    def assign(self, samples: Samples, rate: float) -> Assignments:
        """The same without a look at photos' patches, which takes the backbone and moves no prototype."""
        return self._judge.assign(samples, rate, weights=False, fixed=self.features(samples))

    def past(self, samples: Samples, others: Iterable[Samples]) -> list[Samples]:
        """Those rows of a series' other chunks that the answers to these depend on.

        `others` come from the latest back, and are read only until each entity has its past.
        """
        series = self._space.spec.series
        if series is None:
            return []
        first: dict[str | None, float] = {}
        last: dict[str | None, float] = {}
        for instant, _, entity in _latest_first(samples, series):
            first[entity] = instant
            last.setdefault(entity, instant)
        lacking, parts = dict.fromkeys(first, series.reach), []
        for chunk in others:
            kept = []
            for instant, row, entity in _latest_first(chunk, series):
                if entity in first and instant <= last[entity]:
                    leads_in = instant <= first[entity]
                    if lacking[entity] or not leads_in:
                        lacking[entity] -= leads_in
                        kept.append(row)
            if kept:
                parts.append(chunk.take(sorted(kept)))
            if not any(lacking.values()):
                break
        return parts[::-1]


def _latest_first(samples: Samples, series: Series) -> list[tuple[float, int, str | None]]:
    """The instant, position and entity of each row that has a time."""
    rows = enumerate(zip(samples.data.columns[series.time], entities(samples.data, series), strict=True))
    timed = [(instant_and_clock(time)[0], row, entity) for row, (time, entity) in rows if time is not None]
    return sorted(timed, reverse=True)


def _key(space: Space) -> str:
    meta, arrays = space.state()
    options = orjson.OPT_SORT_KEYS | orjson.OPT_SERIALIZE_NUMPY
    digest = hashlib.sha256(orjson.dumps([space.name, meta, space.constants.model_dump()], option=options))
    for name in sorted(arrays):
        digest.update(np.ascontiguousarray(arrays[name]).tobytes())
    return digest.hexdigest()[:32]

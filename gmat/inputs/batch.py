"""What a learning call was given, as conformed chunks that can be read more than once."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import numpy as np

from gmat.errors import InputError
from gmat.inputs import InputSpec, Samples, as_samples, conform, infer_spec

CHUNK = 4096
# A backbone is slow, and progress is reported per chunk: each is a few seconds' work on one core.
PHOTO_CHUNK = 16
TEXT_CHUNK, TEXT_CHUNK_CHARACTERS = 256, 32_000
SAMPLE = 20_000  # rows that a space is fitted on


class Batch:
    """Only one chunk of the user's samples is conformed at a time."""

    def __init__(self, data: Any, labels: Any, spec: InputSpec | None, *, complete: bool) -> None:
        self._chunks = _chunks(data, labels, spec)
        self.count = 0
        self.labels: set[str] = set()  # the distinct ones
        for chunk in self._chunks:
            self.count += len(chunk)
            self.labels.update(filter(None, chunk.labels or ()))
        if not complete and not self.count:
            raise InputError("There are no samples to learn from.", code="empty")
        self.spec = spec if spec and complete else infer_spec(next(iter(self._chunks)), spec)

    def __iter__(self) -> Iterator[Samples]:
        for chunk in self._chunks:
            size = _rows_at_once(chunk, self.spec)
            for start in range(0, len(chunk), size):
                part = chunk.take(slice(start, start + size))
                yield conform(replace(part, start=chunk.start + start), self.spec)

    def sample(self, seed: int) -> Samples:
        """A fair sample of the rows, small enough to hold however wide they are."""
        most = (
            64 if self.spec.kind in ("image", "text") else min(SAMPLE, 2**24 // (self.spec.shape or (1,))[0])
        )
        chosen = np.zeros(self.count, bool)
        chosen[np.random.default_rng(seed).choice(self.count, min(most, self.count), replace=False)] = True
        parts, start = [], 0
        for chunk in self:
            parts.append(chunk.take(chosen[start : start + len(chunk)]))
            start += len(chunk)
        return Samples.concat([part for part in parts if len(part)])


def _rows_at_once(samples: Samples, spec: InputSpec) -> int:
    if not spec.backbone:
        return CHUNK
    if spec.kind == "image":
        return PHOTO_CHUNK
    texts = samples.data if samples.kind == "text" else []
    if samples.kind == "table":
        texts = chain.from_iterable(
            samples.data.columns[name] for name in samples.data.present(spec.text_columns)
        )
    characters = max(1, sum(len(text) for text in texts if isinstance(text, str)))
    return max(1, min(TEXT_CHUNK, TEXT_CHUNK_CHARACTERS * len(samples) // characters))


def _chunks(data: Any, labels: Any, spec: InputSpec | None) -> Iterable[Samples]:
    if isinstance(data, Iterator):
        data = list(data)
    matrix = hasattr(data, "__array__") or hasattr(data, "toarray")
    whole = matrix or not isinstance(data, Iterable) or isinstance(data, str | bytes | dict)
    if isinstance(data, list) and not data:
        return data
    if whole or not all(isinstance(first, Samples) for first in islice(data, 1)):
        return [as_samples(data, labels, spec=spec)]
    if labels is not None:
        raise InputError("Chunks of samples carry their own labels. Leave `labels` out.")
    return data

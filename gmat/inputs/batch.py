"""What a learning call was given, as conformed chunks that can be read more than once."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import numpy as np

from gmat.errors import InputError
from gmat.inputs import InputSpec, Samples, as_samples, conform, infer_spec
from gmat.records import Array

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
        self.labels: Counter[str] = Counter()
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
        chosen = np.random.default_rng(seed).choice(self.count, min(most, self.count), replace=False)
        return Samples.concat(list(_Part(self, np.sort(chosen), inside=True)))

    def parted(self, most: int, seed: int) -> "tuple[Batch, Batch | None]":
        """A random sample of about `most` rows, and any others. Rare labels get more than their share."""
        if self.count <= most:
            return self, None
        share, random = most / self.count, np.random.default_rng(seed)
        chance = {label: max(share, most / 4 / len(self.labels) / n) for label, n in self.labels.items()}
        chosen, start = [], 0
        for chunk in self._chunks:
            chances = [chance.get(label or "", share) for label in chunk.labels] if chunk.labels else share
            chosen.append(start + np.flatnonzero(random.random(len(chunk)) < chances))
            start += len(chunk)
        numbers = np.concatenate(chosen)
        if len(numbers) == self.count:
            return self, None
        return _Part(self, numbers, inside=True), _Part(self, numbers, inside=False)


class _Part(Batch):
    """The rows with these ascending numbers, or all the others. Errors name a row as the whole would."""

    def __init__(self, whole: Batch, numbers: Array, *, inside: bool) -> None:
        self._whole, self._numbers, self._inside = whole, numbers, inside
        self.spec, self.count = whole.spec, len(numbers) if inside else whole.count - len(numbers)

    def __iter__(self) -> Iterator[Samples]:
        start = 0
        for chunk in self._whole:
            low, high = self._numbers.searchsorted([start, start + len(chunk)])
            taken = np.full(len(chunk), not self._inside)
            taken[self._numbers[low:high] - start] = self._inside
            start += len(chunk)
            if taken.any():
                yield chunk.take(taken)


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

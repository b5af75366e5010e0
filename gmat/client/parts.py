"""Turns samples into request bodies that the service's limits admit."""

import io
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from gmat.client.errors import ApiError
from gmat.client.past import Past, Row
from gmat.client.transport import Body
from gmat.errors import InputError
from gmat.inputs import Samples

Post = Callable[[Body, dict[str, Any], str], None]  # given a body, its query, and a name for the part

PART_BYTES = 48 * 2**20
_PROBE_ROWS = 32  # encoded to estimate the size of a row


def send_in_parts(post: Post, chunks: Iterable[Samples], rows: int, past: Past | None = None) -> None:
    """Post at most `rows` at a time, in order. Whatever the service finds too large is halved.

    With `past`, each part of a series brings the rows before it.
    """
    sent = 0
    for samples, fitting in _gathered(chunks, rows):
        start, rows = 0, min(rows, fitting)
        while start < len(samples):
            part = samples.take(slice(start, start + rows))
            try:
                earlier = past.before(part) if past else []
                query = {"earlier": len(earlier) or None}
                post(encode(part, earlier), query, f"{sent}+{len(part)}")
            except (ApiError, InputError) as error:
                if isinstance(error, ApiError) and error.status == 413 and len(part) > 1:
                    rows = len(part) // 2
                    continue
                if sent:
                    error.add_note(f"Its rows count from row {sent:,} of the whole.")
                raise
            if past:
                past.add(part)
            start, sent = start + len(part), sent + len(part)


def _gathered(chunks: Iterable[Samples], rows: int) -> Iterator[tuple[Samples, int]]:
    """Chunks joined up to the size of a part, each with the number of its rows that fit in one."""
    held: list[Samples] = []
    fitting = rows
    for chunk in chunks:
        if held and (sum(map(len, held)) + len(chunk) > fitting or _columns(chunk) != _columns(held[0])):
            yield Samples.concat(held), fitting
            held = []
        if not held:
            probe = chunk.take(slice(None, None, max(1, len(chunk) // _PROBE_ROWS)))
            fitting = max(1, min(rows, PART_BYTES * len(probe) // encode(probe).size))
        held.append(chunk)
    if held:
        yield Samples.concat(held), fitting


def _columns(samples: Samples) -> list[str]:
    """A later chunk of JSON Lines may have more."""
    return list(samples.data.columns) if samples.kind == "table" else []


def encode(samples: Samples, earlier: Sequence[Row] = ()) -> Body:
    """Arrays travel as they lie in memory, and the rest as JSON."""
    origins = samples.time_and_meta.model_dump(mode="json")  # for a new model to remember
    if samples.text_columns:
        origins |= {"kind": "text", "text_column": samples.text_columns}
    if isinstance(samples.data, np.ndarray):
        arrays: dict[str, Any] = {"x": samples.data}
        if samples.labels is not None:
            arrays["y"] = np.array([label or "" for label in samples.labels])
        if samples.ids is not None:
            arrays["ids"] = np.array(samples.ids)
        if samples.times is not None:
            arrays["times"] = samples.times
        if samples.meta is not None:
            arrays["meta"] = np.array([json.dumps(fields).encode() for fields in samples.meta])
        if origins:
            arrays["origins"] = np.array([json.dumps(origins)])
        file = io.BytesIO()
        np.savez(file, **arrays)
        return Body(file.getvalue(), "application/x-npz")
    rows = [samples.to_json(row) for row in range(len(samples))]
    times = None if samples.times is None else samples.times.tolist()  # NaN is sent as null
    body = {
        "samples": [*earlier, *rows],
        "labels": samples.labels and [*[None] * len(earlier), *samples.labels],
        "ids": samples.ids and [*["earlier"] * len(earlier), *samples.ids],
        "times": times and [*[None] * len(earlier), *times],
        "meta": samples.meta and [*({} for _ in earlier), *samples.meta],
        "origins": origins or None,
    }
    if samples.kind == "table" and samples.data.categorical:
        body["categorical"] = sorted(samples.data.categorical)
    return Body.json({field: value for field, value in body.items() if value is not None})

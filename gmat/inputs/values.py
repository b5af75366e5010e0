"""Samples from values in memory: lists, arrays, and what JSON parses to."""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np
import orjson
import simdjson
from pydantic import ValidationError

from gmat.errors import InputError, LimitError
from gmat.inputs import arrays, images, tables, time_and_meta, transcript
from gmat.inputs.columns import column_key
from gmat.inputs.labels import check_texts, show, show_all, to_ids, to_labels
from gmat.inputs.meta import from_columns
from gmat.inputs.options import MAX_JSON_BYTES, ReadOptions
from gmat.inputs.samples import Samples, Table
from gmat.inputs.spec import InputSpec, TimeAndMeta
from gmat.records import Array

_FIELDS = frozenset({"samples", "labels", "ids", "times", "meta", "categorical", "origins"})
_DATA_URL = re.compile(r"data:[\w/+.-]*;base64,")


def no_samples() -> InputError:
    return InputError("There are no samples: the input is empty. Send at least one.", code="empty")


def parse_json(text: bytes | str, what: str = "The body") -> Any:
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError:
        pass
    # The standard parser also takes a BOM, UTF-16 and NaN, so that later checks can name the row at fault.
    try:
        return json.loads(text)
    except RecursionError:
        raise InputError(
            f"{what} is JSON nested too deep. A sample has at most 3 levels.", code="too_deep"
        ) from None
    except ValueError as error:
        raise InputError(f"{what} is not valid JSON: {error}.", code="bad_json") from None


def from_json(body: bytes, options: ReadOptions, spec: InputSpec | None) -> Samples:
    """`{"samples": [...]}`, perhaps with `labels`, `ids`, `times` and `meta`; or the list alone."""
    if len(body) > MAX_JSON_BYTES:
        raise LimitError(
            f"A JSON body may have {MAX_JSON_BYTES:,} bytes. Send it in parts, or as JSON Lines, CSV or npy."
        )
    if not body:
        raise no_samples()
    if (spec is None or spec.kind == "vector") and (vectors := _plain_vectors(body)) is not None:
        options.check_rows(len(vectors))
        return from_array(vectors, options, spec)
    document = parse_json(body)
    if isinstance(document, list):
        document = {"samples": document}
    if not isinstance(document, dict) or not isinstance(document.get("samples"), list):
        raise InputError(f'Expected JSON of the form {{"samples": [...]}}, got {show(document)}.')
    if not _FIELDS.issuperset(document):
        unknown = show_all(sorted(set(document) - _FIELDS))
        raise InputError(
            f"The body has unknown fields: {unknown}. Expected samples, labels, ids, times and meta."
        )
    options.check_rows(len(document["samples"]))
    origins = to_origins(document.get("origins"))
    samples = from_list(document["samples"], _written_as(origins, options), spec)
    samples = with_origins(_with_categorical(samples, document.get("categorical")), origins)
    return annotate(
        samples, *map(document.get, ("labels", "ids", "times", "meta")), options=options, spec=spec
    )


def to_origins(given: Any) -> InputSpec | None:
    """A client that has read a file itself says where its texts, times and meta were, as an input does."""
    try:
        return None if given is None else InputSpec.model_validate(given)
    except ValidationError as error:
        raise InputError(
            f"Expected `origins` to be like a model's input: {error.errors()[0]['msg']}."
        ) from None


def _written_as(origins: InputSpec | None, options: ReadOptions) -> ReadOptions:
    if origins is None:
        return options
    how = TimeAndMeta.of(options, origins)
    return replace(options, time_zone=how.time_zone, date_order=how.date_order)


def with_origins(samples: Samples, origins: InputSpec | None) -> Samples:
    """For a new model to remember."""
    if origins is None:
        return samples
    how = TimeAndMeta.of(origins, samples.time_and_meta)
    return replace(samples, text_columns=samples.text_columns or origins.text_columns, time_and_meta=how)


def _with_categorical(samples: Samples, names: Any) -> Samples:
    """JSON has no type for a DataFrame's categoricals, so the client names them beside the rows."""
    if names is None:
        return samples
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise InputError(f"Expected `categorical` to be a list of columns' names, got {show(names)}.")
    if not isinstance(samples.data, Table):
        return samples
    keys = set(map(column_key, names))
    categorical = frozenset(name for name in samples.data.columns if column_key(name) in keys)
    return replace(samples, data=replace(samples.data, categorical=categorical))


def _plain_vectors(body: bytes) -> Array | None:
    """The commonest body, `{"samples": [[1, 2], [3, 4]]}`, with no Python object per number. Else None."""
    try:
        document: Any = simdjson.Parser().parse(body)
        rows = document["samples"]
        if not isinstance(rows, simdjson.Array) or len(document) != 1:
            return None
        numbers = np.frombuffer(rows.as_buffer(of_type="d"))  # flattens any nesting; refuses all but numbers
        widths = set(map(len, cast(Any, rows)))
    except (ValueError, TypeError, LookupError, RuntimeError):
        return None
    brackets = np.count_nonzero(np.frombuffer(body, np.uint8) == ord("["))
    if len(widths) != 1 or brackets != len(rows) + 1 or not numbers.size:
        return None
    return numbers.reshape(len(rows), -1)


def annotate(
    samples: Samples,
    labels: Any,
    ids: Any,
    times: Any = None,
    meta: Any = None,
    *,
    options: ReadOptions | None = None,
    spec: InputSpec | None = None,
) -> Samples:
    """With what is given beside them, one for each. `meta` may be a DataFrame."""
    if times is not None or meta is not None:
        if hasattr(meta, "columns") and hasattr(meta, "__array__"):
            meta = from_columns(tables.from_frame(meta).columns, samples.start)
        samples = time_and_meta.from_lists(samples, times, meta, options, spec)
    if labels is None and ids is None:
        return samples
    return replace(
        samples,
        labels=to_labels(labels, len(samples), samples.start) or samples.labels,
        ids=to_ids(ids, len(samples), samples.start) or samples.ids,
    )


@transcript.deferrable
def from_list(rows: Any, options: ReadOptions, spec: InputSpec | None, start: int = 0) -> Samples:
    """The first sample decides the kind."""
    if not len(rows):
        raise no_samples()
    first, kind = rows[0], spec.kind if spec else None
    if isinstance(first, np.ndarray) and all(getattr(row, "shape", None) == first.shape for row in rows):
        return from_array(np.stack([arrays.unmasked(row) for row in rows]), options, spec, start)
    if isinstance(first, arrays.SEQUENCES) and kind != "table":
        width = spec.shape[0] if spec and spec.shape and kind == "vector" else None
        return from_array(arrays.stack(rows, start, width), options, spec, start)
    if isinstance(first, arrays.SEQUENCES) and spec:
        return tables.to_samples(tables.from_rows(rows, spec, start), options, spec, start)
    if isinstance(first, Mapping):
        return tables.to_samples(tables.from_records(rows, start), options, spec, start)
    _refuse_columns(options)
    is_image = kind == "image" or (kind != "text" and isinstance(first, str) and _DATA_URL.match(first))
    if isinstance(first, bytes | Path) or hasattr(first, "getexif") or (isinstance(first, str) and is_image):
        from gmat.inputs import photos

        return photos.from_values(rows, options, start)
    if isinstance(first, str) or kind == "text":
        return Samples(kind="text", data=check_texts(rows, start), start=start)
    raise InputError(
        f"Row {start}: expected a list of numbers, an object or a string, got {show(first)}. "
        "Wrap a single sample in a list: [[1, 2]], not [1, 2].",
        code="wrong_shape",
    )


@transcript.deferrable
def from_array(array: Array, options: ReadOptions, spec: InputSpec | None, start: int = 0) -> Samples:
    if array.dtype.kind in "OUT" and array.ndim:
        return from_list(array.tolist(), options, spec, start)
    arrays.check_layout(array.shape, array.dtype)
    if array.ndim == 2 and spec is not None and spec.kind == "table":
        return tables.to_samples(tables.from_rows(array, spec, start), options, spec, start)
    _refuse_columns(options)
    if array.ndim == 2 or array.dtype.kind == "f":
        array = arrays.as_floats(array)
        arrays.check_finite(array, start)
    if array.ndim == 2:
        return Samples(kind="vector", data=array, start=start)
    return Samples(kind="image", data=images.channels_last(array), start=start)


def _refuse_columns(options: ReadOptions) -> None:
    """A label column that was asked for and isn't there must not pass as unlabelled data."""
    if names := options.columns:
        raise InputError(f"There is no column {show(names[0])}: these samples have no named columns.")

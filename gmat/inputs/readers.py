"""The way in: a body, a file or a Python object becomes samples."""

import io
import os
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

from gmat.errors import InputError
from gmat.inputs import npy, values
from gmat.inputs.formats import content_type_of, format_of
from gmat.inputs.labels import show
from gmat.inputs.options import MAX_JSON_BYTES, ReadOptions
from gmat.inputs.samples import Samples
from gmat.inputs.spec import InputSpec

_DEFAULTS = ReadOptions()


def read(
    body: bytes | IO[bytes],
    content_type: str | None,
    options: ReadOptions = _DEFAULTS,
    spec: InputSpec | None = None,
) -> Iterator[Samples]:
    """At least one chunk of bounded size, not yet conformed. A file must be seekable.

    An `InputError` may come after any number of good chunks, so keep nothing until the last has arrived.
    """
    file = io.BytesIO(body) if isinstance(body, bytes | bytearray | memoryview) else body
    name = "json" if content_type == "application/json" else format_of(content_type, file)
    rows = 0
    for samples in _READERS[name](file, options, spec):
        rows += len(samples)
        options.check_rows(rows)
        yield samples
    if not rows:
        raise values.no_samples()


def _read_json(file: IO[bytes], options: ReadOptions, spec: InputSpec | None) -> Iterator[Samples]:
    yield values.from_json(file.read(MAX_JSON_BYTES + 1), options, spec)


_READERS = {"json": _read_json, "npy": npy.read_npy, "npz": npy.read_npz}


def read_path(
    path: str | os.PathLike[str], options: ReadOptions = _DEFAULTS, spec: InputSpec | None = None
) -> Iterator[Samples]:
    """A file in any format that `read` takes."""
    with Path(path).open("rb") as file:
        yield from read(file, content_type_of(Path(path)), options, spec)


def as_samples(data: Any, labels: Any = None, ids: Any = None, *, spec: InputSpec | None = None) -> Samples:
    """From Samples, an array, a list, a DataFrame or a `Path`. A string is never taken for a path."""
    if isinstance(data, Samples):
        samples = data
    elif isinstance(data, os.PathLike):
        samples = Samples.concat(list(read_path(data, _DEFAULTS, spec)))
    elif isinstance(data, list | tuple):
        samples = values.from_list(data, _DEFAULTS, spec)
    elif hasattr(data, "__array__"):
        samples = values.from_array(np.asarray(data), _DEFAULTS, spec)
    else:
        raise InputError(f"Expected an array, a list of samples, a DataFrame or a Path, got {show(data)}.")
    return values.annotate(samples, labels, ids)

"""The way in: a body, a file or a Python object becomes samples."""

import io
import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np

from gmat.errors import InputError
from gmat.inputs import arrays, npy, tables, textfiles, values
from gmat.inputs.columns import column_key
from gmat.inputs.formats import charset_of, content_type_of, format_of
from gmat.inputs.labels import show, to_list
from gmat.inputs.options import MAX_JSON_BYTES, ReadOptions
from gmat.inputs.samples import Samples
from gmat.inputs.spec import InputSpec
from gmat.inputs.time_and_meta import for_images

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
    rows = 0
    for samples in _chunks(file, content_type, options, spec):
        rows += len(samples)
        options.check_rows(rows)
        yield samples
    if not rows:
        raise values.no_samples()


def _chunks(
    file: IO[bytes], content_type: str | None, options: ReadOptions, spec: InputSpec | None
) -> Iterable[Samples]:
    # Readers that need a heavy library are imported on first use.
    match "json" if content_type == "application/json" else format_of(content_type, file):
        case "json":
            return [values.from_json(file.read(MAX_JSON_BYTES + 1), options, spec)]
        case "npy":
            return npy.read_npy(file, options, spec)
        case "npz":
            return npy.read_npz(file, options, spec)
        case "csv" | "tsv":
            return textfiles.read_csv(file, _with_charset(options, content_type), spec)
        case "jsonl":
            return textfiles.read_jsonl(file, _with_charset(options, content_type), spec)
        case "lines":
            return textfiles.read_lines(file, _with_charset(options, content_type), spec)
        case "parquet":
            from gmat.inputs.parquet import read_parquet

            return read_parquet(file, options, spec)
        case "xlsx":
            from gmat.inputs.workbooks import read_xlsx

            return read_xlsx(file, options, spec)
        case "multipart":
            from gmat.inputs.forms import read_form

            return read_form(file, content_type or "", options, spec, read)
        case "zip":
            from gmat.inputs.folders import read_zip

            return read_zip(file, for_images(options, spec))
        case _:
            from gmat.inputs.folders import read_image

            return read_image(file, options)


def _with_charset(options: ReadOptions, content_type: str | None) -> ReadOptions:
    return replace(options, encoding=options.encoding or charset_of(content_type))


def read_path(
    path: str | os.PathLike[str], options: ReadOptions = _DEFAULTS, spec: InputSpec | None = None
) -> Iterator[Samples]:
    """A file in any format that `read` takes, or a folder of images."""
    path = Path(path)
    if path.is_dir():
        from gmat.inputs.folders import read_folder

        yield from read_folder(path, for_images(options, spec))
        return
    with path.open("rb") as file:
        yield from read(file, content_type_of(path), options, spec)


def as_samples(
    data: Any,
    labels: Any = None,
    ids: Any = None,
    *,
    times: Any = None,
    meta: Any = None,
    spec: InputSpec | None = None,
    options: ReadOptions = _DEFAULTS,
) -> Samples:
    """From Samples, an array, a list, a DataFrame or a `Path`. A string is never taken for a path."""
    if isinstance(data, Samples):
        samples = data
    elif isinstance(data, os.PathLike):
        samples = _whole(list(read_path(data, options, spec)))
    elif isinstance(data, list | tuple):
        samples = values.from_list(data, options, spec)
    elif hasattr(data, "__arrow_c_stream__") and hasattr(data, "schema") and not hasattr(data, "isna"):
        from gmat.inputs.arrow import from_stream

        samples = from_stream(data, options, spec)
    elif hasattr(data, "columns") and hasattr(data, "__array__"):
        if not min(data.shape):
            raise values.no_samples()
        samples = tables.to_samples(tables.from_frame(_with_index(data, options, spec)), options, spec)
    elif hasattr(data, "isna"):
        samples = values.from_list(to_list(data), options, spec)
    elif hasattr(data, "__array__"):
        samples = values.from_array(arrays.unmasked(data), options, spec)
    elif hasattr(data, "toarray"):
        raise InputError("Expected a dense array, got a sparse one. Call its toarray(), or reduce it first.")
    else:
        raise InputError(f"Expected an array, a list of samples, a DataFrame or a Path, got {show(data)}.")
    return values.annotate(samples, labels, ids, times, meta, options=options, spec=spec)


def _with_index(frame: Any, options: ReadOptions, spec: InputSpec | None) -> Any:
    """A DataFrame's index is a column only if the options or the model name it."""
    names = [name for name in getattr(getattr(frame, "index", None), "names", ()) if isinstance(name, str)]
    wanted = (
        tables.asked_for(options, spec) - {column_key(str(name)) for name in frame.columns} if names else ()
    )
    levels = [name for name in names if column_key(name) in wanted]
    return frame.reset_index(levels) if levels else frame


def _whole(chunks: list[Samples]) -> Samples:
    """One file's chunks. A column whose first value comes late in it is missing from the earlier ones."""
    if all(chunk.kind == "table" for chunk in chunks):
        names = dict.fromkeys(name for chunk in chunks for name in chunk.data.columns)
        for place, chunk in enumerate(chunks):
            empty = dict.fromkeys(names, np.full(len(chunk), None))
            chunks[place] = replace(chunk, data=replace(chunk.data, columns=empty | chunk.data.columns))
    return Samples.concat(chunks)

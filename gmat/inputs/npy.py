"""NumPy's own formats, read a chunk at a time. Nothing is unpickled."""

import io
import math
import warnings
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from tokenize import TokenError
from typing import IO, Any
from zipfile import ZipFile

import numpy as np

from gmat.errors import InputError
from gmat.inputs import archives, arrays, time_and_meta, values
from gmat.inputs.labels import show_all
from gmat.inputs.options import CHUNK_BYTES, CHUNK_ROWS, ReadOptions, as_names
from gmat.inputs.samples import Samples, Table
from gmat.inputs.spec import InputSpec
from gmat.records import Array

_BESIDE = ("y", "ids", "times", "meta")

Header = tuple[tuple[int, ...], bool, np.dtype[Any]]  # shape, Fortran order, type


def read_npy(file: IO[bytes], options: ReadOptions, spec: InputSpec | None) -> Iterator[Samples]:
    shape, fortran, dtype = _read_header(file, options)
    if dtype.kind != "U" or len(shape) != 1:
        arrays.check_layout(shape, dtype)
    options.check_rows(shape[0])
    # A column-major file has no row before its last byte.
    whole = _read_array(file, shape[::-1], dtype).T if fortran else None
    step = max(1, min(CHUNK_ROWS, CHUNK_BYTES // (math.prod(shape[1:]) * dtype.itemsize)))
    for start in range(0, shape[0], step):
        if whole is None:
            chunk = _read_array(file, (min(step, shape[0] - start), *shape[1:]), dtype)
        else:
            chunk = np.ascontiguousarray(whole[start : start + step])
        yield values.from_array(chunk, options, spec, start)
    if file.read(1):
        raise InputError(f"The npy data goes on after its array of shape {shape}. Send one array.")


def read_npz(file: IO[bytes], options: ReadOptions, spec: InputSpec | None) -> Iterator[Samples]:
    with archives.opened(file, options, "The npz file") as archive:
        names = [name.removesuffix(".npy") for name in archive.namelist()]
        if "x.npy" not in archive.namelist():
            raise InputError(
                f"The npz file has no array named x; it has: {show_all(names) or 'nothing'}. "
                "Save it with numpy.savez(file, x=samples, y=labels)."
            )
        with archive.open("x.npy") as member:
            rows = _read_header(member, options)[0][:1]
        columns = Table(dict.fromkeys(names, np.empty(0)))
        named = columns.find([*as_names(options.time_column), *(options.meta_columns or ())])
        named += columns.present([spec.time_column, *spec.meta_columns] if spec else ())
        known = {f"{name}.npy" for name in ("x", "origins", *_BESIDE, *named)}
        if unknown := sorted(name.removesuffix(".npy") for name in set(archive.namelist()) - known):
            raise InputError(
                f"The npz file has unknown arrays: {show_all(unknown)}. Expected x, y, ids, times and meta, "
                "or those that time_column and meta_columns name."
            )
        shapes = dict.fromkeys(set(names) - {"x"}, rows) | dict.fromkeys({"origins"} & {*names}, (1,))
        extras = {name: _read_beside(archive, name, shape, options) for name, shape in shapes.items()}
        origins = values.to_origins(
            values.parse_json(str(extras.pop("origins", ["null"])[0]), "Array origins")
        )
        with archive.open("x.npy") as member:
            for samples in read_npy(member, replace(options, time_column=None, meta_columns=None), spec):
                part = Table(extras)[samples.start : samples.start + len(samples)]
                samples = time_and_meta.from_columns(
                    values.with_origins(samples, origins), part, options, spec
                )
                labels, ids, times, meta = map(part.columns.get, _BESIDE)
                objects = (
                    None if meta is None else [values.parse_json(str(each), "Array meta") for each in meta]
                )
                yield values.annotate(samples, labels, ids, times, objects, options=options, spec=spec)


def _read_beside(archive: ZipFile, name: str, rows: tuple[int, ...], options: ReadOptions) -> Array:
    """An array with a value for each row of x."""
    with archive.open(f"{name}.npy") as member:
        shape, _, dtype = _read_header(member, options)
        if not shape or shape not in (rows, (*rows, 1)):
            raise InputError(f"Array {name} has shape {shape}, expected {rows}: one per row of x.")
        array = _read_array(member, shape[:1], dtype)
    if dtype.kind == "M":
        return np.datetime_as_string(array)
    return np.char.decode(array, "utf-8") if dtype.kind == "S" else array


def _read_header(file: IO[bytes], options: ReadOptions) -> Header:
    magic = file.read(8)
    if not magic:
        raise values.no_samples()
    if len(magic) < 8 or not magic.startswith(b"\x93NUMPY"):
        raise InputError("This is not an npy array. Save it with numpy.save.", code="bad_file")
    length = file.read(2 if magic[6] == 1 else 4)
    header = _parse_header(magic[6], length + file.read(min(int.from_bytes(length, "little"), 4096)))
    options.check_expanded(math.prod(header[0]) * header[2].itemsize, "The array")
    return header


@lru_cache(maxsize=256)  # a client sends the same header again and again, and parsing one is slow
def _parse_header(version: int, header: bytes) -> Header:
    parse = np.lib.format.read_array_header_1_0 if version == 1 else np.lib.format.read_array_header_2_0
    try:
        with warnings.catch_warnings(action="ignore"):
            shape, fortran, dtype = parse(io.BytesIO(header))
    except (ValueError, SyntaxError, TypeError, LookupError, TokenError, RecursionError, MemoryError):
        raise InputError(
            "The npy header is damaged. Save it again with numpy.save.", code="bad_file"
        ) from None
    if dtype.kind not in "biufUSM" or not dtype.itemsize or min(shape, default=0) < 0:
        raise InputError(
            "The array must hold plain numbers or strings. Python objects are never unpickled: "
            "convert it with .astype(float) or .astype(str)."
        )
    return tuple(map(int, shape)), fortran, dtype


def _read_array(file: IO[bytes], shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    size = math.prod(shape) * dtype.itemsize
    data = bytearray(file.read(size))
    if len(data) < size:
        raise InputError(
            "The npy data is cut short: it has fewer rows than its header says.", code="bad_file"
        )
    array = np.frombuffer(data, dtype).reshape(shape)
    if not dtype.isnative:
        array = array.astype(dtype.newbyteorder("="))
    if dtype.kind == "U" and array.view(np.uint32).max(initial=0) > 0x10FFFF:
        raise InputError("The array's strings are damaged. Save it again with numpy.save.", code="bad_file")
    return array

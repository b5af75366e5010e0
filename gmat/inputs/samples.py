"""Samples in memory, and as a stored chunk."""

import base64
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from itertools import accumulate, chain, pairwise
from typing import Any

import numpy as np
import orjson

from gmat.errors import InputError
from gmat.inputs.columns import column_key
from gmat.inputs.formats import format_by_magic
from gmat.inputs.labels import show, show_all
from gmat.inputs.spec import UNSAID, Kind, TimeAndMeta
from gmat.records import Array

Meta = dict[str, Any]  # of strings, numbers, booleans and None
# Given a pretrained model's key and some samples' ids: what it made of those that it has seen before.
Lookup = Callable[[str, list[str]], Mapping[str, Array]]

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MAGIC = b"GMATS\x01"  # the last byte is the format's version


@dataclass(frozen=True, slots=True)
class Table:
    """Columns by name, each a 1-D array.

    As read, a column holds whatever its cells did. Once conformed, a number is a float64, NaN if missing,
    and a category or a boolean is an object with None for missing.
    """

    columns: dict[str, Array]
    categorical: frozenset[str] = frozenset()  # the columns that their source says are categories

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), ()))

    def __getitem__(self, rows: Any) -> "Table":
        return Table({name: column[rows] for name, column in self.columns.items()}, self.categorical)

    def present(self, wanted: Iterable[str | None]) -> list[str]:
        """Its own names for those of these columns that it has."""
        keys = [column_key(name) for name in wanted if name]
        names = {column_key(name): name for name in self.columns} if keys else {}
        return [names[key] for key in keys if key in names]

    def named(self, wanted: str) -> str:
        """Its own name for a column that must be there."""
        if found := self.present([wanted]):
            return found[0]
        raise InputError(
            f"There is no column {show(wanted)}. The columns are: {show_all(list(self.columns))}.",
            code="missing_column",
        )

    def find(self, wanted: Iterable[str] | None) -> list[str]:
        """The same for several. A name that is no column's may list some, with commas between."""
        names = (each for name in wanted or () for each in self.present([name]) or name.split(","))
        return list(dict.fromkeys(map(self.named, names)))


def objects(values: Sequence[Any]) -> Array:
    """A 1-D array of the values as they are, even if they are lists."""
    return np.fromiter(values, object, len(values))


@dataclass(frozen=True, kw_only=True, slots=True)
class Samples:
    """Some samples of one kind.

    | kind | data |
    |---|---|
    | vector | (n, d) float32 or float64 |
    | table | a `Table` |
    | text | a list of strings |
    | image | (n, h, w, c), or a list of image files as bytes |

    Conformed images are uint8 from 0 to 255 or float32 from 0 to 1, or files if the model has a backbone.
    """

    kind: Kind
    data: Any
    labels: list[str | None] | None = None
    ids: list[str] | None = None
    times: Array | None = None  # float64 seconds since 1970, NaN where none was given
    meta: list[Meta] | None = None
    notes: tuple[str, ...] = ()  # for the reply: what was left out or changed
    fair: bool = True  # False for rows captured for being strange
    start: int = 0  # the number of the first row in its file, for messages
    levels: tuple[float, float] | None = None  # images, once conformed: black and white in the user's units
    text_columns: tuple[str, ...] = ()  # where texts came from
    time_and_meta: TimeAndMeta = UNSAID  # where those came from
    lookup: Lookup | None = None  # internal: set by a store that keeps texts' and photos' embeddings

    def __len__(self) -> int:
        return len(self.data)

    def take(self, indices: Sequence[int] | Array | slice) -> "Samples":
        """The rows at these positions, under this mask, or in this slice, which may share their memory."""
        rows: Any = indices
        if not isinstance(rows, slice):
            rows = np.arange(len(self))[rows if isinstance(rows, np.ndarray) else list(rows)]

        def pick(values: Any) -> Any:
            if values is None:
                return None
            if isinstance(values, list) and not isinstance(rows, slice):
                return [values[row] for row in rows.tolist()]
            return np.ascontiguousarray(values[rows]) if isinstance(values, np.ndarray) else values[rows]

        picked = {name: pick(getattr(self, name)) for name in ("data", "labels", "ids", "times", "meta")}
        return replace(self, **picked, start=0)

    @staticmethod
    def concat(parts: Sequence["Samples"]) -> "Samples":
        """The parts in order. Ids are kept only if every part has them."""
        first = parts[0]
        if len(parts) == 1:
            return first
        if len({_form(part) for part in parts}) > 1:
            raise InputError("The samples differ in kind, shape or columns. Send each sort on its own.")
        labelled = any(part.labels is not None for part in parts)
        named = all(part.ids is not None for part in parts)
        times = meta = None
        if any(part.times is not None for part in parts):
            times = np.concatenate([np.full(len(p), np.nan) if p.times is None else p.times for p in parts])
        if any(part.meta is not None for part in parts):
            meta = [fields for part in parts for fields in part.meta or [{}] * len(part)]
        return replace(
            first,
            data=_join(parts),
            times=times,
            meta=meta,
            time_and_meta=TimeAndMeta.of(*(part.time_and_meta for part in parts)),
            labels=[x for part in parts for x in part.labels or [None] * len(part)] if labelled else None,
            ids=[x for part in parts for x in part.ids or ()] if named else None,
            notes=tuple(dict.fromkeys(note for part in parts for note in part.notes)),
            fair=all(part.fair for part in parts),
        )

    def dated(self, arrival: datetime) -> "Samples":
        """With this time for each that has none."""
        times = np.full(len(self), np.nan) if self.times is None else self.times
        return replace(self, times=np.where(np.isnan(times), arrival.timestamp(), times))

    def time_of(self, row: int) -> datetime | None:
        """In UTC."""
        seconds = math.nan if self.times is None else self.times.item(row)
        return None if math.isnan(seconds) else _EPOCH + timedelta(seconds=seconds)

    def meta_of(self, row: int) -> Meta:
        return dict(self.meta[row]) if self.meta else {}

    def to_json(self, row: int) -> Any:
        """One sample as the API shows it, and as it would take it."""
        if isinstance(self.data, Table):
            cells = {name: column.item(row) for name, column in self.data.columns.items()}
            return {name: _json_cell(cell) for name, cell in cells.items()}
        sample = self.data[row]
        if isinstance(sample, str):
            return sample
        if isinstance(sample, bytes):
            return f"data:image/{format_by_magic(sample)};base64,{base64.b64encode(sample).decode()}"
        if self.levels is not None and (sample.dtype != np.uint8 or self.levels != (0, 255)):
            black, white = self.levels
            units = black + unit_range(sample).astype(np.float64) * (white - black)
            sample = units.round(6 - math.ceil(math.log10(white - black)))
        return (sample[..., 0] if sample.ndim == 3 and sample.shape[2] == 1 else sample).tolist()

    def to_bytes(self) -> bytes:
        """With times and meta, but without labels or ids: a JSON header, then raw arrays or files."""
        header: dict[str, Any] = {"kind": self.kind, "levels": self.levels}
        blobs: list[bytes] = []

        def store(values: Any) -> dict[str, Any]:
            if self.kind == "text" or (isinstance(values, np.ndarray) and values.dtype == object):
                return {"values": list(values)}
            if isinstance(values, list):
                blobs.extend(values)
                return {"files": len(values)}
            blobs.append(values.tobytes())
            return {"blob": len(blobs) - 1, "dtype": values.dtype.str, "shape": values.shape}

        if isinstance(self.data, Table):
            header["columns"] = {name: store(column) for name, column in self.data.columns.items()}
        else:
            header["data"] = store(self.data)
        if self.times is not None:
            header["times"] = {"blob": len(blobs), "dtype": "<f8", "shape": [len(self)]}
            blobs.append(self.times.astype("<f8").tobytes())
        if self.meta and any(self.meta):
            header["meta"] = self.meta
        head = orjson.dumps(header | {"sizes": [len(blob) for blob in blobs]})
        return b"".join([_MAGIC, len(head).to_bytes(8, "little"), head, *blobs])

    @staticmethod
    def from_bytes(stored: bytes | memoryview) -> "Samples":
        view = memoryview(stored).cast("B")
        if view[: len(_MAGIC)] != _MAGIC:
            raise InputError(
                "The stored samples are damaged, or come from a newer release.", code="bad_chunk"
            )
        try:
            return _load(view[len(_MAGIC) :])
        except (ValueError, LookupError, TypeError) as error:
            raise InputError("The stored samples are damaged.", code="bad_chunk") from error


def unit_range(pixels: Array) -> Array:
    """Conformed pixels as float32 from 0 to 1."""
    return pixels.astype(np.float32) / np.float32(255) if pixels.dtype == np.uint8 else pixels


def _json_cell(cell: Any) -> Any:
    if isinstance(cell, float) and not math.isfinite(cell):
        return None if math.isnan(cell) else str(cell)
    return cell


def _form(samples: Samples) -> tuple[Any, ...]:
    if isinstance(samples.data, Table):
        return samples.kind, frozenset(samples.data.columns)
    return samples.kind, getattr(samples.data, "shape", ())[1:], samples.levels


def _join(parts: Sequence[Samples]) -> Any:
    datas = [part.data for part in parts]
    if isinstance(datas[0], list):
        return list(chain.from_iterable(datas))
    if isinstance(datas[0], Table):
        columns = {name: np.concatenate([data.columns[name] for data in datas]) for name in datas[0].columns}
        return replace(datas[0], columns=columns)
    if parts[0].levels is not None and len({data.dtype for data in datas}) > 1:
        datas = [unit_range(data) for data in datas]
    return np.concatenate(datas)


def _load(view: memoryview) -> Samples:
    end = 8 + int.from_bytes(view[:8], "little")
    header = orjson.loads(view[8:end])
    edges = list(accumulate(header["sizes"], initial=end))
    if edges[-1] != len(view):
        raise ValueError("the sizes don't add up")
    blobs = [view[begin:stop] for begin, stop in pairwise(edges)]

    def load(entry: dict[str, Any]) -> Any:
        if "values" in entry:
            return entry["values"] if header["kind"] == "text" else objects(entry["values"])
        if "files" in entry:
            return [bytes(blob) for blob in blobs[: entry["files"]]]
        return np.frombuffer(blobs[entry["blob"]], entry["dtype"]).reshape(entry["shape"]).copy()

    if "columns" in header:
        data = Table({name: load(entry) for name, entry in header["columns"].items()})
    else:
        data = load(header["data"])
    return Samples(
        kind=header["kind"],
        data=data,
        times=load(header["times"]) if "times" in header else None,
        meta=header.get("meta"),
        levels=tuple(header["levels"]) if header["levels"] else None,
    )

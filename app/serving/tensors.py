"""The Open Inference Protocol's wire format, with the binary tensor extension. Nothing here scores."""

import math
import struct
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np
import orjson
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from gmat.errors import InputError, LimitError
from gmat.inputs import stack
from gmat.records import Array

HEADER_LENGTH = "inference-header-content-length"
INPUT_NAME = "samples"

Datatype = Literal[
    "BOOL", "UINT8", "UINT16", "UINT32", "UINT64", "INT8", "INT16", "INT32", "INT64",
    "FP16", "FP32", "FP64", "BYTES",
]  # fmt: skip
DTYPES: dict[str, np.dtype[Any]] = {
    "BOOL": np.dtype("?"),
    **{f"UINT{8 * size}": np.dtype(f"<u{size}") for size in (1, 2, 4, 8)},
    **{f"INT{8 * size}": np.dtype(f"<i{size}") for size in (1, 2, 4, 8)},
    **{f"FP{8 * size}": np.dtype(f"<f{size}") for size in (2, 4, 8)},
    "BYTES": np.dtype(object),
}
DATATYPES = {dtype: name for name, dtype in DTYPES.items()}
_LENGTH = struct.Struct("<I")


class Message(BaseModel):
    # Parameters that other servers define (priority, timeout, content_type) are ignored.
    model_config = ConfigDict(frozen=True, strict=True)


class InputParameters(Message):
    binary_data_size: int | None = Field(None, ge=0, description="Replaces `data`: bytes after the JSON.")


class InputTensor(Message):
    name: str = Field(description=f"Always `{INPUT_NAME}`.")
    shape: list[Annotated[int, Field(ge=1, lt=2**31)]] = Field(min_length=1, max_length=4)
    datatype: Datatype
    data: Any = Field(None, description="The elements in row-major order, flat or nested.")
    parameters: InputParameters | None = None


class OutputParameters(Message):
    binary_data: bool | None = None


class RequestedOutput(Message):
    name: str
    parameters: OutputParameters | None = None


class RequestParameters(Message):
    binary_data_output: bool = False
    false_alarm_rate: float | None = Field(None, gt=0, lt=1)
    earlier: int = Field(0, ge=0, lt=2**31)


class InferRequest(Message):
    id: str | None = Field(None, max_length=1024)
    inputs: list[InputTensor] = Field(min_length=1, max_length=1)
    outputs: list[RequestedOutput] | None = Field(None, max_length=32)
    parameters: RequestParameters | None = None

    def wanted(self, default: tuple[str, ...]) -> dict[str, bool]:
        """The outputs to send, each with whether it goes as binary."""
        binary = self.parameters is not None and self.parameters.binary_data_output
        if not self.outputs:
            return dict.fromkeys(default, binary)
        choices = {o.name: o.parameters.binary_data if o.parameters else None for o in self.outputs}
        return {name: binary if choice is None else choice for name, choice in choices.items()}


@dataclass(frozen=True, slots=True)
class Encoded:
    body: bytes
    header_length: int | None  # None when the body is JSON alone


def json_length(body: bytes, header: str | None) -> int:
    """Where a request's JSON ends and its binary data begins, given its `HEADER_LENGTH` header."""
    # tritonclient leaves the header in a caller's dict, so later requests in plain JSON carry it too.
    if header is None or b'"binary_data_size"' not in body:
        return len(body)
    if not (header.isascii() and header.isdigit() and len(header) < 20 and int(header) <= len(body)):
        raise InputError(
            f"Inference-Header-Content-Length must be the JSON's length in bytes, at most {len(body)}."
        )
    return int(header)


def decode(body: bytes, split: int, max_rows: int) -> tuple[InferRequest, Array]:
    """A request and its one input. A BYTES tensor is an array of objects: bytes, or str if sent as JSON."""
    view = memoryview(body)
    try:
        request = InferRequest.model_validate(orjson.loads(view[:split]))
    except orjson.JSONDecodeError as error:
        raise InputError(
            f"The request is not valid JSON: {error.msg} at byte {error.pos}. With binary tensors, "
            "send the JSON's length in Inference-Header-Content-Length."
        ) from None
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        place = ".".join(map(str, first["loc"])) or "the request"
        raise InputError(f"{place}: {first['msg']}.") from None

    (tensor,) = request.inputs
    if tensor.name != INPUT_NAME:
        raise InputError(f"The input is named {tensor.name[:80]!r}. Name it {INPUT_NAME!r}.")
    if tensor.shape[0] > max_rows:
        raise LimitError(f"The input has {tensor.shape[0]:,} rows; send at most {max_rows:,} at a time.")
    declared = tensor.parameters.binary_data_size if tensor.parameters else None
    if (declared or 0) != len(body) - split:
        raise InputError(
            f"binary_data_size is {declared or 0}, but {len(body) - split} bytes follow the JSON."
        )
    if declared is None:
        elements = _from_json(tensor)
    elif tensor.datatype == "BYTES":
        elements = _unpack_strings(view[split:], max_rows)
    else:
        elements = _unpack_numbers(view[split:], tensor)
    _check_count(tensor, elements.size)
    return request, elements.reshape(tensor.shape)


def encode(head: dict[str, Any], outputs: dict[str, Array], binary: dict[str, bool]) -> Encoded:
    """A reply: `head` and the outputs. An array of objects holds str, and goes as BYTES."""
    described, blocks = [], []
    for name, array in outputs.items():
        entry: dict[str, Any] = {"name": name, "datatype": DATATYPES[array.dtype], "shape": array.shape}
        if binary[name]:
            blocks.append(_pack_strings(array) if array.dtype == object else array.tobytes())
            entry["parameters"] = {"binary_data_size": len(blocks[-1])}
        else:
            entry["data"] = _for_json(array.ravel())
        described.append(entry)
    prefix = orjson.dumps({**head, "outputs": described}, option=orjson.OPT_SERIALIZE_NUMPY)
    return Encoded(b"".join([prefix, *blocks]), len(prefix) if blocks else None)


def _for_json(flat: Array) -> Any:
    """The protocol allows no null, and JSON has no NaN or infinity: they become 0 and the largest number."""
    if flat.dtype == object:
        return flat.tolist()
    return flat if np.isfinite(flat).all() else np.nan_to_num(flat)


def _check_count(tensor: InputTensor, count: int) -> None:
    if count != (needed := math.prod(tensor.shape)):
        raise InputError(f"The shape {tensor.shape} needs {needed:,} elements, but the input has {count:,}.")


def _from_json(tensor: InputTensor) -> Array:
    if not isinstance(tensor.data, list) or not tensor.data:
        raise InputError("The input needs `data` as a list, or `binary_data_size` in its parameters.")
    if tensor.datatype == "BYTES":
        flat = [item for row in tensor.data for item in (row if isinstance(row, list) else [row])]
        if not all(isinstance(item, str) for item in flat):
            raise InputError("The data of a BYTES input must be strings.")
        return np.array(flat, dtype=object)
    rows = tensor.data
    if not isinstance(rows[0], list):
        _check_count(tensor, len(rows))
        width = len(rows) // (tensor.shape[0] if len(tensor.shape) > 1 else 1)
        rows = [rows[start : start + width] for start in range(0, len(rows), width)]
    exact = stack(rows)
    if (exact.ndim > 2 and list(exact.shape) != tensor.shape) or len(exact) not in (1, tensor.shape[0]):
        raise InputError(f"The data is nested as {list(exact.shape)}, but the shape is {tensor.shape}.")
    with np.errstate(all="ignore"):
        cast = exact.astype(DTYPES[tensor.datatype])
    unfit = ~np.isfinite(cast) if cast.dtype.kind == "f" else cast != exact
    if unfit.any():
        first = int(unfit.argmax())
        raise InputError(f"Element {first} is {exact.flat[first]:g}, which {tensor.datatype} can't hold.")
    return cast


def _unpack_numbers(data: memoryview, tensor: InputTensor) -> Array:
    dtype = DTYPES[tensor.datatype]
    if len(data) % dtype.itemsize:
        raise InputError(f"{len(data)} bytes are not a whole number of {tensor.datatype} elements.")
    # Copied, since the JSON's length leaves the numbers unaligned, which takes NumPy off its fast paths.
    return np.frombuffer(data, dtype).copy()


def _unpack_strings(data: memoryview, most: int) -> Array:
    items: list[bytes] = []
    at = 0
    while at < len(data):
        if len(items) == most:
            raise LimitError(f"The input has over {most:,} elements; send at most that many at a time.")
        start = at + _LENGTH.size
        if start > len(data) or (at := start + _LENGTH.unpack_from(data, at)[0]) > len(data):
            raise InputError(f"BYTES element {len(items)} runs past the end of the request.")
        items.append(bytes(data[start:at]))
    return np.array(items, dtype=object)


def _pack_strings(array: Array) -> bytes:
    items = array.ravel().tolist()
    packed = {text: _LENGTH.pack(len(raw := text.encode())) + raw for text in set(items)}
    return b"".join(map(packed.__getitem__, items))

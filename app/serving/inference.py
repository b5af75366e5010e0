"""The Open Inference Protocol (v2) over HTTP: its routes, and what its tensors mean to a model."""

from functools import partial
from importlib.metadata import version as installed_version
from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, Body, FastAPI, Header, Request, Response

from gmat.errors import InputError
from gmat.inputs import InputSpec, Samples, as_samples, parse_json
from gmat.records import Array, Assignments
from gmat_app.auth import require
from gmat_app.refusals import NotFoundError, UnavailableError
from gmat_app.serving import replies, schemas, tensors
from gmat_app.serving.batching import Question, Terms
from gmat_app.serving.direct import add_direct_route
from gmat_app.serving.engine import Work, answered
from gmat_app.serving.registry import Loaded
from gmat_app.serving.schemas import TensorMetadata
from gmat_app.serving.tensors import InferRequest, RequestParameters

MODEL = "/v2/models/{name}"
VERSION = "/v2/models/{name}/versions/{version}"
TAG = "Open Inference Protocol"
ERRORS: dict[int | str, dict[str, Any]] = {
    status: {"model": schemas.ProtocolError, "description": "The statuses are those of `/v1`."}
    for status in ("422", "4XX", "5XX")
}
ASSIGNED = {
    "prototype": "INT64",
    "name": "BYTES",
    "weight": "FP32",
    "label": "BYTES",
    "confidence": "FP32",
    "novelty_score": "FP64",
    "is_novel": "BOOL",
}
OUTPUTS = (*ASSIGNED, "weights", "reconstruction", "marks")
_NO_PARAMETERS = RequestParameters()

router = APIRouter(tags=[TAG], responses=ERRORS)


@router.get("/v2/health/live")
async def server_live() -> dict[str, bool]:
    return {"live": True}


@router.get("/v2/health/ready")
async def server_ready(request: Request) -> dict[str, bool]:
    """Ready from the first reading of the database on, since loaded models score without it."""
    if not request.app.state.registry.has_polled:
        raise UnavailableError("The database has not been read yet. Try again shortly.")
    return {"ready": True}


@router.get("/v2", dependencies=[require("read", narrows=True)])
async def server_metadata() -> schemas.ServerMetadata:
    release = installed_version("gmat-service")
    return schemas.ServerMetadata(name="gmat", version=release, extensions=["binary_tensor_data"])


@router.get(MODEL, dependencies=[require("read")])
async def model_metadata(request: Request, name: str) -> schemas.ModelMetadata:
    return await _metadata(request, name)


@router.get(VERSION, dependencies=[require("read")])
async def version_metadata(request: Request, name: str, version: str) -> schemas.ModelMetadata:
    return await _metadata(request, name)


@router.get(f"{MODEL}/ready", dependencies=[require("read")])
async def model_ready(request: Request, name: str) -> dict[str, str | bool]:
    await request.app.state.engine.find(name, _version(request))
    return {"name": name, "ready": True}


@router.get(f"{VERSION}/ready", dependencies=[require("read")])
async def version_ready(request: Request, name: str, version: str) -> dict[str, str | bool]:
    return await model_ready(request, name)


async def infer(request: Request) -> Response:
    """Scores the input `samples`. With no `outputs`, all are sent: name the ones you need, for speed."""
    with Work(request) as work:
        body = await work.receive(request, _version(request))
        split = tensors.json_length(body, request.headers.get(tensors.HEADER_LENGTH))
        return await work.assign(partial(_parse, work, body, split), text_bytes=split)


def _version(request: Request) -> int | None:
    text = request.path_params.get("version")
    if text is not None and not (text.isascii() and text.isdigit() and len(text) < 10):
        raise NotFoundError(f"There is no version {text[:40]!r}. Versions are numbered from 1.")
    return text and int(text)


async def _metadata(request: Request, name: str) -> schemas.ModelMetadata:
    loaded: Loaded = await request.app.state.engine.find(name, _version(request))
    spec = loaded.input
    if spec.shape:
        grey = spec.kind == "image" and spec.shape[2:] == (1,)
        shape = [-1, *(spec.shape[:2] if grey else spec.shape)]
        taken, rebuilt = ("FP32", shape), ("FP64", shape)
    else:
        taken = ("BYTES", [-1])
        rebuilt = taken if spec.kind == "table" else ("FP64", [-1, loaded.sample_numbers])
    outputs = {name: (datatype, [-1]) for name, datatype in ASSIGNED.items()}
    outputs |= {
        "weights": ("FP32", [-1, loaded.prototypes]),
        "reconstruction": rebuilt,
        "marks": ("BYTES", [-1]),
    }
    return schemas.ModelMetadata(
        name=name,
        versions=[str(number) for number in request.app.state.registry.version_numbers(name)],
        platform="gmat",
        inputs=[TensorMetadata(name=tensors.INPUT_NAME, datatype=taken[0], shape=taken[1])],
        outputs=[TensorMetadata(name=key, datatype=form[0], shape=form[1]) for key, form in outputs.items()],
    )


def _parse(work: Work, body: bytes, split: int) -> Question:
    loaded, spec = work.loaded, work.loaded.input
    asked, array = tensors.decode(body, split, work.engine.settings.max_score_rows)
    wanted = asked.wanted(OUTPUTS)
    if unknown := wanted.keys() - OUTPUTS:
        raise InputError(f"There is no output {min(unknown)[:80]!r}. Choose from {', '.join(OUTPUTS)}.")
    data = _elements(array, spec) if array.dtype == object else array
    numbers = (
        1 + loaded.prototypes * ("weights" in wanted) + loaded.sample_numbers * ("reconstruction" in wanted)
    )
    samples = work.accept([as_samples(data, spec=spec)], numbers)
    given = asked.parameters or _NO_PARAMETERS
    reply = partial(_reply, loaded, asked.id, wanted, answered(samples, given.earlier))
    terms = Terms(loaded, given.false_alarm_rate, earlier=given.earlier, weights="weights" in wanted)
    return Question(samples, terms, reply)


def _elements(array: Array, spec: InputSpec) -> list[Any]:
    """A BYTES element is one sample: a text, a table's row as a JSON object, or an image file or its URL."""
    if array.size != len(array):
        raise InputError(f"A BYTES input has one element per sample: shape [n] or [n, 1], not {array.shape}.")
    samples = []
    for row, element in enumerate(array.ravel().tolist()):
        if isinstance(element, bytes) and (spec.kind != "image" or element.startswith(b"data:")):
            try:
                element = element.decode()
            except UnicodeDecodeError:
                raise InputError(f"Row {row} is not UTF-8 text.") from None
        samples.append(parse_json(element, f"Row {row}") if spec.kind == "table" else element)
    return samples


def _reply(
    loaded: Loaded, request_id: str | None, wanted: dict[str, bool], samples: Samples, found: Assignments
) -> Response:
    arrays = replies.assigned_arrays(loaded, found)
    if "weights" in wanted:
        arrays["weights"] = found.weights.astype(np.float32, copy=False)
    if "reconstruction" in wanted:
        rebuilt = replies.reconstructed_array(loaded.model.reconstruct(samples).samples)
        arrays["reconstruction"] = rebuilt if rebuilt.dtype == object else rebuilt.astype(np.float64)
    head: dict[str, Any] = {"model_name": loaded.model_name, "model_version": str(loaded.version)}
    if request_id is not None:
        head["id"] = request_id
    if notes := samples.notes + found.notes:
        head["parameters"] = {"notes": " ".join(notes)}
    encoded = tensors.encode(head, {name: arrays[name] for name in wanted}, wanted)
    if encoded.header_length is None:
        return Response(encoded.body, media_type="application/json")
    headers = {tensors.HEADER_LENGTH: str(encoded.header_length)}
    return Response(encoded.body, headers=headers, media_type="application/octet-stream")


_EXAMPLE = {
    "inputs": [{"name": "samples", "datatype": "FP32", "shape": [1, 2], "data": [0.1, 2.0]}],
    "outputs": [{"name": "prototype"}],
}


def _takes(
    name: str,
    body: Annotated[InferRequest, Body(examples=[_EXAMPLE])],
    inference_header_content_length: Annotated[
        int | None, Header(description="With binary tensors, the length of the JSON before them.")
    ] = None,
) -> None: ...


def install(app: FastAPI) -> None:
    binary = {"content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}}
    version = {"name": "version", "in": "path", "required": True, "schema": {"type": "string"}}
    for path, parameters in ((MODEL, []), (VERSION, [version])):
        add_direct_route(
            app,
            f"{path}/infer",
            infer,
            takes=_takes,
            tags=[TAG],
            operation_id="infer_version" if parameters else "infer",
            response_model=schemas.InferReply,
            responses={200: binary, **ERRORS},
            openapi_extra={"requestBody": binary, "parameters": parameters},
        )
    app.router.routes += router.routes

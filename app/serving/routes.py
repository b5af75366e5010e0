"""assign, reconstruct, explain and embed."""

import math
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Annotated, Any, TypeVar

import numpy as np
from fastapi import FastAPI, Query, Request, Response
from pydantic import ValidationError
from starlette.datastructures import QueryParams

from app.errors import PROBLEMS, describe_faults
from app.routes.batches import SAMPLES_BODY
from app.serving import replies, schemas
from app.serving.direct import add_direct_route
from app.serving.engine import Work
from app.serving.registry import Loaded
from app.serving.schemas import AssignQuery, ExplainQuery, ScoreQuery
from gmat.errors import InputError
from gmat.inputs import InputSpec, ReadOptions, Samples, conform, read
from gmat.records import Assignments

Q = TypeVar("Q", bound=ScoreQuery)

PLAIN_TYPES = ("application/json", "application/x-npy")  # the others can be far larger than they look
NUMBERS_PER_OBJECT = 20  # what a weight or a finding costs, against the limit on a reply
FINDINGS_PER_ROW = 20


async def assign(request: Request) -> Response:
    """Each sample's prototype, label and novelty, in order."""
    query = _query(AssignQuery, request)
    with Work(request.app.state.engine) as work:
        samples = await _receive(work, request, query)
        work.accept(samples)
        found = await work.assign(samples, query.false_alarm_rate)
        return await work.run(_assigned, work.loaded, samples, found, _wants_npz(request))


async def reconstruct(request: Request) -> Response:
    """Each sample rebuilt from the prototypes, in the form and units it came in."""
    with Work(request.app.state.engine) as work:
        samples = await _receive(work, request, _query(ScoreQuery, request))
        work.accept(samples, work.loaded.sample_numbers)
        return await work.run(_reconstructed, work.loaded, samples, _wants_npz(request))


async def explain(request: Request) -> Response:
    """The attention weights, and the fields or pixels that decided or deviate."""
    query = _query(ExplainQuery, request)
    with Work(request.app.state.engine) as work:
        samples = await _receive(work, request, query)
        loaded = work.loaded
        objects = min(query.top or loaded.prototypes, loaded.prototypes) + FINDINGS_PER_ROW
        pixels = math.prod(loaded.input.shape or ()) if loaded.input.kind == "image" else 0
        work.accept(samples, NUMBERS_PER_OBJECT * objects + pixels)
        work.light = False
        return await work.run(_explained, loaded, samples, query.top)


async def embed(request: Request) -> Response:
    """Each sample's latent vector."""
    with Work(request.app.state.engine) as work:
        samples = await _receive(work, request, _query(ScoreQuery, request))
        work.accept(samples, work.loaded.embedding_numbers)
        return await work.run(_embedded, work.loaded, samples, _wants_npz(request))


def _query(kind: type[Q], request: Request) -> Q:
    return _parse_query(kind, request.scope["query_string"])


@lru_cache(maxsize=256)
def _parse_query(kind: Any, text: bytes) -> Any:
    try:
        return kind.model_validate(dict(QueryParams(text)))
    except ValidationError as error:
        raise InputError(f"query.{describe_faults(error.errors())}") from None


@lru_cache(maxsize=256)
def _read_options(query: ScoreQuery, max_rows: int, max_bytes: int) -> ReadOptions:
    fields = query.model_dump(include=set(ScoreQuery.model_fields) - {"version"})
    return ReadOptions(**fields, max_rows=max_rows, max_bytes=max_bytes)


def _wants_npz(request: Request) -> bool:
    return replies.NPZ in request.headers.get("accept", "")


async def _receive(work: Work, request: Request, query: ScoreQuery) -> Samples:
    body = await work.receive(request, query.version)
    content_type = request.headers.get("content-type")
    work.light = work.light and (content_type or "").startswith(PLAIN_TYPES)
    options = _read_options(query, work.max_rows, work.max_expanded_bytes)
    return await work.run(_parse, body, content_type, options, work.loaded.input)


def _parse(body: bytes, content_type: str | None, options: ReadOptions, spec: InputSpec) -> Samples:
    return Samples.concat([conform(chunk, spec) for chunk in read(body, content_type, options, spec)])


def _assigned(loaded: Loaded, samples: Samples, found: Assignments, npz: bool) -> Response:
    if npz:
        return replies.as_npz(loaded, samples, replies.assigned_arrays(loaded, found))
    return replies.as_json(loaded, samples, replies.assigned_results(loaded, found))


def _reconstructed(loaded: Loaded, samples: Samples, npz: bool) -> Response:
    rebuilt = loaded.model.reconstruct(samples)
    if npz:
        arrays = {"reconstruction": replies.reconstructed_array(rebuilt.samples), "error": rebuilt.error}
        return replies.as_npz(loaded, samples, arrays)
    rows = (
        np.ascontiguousarray(rebuilt.samples) if isinstance(rebuilt.samples, np.ndarray) else rebuilt.samples
    )
    pairs = zip(rows, rebuilt.error.tolist(), strict=True)
    return replies.as_json(loaded, samples, [{"reconstruction": row, "error": error} for row, error in pairs])


def _explained(loaded: Loaded, samples: Samples, top: int | None) -> Response:
    results = [explanation.model_dump() for explanation in loaded.model.explain(samples, top=top)]
    for result in results:
        for weight in result["weights"]:
            weight["name"] = loaded.names.get(weight["prototype"])
    return replies.as_json(loaded, samples, results)


def _embedded(loaded: Loaded, samples: Samples, npz: bool) -> Response:
    embedding = np.ascontiguousarray(loaded.model.embed(samples))
    if npz:
        return replies.as_npz(loaded, samples, {"embedding": embedding})
    return replies.as_json(loaded, samples, [{"embedding": row} for row in embedding])


def _takes(query_type: Any) -> Callable[..., None]:
    def signature(name: str, query: Annotated[query_type, Query()]) -> None: ...

    return signature


def _files(types: tuple[str, ...]) -> Mapping[str, Any]:
    return {"content": {media: {"schema": {"type": "string", "format": "binary"}} for media in types}}


def install(app: FastAPI) -> None:
    for endpoint, query, reply, binary in (
        (assign, AssignQuery, schemas.AssignReply, (replies.NPZ,)),
        (reconstruct, ScoreQuery, schemas.ReconstructReply, (replies.NPZ,)),
        (explain, ExplainQuery, schemas.ExplainReply, ()),
        (embed, ScoreQuery, schemas.EmbedReply, (replies.NPZ,)),
    ):
        add_direct_route(
            app,
            f"/v1/models/{{name}}/{endpoint.__name__}",
            endpoint,
            takes=_takes(query),
            tags=["Scoring"],
            response_model=reply,
            responses={200: _files(binary), **PROBLEMS},
            openapi_extra=SAMPLES_BODY,
        )

"""assign, reconstruct, explain and embed."""

import hashlib
import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import lru_cache, partial
from typing import Annotated, Any, TypeVar

import numpy as np
import orjson
from fastapi import FastAPI, Query, Request, Response
from pydantic import ValidationError
from starlette.datastructures import QueryParams

from gmat.errors import InputError
from gmat.inputs import Samples
from gmat.records import FINDINGS, Assignments
from gmat_app.auth import authorize
from gmat_app.errors import PROBLEMS, describe_faults
from gmat_app.routes.batches import SAMPLES_BODY
from gmat_app.serving import replies, schemas
from gmat_app.serving.batching import Question, Terms
from gmat_app.serving.direct import add_direct_route
from gmat_app.serving.engine import Work, answered
from gmat_app.serving.registry import Loaded
from gmat_app.serving.schemas import AssignQuery, ExplainQuery, ScoreQuery
from gmat_app.uploads import query_fields

Q = TypeVar("Q", bound=ScoreQuery)

NUMBERS_PER_OBJECT = 20  # what a weight or a finding costs, against the limit on a reply


async def assign(request: Request) -> Response:
    """Each sample's prototype, label and novelty, in order."""
    query = _query(AssignQuery, request)
    with Work(request) as work:
        if query.record:
            await authorize(request.scope, "write")
            work.engine.recorder.require_room()
        body = await work.receive(request, query.version)
        media = _header(request, b"content-type")

        def parse() -> Question:
            samples = work.accept(work.parse(query, body, media))
            reply = partial(_assigned, work.loaded, answered(samples, query.earlier), _wants_npz(request))
            terms = Terms(
                work.loaded, query.false_alarm_rate, query.capture, query.earlier, query.record, weights=False
            )
            by_key = query.record and samples.ids is None
            return Question(samples, terms, reply, _retry_key(request, body) if by_key else None)

        return await work.assign(parse, _text_bytes(body, media))


async def reconstruct(request: Request) -> Response:
    """Each sample rebuilt from the prototypes, in the form and units it came in."""
    answer = partial(_reconstructed, npz=_wants_npz(request))
    return await _in_thread(
        request, _query(ScoreQuery, request), answer, lambda loaded: loaded.sample_numbers
    )


async def explain(request: Request) -> Response:
    """The attention weights, and the fields or pixels that decided or deviate."""
    query = _query(ExplainQuery, request)

    def numbers(loaded: Loaded) -> int:
        objects = min(query.top or loaded.prototypes, loaded.prototypes) + 2 * FINDINGS
        pixels = math.prod(loaded.input.shape or ()) if loaded.input.kind == "image" else 0
        cells = ((loaded.input.photo_side or 0) // 14) ** 2  # of a heat map, at the usual size of a patch
        return NUMBERS_PER_OBJECT * objects + pixels + cells

    return await _in_thread(
        request, query, partial(_explained, top=query.top, earlier=query.earlier), numbers, explaining=True
    )


async def embed(request: Request) -> Response:
    """Each sample's latent vector."""
    answer = partial(_embedded, npz=_wants_npz(request))
    return await _in_thread(request, _query(ScoreQuery, request), answer, lambda loaded: loaded.model.width)


async def _in_thread(
    request: Request,
    query: ScoreQuery,
    answer: Callable[[Loaded, Samples], Response],
    numbers_per_row: Callable[[Loaded], int],
    *,
    explaining: bool = False,
) -> Response:
    with Work(request) as work:
        body = await work.receive(request, query.version)

        def run() -> Response:
            chunks = work.parse(query, body, _header(request, b"content-type"))
            samples = work.accept(chunks, numbers_per_row(work.loaded), explaining=explaining)
            return answer(work.loaded, samples)

        return await work.engine.in_thread(run)


def _query(kind: type[Q], request: Request) -> Q:
    return _parse_query(kind, request.scope["query_string"])


@lru_cache(maxsize=256)
def _parse_query(kind: Any, text: bytes) -> Any:
    try:
        return kind.model_validate(query_fields(QueryParams(text)))
    except ValidationError as error:
        raise InputError(f"query.{describe_faults(error.errors())}") from None


def _text_bytes(body: bytes, media: str) -> float:
    if media.startswith("application/json"):
        return len(body)
    return 0 if media.startswith("application/x-npy") else math.inf  # the others may unpack to any size


def _header(request: Request, name: bytes) -> str:
    return dict(request.scope["headers"]).get(name, b"").decode("latin-1")  # quicker than `request.headers`


def _retry_key(request: Request, body: bytes) -> bytes | None:
    """The body is part of it, so that other samples under the same key still count."""
    key = _header(request, b"idempotency-key")
    return hashlib.sha256(key.encode() + hashlib.sha256(body).digest()).digest()[:16] if key else None


def _wants_npz(request: Request) -> bool:
    return replies.NPZ in _header(request, b"accept")


def _assigned(loaded: Loaded, samples: Samples, npz: bool, found: Assignments) -> Response:
    if found.notes:
        samples = replace(samples, notes=samples.notes + found.notes)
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


def _explained(loaded: Loaded, samples: Samples, top: int | None, earlier: int) -> Response:
    """Each is written out at once: as objects, they would take many times the memory."""
    explanations = loaded.model.explanations(samples, top=top, earlier=earlier)
    samples = answered(samples, earlier)
    results: list[Any] = [None] * len(samples)
    for row, explanation in explanations:
        result: dict[str, Any] = {} if samples.ids is None else {"id": samples.ids[row]}
        result |= explanation.model_dump()
        for weight in result["weights"]:
            weight["name"] = loaded.names.get(weight["prototype"])
        text = orjson.dumps(result, option=orjson.OPT_SERIALIZE_NUMPY)
        results[row] = orjson.Fragment(bytes(memoryview(text)))  # a copy, without the buffer's spare room
    threshold = loaded.model.novelty_threshold(loaded.settings.false_alarm_rate)
    return replies.as_json(loaded, replace(samples, ids=None), results, novelty_threshold=threshold)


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

"""The stack's ceiling: FastAPI, orjson and NumPy score the mixture, with no key, check or metric."""

import joblib
import numpy as np
import orjson
from fastapi import FastAPI, Request, Response
from numpy.typing import NDArray

mixture = joblib.load("mixture.joblib")
quadratic = (-0.5 * mixture.precisions_).T.astype(np.float32)
linear = (mixture.means_ * mixture.precisions_).T.astype(np.float32)
constant = np.log(mixture.weights_) + 0.5 * (
    np.log(mixture.precisions_) - mixture.means_**2 * mixture.precisions_
).sum(axis=1)
app = FastAPI()


def answer(rows: NDArray[np.float32]) -> Response:
    ids = ((rows * rows) @ quadratic + rows @ linear + constant).argmax(axis=1)
    return Response(orjson.dumps(ids, option=orjson.OPT_SERIALIZE_NUMPY), media_type="application/json")


@app.post("/json")
async def from_json(request: Request) -> Response:
    return answer(np.array(orjson.loads(await request.body())["samples"], np.float32))


@app.post("/binary")
async def from_binary(request: Request) -> Response:
    return answer(np.frombuffer(await request.body(), np.float32).reshape(-1, len(linear)))

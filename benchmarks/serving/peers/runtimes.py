"""MLServer runtimes. They run in MLServer's own environment."""

import base64
import os
import sys

import joblib
import numpy as np
from mlserver import MLModel
from mlserver.codecs import NumpyCodec, StringCodec
from mlserver.types import InferenceRequest, InferenceResponse


class Base64Mixture(MLModel):
    """MLServer has no binary tensors over HTTP. Raw floats in base64 are the nearest thing."""

    async def load(self) -> bool:
        self.mixture = joblib.load(self.settings.parameters.uri)
        return True

    async def predict(self, payload: InferenceRequest) -> InferenceResponse:
        raw = base64.b64decode(payload.inputs[0].data[0])
        rows = np.frombuffer(raw, np.float32).reshape(-1, self.mixture.n_features_in_)
        outputs = [NumpyCodec.encode_output("predict", self.mixture.predict(rows))]
        return InferenceResponse(model_name=self.name, outputs=outputs)


class Gmat(MLModel):
    """Our model through the library, with the fields of `assign`."""

    async def load(self) -> bool:
        sys.path.append(os.environ["LIBRARY_PACKAGES"])  # last, so it only adds what MLServer's lacks
        from gmat import GMAT

        self.model = GMAT.load(self.settings.parameters.uri)
        return True

    async def predict(self, payload: InferenceRequest) -> InferenceResponse:
        found = self.model.assign(NumpyCodec.decode_input(payload.inputs[0]))
        numbers = ("prototype", "weight", "confidence", "novelty_score", "is_novel")
        outputs = [NumpyCodec.encode_output(name, getattr(found, name)) for name in numbers]
        outputs.append(StringCodec.encode_output("label", found.label.tolist(), use_bytes=False))
        return InferenceResponse(model_name=self.name, outputs=outputs)

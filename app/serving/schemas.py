"""What the scoring routes take and give. Replies are built without these; a test compares the two."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from gmat.records import Features, Mark, Weight
from gmat_app.store.versions import MAX_NUMBER
from gmat_app.uploads import ReadQuery


def _example(value: dict[str, Any]) -> ConfigDict:
    return ConfigDict(json_schema_extra={"examples": [value]})


class ScoreQuery(ReadQuery):
    model_config = ConfigDict(frozen=True)

    version: int | None = Field(None, ge=0, le=MAX_NUMBER, description="The active one by default.")


class SeriesQuery(ScoreQuery):
    earlier: int = Field(
        0, ge=0, le=MAX_NUMBER, description="In a series: so many first rows are only the others' past."
    )


class AssignQuery(SeriesQuery):
    false_alarm_rate: float | None = Field(None, gt=0, lt=1, description="Overrides the model's.")
    capture: bool = Field(True, description="False keeps this request out of the model's captures.")
    record: bool = Field(
        False, description="Count these samples in the model's activity, once per id. Needs a `write` key."
    )


class ExplainQuery(SeriesQuery):
    top: int | None = Field(None, ge=1, le=MAX_NUMBER, description="Only this many weights per sample.")


class Result(BaseModel):
    id: str | None = Field(None, description="Present if the request had ids.")


class Reply(BaseModel):
    version: int
    notes: list[str] = Field(
        [], description="Present if reading changed something, or the rate is too strict."
    )


class Assignment(Result):
    prototype: int = Field(description="The one with the largest weight.")
    name: str | None
    weight: float
    label: str | None
    confidence: float | None = Field(description="In the label.")
    novelty_score: float = Field(description="Higher is stranger. It compares only within one version.")
    is_novel: bool
    marks: list[Mark] = Field([], description="Present if something is amiss with its readings.")


class AssignReply(Reply):
    model_config = _example(
        {
            "version": 3,
            "results": [
                {
                    "prototype": 7,
                    "name": "lost card",
                    "weight": 0.93,
                    "label": "card_lost",
                    "confidence": 0.95,
                    "novelty_score": 1.8,
                    "is_novel": False,
                }
            ],
        }
    )

    results: list[Assignment]


class Reconstruction(Result):
    reconstruction: Any = Field(
        description="In the sample's form and units; behind a backbone, its features."
    )
    error: float = Field(description="The mean squared error in feature space.")


class ReconstructReply(Reply):
    model_config = _example({"version": 3, "results": [{"reconstruction": [0.12, 1.97], "error": 0.0007}]})

    results: list[Reconstruction]


class NamedWeight(Weight):
    name: str | None


class Explained(Result):
    weights: list[NamedWeight] = Field(description="Largest first.")
    features: Features
    marks: list[Mark] = Field([], description="Present if something is amiss with its readings.")


class ExplainReply(Reply):
    model_config = _example(
        {
            "version": 3,
            "novelty_threshold": 2.4,
            "results": [
                {
                    "weights": [{"prototype": 7, "name": "idle", "weight": 0.93, "distance": 6.2}],
                    "features": {
                        "deviating": [
                            {
                                "name": "pressure",
                                "value": 9.1,
                                "expected": 2.3,
                                "low": 2.0,
                                "high": 2.6,
                                "score": 45.3,
                                "text": "pressure is 9.1, expected 2.0 to 2.6",
                            }
                        ],
                        "deciding": [],
                    },
                }
            ],
        }
    )

    results: list[Explained]
    novelty_threshold: float = Field(description="The `novelty_score` past which a sample is novel.")


class Embedding(Result):
    embedding: list[float] = Field(description="It compares only within one version.")


class EmbedReply(Reply):
    model_config = _example({"version": 3, "results": [{"embedding": [0.4, -1.2]}]})

    results: list[Embedding]


class ProtocolError(BaseModel):
    error: str = Field(examples=["Row 0 has 3 values, expected 2."])


class ServerMetadata(BaseModel):
    name: str = Field(examples=["gmat"])
    version: str
    extensions: list[str] = Field(examples=[["binary_tensor_data"]])


class TensorMetadata(BaseModel):
    name: str = Field(examples=["samples"])
    datatype: str = Field(examples=["FP32"])
    shape: list[int] = Field(examples=[[-1, 2]])


class ModelMetadata(BaseModel):
    name: str
    versions: list[str]
    platform: str = Field(examples=["gmat"])
    inputs: list[TensorMetadata]
    outputs: list[TensorMetadata]


class OutputTensor(TensorMetadata):
    data: list[Any] | None = None
    parameters: dict[str, int] | None = Field(None, description="`binary_data_size`, in place of `data`.")


class InferReply(BaseModel):
    model_config = _example(
        {
            "model_name": "sensors",
            "model_version": "3",
            "outputs": [{"name": "prototype", "datatype": "INT64", "shape": [1], "data": [7]}],
        }
    )

    model_name: str
    model_version: str
    id: str | None = None
    parameters: dict[str, str] | None = Field(None, description="`notes`, on what was left out in reading.")
    outputs: list[OutputTensor]

"""What a user may choose about learning. The defaults are meant to be left alone."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

MAX_PROTOTYPES = 2000
MAX_MEMORY_ROWS = 30_000  # the search for their neighbours is quadratic


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    recipe: Literal["default", "paper"] = Field(
        "default", description="With `paper`, the `auto` encoder is a trained one, as the paper has it."
    )
    granularity: float = Field(
        1.0, ge=0.1, le=10, description="Above 1 finds finer kinds, below 1 coarser ones."
    )
    max_prototypes: int = Field(500, ge=1, le=MAX_PROTOTYPES, description="Growth stops at this count.")
    split_threshold: float = Field(
        0.0, ge=0, description="The paper's epsilon: a split weaker than this is never made."
    )
    false_alarm_rate: float = Field(
        0.01, gt=0, lt=1, description="The share of familiar samples that is flagged as novel."
    )
    min_retention: float = Field(
        0.6, ge=0, le=1, description="An update fails its check if an old prototype keeps less than this."
    )
    memory_rows: int = Field(
        10_000,
        ge=0,
        le=MAX_MEMORY_ROWS,
        description="The most rows that are remembered, to find kinds that arrive bit by bit. 0 keeps none.",
    )
    seed: int = Field(0, ge=0, lt=2**32, description="The same seed and data give the same model on a CPU.")
    encoder: Literal["auto", "identity", "neighbours", "mlp", "cnn"] = Field(
        "auto",
        description="`mlp` and `cnn` train an encoder and a decoder, which stay until the model is trained "
        "anew. The others keep fixed features, and seek kinds with the neighbour encoding (`neighbours`), "
        "without it (`identity`), or as the data suggests (`auto`, but see `recipe`).",
    )
    latent_width: int = Field(
        10, ge=1, le=32, description="The width of a trained encoder's code, and of the neighbour encoding."
    )
    training_steps: int = Field(
        2500,
        ge=1,
        le=1_000_000,
        description="A trained encoder's budget for 30,000 new rows or more. Fewer rows take fewer steps.",
    )
    max_epochs: int = Field(500, ge=1, le=10_000, description="The most passes in a round of its training.")
    patience: int = Field(10, ge=1, le=1000, description="A round ends after this many passes without gain.")

"""A model's settings: the library's, and what the service does around it."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from gmat.settings import Settings

Queue = Literal["default", "gpu"]
Days = Annotated[float, Field(gt=0, le=36_500, strict=True)]


class ModelSettings(Settings):
    retention: Literal["keep", "until_learned"] | Days = Field(
        default="keep",
        description="How long batches are stored: `keep`, `until_learned`, or a number of days.",
    )
    grace_seconds: float = Field(
        default=3600, ge=0, le=1e9, description="How long `until_learned` waits, leaving time to roll back."
    )
    keep_versions: int | None = Field(
        default=None, ge=0, le=100_000, description="Prune inactive versions but so many that served last."
    )
    thin_versions: bool = Field(
        default=True, description="Without `keep_versions`: keep fewer routine updates, the older they are."
    )
    capture: bool = Field(default=False, description="Store some of what is scored, for the next update.")
    capture_limit: int = Field(
        default=1000, ge=1, le=10_000, description="The most strange samples kept, and the most fair ones."
    )
    auto_update_rows: int | None = Field(
        default=None, ge=1, le=10**9, description="Start an update when this many new rows have gathered."
    )
    auto_update_seconds: float | None = Field(
        default=None, gt=0, le=1e9, description="Start an update when a new row has waited this long."
    )
    queue: Queue = Field(default="default", description="`gpu` leaves this model's jobs to GPU workers.")

    @model_validator(mode="before")
    @classmethod
    def _a_null_keep_versions_keeps_all(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.get("keep_versions", 0) is None:
            return {"thin_versions": False} | given
        return given

    @model_validator(mode="after")
    def _capture_can_gather_enough(self) -> Self:
        if self.capture and (self.auto_update_rows or 0) > self.capture_limit:
            raise ValueError(
                "capture would never gather `auto_update_rows`: lower it, or raise `capture_limit`"
            )
        return self

    @property
    def learning(self) -> Settings:
        """The part that the library takes."""
        return Settings(**self.model_dump(include=set(Settings.model_fields)))

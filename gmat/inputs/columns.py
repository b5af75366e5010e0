"""A table's column: its name, and what it is taken for."""

import re
import unicodedata
from functools import lru_cache
from operator import not_
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from gmat.inputs.labels import narrow
from gmat.inputs.options import MAX_COLUMNS, MAX_NAME

ColumnType = Literal["number", "category", "boolean", "text", "ignore"]
Name = Annotated[str, Field(min_length=1, max_length=MAX_NAME, pattern=r"^[^\x00]*$")]

MOST_MARKERS = 16
# The fields that say how cells are read, and the type that each is for.
_READINGS = {
    "log": "number",
    "duration": "number",
    "missing": "number",
    "exact": "category",
    "clock": "ignore",
}


@lru_cache(maxsize=2 * MAX_COLUMNS)
def column_key(name: str) -> str:
    """What two spellings of one column's name share: case, spaces and underscores don't count."""
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", name).casefold())


def category_key(word: str) -> str:
    """What two spellings of one category share: case, spaces and full-width forms don't count."""
    return narrow(word).casefold().replace(" ", "")


class Column(BaseModel):
    """A column that is given is read just as it says. Nothing more is inferred for it."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    name: Name
    type: ColumnType
    reason: Name | None = Field(default=None, description="Why it is left out, or read as it is.")
    # Left out unless set, since 0.1.0's client refuses a column with more than the fields above.
    log: bool = Field(default=False, exclude_if=not_, description="Numbers: learned on a log scale.")
    duration: bool = Field(
        default=False, exclude_if=not_, description="Numbers: cells such as `1h 30m` are read as seconds."
    )
    missing: tuple[float, ...] = Field(
        default=(),
        max_length=MOST_MARKERS,
        exclude_if=not_,
        description="Numbers: the values that stand for no reading, such as -9999.",
    )
    exact: bool = Field(
        default=False, exclude_if=not_, description="Categories: case and spaces tell them apart."
    )
    clock: bool = Field(
        default=False, exclude_if=not_, description="Ignored times: readings are checked for their hour."
    )

    @model_validator(mode="after")
    def _fits_its_type(self) -> Self:
        for field, owner in _READINGS.items():
            if getattr(self, field) and self.type != owner:
                raise ValueError(f"`{field}` needs `type` to be {owner}")
        return self

    @property
    def bare(self) -> "Column":
        """Without the fields that say how its cells are read."""
        return Column(name=self.name, type=self.type, reason=self.reason)

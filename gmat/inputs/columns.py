"""A table's column: its name, and what it is taken for."""

import re
import unicodedata
from functools import lru_cache
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from gmat.inputs.options import MAX_COLUMNS, MAX_NAME

ColumnType = Literal["number", "category", "boolean", "ignore"]
Name = Annotated[str, Field(min_length=1, max_length=MAX_NAME, pattern=r"^[^\x00]*$")]


@lru_cache(maxsize=2 * MAX_COLUMNS)
def column_key(name: str) -> str:
    """What two spellings of one column's name share: case, spaces and underscores don't count."""
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", name).casefold())


class Column(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    name: Name
    type: ColumnType
    reason: Name | None = Field(default=None, description="Why the column is left out.")

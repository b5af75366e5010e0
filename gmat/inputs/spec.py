"""What a model takes: the kind of its samples, and their shape or columns."""

from operator import not_
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from gmat.inputs.columns import Column, Name, column_key
from gmat.inputs.options import (
    MAX_COLUMNS,
    MAX_META_FIELDS,
    MAX_TEXT_COLUMNS,
    MAX_WIDTH,
    MAX_WINDOW,
    DateOrder,
    as_names,
    check_zone,
)

Kind = Literal["vector", "table", "image", "text"]

MAX_SIDE = 256  # of images learned as pixels
UNSTATED_PHOTO_SIDE = 224  # of the square photos of a model that release 0.1.0 began. It can never change


class Series(BaseModel):
    """A table's rows follow each other in time, and each is judged with those just before it."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    time: Name = Field(description="The column of times: ISO 8601, or seconds since 1970.")
    entity: Name | None = Field(default=None, description="The column that says whose row it is, if several.")
    window: int = Field(default=16, ge=4, le=MAX_WINDOW, description="The rows that make the recent past.")

    @model_validator(mode="after")
    def _names_two_columns(self) -> Self:
        if self.entity and column_key(self.entity) == column_key(self.time):
            raise ValueError("`time` and `entity` name the same column")
        return self

    @property
    def roles(self) -> dict[str, str]:
        """The names of its columns, by what each holds."""
        return {"time": self.time} | ({"entity": self.entity} if self.entity else {})

    @property
    def reach(self) -> int:
        """How many of its entity's earlier rows an answer can depend on."""
        return 2 * self.window


class TimeAndMeta(BaseModel):
    """Where files hold their samples' times and meta fields, and how those times are written."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    time_column: Name | None = Field(default=None, exclude_if=not_, description="When each sample happened.")
    meta_columns: tuple[Name, ...] = Field(
        default=(), max_length=MAX_META_FIELDS, exclude_if=not_, description="Kept, and not learned."
    )
    time_zone: Annotated[str, AfterValidator(check_zone)] | None = Field(
        default=None, exclude_if=not_, description="Of times that name none. By default UTC."
    )
    date_order: DateOrder | None = Field(
        default=None, exclude_if=not_, description="Of dates such as 03/04/2025."
    )

    @staticmethod
    def of(*sources: Any) -> "TimeAndMeta":
        """Each field from the first that has it, of some options, inputs and the like. None has nothing."""
        known = [source for source in reversed(sources) if source is not None and source is not UNSAID]
        said = {field: value for each in known for field in TIME_AND_META if (value := getattr(each, field))}
        return TimeAndMeta.model_construct(**said) if said else UNSAID


UNSAID = TimeAndMeta()
TIME_AND_META = tuple(TimeAndMeta.model_fields)


class InputSpec(TimeAndMeta):
    """Give as much as you know. The first samples settle the rest."""

    kind: Kind | None = None
    shape: tuple[Annotated[int, Field(ge=1, le=MAX_WIDTH)], ...] | None = Field(
        default=None, description="Vectors: `[width]`. Images learned as pixels: `[height, width, channels]`."
    )
    scale: float | None = Field(default=None, ge=-1e39, le=1e39, description="Images: the value of white.")
    offset: float = Field(default=0.0, ge=-1e39, le=1e39, description="Images: the value of black.")
    columns: tuple[Column, ...] | None = Field(
        default=None, max_length=MAX_COLUMNS, description="Tables. Columns that aren't listed are inferred."
    )
    text_column: (
        Name | Annotated[tuple[Name, ...], Field(min_length=1, max_length=MAX_TEXT_COLUMNS)] | None
    ) = Field(default=None, description="Text: the column that holds it in files, or several to be joined.")
    backbone: Name | None = Field(
        default=None, description="The pretrained model, which the operator chooses. `default` asks for it."
    )
    photo_side: int | None = Field(
        default=None,
        ge=64,
        le=896,
        description="Photos are stored and searched for defects in as many pixels as a square of this side.",
        exclude_if=not_,
    )
    series: Series | None = Field(
        default=None, description="Tables whose rows are in time order.", exclude_if=lambda it: it is None
    )

    @model_validator(mode="before")
    @classmethod
    def _a_series_is_a_table(cls, given: Any) -> Any:
        is_unsaid = isinstance(given, dict) and given.get("series") and not given.get("kind")
        return given | {"kind": "table"} if is_unsaid else given

    @model_validator(mode="after")
    def _fits_its_kind(self) -> Self:
        owners = {
            "shape": ("vector", "image"),
            "scale": ("image",),
            "columns": ("table",),
            "series": ("table",),
            "text_column": ("text",),
            "backbone": ("image", "text", "table") if self.text_columns else ("image", "text"),
        }
        for field, kinds in owners.items():
            if getattr(self, field) is not None and self.kind not in kinds:
                raise ValueError(f"`{field}` needs `kind` to be {' or '.join(kinds)}")
        if self.shape is not None:
            if self.kind == "vector" and len(self.shape) != 1:
                raise ValueError("a vector's shape is [width]")
            if self.kind == "image" and (len(self.shape) < 2 or self.shape[2:] not in ((), (1,), (3,))):
                raise ValueError("an image's shape is [height, width, channels], with 1 or 3 channels")
            if self.kind == "image" and (max(self.shape) > MAX_SIDE or self.backbone):
                raise ValueError(f"give a shape of at most {MAX_SIDE} pixels a side, or else a backbone")
        if self.offset and self.scale is None:
            raise ValueError("`offset`, the value of black, needs `scale`, the value of white")
        if self.scale is not None and self.scale <= self.offset:
            raise ValueError("`scale`, the value of white, must be above `offset`, the value of black")
        if len(self.text_columns) > MAX_TEXT_COLUMNS:
            raise ValueError(f"at most {MAX_TEXT_COLUMNS} columns can hold text")
        if self.series and self.text_columns:
            raise ValueError("a series can't have a column of the type text")
        if self.columns and len({column_key(column.name) for column in self.columns}) < len(self.columns):
            raise ValueError("two columns have the same name")
        return self

    @classmethod
    def stored(cls, fields: dict[str, Any]) -> Self:
        """A complete one. If it has no `photo_side`, its photos are release 0.1.0's squares, and stay so."""
        return cls(**{"photo_side": None} | fields)

    @property
    def used_columns(self) -> tuple[Column, ...]:
        return tuple(column for column in self.columns or () if column.type != "ignore")

    @property
    def text_columns(self) -> tuple[str, ...]:
        """Those that are joined to make a sample's text."""
        return as_names(
            self.text_column or [column.name for column in self.columns or () if column.type == "text"]
        )

    @property
    def needs(self) -> tuple[str, ...]:
        """The columns that its answers depend on."""
        roles = self.series.roles.values() if self.series else as_names(self.clock)
        return (*self.text_columns, *(column.name for column in self.used_columns), *roles)

    @property
    def clock(self) -> str | None:
        """The column of times that a table's readings may be checked by, each row alone."""
        return next((column.name for column in self.columns or () if column.clock and not self.series), None)

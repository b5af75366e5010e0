"""What an upload says of a table's columns. It counts for a model's first batch, and goes with it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Json, ValidationError

from gmat.inputs import Column, InputSpec, Series, column_key
from gmat_app.refusals import ConflictError


class Layout(BaseModel):
    """How a table is to be read, over whatever its model declares."""

    columns: Json[tuple[Column, ...]] | None = None
    series: Json[Series] | None = None

    @classmethod
    def parse(cls, columns: str | None, series: str | None) -> Self | None:
        with _refusing_faults():
            return cls.model_validate({"columns": columns, "series": series}) if columns or series else None

    def over(self, declared: InputSpec | None) -> InputSpec:
        given = declared.model_dump(exclude_none=True) if declared else {}
        columns = (*((declared and declared.columns) or ()), *(self.columns or ()))
        said = {"columns": tuple({column_key(c.name): c for c in columns}.values()), "series": self.series}
        with _refusing_faults():
            return InputSpec.model_validate({"kind": "table"} | given | {k: v for k, v in said.items() if v})

    def require_in(self, spec: InputSpec) -> None:
        if self.series not in (None, spec.series) or any(
            column not in (spec.columns or ()) for column in self.columns or ()
        ):
            raise ConflictError(
                "An earlier batch has settled how this model reads its columns, and not in this way. "
                "Read the file as that one was, or create another model.",
                code="input_fixed",
            )


@contextmanager
def _refusing_faults() -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        faults = [{**fault, "loc": ("query", *fault["loc"])} for fault in error.errors()]
        raise RequestValidationError(faults) from None

"""What a model takes of a file, inferred from rows of which a few may be bad."""

from collections import Counter
from typing import Any

from gmat.errors import InputError
from gmat.inputs import schema
from gmat.inputs.columns import Column, column_key
from gmat.inputs.conforming import infer_spec
from gmat.inputs.samples import Samples, Table
from gmat.inputs.spec import InputSpec
from gmat.records import Array


def majority_spec(parts: list[Samples], given: InputSpec | None) -> InputSpec | None:
    """What most of the rows suggest. None for images, which need none to be checked."""
    forms = [(part.kind, getattr(part.data, "shape", ())[1:]) for part in parts]
    counts: Counter[Any] = Counter()
    for form, part in zip(forms, parts, strict=True):
        counts[form] += len(part)
    if not counts:
        return None
    usual = counts.most_common(1)[0][0]
    samples = Samples.concat([part for form, part in zip(forms, parts, strict=True) if form == usual])
    given = given or InputSpec()
    if (kind := given.kind or samples.kind) in ("image", "text"):  # only the service knows its backbones
        return None if kind == "image" else given.model_copy(update={"kind": kind})
    if kind == samples.kind == "table":
        declared = {column_key(column.name) for column in given.columns or ()}
        declared.add(column_key(samples.time_and_meta.time_column or ""))
        mixed = [
            Column(name=name, type="number")
            for name, cells in samples.data.columns.items()
            if column_key(name) not in declared
            and name not in samples.data.categorical
            and _inferred(name, cells) is None
        ]
        given = given.model_copy(update={"kind": kind, "columns": (*(given.columns or ()), *mixed)})
    return infer_spec(samples, given)


def vector_columns(table: Table, spec: InputSpec) -> list[str]:
    """Those that a vector model takes. If they aren't as many as it needs, all are, for it to refuse."""
    columns = {name: _inferred(name, cells) for name, cells in table.columns.items()}
    usable = [name for name, column in columns.items() if column is None or not column.reason]
    return usable if spec.shape == (len(usable),) else list(columns)


def _inferred(name: str, cells: Array) -> Column | None:
    """None for numbers with a few words among them: the one sort of column whose type can't be inferred."""
    try:
        return schema.infer_column(name, cells, 0)
    except InputError:
        return None

"""A new model's input, inferred from rows of which a few may be bad."""

from collections import Counter
from typing import Any

from gmat.errors import InputError
from gmat.inputs import schema
from gmat.inputs.conforming import infer_spec
from gmat.inputs.samples import Samples
from gmat.inputs.spec import Column, InputSpec, column_key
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
        return None if kind == "image" else InputSpec(kind=kind, text_column=given.text_column)
    if kind == samples.kind == "table":
        declared = {column_key(column.name) for column in given.columns or ()}
        mixed = [
            Column(name=name, type="number")
            for name, cells in samples.data.columns.items()
            if column_key(name) not in declared and _is_numbers_but_for_a_few(name, cells)
        ]
        given = InputSpec(kind=kind, columns=(*(given.columns or ()), *mixed))
    return infer_spec(samples, given)


def _is_numbers_but_for_a_few(name: str, cells: Array) -> bool:
    """That is the one sort of column whose type can't be inferred."""
    try:
        schema.infer_column(name, cells, 0)
    except InputError:
        return True
    return False

"""Tables from records, rows and DataFrames, and the samples that a table holds."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gmat.errors import InputError, LimitError
from gmat.inputs import arrays, cells, time_and_meta, transcript
from gmat.inputs.cells import plain
from gmat.inputs.columns import column_key
from gmat.inputs.labels import check_string, check_texts, show, show_all, to_ids, to_labels, to_list
from gmat.inputs.options import MAX_CELLS, MAX_COLUMNS, ReadOptions
from gmat.inputs.samples import Samples, Table, objects
from gmat.inputs.spec import InputSpec
from gmat.records import Array


def check_names(names: Iterable[Any]) -> list[str]:
    """Names as they are kept: trimmed, never empty, and distinct whatever their case and spaces."""
    kept = [" ".join(str(name).split()) or f"Unnamed: {place}" for place, name in enumerate(names)]
    if len(kept) > MAX_COLUMNS:
        raise LimitError(f"The table has {len(kept):,} columns; the limit is {MAX_COLUMNS:,}. Send vectors.")
    counts = Counter(column_key(check_string(name, "A column's name")) for name in kept)
    if twins := [name for name in kept if counts[column_key(name)] > 1]:
        raise InputError(
            f"These columns have the same name, case and spaces aside: {show_all(twins)}. Rename them."
        )
    return kept


def asked_for(options: ReadOptions, spec: InputSpec | None) -> set[str]:
    """The keys of the columns that the options or the model name."""
    names = [*options.columns, *(piece for name in options.columns for piece in name.split(","))]
    if spec:
        names += [*spec.needs, *spec.meta_columns, spec.time_column or ""]
    return {column_key(name) for name in names if name}


def from_records(records: Sequence[Any], start: int, known: Iterable[str] = ()) -> Table:
    """A field that only some records have is missing in the others."""
    names = {column_key(name): name for name in known}
    layouts: dict[tuple[Any, ...], list[int]] = {}
    for row, record in enumerate(records):
        if not isinstance(record, Mapping):
            raise InputError(f"Row {start + row}: expected an object like the first, got {show(record)}.")
        layouts.setdefault(tuple(record), []).append(row)
    spelled = {
        layout: [names.setdefault(column_key(n), n) for n in check_names(layout)] for layout in layouts
    }
    if not check_names(names.values()):
        raise InputError(f'Row {start} has no fields. Expected an object such as {{"pressure": 1.2}}.')
    if len(names) * len(records) > MAX_CELLS:
        raise LimitError(f"The records have more than {MAX_CELLS:,} cells. Send them in parts, or as CSV.")
    columns = {name: np.full(len(records), None) for name in names.values()}
    for layout, rows in layouts.items():
        where = np.array(rows)
        for field, name in zip(layout, spelled[layout], strict=True):
            columns[name][where] = objects([plain(records[row][field]) for row in rows])
    return Table(columns)


def from_rows(rows: Any, spec: InputSpec, start: int) -> Table:
    """Rows without names, in the order of a model's columns: with those it leaves out, or without."""
    used = [column.name for column in spec.used_columns]
    every = [column.name for column in spec.columns or ()] or [str(place) for place in range(len(rows[0]))]
    names = check_names(every if len(rows[0]) == len(every) else used)
    for row, values in enumerate(rows, start):
        if not isinstance(values, arrays.SEQUENCES) or len(values) != len(names) or not names:
            raise InputError(
                f"Row {row}: expected an object, or {len(names)} values in the order {show_all(names)}; "
                f"got {show(values)}.",
                code="wrong_shape",
            )
    if isinstance(rows, np.ndarray):
        return Table(dict(zip(names, rows.T, strict=True)))
    return Table({name: objects([plain(row[place]) for row in rows]) for place, name in enumerate(names)})


def from_frame(frame: Any) -> Table:
    """A pandas DataFrame. Its index is not a column."""
    columns, categorical = {}, set()
    for name, label in zip(check_names(frame.columns), frame.columns, strict=True):
        column = np.asarray(frame[label])
        is_numeric = column.dtype.kind in "biuf"
        columns[name] = column if is_numeric else objects([plain(cell) for cell in to_list(frame[label])])
        if getattr(frame[label].dtype, "name", None) == "category":
            categorical.add(name)
    return Table(columns, frozenset(categorical))


@transcript.deferrable
def to_samples(table: Table, options: ReadOptions, spec: InputSpec | None, start: int = 0) -> Samples:
    """Take out the labels, ids, times and meta. What remains is a table, texts, or a column of vectors."""
    rows, columns = len(table), dict(table.columns)
    labels = ids = None
    if options.label_column:
        given = _take(options.label_column, table, columns).tolist()
        labels = to_labels([None if cells.is_missing(cell) else cell for cell in given], rows, start)
    if options.id_column:
        ids = to_ids(_take(options.id_column, table, columns), rows, start)
    samples = Samples(kind="table", data=replace(table, columns=columns), labels=labels, ids=ids, start=start)
    samples = time_and_meta.from_columns(samples, table, options, spec)
    if options.text_columns and spec and spec.kind == "table":
        samples = replace(samples, text_columns=tuple(table.find(options.text_columns)))
    elif options.text_columns or (spec and spec.kind == "text"):
        return to_texts(samples, table, options.text_columns, spec)
    columns = time_and_meta.without_columns(samples, spec, keep_time=False).data.columns
    if not columns:
        raise InputError("No column is left besides the labels, the ids, the times and the meta fields.")
    if listed := _vector_column(columns, spec):
        lists = columns[listed].tolist()
        if None in lists:
            raise InputError(f"Row {start + lists.index(None)} has no vector in column {show(listed)}.")
        vectors = arrays.stack(lists, start)
        arrays.check_layout(vectors.shape, vectors.dtype)
        arrays.check_finite(vectors, start)
        if vectors.ndim == 2:
            notes = (*samples.notes, *_only([listed], columns))
            if not (spec and spec.shape):
                notes += time_and_meta.hints(samples, Table(columns))
            return replace(samples, kind="vector", data=vectors, notes=notes)
    return time_and_meta.without_columns(samples, spec, keep_time=True)


def to_texts(samples: Samples, table: Table, named: Sequence[str], spec: InputSpec | None) -> Samples:
    """The `named` columns of the table that the samples came from, or else the model's, joined."""
    others = time_and_meta.without_columns(samples, spec, keep_time=False).data
    names = table.find(named or _text_columns(others, spec))
    parts = [cells.texts(table.columns[name], name, samples.start).tolist() for name in names]
    texts = check_texts([joined(row) for row in zip(*parts, strict=True)], samples.start)
    notes = (*samples.notes, *_only(names, others.columns))
    if unread := [
        name for name, column in others.columns.items() if name not in names and cells.is_prose(column[:100])
    ]:
        notes += (f"There is more free text in {show_all(unread)}. To learn it too, repeat text_column.",)
    if named and not (spec and spec.text_column):  # and not with every later file
        unused = {name: column for name, column in others.columns.items() if name not in names}
        notes += time_and_meta.hints(samples, Table(unused))
    return replace(samples, kind="text", data=texts, notes=notes, text_columns=tuple(names))


def joined(texts: Sequence[str | None]) -> str:
    """Such as a subject and a body, as paragraphs."""
    return "\n\n".join(filter(None, texts))


def _vector_column(columns: dict[str, Array], spec: InputSpec | None) -> str | None:
    """A lone column of lists, or the only one among several columns whose lists suit a vector model."""
    if len(columns) > 1 and not (spec and spec.kind == "vector"):
        return None
    shape = spec.shape if spec and len(columns) > 1 else None
    firsts = {name: next((c for c in column if c is not None), None) for name, column in columns.items()}
    lists = [
        name for name, cell in firsts.items() if isinstance(cell, list) and shape in (None, (len(cell),))
    ]
    return lists[0] if len(lists) == 1 else None


def _only(names: list[str], columns: dict[str, Array]) -> tuple[str, ...]:
    others = [other for other in columns if other not in names]
    used = f"column {show(names[0])} is" if len(names) == 1 else f"columns {show_all(names)} are"
    return (f"Only {used} used, not {show_all(others)}.",) if others else ()


def _take(wanted: str, table: Table, remaining: dict[str, Array]) -> Array:
    name = table.named(wanted)
    remaining.pop(name, None)
    return table.columns[name]


def _text_columns(table: Table, spec: InputSpec | None) -> Sequence[str]:
    """The model's, unless the table's only column is another."""
    known = spec.text_columns if spec else ()
    if known and (table.present(known) or len(table.columns) != 1):
        return known
    if found := list(table.columns) if len(table.columns) == 1 else table.present(["text"]):
        return found
    raise InputError(
        "This model takes text. Name the column that holds it with text_column: "
        f"{show_all(list(table.columns))}.",
        code="missing_column",
    )

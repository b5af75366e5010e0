"""What each column of a table is, and holding later tables to that."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gmat.errors import InputError
from gmat.inputs import cells, durations, quantities
from gmat.inputs.arrays import check_finite
from gmat.inputs.columns import Column, ColumnType, category_key, column_key
from gmat.inputs.labels import show, show_all, spell, trim
from gmat.inputs.notation import is_number
from gmat.inputs.options import MAX_CATEGORIES, MAX_NAME
from gmat.inputs.samples import Samples, Table
from gmat.inputs.spec import InputSpec
from gmat.records import Array

TIME_REASON = "it is a date or a time"
TEXT_REASON = (
    "it looks like free text. To learn it with the other columns, give it the type text in a new model "
    "(--column NAME=text). To learn it alone, name it with text_column. Both need the extra `text`"
)

_FEW = 5  # different sentences, before they count as free text
_ENOUGH = 10  # rows, before a pattern in a column's values counts as evidence
_PLENTY = 100
_MOST_CHOICES = 20  # in a pick-list that mixes numbers with words
_ROW_NAME = re.compile(r"id|idx|#|[ug]uid|nr\.?|no\.|row(number|num|no|id)|unnamed:0|indexlevel\d+")
_ID_WORDS = {"id", "uuid", "guid"}
_SERIAL_WORDS = {"index", "row", "no", "nr", "number", "serial", "key", "time", "sample", "record"}
_TIME_WORDS = {"timestamp", "datetime", "date", "ts", "epoch"}
_DURATION_WORDS = {
    "duration",
    "elapsed",
    "length",
    "runtime",
    "uptime",
    "downtime",
    "wait",
    "delay",
    "latency",
}
_DURATION_WORDS |= {"spent", "taken", "talk", "handle", "handling", "lap", "timeout", "interval"}
_PARSERS = {
    "number": cells.numbers,
    "boolean": cells.booleans,
    "category": cells.categories,
    "text": cells.texts,
}


def infer_columns(
    samples: Samples, given: tuple[Column, ...], courses: Sequence[Array] = ()
) -> tuple[Column, ...]:
    """Every column of the table, in its order. A given column stays as it is.

    A series has `courses`: the numbers of each entity's rows, in the order of time.
    """
    courses = courses or [np.arange(len(samples))]
    chosen = {column_key(column.name): column for column in given}
    columns = [
        chosen.pop(key) if (key := column_key(name)) in chosen else _read_closely(name, samples, courses)
        for name in samples.data.columns
    ]
    columns += chosen.values()
    if all(column.type == "ignore" for column in columns):
        reasons = "; ".join(
            f"{show(column.name)}: {(column.reason or 'ignored').partition('. ')[0]}"
            for column in columns[:12]
        )
        raise InputError(
            f"No column is left to learn from ({reasons}). Name a column of text with text_column, "
            "or give the columns' types in the model's input."
        )
    return tuple(columns)


def _read_closely(name: str, samples: Samples, courses: Sequence[Array]) -> Column:
    """A column's type, and how its cells are to be read."""
    column, words = samples.data.columns[name], _words(name)
    texts = (
        {cell.strip() for cell in column.tolist() if isinstance(cell, str)}
        if column.dtype == object
        else set()
    )
    texts = {text for text in texts if not cells.has_no_value(text)}
    if name in samples.data.categorical and _are_choices(column):
        return Column(
            name=name, type="category", reason=_spellings(texts) or "it is categorical in its source"
        )
    if _are_durations(words, texts - {"0"}):
        lengths = [durations.seconds(cell) if isinstance(cell, str) else None for cell in column.tolist()]
        return quantities.number_column(name, words, np.array(lengths, np.float64), courses, duration=True)
    found = infer_column(name, column, samples.start)
    if found.type == "number":
        values = np.array([*map(cells.to_number, column.tolist())]) if column.dtype == object else column
        return quantities.number_column(name, words, values.astype(np.float64), courses)
    return found.model_copy(update={"reason": _spellings(texts)}) if found.type == "category" else found


def _are_choices(column: Array) -> bool:
    """Whether a categorical can be a category. Ids, free text and booleans are stored as one too."""
    words = {str(cell).strip().lower() for cell in column.tolist() if not cells.is_missing(cell)}
    return (
        0 < len(words) <= MAX_CATEGORIES
        and max(map(len, words)) <= MAX_NAME
        and not words <= cells.TRUTH.keys()
    )


def _are_durations(words: list[str], texts: set[str]) -> bool:
    if not texts or any(durations.seconds(text) is None for text in texts):
        return False
    return durations.are_plain(texts) or not _DURATION_WORDS.isdisjoint(words)


def _spellings(texts: set[str]) -> str | None:
    """An example of spellings that count as one category."""
    first: dict[str, str] = {}
    for word in sorted(set(map(trim, texts))):
        if (other := first.setdefault(category_key(word), word)) != word:
            return f"spellings such as {show(other)} and {show(word)} count as one"
    return None


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()) or [""]


def infer_column(name: str, column: Array, start: int) -> Column:
    """Its type alone. Only a column that is left out has a reason."""
    verdict = _judge(name, column.tolist(), start)
    types: tuple[ColumnType, ...] = ("number", "category", "boolean")
    for column_type in types:
        if verdict == column_type:
            return Column(name=name, type=column_type)
    return Column(name=name, type="ignore", reason=verdict)


def _judge(name: str, column: list[Any], start: int) -> str:
    """A column's type, or the reason to leave it out."""
    present = [cell for cell in column if not cells.has_no_value(cell)]
    if not present:
        return "it has no values" if all(map(cells.is_missing, column)) else "category"
    if isinstance(present[0], list) and {type(item) for item in present[0]} == {float}:
        return "it holds vectors, which only a model whose input has the kind vector takes"
    if any(isinstance(cell, list | dict) for cell in present):
        return "it holds lists, objects or bytes"
    words = [str(cell).strip() for cell in present]
    distinct = set(words)
    if all(word.lower() in cells.TRUTH for word in distinct):
        return "boolean"
    # Few rows show many of a category's values once, so it takes nearly all to differ.
    most = 0.5 if len(words) >= _PLENTY else 0.9
    is_varied = len(distinct) > MAX_CATEGORIES or (
        len(words) >= 2 * _ENOUGH and len(distinct) > most * len(words)
    )
    parts = _words(name)
    if cells.is_prose(words) and (is_varied or len(distinct) >= max(_FEW, most * len(words))):
        return TEXT_REASON
    if _ROW_NAME.fullmatch(column_key(name)):
        return "it is an id or a row number"
    if parts[-1] in _ID_WORDS:
        return "it is an id" if is_varied or len(distinct) == len(words) > 1 else "category"
    if sum(map(cells.is_moment, distinct)) > 0.8 * len(distinct):
        return TIME_REASON
    parsed = [cells.to_number(cell) for cell in present]
    if None not in parsed and (is_varied or not any(re.fullmatch(r"0\d+", word) for word in distinct)):
        return _judge_numbers(parts, np.array(parsed))
    others = [w for n, w in zip(parsed, words, strict=True) if n is None and not is_number(w)]
    is_numeric = len(words) - len(others) >= (0.5 if is_varied else 0.8) * len(words)
    if None in parsed and is_numeric and not _is_pick_list(distinct, others):
        odd = present[words.index(others[0]) if others else parsed.index(None)]
        raise InputError(
            f"Column {show(name)} holds numbers, but row {start + column.index(odd)} has {show(odd)}. "
            "Correct it, leave it empty, or make the column a category in the model's input."
        )
    if max(map(len, distinct)) > MAX_NAME:
        return TEXT_REASON
    if is_varied:
        return "it has too many different values, like an id or free text. If it is text, give it that type"
    return "category"


def _is_pick_list(choices: set[str], words: list[str]) -> bool:
    """A few whole numbers, and a choice such as "5 or more". Unlike a slip of the hand, that recurs."""
    has_fractions = any(re.search(r"\.\d|,(?!\d{3}\b)", trim(number)) for number in choices - set(words))
    return len(choices) <= _MOST_CHOICES and not has_fractions and max(Counter(words).values(), default=0) > 1


def _judge_numbers(parts: list[str], values: Array) -> str:
    if not np.isfinite(values).all():
        return "number"  # which `conform` refuses, naming the row
    steps, distinct = np.diff(values), len(np.unique(values))
    is_long = len(values) >= _ENOUGH
    is_rising = is_long and (steps >= 0).all() and distinct > 0.9 * len(values)
    is_whole = (values % 1 == 0).all()
    is_epoch = any(1e9 * unit < values.min() and values.max() < 4e9 * unit for unit in (1, 1e3, 1e6, 1e9))
    if parts[-1] in _TIME_WORDS or (is_epoch and (is_rising or parts[-1] in ("time", "at"))):
        return TIME_REASON
    is_count = is_long and is_whole and distinct == len(values) == np.ptp(values) + 1
    is_ladder = is_rising and ((is_whole and not np.ptp(steps)) or parts[-1] in _SERIAL_WORDS)
    return "it is an id or a row number" if is_count or is_ladder else "number"


def conform_table(samples: Samples, spec: InputSpec) -> Samples:
    """The model's columns, under its names and in its order."""
    table: Table = samples.data
    found = {column_key(name): name for name in table.columns}
    if absent := [column.name for column in spec.used_columns if column_key(column.name) not in found]:
        raise InputError(
            f"These columns are missing: {show_all(absent)}. Add them, empty or null where the value is "
            f"unknown. The samples have {show_all(list(table.columns))}.",
            code="missing_column",
        )
    texts = set(map(column_key, spec.text_columns)) if samples.text_columns else set()
    if others := [name for name in samples.text_columns if column_key(name) not in texts]:
        raise InputError(
            f"This model takes table samples, and doesn't read {show_all(others)} as text. Leave text_column "
            "out, or make another model.",
            code="wrong_kind",
        )
    columns, notes = {}, list(samples.notes)
    for column in spec.columns or ():
        name = found.pop(column_key(column.name), None)
        if name is not None and column.type != "ignore":
            parse = cells.seconds if column.duration else _PARSERS[column.type]
            values = columns[column.name] = parse(table.columns[name], name, samples.start)
            for marker in column.missing:
                if (marked := quantities.are_markers(values, [marker])).any():
                    values = columns[column.name] = np.where(marked, np.nan, values)
                    notes.append(f"In column {show(name)}, {spell(marker)} was taken for no reading.")
        elif name is not None:
            notes.append(f"Column {show(name)} was left out: {column.reason or 'the model ignores it'}.")
    if found:
        notes.append(
            f"These columns were ignored, as the model doesn't have them: {show_all([*found.values()])}."
        )
    return replace(samples, data=Table(columns), notes=tuple(notes))


def as_vectors(samples: Samples, width: int | None) -> Samples:
    """A table of numbers for a vector model, which knows no names: the columns count in their order."""
    columns, notes = dict(samples.data.columns), list(samples.notes)
    if len(columns) != width:
        for name in list(columns):
            if reason := infer_column(name, columns[name], samples.start).reason:
                del columns[name]
                notes.append(f"Column {show(name)} was left out: {reason}.")
    if not columns or width not in (None, len(columns)):
        raise InputError(
            f"This model takes vectors of {width or 'some'} numbers, but the table has {len(columns)} usable "
            f"columns: {show_all(list(columns))}. Name any others with label_column or id_column.",
            code="wrong_shape",
        )
    vectors = np.column_stack(
        [cells.numbers(column, name, samples.start) for name, column in columns.items()]
    )
    check_finite(vectors, samples.start)
    return replace(samples, kind="vector", data=vectors, notes=tuple(notes))

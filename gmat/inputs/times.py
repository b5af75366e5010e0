"""Times as people and programs write them."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from gmat.errors import InputError
from gmat.inputs import cells
from gmat.inputs.labels import narrow, show
from gmat.inputs.options import DateOrder
from gmat.inputs.spec import TimeAndMeta
from gmat.records import Array

Time = datetime | float | None  # a number counts seconds since 1970

LATEST = 1e11  # seconds, in the year 5138. A larger number counts milli-, micro- or nanoseconds
YEARS = 1900, 2199  # in which a sample's time may lie

_FIRST, _END = (datetime(year, 1, 1, tzinfo=UTC).timestamp() for year in (YEARS[0], YEARS[1] + 1))
_DAYS = 25_569, 73_051  # the years 1970 to 2099, as spreadsheets count
_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_CLOCK = r"(?:(?:,? AT |[T, ]+)(?P<hour>\d\d?)(?P<rest>:\d\d[\d:.,]*)? ?(?P<half>[AP]M)? ?(?P<zone>\S*))?"
_WEEKDAY = r"(?:(?:MON|TUE|WED|THU|FRI|SAT|SUN)[A-Z]*,? )?"
_YEAR, _MONTH = r"(?P<y>\d{4}|\d\d)", r"(?P<m>[A-Z]{3,9})\.?"
_YEAR_FIRST, _UNORDERED, _DAY_AND_NAME, _NAME_AND_DAY = (
    re.compile(_WEEKDAY + date + _CLOCK)
    for date in (
        r"(?P<y>\d{4})[-/.](?P<m>\d\d?)[-/.](?P<d>\d\d?)",
        r"(?P<a>\d\d?)(?P<mark>[-/.])(?P<b>\d\d?)[-/.](?P<c>\d{4}|\d\d)",
        rf"(?P<d>\d\d?)(?:ST|ND|RD|TH)?[-. ]+{_MONTH}[-, ]+{_YEAR}",
        rf"{_MONTH} (?P<d>\d\d?)(?:ST|ND|RD|TH)?,? {_YEAR}",
    )
)
_COMPACT = re.compile(r"((?:19|20)\d\d(?:0[1-9]|1[0-2])[0-3]\d)([0-2]\d[0-5]\d[0-5]\d)?(?:\.0)?")
_FORMS = "Write it as ISO 8601, such as 2025-03-09T16:30:00+01:00, or as seconds since 1970."


def parse_column(column: Sequence[Any], how: TimeAndMeta, start: int, name: str | None) -> list[Time]:
    """Each cell's time. `name` is the column's, or None for `times`."""
    times = []
    for row, cell in enumerate(column, start):
        try:
            times.append(parse(cell, how))
        except InputError as error:
            raise InputError(f"{_place(row, name)}: {error}", code=error.code) from None
    return times


def parse_or_none(cell: Any, how: TimeAndMeta) -> Time:
    try:
        return parse(cell, how)
    except InputError:
        return None


def parse(cell: Any, how: TimeAndMeta) -> Time:
    """None if the cell is empty. One that names no zone is in `how.time_zone`, if there is one."""
    try:
        time = _time(cell, how.date_order)
    except InputError:
        raise
    except (ValueError, TypeError, OverflowError):
        order = f" Dates are read with date_order={how.date_order}." if how.date_order else ""
        raise InputError(f"expected a time, got {show(cell)}. {_FORMS}{order}") from None
    if how.time_zone and is_naive(time):
        assert isinstance(time, datetime)
        return time.replace(tzinfo=ZoneInfo(how.time_zone))
    return time


def is_naive(time: Time) -> bool:
    return isinstance(time, datetime) and time.tzinfo is None


def _time(cell: Any, order: DateOrder | None) -> Time:
    if cells.has_no_value(cell):
        return None
    seconds = cells.to_number(cell)
    if seconds is None:
        try:
            return datetime.fromisoformat(cell)
        except ValueError:
            return _typed(cell, order)
    if isinstance(cell, bool) or not abs(seconds) < LATEST * 1e9:
        raise ValueError
    return next(seconds / unit for unit in (1, 1e3, 1e6, 1e9) if abs(seconds) < LATEST * unit)


def _tidy(cell: str) -> str:
    return " ".join(narrow(cell).upper().split())


def _typed(cell: str, order: DateOrder | None) -> datetime:
    text = _tidy(cell)
    if found := _UNORDERED.fullmatch(text):
        date = dict(zip(order or _order(found, cell), found.group("a", "b", "c"), strict=True))
    elif (
        found := _YEAR_FIRST.fullmatch(text) or _DAY_AND_NAME.fullmatch(text) or _NAME_AND_DAY.fullmatch(text)
    ):
        date = found.groupdict()
    else:
        raise ValueError
    year, month, hour = date["y"], date["m"], int(found["hour"] or 0)
    if len(year) == 2:
        year = ("19" if year >= "69" else "20") + year  # as POSIX has it
    if month.isalpha():
        month = str([name.startswith(month.lower()) for name in _MONTHS].index(True) + 1)
    if found["half"]:
        if not 1 <= hour <= 12:
            raise ValueError
        hour = hour % 12 + 12 * (found["half"] == "PM")
    zone = re.sub(r"^(UTC|GMT)(?=[-+])", "", found["zone"] or "")
    if zone.isalpha() and zone not in ("Z", "UTC", "GMT"):
        raise InputError(
            f"{show(cell)} ends in {show(zone)}, and such short names of zones aren't unique. Write an "
            "offset such as +01:00, or leave it out and name the zone with the option time_zone."
        )
    if not re.fullmatch(r"[A-Z]*|[-+][\d:]+", zone):
        raise ValueError
    clock = f"{hour:02}{found['rest'] or ''}{'Z' if zone.isalpha() else zone}"
    return datetime.fromisoformat(f"{year}-{month:0>2}-{date['d']:0>2}T{clock}")


def _order(found: re.Match[str], cell: str) -> DateOrder:
    """Of a date whose order nobody gave. Only 9.3.2025 is written one way everywhere."""
    if len(found["c"]) == 4 and found["mark"] == ".":
        return "dmy"
    first, orders = "day or the month", "dmy or mdy"
    if len(found["c"]) == 2:
        first, orders = "day, the month or the year", "dmy, mdy or ymd"
    raise InputError(
        f"in dates such as {show(cell)} the {first} may come first. Say which with the option date_order: "
        f"{orders}.",
        code="ambiguous",
    )


def with_order(how: TimeAndMeta, column: Sequence[Any]) -> TimeAndMeta:
    """If no order of dates is given, that of the column's first date that shows one, as 25/03/2025 does."""
    if how.date_order:
        return how
    for cell in column:
        is_typed = isinstance(cell, str) and not cell[:4].isdecimal()
        found = _UNORDERED.fullmatch(_tidy(cell)) if is_typed else None
        if found and len(found["c"]) == 4 and (int(found["a"]) > 12) != (int(found["b"]) > 12):
            order = "dmy" if int(found["a"]) > 12 else "mdy"
            return (
                how
                if (order, found["mark"]) == ("dmy", ".")
                else how.model_copy(update={"date_order": order})
            )
    return how


def spelled_out(column: Sequence[Any]) -> Sequence[Any]:
    """If all of its numbers read as 20250309 or 20250309163000 do, they are dates and not seconds."""
    dates = []
    for cell in column:
        found = _COMPACT.fullmatch(str(cell).strip())
        if not found and not cells.has_no_value(cell):
            return column
        dates.append(found and f"{found[1]}T{found[2] or '00'}")
    return dates


def refuse_day_counts(times: Sequence[Time], name: str) -> None:
    """A date whose cell lost its format. As seconds, a whole column of them would fall on one day of 1970."""
    known = (time for time in times if time is not None)
    if any(times) and all(isinstance(time, float) and _DAYS[0] < time < _DAYS[1] for time in known):
        raise InputError(
            f"Column {show(name)} holds numbers such as {show(next(filter(None, times)))}, which is how a "
            "spreadsheet counts days. Format it as dates, and save the file again.",
            code="ambiguous",
        )


def instants(times: Sequence[Time]) -> Array:
    """In seconds since 1970, and NaN for none or for one outside `YEARS`. A time with no zone is in UTC."""
    seconds = (_instant(time) if isinstance(time, datetime) else time for time in times)
    return np.array(
        [each if each is not None and _FIRST <= each < _END else np.nan for each in seconds], np.float64
    )


def checked_instants(times: Sequence[Time], start: int, name: str | None) -> Array:
    """The same, but one outside `YEARS` is an error."""
    seconds = instants(times)
    for place in np.flatnonzero(np.isnan(seconds)).tolist():
        if times[place] is not None:
            raise InputError(
                f"{_place(start + place, name)}: {times[place]} is not in the years {YEARS[0]} to "
                f"{YEARS[1]}. Correct it, or leave it empty."
            )
    return seconds


def _instant(moment: datetime) -> float:
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def _place(row: int, name: str | None) -> str:
    return f"The time of row {row}" if name is None else f"Row {row}, column {show(name)}"

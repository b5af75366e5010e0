"""Lengths of time, as pandas, ISO 8601, a stopwatch and people write them."""

import datetime
import re
from collections.abc import Collection

_AMOUNT = r"\d{1,20}(?:\.\d{1,15})?"
_UNITS = {
    unit: length
    for length, units in {
        604_800: "w wk week weeks",
        86_400: "d day days",
        3600: "h hr hrs hour hours",
        60: "m min mins minute minutes",
        1: "s sec secs second seconds",
        1e-3: "ms",
        1e-6: "us \u00b5s \u03bcs",
        1e-9: "ns",
    }.items()
    for unit in units.split()
}
_PART = re.compile(rf"({_AMOUNT}) ?({'|'.join(_UNITS)})(?![a-su-z])")  # ISO 8601 has a T after the days
_WORDS = re.compile(rf"(?:{_PART.pattern},? ?){{1,8}}")
_ISO = re.compile(
    rf"p(?=.)(?:{_AMOUNT}w)?(?:{_AMOUNT}d)?(?:t(?=.)(?:{_AMOUNT}h)?(?:{_AMOUNT}m)?(?:{_AMOUNT}s)?)?"
)
_CLOCK = re.compile(r"(?:(-?\d{1,15}) days?,? \+?)?(\d{1,15}):([0-5]\d):([0-5]\d(?:\.\d+)?)")
# Metres or millions, decades such as 20s, watts, and codes such as 3d.
_OTHER_MEANING = re.compile(r"[\d.]+ ?[mwd]|\d*0s")


class Ticks(str):
    """A duration from Arrow. A plain number column takes the count of its units, as stored models do."""

    def __float__(self) -> float:
        return float(self.split()[0])


def spell(length: datetime.timedelta) -> str:
    """As pandas writes it, with the days that tell it from a time of day."""
    return text if "day" in (text := str(length)) else f"0 days {text}"


def seconds(cell: str) -> float | None:
    """None if the cell is no duration. `12:30` is none, as it may be hours or minutes."""
    text = " ".join(cell.lower().split())
    if clock := _CLOCK.fullmatch(text):
        days, hours, minutes, rest = map(float, clock.groups("0"))
        return 86_400 * days + 3600 * hours + 60 * minutes + rest
    if text.startswith("-") and text[1:2] not in "- ":
        return None if (length := seconds(text[1:])) is None else -length
    if _WORDS.fullmatch(text) or _ISO.fullmatch(text):
        return sum(float(amount) * _UNITS[unit] for amount, unit in _PART.findall(text))
    return None


def are_plain(cells: Collection[str]) -> bool:
    """Whether some of these durations can be nothing else, such as a time of day or a length in metres."""

    def is_plain(cell: str) -> bool:
        if clock := _CLOCK.fullmatch(cell):
            return clock[1] is not None or int(clock[2]) > 24
        return not _OTHER_MEANING.fullmatch(cell)

    return any(is_plain(cell.lower()) for cell in cells)

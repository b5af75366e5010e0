"""What a column of numbers stands for: codes, a counter, or readings with their markers and scale."""

import re
from collections.abc import Sequence

import numpy as np

from gmat.inputs.arrays import LARGEST
from gmat.inputs.columns import Column
from gmat.inputs.options import MAX_CATEGORIES
from gmat.records import Array

_ENOUGH = 30  # rows, before the shape of their values counts as evidence
_REPEATS = 5  # rows for each code, on average
_MOST_UNNAMED_CODES = 20
_SPARSE = 0.2  # of the places on their grid are taken by codes that aren't named as such
_CODE_WORDS = {"code", "status", "type", "kind", "category", "class", "mode", "state", "port", "sku", "zip"}
_CODE_WORDS |= {"zipcode", "postcode", "statuscode", "errorcode"}
_COUNTER_WORDS = {"counter", "cumulative", "cum", "odometer", "uptime", "totaliser", "totalizer", "meter"}
_STRETCHES = 20
_STEADY = 3  # times its share of a counter's rise, at most, falls in one stretch of rows
# Nines, a negative round number, and the ends of integer types. -127 is a 1-Wire thermometer's.
_MARKER = re.compile(
    r"-?9{3,}(\.9+|\.25)?|-99(\.9+)?|-[1-9]0{2,}|-1|-12[78]|-?3276[78]|65535|-?214748364[78]|4294967295"
)
_LOG_GAIN = 0.2  # nats per row, of a log-normal over a normal. A log-normal has that from a sigma of 0.5


def number_column(
    name: str, words: list[str], cells: Array, courses: Sequence[Array], *, duration: bool = False
) -> Column:
    """`words` are those of its name. Each of the `courses` has the numbers of rows that follow each other."""
    is_read = np.abs(cells) <= LARGEST  # `conform` refuses the larger ones, naming the row
    values = cells[is_read]
    if not duration and len(values) and _are_codes(words, values):
        return Column(name=name, type="category", reason="its numbers are codes")
    markers = _markers(values)
    is_read &= ~are_markers(cells, markers)
    values, steps = cells[is_read], np.concatenate([np.diff(cells[at[is_read[at]]]) for at in courses])
    is_named = not _COUNTER_WORDS.isdisjoint(words)
    rises = _only_rises(steps, resets=is_named)
    if rises and (is_named or _is_steady(np.r_[0, steps.cumsum()])):
        return Column(name=name, type="ignore", reason="it only counts up")
    log = _has_long_tail(values)
    reasons = {
        "it holds durations, read as seconds": duration,
        f"{' or '.join(map(_written, markers))} stands for no reading": markers,
        "it has a long tail, so it is learned on a log scale": log,
        "it only rises, so leave it out if it is a counter": rises,
    }
    reason = "; ".join(reason for reason, holds in reasons.items() if holds)
    return Column(
        name=name, type="number", reason=reason or None, log=log, duration=duration, missing=tuple(markers)
    )


def are_markers(values: Array, markers: Sequence[float]) -> Array:
    """Also after a float32, in which -999.9 is another number."""
    return np.isin(values, [*markers, *np.clip(markers, -LARGEST, LARGEST).astype(np.float32).tolist()])


def _written(value: float) -> str:
    return f"{value:.7g}" if value % 1 else f"{value:.0f}"


def _are_codes(words: list[str], values: Array) -> bool:
    """A few whole numbers that recur, and are named as codes or else scattered as 200, 404 and 500 are."""
    codes, counts = np.unique(values, return_counts=True)
    if (codes % 1).any() or np.abs(codes).max() > 2**53 or len(codes) > MAX_CATEGORIES:
        return False
    if words[-1] in _CODE_WORDS:
        return len(codes) <= max(_MOST_UNNAMED_CODES, len(values) / _REPEATS)
    # A pump's 0 beside its 900 and 901 is no code, and nor is a marker beside ratings.
    if not 3 <= len(codes) <= _MOST_UNNAMED_CODES or len(values) < _ENOUGH or codes[0] <= 0:
        return False
    gaps = np.diff(codes[[not _MARKER.fullmatch(_written(code)) for code in codes]]).astype(np.int64)
    if len(gaps) < 2 or (counts == 1).sum() > len(values) / 100 or np.median(counts) < _REPEATS:
        return False
    step = np.gcd.reduce(gaps)
    # Rounded readings of a few clusters are sparse too, but nearly all have a neighbour one step away.
    return bool(len(codes) < _SPARSE * gaps.sum() / step and (gaps == step).mean() <= 0.5)


def _markers(values: Array) -> list[float]:
    """Values such as -9999 that lie well beyond either end of the readings."""
    distinct, counts = np.unique(values, return_counts=True)
    ends = sorted({*range(len(distinct))[:3], *range(len(distinct))[-3:]})
    suspects = {distinct[k].item(): counts[k] for k in ends if _MARKER.fullmatch(_written(distinct[k]))}
    readings = values[~np.isin(values, list(suspects))]
    if len(readings) < _ENOUGH / 3 or len(distinct) - len(suspects) < 3:
        return []
    low, high = readings.min(), readings.max()

    def is_apart(value: float, count: int) -> bool:
        if value < 0 <= low:  # the sign is evidence too
            return bool(-value >= 99 or low - value > max(high - low, 2) / 2)
        gap = max(low - value, value - high)
        return bool(gap > (high - low) * (2 if count > 1 else 10))

    return [float(_written(value)) for value, count in suspects.items() if is_apart(value, count)]


def _only_rises(steps: Array, *, resets: bool) -> bool:
    return bool((steps > 0).sum() >= _ENOUGH and (steps < 0).sum() <= resets * len(steps) / 50)


def _is_steady(values: Array) -> bool:
    """A column that the rows were sorted by also rises, but in leaps at its tails and its gaps."""
    rises = np.diff(np.quantile(values, np.linspace(0, 1, _STRETCHES + 1)))
    tails = np.r_[rises[:2], rises[-2:]]
    return bool(rises.max() <= _STEADY * rises.mean() and tails.mean() <= _STEADY / 2 * rises.mean())


def _has_long_tail(values: Array) -> bool:
    """Amounts that a log-normal fits far better than a normal, and not just for some far cluster."""
    amounts = values[values > 0]
    if len(amounts) < _ENOUGH or (values < 0).mean() > 0.02 or len(np.unique(amounts)) < _ENOUGH / 2:
        return False
    low, upper, high, top = np.quantile(amounts, [0.02, 0.75, 0.9, 0.98])
    if high < 1.15 * upper or top < 1.25 * high:
        return False
    tame = amounts.clip(low, top)
    logs = np.log(tame)
    return bool(np.log(tame.std() / logs.std()) - logs.mean() > _LOG_GAIN)

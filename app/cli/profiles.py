"""A prototype in a few words: a text's own words, or the fields of a table that set it apart."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import TYPE_CHECKING

from gmat_app.cli.output import in_words

if TYPE_CHECKING:
    from gmat.client.replies import Prototype

_FIELDS_SHOWN = 4
_MOST_COMPARED = 20
_CLEARLY_APART = 0.6


def typical(prototypes: Sequence["Prototype"]) -> list[str | None]:
    largest = sorted(prototypes, key=lambda prototype: -prototype.support)[:_MOST_COMPARED]

    def describe(prototype: "Prototype") -> str | None:
        if prototype.words or not isinstance(prototype.mean, dict):
            return ", ".join(prototype.words) if prototype.words else None
        names = sorted(
            prototype.mean, key=lambda name: -sum(_apart(prototype, other, name) for other in largest)
        )
        return _first([f"{name} {in_words(prototype.mean[name])}" for name in names])

    return [describe(prototype) for prototype in prototypes]


def contrast(new: "Prototype", old: Sequence["Prototype"]) -> str | None:
    """How it differs from the most similar old one. A field in the wrong unit shows up here."""
    if new.words or not isinstance(new.mean, dict) or not old:
        return typical([new])[0]
    like = min(old, key=lambda other: sum(_apart(new, other, name) for name in new.mean))
    names = sorted(new.mean, key=lambda name: -_apart(new, like, name))
    differing = [name for name in names if _apart(new, like, name) > _CLEARLY_APART] or names[:1]
    shown = {name: _told_apart(new.mean[name], like.mean[name]) for name in differing}
    fields = [f"{name} {ours} (not {theirs})" for name, (ours, theirs) in shown.items() if ours != theirs]
    return f"like {like.name or like.id}" + (f", but {_first(fields)}" if fields else "")


def time_and_meta(time: datetime | None, meta: Mapping[str, object] | None) -> str:
    """A sample's."""
    when = [f"{time:%Y-%m-%d %H:%M:%S} UTC"] if time else []
    return ", ".join(when + [f"{name} {value}" for name, value in (meta or {}).items()])


def _told_apart(one: object, other: object) -> tuple[str, str]:
    """In words. Numbers that would read alike get the digits that part them, if a few more do."""
    words = in_words(one), in_words(other)
    if words[0] == words[1] and isinstance(one, float) and isinstance(other, float):
        finer = ((f"{one:.{digits}g}", f"{other:.{digits}g}") for digits in range(4, 9))
        return next((pair for pair in finer if pair[0] != pair[1]), words)
    return words


def _apart(one: "Prototype", other: "Prototype", name: str) -> float:
    """From 0, where the two agree on a field, to 1, where their values never meet."""
    mean, spread, others_spread = one.mean[name], one.spread[name], other.spread[name]
    if isinstance(spread, dict):  # each value's share
        commonest = max(spread, key=spread.__getitem__, default=None)
        return max(0.0, float(spread.get(commonest, 0) - others_spread.get(commonest, 0)))
    gap = abs(mean - other.mean[name])
    if gap <= 1e-9 * abs(mean):  # a constant column, which has no spread to compare rounding with
        return 0.0
    return float(gap / (gap + spread + others_spread))


def _first(fields: list[str]) -> str:
    return ", ".join(fields[:_FIELDS_SHOWN] + ["..."] * (len(fields) > _FIELDS_SHOWN))

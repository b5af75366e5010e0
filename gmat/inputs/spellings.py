"""Labels that are probably one label, typed in two ways."""

import re
from collections import Counter
from collections.abc import Iterable

from gmat.inputs.labels import narrow, show

SHORTEST = 4  # characters. Shorter labels often differ in one by design
MOST_COMPARED = 5000
MOST_WARNINGS = 10


def slips(new: Iterable[str], known: Iterable[str]) -> list[str]:
    """A warning for each of `new` that differs from a known or commoner label in case, or by one keystroke.

    >>> slips(["card_lots", "level 2"], ["card_lost", "level 1"])
    ["The new label 'card_lots' is very like 'card_lost'. If it is a slip, correct it."]
    """
    old, spelled, found = dict.fromkeys(known), dict[tuple[str, ...], str](), []
    fresh = [label for label, _ in Counter(new).most_common() if label not in old][:MOST_COMPARED]
    for label in [*list(old)[:MOST_COMPARED], *fresh] if fresh else ():
        keys = _keys(label)
        if label not in old and (like := next((spelled[key] for key in keys if key in spelled), None)):
            found.append(
                f"The new label {show(label)} is very like {show(like)}. If it is a slip, correct it."
            )
        spelled.update({key: label for key in keys if key not in spelled})
    if (more := len(found) - MOST_WARNINGS) > 0:
        found[MOST_WARNINGS:] = [f"{more:,} more new labels are very like another."]
    return found


def _keys(label: str) -> list[tuple[str, ...]]:
    """Two words a keystroke apart are equal once each has lost at most one letter.

    Numbers, and letters that stand alone, are there to tell labels apart, so they must agree.
    """
    folded = narrow(label).casefold()
    text, marks = (
        re.sub(r"[\s_]|(?<=\w)-", "", folded),
        re.findall(r"\d+|(?<![^\W_])[^\W_](?![^\W_])", folded),
    )
    shorter = [text[:k] + text[k + 1 :] for k in range(len(text))] if len(text) >= SHORTEST else []
    return [(form, *marks) for form in (text, *shorter)]

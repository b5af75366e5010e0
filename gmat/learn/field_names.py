"""Names for groups of a table's rows: the few fields that tell one from the other prototypes."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from gmat.inputs import Samples
from gmat.inputs.columns import category_key
from gmat.mixture.state import State
from gmat.records import Array

MOST_TERMS = 3
MOST_COMPARED = 50  # prototypes, the largest
LEAST_ROWS, MOST_ROWS = 3, 1000  # of a group, that are looked at. A name for fewer would quote a sample
APART = 0.5  # two means a sum of their spreads apart, or half of the rows more with a value
STILL_APART = 0.35  # for a term of the present name
USUAL_SHARE = 0.7  # of its rows, that must have a value for it to be "is"


class Profile(NamedTuple):
    mean: dict[str, Any]
    spread: dict[str, Any]  # a number's standard deviation, or each value's share


class FieldNames:
    def __init__(self, known: State) -> None:
        self._known = known
        self._ids = np.array(sorted(known.families, key=lambda p: -known.support(p))[:MOST_COMPARED])
        profiles = [Profile(*known.profile(prototype)) for prototype in self._ids.tolist()]
        self._spreads = {
            name: np.array([each.spread[name] for each in profiles]) for name in profiles[0].spread
        }
        self._means = {name: np.array([each.mean[name] for each in profiles]) for name in profiles[0].spread}

    def of_prototype(self, prototype: int, present: str | None) -> list[str]:
        """Best first. The `present` name stays ahead while all that it says is true."""
        profile, others = Profile(*self._known.profile(prototype)), self._ids != prototype
        terms = self._terms(profile, others)
        true = {text for term in terms if term.apart.max() >= STILL_APART for text in (term.text, term.exact)}
        return ([present] if present and true >= set(present.split(", ")) else []) + _names(terms)

    def of_group(self, samples: Samples) -> list[str]:
        """For rows that are no prototype's. A field counts if most of them, and at least three, have it."""
        rows = [samples.to_json(row) for row in range(0, len(samples), 1 + len(samples) // MOST_ROWS)]
        profile = Profile({}, {})
        for name, spreads in self._spreads.items():
            values = [row[name] for row in rows if row[name] is not None]
            if len(values) < max(LEAST_ROWS, USUAL_SHARE * len(rows)):
                continue
            if isinstance(spreads[0], dict):
                spellings = {category_key(value): value for shares in spreads for value in shares}
                words = (str(value).lower() if isinstance(value, bool) else value for value in values)
                counts = Counter(spellings.get(category_key(word), word) for word in words)
                profile.spread[name] = {word: count / len(rows) for word, count in counts.items()}
            else:
                low, middle, high = np.quantile(values, [0.16, 0.5, 0.84]).tolist()
                profile.mean[name], profile.spread[name] = middle, (high - low) / 2
        return _names(self._terms(profile, np.ones(len(self._ids), bool)))

    def _terms(self, own: Profile, others: Array) -> list["_Term"]:
        terms = []
        for name, spread in own.spread.items() if others.any() else ():
            theirs = self._spreads[name][others]
            if isinstance(spread, dict):
                value = max(spread, key=spread.__getitem__, default=None)
                if spread.get(value, 0) >= USUAL_SHARE:
                    apart = spread[value] - np.array([shares.get(value, 0) for shares in theirs])
                    terms.append(_Term(f"{name} is {value}", f"{name} is {value}", apart))
                continue
            mean = own.mean[name]
            gaps = mean - self._means[name][others]
            apart = np.abs(gaps) / (np.abs(gaps) + spread + theirs + 1e-9 * abs(mean) + 1e-300)
            above, below = ((side * gaps > 0) & (apart >= STILL_APART) for side in (1, -1))
            level = (
                "high" if above.sum() > 2 * below.sum() else "low" if below.sum() > 2 * above.sum() else ""
            )
            apart *= above if level == "high" else below if level == "low" else 1
            near = f"{name} near {_rounded(mean, spread)}"
            terms.append(_Term(f"{level or 'medium'} {name}", near, apart))
        return terms


class _Term(NamedTuple):
    text: str
    exact: str
    apart: Array  # per other prototype: from 0, where the term fits it as well, to 1


def _names(terms: list[_Term]) -> list[str]:
    """Greedily, the terms that rule out the most prototypes. Figures follow, in case that name is taken."""
    chosen, left = list[_Term](), np.ones(len(terms[0].apart) if terms else 0, bool)
    terms = [term for term in terms if term.apart.max() >= STILL_APART]
    while terms and len(chosen) < MOST_TERMS:
        gains = [
            ((term.apart[left] >= APART).sum(), (term.apart[left] ** 2).sum(), term.apart.sum())
            for term in terms
        ]
        best = terms.pop(gains.index(max(gains)))
        # A second term is welcome if it is nearly as telling: "high temperature, low flow".
        is_telling = len(chosen) == 1 and (best.apart >= APART).mean() > 0.5
        if chosen and not max(gains)[0] and not is_telling:
            break
        chosen.append(best)
        left &= best.apart < APART
    if not chosen:
        return []
    return [", ".join(term.text for term in chosen), ", ".join(term.exact for term in chosen)]


def _rounded(mean: float, spread: float) -> str:
    """To the digit that the spread begins at."""
    if spread > 0:
        mean = round(mean, -int(np.floor(np.log10(spread))))
    return f"{mean + 0.0:.10g}"

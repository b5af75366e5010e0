"""Names for groups of texts: the shared phrase whose embedding lies nearest to theirs, as in KeyBERT."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from gmat.features.base import unit
from gmat.features.phrases import shared_phrases
from gmat.features.words import COMMON, count_words
from gmat.mixture.leaves import tally
from gmat.mixture.state import State
from gmat.records import Array

MOST_TEXTS, MOST_CHARACTERS = 300, 100_000  # that phrases are sought in, per group
CANDIDATES = 24  # that are embedded, per group
CENTRE_TEXTS = 16  # that are embedded, to place a group that is no prototype
RIVALRY = 0.25  # of a phrase's cosine to the nearest other prototype, that counts against it
POPULARITY = 0.03  # in cosine, per nat of the texts that have it
WORDINESS = 0.02  # in cosine, per word of grammar
BARENESS = 0.06  # in cosine, for a single word
LOYALTY = 0.07  # in cosine, by which the most popular phrase must beat the present name


class TextNames:
    def __init__(self, known: State) -> None:
        assert known.space.fixed.sentences is not None
        self._known, self._sentences = known, known.space.fixed.sentences
        self._ids = np.array(list(known.families))

    def of_prototype(self, prototype: int, texts: Sequence[str], present: Sequence[str] = ()) -> list[str]:
        """Phrases, best first. The `present` ones stay ahead unless they are clearly beaten."""
        centre = self._centres[self._ids == prototype][0]
        return self._ranked(texts, present, centre, prototype)

    def of_group(self, texts: Sequence[str]) -> list[str]:
        """For texts that are no prototype's."""
        few = list(texts[:: math.ceil(len(texts) / CENTRE_TEXTS)])
        return self._ranked(texts, (), unit(self._sentences.embed(few).mean(0)), None)

    def keywords(self, prototype: int) -> list[str]:
        """Where no phrase is at hand: its most central word, beside each that the nearest prototype lacks."""
        own = self._known.words.get(prototype, {})
        rarity = self._rarity(own, self._known.support(prototype), prototype)
        words = sorted(own, key=lambda word: (-own[word] * rarity[word], word))[:CANDIDATES]
        if len(words) < 2:
            return words
        centre, others = self._centres[self._ids == prototype][0], self._centres[self._ids != prototype]
        vectors = self._sentences.embed(words)
        central, rival = (vectors @ centre).argmax(), others[(others @ centre).argmax()] if len(others) else 0
        apart = vectors @ (centre - rival - RIVALRY * vectors[central])  # and so no mere synonym
        return [f"{words[central]}, {words[k]}" for k in np.argsort(-apart, kind="stable") if k != central]

    def _ranked(
        self, texts: Sequence[str], present: Sequence[str], centre: Array, prototype: int | None
    ) -> list[str]:
        texts = _some(texts)
        phrases, rarity = shared_phrases(texts), self._rarity(count_words(texts), len(texts), prototype)

        def promise(phrase: str) -> float:
            """A greeting or a disclaimer is frequent too, but in every prototype."""
            rare = [rarity.get(word, 1.0) for word in count_words([phrase])] or [1.0]
            return float(phrases[phrase] * len(rare) ** 1.5 * max(rare))

        promising = sorted(((promise(phrase), phrase) for phrase in phrases), reverse=True)[:CANDIDATES]
        counts = {phrase: phrases[phrase] for score, phrase in promising if score > 0}
        if not counts:
            return list(present)
        most = max(counts.values())
        bonus = {phrase: POPULARITY * math.log(count / most) for phrase, count in counts.items()}
        bonus |= dict.fromkeys(present, LOYALTY)
        bonus = {phrase: extra - _awkwardness(phrase) for phrase, extra in bonus.items()}
        vectors = self._sentences.embed(list(bonus))
        rivals = (vectors @ self._centres[self._ids != prototype].T).max(1, initial=0)
        scores = dict(zip(bonus, vectors @ centre - RIVALRY * rivals + list(bonus.values()), strict=True))
        return sorted(scores, key=lambda phrase: -scores[phrase])

    def _rarity(self, counts: Mapping[str, int], size: float, prototype: int | None) -> dict[str, float]:
        """Per word: 1 if no other prototype's texts have it, down to 0 if as many of theirs do."""
        known = self._known
        own = {} if prototype is None else known.words.get(prototype, {})
        others = max(1, self._support - (0 if prototype is None else known.support(prototype)))
        return {
            word: max(0, 1 - (self._everyones[word] - own.get(word, 0)) / others / (count / max(1, size)))
            for word, count in counts.items()
        }

    @cached_property
    def _everyones(self) -> Counter[str]:
        return Counter(tally(list(self._known.words.values())))

    @cached_property
    def _support(self) -> float:
        return sum(leaf.mass for leaf in self._known.leaves)

    @cached_property
    def _centres(self) -> Array:
        return unit(self._known.space.in_fixed(self._known.means)[:, : self._sentences.width])


def _awkwardness(phrase: str) -> float:
    words = phrase.split()
    return WORDINESS * sum(word in COMMON for word in words) + BARENESS * (len(words) == 1)


def _some(texts: Sequence[str]) -> list[str]:
    """An even sample, within the limits."""
    length = sum(map(len, texts))
    step = math.ceil(max(len(texts) / MOST_TEXTS, min(length / MOST_CHARACTERS, len(texts) / 10), 1))
    return [text[: MOST_CHARACTERS // 10] for text in texts[::step]]

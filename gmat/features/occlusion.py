"""Explains a text by its words: what leaving each out does to its vector."""

import re
from collections.abc import Callable
from itertools import compress, islice, pairwise

import numpy as np

from gmat.features.base import Comparison, unit
from gmat.features.words import COMMON, WORD, plain
from gmat.records import FINDINGS, Array, Features, Finding

Embed = Callable[[list[str]], Array]

MOST_WORDS = 24  # of a passage
MOST_PASSAGES = 200
LEAST_SCORE = 0.25

_SENTENCE = re.compile(r".+?(?:[.!?\u061f\u0964]\s|[\n\u3002\uff01\uff1f]|$)", re.DOTALL)


def explain(text: str, comparison: Comparison, embed: Embed) -> Features:
    """The words that keep it from its prototype, and those that choose that over the runner-up.

    Of a long text only two passages are tried: the strangest, and the one that points most to the prototype.
    """
    value, expected = comparison.value, unit(comparison.expected)
    towards = expected - (0 if comparison.rival is None else unit(comparison.rival))
    passages = _passages(text)
    vectors = embed(passages) if len(passages) > 1 else value[None]
    tried: dict[int, tuple[list[str], Array]] = {}

    def weighed(aim: Array, direction: Array) -> dict[str, float]:
        place = int((vectors @ aim).argmax())
        if place not in tried:
            passage, vector = passages[place], vectors[place]
            words = _content_words(passage, vector, embed)
            shifts = embed([_without(word, passage) for word in words]) - vector
            share = len(passage) / sum(map(len, passages))
            tried[place] = words, value - unit(value + share * shifts)
        words, added = tried[place]
        return dict(zip(words, (added @ direction / _spread(comparison)).tolist(), strict=True))

    deciding = weighed(towards, towards)
    deviating = weighed(value - expected, -expected)
    return _findings(
        {w: s for w, s in deviating.items() if s > deciding.get(w, 0)},
        {w: s for w, s in deciding.items() if s >= deviating.get(w, 0)},
    )


def explain_legacy(text: str, comparison: Comparison, embed: Embed) -> Features:
    """As release 0.1.0 did: the first words, all of them, and only against the prototype."""
    words = list(dict.fromkeys(WORD.findall(text)))[:MOST_WORDS]
    without = embed([_without(word, text) for word in words])
    gains = (comparison.value - without) @ unit(comparison.expected) / _spread(comparison)
    return _findings(*(dict(zip(words, (sign * gains).tolist(), strict=True)) for sign in (-1, 1)))


def _passages(text: str) -> list[str]:
    """The text itself if it is short. Otherwise its sentences, with long ones cut between words."""
    if next(islice(WORD.finditer(text), MOST_WORDS, None), None) is None:
        return [text]
    passages = []
    for sentence in _SENTENCE.findall(text):
        cuts = [0, *[word.start() for word in WORD.finditer(sentence)][MOST_WORDS::MOST_WORDS], None]
        passages += [sentence[start:end] for start, end in pairwise(cuts)]
    return [passage for passage in passages if WORD.search(passage)][:MOST_PASSAGES]


def _content_words(text: str, vector: Array, embed: Embed) -> list[str]:
    """Those that say something alone. In any language, a word of grammar embeds like an empty text."""
    words = ["", *dict.fromkeys(WORD.findall(text))]
    alone = embed(words)
    says = alone @ (vector - alone[0])
    kept = compress(words[1:], says[1:] > says.mean())
    return [word for word in kept if plain(word) not in COMMON]


def _without(word: str, text: str) -> str:
    return WORD.sub(lambda match: "" if match[0] == word else match[0], text)


def _findings(deviating: dict[str, float], deciding: dict[str, float]) -> Features:
    def strongest(scores: dict[str, float], verdict: str) -> list[Finding]:
        return [
            Finding(name=word, value=word, expected=None, score=score, text=f'"{word}" {verdict}')
            for score, word in sorted(zip(scores.values(), scores, strict=True), reverse=True)[:FINDINGS]
            if score > LEAST_SCORE
        ]

    return Features(
        deviating=strongest(deviating, "doesn't fit this prototype"),
        deciding=strongest(deciding, "points to this prototype"),
    )


def _spread(comparison: Comparison) -> float:
    """What turns a change in a cosine into a score."""
    return float(np.sqrt(np.mean(comparison.spread**2)))

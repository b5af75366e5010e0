"""The words that tell one prototype's texts from the others'."""

import math
from collections.abc import Mapping


def distinctive(counts: Mapping[int, Mapping[str, int]], prototype: int, n: int = 8) -> list[str]:
    """The words that add most to the KL divergence of a prototype's words from everyone's, best first."""
    own = counts.get(prototype) or {}
    size = sum(own.values())
    total = sum(sum(words.values()) for words in counts.values())

    def score(word: str) -> float:
        if size == total:
            return own[word]
        everywhere = sum(words.get(word, 0) for words in counts.values())
        return own[word] * math.log(own[word] / size * total / everywhere)

    scores = {word: score(word) for word in own if own[word] > 0}
    return sorted((word for word in scores if scores[word] > 0), key=lambda word: (-scores[word], word))[:n]

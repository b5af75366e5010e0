"""Each prototype's counts of words, from which its keywords are drawn."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import torch

from gmat.errors import BackboneError
from gmat.features.words import count_words
from gmat.learn.naming import with_names
from gmat.learn.rows import Rows, places
from gmat.mixture.leaves import moments, tally
from gmat.mixture.memory import Memory
from gmat.mixture.state import State

KEPT_WORDS = 300  # per prototype


def with_words(known: State, rows: Rows, only: set[int] | None = None) -> State:
    """Count the texts' words under their prototypes, or `only` these prototypes' anew. Then name them."""
    if not known.space.fixed.sentences or not len(rows):
        return known
    homes = places(known.attention.place(rows.x).prototype.cpu().numpy())
    texts = {owner: list(rows.text[at]) for owner, at in homes.items()}
    words = dict(known.words)
    for owner in texts if only is None else only & texts.keys():
        counts = tally([words.get(owner, {}) if only is None else {}, count_words(texts[owner])])
        words[owner] = {word: int(n) for word, n in Counter(counts).most_common(KEPT_WORDS)}
    return with_names(replace(known, words=words), texts)


def shared_out(known: State, words: Mapping[str, int], children: Sequence[int]) -> dict[int, dict[str, int]]:
    """A split prototype's words, for want of its texts: each goes to the child that it leans towards."""
    shares: dict[int, dict[str, int]] = {child: {} for child in children}
    sentences = known.space.fixed.sentences
    if not words or not sentences:
        return shares
    try:
        vectors = sentences.embed(list(words))
    except BackboneError:  # a split on replay needs none otherwise
        return {child: dict(words) for child in children}
    centres = torch.stack([moments(known.families[child])[0] for child in children])
    means = known.space.in_fixed(centres.cpu().numpy())[:, : sentences.width]
    leaning = (vectors - vectors.mean(0)) @ (means - means.mean(0)).T
    for word, child in zip(words, leaning.argmax(1).tolist(), strict=True):
        shares[children[child]][word] = words[word]
    return shares


def with_moved_words(known: State, before: Memory, after: Memory) -> State:
    """The words of remembered texts follow them to their new prototypes."""
    moved = before.owner != after.owner
    if not known.space.fixed.sentences or not moved.any():
        return known
    words = {prototype: Counter(counts) for prototype, counts in known.words.items()}
    for prototype, at in places(before.owner[moved]).items():
        words[prototype] = words.get(prototype, Counter()) - count_words(before.text[moved][at])
    for prototype, at in places(after.owner[moved]).items():
        words[prototype] = words.get(prototype, Counter()) + count_words(after.text[moved][at])
    return replace(known, words={p: dict(counts.most_common(KEPT_WORDS)) for p, counts in words.items()})

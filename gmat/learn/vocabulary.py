"""Each prototype's counts of words, from which its keywords are drawn."""

from collections import Counter
from dataclasses import replace

from gmat.features.words import count_words
from gmat.learn.naming import with_names
from gmat.learn.rows import Rows, places
from gmat.mixture.leaves import tally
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

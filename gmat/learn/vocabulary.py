"""Each prototype's counts of words, from which its keywords are drawn."""

from collections import Counter
from dataclasses import replace

from gmat.features.words import count_words
from gmat.inputs.batch import Batch
from gmat.learn.rows import Rows
from gmat.mixture.leaves import tally
from gmat.mixture.state import State

KEPT_WORDS = 300  # per prototype


def with_words(known: State, batch: Batch, rows: Rows, only: set[int] | None = None) -> State:
    """Count the texts' words under their prototypes, or count `only` these prototypes' words anew."""
    if batch.spec.kind != "text" or not len(rows):
        return known
    texts: dict[int, list[str]] = {}
    owners = iter(known.attention.place(rows.x).prototype.tolist())
    for chunk in batch:
        for text, owner in zip(chunk.data, owners, strict=False):
            texts.setdefault(owner, []).append(text)
    words = dict(known.words)
    for owner in texts if only is None else only & texts.keys():
        counts = tally([words.get(owner, {}) if only is None else {}, count_words(texts[owner])])
        words[owner] = {word: int(n) for word, n in Counter(counts).most_common(KEPT_WORDS)}
    return replace(known, words=words)

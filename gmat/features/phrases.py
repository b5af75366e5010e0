"""The phrases that several texts share, which are all that a name may be made of."""

import re
from collections import Counter
from collections.abc import Iterable

from gmat.features.words import COMMON, LONGEST, UNSPACED, WORD, plain

MOST_WORDS = 5
LEAST_TEXTS = 3  # that differ in their words. A phrase in fewer would quote a sample
FRAGMENT = 0.75  # of a phrase's texts: if as many go on with one more word, the phrase is only its fragment

_UNIT = re.compile(rf"[{UNSPACED}]|{WORD.pattern}")  # a word, or one character of a script without spaces
_JOINS = ("", " ", "-")
_NEGATION = re.compile(r"not?|never|cannot|.+n't")

Words = tuple[str, ...]


def shared_phrases(texts: Iterable[str]) -> dict[str, int]:
    """Each phrase, and how many texts have it. None is the whole of a text, or has grammar at an end."""
    distinct = {tuple(_UNIT.findall(text)): text for text in map(plain, texts)}
    counts, spellings = Counter[Words](), dict[Words, str]()
    for text in distinct.values():
        found = _runs(text)
        counts.update(found.keys())
        spellings.update(found)
    shared = {words: count for words, count in counts.items() if count >= LEAST_TEXTS}
    fragments = {
        part
        for words, count in shared.items()
        for extra, part in ((words[0], words[1:]), (words[-1], words[:-1]))
        if part and extra not in COMMON and count >= FRAGMENT * shared.get(part, 0)
    }
    return {
        spellings[words]: count
        for words, count in shared.items()
        if len(words) <= MOST_WORDS
        and COMMON.isdisjoint((words[0], words[-1]))
        and words not in distinct
        and words not in fragments
    }


def _runs(text: str) -> dict[Words, str]:
    """Words that follow each other, with no punctuation, number or address between, as they are written."""
    found, run = {}, list[re.Match[str]]()
    for unit in _UNIT.finditer(text):
        if len(unit[0]) > LONGEST:
            continue
        joined = run and text[run[-1].end() : unit.start()] in _JOINS
        run = [*run[-MOST_WORDS - 1 :], unit] if joined else [unit]
        words = tuple(each[0] for each in run)
        for place in range(max(0, len(run) - MOST_WORDS - 1), len(run)):
            if not (place and _NEGATION.fullmatch(words[place - 1])):  # or it would say the opposite
                found[words[place:]] = text[run[place].start() : unit.end()]
    return found

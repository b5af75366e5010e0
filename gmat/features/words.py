"""A text's words, for keywords and explanations."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

LONGEST = 30  # characters: anything longer is an address or a key
# Runs of letters, with their accents and vowel signs. Scripts without spaces give pairs of characters.
UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_LETTER = rf"(?:[^\W\d_{UNSPACED}]|[\u0300-\u036f\u0900-\u0963\u0981-\u0e4e])"
WORD = re.compile(rf"[{UNSPACED}]{{2}}|(?<![\w@]){_LETTER}+(?:['\u2019]{_LETTER}+)?(?![\w@])")
COMMON = frozenset(
    """a about am an and any are as at be been but by can could did do does for from get had has have how i
    i'd i'm i've if in is it it's its just me my of on or please so some that the their there this to was we
    were what when where which who why will with would you your""".split()  # noqa: SIM905
)


def plain(text: str) -> str:
    """In lower case, with one spelling of each accent and apostrophe."""
    return unicodedata.normalize("NFC", text).lower().replace("\u2019", "'")


def count_words(texts: Iterable[str]) -> Counter[str]:
    """In how many of the texts each word occurs. Words with digits, often private, don't count."""
    counts: Counter[str] = Counter()
    for text in texts:
        words = WORD.findall(plain(text))
        counts.update(word for word in dict.fromkeys(words) if len(word) <= LONGEST and word not in COMMON)
    return counts

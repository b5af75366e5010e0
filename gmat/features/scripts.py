"""Whether a sentence model can read a text, judged by its vocabulary."""

import unicodedata
from collections import Counter
from functools import cache
from typing import Any

from gmat.features.words import WORD

SCRIPT_ENTRIES = 500  # that a vocabulary needs in a script. English ones have up to 250 of another's letters
UNREAD = 0.6  # of a text's letters
LEAST_UNKNOWN = 4  # words, to suggest another language: a few could be names or jargon


class Vocabulary:
    def __init__(self, tokenizer: Any) -> None:
        entries = tokenizer.batch_decode([[number] for number in range(len(tokenizer))])
        entries = {entry.strip().lower() for entry in entries}
        letters = {entry.removeprefix("##") for entry in entries}
        sizes = Counter(_script(entry[0]) for entry in letters if entry[:1].isalpha())
        largest = max(sizes.values(), default=0)
        self.scripts = {script for script, size in sizes.items() if size >= min(SCRIPT_ENTRIES, largest)}
        self.is_multilingual = len(self.scripts) > 2
        # A vocabulary made for one language holds its common words whole. One for many has no room to.
        self._words = entries if len(self.scripts) == 1 and largest >= SCRIPT_ENTRIES else None

    def can_read(self, text: str) -> bool:
        """False if most of it is in a script that the model lacks, or in another language than its own."""
        if not text.isascii():
            scripts = [_script(letter) for letter in text if letter.isalpha()]
            if sum(script not in self.scripts for script in scripts) > UNREAD * len(scripts):
                return False
        if self._words is None:
            return True
        words = set(WORD.findall(text.lower().replace("\u2019", " ").replace("'", " ")))
        unknown = [len(word) for word in words - self._words if _script(word[0]) != "CJK"]
        return len(unknown) < LEAST_UNKNOWN or sum(unknown) <= UNREAD * sum(map(len, words))


@cache
def _script(letter: str) -> str:
    """The first word of its name in Unicode. Japanese mixes kana with Chinese characters, so they are one."""
    script = unicodedata.name(unicodedata.normalize("NFKC", letter)[0], "").partition(" ")[0]
    return "CJK" if script.startswith(("HIRAGANA", "KATAKANA")) else script

from gmat.features.words import count_words
from gmat.inference.keywords import distinctive


def test_a_word_counts_once_per_text_and_private_tokens_never():
    counts = count_words(["My card, my CARD won\u2019t work", "card 4929x1234 for jo@mail", "carte volée"])
    assert counts == {"card": 2, "won't": 1, "work": 1, "carte": 1, "volée": 1}


def test_distinctive_words_are_those_that_the_others_lack():
    counts = {1: {"card": 50, "lost": 30, "stolen": 10}, 2: {"card": 60, "fee": 30}, 3: {}}
    assert distinctive(counts, 1) == ["lost", "stolen"]
    assert distinctive(counts, 2, n=1) == ["fee"]
    assert distinctive(counts, 3) == distinctive(counts, 4) == []
    assert distinctive({1: counts[1]}, 1) == ["card", "lost", "stolen"]

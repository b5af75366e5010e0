"""Text, on BANKING77's test tickets: long texts, false warnings, explanations and suggested names."""

import argparse
from collections import Counter
from unittest.mock import patch

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_mutual_info_score

from benchmarks import datasets
from benchmarks.table import show
from gmat import GMAT, constants
from gmat.features import occlusion
from gmat.features.words import COMMON, count_words, plain

NOTICE = "This message is meant only for the named reader. If it reached you by mistake, delete it. "
FIRST, BATCH = 1000, 200  # tickets of the stream


def long_texts(tickets: pd.DataFrame, pieces: int, seed: int) -> dict[str, float]:
    """Five intents, each ticket after a notice of 294 tokens."""
    intents = np.random.default_rng(seed).choice(tickets.category.unique(), 5, replace=False)
    some = tickets[tickets.category.isin(intents)]
    texts = [NOTICE * 14 + text if pieces else text for text in some.text]
    with patch.object(
        constants, "DEFAULTS", constants.DEFAULTS.model_copy(update={"piece_limit": pieces or 1})
    ):
        return {"AMI": adjusted_mutual_info_score(some.category, GMAT(seed=seed).fit_predict(texts))}


def stream(tickets: pd.DataFrame, seed: int) -> dict[str, float]:
    """All the tickets, unlabelled, in batches. Then the names and explanations of the model that results."""
    tickets = tickets.sample(frac=1, random_state=seed)
    texts = tickets.text.tolist()
    model, kept = GMAT(seed=seed).fit(texts[:FIRST]), []
    for start in range(FIRST, len(texts), BATCH):
        before = _names(model)
        after = _names(model.partial_fit(texts[start : start + BATCH]))
        kept += [after[prototype] == name for prototype, name in before.items()]
    found, apt = model.assign(texts), []
    for prototype, name in _names(model).items():
        intent = Counter(tickets.category[found.prototype == prototype]).most_common(1)
        apt.append(bool(intent and _stems(name) & _stems(intent[0][0])))
    with patch.object(occlusion, "COMMON", frozenset()):  # as in a language that has no list
        explained = model.explain(texts[:100])
    blamed = [each.name for one in explained for each in one.features.deviating + one.features.deciding]
    return {
        "prototypes": len(apt),
        "names kept by an update": float(np.mean(kept)),
        "names with a word of the intent": float(np.mean(apt)),
        "grammar among the words blamed": float(np.mean([plain(word) in COMMON for word in blamed])),
        "marked unreadable": sum(mark.type == "unreadable" for marks in found.marks for mark in marks),
    }


def _names(model: GMAT) -> dict[int, str]:
    return {prototype.id: prototype.suggested_name or "" for prototype in model.prototypes}


def _stems(phrase: str) -> set[str]:
    return {word[:4] for word in count_words([phrase.replace("_", " ")])}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    datasets.add_data_option(parser)
    parser.add_argument("--seeds", type=int, default=3)
    given = parser.parse_args()
    tickets, seeds = pd.read_csv(datasets.fetch(given.data, "banking77/test.csv")), range(given.seeds)
    for method, pieces in {"without the notice": 0, "the first piece only": 1, "in pieces": 8}.items():
        show("long texts", method, (long_texts(tickets, pieces, seed) for seed in seeds))
    show("stream", "gmat", (stream(tickets, seed) for seed in seeds))


if __name__ == "__main__":
    main()

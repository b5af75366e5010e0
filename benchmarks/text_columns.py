"""Text among a table's columns: BANKING77's training tickets, beside made-up fields."""

import argparse
from collections.abc import Callable
from unittest.mock import patch

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_mutual_info_score

from benchmarks import datasets
from benchmarks.table import show
from gmat import GMAT
from gmat.features.text import TextSpace
from gmat.inputs import Column, InputSpec
from gmat.records import Array

TUNING = np.random.default_rng(0).choice(77, 30, replace=False)  # the intents that the weights were chosen on
LABELLED = 20  # tickets of each intent

Fields = Callable[[Array, np.random.Generator], dict[str, Array]]


def irrelevant(count: int) -> Fields:
    def fields(intent: Array, rng: np.random.Generator) -> dict[str, Array]:
        sorts = (
            lambda: rng.choice(["web", "app", "phone", "mail"], len(intent)),
            lambda: rng.lognormal(3, 1, len(intent)).round(2),
            lambda: rng.choice(["gold", "basic"], len(intent)),
            lambda: np.char.add("agent", rng.integers(30, size=len(intent)).astype(str)),
        )
        return {f"field{k}": sorts[k % len(sorts)]() for k in range(count)}

    return fields


def relevant(intent: Array, rng: np.random.Generator) -> dict[str, Array]:
    """A product that is the intent's own in 85% of tickets, an amount that follows it, and one at random."""
    product = np.where(rng.random(len(intent)) < 0.85, intent % 6, rng.integers(6, size=len(intent)))
    amount = np.exp(3 + 0.85 * rng.normal(size=77)[intent] + 0.5 * rng.normal(size=len(intent))).round(2)
    return irrelevant(1)(intent, rng) | {"field1": amount, "product": np.char.add("p", product.astype(str))}


FIELDS = {"none": irrelevant(0), "3 irrelevant": irrelevant(3), "12 irrelevant": irrelevant(12)}
FIELDS["2 relevant and 1 not"] = relevant


def measure(tickets: pd.DataFrame, fields: Fields, seed: int) -> dict[str, float]:
    """Two thirds of the tickets are learned, and the rest scored."""
    rng = np.random.default_rng(seed)
    tickets = tickets.sample(frac=1, random_state=seed)
    intent = tickets["intent"].to_numpy()
    table = pd.DataFrame({"text": tickets["text"].to_numpy()} | fields(intent, rng))
    learned = np.arange(len(table)) < 2 * len(table) / 3
    few = learned & (tickets.groupby("intent").cumcount().to_numpy() < LABELLED)

    def model() -> GMAT:
        return GMAT(input=InputSpec(kind="table", columns=(Column(name="text", type="text"),)), seed=seed)

    def accuracy(labels: Array) -> float:
        return float(
            (model().fit(table[few], labels[few]).predict(table[~learned]) == labels[~learned]).mean()
        )

    unlabelled, later = model().fit(table[learned]), table[~learned]
    found = unlabelled.assign(later)
    figures = {
        "accuracy": accuracy(intent.astype(str)),
        "AMI": adjusted_mutual_info_score(intent[~learned], found.prototype),
        "kinds": len(unlabelled.prototypes),
        "flagged": found.is_novel.mean(),
    }
    for name, change in {"new category": ("field0", "fax"), "wild amount": ("field1", 1e6)}.items():
        if change[0] in table:
            odd = unlabelled.assign(later.assign(**dict([change])))
            figures[f"{name} flagged"] = odd.is_novel.mean()
            figures[f"{name} keeps its kind"] = (odd.prototype == found.prototype).mean()
    if "field2" in table:  # half of the intents go to another team for a gold customer
        figures["accuracy by text and field"] = accuracy(
            (intent + 100 * (intent % 2) * (table["field2"] == "gold").to_numpy()).astype(str)
        )
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    datasets.add_data_option(parser)
    parser.add_argument("--intents", type=int, nargs="+", default=[5, 30])
    parser.add_argument("--fields", nargs="+", choices=FIELDS, default=list(FIELDS))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--validation", action="store_true", help="for tuning: other intents")
    given = parser.parse_args()
    split = datasets.banking(given.data)
    tickets = pd.read_csv(datasets.fetch(given.data, "banking77/train.csv")).assign(intent=split.y_train)
    vectors = dict(zip(tickets["text"], split.x_train, strict=True))
    pool = TUNING if given.validation else np.setdiff1d(np.arange(77), TUNING)

    def some(count: int, seed: int) -> pd.DataFrame:
        return tickets[tickets["intent"].isin(np.random.default_rng(seed).choice(pool, count, replace=False))]

    embed = TextSpace.embed

    def once(space: TextSpace, texts: list[str]) -> Array:
        """The tickets were embedded ahead of all the fits, but not the phrases that may name a prototype."""
        if new := [text for text in texts if text not in vectors]:
            vectors.update(zip(new, embed(space, new), strict=True))
        return np.array([vectors[text] for text in texts])

    with patch.object(TextSpace, "embed", once):
        for count in given.intents:
            for name in given.fields:
                runs = (measure(some(count, seed), FIELDS[name], seed) for seed in range(given.seeds))
                show(f"{count} intents", name, runs)


if __name__ == "__main__":
    main()

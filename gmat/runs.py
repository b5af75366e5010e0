"""Whole runs of the default recipe, from a batch to new knowledge and its report."""

from collections import Counter
from dataclasses import replace
from typing import Any

from gmat import learning, regrouping, retention
from gmat.batch import Batch
from gmat.discovery import SMALLEST, nmi
from gmat.knowledge import Knowledge
from gmat.leaves import tally
from gmat.plans import Learned
from gmat.rows import Rows, gather
from gmat.run import Run
from gmat.spaces import Space, fit_space
from gmat.tree import Tree
from gmat.words import count_words

KEPT_WORDS = 300  # per prototype

Facts = dict[str, Any]  # fields of a `Report`


def read(batch: Batch, space: Space, run: Run) -> Rows:
    with run.part(0, 0.5 if batch.spec.backbone else 0.1, "reading samples"):
        return gather(batch, batch.count, space, run)


def extended(space: Space, batch: Batch) -> Space:
    for chunk in batch if batch.spec.kind == "table" else ():
        space = space.extended(chunk)
    return space


def warn_if_scant(rows: Rows, run: Run) -> None:
    if len(rows) < 2 * SMALLEST:
        run.warnings.append(
            f"Too little data to tell kinds apart: {len(rows)} of at least {2 * SMALLEST} samples."
        )
    elif (rows.x[run.subset(len(rows), 1000)] == rows.x[0]).all():
        run.warnings.append("Too little variety to tell kinds apart: the samples are all the same.")


def _learn(known: Knowledge, batch: Batch, rows: Rows, run: Run) -> Learned:
    with run.part(0.5 if batch.spec.backbone else 0.1, 0.95):
        learned = learning.learn(known, rows, run)
    if learned.outliers > len(rows) / 100:
        run.warnings.append(
            f"{learned.outliers} strange samples belong to no kind and were left unlearned. If they are a "
            f"new kind, send at least {SMALLEST} of it in one update, or label them."
        )
    return learned


def with_words(known: Knowledge, batch: Batch, rows: Rows, only: set[int] | None = None) -> Knowledge:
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


def train(batch: Batch, next_id: int, run: Run) -> tuple[Knowledge, Facts]:
    space = extended(fit_space(batch.spec, batch.sample(run.settings.seed)), batch)
    rows = read(batch, space, run)
    warn_if_scant(rows, run)
    learned = _learn(Knowledge(space=space, tree=Tree(next_id)), batch, rows, run)
    after = with_words(learned.knowledge, batch, rows)
    facts: Facts = {"outliers": learned.outliers}
    if rows.names:
        sample = rows[run.subset(len(rows), 5000)]
        facts["nmi"] = nmi(sample, after.attention.place(sample.x).prototype)
    return after, facts


def update(known: Knowledge, batch: Batch, run: Run) -> tuple[Knowledge, Facts]:
    known = known.moved(run.device, extended(known.space, batch))
    rows = read(batch, known.space, run)
    learned = _learn(known, batch, rows, run)
    after = with_words(learned.knowledge, batch, rows)
    with run.part(0.95, 1, "checking for forgetting"):
        kept = retention.retention(known, after, learned.held_out, run)
        reason = retention.contradiction(known, rows, run)
    return after, {"outliers": learned.outliers, **retention.facts(known, kept, run, reason)}


def grow(
    known: Knowledge, batch: Batch, only: int | None, max_splits: int | None, run: Run
) -> tuple[Knowledge, Facts]:
    known = known.moved(run.device)
    rows = read(batch, known.space, run)
    with run.part(0.5 if batch.spec.backbone else 0.1, 1, "splitting prototypes"):
        after = regrouping.grow(known, rows, only, max_splits, run)
    facts = {"nmi": nmi(rows, after.attention.place(rows.x).prototype)} if rows.names else {}
    return with_words(after, batch, rows, after.families.keys() - known.families.keys()), facts

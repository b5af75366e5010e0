"""From stored samples to queries, by way of the strategy that was named."""

import zlib
from collections.abc import Collection
from numbers import Integral
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gmat.active import coverage, disagreement, error, uncertainty
from gmat.active.auto import auto
from gmat.active.interface import Acquire, Pick, Situation
from gmat.active.synthesis import synthesis
from gmat.constants import DEFAULTS
from gmat.errors import InputError
from gmat.features import fit_space
from gmat.inputs.batch import Batch
from gmat.learn import default
from gmat.learn.spreading.belief import believe
from gmat.learn.spreading.pool import Index, chosen, read, thinned, thinned_by_label
from gmat.learn.spreading.survey import Survey, lay_out
from gmat.mixture.state import State
from gmat.records import MAX_BUDGET, Query, Strategy
from gmat.run import Run

CANDIDATES = 10_000  # drawn anew for each query, so that a larger pool costs only the reading
ANSWERED = 4000  # the most rows that are looked at of the labelled, the irrelevant and the excluded, each
COLD_ROWS = 3000  # an untrained model finds makeshift prototypes on this many

# These compare labels, so they need two.
_COMPARING: dict[Strategy, Acquire] = {
    "least_confidence": uncertainty.least_confidence,
    "entropy": uncertainty.entropy,
    "margin": uncertainty.margin,
    "information_density": uncertainty.information_density,
    "committee": disagreement.committee,
    "bald": disagreement.bald,
    "svm_margin": error.svm_margin,
    "expected_error": error.expected_error,
    "badge": error.badge,
    "synthesis": synthesis,
}
STRATEGIES: dict[Strategy, Acquire] = {
    "auto": auto,
    "random": coverage.random,
    **_COMPARING,
    "core_set": coverage.core_set,
    "typical": coverage.typical,
    "discriminator": coverage.discriminator,
    "novelty": coverage.novelty,
}


def query(
    known: State | None,
    batch: Batch,
    budget: int,
    strategy: Strategy,
    exclude: Collection[str],
    irrelevant: Collection[str],
    run: Run,
) -> list[Query]:
    if strategy not in STRATEGIES:
        raise InputError(
            f"There is no strategy {strategy!r}. Choose one of: {', '.join(STRATEGIES)}.",
            code="unknown_strategy",
        )
    if not isinstance(budget, Integral) or not 1 <= int(budget) <= MAX_BUDGET:
        raise InputError(f"The budget is {budget!r}; it must be a whole number from 1 to {MAX_BUDGET}.")
    if not batch.count:
        return []
    with run.part(0, 0.3, "reading samples"):
        index = Index.of(batch)
        labelled = index.labelled
        off = index.among(irrelevant) & ~labelled
        aside = index.among(exclude) & ~labelled & ~off
        free = ~(labelled | off | aside)
        # Each round draws other candidates, and the same round the same.
        run.generator.manual_seed(run.settings.seed + zlib.crc32(free.numpy().tobytes()))
        weight = thinned(free, CANDIDATES, run) + thinned_by_label(index, ANSWERED, run)
        weight += thinned(off, ANSWERED, run) + thinned(aside, ANSWERED, run)
        space = known.space if known else fit_space(batch.spec, DEFAULTS, batch.sample(run.settings.seed))
        pool, ids = read(batch, index, weight, space, run, previous={}, irrelevant=off)
    if known is None:
        with run.part(0.3, 0.6):
            rows = pool.rows.unlabelled(pool.rows.x[run.subset(len(ids), COLD_ROWS)])
            known = default.fit(State(space=space), rows, run).state
    with run.part(0.3, 0.8):
        surveyed = lay_out(known, pool, run, replay=False)
    with run.part(0.8, 1, "choosing samples"):
        case = Situation(
            belief=believe(surveyed, run), unanswered=_distinct(surveyed, free[weight > 0]), run=run
        )
        picks = _pick(case, strategy, int(budget))
    stored = _stored(batch, (weight > 0).nonzero()[:, 0], picks)
    return [
        Query(sample_id=ids[pick.row], sample=stored[pick.row], score=pick.score, reason=pick.reason)
        if isinstance(pick.row, int)
        else Query(
            sample_id=None,
            sample=_decoded(known, pick.row),
            score=pick.score,
            reason=pick.reason,
            generated=True,
        )
        for pick in picks
    ]


def _distinct(surveyed: Survey, free: Tensor) -> Tensor:
    """The free rows, without copies of each other or of a row that is answered or excluded."""
    x, first = surveyed.x.numpy(), dict[bytes, int]()
    for row in free.byte().argsort(stable=True).tolist():
        first.setdefault(x[row].tobytes(), row)
    rows = torch.tensor(list(first.values()))
    return rows[free[rows]]


def _pick(case: Situation, strategy: Strategy, budget: int) -> list[Pick]:
    acquire = auto if strategy in _COMPARING and len(case.belief.classes) < 2 else STRATEGIES[strategy]
    if acquire is synthesis:
        return synthesis(case, budget)
    picks = acquire(case, budget) if len(case.candidates) else []
    left = case.unanswered[~torch.isin(case.unanswered, torch.tensor([pick.row for pick in picks]))]
    left = left[case.survey.latent.reach[left].argsort(stable=True)[: budget - len(picks)]]
    reason = "It may be an outlier or not relevant, but no better sample is left."
    return picks + [Pick(row, 0.0, reason) for row in left.tolist()]


def _stored(batch: Batch, numbers: Tensor, picks: list[Pick]) -> dict[int, Any]:
    """The picked rows as the API shows samples. `numbers` says where each row of the pool is in the batch."""
    rows = sorted(pick.row for pick in picks if isinstance(pick.row, int))
    mask = torch.zeros(batch.count, dtype=torch.bool).index_fill_(0, numbers[rows], True)
    shown = (chunk.to_json(k) for chunk in chosen(batch, mask) for k in range(len(chunk)))
    return dict(zip(rows, shown, strict=False))


def _decoded(known: State, features: Tensor) -> Any:
    sample = known.space.decode(features[None].numpy())[0]
    return sample.tolist() if isinstance(sample, np.ndarray) else sample

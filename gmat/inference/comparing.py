"""What each feature of a sample was expected to be, given its other features."""

from collections.abc import Iterator

import numpy as np

from gmat.features import Comparison, Space
from gmat.inference.blocks import pieces
from gmat.inference.gaps import Gaps, posterior
from gmat.inference.scoring import Scorer
from gmat.learn.rows import places
from gmat.records import Array

MOST_FAULTS = 8
MOST_LEAVES = 64  # in format 1, a faulty row is also tried against this many of the largest leaves
LEAST = 1e-12  # of a feature's noise, that its slack can be
CACHED_NUMBERS = 2**18  # in each array of the rows and leaves that are compared together


class _Fit:
    """Rows as some leaves' axes account for them. Its arrays are leaves x rows x features."""

    def __init__(self, scorer: Scorer, leaves: Array, x: Array) -> None:
        self.leaves, self.gaps, self.mean = leaves, Gaps(x), scorer.mean[leaves, None]
        self.factors, noise = scorer.factors[leaves].astype(float), scorer.noise[leaves].astype(float)
        self.noise, self.missing = noise[:, None], self.gaps.missing
        gap = np.subtract(x, self.mean, dtype=float)
        np.copyto(gap, 0, where=self.missing)
        along, self.root = posterior(self.factors, noise, gap, self.gaps)
        self.residual = gap - along @ self.factors
        gap *= self.residual
        self.parts = np.divide(gap, self.noise, out=gap)  # of the squared distance

    def filled(self, x: Array, leaf: Array | int) -> Array:
        """Some of the rows, with a leaf's mean in their gaps: what the residuals are taken from."""
        return np.where(np.isnan(x), self.mean[leaf, 0], x) if self.missing.any() else x

    def slack(self) -> Array:
        """The noise, less the variance of the axes' account."""
        unsure = np.empty((*self.root.shape[:2], self.factors.shape[2]))
        for patterns in pieces(unsure.shape[1], CACHED_NUMBERS // max(self.factors.size, 1)):
            loadings = self.root[:, patterns] @ self.factors[:, None]
            unsure[:, patterns] = np.einsum("lprd,lprd->lpd", loadings, loadings)
        slack: Array = self.noise - unsure
        return slack.take(self.gaps.pattern, 1)


def _given_the_others(
    value: Array, residual: Array, slack: Array, noise: Array, missing: Array
) -> tuple[Array, Array]:
    """Each feature's mean and variance."""
    gain = noise / np.maximum(slack, LEAST * noise)
    variance, at = gain * noise, np.divmod(np.flatnonzero(missing), slack.shape[1])
    gain[at], variance[at] = 1, 2 * np.broadcast_to(noise, slack.shape)[at] - slack[at]
    return value - gain * residual, variance


def _given_the_sound(scorer: Scorer, fit: _Fit, x: Array) -> tuple[Array, Array]:
    """Rows x features: each one's mean and variance given only the features that aren't at fault.

    One faulty field would otherwise choose the leaf, and make every field that it correlates with look wrong.
    So the feature whose absence best explains the row, under any of the leaves, is set aside until the rest
    agree. Each such step changes the fit by rank one, in place.
    """
    expected, variance, rows = np.empty(x.shape), np.empty(x.shape), np.arange(len(x))
    residual, slack, missing, scratch = (
        fit.residual,
        fit.slack(),
        fit.missing.copy(),
        np.empty_like(fit.parts),
    )
    covariance = (fit.root.mT @ fit.root).take(fit.gaps.pattern, 1)
    cost, unseen = fit.parts.sum(2) - 2 * scorer.bias[fit.leaves, None], np.flatnonzero(missing)
    for faults in range(MOST_FAULTS + 1):
        off, at = scratch[:, : len(rows)], np.arange(len(rows))
        with np.errstate(divide="ignore", invalid="ignore"):  # a missing feature's slack may be anything
            np.divide(np.square(residual, out=off), slack, out=off)
        off[:, *np.divmod(unseen, x.shape[1])] = 0
        worst = off.argmax(2)
        furthest, best = np.take_along_axis(off, worst[..., None], 2)[..., 0], cost.argmin(0)
        fault = worst[(cost - furthest).argmin(0), at]
        cost -= off[:, at, fault]
        done = (furthest[best, at] < scorer.constants.faulty**2) | (faults == MOST_FAULTS)
        if done.any():
            leaf, own = best[done], rows[done]
            ended = residual[leaf, at[done]], slack[leaf, at[done]], fit.noise[leaf, 0], missing[done]
            expected[own], variance[own] = _given_the_others(fit.filled(x[own], leaf), *ended)
            if done.all():
                break
            residual, slack, covariance, cost = (
                a.compress(~done, 1) for a in (residual, slack, covariance, cost)
            )
            rows, fault, missing = rows[~done], fault[~done], missing[~done]
            at, unseen = np.arange(len(rows)), np.flatnonzero(missing)
        scale = ~missing[at, fault] / np.sqrt(np.maximum(slack[:, at, fault], LEAST * fit.noise[:, 0, fault]))
        step = (covariance @ fit.factors[:, :, fault].mT[..., None])[..., 0] * scale[..., None]
        covariance += np.einsum("lnr,lns->lnrs", step, step)
        change, moved = scratch[:, : len(rows)], (residual[:, at, fault] * scale)[..., None]
        residual += np.matmul(step * moved, fit.factors, out=change)
        slack -= np.square(np.matmul(step, fit.factors, out=change), out=change)
        missing[at, fault], unseen = True, np.append(unseen, at * x.shape[1] + fault)
    return expected, variance


def compare(scorer: Scorer, space: Space, x: Array, weights: Array, *, shared_noise: bool) -> Comparison:
    """Rows beside the heaviest leaf of their prototype, and that of the runner-up."""
    own, rival = _heaviest(scorer, weights)
    expected, variance, evidence = np.empty(x.shape), np.empty(x.shape), np.zeros(x.shape)
    rivals = None if rival is None or space.sentences is None else np.empty(x.shape)
    faulty = np.zeros(len(x), bool)
    for rows, fit in _fits(scorer, own, x):
        if rival is not None:
            evidence[rows] = fit.parts[0] / -2
        if (
            not shared_noise
            and scorer.constants.wild
            and (scorer.owner == scorer.owner[fit.leaves]).sum() == 1
        ):
            expected[rows], variance[rows] = _given_the_sound(scorer, fit, x[rows])  # the only suspect
        else:
            expected[rows], variance[rows] = mean, squared = _alone(fit, x[rows])
            faulty[rows] = (np.square(x[rows] - mean) > scorer.constants.faulty**2 * squared).any(1)
    for rows, fit in () if rival is None else _fits(scorer, rival, x):
        evidence[rows] += fit.parts[0] / 2
        if rivals is not None:
            rivals[rows] = _alone(fit, x[rows])[0]
    if shared_noise:
        share = np.full(x.shape[1], scorer.constants.explained_noise)
        share[space.fields] = 1
        variance = scorer.rest[own] + share * variance
    else:
        for leaves, alike in _suspects(scorer, own[faulty], (own if rival is None else rival)[faulty]):
            for piece in _together(scorer, len(alike), len(leaves)):
                rows = np.flatnonzero(faulty)[alike[piece]]
                fit = _Fit(scorer, leaves, x[rows])
                expected[rows], variance[rows] = _given_the_sound(scorer, fit, x[rows])
    spread = np.sqrt(variance, out=variance)
    return Comparison(value=x, expected=expected, spread=spread, evidence=evidence, rival=rivals)


def _heaviest(scorer: Scorer, weights: Array) -> tuple[Array, Array | None]:
    """Each row's heaviest leaf of its prototype, and of the runner-up if there is one."""

    def of(column: Array) -> Array:
        leaf: Array = np.where(scorer.owner == scorer.ids[column, None], weights, -1).argmax(1)
        return leaf

    summed = scorer.per_prototype(weights).copy()
    first = summed.argmax(1)
    summed[np.arange(len(summed)), first] = -1
    return of(first), of(summed.argmax(1)) if len(scorer.ids) > 1 else None


def _fits(scorer: Scorer, leaf: Array, x: Array) -> Iterator[tuple[Array, _Fit]]:
    """Of each row to its own leaf."""
    for number, rows in places(leaf).items():
        for piece in _together(scorer, len(rows), 1):
            yield rows[piece], _Fit(scorer, np.array([number]), x[rows[piece]])


def _alone(fit: _Fit, x: Array) -> tuple[Array, Array]:
    """`_given_the_others`, for a fit to one leaf."""
    return _given_the_others(fit.filled(x, 0), fit.residual[0], fit.slack()[0], fit.noise[0], fit.missing)


def _suspects(scorer: Scorer, own: Array, rival: Array) -> Iterator[tuple[Array, Array]]:
    """Sets of leaves, each with the faulty rows that are tried against it: those of their prototype."""
    if scorer.constants.wild:
        for prototype, rows in places(scorer.owner[own]).items():
            yield np.flatnonzero(scorer.owner == prototype), rows
        return
    largest = np.argsort(-scorer.log_support - scorer.log_share)[:MOST_LEAVES]
    own, rival = (np.where(np.isin(leaf, largest), largest[0], leaf) for leaf in (own, rival))
    for pair, rows in places(own * len(scorer.owner) + rival).items():
        yield np.union1d(divmod(pair, len(scorer.owner)), largest), rows


def _together(scorer: Scorer, rows: int, leaves: int) -> Iterator[slice]:
    """A leaf's factorisation costs as much as `rank` rows do, so a piece has that many if memory allows."""
    rank, width = scorer.factors.shape[1:]
    fitting = CACHED_NUMBERS // (leaves * max(width, rank**2))
    return pieces(rows, max(fitting, min(rank, 8 * CACHED_NUMBERS // (leaves * width))))

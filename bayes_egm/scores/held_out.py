"""How well each row is predicted by parameters that did not see it.

A run's own rule and moves are its author's choice, and their scale is arbitrary, so they cannot
rank densities. Two rules can: the log rule, where the constant can be summed, and ratio-log
under moves that depend on the data alone.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax, logsumexp

from bayes_egm.errors import InputError
from bayes_egm.model import spaced
from bayes_egm.scores.calibration import Calibrated
from bayes_egm.scores.loss import ratio_loss
from bayes_egm.scores.problem import Problem
from bayes_egm.scores.rules import RATIO_LOG
from bayes_egm.scores.sandwich import row_gradients
from bayes_egm.scores.summation import UNSUMMED, Grid, sums
from bayes_egm.scores.support import Support, batches
from bayes_egm.scores.tails import MOST_IMPROPER
from bayes_egm.scores.transformations import default_transformations

_NUM_FOLDS = 20
_ROWS_AT_ONCE = 4096
#: Log weights that vary by less than this need no smoothing, and get no Pareto k.
_STEADY = 0.3
#: How many values of log F, times the number of parameters, the constants may cost.
_WORK, _FEWEST_DRAWS = 2**30, 100


class Weights(NamedTuple):
    """(rows, K) normalised log weights of some θ without each row and with it, and Pareto k."""

    without: np.ndarray
    within: np.ndarray
    pareto_k: np.ndarray


@dataclass(frozen=True, eq=False)
class Draws:
    """A generalized posterior, from which importance weights take one row's term out.

    Under the curvature calibration a row also has a share in the quadratic term: it moves that
    term's centre by H⁻¹ g, where g is the row's gradient.
    """

    thetas: np.ndarray
    calibrated: Calibrated

    #: The θ that stand for the result.
    shown = slice(None)

    def weights(self, rows: slice, draws: np.ndarray) -> Weights:
        from arviz_stats.base import array_stats  # slow to import, and it loads Matplotlib

        loss, found, thetas = self.calibrated.loss, self.calibrated.sandwich, self.thetas
        terms = -loss.rate * loss.raw.scale * loss.raw.part(rows).table(thetas)[:, draws]
        if found is not None:
            parts = row_gradients(loss.raw.part(rows), found.centre)
            steps = np.vstack([gradients @ found.directions for _, gradients in parts])
            pulls = found.directions.T @ loss.precision @ (thetas[draws] - found.centre).T
            terms += steps @ pulls
        logs, pareto_k = -terms, np.full(len(terms), np.nan)
        if (unsteady := terms.std(axis=1) > _STEADY).any():
            try:
                logs[unsteady], pareto_k[unsteady] = array_stats.psislw(terms[unsteady])
            except ValueError:  # the largest weights are all equal, as a stuck chain's are
                pareto_k[unsteady] = np.inf
        return Weights(log_softmax(logs, axis=1), np.full_like(logs, -np.log(len(draws))), pareto_k)


@dataclass(frozen=True, eq=False)
class Refits:
    """An estimate, and after it the estimates without each fold of the rows."""

    thetas: np.ndarray
    folds: np.ndarray
    converged: bool

    shown = slice(1)

    @classmethod
    def of(cls, problem: Problem, theta: np.ndarray) -> "Refits":
        folds = np.random.default_rng(0).permutation(len(problem.loss.counts)) % _NUM_FOLDS
        fits = [problem.refit(theta, folds != k) for k in np.unique(folds)]
        thetas = np.array([theta, *(fit.theta for fit in fits)])
        return cls(thetas, folds, all(fit.converged for fit in fits))

    def weights(self, rows: slice, draws: np.ndarray) -> Weights:
        own = 1 + self.folds[rows, None]
        without, within = (np.where(draws == at, 0, -np.inf) for at in (own, 0 * own))
        return Weights(without, within, np.full(len(own), np.nan))


def log_densities(
    support: Support, grid: Grid, resampling: Draws | Refits, improper: np.ndarray
) -> np.ndarray:
    """(3, n) each row's log predictive density without it and with it, and its Pareto k.

    ``improper`` marks the θ that have no constant.
    """
    if improper.mean() > MOST_IMPROPER:
        raise InputError("Too many of its draws or refits have no normalizing constant.")
    (given, pattern), proper = support.patterns(), np.flatnonzero(~improper)
    count = _WORK // (len(given) * grid.size * max(8, resampling.thetas.shape[1]))
    if 8 * count < min(_FEWEST_DRAWS, len(proper)):
        raise InputError("Its constant would take too long to sum at every row and draw.")
    draws = proper[spaced(len(proper), max(count, _FEWEST_DRAWS))]
    log_z = np.empty((len(draws), len(given)))
    for some, patterns, _, found in sums(support, grid, resampling.thetas[draws], given):
        log_z[some, patterns] = found
    summed = ~np.isnan(log_z).any(axis=1)
    if 1 - summed.mean() > MOST_IMPROPER:
        raise InputError(UNSUMMED)
    draws, log_z, parts = draws[summed], log_z[summed], []
    for rows in batches(len(support.rows), _ROWS_AT_ONCE):
        logs = support.density.table(resampling.thetas[draws], support.rows[rows])
        logs -= log_z[:, pattern[rows]]
        *weights, pareto_k = resampling.weights(rows, draws)
        parts.append([*(logsumexp(logs.T + own, axis=1) for own in weights), pareto_k])
    return np.hstack(parts)


def common_losses(support: Support, resampling: Draws | Refits) -> tuple[np.ndarray, float]:
    """(3, n) minus each row's mean loss without it and with it, and its Pareto k; and about how
    many nats one unit of the loss is worth.

    It is ratio-log's, under the default moves of the free columns and within the support that the
    data show. A neighbour outside the density's own support has F = 0, and then its term is 0. So
    leaving it out is the same rule, and densities with different supports are still judged alike.
    """
    thetas, moves = resampling.thetas, default_transformations(support.rows, support.free)
    loss = ratio_loss(RATIO_LOG, support.density, thetas[0], support.rows, moves, True)
    parts = []
    for rows in batches(len(support.rows), _ROWS_AT_ONCE):
        losses = loss.part(rows).table(thetas)
        *weights, pareto_k = resampling.weights(rows, np.arange(len(thetas)))
        parts.append([*(-(losses * np.exp(own)).sum(axis=1) for own in weights), pareto_k])
    if not np.isfinite((found := np.hstack(parts))[:2]).all():
        raise InputError("The density is not finite near some of the rows.")
    return found, float(loss.scale)

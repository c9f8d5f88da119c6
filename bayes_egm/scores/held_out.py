"""Each row's score under parameters that did not see it.

A run's own rule and moves are its author's choice, and their scale is arbitrary, so they cannot
rank densities. Two scores can: the log score, where the constant can be summed, and ratio-log
under moves that depend on the data alone.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import log_softmax, logsumexp

from bayes_egm.errors import InputError
from bayes_egm.model import Array, spaced
from bayes_egm.scores.calibration import Calibrated
from bayes_egm.scores.loss import Loss, density_loss
from bayes_egm.scores.problem import Problem
from bayes_egm.scores.rules import RULES
from bayes_egm.scores.sandwich import row_gradients
from bayes_egm.scores.summation import Grid, patterns_of, sums
from bayes_egm.scores.support import Support
from bayes_egm.scores.tails import MOST_IMPROPER
from bayes_egm.scores.transformations import default_transformations
from bayes_egm.scores.unnormalized import Unnormalized

NUM_FOLDS = 20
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


class Resampling(Protocol):
    @property
    def thetas(self) -> np.ndarray: ...

    def weights(self, rows: slice, draws: np.ndarray) -> Weights: ...


@jax.jit
def _scores_at(loss: Loss, thetas: Array) -> Array:
    return jax.lax.map(loss.row_scores, thetas)


def _of_rows(loss: Loss, rows: slice) -> Loss:
    kept = {name: leaf[..., rows] for name, leaf in loss.rows.items()}
    return replace(loss, rows=kept, counts=loss.counts[rows])


def _row_scores(loss: Loss, rows: slice, thetas: np.ndarray) -> np.ndarray:
    """(rows, K)."""
    with jax.enable_x64():
        return np.asarray(_scores_at(_of_rows(loss, rows), thetas)).T


@dataclass(frozen=True, eq=False)
class Draws:
    """A generalized posterior, from which importance weights take one row's term out.

    Under the curvature calibration a row also has a share in the quadratic term: it moves that
    term's centre by H⁻¹ g, where g is the row's gradient.
    """

    thetas: np.ndarray
    calibrated: Calibrated

    def weights(self, rows: slice, draws: np.ndarray) -> Weights:
        from arviz_stats.base import array_stats  # slow to import, and it loads Matplotlib

        loss, found, thetas = self.calibrated.loss, self.calibrated.sandwich, self.thetas
        terms = -loss.rate * loss.raw.scale * _row_scores(loss.raw, rows, thetas)[:, draws]
        if found is not None:
            batches = row_gradients(_of_rows(loss.raw, rows), found.centre)
            steps = np.vstack([gradients @ found.directions for _, gradients in batches])
            terms += steps @ (
                found.directions.T @ loss.precision @ (thetas[draws] - found.centre).T
            )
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

    @classmethod
    def of(cls, problem: Problem, theta: np.ndarray) -> "Refits":
        folds = np.random.default_rng(0).permutation(len(problem.loss.counts)) % NUM_FOLDS
        losses = (replace(problem.loss, counts=1.0 * (folds != k)) for k in np.unique(folds))
        fits = [replace(problem, loss=loss, start=theta).solve() for loss in losses]
        thetas = np.array([theta, *(fit.theta for fit in fits)])
        return cls(thetas, folds, all(fit.converged for fit in fits))

    def weights(self, rows: slice, draws: np.ndarray) -> Weights:
        own = 1 + self.folds[rows, None]
        without, within = (np.where(draws == at, 0, -np.inf) for at in (own, 0 * own))
        return Weights(without, within, np.full(len(own), np.nan))


def _chunks(support: Support) -> Iterator[slice]:
    return (slice(at, at + _ROWS_AT_ONCE) for at in range(0, len(support.rows), _ROWS_AT_ONCE))


def log_scores(
    support: Support, grid: Grid, resampling: Resampling, proper: np.ndarray
) -> np.ndarray:
    """(3, n) each row's log predictive density without it and with it, and its Pareto k.

    ``proper`` gives the positions of the θ that have a constant.
    """
    given, pattern = patterns_of(support, support.rows)
    count = _WORK // (len(given) * grid.size * max(8, resampling.thetas.shape[1]))
    if 8 * count < min(_FEWEST_DRAWS, len(proper)):
        raise InputError("Its constant would take too long to sum at every row and draw.")
    draws = proper[spaced(len(proper), max(count, _FEWEST_DRAWS))]
    log_z = np.empty((len(draws), len(given)))
    for some, patterns, _, found in sums(support, grid, resampling.thetas[draws], given):
        log_z[some, patterns] = found
    summed = ~np.isnan(log_z).any(axis=1)
    if 1 - summed.mean() > MOST_IMPROPER:
        raise InputError("Its tails are too heavy, or its peaks too sharp, to be summed.")
    draws, log_z, parts = draws[summed], log_z[summed], []
    for rows in _chunks(support):
        logs = support.log_densities(resampling.thetas[draws], support.rows[rows])
        logs, (*weights, pareto_k) = (
            (logs - log_z[:, pattern[rows]]).T,
            resampling.weights(rows, draws),
        )
        parts.append([*(logsumexp(logs + own, axis=1) for own in weights), pareto_k])
    return np.hstack(parts)


def ratio_scores(support: Support, resampling: Resampling) -> tuple[np.ndarray, float]:
    """(3, n) minus each row's mean score without it and with it, and its Pareto k; and about how
    many nats one unit of the score is worth."""
    loss, draws, parts = _yardstick(support, resampling.thetas[0]), resampling.thetas, []
    for rows in _chunks(support):
        scores = _row_scores(loss, rows, draws)
        *weights, pareto_k = resampling.weights(rows, np.arange(len(draws)))
        parts.append([*(-(scores * np.exp(own)).sum(axis=1) for own in weights), pareto_k])
    if not np.isfinite((found := np.hstack(parts))[:2]).all():
        raise InputError("The density is not finite near some of the rows.")
    return found, float(loss.scale)


def _yardstick(support: Support, theta: np.ndarray) -> Loss:
    """ratio-log under the default moves of the free columns, within the support that the data show.

    A neighbour outside the density's own support has F = 0, and then its term is 0. So leaving it
    out is the same rule, and densities with different supports are still scored alike.
    """

    def log_density(theta: Array, row: Array) -> Array:
        inside = support.constraint is None or jnp.all(support.constraint(row))
        return jnp.where(inside, support.density(theta, row), -jnp.inf)

    moves = default_transformations(support.rows, support.free)
    return density_loss(RULES["ratio-log"], Unnormalized(log_density, theta, moves), support.rows)

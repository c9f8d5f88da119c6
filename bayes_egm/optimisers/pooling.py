"""The shared normal prior on subjects' levels, in a fit.

Free levels would bias each node's effect on itself downwards, by about one over a subject's rows,
and would be infinite for anyone who never varies. So the levels are penalised by their normal
density, whose covariance is estimated from them (empirical Bayes, with a Laplace approximation).
"""

from dataclasses import replace
from typing import Any

import jax
import numpy as np

from bayes_egm.likelihoods.fresh import NoisyGradient
from bayes_egm.model import Array, Rows, StateSpace, namespace, pytree

_EM_STEPS = 200
#: The levels' least covariance, as a share of that of an average subject's own estimate.
_FLOOR = 0.1


@pytree
class Pooling:
    """The penalty per row of data.

    Attributes:
        contrasts: (subjects, subjects − 1) from the terms of θ to levels about their mean.
        precision: (A, A) of the levels, over the number of rows.
        information: (subjects, A, A) that each subject's rows hold, over the number of rows.
    """

    space: StateSpace
    contrasts: Array
    precision: Array
    information: Array

    @classmethod
    def loose(cls, data: Rows, rng: np.random.Generator) -> "Pooling":
        """A start, which is worth one row to each subject."""
        space, own = data.space, slice(-data.space.units.num_pooled, None)
        scales = space.units.scales[own]
        shares = -space.units.regressors[own].min(axis=1) * scales  # each indicator's mean
        contrasts = (np.eye(1 + len(scales)) - 1 / (1 + len(scales)))[:, 1:] / scales

        codes, roots = data.filled(data.codes, rng), np.sqrt(data.counts / data.num_rows)[:, None]
        basis = np.vstack([space.units.regressors_of(codes[-1]), np.ones(len(roots))]).T * roots
        scores = space.scores_at(codes)[:, 0].T * roots
        residuals = scores - basis @ np.linalg.lstsq(basis, scores)[0]
        within = residuals.T @ residuals + np.diag((scores**2).sum(axis=0)) / data.num_rows
        information = np.append(1 - shares.sum(), shares)[:, None, None] * within
        return cls(space, contrasts, within / data.num_rows, information)

    def _levels(self, theta: Array) -> Array:
        return self.contrasts @ theta[self.space.pooled_terms].reshape(-1, self.space.num_scores)

    def gradient(self, theta: Array) -> Array:
        """(d,) of the penalty, which is half of this times θ."""
        slopes = (self.contrasts.T @ self._levels(theta) @ self.precision).ravel()
        return namespace(slopes).pad(slopes, (self.space.pooled_terms.start, 0))

    def hessian(self) -> np.ndarray:
        block = np.kron(self.contrasts.T @ self.contrasts, self.precision)
        return np.pad(block, (self.space.pooled_terms.start, 0))

    def updated(self, theta: np.ndarray, num_rows: int) -> "Pooling":
        """With the covariance that suits the maximum ``theta`` of this penalised likelihood."""
        levels, information = self._levels(theta), num_rows * self.information
        precision, floor = num_rows * self.precision, _FLOOR * np.linalg.inv(information.mean(0))
        # What each subject's rows alone say, times their information.
        evidence = (information + precision) @ levels[..., None]
        for _ in range(_EM_STEPS):
            variances = np.linalg.inv(information + precision)
            means = (variances @ evidence)[..., 0]
            covariance = (means.T @ means + variances[1:].sum(axis=0)) / (len(means) - 1)
            precision = np.linalg.inv(covariance)
        return replace(self, precision=np.linalg.inv(covariance + floor) / num_rows)


@pytree
class Pooled:
    """A source of a log-likelihood's gradients, less those of the penalty."""

    likelihood: Any
    pooling: Pooling

    def step(self, theta: Array, key: jax.Array) -> tuple["Pooled", NoisyGradient]:
        likelihood, noisy = self.likelihood.step(theta, key)
        gradient = noisy.gradient - self.pooling.gradient(theta)
        return replace(self, likelihood=likelihood), noisy._replace(gradient=gradient)

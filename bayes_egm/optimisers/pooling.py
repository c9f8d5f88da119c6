"""The normal priors on subjects' levels, curves and trends, in a fit.

Free levels would bias each node's effect on itself downwards, by about one over a subject's rows,
and would be infinite for anyone who never varies. So the effects in a pool are penalised by their
normal density, whose covariance is estimated from them (empirical Bayes, with a Laplace
approximation).

Levels that are shrunk in full vary less than the true ones, and the rest would pass for edges.
Where that is the greater danger they are shrunk by the root of the usual factor, which leaves them
the right spread (constrained Bayes: Louis, 1984).

Shapes get a wide prior, which keeps them finite where a level lacks a category.
"""

from dataclasses import replace
from typing import Any

import jax
import numpy as np
import scipy.linalg

from bayes_egm.likelihoods.fresh import NoisyGradient
from bayes_egm.model import Array, Rows, StateSpace, namespace, pytree

_EM_STEPS, _LEAST_SPARE = 200, 0.05
#: A pool's least covariance, as a share of that of an average member's own estimate.
_FLOOR = 0.1
#: Of the prior on each shape, per standard deviation of its regressor.
_SHAPE_SCALE = 5.0


@pytree
class Pooling:
    """The penalty per row of data. A pool's *members* are its subjects, or its regressors.

    Attributes:
        contrasts: (members, pooled regressors) from the terms of θ to each member's effects.
        prior: (members, A, A) the precision of those, over the number of rows.
        precision: the same of the penalty.
        information: (members, A, A) that the rows hold on each, over the number of rows.
        ridge: the precision of each shape, over the number of rows.
        spare: the share of the rows that would be left over if the members' effects were free.
    """

    space: StateSpace
    contrasts: Array
    prior: Array
    precision: Array
    information: Array
    ridge: Array
    spare: Array

    @classmethod
    def loose(cls, data: Rows, rng: np.random.Generator) -> "Pooling":
        """A start, which is worth one row to each member."""
        space, units = data.space, data.space.units
        codes, roots = data.filled(data.codes, rng), np.sqrt(data.counts / data.num_rows)[:, None]
        basis = np.vstack([units.regressors_of(codes[-1]), np.ones(len(roots))]).T * roots
        scores = space.scores_at(codes)[:, 0].T * roots
        slopes, _, rank, _ = np.linalg.lstsq(basis, scores)
        residuals, spare = scores - basis @ slopes, max(1 - rank / data.num_rows, _LEAST_SPARE)
        within = residuals.T @ residuals / spare + np.diag((scores**2).sum(axis=0)) / data.num_rows

        blocks, shares, start = [np.zeros((0, 0))], [np.zeros(0)], -units.num_pooled
        for size, from_first in units.pools:
            own = np.arange(start, start := start + size)
            scales = units.scales[own]
            if from_first:  # indicators of all levels but the first
                means = -units.regressors[own].min(axis=1) * scales
                blocks.append((np.eye(1 + size) - 1 / (1 + size))[:, 1:] / scales)
                shares.append(np.append(1 - means.sum(), means))
            else:
                blocks.append(np.diag(1 / scales))
                shares.append(scales**2)
        information = np.concatenate(shares)[:, None, None] * within
        precision = np.broadcast_to(within / data.num_rows, information.shape)
        ridge = np.float64(1 / (_SHAPE_SCALE**2 * data.num_rows))
        contrasts = scipy.linalg.block_diag(*blocks)
        return cls(space, contrasts, precision, precision, information, ridge, spare)

    def _effects(self, theta: Array) -> Array:
        return self.contrasts @ theta[self.space.pooled_terms].reshape(-1, self.space.num_scores)

    def gradient(self, theta: Array) -> Array:
        """(d,) of the penalty, which is half of this times θ."""
        xp, space = namespace(theta, self.precision), self.space
        pulls = xp.einsum("mab,mb->ma", self.precision, self._effects(theta))
        slopes = xp.pad((self.contrasts.T @ pulls).ravel(), (space.pooled_terms.start, 0))
        return slopes + self._ridges * theta

    @property
    def _ridges(self) -> Array:
        places, own = np.arange(self.space.size), self.space.shape_terms
        return self.ridge * ((own.start <= places) & (places < own.stop))

    def hessian(self) -> np.ndarray:
        contrasts, size = self.contrasts, self.contrasts.shape[1] * self.space.num_scores
        block = np.einsum("mr,mab,ms->rasb", contrasts, self.precision, contrasts, optimize=True)
        whole = np.pad(block.reshape(size, size), (self.space.pooled_terms.start, 0))
        return whole + np.diag(self._ridges)

    def updated(self, theta: np.ndarray, num_rows: int, constrained: bool) -> "Pooling":
        """With the covariances that suit the maximum ``theta`` of this penalised likelihood."""
        effects, precisions, start = self._effects(theta), num_rows * self.precision, 0
        for size, from_first in self.space.units.pools:
            own = slice(start, start := start + size + from_first)
            information, precision = num_rows * self.information[own], precisions[own]
            # What each member's rows alone say, times their information.
            evidence = (information + precision) @ effects[own, :, None]
            for _ in range(_EM_STEPS):
                variances = np.linalg.inv(information + precision)
                means = (variances @ evidence)[..., 0]
                covariance = (means.T @ means + variances[-size:].sum(axis=0)) / size
                # Few members cannot show how the nodes go together, and would seem to agree.
                trust = size / (size + 2 * len(covariance))
                covariance = trust * covariance + (1 - trust) * np.diag(covariance.diagonal())
                precision = np.linalg.inv(covariance)
            floor = _FLOOR * np.linalg.inv(information.mean(axis=0))
            precisions[own] = np.linalg.inv(covariance + floor)
        prior = precision = precisions / num_rows
        if constrained:
            roots = np.linalg.cholesky(self.information)
            sizes, axes = np.linalg.eigh(np.linalg.solve(roots, np.linalg.solve(roots, prior).mT))
            axes = roots @ axes
            precision = (axes * (np.sqrt(1 + sizes) - 1)[:, None]) @ axes.mT
        return replace(self, prior=prior, precision=precision)


@pytree
class Pooled:
    """A source of a log-likelihood's gradients, less those of the penalty."""

    likelihood: Any
    pooling: Pooling

    def step(self, theta: Array, key: jax.Array) -> tuple["Pooled", NoisyGradient]:
        likelihood, noisy = self.likelihood.step(theta, key)
        gradient = noisy.gradient - self.pooling.gradient(theta)
        return replace(self, likelihood=likelihood), noisy._replace(gradient=gradient)

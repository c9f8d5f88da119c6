"""The second-order (log-normal) form of Geyer's estimate, averaged over a set of pilot draws.

With a the mean of the pilot draws θ_k, μ the mean of the statistics simulated from them and Σ
the mean of their covariances,

    log z(θ) ≈ constant + μ · (θ − a) + ½ (θ − a)ᵀ Σ (θ − a).

Averaging over draws from the posterior absorbs the third-order term.
"""

import itertools
from collections.abc import Iterable

import jax
import jax.numpy as jnp
import numpy as np

from bayes_egm.engine import Estimate, Normalizer, Simulated, inject
from bayes_egm.model import Array, StateSpace, pytree

_TWINS_AT_ONCE = 8
#: A larger covariance is held in single precision, since reading it is most of a gradient's cost.
_MOST_IN_DOUBLE = 1000


@pytree
class Expansion(Normalizer):
    """A quadratic in θ, zero at the anchor. Its errors leave out the terms beyond the second.

    Attributes:
        anchor: (d,) a.
        mean: (d,) μ.
        covariance: (d, d) Σ.
        noise: (replicates, d) rows whose sum of outer products is the covariance of μ's error.
        num_draws: how many independent pairs of states Σ rests on.
    """

    space: StateSpace
    anchor: Array
    mean: Array
    covariance: Array
    noise: Array
    num_draws: Array

    @classmethod
    def from_twins(
        cls, thetas: np.ndarray, twins: Iterable[tuple[Simulated, Simulated]]
    ) -> "Expansion":
        """From two independent simulations at each of ``thetas``.

        Half the outer product of two chains' difference is unbiased for their covariance. That
        holds for chains clamped to a row as well, which share no mean with any other.
        """
        means, noise, num_draws, negative = [], [], 0, False
        covariance, twins = np.zeros((thetas.shape[1],) * 2), iter(twins)
        while some := list(itertools.islice(twins, _TWINS_AT_ONCE)):
            changes = []
            for first, second in some:
                one, other = first.chains.by_unit(), second.chains.by_unit()
                space, weights = one.space, one.weights
                change = space.statistics(one.codes, np.float32)
                change -= space.statistics(other.codes, np.float32)
                changes.append(change * np.sqrt(abs(weights[:, None]) / (2 * len(thetas))))
                means.append((first.moments + second.moments) / 2)
                noise.append((first.moments - second.moments) / 2)
                num_draws += int((weights > 0).sum())
            free = np.concatenate([change[weights > 0] for change in changes])
            covariance += free.T @ free
            if negative := (weights < 0).any():
                clamped = np.concatenate([change[weights < 0] for change in changes])
                covariance -= clamped.T @ clamped
        if negative:  # subtracting the clamped chains' part can leave slightly negative directions
            spectrum, directions = np.linalg.eigh(covariance)
            covariance = (directions * spectrum.clip(min=0)) @ directions.T
        covariance = covariance.astype(np.float32 if len(covariance) > _MOST_IN_DOUBLE else float)
        mean = np.mean(means, axis=0, dtype=float)
        errors = np.array(noise, float) / len(thetas)
        return cls(space.unshifted, thetas.mean(axis=0), mean, covariance, errors, float(num_draws))

    def log_z(self, theta: Array) -> jax.Array:
        return _log_z(self, theta)

    def _value_and_gradient(self, theta: Array) -> tuple[jax.Array, jax.Array]:
        change = jnp.asarray(theta) - self.anchor
        rounded = change.astype(jnp.result_type(self.covariance))
        bend = jnp.matmul(self.covariance, rounded, precision="highest").astype(change.dtype)
        return (self.mean + bend / 2) @ change, self.mean + bend

    def _estimate(self, theta: Array) -> Estimate:
        value, gradient = self._value_and_gradient(theta)
        change, bend = theta - self.anchor, gradient - self.mean
        square = bend @ change
        # The second terms are the error of Σ, as for normally distributed statistics.
        value_variance = ((self.noise @ change) ** 2).sum() + square**2 / (2 * self.num_draws)
        gradient_variance = (self.noise**2).sum(axis=0)
        gradient_variance += (jnp.diag(self.covariance) * square + bend**2) / self.num_draws
        return Estimate(
            value, gradient, jnp.sqrt(value_variance), jnp.sqrt(gradient_variance), self.num_draws
        )


_log_z = inject(Expansion._value_and_gradient)

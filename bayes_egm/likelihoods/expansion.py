"""The second-order (log-normal) form of Geyer's estimate, averaged over a set of pilot draws.

With a the mean of the pilot draws θ_k, μ the mean of the statistics simulated from them and Σ
the mean of their covariances,

    log z(θ) ≈ constant + μ · (θ − a) + ½ (θ − a)ᵀ Σ (θ − a).

Averaging over draws from the posterior absorbs the third-order term.
"""

from collections.abc import Iterable

import jax
import jax.numpy as jnp
import numpy as np

from bayes_egm.engine import Estimate, Normalizer, Simulated, inject
from bayes_egm.model import Array, StateSpace, pytree, static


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

    space: StateSpace = static()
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
        means, noise, covariance, num_draws = [], [], np.zeros((thetas.shape[1],) * 2), 0
        for first, second in twins:
            space, weights = first.chains.space, first.chains.weights
            change = space.statistics(first.chains.codes, np.float32)
            change -= space.statistics(second.chains.codes, np.float32)
            covariance += change.T @ (change * weights[:, None] / 2)
            means.append((first.moments + second.moments) / 2)
            noise.append((first.moments - second.moments) / 2)
            num_draws += int((weights > 0).sum())
        # Subtracting the clamped chains' part can leave slightly negative directions.
        spectrum, directions = np.linalg.eigh(covariance / len(thetas))
        covariance = (directions * spectrum.clip(min=0)) @ directions.T
        mean = np.mean(means, axis=0, dtype=float)
        errors = np.array(noise, float) / len(thetas)
        return cls(space, thetas.mean(axis=0), mean, covariance, errors, float(num_draws))

    def log_z(self, theta: Array) -> jax.Array:
        return _log_z(self, theta)

    def _value_and_gradient(self, theta: Array) -> tuple[jax.Array, jax.Array]:
        change = jnp.asarray(theta) - self.anchor
        bend = jnp.matmul(self.covariance, change, precision="highest")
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

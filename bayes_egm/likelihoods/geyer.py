"""Geyer's importance sampling estimate, z(θ) / z(φ) = E_φ[q_θ / q_φ], from a bank of draws."""

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import softmax

from bayes_egm.engine import Estimate, Normalizer, inject
from bayes_egm.model import Array, Rows, StateSpace, pytree

#: Below this many effective draws, the diagonal estimator is mostly bias.
COLLAPSE = 50


def importance_weights(
    space: StateSpace, change: Array, codes: Array, counts: Array
) -> tuple[jax.Array, jax.Array]:
    """The log of the mean of q_θ / q_φ, where change = θ − φ, and each row's share of it."""
    log_ratio = space.dot_statistics(jnp.asarray(change), codes)
    top = jax.lax.stop_gradient(log_ratio.max())
    weights = counts * jnp.exp(log_ratio - top)
    return top + jnp.log(weights.sum() / counts.sum()), weights / weights.sum()


@pytree
class Geyer(Normalizer):
    """A fixed bank of independent draws from p_φ.

    Attributes:
        anchor: (d,) φ.
        codes: (p, distinct draws).
        counts: (distinct draws,).
        anchor_log_z: log z(φ). Where that is unknown it is 0, and log z is relative to φ.
        correction: (d,) a control variate: a better first moment less the bank's own.
    """

    space: StateSpace
    anchor: Array
    codes: Array
    counts: Array
    anchor_log_z: Array
    correction: Array

    @classmethod
    def from_draws(
        cls, space: StateSpace, anchor: np.ndarray, codes: Array, anchor_log_z: float = 0.0
    ) -> "Geyer":
        bank = Rows.from_codes(space, np.asarray(codes))
        return cls(space, anchor, bank.codes, bank.counts, anchor_log_z, np.zeros(space.size))

    def log_z(self, theta: Array) -> jax.Array:
        return _log_z(self, theta)

    def effective_draws(self, theta: np.ndarray) -> float:
        """What the weighted draws are worth at a flat θ."""
        log_ratio = self.space.dot_statistics(theta - self.anchor, self.codes)
        shares = softmax(log_ratio + np.log(self.counts))
        return float(1 / (shares**2 / self.counts).sum())

    def _weights(self, theta: Array) -> tuple[jax.Array, jax.Array]:
        # Single precision halves the cost, and θ − φ is small enough for it.
        change = jnp.asarray(theta - self.anchor, jnp.float32)
        counts = jnp.asarray(self.counts, jnp.float32)
        return importance_weights(self.space, change, self.codes, counts)

    def _value_and_gradient(self, theta: Array) -> tuple[jax.Array, jax.Array]:
        theta = jnp.asarray(theta)
        log_ratio, shares = self._weights(theta)
        value = self.anchor_log_z + log_ratio.astype(theta.dtype)
        gradient = self.space.sum_statistics(self.codes, shares).astype(theta.dtype)
        return value + self.correction @ (theta - self.anchor), gradient + self.correction

    def _estimate(self, theta: Array) -> Estimate:
        value, gradient = self._value_and_gradient(theta)
        squares = self._weights(theta)[1] ** 2 / self.counts
        # The delta method, for the log of a mean and for a ratio of two means.
        residuals = self.space.statistics(self.codes, np.float32) - (gradient - self.correction)
        return Estimate(
            value,
            gradient,
            log_z_error=jnp.sqrt(jnp.maximum(squares.sum() - 1 / self.counts.sum(), 0)),
            gradient_error=jnp.sqrt(squares @ residuals**2),
            effective_draws=1 / squares.sum(),
        )


_log_z = inject(Geyer._value_and_gradient)


def diagonal_bank(
    space: StateSpace, theta: np.ndarray, num_draws: int, rng: np.random.Generator
) -> Geyer:
    """The estimate with φ = diag(θ), whose z(φ) is known."""
    logits = space.node_logits(theta)
    codes = space.draw_codes(space.masses(logits), num_draws, rng)
    anchor_log_z = float(space.log_sums(logits).sum())
    return Geyer.from_draws(space, space.without_edges(theta), codes, anchor_log_z)

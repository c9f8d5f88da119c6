"""Geyer's importance sampling estimate, z(θ) / z(φ) = E_φ[q_θ / q_φ], from a bank of draws."""

from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import softmax

from bayes_egm.engine import Estimate, Normalizer, Population, inject, resampled, simulate
from bayes_egm.model import Array, Rows, StateSpace, pytree, static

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


@pytree
class MovingBank:
    """Persistent chains as a bank, which is good near the θ at which they were last swept.

    Its gradient there is that of all the sweeps, Rao-Blackwellised. A row with gaps is taken as its
    clamped chain has filled it, which makes the pair of them a Gibbs sampler.
    """

    chains: Population
    num_free: int = static()
    num_sweeps: Array
    anchor: Array
    correction: Array

    def _bank(self) -> Geyer:
        codes, ones = self.chains.codes[:, : self.num_free], jnp.ones(self.num_free, jnp.float32)
        return Geyer(self.chains.space, self.anchor, codes, ones, 0.0, self.correction)

    def log_z(self, theta: Array) -> jax.Array:
        space = self.chains.space
        if not space.varies:
            return self._bank().log_z(theta)
        # Each unit has a z, and so a bank, of its own.
        change, codes = theta - self.anchor, self.chains.codes[:, : self.num_free]
        total = partial(jax.ops.segment_sum, segment_ids=codes[-1], num_segments=space.num_units)
        ratios = space.dot_statistics(change.astype(jnp.float32), codes).astype(change.dtype)
        weights = self.chains.weights[: self.num_free].astype(change.dtype)
        shares, empty = total(weights), total(weights) == 0
        means = jax.lax.stop_gradient(total(weights * ratios) / (shares + empty))
        sums = total(weights * jnp.exp(ratios - means[codes[-1]]))
        return (
            shares @ (means + jnp.log((sums + empty) / (shares + empty))) + self.correction @ change
        )

    def moved(self, theta: Array, key: jax.Array) -> "MovingBank":
        """Resampling spares the chains their lag, unless it would leave too few of them."""
        bank, (pick_key, sweep_key) = self._bank(), jax.random.split(key)
        picked = bank.codes
        if not bank.space.varies:  # else chains would leave their units
            shares = bank._weights(theta)[1]
            uniform = jax.random.uniform(pick_key, (), shares.dtype)
            picked = resampled(bank.codes, jnp.log(shares), uniform)
            picked = jnp.where(shares @ shares < 4 / self.num_free, picked, bank.codes)
        weights, codes = self.chains.weights, self.chains.codes.at[:, : self.num_free].set(picked)
        counted = replace(self.chains, codes=codes, weights=weights.clip(min=0))
        chains, moments = simulate(counted, theta, sweep_key, 1, self.num_sweeps)
        correction = moments - chains.space.sum_statistics(chains.codes, abs(weights))
        chains = replace(chains, weights=weights)
        return replace(self, chains=chains, anchor=theta, correction=correction)

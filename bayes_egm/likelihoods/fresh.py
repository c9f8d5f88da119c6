"""Gradients of log z from fresh draws at each step, for noisy HMC and stochastic optimisers."""

from dataclasses import replace
from typing import NamedTuple, Protocol, Self

import jax
import jax.numpy as jnp
import numpy as np

from bayes_egm.engine import (
    Population,
    condition,
    draw_nodes,
    independent_codes,
    uniforms,
    unjoined_log_z,
)
from bayes_egm.likelihoods.geyer import importance_weights
from bayes_egm.model import GAP, Array, Rows, StateSpace, pytree, static

#: Draws from the diagonal model of each row's gaps.
ROW_DRAWS = 32


class NoisyGradient(NamedTuple):
    """An estimate of a gradient, and the number of independent draws that it is worth at most."""

    gradient: jax.Array
    effective_draws: jax.Array


class GradientSource(Protocol):
    """A pytree that carries its own state from step to step."""

    def step(self, theta: Array, key: jax.Array) -> tuple["GradientSource", NoisyGradient]: ...


class SlowModes(NamedTuple):
    """Uncorrelated sums of scores, of variance 1, that Gibbs chains are slow to forget.

    Attributes:
        memory: (k,) their autocorrelation over one sweep.
        covariances: (k, d) with the statistics, which is also how θ moves their means.
    """

    memory: Array
    covariances: Array


@pytree
class PersistentChains:
    """Gibbs chains that follow θ, by ``num_sweeps`` sweeps at each step.

    Along any ``modes`` they fall behind by a known amount, which is added back. To first order that
    is what reweighting and resampling them would do, without the noise.

    Attributes:
        lag: (k,) how far the modes' means are behind those under the ``last`` θ.
    """

    chains: Population
    num_sweeps: Array = 1
    modes: SlowModes | None = None
    lag: Array = None
    last: Array = None

    @classmethod
    def catching_up(cls, chains: Population, num_sweeps: int, modes: SlowModes) -> Self:
        unknown = np.full(chains.space.size, np.nan, np.float32)
        return cls(chains, np.int32(num_sweeps), modes, 0 * modes.memory, unknown)

    def step(self, theta: Array, key: jax.Array) -> tuple["PersistentChains", NoisyGradient]:
        new = replace(self, chains=self.chains.swept(theta, key, self.num_sweeps))
        moments, num_free = new.chains.moments(theta), (new.chains.weights > 0).sum()
        if self.modes is not None:
            (memory, covariances), theta = self.modes, jnp.float32(theta)
            lag = (
                self.lag + jnp.nan_to_num(covariances @ (theta - self.last))
            ) * memory**self.num_sweeps
            new, moments = replace(new, lag=lag, last=theta), moments + lag @ covariances
        return new, NoisyGradient(moments, num_free.astype(jnp.float32))


@pytree
class FreshDiagonal:
    """Geyer's estimate with φ = diag(θ) and new draws each time (Chen, Bhadra and Chakraborty).

    Given a row's observed nodes, its gaps follow a pairwise model too, and get an estimate of their
    own. Where no edge joins two gaps, as among the hidden units of an RBM, that one is exact.

    Attributes:
        rows: (p, r) the codes of the distinct rows with gaps; None if there are none.
        shares: (r,) each one's count over n.
    """

    space: StateSpace
    num_draws: int = static()
    rows: Array | None = None
    shares: Array | None = None

    @classmethod
    def from_data(cls, data: Rows, num_draws: int) -> "FreshDiagonal":
        if not data.has_gaps:
            return cls(data.space, num_draws)
        rows = data.incomplete().padded()
        return cls(data.space, num_draws, rows.codes, rows.counts / data.num_rows)

    def _estimate(self, theta: Array, key: jax.Array) -> tuple[jax.Array, NoisyGradient]:
        space, theta = self.space, jnp.asarray(theta, jnp.float32)
        free_key, clamped_key = jax.random.split(key)
        codes = independent_codes(space, theta, free_key, self.num_draws)
        ones = jnp.ones(self.num_draws, jnp.float32)
        log_ratio, shares = importance_weights(
            space, theta - space.without_edges(theta), codes, ones
        )
        value = space.log_sums(space.node_logits(theta)).sum() + log_ratio
        gradient = space.sum_statistics(codes, shares)
        if self.rows is not None:
            clamped, slope = self._clamped(theta, clamped_key)
            value, gradient = value - clamped, gradient - slope
        return value, NoisyGradient(gradient, 1 / (shares @ shares))

    def _clamped(self, theta: Array, key: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Σ_rows share × log z(θ | the row), and its gradient."""
        space, rows, shares = (
            self.space,
            jnp.asarray(self.rows),
            jnp.asarray(self.shares, theta.dtype),
        )
        value, gradient = jax.value_and_grad(lambda t: shares @ unjoined_log_z(space, t, rows))(
            theta
        )
        logits, free = condition(space, theta, rows)[1], jnp.repeat(rows == GAP, ROW_DRAWS, axis=1)
        drawn = draw_nodes(space, jnp.repeat(logits, ROW_DRAWS, axis=2), uniforms(key, free.shape))
        codes = jnp.where(free, drawn, jnp.repeat(rows, ROW_DRAWS, axis=1))
        scores = space.scores_at(codes, theta.dtype) * space.by_score(free)[:, None]
        log_weights = (space.fields(theta, scores) * scores).sum(axis=(0, 1)).reshape(
            -1, ROW_DRAWS
        ) / 2
        weights = jax.nn.softmax(log_weights, axis=1) * shares[:, None]
        # The closed form stands for the unweighted draws, but for the pairs of two gaps.
        evenly = jnp.repeat(shares / ROW_DRAWS, ROW_DRAWS)
        gradient += space.sum_statistics(codes, weights.ravel() - evenly)
        gradient += space.pack(jnp.zeros(space.node_shape, theta.dtype), scores * evenly, scores)
        return value + shares @ jax.nn.logsumexp(log_weights, axis=1, b=1 / ROW_DRAWS), gradient

    def log_z(self, theta: Array, key: jax.Array) -> jax.Array:
        return self._estimate(theta, key)[0]

    def step(self, theta: Array, key: jax.Array) -> tuple["FreshDiagonal", NoisyGradient]:
        return self, self._estimate(theta, key)[1]

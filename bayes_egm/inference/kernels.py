"""The two kinds of transition: NumPyro's NUTS or HMC, and noisy HMC.

A kernel is a pair of pure functions. ``init`` makes one chain's state, and ``block`` advances it
by up to BLOCK draws. Both see the posterior through a metric, as a near-standard normal.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.infer.hmc import hmc
from numpyro.infer.hmc_util import dual_averaging
from numpyro.infer.util import ParamInfo

from bayes_egm.families.theta import Array
from bayes_egm.inference.metric import Metric
from bayes_egm.inference.target import Target
from bayes_egm.normalizers.noisy import GradientSource

BLOCK = 50


class Draws(NamedTuple):
    """Arrays with a leading axis of draws: u, Lᵀ ∇ log π(u), and ArviZ's sample statistics."""

    positions: Array
    gradients: Array
    statistics: dict[str, Array]


def _repeat(step: Callable, state: Any, count: Array, blank: dict[str, Any], size: int) -> tuple:
    """Call ``step(index, state) -> (state, one draw)`` ``count`` times, into BLOCK-long buffers."""
    vectors = jnp.zeros((BLOCK, size), jnp.float32)
    buffers = Draws(vectors, vectors, {n: jnp.zeros(BLOCK, kind) for n, kind in blank.items()})

    def body(index: int, carry: tuple) -> tuple:
        state, draw = step(index, carry[0])
        return state, jax.tree.map(
            lambda all_, one: jax.lax.dynamic_update_index_in_dim(
                all_, one.astype(all_.dtype), index, 0
            ),
            carry[1],
            draw,
        )

    return jax.lax.fori_loop(0, count, body, (state, buffers))


class HamiltonianState(NamedTuple):
    position: Array
    averaging: tuple  # of dual averaging: the log step size, its average, and the scheme's own


@dataclass(frozen=True, eq=False)
class Hamiltonian:
    """NumPyro's NUTS or HMC on a deterministic potential.

    ``arrays`` holds each site's log-likelihood, a pytree that is called with the flat θ.
    """

    target: Target
    arrays: dict[str, Callable]
    algorithm: str = "NUTS"
    target_acceptance: float = 0.8

    @property
    def name(self) -> str:
        return self.algorithm

    def init(self, position: np.ndarray, rng: np.random.Generator) -> HamiltonianState:
        return self.restart(HamiltonianState(position, (None, np.log(0.3))))

    def restart(self, state: HamiltonianState) -> HamiltonianState:
        """Forget the history of the step size, as the metric has changed."""
        log_step = np.float64(state.averaging[1])
        return state._replace(averaging=(log_step, log_step, np.float64(0), np.int64(0), log_step))

    def block(
        self,
        state: HamiltonianState,
        arrays: dict[str, Callable],
        metric: Metric,
        key: jax.Array,
        count: Array,
        adapt: Array,
    ) -> tuple[HamiltonianState, Draws]:
        def potential(whitened: Array) -> jax.Array:
            return -self.target.log_density(state.position + metric.push(whitened), arrays)

        origin = jnp.zeros(self.target.size)
        start, transition = hmc(potential, algo=self.algorithm)
        inner = start(
            ParamInfo(origin, *jax.value_and_grad(potential)(origin)),
            num_warmup=0,
            adapt_step_size=False,
            adapt_mass_matrix=False,
            trajectory_length=jnp.pi,
            max_tree_depth=9,
            rng_key=key,
        )
        update = dual_averaging(gamma=0.15)[1]

        def step(index: int, carry: tuple) -> tuple:
            inner, averaging = carry
            step_size = jnp.exp(jnp.where(adapt, averaging[0], averaging[1]))
            inner = inner._replace(adapt_state=inner.adapt_state._replace(step_size=step_size))
            if self.algorithm == "HMC":
                # A fixed length resonates with some period of the posterior.
                jitter = jax.random.uniform(jax.random.fold_in(key, index), minval=0.3)
                length = jnp.clip(jnp.pi * jitter, step_size, 512 * step_size)
                inner = inner._replace(trajectory_length=length)
            inner = transition(inner)
            tuned = update(self.target_acceptance - inner.accept_prob, averaging)
            averaging = jax.tree.map(lambda new, old: jnp.where(adapt, new, old), tuned, averaging)
            statistics = {
                "diverging": inner.diverging,
                "energy": inner.energy,
                "lp": -inner.potential_energy,
                "n_steps": inner.num_steps,
                "acceptance_rate": inner.accept_prob,
                "step_size": step_size,
            }
            position = state.position + metric.push(inner.z)
            return (inner, averaging), Draws(position, -inner.z_grad, statistics)

        blank = dict.fromkeys(("energy", "lp", "acceptance_rate", "step_size"), float)
        blank |= {"diverging": bool, "n_steps": int}
        (inner, averaging), draws = _repeat(
            step, (inner, state.averaging), count, blank, len(origin)
        )
        return HamiltonianState(state.position + metric.push(inner.z), averaging), draws


class NoisyState(NamedTuple):
    position: Array
    momentum: Array
    step_size: Array
    sources: dict[str, GradientSource]


@dataclass(frozen=True, eq=False)
class NoisyHamiltonian:
    """HMC with a fresh Monte Carlo gradient at each step, and so with no Metropolis test.

    Each step is one leapfrog step and a partial refresh of the momentum (underdamped Langevin
    dynamics). The friction drains the heat that the gradient's noise puts in. At a friction of 1
    the dynamics are stable however far persistent chains lag behind θ.

    ``arrays`` holds each site's sufficient statistics and number of rows.
    """

    target: Target
    make_sources: Callable[[np.random.Generator], dict[str, GradientSource]]
    step_size: float
    time_per_draw: float = 1.5

    name = "noisy HMC"
    friction = 1.0

    @property
    def arrays(self) -> dict[str, tuple[np.ndarray, float]]:
        return {s.name: (s.statistics, float(s.data.num_rows)) for s in self.target.sites}

    def init(self, position: np.ndarray, rng: np.random.Generator) -> NoisyState:
        momentum = rng.standard_normal(len(position))
        return NoisyState(position, momentum, np.float64(self.step_size), self.make_sources(rng))

    def restart(self, state: NoisyState) -> NoisyState:
        """A step size that was cut under the old metric gets another chance."""
        return state._replace(step_size=np.float64(min(self.step_size, 2 * state.step_size)))

    def block(
        self,
        state: NoisyState,
        arrays: dict[str, tuple[Array, Array]],
        metric: Metric,
        key: jax.Array,
        count: Array,
        adapt: Array,
    ) -> tuple[NoisyState, Draws]:
        size = self.target.size

        def leap(state: NoisyState, key: jax.Array) -> tuple[NoisyState, jax.Array, jax.Array]:
            noise_key, *keys = jax.random.split(key, 1 + len(arrays))
            (_, thetas), pull = jax.vjp(self.target.prior, state.position)
            sources, scores, worth = {}, {}, jnp.inf
            for (name, (statistics, num_rows)), site_key in zip(arrays.items(), keys, strict=True):
                sources[name], estimate = state.sources[name].step(thetas[name], site_key)
                scores[name] = statistics - num_rows * estimate.gradient
                worth = jnp.minimum(worth, estimate.effective_draws)
            gradient = metric.pull(pull((jnp.ones(()), scores))[0])
            # The BAOAB splitting, with its two half kicks merged.
            kicked = state.momentum + state.step_size * gradient
            kept = jnp.exp(-self.friction * state.step_size)
            noise = jax.random.normal(noise_key, (size,), jnp.float32)
            momentum = kept * kicked + jnp.sqrt(1 - kept**2) * noise
            position = state.position + state.step_size / 2 * metric.push(kicked + momentum)
            return NoisyState(position, momentum, state.step_size, sources), gradient, worth

        def step(index: int, old: NoisyState) -> tuple[NoisyState, Draws]:
            draw_key = jax.random.fold_in(key, index)
            num_steps = jnp.ceil(self.time_per_draw / old.step_size).astype(int)

            def advance(index: int, carry: tuple) -> tuple:
                before, previous, _, jolt, speed = carry
                after, gradient, worth = leap(before, jax.random.fold_in(draw_key, index))
                change = jnp.where(index > 0, old.step_size * (gradient - previous), 0)
                speed += before.momentum @ before.momentum
                return after, gradient, worth, jolt + change @ change, speed

            start = (old, jnp.zeros(size), jnp.zeros((), jnp.float32), 0.0, 0.0)
            new, gradient, worth, jolt, speed = jax.lax.fori_loop(0, num_steps, advance, start)
            # With no energy to conserve, a divergence is a kick that changes between steps by
            # more than the momentum itself: the step is too long for the curvature or the noise.
            diverging = ~(jolt < speed + num_steps * size) | ~jnp.isfinite(new.position.sum())
            shorter = jnp.maximum(old.step_size * jnp.where(adapt, 0.7, 1), self.step_size / 16)
            retry = old._replace(momentum=-old.momentum, step_size=shorter)
            state = jax.tree.map(lambda a, b: jnp.where(diverging, a, b), retry, new)
            statistics = {
                "diverging": diverging,
                "n_steps": num_steps,
                "step_size": old.step_size,
                "effective_draws": jnp.nan_to_num(worth),
            }
            return state, Draws(state.position, jnp.where(diverging, 0, gradient), statistics)

        blank = {"diverging": bool, "n_steps": int, "step_size": float, "effective_draws": float}
        return _repeat(step, state, count, blank, size)


Kernel = Hamiltonian | NoisyHamiltonian

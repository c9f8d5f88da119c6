"""NumPyro's NUTS and HMC, and noisy HMC. All see the posterior as a near-standard normal."""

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
from bayes_egm.inference.context import Context
from bayes_egm.inference.kernel import Draws, Kernel, choose_state, repeat
from bayes_egm.inference.lag import slowed
from bayes_egm.inference.metric import Metric, SlowedMetric, along_ridges
from bayes_egm.inference.target import Target
from bayes_egm.normalizers.noisy import GradientSource

_SHORTEST_STEP = 0.005


class HamiltonianState(NamedTuple):
    position: Array
    averaging: tuple  # of dual averaging: the log step size, its average, and the scheme's own
    target_acceptance: Array


@dataclass(frozen=True, eq=False)
class Hamiltonian(Kernel):
    """NumPyro's NUTS or HMC on a deterministic potential.

    ``arrays`` holds each site's log-likelihood, a pytree that is called with the flat θ.
    ``caution`` divides the share of proposals that the step size is tuned to lose.
    """

    target: Target
    arrays: dict[str, Callable]
    name: str = "NUTS"
    caution: float = 1.0

    def init(self, position: np.ndarray, rng: np.random.Generator) -> HamiltonianState:
        target_acceptance = np.float64(1 - 0.3 / self.caution)
        return self.restart(HamiltonianState(position, (None, np.log(0.3)), target_acceptance))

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
        start, transition = hmc(potential, algo=self.name)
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
            if self.name == "HMC":
                # A fixed length resonates with some period of the posterior.
                jitter = jax.random.uniform(jax.random.fold_in(key, index), minval=0.3)
                length = jnp.clip(jnp.pi * jitter, step_size, 512 * step_size)
                inner = inner._replace(trajectory_length=length)
            inner = transition(inner)
            tuned = update(state.target_acceptance - inner.accept_prob, averaging)
            averaging = choose_state(adapt, tuned, averaging)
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

        blank = dict.fromkeys(("energy", "lp", "acceptance_rate", "step_size"), 0.0)
        blank |= {"diverging": False, "n_steps": 0}
        (inner, averaging), draws = repeat(
            step, (inner, state.averaging), count, blank, len(origin)
        )
        position = state.position + metric.push(inner.z)
        return state._replace(position=position, averaging=averaging), draws


class NoisyState(NamedTuple):
    position: Array
    momentum: Array
    friction: Array
    step_size: Array
    sources: dict[str, GradientSource]


@dataclass(frozen=True, eq=False)
class NoisyHamiltonian(Kernel):
    """HMC with a fresh Monte Carlo gradient at each step, and so with no Metropolis test.

    Each step is one leapfrog step and a partial refresh of the momentum (underdamped Langevin
    dynamics). The gradient's noise puts heat in, so a Nosé-Hoover thermostat raises the friction
    until the momentum has unit variance. ``heat_per_sweep`` is for ``inference.lag``.
    """

    target: Target
    make_sources: Callable[[np.random.Generator], dict[str, GradientSource]]
    step_size: float
    heat_per_sweep: float = 0.0

    name = "noisy HMC"
    time_per_draw = 1.6
    #: With no noise. At 1 the dynamics are stable however far persistent chains lag behind θ.
    friction = 1.0

    @property
    def arrays(self) -> dict[str, tuple]:  # type: ignore[override]
        """Each site's sufficient statistics and number of rows."""
        return {s.name: (s.statistics, float(s.data.num_rows)) for s in self.target.sites}

    def init(self, position: np.ndarray, rng: np.random.Generator) -> NoisyState:
        momentum = rng.standard_normal(len(position))
        return self.restart(NoisyState(position, momentum, None, None, self.make_sources(rng)))

    def restart(self, state: NoisyState) -> NoisyState:
        """A step size that was cut under the old metric gets another chance."""
        step_size = min(self.step_size, 4 * (state.step_size or self.step_size))
        return state._replace(step_size=np.float64(step_size), friction=np.float64(self.friction))

    def adopt(self, metric: Any, positions: np.ndarray, context: Context) -> SlowedMetric:
        return SlowedMetric.released(super().adopt(metric, positions, context), self.target.size)

    def retune(
        self, metric: Any, positions: np.ndarray, gradients: np.ndarray, context: Context
    ) -> SlowedMetric:
        base = super().retune(metric, positions, gradients, context)
        if not self.heat_per_sweep:
            return SlowedMetric.released(base, self.target.size)
        if not self.target.has_hidden_units:
            base = along_ridges(base, self.target, positions, context)
        return slowed(base, self.target, positions, self.heat_per_sweep, context)

    def block(
        self,
        state: NoisyState,
        sites: dict[str, tuple],
        metric: SlowedMetric,
        key: jax.Array,
        count: Array,
        adapt: Array,
    ) -> tuple[NoisyState, Draws]:
        size = self.target.size
        inertia = max(200, 8 * size)

        def leap(state: NoisyState, key: jax.Array) -> tuple[NoisyState, jax.Array, jax.Array]:
            noise_key, *keys = jax.random.split(key, 1 + len(sites))
            (_, thetas), pull = jax.vjp(self.target.prior, state.position)
            sources, scores, worth = {}, {}, jnp.inf
            for (name, (statistics, num_rows)), site_key in zip(sites.items(), keys, strict=True):
                sources[name], estimate = state.sources[name].step(thetas[name], site_key)
                scores[name] = statistics - num_rows * estimate.gradient
                worth = jnp.minimum(worth, estimate.effective_draws)
            gradient = metric.pull(pull((jnp.ones(()), scores))[0])
            # The BAOAB splitting, with its two half kicks merged.
            step_size = state.step_size
            kicked = state.momentum + step_size * gradient
            kept = jnp.exp(-state.friction * step_size)
            refreshed = jnp.sqrt((1 - kept**2) * self.friction / state.friction)
            momentum = kept * kicked + refreshed * jax.random.normal(noise_key, (size,), "float32")
            position = state.position + step_size / 2 * metric.push(kicked + momentum)
            heat = (kicked @ kicked + momentum @ momentum) / 2 - size
            friction = (state.friction + step_size * heat / inertia).clip(self.friction / 2, 4)
            return NoisyState(position, momentum, friction, step_size, sources), gradient, worth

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
            shorter = old.step_size * jnp.where(adapt & (old.step_size > _SHORTEST_STEP), 0.7, 1)
            retry = old._replace(momentum=-old.momentum, step_size=shorter)
            state = choose_state(diverging, retry, new)
            statistics = {
                "diverging": diverging,
                "n_steps": num_steps,
                "step_size": old.step_size,
                "friction": state.friction,
                "effective_draws": jnp.nan_to_num(worth),
            }
            return state, Draws(state.position, jnp.where(diverging, 0, gradient), statistics)

        blank = dict.fromkeys(("step_size", "friction", "effective_draws"), 0.0)
        return repeat(step, state, count, blank | {"diverging": False, "n_steps": 0}, size)

"""Noisy HMC: a fresh Monte Carlo gradient at each step, and so no Metropolis test.

Each step is one leapfrog step and a partial refresh of the momentum (underdamped Langevin dynamics,
in the BAOAB splitting). The gradient's noise puts heat in, so a Nosé-Hoover thermostat raises the
friction until the momentum has unit variance.

With no energy to conserve, a step is judged by its jolt: how much the kick changed across it,
beside the momentum. That is (step × frequency)² for an oscillator. Steps shorten where it is large,
as in the funnel of a horseshoe prior, and grow back afterwards.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from bayes_egm.binding.target import Target
from bayes_egm.likelihoods.fresh import GradientSource
from bayes_egm.model.edges import Array
from bayes_egm.samplers.kernel import Draws, Kernel, choose_state, repeat
from bayes_egm.samplers.lag import slowed
from bayes_egm.samplers.metric import SlowedMetric, adapted_metric, along_ridges
from bayes_egm.samplers.runtime import Runtime

_TIME_PER_DRAW = 1.6
#: With no noise. At 1 the dynamics are stable however far persistent chains lag behind θ.
_FRICTION = 1.0
_STEEPEST = 20


def noisy_gradient(
    target: Target,
    position: Array,
    sites: dict[str, tuple],
    sources: dict[str, GradientSource],
    key: jax.Array,
) -> tuple[dict[str, GradientSource], jax.Array, jax.Array]:
    """The sources after one step, ∇ log π(u) from their draws, and what those draws are worth."""
    (_, thetas), pull = jax.vjp(target.prior, position)
    stepped, scores, worth = {}, {}, jnp.float32(np.inf)
    for index, (name, (statistics, num_rows)) in enumerate(sites.items()):
        stepped[name], estimate = sources[name].step(thetas[name], jax.random.fold_in(key, index))
        scores[name] = statistics - num_rows * estimate.gradient
        worth = jnp.minimum(worth, estimate.effective_draws)
    return stepped, pull((jnp.ones(()), scores))[0], worth


class NoisyState(NamedTuple):
    position: Array
    momentum: Array
    gradient: Array
    friction: Array
    step_size: Array
    effective_draws: Array
    sources: dict[str, GradientSource]


@dataclass(frozen=True, eq=False)
class NoisyHamiltonian(Kernel):
    """``step_size`` is the longest step, and ``heat_per_sweep`` is for ``inference.lag``.

    A draw that needs ``patience`` times the usual number of steps counts as divergent.
    """

    target: Target
    make_sources: Callable[[np.random.Generator], dict[str, GradientSource]]
    step_size: float
    heat_per_sweep: float = 0.0
    patience: float = 40.0

    name = "noisy HMC"

    @property
    def arrays(self) -> tuple:  # type: ignore[override]
        """Each site's sufficient statistics and number of rows, the longest step, and patience."""
        sites = {s.name: (s.rows.statistics, float(s.rows.num_rows)) for s in self.target.sites}
        longest = _TIME_PER_DRAW / np.ceil(_TIME_PER_DRAW / self.step_size - 1e-9)
        return sites, float(longest), self.patience

    def init(self, position: np.ndarray, rng: np.random.Generator) -> NoisyState:
        momentum = rng.standard_normal(len(position))
        friction, step_size = np.array([_FRICTION, self.step_size / 4])
        sources = self.make_sources(rng)
        return NoisyState(
            position, momentum, 0 * momentum, friction, step_size, np.float32(0), sources
        )

    def restart(self, state: NoisyState) -> NoisyState:
        return state._replace(friction=np.float64(_FRICTION))

    def adopt(self, metric: Any, positions: np.ndarray, runtime: Runtime) -> SlowedMetric:
        return SlowedMetric.released(super().adopt(metric, positions, runtime), self.target.size)

    def retune(
        self, metric: Any, positions: np.ndarray, gradients: np.ndarray, runtime: Runtime
    ) -> SlowedMetric:
        base = adapted_metric(self.target, positions, metric.unpull(gradients), runtime, True)
        if not self.heat_per_sweep:
            return SlowedMetric.released(base, self.target.size)
        if not self.target.has_hidden_units:
            base = along_ridges(base, self.target, positions, runtime)
        return slowed(base, self.target, positions, self.heat_per_sweep, runtime)

    def _leap(
        self,
        state: NoisyState,
        sites: dict[str, tuple],
        metric: SlowedMetric,
        step: Array,
        key: jax.Array,
        steepest: Array,
    ) -> NoisyState:
        size = self.target.size
        noise_key, key = jax.random.split(key)
        kicked = state.momentum + step / 2 * state.gradient
        kept = jnp.exp(-state.friction * step)
        refreshed = jnp.sqrt((1 - kept**2) * _FRICTION / state.friction)
        momentum = kept * kicked + refreshed * jax.random.normal(noise_key, (size,), jnp.float32)
        position = state.position + step / 2 * metric.push(kicked + momentum)
        heat = (kicked @ kicked + momentum @ momentum) / 2 - size
        friction = (state.friction + step * heat / max(200, 8 * size)).clip(_FRICTION / 2, 4)

        sources, gradient, worth = noisy_gradient(self.target, position, sites, state.sources, key)
        gradient = metric.pull(gradient).clip(-steepest, steepest)
        momentum += step / 2 * gradient
        return NoisyState(position, momentum, gradient, friction, state.step_size, worth, sources)

    def block(
        self,
        state: NoisyState,
        arrays: tuple,
        metric: SlowedMetric,
        key: jax.Array,
        count: Array,
        adapt: Array,
    ) -> tuple[NoisyState, Draws]:
        sites, longest, patience = arrays
        # A start on a steep wall must not throw the chain out of reach.
        steepest = jnp.where(adapt, _STEEPEST, np.inf)

        def draw(index: int, old: NoisyState) -> tuple[NoisyState, Draws]:
            def unfinished(carry: tuple) -> jax.Array:
                _, time_left, tries = carry
                return (time_left > 1e-6) & (tries * longest < patience * _TIME_PER_DRAW)

            def attempt(carry: tuple) -> tuple:
                before, time_left, tries = carry
                # A block opens with a step of no length, for the gradient under its own metric.
                step = jnp.minimum(before.step_size, time_left) * (index + tries > 0)
                step_key = jax.random.fold_in(jax.random.fold_in(key, index), tries)
                after = self._leap(before, sites, metric, step, step_key, steepest)
                change = step * (after.gradient - before.gradient)
                jolt = (abs(change) / (1.5 + abs(before.momentum))).max()
                sound = (jolt < 1) & jnp.isfinite(change.sum())
                shorter = jnp.where(sound, 0.7 * before.step_size, 0.35 * step)
                longer = jnp.minimum(1.1 * before.step_size, longest)
                # Noise alone jolts in proportion to the step, so short steps are held to less.
                calm = sound & (jolt < 0.5 * jnp.maximum(before.step_size / longest, 0.15))
                step_size = jnp.where(calm, longer, shorter).clip(longest / 1e4)
                state = choose_state(sound, after, before)._replace(step_size=step_size)
                return state, time_left - step * sound, tries + 1

            state, time_left, tries = jax.lax.while_loop(
                unfinished, attempt, (old, _TIME_PER_DRAW, 0)
            )
            statistics = {
                "diverging": time_left > 1e-6,
                "n_steps": tries,
                "step_size": (_TIME_PER_DRAW - time_left) / tries,
                "friction": state.friction,
                "effective_draws": state.effective_draws,
            }
            return state, Draws(state.position, state.gradient, statistics)

        blank = dict.fromkeys(("step_size", "friction", "effective_draws"), 0.0)
        blank |= {"diverging": False, "n_steps": 0}
        return repeat(draw, state, count, blank, self.target.size)

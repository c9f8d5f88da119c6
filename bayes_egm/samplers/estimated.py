"""HMC as Chen, Bhadra and Chakraborty run it: with Geyer's estimates of both z and ∇z.

Every leapfrog step draws afresh from the diagonal model φ = diag(θ), and so does each end of the
acceptance test. The ratio of two estimates is biased, so the run is audited like any other.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from bayes_egm.binding.target import Target
from bayes_egm.likelihoods.fresh import FreshDiagonal
from bayes_egm.model.edges import Array
from bayes_egm.samplers.kernel import Draws, Kernel, acceptance, repeat
from bayes_egm.samplers.metric import Metric
from bayes_egm.samplers.noisy import noisy_gradient

#: In the metric's standard deviations: about a quarter of an orbit.
_TRAJECTORY = 1.6
_FIRST_STEP, _SHORTEST_STEP, _LONGEST_STEP = 0.2, 0.04, 0.8
#: Noise in the test loses some proposals however short the steps are, so this is set low.
_TARGET_ACCEPTANCE = 0.6
_ADAPTATION_RATE = 0.1


class EstimatedState(NamedTuple):
    position: Array
    step_size: Array


@dataclass(frozen=True, eq=False)
class EstimatedHamiltonian(Kernel):
    """``sources`` give the gradients. ``testers`` have more draws, since n multiplies log z."""

    target: Target
    sources: dict[str, FreshDiagonal]
    testers: dict[str, FreshDiagonal]
    name = "HMC"

    @property
    def arrays(self) -> dict[str, tuple]:  # type: ignore[override]
        return {
            s.name: (
                s.rows.statistics,
                float(s.rows.num_rows),
                self.sources[s.name],
                self.testers[s.name],
            )
            for s in self.target.sites
        }

    def init(self, position: np.ndarray, rng: np.random.Generator) -> EstimatedState:
        return EstimatedState(position, np.float64(_FIRST_STEP))

    def _log_density(self, position: Array, sites: dict[str, tuple], key: jax.Array) -> jax.Array:
        total, thetas = self.target.prior(position)
        for index, (name, (statistics, num_rows, _, tester)) in enumerate(sites.items()):
            log_z = tester.log_z(thetas[name], jax.random.fold_in(key, index))
            total += statistics @ thetas[name] - num_rows * log_z
        return total

    def block(
        self,
        state: EstimatedState,
        arrays: dict[str, tuple],
        metric: Metric,
        key: jax.Array,
        count: Array,
        adapt: Array,
    ) -> tuple[EstimatedState, Draws]:
        sites = {name: site[:2] for name, site in arrays.items()}
        sources: dict[str, Any] = {name: site[2] for name, site in arrays.items()}

        def draw(index: int, state: EstimatedState) -> tuple[EstimatedState, Draws]:
            keys = jax.random.split(jax.random.fold_in(key, index), 5)
            jitter, uniform = jax.random.uniform(keys[0], (2,))
            first = jax.random.normal(keys[1], (self.target.size,))
            num_steps = jnp.ceil(_TRAJECTORY * (0.5 + jitter) / state.step_size).astype(int)

            def leap(step: int, carry: tuple) -> tuple:
                position, momentum, _, _ = carry
                position += (step > 0) * state.step_size * metric.push(momentum)
                step_key = jax.random.fold_in(keys[2], step)
                _, gradient, worth = noisy_gradient(self.target, position, sites, sources, step_key)
                gradient = metric.pull(gradient)
                kick = jnp.where((step == 0) | (step == num_steps), 0.5, 1) * state.step_size
                return position, momentum + kick * gradient, gradient, worth

            start = (state.position, first, 0 * first, jnp.float32(0))
            position, last, gradient, worth = jax.lax.fori_loop(0, num_steps + 1, leap, start)
            ends = jnp.stack([state.position, position]), keys[3:]
            old, new = jax.lax.map(lambda end: self._log_density(end[0], arrays, end[1]), ends)
            chance = acceptance(new - old + (first @ first - last @ last) / 2)
            position = jnp.where(uniform < chance, position, state.position)
            statistics = {
                "diverging": jnp.array(False),
                "acceptance_rate": chance,
                "n_steps": num_steps,
                "step_size": state.step_size,
                "effective_draws": worth,
            }
            factor = jnp.exp(adapt * _ADAPTATION_RATE * (chance - _TARGET_ACCEPTANCE))
            step_size = (state.step_size * factor).clip(_SHORTEST_STEP, _LONGEST_STEP)
            # A rejected end may be anywhere, and its gradient must not tune the metric.
            gradient = jnp.where(uniform < chance, gradient, 0)
            return EstimatedState(position, step_size), Draws(position, gradient, statistics)

        blank = dict.fromkeys(("acceptance_rate", "step_size", "effective_draws"), 0.0)
        blank |= {"diverging": False, "n_steps": 0}
        return repeat(draw, state, count, blank, self.target.size)

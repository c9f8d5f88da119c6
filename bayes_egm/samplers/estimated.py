"""HMC as Chen, Bhadra and Chakraborty run it: with Geyer's estimates of both z and ∇z.

Every leapfrog step draws afresh from the diagonal model φ = diag(θ), and so does each end of the
acceptance test. The ratio of two estimates is biased, so the run is audited like any other.
"""

import jax
import jax.numpy as jnp
import numpy as np

from bayes_egm.binding.density import Density
from bayes_egm.binding.target import Target
from bayes_egm.likelihoods.likelihood import Likelihood
from bayes_egm.model import Array, pytree
from bayes_egm.samplers.kernel import Batch, Draws, Kernel, Position, acceptance, tuned
from bayes_egm.samplers.metric import Metric
from bayes_egm.samplers.noisy import noisy_gradient

#: In the metric's standard deviations: about a quarter of an orbit.
_TRAJECTORY = 1.6
_FIRST_STEP, _SHORTEST_STEP, _LONGEST_STEP = 0.2, 0.04, 0.8
#: Noise in the test loses some proposals however short the steps are, so this is set low.
_TARGET_ACCEPTANCE = 0.6


@pytree
class EstimatedHamiltonian(Kernel):
    """``sources`` give the gradients. ``testers`` have more draws, since n multiplies log z."""

    density: Density
    sources: dict[str, Likelihood]
    testers: dict[str, Likelihood]
    name = "HMC"

    def init(self, position: np.ndarray, target: Target, rng: np.random.Generator) -> Position:
        return Position(position, np.float64(_FIRST_STEP))

    def _log_density(self, position: Array, key: jax.Array) -> jax.Array:
        total, thetas = self.density.prior(position)
        for index, (name, tester) in enumerate(self.testers.items()):
            log_z = tester.normalizer.log_z(thetas[name], jax.random.fold_in(key, index))
            total += tester.value(thetas[name], log_z)
        return total

    def run(self, state: Position, metric: Metric, batch: Batch) -> tuple[Position, Draws]:
        def draw(state: Position, key: jax.Array) -> tuple[Position, Draws]:
            keys = jax.random.split(key, 5)
            jitter, uniform = jax.random.uniform(keys[0], (2,))
            first = jax.random.normal(keys[1], (self.density.size,))
            num_steps = jnp.ceil(_TRAJECTORY * (0.5 + jitter) / state.step_size).astype(int)

            def leap(step: int, carry: tuple) -> tuple:
                position, momentum, _, _ = carry
                position += (step > 0) * state.step_size * metric.push(momentum)
                step_key = jax.random.fold_in(keys[2], step)
                _, gradient, worth = noisy_gradient(self.density, position, self.sources, step_key)
                gradient = metric.pull(gradient)
                kick = jnp.where((step == 0) | (step == num_steps), 0.5, 1) * state.step_size
                return position, momentum + kick * gradient, gradient, worth

            start = (state.position, first, 0 * first, jnp.float32(0))
            position, last, gradient, worth = jax.lax.fori_loop(0, num_steps + 1, leap, start)
            ends = jnp.stack([state.position, position]), keys[3:]
            old, new = jax.lax.map(lambda end: self._log_density(*end), ends)
            chance = acceptance(new - old + (first @ first - last @ last) / 2)
            position = jnp.where(uniform < chance, position, state.position)
            statistics = {
                "acceptance_rate": chance,
                "n_steps": num_steps,
                "step_size": state.step_size,
                "effective_draws": worth,
            }
            step_size = tuned(state.step_size, chance, _TARGET_ACCEPTANCE, batch)
            # A rejected end may be anywhere, and its gradient must not tune the metric.
            draw = Draws(position, jnp.where(uniform < chance, gradient, 0), statistics)
            return Position(position, step_size.clip(_SHORTEST_STEP, _LONGEST_STEP)), draw

        return batch.repeat(draw, state)

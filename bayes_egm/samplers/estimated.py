"""HMC as Chen, Bhadra and Chakraborty run it: with Geyer's estimates of both z and ∇z.

Every leapfrog step draws afresh from the diagonal model φ = diag(θ), and so does each end of the
acceptance test. The ratio of two estimates is biased, so the run is audited like any other.

With an unbiased estimate of the likelihood, which the chain keeps until it moves, the same kernel
is a valid pseudo-marginal one. The gradients' noise does not spoil that: a trajectory is reversed
by taking its random numbers in reverse order, which are as probable.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from bayes_egm.binding.density import Density
from bayes_egm.binding.target import Target
from bayes_egm.likelihoods.joint import Joint
from bayes_egm.likelihoods.likelihood import Likelihood
from bayes_egm.model import Array, pytree, static
from bayes_egm.samplers.kernel import Batch, Draws, Kernel, acceptance, choose_state, tuned
from bayes_egm.samplers.metric import Metric
from bayes_egm.samplers.noisy import noisy_gradient

#: In the metric's standard deviations: about a quarter of an orbit.
_TRAJECTORY = 1.6
_FIRST_STEP, _SHORTEST_STEP, _LONGEST_STEP = 0.2, 0.04, 0.8
#: Noise in the test loses some proposals however short the steps are, so this is set low.
_TARGET_ACCEPTANCE = 0.6


class Estimated(NamedTuple):
    """``estimate`` holds the log of the absolute density and its sign. NaN asks for a new one."""

    position: Array
    step_size: Array
    estimate: Array


@pytree
class EstimatedHamiltonian(Kernel):
    """``sources`` give the gradients. ``testers`` have more draws, since n multiplies log z."""

    density: Density
    sources: Joint
    testers: dict[str, Likelihood]
    unbiased: bool = static(default=False)
    name = "HMC"

    def init(self, position: np.ndarray, target: Target, rng: np.random.Generator) -> Estimated:
        return Estimated(position, np.float64(_FIRST_STEP), np.full(2, np.nan))

    def _estimate(self, position: Array, key: jax.Array) -> jax.Array:
        (total, thetas), signs = self.density.prior(position), 1.0
        for index, (name, tester) in enumerate(self.testers.items()):
            arguments = thetas[name], jax.random.fold_in(key, index)
            if self.unbiased:
                log_z, sign = tester.normalizer.signed_log_z(*arguments)
            else:
                log_z, sign = tester.normalizer.log_z(*arguments), 1.0
            total, signs = total + tester.value(thetas[name], log_z), signs * sign
        return jnp.array([total, signs])

    def run(self, state: Estimated, metric: Metric, batch: Batch) -> tuple[Estimated, Draws]:
        def draw(state: Estimated, key: jax.Array) -> tuple[Estimated, Draws]:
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
            ends = jnp.stack([state.position, position])
            old, new = jax.lax.fori_loop(
                (self.unbiased & jnp.isfinite(state.estimate[0])).astype(int),
                2,
                lambda at, both: both.at[at].set(self._estimate(ends[at], keys[3 + at])),
                jnp.stack([state.estimate] * 2),
            )
            chance = acceptance(new[0] - old[0] + (first @ first - last @ last) / 2)
            position, kept = choose_state(uniform < chance, (position, new), (state.position, old))
            statistics = {
                "acceptance_rate": chance,
                "n_steps": num_steps,
                "step_size": state.step_size,
                "effective_draws": worth,
            } | ({"sign": kept[1]} if self.unbiased else {})
            step_size = tuned(state.step_size, chance, _TARGET_ACCEPTANCE, batch)
            # A rejected end may be anywhere, and its gradient must not tune the metric.
            draw = Draws(position, jnp.where(uniform < chance, gradient, 0), statistics)
            return Estimated(position, step_size.clip(_SHORTEST_STEP, _LONGEST_STEP), kept), draw

        return batch.repeat(draw, state)

"""NumPyro's NUTS and HMC, which see the posterior through a metric as a near-standard normal."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.infer.hmc import hmc
from numpyro.infer.hmc_util import dual_averaging
from numpyro.infer.util import ParamInfo

from bayes_egm.binding.density import Density
from bayes_egm.binding.target import Target
from bayes_egm.likelihoods.joint import Joint
from bayes_egm.model import Array, pytree, static
from bayes_egm.samplers.kernel import Batch, Draws, Kernel, choose_state
from bayes_egm.samplers.metric import Metric

#: In whitened coordinates, stable for a few thousand unknowns.
_FIRST_STEP = 0.3
#: Under a good metric, longer steps than the usual rate of 0.2 allows give more draws a second.
REJECTION_RATE = 0.3
#: Three times the usual shrinkage of dual averaging, whose swings a short warm-up cannot afford.
_SHRINKAGE = 0.15
#: A trajectory has at most 2^this steps.
_DEEPEST = 9
#: Above any real potential, yet low enough that differences from it keep three places.
_UNKNOWN = np.float64(1e12)


class HamiltonianState(NamedTuple):
    position: Array
    potential: Array
    gradient: Array  # of the potential, in whitened coordinates
    averaging: tuple  # of dual averaging: the log step size, its average, and the scheme's own


@pytree
class Hamiltonian(Kernel):
    """NumPyro's NUTS or HMC. The step size is tuned to lose ``rejection_rate`` of the proposals."""

    density: Density
    likelihoods: Joint
    name: str = static(default="NUTS")
    rejection_rate: float = REJECTION_RATE

    def init(self, position: np.ndarray, target: Target, rng: np.random.Generator) -> Any:
        return self.restart(HamiltonianState(position, None, None, (None, np.log(_FIRST_STEP))))

    def restart(self, state: HamiltonianState) -> HamiltonianState:
        """Forget the gradient and the history of the step size, as the metric has changed.

        The next transition leaves a point with so high a potential, and finds the true one on its
        way. Working it out beforehand would compile the model twice, for a draw of warm-up.
        """
        log_step = np.float64(state.averaging[1])
        averaging = (log_step, log_step, np.float64(0), np.int64(0), log_step)
        return HamiltonianState(state.position, _UNKNOWN, 0 * state.position, averaging)

    def run(self, state: HamiltonianState, metric: Metric, batch: Batch) -> tuple[Any, Draws]:
        def potential(whitened: Array) -> jax.Array:
            position = state.position + metric.push(whitened)
            return -self.density.log_posterior(position, self.likelihoods)

        start, transition = hmc(potential, algo=self.name)
        # NUTS splits keys in many places, and the shorter generator is quicker to compile.
        short_key = jax.random.wrap_key_data(jax.random.key_data(batch.key)[:1], impl="philox2x32")
        inner = start(
            ParamInfo(jnp.zeros(self.density.size), state.potential, state.gradient),
            num_warmup=0,
            adapt_step_size=False,
            adapt_mass_matrix=False,
            trajectory_length=jnp.pi,
            max_tree_depth=_DEEPEST,
            rng_key=short_key,
        )
        update = dual_averaging(gamma=_SHRINKAGE)[1]

        def step(carry: tuple, key: jax.Array) -> tuple:
            inner, averaging = carry
            step_size = jnp.exp(jnp.where(batch.adapt, averaging[0], averaging[1]))
            inner = inner._replace(adapt_state=inner.adapt_state._replace(step_size=step_size))
            if self.name == "HMC":
                # A fixed length resonates with some period of the posterior.
                length = jnp.pi * jax.random.uniform(key, minval=0.3)
                length = length.clip(step_size, 2**_DEEPEST * step_size)
                inner = inner._replace(trajectory_length=length)
            inner = transition(inner)
            updated = update(1 - self.rejection_rate - inner.accept_prob, averaging)
            statistics = {
                "diverging": inner.diverging,
                "energy": inner.energy,
                "lp": -inner.potential_energy,
                "n_steps": inner.num_steps,
                "acceptance_rate": inner.accept_prob,
                "step_size": step_size,
            }
            draw = Draws(state.position + metric.push(inner.z), -inner.z_grad, statistics)
            return (inner, choose_state(batch.adapt, updated, averaging)), draw

        (inner, averaging), draws = batch.repeat(step, (inner, state.averaging))
        position = state.position + metric.push(inner.z)
        return HamiltonianState(position, inner.potential_energy, inner.z_grad, averaging), draws

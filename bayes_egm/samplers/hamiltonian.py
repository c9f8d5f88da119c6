"""NumPyro's NUTS and HMC, which see the posterior through a metric as a near-standard normal."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.infer.hmc import hmc
from numpyro.infer.hmc_util import dual_averaging
from numpyro.infer.util import ParamInfo

from bayes_egm.binding.target import Target
from bayes_egm.model.edges import Array
from bayes_egm.samplers.kernel import Draws, Kernel, choose_state, repeat
from bayes_egm.samplers.metric import Metric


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

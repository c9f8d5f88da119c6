"""The exchange algorithm and double Metropolis-Hastings: random walks in which z cancels.

Propose θ′, draw a data set x′ from p_θ′, and accept with the ratio of priors times

    q_θ′(x) q_θ(x′) / (q_θ(x) q_θ′(x′)) = exp((θ′ − θ) · (ΣT(x) − ΣT(x′))).

The walk takes its shape from the pilot's metric, and is thinned to one draw per dimension's
worth of steps.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from bayes_egm.binding.target import Target
from bayes_egm.engine.exact import Exact
from bayes_egm.engine.gibbs import sweeps
from bayes_egm.model.edges import Array
from bayes_egm.samplers.kernel import Draws, Kernel, acceptance, choose_state, repeat
from bayes_egm.samplers.metric import Metric
from bayes_egm.samplers.runtime import Runtime

_TARGET_ACCEPTANCE = 0.234


class ExchangeState(NamedTuple):
    position: Array
    step_size: Array


@dataclass(frozen=True, eq=False)
class Exchange(Kernel):
    """With ``num_sweeps``, x′ is that many Gibbs sweeps on from x. With None, it is exact."""

    target: Target
    name: str
    num_sweeps: int | None

    @property
    def arrays(self) -> tuple:  # type: ignore[override]
        sites = {
            site.name: (
                site.rows.statistics,
                site.rows.codes.repeat(site.rows.counts.astype(int), 1),
            )
            for site in self.target.sites
        }
        return sites, self.num_sweeps

    def init(self, position: np.ndarray, rng: np.random.Generator) -> ExchangeState:
        return ExchangeState(position, np.float64(1.7 / len(position) ** 0.5))

    def retune(
        self, metric: Any, positions: np.ndarray, gradients: np.ndarray, runtime: Runtime
    ) -> Any:
        return metric

    def block(
        self,
        state: ExchangeState,
        arrays: tuple,
        metric: Metric,
        key: jax.Array,
        count: Array,
        adapt: Array,
    ) -> tuple[ExchangeState, Draws]:
        size, (sites, num_sweeps) = self.target.size, arrays
        spaces = {site.name: site.rows.space for site in self.target.sites}
        num_steps = max(size, 10)

        def walk(current: tuple, step_size: Array, key: jax.Array) -> tuple[tuple, jax.Array]:
            position, log_prior, thetas = current
            move_key, accept_key, *keys = jax.random.split(key, 2 + len(sites))
            position += step_size * metric.push(jax.random.normal(move_key, (size,)))
            proposed_prior, proposed = self.target.prior(position)
            log_ratio = proposed_prior - log_prior
            for (name, (statistics, codes)), site_key in zip(sites.items(), keys, strict=True):
                space, theta = spaces[name], proposed[name]
                if num_sweeps is None:
                    auxiliary = Exact(space).draw(theta, site_key, codes.shape[1])
                else:
                    auxiliary = sweeps(space, theta, codes, site_key, num_sweeps)
                change = theta - thetas[name]
                log_ratio += change @ statistics - space.dot_statistics(change, auxiliary).sum()
            chance = acceptance(log_ratio)
            accepted = jax.random.uniform(accept_key) < chance
            return choose_state(accepted, (position, proposed_prior, proposed), current), chance

        def step(index: int, carry: tuple) -> tuple[tuple, Draws]:
            current, step_size = carry
            keys = jax.random.split(jax.random.fold_in(key, index), num_steps)
            current, chances = jax.lax.scan(lambda c, k: walk(c, step_size, k), current, keys)
            statistics = {
                "diverging": jnp.array(False),
                "acceptance_rate": chances.mean(),
                "step_size": step_size,
            }
            step_size *= jnp.exp(adapt * 0.2 * (chances.mean() - _TARGET_ACCEPTANCE))
            return (current, step_size), Draws(current[0], jnp.zeros(size), statistics)

        start = ((state.position, *self.target.prior(state.position)), state.step_size)
        blank = {"diverging": False, "acceptance_rate": 0.0, "step_size": 0.0}
        (current, step_size), draws = repeat(step, start, count, blank, size)
        return ExchangeState(current[0], step_size), draws

"""The exchange algorithm and double Metropolis-Hastings: random walks in which z cancels.

Propose θ′, draw a data set x′ from p_θ′, and accept with the ratio of priors times

    q_θ′(x) q_θ(x′) / (q_θ(x) q_θ′(x′)) = exp((θ′ − θ) · (ΣT(x) − ΣT(x′))).

The walk takes its shape from the pilot's metric, and is thinned to one draw per dimension's
worth of steps.
"""

from typing import Any

import jax
import numpy as np

from bayes_egm.binding.density import Density
from bayes_egm.binding.site import Site
from bayes_egm.binding.target import Target
from bayes_egm.engine import FOR_SAMPLING, Exact, Population
from bayes_egm.errors import InputError
from bayes_egm.likelihoods.likelihood import Likelihood
from bayes_egm.model import Array, pytree, static
from bayes_egm.samplers.kernel import (
    Batch,
    Draws,
    Kernel,
    Position,
    acceptance,
    choose_state,
    tuned,
)
from bayes_egm.samplers.methods import Method, Prepared
from bayes_egm.samplers.metric import Metric
from bayes_egm.samplers.runtime import Runtime

#: The best rate for a random walk in many dimensions, and the step that gives it here times √size.
_TARGET_ACCEPTANCE, _FIRST_STEP = 0.234, 1.7


@pytree
class Exchange(Kernel):
    """With ``num_sweeps``, x′ is that many Gibbs sweeps on from x. With None, it is exact.

    Each likelihood holds its rows, as chains, in place of a normalizer.
    """

    density: Density
    likelihoods: dict[str, Likelihood]
    name: str = static()
    num_sweeps: int | None

    def init(self, position: np.ndarray, target: Target, rng: np.random.Generator) -> Position:
        return Position(position, np.float64(_FIRST_STEP / len(position) ** 0.5))

    def retune(self, metric: Any, seen: Draws, target: Target, runtime: Runtime) -> Any:
        return metric

    def run(self, state: Position, metric: Metric, batch: Batch) -> tuple[Position, Draws]:
        size = self.density.size

        def walk(current: tuple, step_size: Array, key: jax.Array) -> tuple[tuple, jax.Array]:
            position, log_prior, thetas = current
            move_key, accept_key, *keys = jax.random.split(key, 2 + len(thetas))
            position += step_size * metric.push(jax.random.normal(move_key, (size,)))
            proposed_prior, proposed = self.density.prior(position)
            log_ratio = proposed_prior - log_prior
            for (name, likelihood), own_key in zip(self.likelihoods.items(), keys, strict=True):
                rows = likelihood.normalizer
                theta, change = proposed[name], proposed[name] - thetas[name]
                if self.num_sweeps is None:
                    auxiliary = Exact(rows.space).draw(theta, own_key, rows.codes.shape[1])
                else:
                    auxiliary = rows.swept(theta, own_key, self.num_sweeps).codes
                mean = rows.space.dot_statistics(change, auxiliary).mean()
                log_ratio += likelihood.value(change, mean)
            chance = acceptance(log_ratio)
            accepted = jax.random.uniform(accept_key) < chance
            return choose_state(accepted, (position, proposed_prior, proposed), current), chance

        def step(carry: tuple, key: jax.Array) -> tuple[tuple, Draws]:
            (current, step_size), keys = carry, jax.random.split(key, max(size, 10))
            current, chances = jax.lax.scan(lambda c, k: walk(c, step_size, k), current, keys)
            statistics = {"acceptance_rate": chances.mean(), "step_size": step_size}
            step_size = tuned(step_size, chances.mean(), _TARGET_ACCEPTANCE, batch)
            return (current, step_size), Draws(current[0], None, statistics)

        start = ((state.position, *self.density.prior(state.position)), state.step_size)
        (current, step_size), draws = batch.repeat(step, start)
        return Position(current[0], step_size), draws


class DoubleMetropolisMethod(Method):
    """Liang's double Metropolis-Hastings: Gibbs sweeps from the data stand in for exact draws."""

    def prepare(self, site: Site, thetas: np.ndarray, runtime: Runtime) -> Prepared:
        codes = site.rows.codes.repeat(site.rows.counts.astype(int), 1)
        return Prepared.of(site, Likelihood.of(site.rows, Population.from_codes(site.space, codes)))

    def kernel(self, target: Target, likelihoods: dict, shortening: float = 1.0) -> Kernel:
        return Exchange(target.density, likelihoods, self.name, int(np.ceil(4 * self.effort)))


class ExchangeMethod(DoubleMetropolisMethod):
    """The exchange algorithm of Murray, Ghahramani and MacKay, which is exact."""

    audited = False

    def check(self, site: Site) -> None:
        super().check(site)
        if not FOR_SAMPLING.sums(site.space):
            raise InputError(
                "The exchange algorithm needs exact draws, which end at 2^24 states. Use "
                "--likelihood auto or double-mh."
            )

    def kernel(self, target: Target, likelihoods: dict, shortening: float = 1.0) -> Kernel:
        return Exchange(target.density, likelihoods, self.name, None)

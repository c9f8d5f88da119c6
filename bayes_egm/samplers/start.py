"""Where chains start: the u whose θ is nearest the independence model, whatever the prior."""

import jax
import numpy as np
import scipy.optimize

from bayes_egm.binding.target import Target
from bayes_egm.model.edges import Array
from bayes_egm.samplers.runtime import Runtime


def starting_position(target: Target, runtime: Runtime) -> np.ndarray:
    """Minimise the misfit in standard errors of the data, with u kept near zero."""
    if not target.graphs:
        return np.zeros(target.size)
    goals, weights = {}, {}
    for site in target.graphs:
        goal = site.rows.independence_fit()
        rows = site.rows.space.statistics(site.rows.resample(512, runtime.rng), np.float32)
        goals[site.name] = goal
        weights[site.name] = site.rows.num_rows * (rows.var(axis=0, dtype=float) + 0.01)

    @jax.jit
    @jax.value_and_grad
    def misfit(position: Array) -> Array:
        thetas = target.prior(position)[1]
        squares = (weights[name] @ (thetas[name] - goal) ** 2 for name, goal in goals.items())
        return sum(squares) + position @ position

    best = scipy.optimize.minimize(
        lambda position: jax.device_get(misfit(position)),
        np.zeros(target.size),
        jac=True,
        method="L-BFGS-B",
        options={"maxiter": 300},
    )
    return best.x if np.isfinite(best.fun) else np.zeros(target.size)

"""Where chains start: the u whose θ is nearest the independence model, whatever the prior."""

import numpy as np
import scipy.optimize

from bayes_egm.binding.target import Target
from bayes_egm.samplers.runtime import Runtime
from bayes_egm.samplers.simulator import NUM_CHAINS


def starting_position(target: Target, runtime: Runtime) -> np.ndarray:
    """Minimise the misfit in standard errors of the data, with u kept near zero."""
    if not target.graphs:
        return np.zeros(target.size)
    goals, weights = {}, {}
    for site in target.graphs:
        goal = site.rows.independence_fit()
        rows = site.rows.space.statistics(site.rows.resample(NUM_CHAINS, runtime.rng), np.float32)
        goals[site.name] = goal
        weights[site.name] = site.rows.num_rows * (rows.var(axis=0, dtype=float) + 0.01)

    def misfit(position: np.ndarray) -> tuple[float, np.ndarray]:
        thetas = target.density.thetas(position)
        misses = {name: thetas[name] - goal for name, goal in goals.items()}
        slopes = {name: 2 * (weights[name] * miss)[None] for name, miss in misses.items()}
        value = sum(weights[name] @ miss**2 for name, miss in misses.items()) + position @ position
        return value, target.density.pull_back(position, slopes)[0] + 2 * position

    origin, options = np.zeros(target.size), {"maxiter": 300}
    best = scipy.optimize.minimize(misfit, origin, jac=True, method="L-BFGS-B", options=options)
    return best.x if np.isfinite(best.fun) else origin

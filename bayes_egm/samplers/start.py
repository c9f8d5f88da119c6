"""Where chains start: the u whose θ is nearest the independence model, whatever the prior."""

from dataclasses import replace

import numpy as np
import scipy.optimize
from scipy.special import logit

from bayes_egm.binding.target import Target
from bayes_egm.samplers.runtime import Runtime
from bayes_egm.samplers.simulator import NUM_CHAINS


def starting_position(target: Target, runtime: Runtime) -> np.ndarray:
    """Minimise the misfit in standard errors of the data, with u kept near zero."""
    if not target.graphs:
        return np.zeros(target.size)
    goals, weights, origin = {}, {}, np.zeros(target.size)
    for site in target.graphs:
        space, codes = site.space, site.rows.resample(NUM_CHAINS, runtime.rng)
        shared = replace(space, units=replace(space.units, num_shifts=0, num_edge_shifts=0))
        variances = shared.statistics(codes, np.float32).var(axis=0, dtype=float)
        goals[site.name] = site.rows.independence_fit()
        # A free shift is held at zero with about the weight of one row.
        own = site.rows.num_rows * (variances + 0.01)
        weights[site.name] = np.pad(own, (0, space.size - len(own)), constant_values=0.1)
    ridge = np.ones(target.size)
    if target.outcomes:  # whose own parameters may lie far from zero
        slopes = {name: np.sin(1.0 + np.arange(len(goal)))[None] for name, goal in goals.items()}
        somewhere = runtime.rng.uniform(0.1, 0.2, target.size)
        ridge[target.density.pull_back(somewhere, slopes)[0] == 0] = 1e-4

    def misfit(position: np.ndarray) -> tuple[float, np.ndarray]:
        thetas, outcomes = target.density.at(position, lambda parts: (parts.thetas, parts.outcomes))
        misses = {name: thetas[name] - goal for name, goal in goals.items()}
        value = sum(weights[name] @ miss**2 for name, miss in misses.items()) + ridge @ position**2
        slopes = {name: 2 * (weights[name] * miss)[None] for name, miss in misses.items()}
        slopes |= {name: np.full((1, len(x)), -2.0) for name, x in outcomes.items()}
        value -= 2 * sum(x.sum() for x in outcomes.values())
        return value, target.density.pull_back(position, slopes)[0] + 2 * ridge * position

    options = {"maxiter": 300}
    best = scipy.optimize.minimize(misfit, origin, jac=True, method="L-BFGS-B", options=options)
    return best.x if np.isfinite(best.fun) else origin


def empty_graph(target: Target, position: np.ndarray) -> np.ndarray:
    """The position with no edge present, and any learnt rate at a few edges for each node."""
    position = position.copy()
    for name, slab in target.slabs.items():
        position[target.indices(name)] = 0
        if (rate := f"{slab.name}_inclusion_rate") in target.shapes:
            position[target.indices(rate)] = logit(min(0.5, 2 / np.sqrt(slab.allowed.sum())))
    return position

"""Quantities that do not change when hidden units are permuted or flipped."""

from itertools import compress

import numpy as np

from bayes_egm.binding.site import Site
from bayes_egm.engine import EVERY_DRAW, Exact, exact_at, exact_normalizer, gradient_at
from bayes_egm.samplers.runtime import Runtime, in_parallel
from bayes_egm.samplers.simulator import Simulator

#: Simulation then adds about a tenth to the posterior variance of a moment.
_ROWS_PER_DATA_ROW = 10


def moment_names(site: Site) -> list[str]:
    """Of the visible moments: the node, with the statistic if it has several, and then the pair."""
    space, visible = site.space, ~site.hidden
    nodes = [
        site.names[node] + f", {statistic}" * (space.node_shape[1] > 1)
        for node, statistic in np.argwhere(visible[:, None] & space.free_nodes)
    ]
    return [*nodes, *compress(space.edge_set.titles(site.names), space.edge_set.among(visible))]


def invariants(site: Site, thetas: np.ndarray, runtime: Runtime) -> dict[str, np.ndarray]:
    """At (chain, draw, d) θ: the visible moments and, if it can be summed, the log-likelihood."""
    space, flat = site.space, thetas.reshape(-1, thetas.shape[-1]).astype(float)
    visible = ~site.hidden
    kept = np.append(visible[:, None] & space.free_nodes, space.edge_set.among(visible))
    if EVERY_DRAW.allowed(runtime.enumeration).sums(space):
        moments = in_parallel(gradient_at, ((Exact(space), theta) for theta in flat))
    else:
        simulator = Simulator(site, runtime, clamped=False)
        mixing = simulator.mixing(flat)
        num_sweeps = simulator.sweeps_for(_ROWS_PER_DATA_ROW, 1, mixing)
        runs = simulator.runs(flat, mixing.burn_in, num_sweeps, "visible moments")
        moments = (run.moments for run in runs)
    # A pair's statistic is twice its product.
    halves = np.where(np.arange(space.size) < space.num_node_terms, 1, 0.5)
    found = {"visible_moments": np.array([(m * halves)[kept] for m in moments], np.float32)}
    if runtime.sums(site, EVERY_DRAW):
        # Every row has a hidden unit, so the normalizer holds the whole likelihood.
        found["log_likelihood"] = -site.rows.num_rows * exact_at(exact_normalizer(site.rows), flat)
    return {name: x.reshape(*thetas.shape[:2], *x.shape[1:]) for name, x in found.items()}

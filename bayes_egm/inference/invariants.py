"""Quantities that do not change when hidden units are permuted or flipped."""

import jax
import numpy as np

from bayes_egm.families.theta import Array
from bayes_egm.inference.audit import can_enumerate, gradient_of
from bayes_egm.inference.context import Context, in_parallel
from bayes_egm.inference.simulator import Simulator
from bayes_egm.inference.target import Site
from bayes_egm.normalizers.base import Normalizer
from bayes_egm.normalizers.exact import Exact
from bayes_egm.normalizers.gaps import exact_normalizer

_QUICK_STATES = 2**21
#: Simulation then adds about a tenth to the posterior variance of a moment.
_ROWS_PER_DATA_ROW = 10


def invariants(site: Site, thetas: np.ndarray, context: Context) -> dict[str, np.ndarray]:
    """At (chain, draw, d) θ: the visible moments and, if it can be summed, the log-likelihood."""
    space, flat = site.data.space, thetas.reshape(-1, thetas.shape[-1]).astype(float)
    visible = ~site.hidden
    kept = np.concatenate(
        [
            (visible[:, None] & space.free_nodes).ravel(),
            np.outer(visible, visible)[np.triu_indices(len(visible), 1)],
        ]
    )
    if context.enumeration and space.num_states <= _QUICK_STATES:
        moments = in_parallel(gradient_of, ((Exact(space), theta) for theta in flat))
    else:
        simulator = Simulator(site, context, clamped=False)
        mixing = simulator.mixing(flat)
        num_sweeps = simulator.sweeps_for(_ROWS_PER_DATA_ROW, 1, mixing)
        runs = simulator.runs(flat, mixing.burn_in, num_sweeps, "visible moments")
        moments = (run.moments for run in runs)
    # A pair's statistic is twice its product.
    halves = np.where(np.arange(space.size) < space.num_node_terms, 1, 0.5)
    found = {"visible_moments": np.array([(m * halves)[kept] for m in moments], np.float32)}
    if can_enumerate(site, context, _QUICK_STATES):
        normalizer = jax.device_put(exact_normalizer(site.data))
        # Every row has a hidden unit, so the normalizer holds the whole likelihood.
        values = in_parallel(_value_of, ((normalizer, theta) for theta in flat))
        found["log_likelihood"] = -site.data.num_rows * np.array(list(values))
    return {name: x.reshape(*thetas.shape[:2], *x.shape[1:]) for name, x in found.items()}


@jax.jit
def _value_of(normalizer: Normalizer, theta: Array) -> jax.Array:
    return normalizer.log_z(theta)

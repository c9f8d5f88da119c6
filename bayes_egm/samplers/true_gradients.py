"""The gradient of the true log posterior at some draws, by summing or by fresh simulation."""

from typing import Any

import jax
import numpy as np

from bayes_egm.binding.site import Site
from bayes_egm.binding.target import Target
from bayes_egm.engine import exact_normalizer, gradient_at
from bayes_egm.likelihoods.likelihood import Likelihood, value_and_gradient_of
from bayes_egm.samplers.runtime import Runtime, in_parallel
from bayes_egm.samplers.simulator import Mixing, Simulator

#: Simulation then moves the audit's estimate of a mean by 1/√300, or 0.06 standard deviations.
_ROWS_PER_DATA_ROW = 300


def gradient_residuals(
    target: Target,
    positions: np.ndarray,
    fixed: dict[str, Any] | None,
    runtime: Runtime,
    effort: float,
) -> tuple[np.ndarray, list[np.ndarray], Mixing | None]:
    """The true gradient in u, one or two independent estimates of r, and the worst Gibbs check."""
    thetas, slopes, mixings = target.density.thetas(positions), {}, []
    copies = 2 if fixed and not all(runtime.sums(s) for s in target.sites) else 1
    for site in target.sites:
        repeated = np.tile(thetas[site.name], (copies, 1)) if fixed else thetas.pop(site.name)
        rows = copies**2 * _ROWS_PER_DATA_ROW
        moments, mixing = normalizer_gradients(site, repeated, effort * rows, runtime)
        likelihood = Likelihood.of(site.rows)
        for row in moments:  # in place, since these are as large as the draws
            row[:] = likelihood.gradient(row.astype(float))
        slopes[site.name] = moments.reshape(copies, -1, site.space.size)
        mixings += [mixing] if mixing else []
    del repeated, moments
    worst = max(mixings, key=lambda mixing: (not mixing.agreed, mixing.sweeps), default=None)
    gradients = target.density.gradients(
        positions, {n: x[0] for n, x in slopes.items()}, np.float32
    )
    if not fixed:
        return gradients, [gradients], worst
    held = jax.device_put(fixed)
    used = [[value_and_gradient_of(held[n], x)[1] for x in thetas[n].astype(float)] for n in slopes]
    twins = np.concatenate(list(slopes.values()), axis=-1) - np.hstack(used)
    return gradients, list(twins.astype(np.float32)), worst


def normalizer_gradients(
    site: Site, thetas: np.ndarray, rows_per_data_row: float, runtime: Runtime
) -> tuple[np.ndarray, Mixing | None]:
    """The true gradient of the site's normalizer at each θ."""
    if runtime.sums(site):
        normalizer = jax.device_put(exact_normalizer(site.rows))
        return np.array(
            list(in_parallel(gradient_at, ((normalizer, t) for t in thetas.astype(float))))
        ), None
    simulator = Simulator(site, runtime)
    mixing = simulator.mixing(thetas)
    num_sweeps = simulator.sweeps_for(rows_per_data_row, len(thetas), mixing)
    # Moments are averaged over further sweeps, so half the burn-in of a single state is enough.
    runs = simulator.runs(thetas, max(4, mixing.burn_in // 2), num_sweeps, "simulating")
    row = np.dtype((thetas.dtype, thetas.shape[1]))
    return np.fromiter((run.moments for run in runs), row), mixing

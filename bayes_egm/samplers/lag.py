"""Slowing noisy HMC along the few directions in which Gibbs chains are slow.

Chains with an autocorrelation time of τ steps lag behind θ, and their noise adds up. Both heat
that direction, by about step size × τ × (1 + rows / chains) / 2, and so widen the posterior of
broad summaries such as a node's strength. Shrinking the metric there divides the heat by the
same factor, and costs little, since no single edge has much of its variance in one direction.

Counts and measurements can be so strongly linked that the spreads along those directions lag too,
and there are too many of those to damp. Their chains get more sweeps at each step, and so do those
of a graph whose edges are born and die.
"""

from typing import Any

import numpy as np
import scipy.linalg

from bayes_egm.binding.site import Site
from bayes_egm.binding.target import Target
from bayes_egm.likelihoods.fresh import SlowModes
from bayes_egm.model import Array, deviations
from bayes_egm.samplers.chains import evenly_spaced
from bayes_egm.samplers.metric import NUM_SLOWED, LowRankMetric, SlowedMetric
from bayes_egm.samplers.runtime import Runtime
from bayes_egm.samplers.simulator import Simulator

#: The chains' memory is read at this lag, from short paths at a few θ.
_NUM_THETAS, _BURN_IN, _NUM_SWEEPS, _LAG = 8, 8, 40, 3
#: Heat that the thermostat and the friction absorb, and the most that a direction is slowed.
_TOLERATED_HEAT, _MOST_SLOWING = 0.5, 8
_MOST_SWEEPS = 24
#: Sweeps for each of autocorrelation time, where each unit has slow directions of its own.
_UNDER_EDGE_SHIFTS = 3.0


def undamped(metric: Any, target: Target) -> SlowedMetric:
    rank = min(target.size, NUM_SLOWED)
    damping = LowRankMetric(np.float64(1), np.zeros((rank, target.size)), np.zeros(rank))
    return SlowedMetric(metric, damping, 1, {site.name: no_modes(site) for site in target.graphs})


def slowed(
    metric: Any,
    target: Target,
    positions: np.ndarray,
    heat_per_sweep: float,
    sweeps_per_time: float,
    runtime: Runtime,
    moving: Array = 1,
) -> SlowedMetric:
    """``heat_per_sweep`` is the heat for each sweep of autocorrelation time.

    For each such sweep of the slowest direction, a step gets ``sweeps_per_time``, or 1 in all.
    ``moving`` is the share of the time for which each entry of u moves.
    """
    thetas = target.density.thetas(evenly_spaced(positions[None], _NUM_THETAS))
    rows: list[Array] = []
    modes = {site.name: slow_modes(site, thetas[site.name], runtime) for site in target.graphs}
    times = {name: (1 + own.memory) / (1 - own.memory) for name, own in modes.items()}
    slowest = max(map(np.max, times.values()))
    wanted = sweeps_per_time * slowest
    if any(site.space.units.num_edge_shifts for site in target.graphs):
        wanted = max(wanted, _UNDER_EDGE_SHIFTS * (slowest - 1.25))
    num_sweeps = int(np.clip(np.ceil(wanted), 1, _MOST_SWEEPS))
    for site in target.graphs:
        heat = (times[site.name] - 1) * heat_per_sweep / num_sweeps
        factors = (heat / _TOLERATED_HEAT).clip(0, _MOST_SLOWING)
        scaled = modes[site.name].covariances * np.sqrt(site.rows.num_rows * factors)[:, None]
        centre = positions.mean(axis=0, dtype=float)
        rows += map(metric.pull, moving * target.density.pull_back(centre, {site.name: scaled}))
    padded = np.vstack([*rows, np.zeros((NUM_SLOWED, target.size))])
    _, sizes, directions = np.linalg.svd(padded, full_matrices=False)
    shrink = (1 + sizes[:NUM_SLOWED] ** 2) ** -0.5 - 1
    damping = LowRankMetric(np.float64(1), directions[:NUM_SLOWED], shrink)
    return SlowedMetric(metric, damping, num_sweeps, modes)


def slow_modes(site: Site, thetas: np.ndarray, runtime: Runtime) -> SlowModes:
    space, simulator = site.space, Simulator(site, runtime, clamped=False)
    paths = [simulator.path(theta, _BURN_IN, _NUM_SWEEPS) for theta in thetas]

    def centred_scores(path: np.ndarray) -> np.ndarray:
        scores = space.scores_at(path, np.float32).reshape(-1, path.shape[1])
        return deviations(space, path, scores.T).T

    shift = _LAG * paths[0].shape[1] // _NUM_SWEEPS
    now, later = np.zeros((2, *[space.num_scores * len(space.signs)] * 2))
    for scores in map(centred_scores, paths):
        now += scores @ scores.T / (scores.shape[1] * len(paths))
        later += scores[:, :-shift] @ scores[:, shift:].T / ((scores.shape[1] - shift) * len(paths))
    memory, modes = scipy.linalg.eigh((later + later.T) / 2, now + 1e-6 * np.eye(len(now)))
    # Less the size of a chance correlation, which the root would magnify.
    memory = memory[-NUM_SLOWED:] - 2 * np.sqrt(len(now) / (len(paths) * paths[0].shape[1]))
    correlation = memory.clip(0, 0.999) ** (1 / _LAG)
    covariances = np.zeros((len(memory), space.size))
    for path in paths:
        weights = modes[:, -NUM_SLOWED:].T.astype(np.float32) @ centred_scores(path)
        nodes = space.look_up(space.node_statistics.astype(np.float32), path)
        scores = space.scores_at(path, np.float32)
        for total, row in zip(covariances, weights, strict=True):
            weighted = scores * row
            packed = space.pack(nodes @ row, weighted, scores)
            total += space.stack(path, packed, weighted, scores, nodes, row)
    found = no_modes(site)
    found.memory[: len(memory)] = correlation
    found.covariances[: len(memory)] = covariances / (len(paths) * paths[0].shape[1])
    return found


def no_modes(site: Site) -> SlowModes:
    return SlowModes(
        np.zeros(NUM_SLOWED, np.float32), np.zeros((NUM_SLOWED, site.space.size), np.float32)
    )

"""log z itself with an error bar, free or given each row's observed nodes.

A sum is exact where that is affordable. Otherwise it is annealed from the independence model
that has the same marginals. The forward run tends to fall short of log z and the reverse run to
overshoot it, so together they bracket it.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import numpy as np
from scipy.special import expit

from bayes_egm.engine.annealing import (
    NUM_PARTICLES,
    TRUNCATED_SWEEPS,
    Particles,
    anneal_layer,
    log_mean_weight,
    run_annealing,
    run_sweeps,
)
from bayes_egm.engine.bipartite import side_work, summed_sides
from bayes_egm.engine.clamped import Clamped, completions, condition, joined, unjoined_log_z
from bayes_egm.engine.exact import Exact, ExactByUnit
from bayes_egm.engine.normalizer import Normalizer, log_z_at
from bayes_egm.engine.policy import ONCE, Budget, affordable_chains
from bayes_egm.engine.randomness import random_key
from bayes_egm.model import GAP, Array, Machine, Rows, StateSpace, bipartite

_TARGET_ERROR = 0.01
_FEWEST_STEPS, _MOST_STEPS = 200, 4000
_MOST_WORK = 4 * 10**11  # steps times particles times the square of the nodes
_ROW_PARTICLES, _ROW_STEPS, _MEAN_FIELD_STEPS = 16, 100, 30
#: Over all units, where they are few.
_UNIT_PARTICLES = 8192


class LogZ(NamedTuple):
    """log z and its standard error, with the forward and reverse estimates that it combines.

    All three agree, and the error is zero, when the sum was exact.
    """

    value: float
    error: float
    forward: float
    reverse: float

    @classmethod
    def exact(cls, value: float) -> "LogZ":
        return cls(float(value), 0.0, float(value), float(value))


def exact_log_z(space: StateSpace, theta: np.ndarray, budget: Budget = ONCE) -> LogZ | None:
    """Where all rows share θ. None if there are too many states, or if the sum underflows."""
    value, nothing = np.nan, np.full((space.num_nodes, 1), GAP)
    if (machine := bipartite(space)) and 4 * side_work(machine, nothing)[0] <= budget.states:
        value = summed_sides(machine, theta, nothing)[0]
    elif budget.sums(space):
        value = exact_at(Exact(space), theta)
    return LogZ.exact(value) if np.isfinite(value) else None


def exact_at(normalizer: Normalizer | Clamped | ExactByUnit, thetas: np.ndarray) -> Array:
    """Its log z at (..., d) θ, in double precision."""
    with jax.enable_x64():
        values = np.asarray(
            log_z_at(normalizer, thetas.reshape(-1, thetas.shape[-1]).astype(float))
        )
    return (
        values.reshape(*thetas.shape[:-1], *values.shape[1:])[()] if thetas.ndim > 1 else values[0]
    )


def annealed_log_z(
    data: Rows, theta: np.ndarray, rng: np.random.Generator
) -> tuple[LogZ, np.ndarray]:
    """log z from both directions, and the forward run's draws, which owe nothing to the data.

    The reverse run starts from Gibbs chains that began at rows of ``data``.
    """
    space = data.space
    count = affordable_chains(space, NUM_PARTICLES)
    settled = Particles(space, theta, data.resample(count, rng), 0.0, 0.0)
    settled = settled.moved(theta, _FEWEST_STEPS, rng)
    base = Rows.from_codes(space, settled.codes).independence_fit()
    num_steps = _FEWEST_STEPS
    affordable = _MOST_STEPS if bipartite(space) else _MOST_WORK // (count * space.num_nodes**2)
    most = int(np.clip(affordable, _FEWEST_STEPS, _MOST_STEPS))
    while True:
        start = Particles.independent(space, base, rng, count)
        forward, back = start.moved(theta, num_steps, rng), settled.moved(base, num_steps, rng)
        reverse = start.log_z - back.log_z
        error = max(np.hypot(forward.error, back.error), abs(forward.log_z - reverse)) / 2
        if error <= _TARGET_ERROR or num_steps == most:
            estimates = (forward.log_z + reverse) / 2, error, forward.log_z, reverse
            return LogZ(*map(float, estimates)), forward.codes
        # The variance of a log weight falls as 1 / steps.
        num_steps = min(int(num_steps * max(2, 1.5 * (error / _TARGET_ERROR) ** 2)), most)


def unit_offsets(
    data: Rows, theta: np.ndarray, rng: np.random.Generator, budget: Budget = ONCE
) -> tuple[np.ndarray, np.ndarray]:
    """(units,) log z in each unit less that of an unshifted row, and its error."""
    space, middle, errors = data.space, theta[: data.space.unshifted.size], np.zeros(1)
    if not space.varies:
        return np.zeros(1), errors
    if budget.sums(space):
        offsets = exact_at(ExactByUnit(space), theta) - exact_at(Exact(space.unshifted), middle)
        if np.isfinite(offsets).all():
            return offsets, np.zeros(len(offsets))
    total = affordable_chains(space, _UNIT_PARTICLES)
    starts = data.unshifted().resample(total, rng)
    draws = run_sweeps(space.unshifted, middle, starts, _FEWEST_STEPS, rng)
    count = max(_ROW_PARTICLES, total // space.num_units)

    def estimate(units: np.ndarray) -> np.ndarray:
        log_weights = to_units(space, theta, draws, units[0].repeat(count), rng)[1]
        log_mean, error = log_mean_weight(log_weights.reshape(-1, count))
        return np.stack([log_mean + error**2 / 2, error])

    everything = np.arange(space.num_units)[None]
    offsets, errors = in_chunks(estimate, everything, total // count)
    return offsets, errors


def to_units(
    space: StateSpace,
    theta: np.ndarray,
    draws: np.ndarray,
    units: np.ndarray,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Anneal some of the draws of an unshifted row to (rows,) units: codes, log weights."""
    picks = np.resize(rng.permutation(draws.shape[1]), len(units))
    unshifted = theta * (np.arange(space.size) < space.unshifted.size)
    codes = space.with_units(draws[:, picks], units)
    return run_annealing(space, unshifted, theta, codes, _ROW_STEPS, rng)


def corner_bound(space: StateSpace, theta: np.ndarray, rng: np.random.Generator) -> float:
    """A lower bound on log z, from chains started with every node at its least or greatest value.

    A mode in such a corner can hold most of the probability and still escape annealing. The
    bound is E log q + Σ_j H(x_j | the other nodes), less four standard errors.
    """
    starts = np.repeat(space.extremes, NUM_PARTICLES // 2, axis=1)
    codes = run_sweeps(space, theta, starts, 20, rng)
    logits = space.conditional_logits(theta, codes)
    surprise = (space.log_sums(logits) - space.chosen(logits, codes)).sum(axis=0)
    bounds = (space.log_q(theta, codes) + surprise).reshape(2, -1)
    return float((bounds.mean(axis=1) - 4 * bounds.std(axis=1) / bounds.shape[1] ** 0.5).max())


def clamped_log_z(
    space: StateSpace,
    theta: np.ndarray,
    codes: np.ndarray,
    rng: np.random.Generator,
    budget: Budget = ONCE,
    rough: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """(rows,) log z(θ | each row's observed nodes), and (rows,) its standard error.

    ``rough`` spends a sixteenth as much on annealing a row, which is enough for a mean over many.
    """
    values = in_chunks(partial(unjoined_log_z, space, theta), codes)
    errors, linked, machine = np.zeros(len(values)), joined(space, theta, codes), bipartite(space)
    work = side_work(machine, codes) if machine else completions(space, codes)
    summed = linked & budget.affords(work * linked)
    if machine and summed.any():
        values[summed] = in_chunks(partial(summed_sides, machine, theta), codes[:, summed])
    elif summed.any():
        values[summed] = exact_at(Clamped.from_codes(space, codes[:, summed]), theta)
    if (rest := (linked & ~summed) | np.isnan(values)).any():
        effort = np.array([_ROW_STEPS, _ROW_PARTICLES]) // (4 if rough else 1)
        values[rest], errors[rest] = annealed_rows(
            space, theta, codes[:, rest], rng, *effort.tolist()
        )
    return values, errors


def annealed_rows(
    space: StateSpace,
    theta: np.ndarray,
    codes: np.ndarray,
    rng: np.random.Generator,
    num_steps: int = _ROW_STEPS,
    num_particles: int = _ROW_PARTICLES,
) -> np.ndarray:
    """(2, rows) ``clamped_log_z`` by annealing. With one step it is Geyer's estimate."""

    def estimate(part: np.ndarray) -> np.ndarray:
        gaps = (part[: space.num_nodes] == GAP).astype(np.float32)
        if isinstance(space, Machine) and num_steps > 1 and not gaps[space.blocks[0]].any():
            return _annealed_hidden(space, theta, part, rng, num_steps, num_particles)
        base = np.where(space.on_pairs(space.edge_set.pairs(gaps @ gaps.T) > 0), 0, theta)
        if isinstance(space, Machine) and num_steps > 1:
            # A machine's biases offset large weights. Keep each lost edge's pull at one half.
            base[: space.num_nodes] += space.edges(theta - base).sum(axis=1)
        copies = np.repeat(part, num_particles, axis=1)
        free = copies == GAP
        # Without an edge between two gaps, one sweep is an exact draw.
        num_sweeps = 1 if space.least_total is None else TRUNCATED_SWEEPS
        starts = run_sweeps(space, base, copies.clip(0), num_sweeps, rng, free)
        log_weights = run_annealing(space, base, theta, starts, num_steps, rng, free)[1]
        log_mean, error = log_mean_weight(log_weights.reshape(-1, num_particles))
        return np.stack([unjoined_log_z(space, base, part) + log_mean, error])

    return in_chunks(estimate, codes, max(1, 4096 // num_particles))


def _annealed_hidden(
    machine: Machine,
    theta: np.ndarray,
    codes: np.ndarray,
    rng: np.random.Generator,
    num_steps: int,
    num_particles: int,
) -> np.ndarray:
    """``annealed_rows`` for complete rows: the hidden units alone, from each row's mean field."""
    hidden = slice(machine.layers[0], None)
    observed, logits = condition(machine, theta, codes)
    fields, weights = (
        logits[hidden, 1] - logits[hidden, 0],
        2 * machine.edges(theta)[hidden, hidden],
    )
    means = np.full(fields.shape, 0.5)
    for _ in range(_MEAN_FIELD_STEPS):
        means += (expit(fields + weights @ means) - means) / 2
    base = fields + weights @ means
    start, end = (
        (np.triu(edges).astype("f4"), own.repeat(num_particles, axis=1).astype("f4"))
        for edges, own in ((0 * weights, base), (weights, fields))
    )
    with jax.enable_x64(False):
        log_weights = np.asarray(anneal_layer(start, end, random_key(rng), num_steps), float)
    log_mean, error = log_mean_weight(log_weights.reshape(-1, num_particles))
    return np.stack([observed + np.logaddexp(0, base).sum(axis=0) + log_mean, error])


def in_chunks(
    function: Callable[[np.ndarray], np.ndarray], codes: np.ndarray, size: int = 4096
) -> np.ndarray:
    """Apply a function of (p, rows) codes to ``size`` rows at a time, to bound its memory."""
    starts = range(0, codes.shape[1], size)
    return np.concatenate([function(codes[:, at : at + size]) for at in starts], axis=-1)


def mean_error(common: float, errors: np.ndarray, shares: np.ndarray) -> float:
    """The error of a weighted mean of rows' log-likelihoods that share one log z.

    Each row's estimate falls short by about half its variance, and that does not average out.
    """
    return float(np.linalg.norm([common, *(shares * errors), shares @ errors**2 / 2]))

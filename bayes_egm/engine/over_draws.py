"""log z at every posterior draw, free or given a row's observed nodes.

A sum is exact where that is quick. Otherwise it is found in two parts: with care at an anchor,
the mean of a chain's draws, and then by a short annealing from the anchor to each draw.
"""

from typing import NamedTuple

import numpy as np

from bayes_egm.engine.annealing import log_mean_weight, run_annealing, run_sweeps
from bayes_egm.engine.clamped import Clamped, completions, joined, unjoined_log_z
from bayes_egm.engine.exact import ExactByUnit
from bayes_egm.engine.log_z import (
    annealed_log_z,
    annealed_rows,
    corner_bound,
    exact_at,
    exact_log_z,
    mean_error,
    to_units,
    unit_offsets,
)
from bayes_egm.engine.policy import NEVER, ONCE, Budget
from bayes_egm.model import GAP, Rows, StateSpace, spaced

_ROWS_AT_ONCE, _PILOT_DRAWS, _BURN_IN = 512, 8, 100
_FREE_PARTICLES, _ROW_PARTICLES = 128, 8


class Sums(NamedTuple):
    """Logs of sums.

    Attributes:
        values: (chain, draw, rows).
        noise: (rows,) the variance of the error that each draw has on its own.
        error: (rows,) the standard error of the mean over the draws.
    """

    values: np.ndarray
    noise: np.ndarray
    error: np.ndarray

    @classmethod
    def exact(cls, values: np.ndarray) -> "Sums":
        return cls(values, np.zeros(values.shape[-1]), np.zeros(values.shape[-1]))

    @classmethod
    def of_chains(cls, chains: list[tuple[np.ndarray, np.ndarray, np.ndarray]]) -> "Sums":
        """From each chain's values and variances, both (draw, rows), and its anchor's error."""
        values, variances, errors = (np.array(part) for part in zip(*chains, strict=True))
        noise = variances.mean(axis=(0, 1))
        # The anchors' errors may be a bias that they share, so averaging does not shrink them.
        common = (errors**2).mean(axis=0)
        return cls(values, noise, np.sqrt(common + noise / values[..., 0].size))


class _Effort(NamedTuple):
    particles: int
    variance: float  # to aim for, in each draw's estimate
    most_steps: int


def simulates(rows: Rows, draws: np.ndarray, budget: Budget) -> bool:
    """Whether any sum for these data must be simulated."""
    work = completions(rows.space, rows.codes) * joined(rows.space, draws, rows.codes)
    return not (budget.sums(rows.space) and budget.affords(work).all())


def free_sums(data: Rows, draws: np.ndarray, rng: np.random.Generator, budget: Budget) -> Sums:
    """log z(θ) at (chain, draw, d) draws, with one row for each unit."""
    space = data.space
    if budget.sums(space):
        values = exact_at(ExactByUnit(space), draws)
        if np.isfinite(values).all():
            return Sums.exact(values)
    # The noise enters every row's log-likelihood, so more rows call for less of it.
    particles = max(_ROW_PARTICLES, min(_FREE_PARTICLES, 4 * _FREE_PARTICLES // space.num_units))
    variance = min(1e-3, 0.3 / data.num_rows) * min(space.num_units, 50)
    effort, chains = _Effort(particles, variance, 256), []
    for thetas in draws:
        anchor = thetas.mean(axis=0)
        middle = anchor[: space.unshifted.size]
        log_z, codes = annealed_log_z(data.unshifted(), middle, rng)
        log_z = exact_log_z(space.unshifted, middle, ONCE.allowed(budget != NEVER)) or log_z
        error = max(log_z.error, corner_bound(space.unshifted, middle, rng) - log_z.value)
        offsets, errors = unit_offsets(data, anchor, rng, ONCE.allowed(budget != NEVER))
        if space.varies:
            units = np.arange(space.num_units).repeat(particles)
            codes = to_units(space, anchor, codes, units, rng)[0]
        else:
            codes = codes[:, rng.permutation(codes.shape[1])[:particles]]
        ratios, variances = _log_ratios(space, anchor, thetas, codes, None, effort, rng)
        # What is kept of each unit's own error is its part in the mean over the rows.
        error = mean_error(error, errors, data.unit_shares)
        chains.append((log_z.value + offsets + ratios, variances, np.full(len(errors), error)))
    return Sums.of_chains(chains)


def row_sums(
    space: StateSpace,
    codes: np.ndarray,
    draws: np.ndarray,
    rng: np.random.Generator,
    budget: Budget,
) -> Sums:
    """log z(θ | each row's observed nodes), which is log q for a complete row."""
    sums = Sums.exact(np.full((*draws.shape[:2], codes.shape[1]), np.nan))
    complete, linked = (codes != GAP).all(axis=0), joined(space, draws, codes)
    sums.values[..., complete] = draws @ space.statistics(codes[:, complete]).T
    sums.values[..., complete] += space.look_up(space.log_base, codes[:, complete]).sum(axis=0)
    if (closed := ~complete & ~linked).any():
        part = codes[:, closed]
        for at in np.ndindex(draws.shape[:2]):
            sums.values[at][closed] = unjoined_log_z(space, draws[at], part)
    if (summed := linked & budget.affords(completions(space, codes) * linked)).any():
        sums.values[..., summed] = exact_at(Clamped.from_codes(space, codes[:, summed]), draws)
    rest = np.flatnonzero(np.isnan(sums.values).any(axis=(0, 1)))
    for start in range(0, len(rest), _ROWS_AT_ONCE):
        rows = rest[start : start + _ROWS_AT_ONCE]
        annealed = _annealed_rows(space, codes[:, rows], draws, rng)
        for whole, piece in zip(sums, annealed, strict=True):
            whole[..., rows] = piece
    return sums


def _annealed_rows(
    space: StateSpace, codes: np.ndarray, draws: np.ndarray, rng: np.random.Generator
) -> Sums:
    effort = _Effort(_ROW_PARTICLES, 0.045, 64)
    copies = np.repeat(codes, effort.particles, axis=1)
    free, chains = copies == GAP, []
    for thetas in draws:
        anchor = thetas.mean(axis=0)
        values, errors = annealed_rows(space, anchor, codes, rng, num_steps=100, num_particles=32)
        start = Rows.from_codes(space, codes).filled(copies, rng)
        start = run_sweeps(space, anchor, start, _BURN_IN, rng, free)
        ratios, variances = _log_ratios(space, anchor, thetas, start, free, effort, rng)
        chains.append((values + errors**2 / 2 + ratios, variances, errors))
    return Sums.of_chains(chains)


def _log_ratios(
    space: StateSpace,
    anchor: np.ndarray,
    thetas: np.ndarray,
    codes: np.ndarray,
    free: np.ndarray | None,
    effort: _Effort,
    rng: np.random.Generator,
) -> np.ndarray:
    """(2, draw, rows) log z(θ) − log z(anchor) and its variance, from chains at the anchor."""

    def estimate(theta: np.ndarray, num_steps: int) -> tuple[np.ndarray, np.ndarray]:
        nonlocal codes
        # Sweeping between draws keeps one set of starting points from biasing them all.
        codes = run_sweeps(space, anchor, codes, 1 + num_steps // 8, rng, free)
        log_weights = run_annealing(space, anchor, theta, codes, num_steps, rng, free)[1]
        log_mean, error = log_mean_weight(log_weights.reshape(-1, effort.particles))
        # The mean weight is unbiased, so its log falls short by half its variance.
        return log_mean + error**2 / 2, error**2

    num_steps, pilot = 2, thetas[spaced(len(thetas), _PILOT_DRAWS)]
    while num_steps < effort.most_steps:
        if np.mean([estimate(theta, num_steps)[1] for theta in pilot]) <= effort.variance:
            break
        num_steps *= 2
    return np.stack([estimate(theta, num_steps) for theta in thetas], axis=1)

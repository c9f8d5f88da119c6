"""The distribution of a row's gaps given its observed cells, averaged over draws of θ.

A row with few enough ways to fill its gaps is summed exactly. Clamped Gibbs chains serve the rest.
"""

from collections.abc import Iterator
from typing import NamedTuple

import jax
import numpy as np

from bayes_egm.engine.annealing import run_sweeps
from bayes_egm.engine.clamped import Clamped, completions
from bayes_egm.engine.policy import OFTEN
from bayes_egm.engine.randomness import random_key
from bayes_egm.model import GAP, StateSpace

_ROWS_AT_ONCE, _BURN_IN, _SWEEPS, _BATCHES = 1024, 200, 10, 5

#: How many values of θ the Gibbs chains pass through, however few there are.
NUM_STAGES = 200


class Conditionals(NamedTuple):
    """(p, K, rows) probabilities and their Monte Carlo errors.

    ``stuck`` (rows,) marks where chains started at opposite extremes did not meet.
    """

    probabilities: np.ndarray
    errors: np.ndarray
    stuck: np.ndarray


def conditionals(
    space: StateSpace, thetas: np.ndarray, codes: np.ndarray, rng: np.random.Generator
) -> Conditionals:
    """For each cell of (p, rows) ``codes``. Only the entries of gaps have a meaning."""
    found = np.zeros((2, *space.values.shape, codes.shape[1]))
    stuck = np.zeros(codes.shape[1], bool)
    summed = _summable(space, codes)
    for rows in _chunks(summed):
        clamped = Clamped.from_codes(space, codes[:, rows])
        with jax.enable_x64():
            for each in map(np.asarray, map(clamped.marginals, thetas)):
                found[..., rows] += np.array([each, each**2]) / len(thetas)
    found[1] = np.sqrt((found[1] - found[0] ** 2).clip(0) / len(thetas))
    summed &= np.isfinite(found[0]).all(axis=(0, 1))  # a sum can underflow
    thetas = np.resize(thetas, (max(NUM_STAGES, len(thetas)), space.size))
    for rows in _chunks(~summed & (codes == GAP).any(axis=0)):
        batches = _gibbs_batches(space, thetas, codes[:, rows], rng)
        found[0][..., rows] = batches.mean(axis=(0, 1))
        found[1][..., rows] = batches.std(axis=(0, 1), ddof=1) / np.sqrt(2 * _BATCHES)
        apart = np.abs(np.subtract(*batches.mean(axis=1))).max(axis=1)
        stuck[rows] = ((apart > 0.5) & (codes[: space.num_nodes, rows] == GAP)).any(axis=0)
    return Conditionals(found[0], found[1], stuck)


def filled(
    space: StateSpace, thetas: np.ndarray, codes: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """(len(thetas), p, rows) ``codes`` with the gaps of each row drawn together, once per θ."""
    sets = np.repeat(codes[None], len(thetas), axis=0)
    summed = _summable(space, codes)
    for rows in _chunks(summed):
        clamped = Clamped.from_codes(space, codes[:, rows])
        with jax.enable_x64():
            sets[..., rows] = [clamped.filled(theta, random_key(rng)) for theta in thetas]
    spread = space.masses(np.where(space.continuous[:, None] | ~space.possible, space.log_base, 0))
    for rows in _chunks(~summed & (codes == GAP).any(axis=0)):
        free = codes[:, rows] == GAP
        for theta, own in zip(thetas, sets, strict=True):
            drawn = space.with_units(space.draw_codes(spread, len(rows), rng), 0)
            start = np.where(free, drawn, codes[:, rows])
            own[:, rows] = run_sweeps(space, theta, start, _BURN_IN, rng, free)
    return sets


def _summable(space: StateSpace, codes: np.ndarray) -> np.ndarray:
    return (codes == GAP).any(axis=0) & OFTEN.affords(completions(space, codes))


def _chunks(chosen: np.ndarray) -> Iterator[np.ndarray]:
    rows = np.flatnonzero(chosen)
    return (rows[start : start + _ROWS_AT_ONCE] for start in range(0, len(rows), _ROWS_AT_ONCE))


def _gibbs_batches(
    space: StateSpace, thetas: np.ndarray, codes: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """(2, batch, p, K, rows) mean node conditionals, from a low start and from a high one."""
    gaps, ends = codes == GAP, space.with_units(space.extremes, 0)
    state = np.hstack([np.where(gaps, end[:, None], codes) for end in ends.T])
    free = np.tile(gaps, 2)
    state = run_sweeps(space, thetas[0], state, _BURN_IN, rng, free)
    batches = np.zeros((_BATCHES, *space.values.shape, state.shape[1]))
    for total, batch in zip(batches, np.array_split(thetas, _BATCHES), strict=True):
        for theta in batch:
            state = run_sweeps(space, theta, state, _SWEEPS, rng, free)
            total += space.masses(space.conditional_logits(theta, state)) / len(batch)
    return np.stack(np.split(batches, 2, axis=-1))

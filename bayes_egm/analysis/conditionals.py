"""The distribution of a row's gaps given its observed cells, averaged over draws of θ.

A row with few enough ways to fill its gaps is summed exactly. Clamped Gibbs chains serve the rest.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from bayes_egm.families.space import GAP, StateSpace
from bayes_egm.normalizers.evidence import run_annealing

#: In multiply-adds: the most to spend on the exact sums of one row, and of all rows together.
_ROW_WORK, _TOTAL_WORK = 2e9, 2e10
_MOST_CELLS = 2**23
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
    space: StateSpace,
    thetas: np.ndarray,
    codes: np.ndarray,
    rng: np.random.Generator,
    enumeration: bool = True,
) -> Conditionals:
    """For each cell of (p, rows) ``codes``. Only the entries of gaps have a meaning."""
    found = np.zeros((2, *space.values.shape, codes.shape[1]))
    stuck = np.zeros(codes.shape[1], bool)
    summed = _summable(space, len(thetas), codes) & enumeration
    for row, states, mass in _enumerate(space, thetas, codes, summed):
        gaps = codes[:, row] == GAP
        each = (states[gaps, None] == np.arange(space.num_codes)[:, None]) @ mass
        found[0, gaps, :, row] = each.mean(axis=-1)
        found[1, gaps, :, row] = each.std(axis=-1) / np.sqrt(len(thetas))
    thetas = np.resize(thetas, (max(NUM_STAGES, len(thetas)), space.size))
    for rows in _chunks(~summed & (codes == GAP).any(axis=0)):
        batches = _gibbs_batches(space, thetas, codes[:, rows], rng)
        found[0][..., rows] = batches.mean(axis=(0, 1))
        found[1][..., rows] = batches.std(axis=(0, 1), ddof=1) / np.sqrt(2 * _BATCHES)
        apart = np.abs(np.subtract(*batches.mean(axis=1))).max(axis=1)
        stuck[rows] = ((apart > 0.5) & (codes[:, rows] == GAP)).any(axis=0)
    return Conditionals(found[0], found[1], stuck)


def filled(
    space: StateSpace,
    thetas: np.ndarray,
    codes: np.ndarray,
    rng: np.random.Generator,
    enumeration: bool = True,
) -> np.ndarray:
    """(len(thetas), p, rows) ``codes`` with the gaps of each row drawn together, once per θ."""
    sets = np.repeat(codes[None], len(thetas), axis=0)
    summed = _summable(space, len(thetas), codes) & enumeration
    for row, states, mass in _enumerate(space, thetas, codes, summed):
        picks = (mass.cumsum(axis=0)[:-1] < rng.random(len(thetas))).sum(axis=0)
        sets[:, :, row] = states[:, picks].T
    sizes = space.possible.sum(axis=1)[:, None]
    for rows in _chunks(~summed & (codes == GAP).any(axis=0)):
        free = codes[:, rows] == GAP
        for theta, own in zip(thetas, sets, strict=True):
            start = np.where(free, rng.integers(sizes, size=free.shape), codes[:, rows])
            own[:, rows] = run_annealing(space, theta, theta, start, _BURN_IN, rng, free)[0]
    return sets


def _summable(space: StateSpace, num_thetas: int, codes: np.ndarray) -> np.ndarray:
    """(rows,) the cheapest rows with gaps, for as long as the allowance lasts."""
    gaps = codes == GAP
    count = np.exp(np.minimum(np.log(space.possible.sum(axis=1)) @ gaps, 100))
    # Forming the statistics costs about as much as 50 products with them.
    work = np.where(gaps.any(axis=0), count * space.size * (num_thetas + 50), 0)
    order, spent = np.argsort(work, kind="stable"), np.empty(len(work))
    spent[order] = work[order].cumsum()
    fits = count * max(space.size, num_thetas) <= 2 * _MOST_CELLS
    return gaps.any(axis=0) & fits & (work <= _ROW_WORK) & (spent <= _TOTAL_WORK)


def _enumerate(
    space: StateSpace, thetas: np.ndarray, codes: np.ndarray, chosen: np.ndarray
) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Each chosen row, its (p, M) completions, and their (M, len(thetas)) probabilities."""
    supports = [np.flatnonzero(possible) for possible in space.possible]
    for row in np.flatnonzero(chosen).tolist():
        gaps = np.flatnonzero(codes[:, row] == GAP)
        ways = np.array(list(itertools.product(*(supports[node] for node in gaps))))
        states = np.repeat(codes[:, row, None], len(ways), axis=1)
        states[gaps] = ways.T
        log_base = space.look_up(space.log_base, states).sum(axis=0)
        yield row, states, softmax(space.statistics(states) @ thetas.T + log_base[:, None], axis=0)


def _chunks(chosen: np.ndarray) -> Iterator[np.ndarray]:
    rows = np.flatnonzero(chosen)
    return (rows[start : start + _ROWS_AT_ONCE] for start in range(0, len(rows), _ROWS_AT_ONCE))


def _gibbs_batches(
    space: StateSpace, thetas: np.ndarray, codes: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """(2, batch, p, K, rows) mean node conditionals, from a low start and from a high one."""
    gaps, highest = codes == GAP, space.possible.sum(axis=1)[:, None] - 1
    state, free = np.hstack([codes.clip(0), np.where(gaps, highest, codes)]), np.tile(gaps, 2)
    state = run_annealing(space, thetas[0], thetas[0], state, _BURN_IN, rng, free)[0]
    batches = np.zeros((_BATCHES, *space.values.shape, state.shape[1]))
    for total, batch in zip(batches, np.array_split(thetas, _BATCHES), strict=True):
        for theta in batch:
            state = run_annealing(space, theta, theta, state, _SWEEPS, rng, free)[0]
            total += softmax(space.conditional_logits(theta, state), axis=1) / len(batch)
    return np.stack(np.split(batches, 2, axis=-1))

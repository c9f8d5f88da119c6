"""Standard errors from the Fisher information, and the parameters that have no finite estimate.

The maximum is at infinity when the data lie on a face of the convex hull of the statistics. The
information across that face then vanishes (Geyer, 2009), which is how it is recognised here.
"""

from dataclasses import replace

import jax
import numpy as np
import scipy.linalg
from scipy.optimize import linprog

from bayes_egm.engine import NUM_PARTICLES, Population, in_chunks, random_key, simulate
from bayes_egm.model import Rows
from bayes_egm.optimisers.coordinates import Coordinates

#: The most parameters for which the information is formed and inverted.
MOST_PARAMETERS = 6000
_MOST_FLAT_DIRECTIONS = 100
_NO_INFORMATION = 1e-3  # in rows
_THINNING = 3


def standard_errors(
    information: np.ndarray, coordinates: Coordinates, free: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """(d,) standard errors of θ, and (d,) whether the data leave a parameter unbounded.

    Args:
        information: of all rows together, among the ``free`` coordinates.
        free: (d,) the coordinates that were estimated, and are not held at a bound.
    """
    space = coordinates.space
    ridged = information + _NO_INFORMATION * np.eye(len(information))
    try:
        covariance = scipy.linalg.cho_solve(scipy.linalg.cho_factor(ridged), np.eye(len(ridged)))
    except np.linalg.LinAlgError:  # with gaps, noise can push a vanishing eigenvalue below zero
        values, axes = np.linalg.eigh(information)
        covariance = axes / (values.clip(0) + _NO_INFORMATION) @ axes.T
    split = space.num_node_terms
    jacobian = coordinates.pull_back(np.eye(split, space.size))[:, free]
    spread = jacobian @ covariance
    variance, square = np.zeros((2, space.size))
    variance[free], square[free] = covariance.diagonal(), (covariance**2).sum(axis=1)
    for part, nodes in ((variance, spread * jacobian), (square, spread**2)):
        part[:split] = nodes.sum(axis=1)
        part[split:] /= coordinates.scales**2
    # This much of the variance is held in check by the ridge alone.
    ridge_part = _NO_INFORMATION * square
    unbounded = ridge_part > variance / 2
    estimated = np.append(space.free_nodes, free[split:])
    errors = np.sqrt(np.where(estimated & ~unbounded, variance + ridge_part, np.nan))
    return errors, unbounded & estimated


def unbounded_nodes(data: Rows) -> np.ndarray:
    """(p, S) the node terms that are infinite whatever the edges are, so under a penalty too.

    That is so when some direction keeps the odds among a node's observed values, and lowers those
    of a value that was never observed.
    """
    space = data.space
    unbounded = np.zeros(space.node_shape, bool)
    for node, (codes, table) in enumerate(zip(data.codes, space.node_statistics, strict=True)):
        seen = np.isin(np.arange(space.num_codes), codes)
        offsets = table - table[seen.argmax()]
        flat = scipy.linalg.null_space(offsets[seen])
        unseen = offsets[space.possible[node] & ~seen] @ flat
        if unseen.size:
            found = linprog(unseen.sum(axis=0), unseen, np.zeros(len(unseen)), bounds=(-1, 1))
            if found.fun < -1e-6:
                unbounded[node] = np.abs(flat @ found.x) > 1e-9
    return unbounded & space.free_nodes


def empty_triangles(data: Rows) -> np.ndarray:
    """(pairs,) the edges among three binary nodes in which a pattern and its opposite never occur.

    After an empty 2 × 2 cell this is the commonest face, and it too shows in the counts of pairs.
    """
    space = data.space
    found = np.zeros((space.num_nodes, space.num_nodes), bool)
    if space.num_codes == 2 and not data.has_gaps:
        one_way = (data.codes * data.counts) @ (1.0 - data.codes).T
        differ, others = one_way + one_way.T, ~np.eye(space.num_nodes, dtype=bool)
        for node, row in enumerate(differ):
            two_sides = row[:, None] + row
            empty = (two_sides == differ) | (two_sides + differ == 2 * data.num_rows)
            empty &= others & np.outer(others[node], others[node])
            found |= empty
            found[node] |= empty.any(axis=1)
    return space.edge_set.pairs(found | found.T)


def simulated_information(
    data: Rows,
    coordinates: Coordinates,
    free: np.ndarray,
    chains: Population,
    theta: np.ndarray,
    rng: np.random.Generator,
) -> tuple[np.ndarray, bool]:
    """The information n Cov(T) − Σ_rows Cov(T | observed nodes), from chains at equilibrium.

    Also says whether the data could be checked for lying on a face.
    """
    size = int(free.sum())
    num_draws = max(8 * size, 20_000, min(20 * data.num_rows, 2e10 / size**2, 1e6))
    states = []
    for _ in range(int(num_draws // NUM_PARTICLES) + 1):
        run = simulate(chains, theta.astype(np.float32), random_key(rng), _THINNING, 0)
        chains = jax.device_get(run.chains)
        states.append(chains.codes.astype(np.int16))
    draws = np.hstack([codes[:, :NUM_PARTICLES] for codes in states])
    clamped = [codes[:, NUM_PARTICLES:] for codes in states]

    statistics = _Statistics(coordinates, free)
    rows = np.hstack([data.complete().codes, clamped[-1]])
    on_face = _on_face(statistics, rows, draws)
    if on_face is not None and on_face.mean() > 0.5:
        draws = draws[:, on_face]
    # The inverse of a sample covariance is too large by this factor.
    inflation = draws.shape[1] / (draws.shape[1] - size)
    information = data.num_rows * inflation * statistics.covariance(draws)
    if data.has_gaps:
        half = len(clamped) // 2
        repeats = int(np.clip(num_draws // clamped[0].shape[1], 1, half))
        pairs = np.vstack([np.hstack(clamped[:repeats]), np.hstack(clamped[half:][:repeats])])
        information -= statistics.squared_differences(pairs) / (2 * repeats)
    return information, on_face is not None


class _Statistics:
    """Sums over the statistics of many states, formed a block at a time."""

    def __init__(self, coordinates: Coordinates, free: np.ndarray) -> None:
        self._coordinates, self._free = coordinates, free
        self.size = int(free.sum())
        self.block = max(256, 2**22 // len(free))

    def __call__(self, codes: np.ndarray) -> np.ndarray:
        return self._coordinates.statistics(codes)[:, self._free]

    def covariance(self, codes: np.ndarray) -> np.ndarray:
        distinct = Rows.from_codes(self._coordinates.space, codes)
        shares = replace(distinct, counts=distinct.counts / codes.shape[1])
        mean = self._coordinates.pull_back(shares.statistics)[self._free]
        total = np.zeros((self.size, self.size))
        for at in range(0, len(shares.counts), self.block):
            part = slice(at, at + self.block)
            rows = (self(shares.codes[:, part]) - mean) * np.sqrt(shares.counts[part, None])
            total += rows.T @ rows
        return total

    def squared_differences(self, pairs: np.ndarray) -> np.ndarray:
        """Σ (T − T′)(T − T′)ᵀ over (2 p, rows) codes that stack two states."""
        total = np.zeros((self.size, self.size))
        for at in range(0, pairs.shape[1], self.block):
            rows = np.subtract(*map(self, np.split(pairs[:, at : at + self.block], 2)))
            total += rows.T @ rows
        return total


def _on_face(statistics: _Statistics, rows: np.ndarray, draws: np.ndarray) -> np.ndarray | None:
    """Which draws lie on the smallest face that holds the data; None if too costly to tell.

    Only a direction in which the data's statistics are constant can lead off a face, and it does
    if no draw goes beyond the data along it.
    """
    if rows.shape[1] + _MOST_FLAT_DIRECTIONS < statistics.size:
        return None
    covariance, tiny = statistics.covariance(rows), 1e-6 / rows.shape[1]
    inside = np.ones(draws.shape[1], bool)
    if scipy.linalg.lapack.dpotrf(covariance - tiny * np.eye(len(covariance)))[1] == 0:
        return inside
    flat = scipy.linalg.eigh(covariance, subset_by_value=(-np.inf, tiny))[1]
    if flat.shape[1] > _MOST_FLAT_DIRECTIONS:
        return None
    level = statistics(rows[:, :1])
    offsets = in_chunks(lambda part: ((statistics(part) - level) @ flat).T, draws, statistics.block)
    offsets, which = np.unique(offsets.T.round(9), axis=0, return_inverse=True)
    left = np.ones(len(offsets), bool)
    while left.any() and flat.size:
        bounds = np.full(left.sum(), 1e-7)
        found = linprog(offsets[left].sum(axis=0), offsets[left], bounds, bounds=(-1, 1))
        if not found.success:
            return None
        below = left & (offsets @ found.x < -1e-3)
        if not below.any():
            break
        left &= ~below
    return left[which.ravel()]

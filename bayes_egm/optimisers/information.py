"""Standard errors from the Fisher information, and the parameters that have no finite estimate.

The maximum is at infinity when the data lie on a face of the convex hull of the statistics. The
information across that face then vanishes (Geyer, 2009), which is how it is recognised here.
"""

from collections.abc import Iterator
from dataclasses import replace

import jax
import numpy as np
import scipy.linalg
from scipy import sparse
from scipy.optimize import linprog

from bayes_egm.engine import Population, in_chunks, random_key, simulate
from bayes_egm.model import GAP, Rows
from bayes_egm.optimisers.coordinates import Coordinates

#: The most parameters for which the information is formed and inverted.
MOST_PARAMETERS = 6000
_MOST_FLAT_DIRECTIONS = 100
_NO_INFORMATION = 1e-3  # in rows
_THINNING, _FEWEST_STATES = 3, 20


def standard_errors(
    information: np.ndarray, coordinates: Coordinates, free: np.ndarray, wanted: sparse.csr_array
) -> tuple[np.ndarray, np.ndarray]:
    """(k,) standard errors, and (k,) whether the data leave a parameter unbounded.

    Args:
        information: of all rows together, among the ``free`` coordinates.
        free: (d,) the coordinates that were estimated, and are not held at a bound.
        wanted: (k, d) the linear functions of θ to report. The first d go with its entries.
    """
    space = coordinates.space
    covariance = inverse(information)
    mixed, jacobian, sources, factors = _jacobian(coordinates, free, wanted)
    spread = jacobian @ covariance
    variance, square = np.zeros((2, space.size))
    variance[free], square[free] = covariance.diagonal(), (covariance**2).sum(axis=1)
    variance, square = variance[sources] * factors**2, square[sources] * factors**2
    variance[mixed], square[mixed] = (spread * jacobian).sum(axis=1), (spread**2).sum(axis=1)
    # This much of the variance is held in check by the ridge alone.
    ridge_part = _NO_INFORMATION * square
    unbounded = ridge_part > variance / 2
    estimated = np.append(space.free_nodes, free[space.num_node_terms :])
    estimated[space.shape_terms] = np.tile(space.free_nodes.ravel(), len(space.units.shaped))
    estimated = np.pad(estimated, (0, len(sources) - space.size), constant_values=True)
    errors = np.sqrt(np.where(estimated & ~unbounded, variance + ridge_part, np.nan))
    return errors, unbounded & estimated


def inverse(information: np.ndarray) -> np.ndarray:
    """With a slight ridge, which holds a parameter that the data leave unbounded."""
    ridged = information + _NO_INFORMATION * np.eye(len(information))
    try:
        return scipy.linalg.cho_solve(scipy.linalg.cho_factor(ridged), np.eye(len(ridged)))
    except np.linalg.LinAlgError:  # with gaps, noise can push a vanishing eigenvalue below zero
        values, axes = np.linalg.eigh(information)
        return axes / (values.clip(0) + _NO_INFORMATION) @ axes.T


def _jacobian(
    coordinates: Coordinates, free: np.ndarray, wanted: sparse.csr_array
) -> tuple[np.ndarray, ...]:
    """∂/∂u of k functions: which mix coordinates, and their rows; (k,) the others' one entry."""
    space, wanted = coordinates.space, sparse.csr_array(wanted)
    diagonal = np.zeros(space.size)
    diagonal[space.pair_terms] = np.tile(1 / coordinates.scales, 1 + space.num_edge_regressors)
    sources = wanted.indices[wanted.indptr[:-1]]
    factors = wanted.data[wanted.indptr[:-1]] * diagonal[sources] * (np.diff(wanted.indptr) == 1)
    mixed = np.flatnonzero(factors == 0)
    return mixed, coordinates.pull_back(wanted[mixed].toarray())[:, free], sources, factors


def in_theta(
    changes: np.ndarray, coordinates: Coordinates, free: np.ndarray, wanted: sparse.csr_array
) -> np.ndarray:
    """(n, k) changes of ``wanted``, from (n, d) changes of u that are zero where it is not free."""
    mixed, jacobian, sources, factors = _jacobian(coordinates, free, wanted)
    result = changes[:, sources] * factors.astype(changes.dtype)
    result[:, mixed] = changes[:, free] @ jacobian.T
    return result


def unbounded_effects(data: Rows) -> np.ndarray:
    """(terms, A) the effects that are infinite, since covariates separate a node's extremes."""
    space = data.space
    unbounded = np.zeros((space.num_regressors, space.num_scores), bool)
    free = np.arange(space.num_regressors - space.units.num_pooled)  # a prior holds the others
    basis = np.vstack([space.units.regressors[free], np.ones(space.num_units)]).T
    for scores, seen, sides in _orderings(data) if space.varies else ():
        above, below = (
            np.bincount(data.codes[-1, seen & side], minlength=space.num_units) > 0
            for side in sides
        )
        # A direction may raise the node where it is always highest, and lower it where lowest.
        flat = scipy.linalg.null_space(np.linalg.qr(basis[above & below], mode="r"), 1e-9)
        limits = np.vstack([-basis[above & ~below], basis[below & ~above]]) @ flat
        if limits.size:
            found = linprog(limits.sum(axis=0), limits, np.zeros(len(limits)), bounds=(-1, 1))
            if found.success and found.fun < -1e-6:
                unbounded[np.ix_(free, scores)] |= (np.abs(flat @ found.x)[:-1] > 1e-6)[:, None]
    return unbounded


def _orderings(data: Rows) -> Iterator[tuple[np.ndarray, np.ndarray, tuple]]:
    """Each way in which a node can rise: its scores, and the rows above and below its two ends."""
    space = data.space
    for node in np.flatnonzero(~space.continuous):
        codes, own = data.node_codes[node], np.flatnonzero(space.owners == node)
        if len(own) == 1:
            yield own, codes != GAP, (codes > 0, codes < space.possible[node].sum() - 1)
            continue
        for level in range(1 + len(own)):  # every other level is set against the first
            yield (
                own[level - 1 : level] if level else own,
                codes != GAP,
                (codes == level, codes != level),
            )


def unbounded_nodes(data: Rows) -> np.ndarray:
    """(p, S) the node terms that are infinite whatever the edges are, so under a penalty too.

    That is so when some direction keeps the odds among a node's observed values, and lowers those
    of a value that was never observed.
    """
    space = data.space
    unbounded = np.zeros(space.node_shape, bool)
    for node in np.flatnonzero(~space.continuous):
        codes, table = data.node_codes[node], space.node_statistics[node]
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
        one_way = data.node_codes @ (1.0 - data.node_codes).T
        differ, others = one_way + one_way.T, ~np.eye(space.num_nodes, dtype=bool)
        for node, row in enumerate(differ):
            two_sides = row[:, None] + row
            empty = (two_sides == differ) | (two_sides + differ == 2 * len(data.counts))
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
    count, states = chains.num_free, []
    shares = np.asarray(chains.weights, float)
    worth = 1 / (shares[:count] ** 2).sum() / (2 if data.space.varies else 1)
    for _ in range(max(int(num_draws // worth) + 1, _FEWEST_STATES)):
        run = simulate(chains, theta.astype(np.float32), random_key(rng), _THINNING, 0)
        chains = jax.device_get(run.chains)
        states.append(chains.codes.astype(data.space.code_type))
    statistics, half = _Statistics(coordinates, free), len(states) // 2

    def within_chains(part: slice, repeats: int) -> np.ndarray:
        """Σ_chains weight × Cov(T), from states that lie far apart in each chain."""
        first, second = (np.hstack([x[:, part] for x in states[at:][:repeats]]) for at in (0, half))
        weights = np.tile(np.abs(shares[part]) / (2 * repeats), repeats)
        return statistics.squared_differences(np.vstack([first, second]), weights)

    if data.space.varies:  # each unit has a mean of its own
        covariance, num_draws, checked = (
            within_chains(slice(count), half),
            worth * len(states),
            True,
        )
    else:
        draws = np.hstack([codes[:, :count] for codes in states])
        rows = np.hstack([data.complete().codes, states[-1][:, count:]])
        on_face = _on_face(statistics, rows, draws)
        if on_face is not None and on_face.mean() > 0.5:
            draws = draws[:, on_face]
        covariance, checked = statistics.covariance(draws), on_face is not None
        num_draws = draws.shape[1]
    # The inverse of a sample covariance is too large by this factor.
    information = covariance * num_draws / (num_draws - size)
    if data.has_gaps:
        repeats = int(np.clip(num_draws // (len(shares) - count), 1, half))
        information -= within_chains(slice(count, None), repeats)
    return data.num_rows * information, checked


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

    def squared_differences(self, pairs: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Σ weight (T − T′)(T − T′)ᵀ over (2 p, rows) codes that stack two states."""
        total = np.zeros((self.size, self.size))
        for at in range(0, pairs.shape[1], self.block):
            rows = np.subtract(*map(self, np.split(pairs[:, at : at + self.block], 2)))
            rows *= np.sqrt(weights[at : at + self.block, None])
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

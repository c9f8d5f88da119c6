"""A family laid out as tables for p nodes, and the codes by which a state points into them.

A state is held as *codes*, an integer array of shape (p, rows) that indexes each node's support.
``model.gaussian`` says how a continuous node fits in.

The pair statistic is held in the factored form T(x, y) = Σ_r sign_r score_r(x) score_r(y), which
makes every sum over pairs a matrix product. The built-in families have one factor. A nominal node
has several scores, so tables of scores have A ≥ p rows.

Methods take NumPy or JAX arrays and answer in kind.
"""

import math
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

import jax
import numpy as np
import scipy.special

from bayes_egm.data.nodes import NodeType, node_type
from bayes_egm.data.nodes.continuous import Transform, codes_of, positions
from bayes_egm.model import gaussian
from bayes_egm.model.arrays import Array, namespace
from bayes_egm.model.edges import EdgeSet, cells_of
from bayes_egm.model.partition import Partition

#: The code of a cell that was not observed.
GAP = -1
#: The most states that are ever summed.
MOST_STATES = 2**30


def padded_bins(count: Array) -> Array:
    """How many bins a count has depends on its data. Rounded up, it seldom changes."""
    return -(-count // 8) * 8


@dataclass(frozen=True, eq=False)
class NodeTables:
    """Tables over p nodes and K codes. Equal tables compare equal, so they share compiled code.

    Attributes:
        name: the family's name.
        values: (p, K) each node's support in increasing order, padded with NaN.
        node_statistics: (p, K, S).
        scores: (A, K, R) factors of the pair statistic.
        signs: (R,).
        log_base: (p, K) the base measure C; −inf where a code is impossible.
        negative_edges: whether only θ_jk ≤ 0 is valid.
        unbounded: whether the true support goes on past the last code.
        kinds: each node's type, in a family of mixed types. Its scores are standardised.
        levels: in such a family, the label that goes with each score of each node, or "".
        loadings: in such a family, (p, W, W) with score = loadingsᵀ (the user's scores − mean).
        transforms: in such a family, for each node, the values and the heights of the monotone map
            that makes it normal, or (). No compiled program reads them.
        least_total: a state whose values sum to less is impossible.
        known_codes: ``enumerated``, where the tables may be traced and could not tell.
    """

    name: str
    values: np.ndarray
    node_statistics: np.ndarray
    scores: np.ndarray
    signs: np.ndarray
    log_base: np.ndarray
    negative_edges: bool = False
    unbounded: bool = False
    kinds: tuple[str, ...] = ()
    levels: tuple[tuple[str, ...], ...] = ()
    loadings: np.ndarray = field(default_factory=lambda: np.zeros((0, 1, 1)))
    transforms: tuple[Transform, ...] = ()
    least_total: float | None = None
    known_codes: tuple[tuple[int, ...], ...] | None = field(default=None, compare=False)

    @cached_property
    def _identity(self) -> tuple:
        return tuple(
            (item.shape, item.tobytes()) if isinstance(item, np.ndarray) else item
            for item in (getattr(self, part.name) for part in fields(self) if part.compare)
        )

    def __hash__(self) -> int:
        return hash(self._identity)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, NodeTables) and self._identity == other._identity

    @property
    def num_nodes(self) -> int:
        return self.values.shape[0]

    @property
    def num_codes(self) -> int:
        return self.values.shape[1]

    @property
    def node_shape(self) -> tuple[int, int]:
        return self.num_nodes, self.node_statistics.shape[2]

    @cached_property
    def types(self) -> list[NodeType]:
        kinds = self.kinds or [""] * self.num_nodes
        transforms = self.transforms or [()] * self.num_nodes
        return [node_type(*node) for node in zip(kinds, transforms, strict=True)]

    @cached_property
    def continuous(self) -> np.ndarray:
        """(p,), as is the next."""
        return np.array([own.continuous for own in self.types])

    @cached_property
    def binned(self) -> np.ndarray:
        return np.array([own.binned for own in self.types])

    @property
    def poisson(self) -> bool:
        """Whether each node is Poisson given the others, so that its mean fixes its variance."""
        if self.kinds or self.num_codes < 3 or self.node_shape[1] > 1:
            return False
        return np.allclose(self.log_base, -scipy.special.gammaln(1 + self.values))

    @property
    def counts(self) -> np.ndarray:
        """(p,) the nodes that are counts, of any family."""
        return np.array([own.logged or self.poisson for own in self.types])

    @property
    def measured(self) -> np.ndarray:
        """(p,) the nodes whose values are amounts, and no list of categories."""
        return self.continuous | self.binned

    @cached_property
    def ordered(self) -> np.ndarray:
        """(p,) the nodes whose edges can have a sign."""
        return np.array([own.ordered for own in self.types]) & (np.bincount(self.owners) == 1)

    @cached_property
    def owners(self) -> np.ndarray:
        """(A,) the node of each score."""
        return np.arange(self.num_nodes, dtype=np.int32).repeat(
            [len(own) for own in self.levels] or 1
        )

    @property
    def num_scores(self) -> int:
        return len(self.scores)

    @property
    def has_blocks(self) -> bool:
        """Whether some node has several scores, so that its edges are blocks of cells."""
        return self.num_scores > self.num_nodes

    @cached_property
    def slots(self) -> np.ndarray:
        """(p, W) each node's scores among the A, padded with −1."""
        return Partition(tuple(np.bincount(self.owners).tolist())).members

    @property
    def node_scores(self) -> np.ndarray:
        """(p, K, W R) the scores by node, padded with zeros."""
        padded = self.scores[self.slots] * (self.slots >= 0)[..., None, None]
        return padded.swapaxes(1, 2).reshape(*self.values.shape, -1)

    def by_score(self, array: Array) -> Array:
        """(A, ...) the entry of each score's node in a (p, ...) array."""
        return array[self.owners] if self.has_blocks else array[: self.num_nodes]

    def by_node(self, array: Array) -> Array:
        """(p, k) the sums of an (A, k) array over each node's scores."""
        if not self.has_blocks:
            return array
        return (self.owners == np.arange(self.num_nodes)[:, None]).astype(array.dtype) @ array

    @property
    def edge_set(self) -> EdgeSet:
        return EdgeSet(self.num_nodes, self.negative_edges)

    @cached_property
    def cell_set(self) -> EdgeSet:
        """The pairs of scores that θ couples: the edges themselves, unless there are blocks."""
        if not self.has_blocks:
            return self.edge_set
        return cells_of(tuple(self.owners.tolist()))

    @cached_property
    def signed(self) -> np.ndarray:
        """(pairs,) False for an edge of a nominal node, which has a size and no direction."""
        return self.edge_set.among(self.ordered)

    def edge_sizes(self, cells: Array) -> Array:
        """(..., pairs) from (..., cells): a signed edge's one cell, and any other's norm."""
        if self.signed.all():
            return cells
        firsts = cells[..., self.cell_set.partition.members[:, 0]]
        return namespace(cells).where(
            self.signed[(None,) * (cells.ndim - 1)], firsts, self.cell_set.partition.norms(cells)
        )

    def score_labels(self, names: tuple[str, ...]) -> list[tuple[str, str]]:
        """The node and the level of each score."""
        levels = self.levels or [("",)] * len(names)
        return [(name, level) for name, own in zip(names, levels, strict=True) for level in own]

    def score_names(self, names: tuple[str, ...]) -> list[str]:
        """Each node's name, or `node=level` for each level of a nominal one but its first."""
        return [f"{name}={level}" if level else name for name, level in self.score_labels(names)]

    @property
    def possible(self) -> np.ndarray:
        """(p, K) whether a code is in its node's support."""
        return np.isfinite(self.log_base)

    @cached_property
    def enumerated(self) -> tuple[tuple[int, ...], ...]:
        """The codes of each node that a sum runs over, which shape a compiled program.

        Among mixed nodes they are the first so many, so that similar tables share one.
        """
        if self.known_codes:
            return self.known_codes
        if not self.kinds:
            return tuple(tuple(np.flatnonzero(own).tolist()) for own in self.possible)
        sizes = self.num_codes - self.possible[:, ::-1].argmax(axis=1)
        sizes = np.where(self.binned, padded_bins(sizes).clip(max=self.num_codes), sizes)
        sizes[self.continuous] = 1
        if math.prod(sizes.tolist()) > MOST_STATES:
            sizes[self.binned] = self.num_codes
        return tuple(tuple(range(size)) for size in sizes)

    @property
    def num_states(self) -> int:
        """Of the discrete nodes."""
        return math.prod(map(len, self.enumerated))

    @property
    def free_nodes(self) -> np.ndarray:
        """(p, S) whether a node statistic varies. One that does not has no parameter."""
        inside = np.where(self.possible[..., None], self.node_statistics, np.nan)
        return np.nanmax(inside, axis=1) > np.nanmin(inside, axis=1)

    @property
    def greatest(self) -> np.ndarray:
        """(p,) each node's greatest possible value."""
        return np.where(self.possible, self.values, -np.inf).max(axis=1)

    @property
    def extremes(self) -> np.ndarray:
        """(p, 2) each node's lowest and highest code; for a continuous one, those at ±2 sd."""
        last = self.num_codes - 1 - self.possible[:, ::-1].argmax(axis=1)
        ends = np.column_stack([self.possible.argmax(axis=1), last])
        return np.where(self.continuous[:, None], codes_of(np.array([-2.0, 2.0])), ends)

    def look_up(self, table: Array, codes: Array) -> Array:
        """(p, ..., rows) the entries of a (p, K, ...) table at ``codes``."""
        return _entries(table, codes[: self.num_nodes], self.continuous)

    def scores_at(self, codes: Array, dtype: Any = np.float64) -> Array:
        """(A, R, rows)."""
        table = self.scores.astype(dtype)
        return _entries(table, self.by_score(codes), self.by_score(self.continuous))

    def chosen(self, logits: Array, codes: Array) -> Array:
        """(p, rows) the entry at ``codes`` of each row's own (p, K, rows) table."""
        xp, codes = namespace(logits, codes), codes[: self.num_nodes]
        found = xp.take_along_axis(logits, codes.clip(0, self.num_codes - 1)[:, None], axis=1)
        z = positions(codes, logits.dtype)
        return _either(self.continuous, found[:, 0], lambda own: gaussian.height(own, z), logits)

    def log_sums(self, logits: Array) -> Array:
        """(p, ...) the log of each node's sum, or integral, of (p, K, ...) exponentiated logits."""
        is_traced = namespace(logits) is not np
        sums = jax.nn.logsumexp(logits, 1) if is_traced else np.logaddexp.reduce(logits, axis=1)
        return _either(self.continuous, sums, gaussian.log_integral, logits)

    def masses(self, logits: Array) -> Array:
        """(p, K, ...) weights with which a sum over a node's table is its expectation."""
        softmax: Any = scipy.special.softmax if namespace(logits) is np else jax.nn.softmax
        return _either(
            self.continuous,
            softmax(logits, axis=1),
            lambda own: gaussian.masses(*gaussian.moments(own), self.num_codes),
            logits,
        )

    def draw_codes(self, masses: np.ndarray, num_rows: int, rng: np.random.Generator) -> np.ndarray:
        """(p, num_rows) independent codes from (p, K) ``masses``."""
        codes = np.empty((self.num_nodes, num_rows), np.int32)
        for node, mass in enumerate(masses):
            if self.continuous[node]:
                mean, variance = gaussian.moments_of_masses(mass[None])
                codes[node] = codes_of(rng.normal(mean, variance**0.5, num_rows))
            else:
                codes[node] = rng.choice(len(mass), num_rows, p=mass)
        return codes


def _either(continuous: np.ndarray, discrete: Array, of_parabolas: Any, table: Array) -> Array:
    """``discrete``, with ``of_parabolas(table)`` in the rows of the continuous nodes."""
    if not continuous.any():
        return discrete
    xp = namespace(discrete, table)
    own = xp.where(continuous.reshape(-1, *[1] * (table.ndim - 1)), table[:, :3], 0)
    return xp.where(continuous.reshape(-1, *[1] * (discrete.ndim - 1)), of_parabolas(own), discrete)


def _entries(table: Array, codes: Array, continuous: np.ndarray) -> Array:
    xp, last = namespace(table, codes), table.shape[1] - 1
    moved = xp.moveaxis(table, 1, -1)
    codes = codes.reshape(len(codes), *[1] * (table.ndim - 2), codes.shape[-1])
    if last == 1:  # a select vectorises; a gather does not
        return xp.where(codes == 1, moved[..., 1:], moved[..., :1])
    if not continuous.any():
        return xp.take_along_axis(moved, codes, axis=-1)
    found = xp.take_along_axis(moved, codes.clip(0, last), axis=-1)
    z = positions(codes, found.dtype)
    return _either(continuous, found, lambda own: gaussian.height(own[..., None], z), table)

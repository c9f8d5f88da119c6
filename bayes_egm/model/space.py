"""A family laid out as tables for p nodes: all that the algorithms know about a state.

A state is held as *codes*, an integer array of shape (p, rows) that indexes each node's support.
Parameters are the flat vector ``theta`` of length d = p S + p (p − 1) / 2, and

    log q(x) = theta · T(x) + Σ_j C(x_j),    T(x) = (T_s(x_j) for j, s;  2 T(x_j, x_k) for j < k).

The pair statistic is held in the factored form T(x, y) = Σ_r sign_r score_r(x) score_r(y), which
makes every sum over pairs a matrix product. The built-in families have one factor.

Methods take NumPy or JAX arrays and answer in kind.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayes_egm.errors import InputError
from bayes_egm.model.arrays import Array, namespace
from bayes_egm.model.edges import EdgeSet
from bayes_egm.model.theta import Theta, as_theta

#: The code of a cell that was not observed.
GAP = -1


@dataclass(frozen=True, eq=False)
class StateSpace:
    """Tables over p nodes and K codes. Equal tables compare equal, so they share compiled code.

    Attributes:
        name: the family's name.
        values: (p, K) each node's support in increasing order, padded with NaN.
        node_statistics: (p, K, S).
        scores: (p, K, R) factors of the pair statistic.
        signs: (R,).
        log_base: (p, K) the base measure C; −inf where a code is impossible.
        negative_edges: whether only θ_jk ≤ 0 is valid.
        unbounded: whether the true support goes on past the last code.
    """

    name: str
    values: np.ndarray
    node_statistics: np.ndarray
    scores: np.ndarray
    signs: np.ndarray
    log_base: np.ndarray
    negative_edges: bool = False
    unbounded: bool = False

    @cached_property
    def _identity(self) -> tuple:
        return tuple(
            (item.shape, item.tobytes()) if isinstance(item, np.ndarray) else item
            for item in (getattr(self, name) for name in self.__dataclass_fields__)
        )

    def __hash__(self) -> int:
        return hash(self._identity)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, StateSpace) and self._identity == other._identity

    @property
    def num_nodes(self) -> int:
        return self.values.shape[0]

    @property
    def edge_set(self) -> EdgeSet:
        return EdgeSet(self.num_nodes, self.negative_edges)

    @property
    def num_codes(self) -> int:
        return self.values.shape[1]

    @property
    def node_shape(self) -> tuple[int, int]:
        return self.num_nodes, self.node_statistics.shape[2]

    @property
    def num_node_terms(self) -> int:
        return math.prod(self.node_shape)

    @property
    def size(self) -> int:
        """d, the length of ``theta``."""
        return self.num_node_terms + len(self.edge_set)

    @property
    def possible(self) -> np.ndarray:
        """(p, K) whether a code is in its node's support."""
        return np.isfinite(self.log_base)

    @property
    def num_states(self) -> int:
        return math.prod(int(count) for count in self.possible.sum(axis=1))

    @property
    def free_nodes(self) -> np.ndarray:
        """(p, S) whether a node statistic varies. One that does not has no parameter."""
        inside = np.where(self.possible[..., None], self.node_statistics, np.nan)
        return np.nanmax(inside, axis=1) > np.nanmin(inside, axis=1)

    def flatten(self, theta: Theta | Array) -> Array:
        """The flat vector of a Theta or a p × p matrix, with its shape checked."""
        theta = as_theta(theta)
        nodes, pairs = np.shape(theta.nodes), np.shape(theta.pairs)
        wanted = (self.size - self.num_node_terms,)
        if (nodes if len(nodes) == 2 else (*nodes, 1)) != self.node_shape or pairs != wanted:
            raise InputError(
                f"θ has node terms of shape {nodes} and pairs of shape {pairs}, but the "
                f"{self.name} family on {self.num_nodes} nodes needs {self.node_shape} and "
                f"{wanted}. Give the prior the same data and family as the observed site."
            )
        return theta.flatten()

    def unflatten(self, theta: Array) -> Theta:
        """Node terms are (p,) where each node has one."""
        split, (_, width) = self.num_node_terms, self.node_shape
        return Theta(theta[:split].reshape(self.node_shape[: 1 + (width > 1)]), theta[split:])

    def without_edges(self, theta: Array) -> Array:
        """φ = diag(θ): independent nodes, whose z has a closed form."""
        return theta * (np.arange(self.size) < self.num_node_terms)

    def edges(self, theta: Array) -> Array:
        """(p, p) the couplings."""
        return self.edge_set.matrix(theta[self.num_node_terms :])

    def _node_terms(self, theta: Array) -> Array:
        nodes = theta[: self.num_node_terms].reshape(self.num_nodes, 1, -1)
        return (self.node_statistics.astype(theta.dtype) * nodes).sum(axis=-1)

    def node_logits(self, theta: Array) -> Array:
        """(p, K) log q of each node alone: its node terms and base measure."""
        return self._node_terms(theta) + self.log_base.astype(theta.dtype)

    def encode(self, values: np.ndarray, names: tuple[str, ...] | None = None) -> np.ndarray:
        """(p, n) codes of an n × p array of values, with GAP for NaN and for any further node."""
        codes = np.full((self.num_nodes, len(values)), GAP, np.int16)
        for node, column in enumerate(np.asarray(values).T):
            support = self.values[node][~np.isnan(self.values[node])]
            found = np.searchsorted(support, column).clip(max=len(support) - 1)
            gaps = np.isnan(column)
            wrong = np.flatnonzero((support[found] != column) & ~gaps)
            if wrong.size:
                shown = [f"{value:g}" for value in support]
                listed = ", ".join(shown if len(shown) < 9 else [*shown[:3], "…", shown[-1]])
                raise InputError(
                    f"Column {names[node] if names else node + 1!r} has the value "
                    f"{column[wrong[0]]:g} in data row {wrong[0] + 1}, but the {self.name} family "
                    f"allows only {listed}. Recode the column, or choose another family."
                )
            codes[node] = np.where(gaps, GAP, found)
        return codes

    def look_up(self, table: Array, codes: Array) -> Array:
        """(p, ..., rows) the entries of a (p, K, ...) table at ``codes``."""
        xp = namespace(table, codes)
        table = xp.moveaxis(table, 1, -1)
        codes = codes.reshape(self.num_nodes, *[1] * (table.ndim - 2), codes.shape[-1])
        if self.num_codes == 2:  # a select vectorises; a gather does not
            return xp.where(codes == 1, table[..., 1:], table[..., :1])
        return xp.take_along_axis(table, codes, axis=-1)

    def decode(self, codes: Array) -> Array:
        """(rows, p) the values of ``codes``."""
        return self.look_up(np.nan_to_num(self.values), codes).T

    def fields(self, theta: Array, scores: Array) -> Array:
        """(p, R, rows) what the other nodes add to a node's log odds, per unit of its score."""
        pull = (self.edges(theta) @ scores.reshape(self.num_nodes, -1)).reshape(scores.shape)
        return pull * (2 * self.signs[:, None]).astype(theta.dtype)

    def dot_statistics(self, theta: Array, codes: Array) -> Array:
        """(rows,) theta · T(x), without forming T."""
        scores = self.look_up(self.scores.astype(theta.dtype), codes)
        pairs = (self.fields(theta, scores) * scores).sum(axis=(0, 1)) / 2
        return self.look_up(self._node_terms(theta), codes).sum(axis=0) + pairs

    def log_q(self, theta: Array, codes: Array) -> Array:
        """(rows,) the unnormalized log density."""
        base = self.look_up(self.log_base.astype(theta.dtype), codes).sum(axis=0)
        return self.dot_statistics(theta, codes) + base

    def conditional_logits(self, theta: Array, codes: Array) -> Array:
        """(p, K, rows) log p(x_j = code | the other nodes), up to a constant per node and row."""
        table = self.scores.astype(theta.dtype)
        fields = self.fields(theta, self.look_up(table, codes))
        pull = (table[..., None] * fields[:, None]).sum(axis=2)
        return self.node_logits(theta)[..., None] + pull

    def statistics(self, codes: Array, dtype: type = np.float64) -> Array:
        """(rows, d) T(x) of each state."""
        xp = namespace(codes)
        j, k = self.edge_set.ends
        nodes = self.look_up(self.node_statistics.astype(dtype), codes)
        scores = self.look_up(self.scores.astype(dtype), codes)
        pairs = (scores[j] * scores[k] * (2 * self.signs[:, None]).astype(dtype)).sum(axis=1)
        return xp.concatenate([nodes.reshape(self.num_node_terms, -1), pairs]).T

    def sum_statistics(self, codes: Array, weights: Array) -> Array:
        """(d,) Σ_i weights_i T(x_i), without forming T."""
        nodes = self.look_up(self.node_statistics.astype(weights.dtype), codes) @ weights
        scores = self.look_up(self.scores.astype(weights.dtype), codes)
        return self.pack(nodes, scores * weights[None, None], scores)

    def pack(self, nodes: Array, left: Array, right: Array) -> Array:
        """(d,) summed statistics, from the node sums and two (p, R, rows) factors of the pairs."""
        xp = namespace(nodes, left, right)
        signed = left * self.signs[:, None].astype(left.dtype)
        products = signed.reshape(self.num_nodes, -1) @ right.reshape(self.num_nodes, -1).T
        return xp.concatenate([nodes.ravel(), self.edge_set.pairs(products + products.T)])

"""The statistics and the density of states: all that the algorithms know about a family.

    log q(x) = theta · T(x) + Σ_j C(x_j),    T(x) = (T_s(x_j) for j, s;  2 T(x_j, x_k) for j < k).

Methods take NumPy or JAX arrays and answer in kind.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import jax
import numpy as np

from bayes_egm.compiler import compile_safely
from bayes_egm.model.arrays import Array, namespace
from bayes_egm.model.layout import NO_UNITS, Layout

#: Mixed nodes are standardised on the data, so programs take these tables as arguments.
_OF_THE_DATA = ("values", "node_statistics", "scores", "log_base", "loadings")


@jax.tree_util.register_pytree_node_class
@dataclass(frozen=True, eq=False)
class StateSpace(Layout):
    """Built on the tables, the ``Codebook`` of their values, and the ``Layout`` of ``theta``.

    It is a pytree, whose leaves are whatever depends on the data.
    """

    def __post_init__(self) -> None:
        compile_safely()

    def tree_flatten(self) -> tuple[list, Any]:
        leaves: dict[str, Any] = {"units": self.units} if self.units is not NO_UNITS else {}
        if not self.kinds:
            return [leaves], replace(self, units=NO_UNITS) if leaves else self
        leaves |= {name: getattr(self, name) for name in _OF_THE_DATA}
        return [leaves], (self.name, self.kinds, tuple(map(len, self.levels)), self.enumerated)

    @classmethod
    def tree_unflatten(cls, structure: Any, children: list) -> Self:
        (leaves,) = children
        if isinstance(structure, cls):
            return replace(structure, **leaves) if leaves else structure
        name, kinds, widths, codes = structure
        levels = tuple(("",) * width for width in widths)
        return cls(name, signs=np.ones(1), kinds=kinds, levels=levels, known_codes=codes, **leaves)

    def _node_terms(self, theta: Array) -> Array:
        nodes = self.node_terms(theta)[:, None]
        return (self.node_statistics.astype(theta.dtype) * nodes).sum(axis=-1)

    def node_logits(self, theta: Array) -> Array:
        """(p, K) log q of each node alone: its node terms and base measure."""
        return self._node_terms(theta) + self.log_base.astype(theta.dtype)

    def shape_logits(self, theta: Array) -> Array:
        """(p, K, shaped) what one unit of each shaping regressor adds to ``node_logits``."""
        shapes = self.shapes(theta).reshape(-1, *self.node_shape)
        table = self.node_statistics.astype(theta.dtype)
        return namespace(theta, table).einsum("pks,cps->pkc", table, shapes)

    def row_logits(self, theta: Array, codes: Array) -> Array:
        """(p, K, rows or 1) ``node_logits``, with the shape that each row's unit has."""
        logits = self.node_logits(theta)[..., None]
        if not self.units.shaped:
            return logits
        return logits + self.shape_logits(theta) @ self.units.shaping(codes[-1], theta.dtype)

    def shape_terms_at(self, theta: Array, codes: Array) -> Array:
        """(p, rows) what those shapes add to log q."""
        if not self.units.shaped:
            return 0
        own = self.look_up(self.shape_logits(theta), codes)
        return (own * self.units.shaping(codes[-1], theta.dtype)[None]).sum(axis=1)

    def _admitted(self, codes: Array) -> Array:
        """(p, K, rows) whether a node may take a code, given the others, under the cut-off.

        Its greatest value is always allowed, so that a chain that starts too low climbs.
        """
        xp, values = namespace(codes), np.nan_to_num(self.values).astype(np.float32)
        own = self.look_up(values, codes)
        needed = self.least_total - (own.sum(axis=0, keepdims=True) - own)
        return values[..., None] >= xp.minimum(needed, self.greatest[:, None])[:, None]

    def fields(self, theta: Array, scores: Array, codes: Array = None) -> Array:
        """(A, R, rows) what the other nodes add to a node's log odds, per unit of its score.

        Where rows vary, ``codes`` gives their units.
        """
        flat = scores.reshape(self.num_scores, -1)
        if self.varies:
            pull = self.units.pull(self.cell_set.matrix(self.couplings(theta)), flat, codes[-1])
        else:
            pull = self.edges(theta) @ flat
        return pull.reshape(scores.shape) * (2 * self.signs[:, None]).astype(theta.dtype)

    def row_shifts(self, theta: Array, codes: Array) -> Array:
        """(A, 1, rows) what each row's unit adds to a node's log odds, per unit of its score."""
        if not self.varies:
            return 0
        return self.units.shifts(self.effects(theta), self.shifts(theta), codes[-1])[:, None]

    def dot_statistics(self, theta: Array, codes: Array) -> Array:
        """(rows,) theta · T(x), without forming T."""
        scores = self.scores_at(codes, theta.dtype)
        pull = self.fields(theta, scores, codes) / 2 + self.row_shifts(theta, codes)
        nodes = self.look_up(self._node_terms(theta), codes) + self.shape_terms_at(theta, codes)
        return nodes.sum(axis=0) + (pull * scores).sum(axis=(0, 1))

    def log_q(self, theta: Array, codes: Array) -> Array:
        """(rows,) the unnormalized log density."""
        base = self.look_up(self.log_base.astype(theta.dtype), codes).sum(axis=0)
        return self.dot_statistics(theta, codes) + base

    def logits_under(self, theta: Array, fields: Array, codes: Array) -> Array:
        """(p, K, rows) ``row_logits``, tilted by (A, R, rows) ``fields``."""
        if self.has_blocks:
            fields = fields[self.slots, 0]
        table = self.node_scores.astype(theta.dtype)
        return self.row_logits(theta, codes) + (table[..., None] * fields[:, None]).sum(2)

    def conditional_logits(self, theta: Array, codes: Array) -> Array:
        """(p, K, rows) log p(x_j = code | the other nodes), up to a constant per node and row."""
        fields = self.fields(theta, self.scores_at(codes, theta.dtype), codes)
        logits = self.logits_under(theta, fields + self.row_shifts(theta, codes), codes)
        if self.least_total is None:
            return logits
        return namespace(logits).where(self._admitted(codes), logits, -np.inf)

    def statistics(self, codes: Array, dtype: type = np.float64) -> Array:
        """(rows, d) T(x) of each state."""
        xp = namespace(codes)
        j, k = self.cell_set.ends
        nodes = self.look_up(self.node_statistics.astype(dtype), codes)
        scores = self.scores_at(codes, dtype)
        pairs = (scores[j] * scores[k] * (2 * self.signs[:, None]).astype(dtype)).sum(axis=1)
        parts = [nodes.reshape(self.num_node_terms, -1), pairs]
        if self.varies:
            units, by = self.units, self.units.regressors_of(codes[-1], dtype)[:, None]
            parts += [*(by[: self.num_edge_regressors] * pairs[None])]
            parts += [by[at] * parts[0] for at in units.shaped]
            parts += [(by * scores[None, :, 0]).reshape(-1, codes.shape[1])] * bool(len(by))
            for count, own in ((units.num_edge_shifts, pairs), (units.num_shifts, scores[:, 0])):
                index = units.index_of(codes[-1], own is pairs)
                taken = np.arange(count)[:, None, None] == index[None, None]
                parts.append((taken * own[None]).reshape(count * len(own), codes.shape[1]))
        return xp.concatenate(parts).T

    def sum_statistics(self, codes: Array, weights: Array) -> Array:
        """(d,) Σ_i weights_i T(x_i), without forming T."""
        nodes = self.look_up(self.node_statistics.astype(weights.dtype), codes)
        scores = self.scores_at(codes, weights.dtype)
        weighted = scores * weights[None, None]
        packed = self.pack(nodes @ weights, weighted, scores)
        return self.stack(codes, packed, weighted, scores, nodes, weights)

    def stack(
        self,
        codes: Array,
        packed: Array,
        left: Array,
        right: Array,
        nodes: Array,
        weights: Array,
        more: tuple[tuple[Array, Array], ...] = (),
    ) -> Array:
        """(d,) ``pack(..., left, right)``, and after it the sums that the units bring.

        ``left`` holds the weighted scores, and ``nodes`` the (p, S, rows) node statistics. Either
        may be expectations. ``more`` are further factors, whose products add to the pairs alone.
        """
        if not self.varies:
            return packed
        units, (j, k), factors = self.units, self.cell_set.ends, ((left, right), *more)
        parts = [packed]
        for by in units.moderators_of(codes[-1], left.dtype):
            parts.append(sum(self.pack(packed[:0], a * by[None, None], b) for a, b in factors))
        parts += [nodes @ (by * weights) for by in units.shaping(codes[-1], left.dtype)]
        parts.append(units.weighted_totals(left[:, 0], codes[-1]))
        if units.num_edge_shifts:
            signs = self.signs[None, :, None].astype(left.dtype)
            products = sum(((a[j] * b[k] + a[k] * b[j]) * signs).sum(axis=1) for a, b in factors)
            parts.append(units.totals(products, codes[-1], True))
        if units.num_shifts:
            parts.append(units.totals(left[:, 0], codes[-1]))
        return namespace(*parts).concatenate([part.ravel() for part in parts])

    def pack(self, nodes: Array, left: Array, right: Array) -> Array:
        """The sums of the node and pair statistics, from two (A, R, rows) factors of the pairs."""
        xp = namespace(nodes, left, right)
        signed = left * self.signs[:, None].astype(left.dtype)
        products = signed.reshape(self.num_scores, -1) @ right.reshape(self.num_scores, -1).T
        return xp.concatenate([nodes.ravel(), self.cell_set.pairs(products + products.T)])

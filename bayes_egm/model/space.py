"""The statistics and the density of states: all that the algorithms know about a family.

    log q(x) = theta · T(x) + Σ_j C(x_j),    T(x) = (T_s(x_j) for j, s;  2 T(x_j, x_k) for j < k).

Methods take NumPy or JAX arrays and answer in kind.
"""

from dataclasses import dataclass

import numpy as np

from bayes_egm.model.arrays import Array, namespace
from bayes_egm.model.layout import Layout


@dataclass(frozen=True, eq=False)
class StateSpace(Layout):
    """Built on the tables, the ``Codebook`` of their values, and the ``Layout`` of ``theta``."""

    def _node_terms(self, theta: Array) -> Array:
        nodes = theta[: self.num_node_terms].reshape(self.num_nodes, 1, -1)
        return (self.node_statistics.astype(theta.dtype) * nodes).sum(axis=-1)

    def node_logits(self, theta: Array) -> Array:
        """(p, K) log q of each node alone: its node terms and base measure."""
        return self._node_terms(theta) + self.log_base.astype(theta.dtype)

    def _admitted(self, codes: Array) -> Array:
        """(p, K, rows) whether a node may take a code, given the others, under the cut-off.

        Its greatest value is always allowed, so that a chain that starts too low climbs.
        """
        xp, values = namespace(codes), np.nan_to_num(self.values).astype(np.float32)
        own = self.look_up(values, codes)
        needed = self.min_total - (own.sum(axis=0, keepdims=True) - own)
        return values[..., None] >= xp.minimum(needed, self.greatest[:, None])[:, None]

    def fields(self, theta: Array, scores: Array, codes: Array = None) -> Array:
        """(A, R, rows) what the other nodes add to a node's log odds, per unit of its score.

        With moderators, ``codes`` gives the rows' patterns.
        """
        pull = (self.edges(theta) @ scores.reshape(self.num_scores, -1)).reshape(scores.shape)
        if self.num_moderators:
            matrices = self.cell_set.matrix(self.moderation(theta))
            for matrix, by in zip(matrices, self.covariates(codes, theta.dtype), strict=False):
                pull += ((matrix @ scores[:, 0]) * by[None])[:, None]
        return pull * (2 * self.signs[:, None]).astype(theta.dtype)

    def shifts(self, theta: Array, codes: Array) -> Array:
        """(A, 1, rows) what the covariates add to a node's log odds, per unit of its score."""
        if not self.terms:
            return 0
        return (self.effects(theta).T @ self.covariates(codes, theta.dtype))[:, None]

    def dot_statistics(self, theta: Array, codes: Array) -> Array:
        """(rows,) theta · T(x), without forming T."""
        scores = self.scores_at(codes, theta.dtype)
        pull = self.fields(theta, scores, codes) / 2 + self.shifts(theta, codes)
        nodes = self.look_up(self._node_terms(theta), codes).sum(axis=0)
        return nodes + (pull * scores).sum(axis=(0, 1))

    def log_q(self, theta: Array, codes: Array) -> Array:
        """(rows,) the unnormalized log density."""
        base = self.look_up(self.log_base.astype(theta.dtype), codes).sum(axis=0)
        return self.dot_statistics(theta, codes) + base

    def logits_under(self, theta: Array, fields: Array) -> Array:
        """(p, K, rows) ``node_logits``, tilted by (A, R, rows) ``fields``."""
        if self.has_blocks:
            fields = fields[self.slots, 0]
        table = self.node_scores.astype(theta.dtype)
        return self.node_logits(theta)[..., None] + (table[..., None] * fields[:, None]).sum(2)

    def conditional_logits(self, theta: Array, codes: Array) -> Array:
        """(p, K, rows) log p(x_j = code | the other nodes), up to a constant per node and row."""
        fields = self.fields(theta, self.scores_at(codes, theta.dtype), codes)
        logits = self.logits_under(theta, fields + self.shifts(theta, codes))
        if self.min_total is None:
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
        if self.terms:
            by = self.covariates(codes, dtype)[:, None]
            parts += [*(by[: self.num_moderators] * pairs[None]), *(by * scores[None, :, 0])]
        return xp.concatenate(parts).T

    def sum_statistics(self, codes: Array, weights: Array) -> Array:
        """(d,) Σ_i weights_i T(x_i), without forming T."""
        nodes = self.look_up(self.node_statistics.astype(weights.dtype), codes) @ weights
        scores = self.scores_at(codes, weights.dtype)
        weighted = scores * weights[None, None]
        return self.stack(codes, self.pack(nodes, weighted, scores), weighted, scores)

    def stack(self, codes: Array, packed: Array, left: Array, right: Array) -> Array:
        """(d,) ``pack(..., left, right)``, and after it the sums that covariates bring.

        ``left`` holds the weighted scores, or their expectations.
        """
        if not self.terms:
            return packed
        by, none = self.covariates(codes, left.dtype), packed[:0]
        moderation = [
            self.pack(none, left * w[None, None], right) for w in by[: self.num_moderators]
        ]
        effects = (by @ left[:, 0].T).ravel()
        return namespace(packed).concatenate([packed, *moderation, effects])

    def pack(self, nodes: Array, left: Array, right: Array) -> Array:
        """The sums of the node and pair statistics, from two (A, R, rows) factors of the pairs."""
        xp = namespace(nodes, left, right)
        signed = left * self.signs[:, None].astype(left.dtype)
        products = signed.reshape(self.num_scores, -1) @ right.reshape(self.num_scores, -1).T
        return xp.concatenate([nodes.ravel(), self.cell_set.pairs(products + products.T)])

"""The coordinates u in which the optimisers work, and the penalty in those coordinates.

θ = origin + J u. The origin is the independence model. J centres each pair statistic, so that
moving an edge leaves the marginals almost alone, and gives each statistic unit variance. It only
rescales the edges, so an edge is zero, or negative, in u exactly when it is in θ. A moderator's
terms are treated as the edges are, with its effects in the place of the node terms.
"""

import math

import numpy as np

from bayes_egm.model import GAP, Array, Partition, Rows, StateSpace, namespace, pytree, static
from bayes_egm.model.residuals import bends


@pytree
class Coordinates:
    """Methods take NumPy or JAX arrays and answer in kind.

    Attributes:
        origin: (d,).
        whitening: (p, S, S) for the node statistics. A redundant statistic has a zero column.
        slopes: (A, S, R) the regression of each score on its node's statistics.
        centres: (A, R) 2 sign_r E score_r.
        scales: (cells,) the standard deviation of each centred pair statistic, one for each edge.
        spreads: (A,) that of each score, for the effects of covariates.
        bends: (p, S, S) ``whitening`` without the directions of the scores, for the shapes.
    """

    space: StateSpace
    origin: Array
    whitening: Array
    slopes: Array
    centres: Array
    scales: Array
    spreads: Array
    bends: Array

    @classmethod
    def from_data(cls, data: Rows) -> "Coordinates":
        space, mass = data.space, data.marginals()
        of_scores = space.by_score(mass)
        nodes, scores = (
            table - np.einsum("pk,pks->ps", own, table)[:, None]
            for own, table in ((mass, space.node_statistics), (of_scores, space.scores))
        )
        variances, axes = np.linalg.eigh(np.einsum("pk,pks,pkt->pst", mass, nodes, nodes))
        kept = variances > 1e-12 * variances.max(axis=1, keepdims=True)
        whitening = axes * (kept / np.sqrt(np.where(kept, variances, 1)))[:, None]
        cross = np.einsum("pk,pks,pkr->psr", of_scores, space.by_score(nodes), scores)
        return cls(
            space,
            origin=data.independence_fit(),
            whitening=whitening,
            slopes=space.by_score(whitening @ whitening.transpose(0, 2, 1)) @ cross,
            centres=2 * space.signs * np.einsum("pk,pkr->pr", of_scores, space.scores),
            scales=_pair_scales(data, of_scores, scores),
            spreads=np.sqrt(np.einsum("pk,pkr->p", of_scores, scores**2)),
            bends=bends(space, mass) if space.units.shaped else 0 * whitening,
        )

    @classmethod
    def plain(cls, data: Rows) -> "Coordinates":
        """J = I."""
        space = data.space
        (p, s), (a, _, r) = space.node_shape, space.scores.shape
        tables = np.tile(np.eye(s), (p, 1, 1)), np.zeros((a, s, r)), np.zeros((a, r))
        scales = np.ones(len(space.cell_set)), np.ones(a)
        return cls(space, data.independence_fit(), *tables, *scales, tables[0])

    @property
    def live(self) -> np.ndarray:
        """(d,) False for a coordinate that moves nothing."""
        space, live = self.space, np.ones(self.space.size, bool)
        live[: space.num_node_terms] = self.whitening.any(axis=1).ravel()
        live[space.shape_terms] = np.tile(self.bends.any(axis=1).ravel(), len(space.units.shaped))
        return live

    def _bent(self, vector: Array, matrices: Array) -> Array:
        """(..., shaped, p S) the shapes in ``vector``, each node's times its own matrix."""
        shapes = self.space.shapes(vector)
        each = shapes.reshape(*shapes.shape[:-1], *self.space.node_shape)
        bent = namespace(each, matrices).einsum("pst,...pt->...ps", matrices, each)
        return bent.reshape(shapes.shape)

    def log_odds_change(self, move: Array) -> Array:
        """The most that a move in u changes a log odds ratio between neighbouring values."""
        gap = 1.0  # in a standardised score, about what a binary node's step is
        if not self.space.kinds:
            gaps = np.linalg.norm(np.diff(self.space.scores, axis=1), axis=-1)
            gap = np.median(gaps[self.space.possible[:, 1:] & (gaps > 0)])
        return 2 * float(gap) ** 2 * abs(self._by_pair(move) / self.scales[None]).max()

    def _by_pair(self, vector: Array) -> Array:
        """(..., 1 + moderators, pairs) the edges' entries, and then the moderation's."""
        return vector[..., self.space.pair_terms].reshape(*vector.shape[:-1], -1, len(self.scales))

    def _mixed_in(self, pairs: Array) -> tuple[Array, Array]:
        """What ``_by_pair`` entries of θ take from the (p, S) node terms and (terms, p) effects."""
        space = self.space
        pull = space.cell_set.matrix(pairs) @ self.centres
        unmoved = (0, space.num_regressors - space.num_edge_regressors), (0, 0)
        effects = namespace(pull).pad(pull[1:, :, 0], unmoved)
        return space.by_node((self.slopes * pull[0][:, None]).sum(-1)), effects

    def push_forward(self, change: Array) -> Array:
        """(d,) J u."""
        xp, space = namespace(change, self.origin), self.space
        pairs = self._by_pair(change) / self.scales[None]
        from_nodes, from_effects = self._mixed_in(pairs)
        own = change[: space.num_node_terms].reshape(space.node_shape)
        nodes = (self.whitening * own[:, None]).sum(-1) - from_nodes
        effects = space.effects(change) / self.spreads[None] - from_effects
        shapes = self._bent(change, self.bends)
        return xp.concatenate([x.ravel() for x in (nodes, pairs, shapes, effects)])

    def to_theta(self, position: Array) -> Array:
        return self.origin + self.push_forward(position)

    def from_theta(self, theta: Array) -> Array:
        """It can be traced in θ."""
        xp, space, change = namespace(theta), self.space, theta - self.origin
        from_nodes, from_effects = self._mixed_in(pairs := self._by_pair(change))
        nodes = change[: space.num_node_terms].reshape(space.node_shape) + from_nodes
        nodes = xp.einsum("pst,pt->ps", np.linalg.pinv(self.whitening), nodes)
        effects = (space.effects(change) + from_effects) * self.spreads[None]
        parts = nodes, pairs * self.scales[None], self._bent(change, np.linalg.pinv(self.bends))
        return xp.concatenate([x.ravel() for x in (*parts, effects)])

    def pull_back(self, gradient: Array) -> Array:
        """(..., d) Jᵀ g: gradients, or statistics, in these coordinates."""
        xp, space, batch = namespace(gradient, self.origin), self.space, gradient.shape[:-1]
        nodes = gradient[..., : space.num_node_terms].reshape(*batch, *space.node_shape)
        scores = xp.einsum("...ps,psr->...pr", nodes[..., space.owners, :], self.slopes)[
            ..., None, :, :
        ]
        effects = space.effects(gradient)
        if space.num_edge_regressors:
            scores = xp.concatenate(
                [scores, effects[..., : space.num_edge_regressors, :, None]], axis=-3
            )
        j, k = space.cell_set.ends
        shift = xp.einsum("...er,er->...e", scores[..., j, :], self.centres[k])
        shift += xp.einsum("...er,er->...e", scores[..., k, :], self.centres[j])
        parts = (
            xp.einsum("...ps,pst->...pt", nodes, self.whitening),
            xp.einsum("...e,e->...e", self._by_pair(gradient) - shift, 1 / self.scales),
            self._bent(gradient, self.bends.swapaxes(1, 2)),
            xp.einsum("...p,p->...p", effects, 1 / self.spreads),
        )
        sizes = (math.prod(part.shape[-2:]) for part in parts)
        return xp.concatenate([x.reshape(*batch, n) for x, n in zip(parts, sizes, strict=True)], -1)

    def statistics(self, codes: np.ndarray) -> np.ndarray:
        """(rows, d) Jᵀ T(x)."""
        return self.pull_back(self.space.statistics(codes))

    def penalty(self, l1: float | np.ndarray) -> "Penalty":
        """λ Σ |θ_jk| with the moderation too, and the family's bound on edges.

        The m cells of a block count as √m times their norm. An array gives the weight of each
        coordinate of u itself, and an infinite weight holds it at zero.
        """
        space, blocks = self.space, None
        weights, lower, upper = np.outer([0, -np.inf, np.inf], np.ones(space.size))
        upper[space.pairs] = self.scales * space.edge_set.upper_bound
        if isinstance(l1, np.ndarray):
            weights, lower, upper = np.where(np.isinf(l1), 0, [l1, lower, upper])
        else:
            cells, copies = space.cell_set.partition, 1 + space.num_edge_regressors
            weights[space.pair_terms] = np.tile(
                l1 * cells.sizes[cells.block_of] ** 0.5 / self.scales, copies
            )
            if l1 and space.has_blocks:
                rest = space.size - space.pair_terms.stop
                blocks = Partition(
                    (1,) * space.num_node_terms + cells.lengths * copies + (1,) * rest
                )
        return Penalty(weights, lower, upper, blocks)


@pytree
class Penalty:
    """Σ_i weights_i |u_i|, within the bounds lower ≤ u ≤ upper. A block has its norm for |u_i|."""

    weights: Array
    lower: Array
    upper: Array
    blocks: Partition | None = static(default=None)

    @property
    def is_void(self) -> bool:
        return not (self.weights.any() or np.isfinite([self.lower, self.upper]).any())

    def proximal(self, point: Array, step_size: Array) -> Array:
        """Soft-threshold, then project."""
        xp, reach = namespace(point, self.weights), step_size * self.weights
        if self.blocks:
            norms = xp.maximum(self.blocks.norms(point)[self.blocks.block_of], 1e-30)
            return point * xp.maximum(1 - reach / norms, 0)
        return xp.clip(point - xp.clip(point, -reach, reach), self.lower, self.upper)


def _pair_scales(data: Rows, mass: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Halfway between the spread in the data and under independence, which is never zero."""
    space = data.space
    squares = (scores[..., None] * scores[..., None, :]).reshape(*scores.shape[:2], -1)
    signs = 4 * np.outer(space.signs, space.signs).ravel()
    means = np.einsum("pk,pkq->pq", mass, squares)
    total = (means * signs) @ means.T
    centres = (space.scores - scores)[:, 0, :, None]
    seen = space.scores_at(data.codes.clip(0)) - centres
    for factor, sign in enumerate(signs):
        products = np.multiply(*(seen[:, at] for at in divmod(factor, len(space.signs))))
        rows = np.where(space.by_score(data.codes) == GAP, means[:, factor, None], products)
        total += sign * (rows * data.counts) @ rows.T / data.num_rows
    cells = space.cell_set.partition
    variances = (cells.sums(space.cell_set.pairs(total)) / cells.sizes / 2)[cells.block_of]
    return np.sqrt(np.where(variances > 1e-12 * variances.max(), variances, 1))

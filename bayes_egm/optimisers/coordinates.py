"""The coordinates u in which the optimisers work, and the penalty in those coordinates.

θ = origin + J u. The origin is the independence model. J centres each pair statistic, so that
moving an edge leaves the marginals almost alone, and gives each statistic unit variance. It only
rescales the edges, so an edge is zero, or negative, in u exactly when it is in θ.
"""

import numpy as np

from bayes_egm.model import GAP, Array, Rows, StateSpace, namespace, pytree, static


@pytree
class Coordinates:
    """Methods take NumPy or JAX arrays and answer in kind.

    Attributes:
        origin: (d,).
        whitening: (p, S, S) for the node statistics. A redundant statistic has a zero column.
        slopes: (p, S, R) the regression of each node's scores on its statistics.
        centres: (p, R) 2 sign_r E score_r.
        scales: (pairs,) the standard deviation of each centred pair statistic.
    """

    space: StateSpace = static()
    origin: Array
    whitening: Array
    slopes: Array
    centres: Array
    scales: Array

    @classmethod
    def from_data(cls, data: Rows) -> "Coordinates":
        space, mass = data.space, data.marginals()
        nodes, scores = (
            table - np.einsum("pk,pks->ps", mass, table)[:, None]
            for table in (space.node_statistics, space.scores)
        )
        variances, axes = np.linalg.eigh(np.einsum("pk,pks,pkt->pst", mass, nodes, nodes))
        kept = variances > 1e-12 * variances.max(axis=1, keepdims=True)
        whitening = axes * (kept / np.sqrt(np.where(kept, variances, 1)))[:, None]
        cross = np.einsum("pk,pks,pkr->psr", mass, nodes, scores)
        return cls(
            space,
            origin=data.independence_fit(),
            whitening=whitening,
            slopes=whitening @ whitening.transpose(0, 2, 1) @ cross,
            centres=2 * space.signs * np.einsum("pk,pkr->pr", mass, space.scores),
            scales=_pair_scales(data, mass, scores),
        )

    @classmethod
    def plain(cls, data: Rows) -> "Coordinates":
        """J = I."""
        space = data.space
        (p, s), r = space.node_shape, len(space.signs)
        tables = np.tile(np.eye(s), (p, 1, 1)), np.zeros((p, s, r)), np.zeros((p, r))
        return cls(space, data.independence_fit(), *tables, np.ones(space.size - p * s))

    @property
    def live(self) -> np.ndarray:
        """(d,) False for a coordinate that moves nothing."""
        return np.append(self.whitening.any(axis=1), np.ones(len(self.scales), bool))

    def log_odds_change(self, move: Array) -> Array:
        """The most that a move in u changes a log odds ratio between neighbouring values."""
        gaps = np.linalg.norm(np.diff(self.space.scores, axis=1), axis=-1)
        gap = np.median(gaps[self.space.possible[:, 1:] & (gaps > 0)])
        return 2 * float(gap) ** 2 * abs(move[self.space.num_node_terms :] / self.scales).max()

    def to_theta(self, position: Array) -> Array:
        xp, split = namespace(position, self.origin), self.space.num_node_terms
        pairs = position[split:] / self.scales
        pull = self.space.edge_set.matrix(pairs) @ self.centres
        own = position[:split].reshape(self.space.node_shape)
        nodes = (self.whitening * own[:, None]).sum(-1) - (self.slopes * pull[:, None]).sum(-1)
        return self.origin + xp.concatenate([nodes.ravel(), pairs])

    def from_theta(self, theta: np.ndarray) -> np.ndarray:
        split = self.space.num_node_terms
        position = np.append(np.zeros(split), theta[split:] * self.scales)
        nodes = (theta - self.to_theta(position))[:split].reshape(self.space.node_shape)
        position[:split] = np.einsum("pst,pt->ps", np.linalg.pinv(self.whitening), nodes).ravel()
        return position

    def pull_back(self, gradient: Array) -> Array:
        """(..., d) Jᵀ g: gradients, or statistics, in these coordinates."""
        xp, split = namespace(gradient, self.origin), self.space.num_node_terms
        batch = gradient.shape[:-1]
        nodes = gradient[..., :split].reshape(*batch, *self.space.node_shape)
        scores = xp.einsum("...ps,psr->...pr", nodes, self.slopes)
        j, k = self.space.edge_set.ends
        shift = xp.einsum("...er,er->...e", scores[..., j, :], self.centres[k])
        shift += xp.einsum("...er,er->...e", scores[..., k, :], self.centres[j])
        own = xp.einsum("...ps,pst->...pt", nodes, self.whitening).reshape(*batch, split)
        pairs = xp.einsum("...e,e->...e", gradient[..., split:] - shift, 1 / self.scales)
        return xp.concatenate([own, pairs], axis=-1)

    def statistics(self, codes: np.ndarray) -> np.ndarray:
        """(rows, d) Jᵀ T(x)."""
        return self.pull_back(self.space.statistics(codes))

    def penalty(self, l1: float) -> "Penalty":
        """λ Σ |θ_jk|, and the family's bound on edges."""
        nodes = np.zeros(self.space.num_node_terms)
        upper = np.append(nodes + np.inf, self.scales * self.space.edge_set.upper_bound)
        return Penalty(np.append(nodes, l1 / self.scales), np.full(len(upper), -np.inf), upper)


@pytree
class Penalty:
    """Σ_i weights_i |u_i|, within the bounds lower ≤ u ≤ upper."""

    weights: Array
    lower: Array
    upper: Array

    @property
    def is_void(self) -> bool:
        return not (self.weights.any() or np.isfinite([self.lower, self.upper]).any())

    def proximal(self, point: Array, step_size: Array) -> Array:
        """Soft-threshold, then project."""
        xp, reach = namespace(point, self.weights), step_size * self.weights
        return xp.clip(point - xp.clip(point, -reach, reach), self.lower, self.upper)


def _pair_scales(data: Rows, mass: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Halfway between the spread in the data and under independence, which is never zero."""
    space = data.space
    squares = (scores[..., None] * scores[..., None, :]).reshape(*scores.shape[:2], -1)
    signs = 4 * np.outer(space.signs, space.signs).ravel()
    means = np.einsum("pk,pkq->pq", mass, squares)
    total = (means * signs) @ means.T
    for factor, sign in enumerate(signs):
        seen = space.look_up(squares[..., factor], data.codes.clip(0))
        rows = np.where(data.codes == GAP, means[:, factor, None], seen)
        total += sign * (rows * data.counts) @ rows.T / data.num_rows
    variances = space.edge_set.pairs(total) / 2
    return np.sqrt(np.where(variances > 1e-12 * variances.max(), variances, 1))

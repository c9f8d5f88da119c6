"""The parameters of a pairwise model."""

import numpy as np

from bayes_egm.errors import InputError
from bayes_egm.model.arrays import Array, namespace, pytree, static
from bayes_egm.model.edges import EdgeSet


@pytree
class Varying:
    """What each label of a column adds to θ in its own rows.

    Attributes:
        nodes: (labels, scores).
        pairs: (labels, cells), or None.
        slopes: (labels, regressors, scores) per unit of each of the row before's, or None.
    """

    column: str = static()
    nodes: Array
    pairs: Array | None = None
    slopes: Array | None = None


@pytree
class Theta:
    """θ: node terms and one coupling for each pair.

    Attributes:
        nodes: shape (p,), or (p, S) for a family with S statistics per node.
        pairs: θ_jk for j < k, shape (p (p − 1) / 2,), row by row. An edge of a nominal node has
            one entry for each of its cells.
        name: what results call these parameters; by default, the name of the observed site.
        moderation: γ, shape (moderators, pairs), per unit of each moderator; None without any.
        effects: β, shape (regressors, p), per unit of each covariate, moderators first; or None.
        groups: if there are any, each array has one more axis, the first, with a θ for each.
        shapes: (regressors, p, S) the changes in all the node terms, for the covariates whose
            levels use a scale in their own way; or None.
        traits: A, shape (traits, p), or None. A row's traits are Normal(A s(x), I), so that they
            add AᵀA / 2 to the couplings, and ``pairs`` are what they leave.
        varying: by subject, and by each factor of the random effects.
    """

    nodes: Array
    pairs: Array
    name: str | None = static(default=None)
    moderation: Array | None = None
    effects: Array | None = None
    groups: tuple[str, ...] = static(default=())
    shapes: Array | None = None
    traits: Array | None = None
    varying: tuple[Varying, ...] = ()

    @classmethod
    def from_matrix(cls, matrix: Array, nodes: Array | None = None) -> "Theta":
        """θ from a p × p matrix. The node terms are its diagonal unless ``nodes`` gives them."""
        matrix = namespace(matrix).asarray(matrix)
        if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
            raise InputError(f"θ has shape {matrix.shape}. Give one p × p matrix, or a Theta.")
        # Only θ_jk + θ_kj enters the density, so averaging loses nothing.
        pairs = EdgeSet(len(matrix)).pairs(matrix + matrix.T) / 2
        return cls(matrix.diagonal() if nodes is None else nodes, pairs)

    @property
    def num_nodes(self) -> int:
        return np.shape(self.nodes)[bool(self.groups)]

    @property
    def edges(self) -> Array:
        """The couplings as a symmetric p × p matrix with a zero diagonal."""
        edge_set = EdgeSet(len(self.nodes))
        if len(self.pairs) != len(edge_set):
            raise InputError(
                f"θ has {len(self.pairs):,} couplings for {len(edge_set):,} pairs, as it has with "
                "nominal nodes, and so no p × p matrix. Use a result's `edges` or `cells` table."
            )
        return edge_set.matrix(self.pairs)

    def flatten(self) -> Array:
        """Node terms, then pairs: the vector that matches a state's statistics."""
        xp = namespace(self.nodes, self.pairs)
        return xp.concatenate([xp.ravel(xp.asarray(self.nodes)), xp.asarray(self.pairs)]) * 1.0


def as_theta(theta: Theta | Array) -> Theta:
    """Accept a p × p matrix wherever a Theta is expected."""
    return theta if isinstance(theta, Theta) else Theta.from_matrix(theta)

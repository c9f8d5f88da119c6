"""The parameters of a pairwise model."""

from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax.typing import ArrayLike

from bayes_egm.errors import InputError

#: A NumPy or a JAX array, traced or not.
Array = Any


def namespace(*arrays: Array) -> Any:
    """NumPy unless a JAX array is involved, so that set-up work compiles nothing."""
    return jnp if any(isinstance(array, jax.Array) for array in arrays) else np


def pair_matrix(pairs: Array, num_nodes: int) -> Array:
    """The symmetric matrix, zero on its diagonal, whose upper triangle is ``pairs``."""
    xp = namespace(pairs)
    index = np.zeros((num_nodes, num_nodes), np.int32)
    index[np.triu_indices(num_nodes, 1)] = 1 + np.arange(pairs.shape[-1])
    zero = xp.zeros((*pairs.shape[:-1], 1), pairs.dtype)
    return xp.concatenate([zero, pairs], axis=-1)[..., index + index.T]


def allowed_pairs(mask: ArrayLike | None, names: tuple[str, ...]) -> np.ndarray:
    """Which pairs j < k an adjacency matrix allows. A DataFrame is matched by its labels."""
    upper = np.triu_indices(len(names), 1)
    if mask is None:
        return np.ones(len(upper[0]), bool)
    if isinstance(mask, pd.DataFrame):
        labelled = mask.rename(index=str, columns=str)
        absent = [name for name in names if name not in labelled.index or name not in labelled]
        if absent:
            raise InputError(
                f"The mask has no row and column for {absent[0]!r}. Label both with the data's "
                "column names, or pass a plain array in the order of the columns."
            )
        mask = labelled.loc[list(names), list(names)]
    matrix = np.asarray(mask)
    if matrix.shape != (len(names), len(names)):
        raise InputError(
            f"The mask has shape {matrix.shape}, but there are {len(names)} nodes. "
            f"Give a {len(names)} × {len(names)} adjacency matrix."
        )
    if not np.isin(matrix, (0, 1)).all() or (matrix != matrix.T).any():
        raise InputError(
            "The mask must be symmetric and hold only 0 and 1 (or False and True). "
            "For one triangle, pass `mask | mask.T`."
        )
    return matrix.astype(bool)[upper]


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Theta:
    """θ: node terms and one coupling for each pair.

    Attributes:
        nodes: shape (p,), or (p, S) for a family with S statistics per node.
        pairs: θ_jk for j < k, shape (p (p − 1) / 2,), in the order of ``numpy.triu_indices``.
        name: what results call these parameters; by default, the name of the observed site.
    """

    nodes: Array
    pairs: Array
    name: str | None = field(default=None, metadata={"static": True})

    @classmethod
    def from_matrix(cls, matrix: Array, nodes: Array | None = None) -> "Theta":
        """θ from a p × p matrix. The node terms are its diagonal unless ``nodes`` gives them."""
        matrix = namespace(matrix).asarray(matrix)
        if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
            raise InputError(f"θ has shape {matrix.shape}. Give one p × p matrix, or a Theta.")
        j, k = np.triu_indices(len(matrix), 1)
        # Only θ_jk + θ_kj enters the density, so averaging loses nothing.
        pairs = (matrix[j, k] + matrix[k, j]) / 2
        return cls(matrix.diagonal() if nodes is None else nodes, pairs)

    @property
    def edges(self) -> Array:
        """The couplings as a symmetric p × p matrix with a zero diagonal."""
        return pair_matrix(self.pairs, len(self.nodes))

    def flatten(self) -> Array:
        """Node terms, then pairs: the vector that matches a state's statistics."""
        xp = namespace(self.nodes, self.pairs)
        return xp.concatenate([xp.ravel(xp.asarray(self.nodes)), xp.asarray(self.pairs)]) * 1.0


def as_theta(theta: Theta | Array) -> Theta:
    """Accept a p × p matrix wherever a Theta is expected."""
    return theta if isinstance(theta, Theta) else Theta.from_matrix(theta)

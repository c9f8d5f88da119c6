"""The pairs of a graph: their order, their names and their bounds."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from jax.typing import ArrayLike

from bayes_egm.errors import InputError
from bayes_egm.model.arrays import Array, namespace


@dataclass(frozen=True)
class EdgeSet:
    """The pairs j < k, row by row. A vector with one entry for each is called ``pairs``.

    Attributes:
        one_sided: whether only θ_jk ≤ 0 is valid.
    """

    num_nodes: int
    one_sided: bool = False

    def __len__(self) -> int:
        return self.num_nodes * (self.num_nodes - 1) // 2

    @property
    def ends(self) -> tuple[np.ndarray, ...]:
        """(pairs,) j, and (pairs,) k."""
        return np.triu_indices(self.num_nodes, 1)

    @property
    def upper_bound(self) -> float:
        return 0.0 if self.one_sided else np.inf

    def matrix(self, pairs: Array, diagonal: float = 0) -> Array:
        """The symmetric (..., p, p) matrix of (..., pairs)."""
        xp, index = namespace(pairs), np.zeros((self.num_nodes,) * 2, np.int32)
        index[self.ends] = 1 + np.arange(len(self))
        first = xp.full((*pairs.shape[:-1], 1), diagonal, pairs.dtype)
        return xp.concatenate([first, pairs], axis=-1)[..., index + index.T]

    def pairs(self, matrix: Array) -> Array:
        """The upper triangle of a (p, p) matrix."""
        return matrix.ravel()[np.ravel_multi_index(self.ends, matrix.shape)]

    def among(self, nodes: np.ndarray) -> np.ndarray:
        """Which pairs have both ends among the (p,) marked nodes."""
        return self.pairs(np.outer(nodes, nodes))

    def labels(self, names: Sequence[str]) -> pd.DataFrame:
        """The columns source and target."""
        source, target = (np.array(names, object)[end] for end in self.ends)
        return pd.DataFrame({"source": source, "target": target})

    def titles(self, names: Sequence[str], dash: str = " -- ") -> list[str]:
        return [names[j] + dash + names[k] for j, k in zip(*self.ends, strict=True)]

    def require_valid(self, pairs: Array, family: str) -> None:
        if (pairs > self.upper_bound).any():
            raise InputError(
                f"θ has a positive edge, for which the {family} family has no distribution. Keep "
                "the edges at or below 0, or use the truncated Poisson family."
            )


def allowed_pairs(mask: ArrayLike | None, names: tuple[str, ...]) -> np.ndarray:
    """Which pairs j < k an adjacency matrix allows. A DataFrame is matched by its labels."""
    if mask is None:
        return np.ones(len(EdgeSet(len(names))), bool)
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
    return EdgeSet(len(names)).pairs(matrix.astype(bool))

"""The pairs of a graph: their order, their names and their bounds."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
import pandas as pd
from jax.typing import ArrayLike

from bayes_egm.errors import InputError
from bayes_egm.model.arrays import Array, namespace
from bayes_egm.model.partition import Partition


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

    @property
    def edge_of(self) -> np.ndarray:
        """(cells,) the edge that each entry belongs to. Here each is an edge of its own."""
        return np.arange(len(self))

    @cached_property
    def partition(self) -> Partition:
        """Of the cells into edges."""
        return Partition(tuple(np.bincount(self.edge_of).tolist()))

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


@dataclass(frozen=True)
class CellSet(EdgeSet):
    """The pairs of scores that belong to two different nodes, edge after edge.

    Attributes:
        num_nodes: the number of scores.
        owners: the node of each.
    """

    owners: tuple[int, ...] = ()

    def __len__(self) -> int:
        return len(self.edge_of)

    @cached_property
    def _table(self) -> np.ndarray:
        owners, (j, k) = np.array(self.owners), np.triu_indices(self.num_nodes, 1)
        nodes = EdgeSet(owners[-1] + 1)
        edges = nodes.matrix(np.arange(len(nodes)), -1)[owners[j], owners[k]]
        table = np.stack([j, k, edges])[:, np.argsort(edges, kind="stable")]
        return table[:, table[2] >= 0]

    @property
    def ends(self) -> tuple[np.ndarray, ...]:
        return tuple(self._table[:2])

    @property
    def edge_of(self) -> np.ndarray:
        return self._table[2]


@lru_cache(maxsize=32)
def cells_of(owners: tuple[int, ...]) -> CellSet:
    return CellSet(len(owners), owners=owners)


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

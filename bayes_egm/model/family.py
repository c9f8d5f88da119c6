"""The extension point: a family is its support, statistics and base measure."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from bayes_egm.data import Table
from bayes_egm.errors import InputError
from bayes_egm.model.space import StateSpace


@dataclass(frozen=True, eq=False)
class Family:
    """A pairwise exponential family on a finite support.

        log q(x) = Σ_j θ_j · T(x_j) + Σ_{j≠k} θ_jk T(x_j, x_k) + Σ_j C(x_j)

    The three functions take plain numbers, and are called once for each value of the support.

    Attributes:
        name: what messages and reports call the family.
        support: the values of a node, or one such sequence for each node.
        node_statistics: x ↦ T(x), a number or a sequence of S numbers.
        pair_statistic: (x, y) ↦ T(x, y), symmetric in its arguments.
        log_base_measure: x ↦ C(x).
        negative_edges: whether only θ_jk ≤ 0 is valid.
        unbounded: whether ``support`` stands in for an infinite one. A run then checks that
            the last value has no probability to speak of.
        prepare: checks and recodes a table before a model sees it.
    """

    name: str
    support: Sequence[Any]
    node_statistics: Callable[[float], Any] = lambda x: x
    pair_statistic: Callable[[float, float], float] = lambda x, y: x * y
    log_base_measure: Callable[[float], float] = lambda x: 0.0
    _: KW_ONLY
    negative_edges: bool = False
    unbounded: bool = False
    prepare: Callable[[Table], Table] = lambda table: table

    def space(self, num_nodes: int) -> StateSpace:
        """The family's tables for ``num_nodes`` nodes."""
        return _tabulate(self, num_nodes)


@lru_cache(maxsize=32)
def _tabulate(family: Family, num_nodes: int) -> StateSpace:
    supports = _node_supports(family, num_nodes)
    values = np.unique(np.concatenate(supports))
    numbers = values.tolist()
    statistics = np.array([np.ravel(family.node_statistics(x)) for x in numbers], float)
    pairs = np.array([[family.pair_statistic(x, y) for y in numbers] for x in numbers], float)
    log_base = np.array([family.log_base_measure(x) for x in numbers], float)
    for part, table in (
        ("node statistic", statistics),
        ("pair statistic", pairs),
        ("base measure", log_base),
    ):
        if not np.isfinite(table).all():
            raise InputError(
                f"The {part} of the {family.name} family is not finite at the value "
                f"{values[np.argwhere(~np.isfinite(table))[0, 0]]:g}. Fix it, or leave that value "
                "out of the support."
            )
    scores, signs = _factor(pairs, family.name)

    index = np.full((num_nodes, max(map(len, supports))), -1)
    for node, support in enumerate(supports):
        index[node, : len(support)] = np.searchsorted(values, support)
    inside = index >= 0
    return StateSpace(
        name=family.name,
        values=np.where(inside, values[index], np.nan),
        node_statistics=statistics[index] * inside[..., None],
        scores=scores[index] * inside[..., None],
        signs=signs,
        log_base=np.where(inside, log_base[index], -np.inf),
        negative_edges=family.negative_edges,
        unbounded=family.unbounded,
    )


def _node_supports(family: Family, num_nodes: int) -> list[np.ndarray]:
    shared = len(family.support) == 0 or np.ndim(family.support[0]) == 0
    supports = [family.support] * num_nodes if shared else family.support
    if len(supports) != num_nodes:
        raise InputError(
            f"The {family.name} family has supports for {len(supports)} nodes, but θ has "
            f"{num_nodes}. Build the family and the prior from the same data."
        )
    distinct = [np.unique(np.asarray(support, float)) for support in supports]
    if any(len(support) < 2 or not np.isfinite(support).all() for support in distinct):
        raise InputError(
            f"Each node of the {family.name} family needs two or more finite values in its "
            "support. Widen the support, or leave out the constant column with --exclude."
        )
    return distinct


def _factor(pairs: np.ndarray, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Scores and signs with pairs[x, y] = Σ_r signs[r] scores[x, r] scores[y, r]."""
    if not np.allclose(pairs, pairs.T) or not pairs.any():
        raise InputError(
            f"The pair statistic of the {name} family must be symmetric, T(x, y) = T(y, x), "
            "and not always zero, since an edge has no direction. Try `lambda x, y: x * y`."
        )
    eigenvalues, vectors = np.linalg.eigh(pairs)
    kept = np.abs(eigenvalues) > 1e-10 * np.abs(eigenvalues).max()
    scores = vectors[:, kept] * np.sqrt(np.abs(eigenvalues[kept]))
    # Rounding and a fixed sign give back x itself for the usual T(x, y) = x y.
    scores = (scores * np.where(scores[-1] < 0, -1, 1)).round(11) + 0.0
    return scores, np.sign(eigenvalues[kept])

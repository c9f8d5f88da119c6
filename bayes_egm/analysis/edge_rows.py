"""One graph's rows of a result's tables, and which of its edges the data support."""

import numpy as np
import pandas as pd

from bayes_egm.fitted import Fitted, Graph, excludes_zero
from bayes_egm.results import Run
from bayes_egm.results.run import COLUMNS


def own_rows(table: pd.DataFrame, graph: Graph) -> pd.DataFrame:
    """One graph's part of a table, which calls it by its θ, or by its site where θ is shared."""
    if "graph" not in table:
        return table
    by_theta = table["graph"] == graph.prefix
    return table[by_theta if by_theta.any() else table["graph"] == graph.site]


def own_edges(result: Fitted, graph: Graph) -> pd.DataFrame:
    """One graph's rows of ``result.intervals``, under their labels in that table.

    They have the column inclusion only if this graph's own prior selects edges.
    """
    table = own_rows(result.intervals, graph).drop(columns="graph", errors="ignore")
    if "inclusion" in table and table["inclusion"].isna().all():
        return table.drop(columns=[*COLUMNS, "negligible", "verdict"], errors="ignore")
    return table


def free_pairs(edges: pd.DataFrame) -> np.ndarray:
    """Which of ``own_edges`` the model does not fix at zero."""
    moved = (edges["sd"] > 0) | (edges["mean"].fillna(0) != 0)
    return np.asarray(
        moved | edges["log10_bayes_factor"].notna() if "inclusion" in edges else moved
    )


def is_one_sided(edges: pd.DataFrame, graph: Graph) -> bool:
    """Whether the model seems to fix the edges' sign, so that no interval can hold zero."""
    table = edges[free_pairs(edges) & graph.space.signed]
    piled_at_zero = (table["mean"].abs() <= 2 * table["sd"]).any()
    return bool(piled_at_zero and ((table["lower"] > 0).all() or (table["upper"] < 0).all()))


def supported_pairs(
    result: Fitted, graph: Graph, edges: pd.DataFrame, fdr: float = 0.05
) -> np.ndarray:
    """Which of ``own_edges`` are selected or, without selection, lie clear of zero."""
    if isinstance(result, Run) and "inclusion" in edges:
        return edges.index.isin(result.selected_edges(fdr=fdr).index)
    if is_one_sided(edges, graph):
        return np.asarray(edges["mean"].abs() > 2 * edges["sd"])
    return excludes_zero(edges) & ~held_by_sign(edges, graph)


def held_by_sign(edges: pd.DataFrame, graph: Graph) -> np.ndarray:
    """Which of ``own_edges`` pile up against zero and never cross it, as under a fixed sign."""
    held = excludes_zero(edges) & graph.space.signed & (edges["mean"].abs() <= 2 * edges["sd"])
    held, weak = np.array(held), np.flatnonzero(held)
    sizes = graph.edges[:, weak] * np.sign(edges["mean"].to_numpy()[weak])
    held[weak] = (sizes.min(axis=0) >= 0) & (sizes.min(axis=0) < 0.1 * sizes.std(axis=0))
    return held

"""Tables over the graphs of a result, and their draws in blocks."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import pandas as pd

from bayes_egm.analysis.edge_rows import own_rows
from bayes_egm.errors import InputError
from bayes_egm.fitted import Graph
from bayes_egm.model import spaced
from bayes_egm.results import Run

_PAIRS_AT_ONCE = 500


def labels_of(graphs: list[Graph]) -> list[str]:
    """What tables call each graph: the name of its θ, or of its site where θ is shared."""
    prefixes = [graph.prefix for graph in graphs]
    return [g.prefix if prefixes.count(g.prefix) == 1 else g.site for g in graphs]


def each_graph(graphs: list[Graph], table_of: Callable[[Graph], pd.DataFrame]) -> pd.DataFrame:
    """The graphs' tables one below another, led by a ``graph`` column if there are several."""
    return stacked(labels_of(graphs), [table_of(graph) for graph in graphs])


def stacked(labels: list[str], tables: list[pd.DataFrame]) -> pd.DataFrame:
    if len(tables) == 1:
        return tables[0]
    joined = pd.concat(tables, ignore_index=True)
    joined.insert(0, "graph", np.repeat(labels, [len(table) for table in tables]))
    return joined


def term_intervals(table: pd.DataFrame, graph: Graph) -> pd.DataFrame:
    """``own_rows`` of a table of terms, with a fit's estimates in a posterior's columns."""
    table = own_rows(table, graph)
    if "se" not in table:
        return table
    ends = {name: table[name].fillna(table["estimate"]) for name in ("lower", "upper")}
    return table.assign(mean=table["estimate"], sd=table["se"], **ends)


def row_labels(posterior: Run, graph: Graph) -> np.ndarray:
    """(n,) how the data named each row, or its position if the run did not record that."""
    rows = posterior.tree["observed_data"][graph.site]
    return rows[rows.dims[0]].values


def edge_blocks(graph: Graph, most: int) -> Iterator[tuple[slice, np.ndarray]]:
    """The same draws of the edges, as (draws, some pairs) blocks of bounded size."""
    draws, kept = graph.comparable_edges, spaced(len(graph.edges), most)
    for start in range(0, draws.shape[1], _PAIRS_AT_ONCE):
        pairs = slice(start, start + _PAIRS_AT_ONCE)
        yield pairs, draws[kept, pairs].astype(float)


def recoupled(draws: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """Each column's own draws, in an order that gives them the correlations of (m, columns) F.

    A survey's posterior has each edge's width right, and a sum needs their correlations too. The
    ranks are those of normal draws with the covariance FᵀF (Iman and Conover's method). One seed
    serves every block of edges, which ties the blocks together.
    """
    scores = np.random.default_rng(0).standard_normal((len(draws), len(factors))) @ factors
    result = np.empty_like(draws)
    np.put_along_axis(result, scores.argsort(axis=0), np.sort(draws, axis=0), axis=0)
    return np.where(factors.any(axis=0), result, draws)


@contextmanager
def pareto_smoothing() -> Iterator[None]:
    """ArviZ cannot fit a tail to weights that are all equal, as a stuck chain's are."""
    try:
        yield
    except ValueError as error:
        if "tail values" not in str(error):
            raise
        raise InputError(
            "Too many of this run's draws are the same to be reweighted, so a chain was stuck. "
            "Sample again with a longer --warmup."
        ) from error

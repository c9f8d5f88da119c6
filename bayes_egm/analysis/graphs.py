"""Tables over the graphs of a result, and their draws in blocks."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import pandas as pd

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

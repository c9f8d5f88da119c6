"""How large an edge is if it is there, and whether it is too small to matter."""

import numpy as np
import pandas as pd

from bayes_egm.analysis.edge_rows import own_edges
from bayes_egm.analysis.graphs import edge_blocks, stacked
from bayes_egm.catalogue import selection_advice
from bayes_egm.errors import InputError, require_positive
from bayes_egm.fitted import INTERVAL, Graph, graphs_of
from bayes_egm.results import Run
from bayes_egm.results.run import negligible

#: With fewer draws, none would lie beyond the ends of a 95% interval.
FEWEST_DRAWS = 40


def edges_given_inclusion(posterior: Run) -> pd.DataFrame:
    """Each edge's mean and 95% interval over the draws in which it is present.

    The columns are source, target, mean, sd, lower, upper, draws (how many held the edge),
    inclusion and verdict. An edge that fewer than 40 draws held has no estimate. With mixed nodes
    the estimates are of the standardised weight, and the column signed follows.
    """
    graphs_of(posterior, Run)
    graphs = [graph for graph in posterior.networks if "inclusion" in own_edges(posterior, graph)]
    if not graphs:
        raise InputError(
            "This run's prior does not select edges, so every edge is always included. Read "
            f"`posterior.edges`, or {selection_advice(posterior)}."
        )
    tables = [given_inclusion(graph, own_edges(posterior, graph)) for graph in graphs]
    return stacked([graph.prefix for graph in graphs], tables)


def negligible_edges(posterior: Run, smallest: float | None = None) -> pd.DataFrame:
    """The probability that each edge is nearer to zero than ``smallest``, under any prior.

    The columns are source, target and negligible. The size is θ, or for mixed nodes the
    standardised weight. By default it is 0.1 for binary nodes, and less for scores that vary more.
    """
    graphs_of(posterior, Run)
    if smallest is not None:
        require_positive("smallest", smallest)
    tables = [
        graph.space.edge_set.labels(graph.names).assign(negligible=negligible(graph, smallest))
        for graph in posterior.networks
    ]
    return stacked([graph.prefix for graph in posterior.networks], tables)


def given_inclusion(graph: Graph, edges: pd.DataFrame) -> pd.DataFrame:
    """The table of ``edges_given_inclusion``, from ``own_edges`` and under the same labels."""
    if not graph.visible.all():
        raise InputError(
            "The edges of hidden units are not identified, so they have no intervals given "
            "inclusion. Use a network of the observed columns."
        )
    blocks = (block for _, block in edge_blocks(graph, len(graph.edges)))
    estimates = pd.concat(map(_without_zeros, blocks)).set_axis(edges.index)
    further = edges.filter(["inclusion", "verdict", "signed"])
    return edges[["source", "target"]].join(estimates).join(further)


def _without_zeros(draws: np.ndarray) -> pd.DataFrame:
    """``describe`` of the values that are not zero in each column, and their count."""
    held = draws != 0
    counts = held.sum(axis=0)
    sizes = counts.clip(min=2)
    mean = draws.sum(axis=0) / sizes
    sd = np.sqrt((held * (draws - mean) ** 2).sum(axis=0) / (sizes - 1))
    ordered = np.sort(np.where(held, draws, np.nan), axis=0)  # NaN goes last
    places = np.outer([(1 - INTERVAL) / 2, (1 + INTERVAL) / 2], sizes - 1)
    below, above = (np.take_along_axis(ordered, places.astype(int) + step, 0) for step in (0, 1))
    lower, upper = below + (above - below) * (places % 1)
    table = pd.DataFrame({"mean": mean, "sd": sd, "lower": lower, "upper": upper})
    table.loc[counts < FEWEST_DRAWS] = np.nan
    return table.assign(draws=counts)

"""How large an edge is if it is there, under a prior that selects edges."""

import numpy as np
import pandas as pd

from bayes_egm.analysis.graphs import stacked
from bayes_egm.errors import InputError
from bayes_egm.model import Fitted, Graph, describe, graphs_of
from bayes_egm.results import Posterior

#: With fewer draws, none would lie beyond the ends of a 95% interval.
FEWEST_DRAWS = 40


def edges_given_inclusion(posterior: Posterior) -> pd.DataFrame:
    """Each edge's mean and 95% interval over the draws in which it is present.

    The columns are source, target, mean, sd, lower, upper, draws (how many held the edge),
    inclusion and verdict. An edge that fewer than 40 draws held has no estimate. With mixed nodes
    the estimates are of the standardised weight, and the column signed follows.
    """
    graphs_of(posterior, Posterior)
    graphs = [graph for graph in posterior.networks if selects(own_edges(posterior, graph))]
    if not graphs:
        raise InputError(
            "This run's prior does not select edges, so every edge is always included. Read "
            "`posterior.edges`, or sample the model ising_selection."
        )
    tables = [given_inclusion(graph, own_edges(posterior, graph)) for graph in graphs]
    return stacked([graph.prefix for graph in graphs], tables)


def own_edges(result: Fitted, graph: Graph) -> pd.DataFrame:
    """One graph's rows of ``result.intervals``."""
    table = result.intervals
    return (
        table[table["graph"] == graph.prefix].drop(columns="graph") if "graph" in table else table
    )


def selects(edges: pd.DataFrame) -> bool:
    return "inclusion" in edges and bool(edges["inclusion"].notna().any())


def given_inclusion(graph: Graph, edges: pd.DataFrame) -> pd.DataFrame:
    """The table of ``edges_given_inclusion``, from ``own_edges`` and under the same labels."""
    if not graph.visible.all():
        raise InputError(
            "The edges of hidden units are not identified, so they have no intervals given "
            "inclusion. Use a network of the observed columns."
        )
    counts = np.count_nonzero(graph.edges, axis=0)
    found = np.full((len(counts), 4), np.nan)
    for count in np.unique(counts[counts >= FEWEST_DRAWS]):
        draws = graph.edges[:, counts == count].T
        found[counts == count] = describe(draws[draws != 0].reshape(-1, count).T)
    estimates = pd.DataFrame(found, edges.index, ["mean", "sd", "lower", "upper"])
    further = edges.filter(["inclusion", "verdict", "signed"])
    return edges[["source", "target"]].join(estimates.assign(draws=counts)).join(further)

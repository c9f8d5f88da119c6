"""A network as plain tables for other tools: a p × p matrix, and the draws of its edges."""

import logging
from pathlib import Path

import numpy as np
import pandas as pd

from bayes_egm.analysis.edge_rows import own_edges, supported_pairs
from bayes_egm.analysis.graphs import term_intervals
from bayes_egm.analysis.odds import log_odds_per_weight
from bayes_egm.catalogue import selection_advice
from bayes_egm.data.phrases import columns_named, quoted
from bayes_egm.errors import InputError, distrust, require_choice, require_count
from bayes_egm.files import write_table
from bayes_egm.fitted import Fitted, Graph, chosen_graph, excludes_zero, graphs_of
from bayes_egm.model import spaced
from bayes_egm.options import SCALES
from bayes_egm.results import Run

logger = logging.getLogger("bayes_egm")

MATRICES = (*SCALES, "inclusion", "temporal")


def edge_matrix(
    result: Fitted, value: str = "theta", *, graph: str | None = None, supported: bool = False
) -> pd.DataFrame:
    """The posterior means, or a fit's estimates, as a matrix labelled with the nodes' names.

    It is symmetric and its diagonal is zero, except for "temporal". An edge with no finite
    estimate is NaN.

    Args:
        result: a run or a fit.
        value: "theta"; "log_odds", the log of each ratio of ``odds_ratios``, averaged over an
            edge's absence too; "standardised", the weights of mixed nodes; "inclusion", the
            probabilities under a prior that selects edges; or "temporal", a series' B from each
            row's node to each column's.
        graph: the group, if the run has several.
        supported: set to zero the edges that the report's network does not draw.
    """
    require_choice("The value", value, MATRICES)
    chosen = _identified(result, graph)
    if value == "temporal":
        matrix = _temporal(result, chosen, supported)
    else:
        edges = own_edges(result, chosen)
        if value != "inclusion":
            pairs = edges["mean"].to_numpy(float) * _factors(chosen, value)
        elif "inclusion" in edges:
            pairs = edges["inclusion"].fillna(0).to_numpy(float)
        else:
            raise InputError(
                "Inclusion probabilities need a prior that selects edges. For that, "
                f"{selection_advice(result)}."
            )
        if supported:
            pairs = np.where(supported_pairs(result, chosen, edges) | np.isnan(pairs), pairs, 0)
        matrix = chosen.space.edge_set.matrix(pairs)
    if result.caution:
        logger.warning("%s. A weight that is not zero is no evidence of an edge.", result.caution)
    distrust("This matrix comes from a doubtful result, and", result.problems)
    return pd.DataFrame(matrix + 0.0, list(chosen.names), list(chosen.names))


def write_matrix(
    result: Fitted,
    path: str | Path,
    value: str = "theta",
    *,
    graph: str | None = None,
    supported: bool = False,
) -> None:
    """Write ``edge_matrix`` as CSV: the names once, in the header, and then only numbers.

    R's ``as.matrix(read.csv(path))``, pandas and a spreadsheet then all see a square of numbers
    under the right names. A column of row names would make R's matrix one of text.
    """
    write_table(Path(path), edge_matrix(result, value, graph=graph, supported=supported))


def edge_draws(
    posterior: Run,
    scale: str = "theta",
    *,
    graph: str | None = None,
    num_draws: int | None = None,
) -> pd.DataFrame:
    """One row for each draw: chain, draw, and a column such as "a -- b" for each pair.

    Args:
        scale: "theta", "log_odds" or "standardised", as in ``edge_matrix``.
        graph: the group, if the run has several. Every group's table has the same draws.
        num_draws: thin the chains evenly to about this many in all.
    """
    graphs_of(posterior, Run)
    require_choice("The scale", scale, SCALES)
    chosen = _identified(posterior, graph)
    num_chains, length = chosen.draws.shape[:2]
    if num_draws is not None:
        require_count("--draws", num_draws)
    kept = spaced(length, length if num_draws is None else -(-num_draws // num_chains))
    draws = chosen.edges.reshape(num_chains, length, -1)[:, kept]
    draws = draws.reshape(num_chains * len(kept), -1) * _factors(chosen, scale).astype(draws.dtype)
    distrust("These draws come from a doubtful run, and", posterior.problems)
    index = pd.MultiIndex.from_product([range(num_chains), kept], names=["chain", "draw"])
    return pd.DataFrame(
        draws + 0.0, index, chosen.space.edge_set.titles(chosen.names)
    ).reset_index()


def _identified(result: Fitted, name: str | None) -> Graph:
    graph = chosen_graph(result, name)
    if isinstance(result, Run) and not graph.visible.all():
        raise InputError(
            "Hidden units swap places and signs from draw to draw, so their edges have no mean "
            "to export. Export a fit from `fit rbm`, or a network of the observed columns."
        )
    return graph


def _nominal(graph: Graph) -> str:
    return columns_named([graph.names[j] for j in np.flatnonzero(~graph.space.ordered)])


def _factors(graph: Graph, scale: str) -> np.ndarray:
    """(pairs,) what turns ``graph.edges`` into a scale."""
    space = graph.space
    if scale == "standardised":
        if not space.kinds:
            raise InputError(
                f"Only mixed nodes have standardised weights. The {space.name} family's edges "
                "share one scale already: choose theta."
            )
        if not space.signed.all():
            logger.warning(
                "The edges of nominal %s are sizes with no sign. Do not read them as positive.",
                _nominal(graph),
            )
        return np.ones(len(space.edge_set))
    if not space.signed.all():
        raise InputError(
            f"Each edge of nominal {_nominal(graph)} is a block of cells, and no one θ or odds "
            "ratio. Choose standardised, or read the table of cells."
        )
    if scale == "theta":
        return space.edge_units
    factors = log_odds_per_weight(graph)
    if np.isnan(factors).any():
        pair = space.edge_set.titles(graph.names)[np.isnan(factors).argmax()]
        raise InputError(
            f"The edge {quoted(pair)} is no odds ratio: that needs two observed nodes, one of them "
            f"binary or ordinal. Choose {'standardised' if space.kinds else 'theta'}."
        )
    return factors


def _temporal(result: Fitted, graph: Graph, supported: bool) -> np.ndarray:
    if not graph.design.lags:
        raise InputError(
            "This result's rows are no series. Run it with --time, --day or --subject."
        )
    if not graph.space.signed.all():
        raise InputError(
            f"Nominal {_nominal(graph)} has a B for each level, so the effects fill no p × p "
            "matrix. Read the table of temporal effects."
        )
    table = term_intervals(result.temporal, graph)
    if supported:
        table = table.assign(
            mean=table["mean"].where(excludes_zero(table) | table["mean"].isna(), 0)
        )
    matrix = table.pivot(index="source", columns="target", values="mean")
    return matrix.loc[list(graph.names), list(graph.names)].to_numpy(float)

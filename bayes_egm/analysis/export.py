"""A run's network for other tools: networkx, and GraphML for Gephi, Cytoscape and igraph."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from bayes_egm.analysis.nodes import centrality_of
from bayes_egm.files import write_atomically
from bayes_egm.model import Fitted, chosen_graph, excludes_zero
from bayes_egm.results import Posterior

if TYPE_CHECKING:
    import networkx

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def to_networkx(
    posterior: Fitted, *, graph: str | None = None, all_edges: bool = False
) -> "networkx.Graph":
    """The network, with each edge's posterior mean θ_jk as its ``weight``.

    Edges carry their columns of ``posterior.edges``, and nodes their mean centralities. The
    edges are ``selected_edges()`` under a selection prior, and otherwise those whose 95% interval
    excludes zero. With mixed nodes the weight is the standardised one, and ``theta`` is θ_jk.

    Args:
        posterior: a run or a fit.
        graph: the group, if the run has several.
        all_edges: keep every pair that the model does not fix at zero.
    """
    import networkx

    chosen, edges = chosen_graph(posterior, graph), posterior.intervals
    if all_edges:
        edges = edges[(edges["mean"] != 0) | (edges["sd"] > 0)]
    elif isinstance(posterior, Posterior) and "inclusion" in edges:
        edges = edges.loc[posterior.selected_edges().index]
    else:
        edges = edges[excludes_zero(edges)]
    if len(posterior.networks) > 1:
        edges = edges[edges["graph"] == chosen.prefix].drop(columns="graph")
    network = networkx.Graph(name=chosen.prefix, family=chosen.space.name)
    for name, shown in zip(chosen.names, chosen.visible, strict=True):
        network.add_node(name, hidden=not shown)
    for name, kind in zip(chosen.names, chosen.space.kinds, strict=False):
        network.nodes[name]["type"] = kind
    for node, measure, mean in centrality_of(chosen)[["node", "measure", "mean"]].to_numpy():
        network.nodes[node][measure] = float(mean)
    for edge in edges.rename(columns={"mean": "weight"}).to_dict("records"):
        known = {k: v for k, v in edge.items() if not (isinstance(v, float) and np.isnan(v))}
        network.add_edge(known.pop("source"), known.pop("target"), **known)
    return network


def write_graphml(
    posterior: Fitted, path: str | Path, *, graph: str | None = None, all_edges: bool = False
) -> None:
    """Write ``to_networkx``'s network to a GraphML file."""
    import networkx

    network = to_networkx(posterior, graph=graph, all_edges=all_edges)
    network = networkx.relabel_nodes(
        network, lambda name: _NOT_XML.sub(lambda found: repr(found[0])[1:-1], name)
    )
    write_atomically(Path(path), lambda partial: networkx.write_graphml(network, partial))

"""A run's network for other tools: networkx, and GraphML for Gephi, Cytoscape and igraph."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from bayes_egm.analysis.edge_rows import free_pairs, own_edges, supported_pairs
from bayes_egm.analysis.nodes import centrality_of
from bayes_egm.files import write_atomically
from bayes_egm.fitted import Fitted, chosen_graph

if TYPE_CHECKING:
    import networkx

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def to_networkx(
    posterior: Fitted, *, graph: str | None = None, all_edges: bool = False
) -> "networkx.Graph":
    """The network, with each edge's posterior mean θ_jk as its ``weight``.

    Edges carry their columns of ``posterior.edges``, and nodes their mean centralities. The
    edges are those that the report draws: ``selected_edges()`` under a selection prior, and
    otherwise those that lie clear of zero. With mixed nodes the weight is the standardised one,
    and ``theta`` is θ_jk. The graph itself carries the result's ``ok``, ``verdict`` and
    ``problems``, and any ``caution``.

    Args:
        posterior: a run or a fit.
        graph: the group, if the run has several.
        all_edges: keep every pair that the model does not fix at zero.
    """
    import networkx

    chosen = chosen_graph(posterior, graph)
    edges = own_edges(posterior, chosen)
    edges = edges[free_pairs(edges) if all_edges else supported_pairs(posterior, chosen, edges)]
    network = networkx.Graph(
        name=chosen.prefix,
        family=chosen.space.name,
        ok=posterior.ok,
        verdict="ok" if posterior.ok else "NOT ok",
        problems=" ".join(posterior.problems),
    )
    network.graph |= {"caution": posterior.caution} if posterior.caution else {}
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
    network = networkx.relabel_nodes(network, _as_xml)
    network.graph.update({key: _as_xml(network.graph[key]) for key in ("name", "problems")})
    write_atomically(Path(path), lambda partial: networkx.write_graphml(network, partial))


def _as_xml(text: str) -> str:
    return _NOT_XML.sub(lambda found: repr(found[0])[1:-1], text)

"""Communities of nodes over the posterior's draws, and the nodes that bridge them."""

from collections import Counter
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import fcluster, linkage

from bayes_egm.analysis.edge_rows import own_rows
from bayes_egm.analysis.graphs import each_graph, labels_of, stacked
from bayes_egm.analysis.membership import members
from bayes_egm.analysis.nodes import centrality_of
from bayes_egm.data.phrases import columns_named
from bayes_egm.engine import generator
from bayes_egm.errors import InputError, require_count, require_positive
from bayes_egm.fitted import Fitted, Graph, graphs_of
from bayes_egm.model import EdgeSet, spaced
from bayes_egm.results import Run


class Communities(NamedTuple):
    """Which nodes belong together.

    Attributes:
        nodes: node, community (from 1, the largest first) and stability: the mean share of draws
            in which the node falls with each other member. It is NaN for a node that stands alone.
        pairs: source, target and together, the share of draws that put them in one community.
    """

    nodes: pd.DataFrame
    pairs: pd.DataFrame


def communities(
    result: Fitted,
    *,
    resolution: float = 1.0,
    num_draws: int = 200,
    seed: int = 0,
    louvain: bool = False,
) -> Communities:
    """Find communities in each draw, by networkx's Louvain method on the absolute weights.

    The consensus joins groups of nodes while they are together in over half of the draws, on
    average. A fit has one draw, so its shares show only the method's own randomness. A
    ``resolution`` above 1 favours smaller communities.

    Under a block model the draws have clusters of their own. Those are used, unless ``louvain`` is
    set or the resolution is changed.
    """
    require_positive("The resolution", resolution)
    require_count("The number of draws", num_draws, 1)
    graphs_of(result)
    rng, graphs = generator(seed), result.networks

    def of_graph(graph: Graph) -> Communities:
        own = None if louvain or resolution != 1 else drawn_together(result, graph)
        return consensus(
            graph.names, _together(graph, resolution, num_draws, rng) if own is None else own
        )

    found = zip(*map(of_graph, graphs), strict=True)
    return Communities(*(stacked(labels_of(graphs), list(tables)) for tables in found))


def drawn_together(result: Fitted, graph: Graph) -> np.ndarray | None:
    """(pairs,) the share of draws in which a block model joins each pair; None without one."""
    if not (isinstance(result, Run) and result.has_clusters(graph.prefix)):
        return None
    return result.tree["posterior"][f"{graph.prefix}_together"].values.mean((0, 1), dtype=float)


def _together(
    graph: Graph, resolution: float, num_draws: int, rng: np.random.Generator
) -> np.ndarray:
    import networkx  # slow to import

    if not graph.visible.all():
        raise InputError(
            "With hidden units the columns are linked through those, and form no communities."
        )
    edge_set = graph.space.edge_set
    total = np.zeros((len(graph.names),) * 2)
    picks = np.resize(spaced(len(graph.edges), num_draws), num_draws)
    for weights in np.abs(graph.comparable_edges[picks]).astype(float):
        network, seed = networkx.from_numpy_array(edge_set.matrix(weights)), rng.integers(2**31)
        found = networkx.community.louvain_communities(
            network, "weight", resolution, seed=int(seed)
        )
        for nodes in map(list, found):
            total[np.ix_(nodes, nodes)] += 1
    return edge_set.pairs(total) / num_draws


def consensus(names: tuple[str, ...], together: np.ndarray) -> Communities:
    """From the (pairs,) shares of partitions in which two nodes are together."""
    edge_set = EdgeSet(len(names))
    labels = fcluster(linkage(1 - together, "average"), 0.5 - 1e-9, "distance")
    by_size = [label for label, _ in Counter(labels).most_common()]
    numbers = np.array([1 + by_size.index(label) for label in labels])
    fellows = (numbers[:, None] == numbers) & ~np.eye(len(names), dtype=bool)
    stability = pd.DataFrame(edge_set.matrix(together)).where(fellows).mean(axis=1)
    nodes = pd.DataFrame({"node": names, "community": numbers, "stability": stability})
    return Communities(nodes, edge_set.labels(names).assign(together=together))


def bridges(result: Fitted, groups: Any = None, *, seed: int = 0) -> pd.DataFrame:
    """Bridge strength and bridge expected influence: ``centrality`` between communities.

    The columns are those of ``centrality``, and community. The intervals take the communities as
    known.

    Args:
        groups: each node's community, each community's nodes, or what ``communities`` returned. By
            default, that function's consensus.
    """
    graphs_of(result)
    groups = communities(result, seed=seed) if groups is None else groups

    def table_of(graph: Graph) -> pd.DataFrame:
        if isinstance(groups, Communities):
            member = dict(own_rows(groups.nodes, graph)[["node", "community"]].to_numpy())
            members(graph.columns, member)  # refuses another network's nodes
        else:
            found = members(graph.columns, groups)
            member = {graph.columns[node]: group for group, own in found.items() for node in own}
        if left_out := [name for name in graph.columns if name not in member]:
            raise InputError(
                f"No community is given for {columns_named(left_out)}. Give every node one."
            )
        codes = pd.factorize(pd.Series([member.get(name) for name in graph.names]))[0]
        within = graph.space.on_pairs(graph.space.edge_set.pairs(codes[:, None] == codes))
        table = centrality_of(replace(graph.residual, draws=graph.residual.draws * ~within))
        table.insert(1, "community", table["node"].map(member))
        return table.assign(measure="bridge_" + table["measure"])

    return each_graph(result.networks, table_of)

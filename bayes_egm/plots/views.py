"""One graph of a result, as its pictures need it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from bayes_egm.analysis.edge_rows import free_pairs, is_one_sided, own_edges, supported_pairs
from bayes_egm.analysis.inclusion import given_inclusion
from bayes_egm.errors import InputError
from bayes_egm.model import Fitted, Graph, chosen_graph, describe
from bayes_egm.plots.alignment import aligned
from bayes_egm.plots.chart import Chart
from bayes_egm.plots.forests import by_verdict, interval_chart, pair_labels
from bayes_egm.plots.graphs import heat_map_chart, network_chart
from bayes_egm.plots.layout import cluster_order, data_affinity
from bayes_egm.plots.placement import Layout
from bayes_egm.plots.styles import NodeStyle

#: A heat map of up to this many nodes keeps the order of the columns.
MOST_IN_COLUMN_ORDER = 20
_ALIGNED_DRAWS = 400


@dataclass(frozen=True, eq=False)
class GraphView:
    """``titles`` replace the names of nodes on the axes of its heat map and intervals."""

    result: Fitted
    graph: Graph
    titles: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, result: Fitted, graph: object) -> "GraphView":
        return cls(result, chosen_graph(result, graph))

    @classmethod
    def all_of(cls, result: Fitted) -> list["GraphView"]:
        """One view for each θ. Sites that share their θ are one graph."""
        return [cls(result, graph) for graph in result.networks] if result.graphs else []

    @property
    def names(self) -> tuple[str, ...]:
        return self.graph.names

    def titled(self, names: Iterable[str]) -> list[str]:
        return [self.titles.get(name, name) for name in names]

    def _with_titles(self, pairs: pd.DataFrame) -> pd.DataFrame:
        return pairs.assign(**{end: self.titled(pairs[end]) for end in ("source", "target")})

    @property
    def hidden(self) -> np.ndarray:
        return ~self.graph.visible

    @property
    def unit(self) -> str:
        """What the pictures call an edge's weight."""
        return "standardised weight" if self.graph.space.kinds else "edge weight θ"

    @property
    def symbol(self) -> str:
        """What a key calls an edge's size."""
        return "|weight|" if self.graph.space.kinds else "|θ|"

    @cached_property
    def edges(self) -> pd.DataFrame:
        """This graph's rows of the edge table, under their labels in that table.

        With hidden units the estimates are those of the draws after aligning the units.
        """
        graph, table = self.graph, own_edges(self.result, self.graph)
        if not self.hidden.any():
            return table
        draws = graph.pooled(_ALIGNED_DRAWS)[:, graph.space.num_node_terms :]
        draws = aligned(draws, self.hidden, flip=graph.space.num_codes == 2)
        return table[["source", "target"]].join(describe(draws).set_axis(table.index))

    @property
    def selects(self) -> bool:
        """Whether the prior selects edges."""
        return "inclusion" in self.edges

    @cached_property
    def free(self) -> np.ndarray:
        """Which pairs the model does not fix at zero."""
        return free_pairs(self.edges)

    @cached_property
    def affinity(self) -> np.ndarray:
        """What places the nodes. Graphs on the same columns get the same layout."""
        # The codes of nominal columns have no correlations.
        if self.hidden.any() or not len(self.graph.values) or self.graph.space.has_blocks:
            return self.graph.space.edge_set.matrix(self.edges["mean"].abs().to_numpy())
        alike = [_on_own_scale(graph) for graph in self.result.graphs if graph.names == self.names]
        return np.mean([data_affinity(values) for values in alike], axis=0)

    def shown(self, edges: str = "supported", fdr: float = 0.05) -> np.ndarray:
        """Which pairs the network draws."""
        if edges not in ("supported", "all"):
            raise InputError(f"edges is {edges!r}. Choose 'supported' or 'all'.")
        if edges == "all" or self.hidden.any():  # aligning pushes intervals away from zero
            return self.free
        return supported_pairs(self.result, self.graph, self.edges, fdr)

    @cached_property
    def one_sided(self) -> bool:
        """Whether the model seems to fix the edges' sign, so that no interval can hold zero."""
        return is_one_sided(self.edges, self.graph)

    def strongest(self) -> pd.DataFrame:
        """The free edges, in falling order of absolute mean."""
        table = self.edges[self.free]
        return table.iloc[np.argsort(-table["mean"].abs().to_numpy(), kind="stable")]

    @cached_property
    def _largest(self) -> float | None:
        """Graphs of one run share their scales, so that they can be compared by eye."""
        several = len(self.edges) < len(self.result.intervals) and not self.hidden.any()
        return self.result.intervals["mean"].abs().max() if several else None

    def network(
        self,
        shown: np.ndarray,
        layout: Layout = "auto",
        room: np.ndarray | None = None,
        style: NodeStyle | None = None,
    ) -> Chart:
        return network_chart(
            self.names,
            np.where(shown, self.edges["mean"], 0),
            self.hidden,
            affinity=self.affinity,
            layout=layout,
            room=room,
            largest=self._largest,
            signed=self.graph.space.signed,
            style=style,
            unit=self.symbol,
        )

    def node_order(self, order: str = "auto") -> np.ndarray:
        if order not in ("auto", "columns", "clusters"):
            raise InputError(f"order is {order!r}. Choose 'auto', 'columns' or 'clusters'.")
        if order == "clusters" or (order == "auto" and self.clusters_by_default):
            return cluster_order(self.names, self.affinity)
        return np.arange(len(self.names))

    def heat_map(self, order: str = "auto") -> Chart:
        weights = np.where(self.free, self.edges["mean"], np.nan)
        return heat_map_chart(
            self.titled(self.names),
            weights,
            order=self.node_order(order),
            title=self.unit,
            limit=self._largest,
        )

    @property
    def clusters_by_default(self) -> bool:
        return len(self.names) > MOST_IN_COLUMN_ORDER and not self.hidden.any()

    def intervals(self, top: int) -> Chart:
        return pair_intervals(self._with_titles(self.strongest().head(top)), self.unit)

    @property
    def can_condition(self) -> bool:
        """Whether the edges have intervals given inclusion."""
        return self.selects and not self.hidden.any()

    @cached_property
    def included(self) -> pd.DataFrame:
        """The rows of ``strongest`` given inclusion, less the edges that too few draws hold."""
        if not self.selects:
            raise InputError(
                "This run's prior does not select edges, so every edge is always included. Leave "
                "out given_inclusion, or sample the model ising_selection."
            )
        table = given_inclusion(self.graph, self.edges)
        return table.loc[self.strongest().index].dropna(subset="mean")

    def included_intervals(self, top: int) -> Chart:
        """Coloured by the verdict, as the pictures of the evidence are."""
        table = self._with_titles(self.included.head(top))
        table = table.sort_values("mean", ascending=False, kind="stable")
        labels = pair_labels(table["source"], table["target"])
        ends = table["mean"], table["lower"], table["upper"]
        title = f"{self.unit}, given that the edge is present"
        return interval_chart(labels, *ends, title, kinds=by_verdict(table))


def _on_own_scale(graph: Graph) -> np.ndarray:
    return np.log1p(graph.values, out=graph.values.copy(), where=graph.space.of_kind("count"))


def pair_intervals(table: pd.DataFrame, title: str) -> Chart:
    """The intervals in a table of pairs, from the highest mean down."""
    table = table.sort_values("mean", ascending=False, kind="stable")
    labels = pair_labels(table["source"], table["target"])
    ends, sizes = (
        (table["mean"], table["lower"], table["upper"]),
        table if "signed" in table else None,
    )
    return interval_chart(labels, *ends, title, sizes=sizes)

"""One graph of a run, as its pictures need it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from bayes_egm.analysis.graphs import chosen_graph, describe, pooled_draws
from bayes_egm.errors import InputError
from bayes_egm.plots.alignment import aligned
from bayes_egm.plots.chart import Chart
from bayes_egm.plots.forests import interval_chart, pair_labels
from bayes_egm.plots.graphs import Layout, as_matrix, heat_map_chart, network_chart
from bayes_egm.plots.layout import cluster_order, data_affinity
from bayes_egm.results import Posterior

#: A heat map of up to this many nodes keeps the order of the columns.
MOST_IN_COLUMN_ORDER = 20
_ALIGNED_DRAWS = 400


@dataclass(frozen=True, eq=False)
class GraphView:
    posterior: Posterior
    site: str

    @classmethod
    def of(cls, posterior: Posterior, graph: object) -> "GraphView":
        return cls(posterior, chosen_graph(posterior, graph).site)

    @classmethod
    def all_of(cls, posterior: Posterior) -> list["GraphView"]:
        """One view for each θ. Sites that share their θ are one graph."""
        sites: dict[str, str] = {}
        for site, prefix in posterior.record("graphs").items():
            sites.setdefault(prefix, site)
        return [cls(posterior, site) for site in sites.values()]

    @cached_property
    def prefix(self) -> str:
        return self.posterior.record("graphs")[self.site]

    @cached_property
    def names(self) -> list[str]:
        nodes = self.posterior.tree["posterior"].data_vars[f"{self.prefix}_nodes"]
        return [str(name) for name in nodes[nodes.dims[2]].values]

    @cached_property
    def hidden(self) -> np.ndarray:
        """(p,) which nodes were never observed."""
        values = self.posterior.tree["observed_data"].data_vars[self.site].values
        return np.asarray(np.isnan(values).all(axis=0))

    @cached_property
    def edges(self) -> pd.DataFrame:
        """This graph's rows of the edge table, under their labels in that table.

        With hidden units the estimates are those of the draws after aligning the units.
        """
        table = self.posterior.edges
        if "graph" in table:
            table = table[table["graph"] == self.prefix].drop(columns="graph")
        if "inclusion" in table and table["inclusion"].isna().all():  # only another graph selects
            table = table.loc[:, :"r_hat"]
        if not self.hidden.any():
            return table
        graph = self.posterior.graph(self.site)
        draws = pooled_draws(graph, _ALIGNED_DRAWS)[:, graph.space.num_node_terms :]
        draws = aligned(draws, self.hidden, flip=graph.space.num_codes == 2)
        return table[["source", "target"]].join(describe(draws).set_axis(table.index))

    @property
    def selects(self) -> bool:
        """Whether the prior selects edges."""
        return "inclusion" in self.edges

    @cached_property
    def free(self) -> np.ndarray:
        """Which pairs the model does not fix at zero."""
        moved = (self.edges["sd"] > 0) | (self.edges["mean"] != 0)
        return np.asarray(
            moved | self.edges["log10_bayes_factor"].notna() if self.selects else moved
        )

    @cached_property
    def affinity(self) -> np.ndarray:
        """What places the nodes. Graphs on the same columns get the same layout."""
        if self.hidden.any():
            return as_matrix(self.edges["mean"].abs().to_numpy(), len(self.names))
        observed = self.posterior.tree["observed_data"].data_vars
        sites = [observed[site] for site in self.posterior.record("graphs")]
        alike = [site.values for site in sites if site.dims[1] == observed[self.site].dims[1]]
        return np.mean([data_affinity(values) for values in alike], axis=0)

    def shown(self, edges: str = "supported", fdr: float = 0.05) -> np.ndarray:
        """Which pairs the network draws."""
        if edges not in ("supported", "all"):
            raise InputError(f"edges is {edges!r}. Choose 'supported' or 'all'.")
        if edges == "all" or self.hidden.any():  # aligning pushes intervals away from zero
            return self.free
        if self.selects:
            return self.edges.index.isin(self.posterior.selected_edges(fdr=fdr).index)
        if self.one_sided:
            return np.asarray(self.edges["mean"].abs() > 2 * self.edges["sd"])
        return np.asarray((self.edges["lower"] > 0) | (self.edges["upper"] < 0))

    @cached_property
    def one_sided(self) -> bool:
        """Whether the model seems to fix the edges' sign, so that no interval can hold zero."""
        table = self.edges[self.free]
        piled_at_zero = (table["mean"].abs() <= 2 * table["sd"]).any()
        return bool(piled_at_zero and ((table["lower"] > 0).all() or (table["upper"] < 0).all()))

    def strongest(self) -> pd.DataFrame:
        """The free edges, in falling order of absolute mean."""
        table = self.edges[self.free]
        return table.iloc[np.argsort(-table["mean"].abs().to_numpy(), kind="stable")]

    @cached_property
    def _largest(self) -> float | None:
        """Graphs of one run share their scales, so that they can be compared by eye."""
        several = len(self.edges) < len(self.posterior.edges) and not self.hidden.any()
        return self.posterior.edges["mean"].abs().max() if several else None

    def network(
        self, shown: np.ndarray, layout: Layout = "auto", room: np.ndarray | None = None
    ) -> Chart:
        return network_chart(
            self.names,
            np.where(shown, self.edges["mean"], 0),
            self.hidden,
            affinity=self.affinity,
            layout=layout,
            room=room,
            largest=self._largest,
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
            self.names, weights, order=self.node_order(order), limit=self._largest
        )

    @property
    def clusters_by_default(self) -> bool:
        return len(self.names) > MOST_IN_COLUMN_ORDER and not self.hidden.any()

    def intervals(self, top: int) -> Chart:
        return pair_intervals(self.strongest().head(top), "edge weight θ")


def pair_intervals(table: pd.DataFrame, title: str) -> Chart:
    """The intervals in a table of pairs, from the highest mean down."""
    table = table.sort_values("mean", ascending=False, kind="stable")
    labels = pair_labels(table["source"], table["target"])
    return interval_chart(labels, table["mean"], table["lower"], table["upper"], title)

"""One graph of a result, as its pictures need it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from bayes_egm.analysis.edge_rows import free_pairs, own_edges, own_rows, supported_pairs
from bayes_egm.analysis.inclusion import given_inclusion
from bayes_egm.catalogue import selection_advice
from bayes_egm.errors import InputError, require_choice
from bayes_egm.fitted import Fitted, Graph, chosen_graph, describe
from bayes_egm.plots.alignment import aligned
from bayes_egm.plots.layout import cluster_order, data_affinity
from bayes_egm.plots.placement import Layout, Placement, place
from bayes_egm.plots.styles import NodeStyle

#: A heat map of up to this many nodes keeps the order of the columns.
MOST_IN_COLUMN_ORDER = 20
_ALIGNED_DRAWS = 400


@dataclass(frozen=True, eq=False)
class GraphView:
    """A graph, and how its user wants it drawn.

    Attributes:
        fdr: of the selected graph, if the prior selects edges.
        style: of the nodes. Its full names also label the heat map and the intervals.
        room: the width and height that a network must fill, where the caller has fixed them.
    """

    result: Fitted
    graph: Graph
    fdr: float = 0.05
    layout: Layout = "auto"
    style: NodeStyle | None = None
    room: np.ndarray | None = None

    @classmethod
    def of(cls, result: Fitted, graph: object) -> "GraphView":
        return cls(result, chosen_graph(result, graph))

    @classmethod
    def all_of(cls, result: Fitted, fdr: float = 0.05) -> list["GraphView"]:
        """One view for each θ. Sites that share their θ are one graph."""
        return [cls(result, graph, fdr) for graph in result.networks] if result.graphs else []

    @property
    def names(self) -> tuple[str, ...]:
        return self.graph.names

    @property
    def has_company(self) -> bool:
        """Whether the result has other graphs."""
        return len(self.result.networks) > 1

    def titled(self, names: Iterable[str]) -> list[str]:
        titles = dict(zip(self.names, self.style.full if self.style else self.names, strict=True))
        return [titles.get(name, name) for name in names]

    def with_rings(self, predictability: pd.DataFrame) -> "GraphView":
        """Each node's ring is its mean in that table. A hidden unit has none."""
        means = own_rows(predictability, self.graph).set_index("node")["mean"]
        rings = means.reindex(list(self.names)).to_numpy()
        return replace(self, style=replace(self.style or NodeStyle.of(self.names), rings=rings))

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

    @cached_property
    def placement(self) -> Placement:
        room = self.room
        if self.style and room is not None:
            room = room * [0.7, 1]  # the key takes the rest
        return place(self.names, self.affinity, self.layout, room, self.style)

    @cached_property
    def shown(self) -> np.ndarray:
        """Which pairs the network draws."""
        if self.hidden.any():  # aligning pushes intervals away from zero
            return self.free
        return supported_pairs(self.result, self.graph, self.edges, self.fdr)

    @property
    def undecided(self) -> np.ndarray:
        """Which pairs lack the evidence to be called present, under a prior that selects edges."""
        return np.asarray(
            self.edges["verdict"] != "present" if self.selects else [False] * len(self.edges)
        )

    @cached_property
    def strongest(self) -> pd.DataFrame:
        """The free edges, in falling order of absolute mean."""
        return self.edges[self.free].sort_values("mean", key=lambda x: -x.abs(), kind="stable")

    @cached_property
    def included(self) -> pd.DataFrame:
        """The rows of ``strongest`` given inclusion, less the edges that too few draws hold."""
        if not self.selects:
            raise InputError(
                "This run's prior does not select edges, so every edge is always included. Leave "
                f"out given_inclusion, or {selection_advice(self.result)}."
            )
        table = given_inclusion(self.graph, self.edges)
        return table.loc[self.strongest.index].dropna(subset="mean")

    @cached_property
    def largest(self) -> float | None:
        """Graphs of one run share their scales, so that they can be compared by eye."""
        shared = self.has_company and not self.hidden.any()
        return self.result.intervals["mean"].abs().max() if shared else None

    @property
    def clusters_by_default(self) -> bool:
        return len(self.names) > MOST_IN_COLUMN_ORDER and not self.hidden.any()

    def node_order(self, order: str = "auto") -> np.ndarray:
        require_choice("order", order, ("auto", "columns", "clusters"))
        if order == "clusters" or (order == "auto" and self.clusters_by_default):
            return cluster_order(self.names, self.affinity)
        return np.arange(len(self.names))


def _on_own_scale(graph: Graph) -> np.ndarray:
    return graph.space.measures(graph.values)

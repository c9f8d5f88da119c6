"""What a posterior, a fit and a score's estimate share, so that findings can take any of them."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
import pandas as pd
from scipy.special import fdtri

from bayes_egm.data.design import Design
from bayes_egm.data.phrases import listed, quoted
from bayes_egm.data.table import Table, hidden_name
from bayes_egm.errors import InputError
from bayes_egm.files import SLASH
from bayes_egm.model import Array, Rows, StateSpace, Varying, spaced
from bayes_egm.terms.exposure import rate_slopes
from bayes_egm.terms.regressors import term_with_role, under

#: Intervals are central, and hold this much probability.
INTERVAL = 0.95
#: Those that a result may have as attributes, beyond what its regressors give.
NAMED_TABLES = "effects", "loadings", "trait_scores", "random_effects", "between", "subject_edges"


@dataclass(frozen=True, eq=False)
class Graph:
    """One graph of a result.

    Attributes:
        site: the name of the observed site.
        prefix: its variables are ``{prefix}_edges`` and ``{prefix}_nodes``.
        space: its family's tables.
        names: its nodes.
        draws: (chain, draw, d) flat θ. A point estimate is one chain of one draw.
        values: (n, p) the observed data, with NaN for gaps and hidden units. A point estimate
            keeps no rows, and its ``num_hidden`` last nodes are the hidden ones.
        design: of the data's rows. ``space`` is under it, and has no free shifts.
        unit: (n,) each row's, where ``space`` has free shifts after all.
        shifted: the graph with any free shifts, at the draws for which a run stores its rows' own.
        factors: (m, pairs) under a survey's design, F such that FᵀF is the covariance of ``edges``.
            The graphs of one run share the m.
        traits: (chain, draw, traits, A) their weights. ``draws`` hold the couplings that they make,
            and ``edges`` are those of the graph ``without_traits``.
        varying: by subject or by random effect, with the leading axes (chain, draw).
        has_own_shifts: whether the model file gave shifts, which only it can give for new rows.
    """

    site: str
    prefix: str
    space: StateSpace
    names: tuple[str, ...]
    draws: np.ndarray
    values: np.ndarray
    num_hidden: int = 0
    design: Design = field(default_factory=Design)
    unit: Array = None
    shifted: "Graph | None" = None
    factors: np.ndarray | None = None
    traits: np.ndarray | None = None
    without_traits: "Graph | None" = None
    varying: tuple[Varying, ...] = ()
    has_own_shifts: bool = False

    @classmethod
    def at_point(
        cls,
        space: StateSpace,
        columns: tuple[str, ...],
        theta: np.ndarray,
        design: Design | None = None,
    ) -> "Graph":
        count = space.num_nodes - len(columns)
        names, no_rows = (*columns, *map(hidden_name, range(count))), np.zeros((0, space.num_nodes))
        return cls(
            "x", "theta", space, names, theta[None, None], no_rows, count, design or Design()
        )

    @property
    def by_row(self) -> "Graph":
        """The graph for findings on the data's own rows."""
        return self.shifted or self

    @property
    def residual(self) -> "Graph":
        """The graph whose couplings are what any traits leave."""
        return self.without_traits or self

    def at(self, kept: np.ndarray) -> "Graph":
        """With some of each chain's draws."""
        parts = {"draws": self.draws, "traits": self.traits, "varying": self.varying}
        residual = self.without_traits and self.without_traits.at(kept)
        return replace(self, without_traits=residual, **jax.tree.map(lambda x: x[:, kept], parts))

    @property
    def table(self) -> Table:
        return Table(self.values, self.names, design=self.design)

    @cached_property
    def visible(self) -> np.ndarray:
        """(p,) False for a hidden unit."""
        if len(self.values):
            return ~np.isnan(self.values).all(axis=0)
        return np.arange(len(self.names)) < len(self.names) - self.num_hidden

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of the visible nodes."""
        return tuple(itertools.compress(self.names, self.visible))

    @cached_property
    def codes(self) -> np.ndarray:
        """Of the observed data."""
        unit = under(self.space, self.design)[1] if self.unit is None else self.unit
        return self.space.encode(self.values, self.names, unit)

    @cached_property
    def weights(self) -> np.ndarray:
        """(n,) of the observed rows, with a mean of 1."""
        return self.design.row_weights(len(self.values))

    @cached_property
    def rows(self) -> Rows:
        return Rows.from_codes(self.space, self.codes, self.weights)

    @property
    def scores(self) -> list[str]:
        """Their names."""
        return self.space.score_names(self.names)

    @cached_property
    def edges(self) -> np.ndarray:
        """(draws, pairs) θ, or for mixed nodes the standardised weights."""
        return self.space.edge_sizes(self.cells)

    @property
    def cells(self) -> np.ndarray:
        """(draws, cells) standardised."""
        return self.residual.draws[..., self.space.pairs].reshape(-1, len(self.space.cell_set))

    @cached_property
    def comparable_edges(self) -> np.ndarray:
        """``edges``, with no more noise in a block's size than there is in a single cell's.

        Each further cell adds its variance to the squared size twice: by the error of the
        posterior mean, and by the spread about it.
        """
        if not self.space.has_blocks:
            return self.edges
        blocks = self.space.cell_set.partition
        noise = 2 * blocks.sums(self.cells.var(axis=0, dtype=float)) * (1 - 1 / blocks.sizes)
        return np.sign(self.edges) * np.sqrt((self.edges**2 - noise).clip(0))

    @property
    def unsigned_cells(self) -> np.ndarray:
        """(cells,) those of the edges of nominal nodes."""
        return ~self.space.signed[self.space.cell_set.edge_of]

    def cell_labels(self) -> pd.DataFrame:
        """The columns source, source_level, target and target_level, indexed by cell."""
        labels = np.array(self.space.score_labels(self.names), object)
        ends = np.hstack([labels[end[self.unsigned_cells]] for end in self.space.cell_set.ends])
        names = ["source", "source_level", "target", "target_level"]
        return pd.DataFrame(ends, np.flatnonzero(self.unsigned_cells), names)

    def effect_labels(self, role: str) -> pd.DataFrame:
        """The names of the effects of one term, indexed by their place in ``effects``."""
        term, cells = term_with_role(role), itertools.product(self.design.regressors, self.scores)
        kept = {at: cell for at, cell in enumerate(cells) if cell[0].role == role}
        rows = [term.labels(*cell, self.names) for cell in kept.values()]
        return pd.DataFrame(rows, list(kept), term.headers)

    def moderation_labels(self) -> pd.DataFrame:
        """The columns source, target and moderator, in the order of ``space.moderation``."""
        pairs = self.space.cell_set.labels(self.scores).to_numpy()
        cells = [(*pair, t.name) for t in self.design.regressors if t.moderates for pair in pairs]
        return pd.DataFrame(cells, columns=["source", "target", "moderator"])

    def pooled(self, most: int) -> np.ndarray:
        """(draws, d) at most ``most`` draws, chain after chain, in double precision."""
        draws = self.draws.reshape(-1, self.space.size)
        return draws[spaced(len(draws), most)].astype(float)


class Fitted:
    """A result with any number of graphs.

    Attributes:
        coding: for each recoded column, the number that each of its labels became.
        problems: reasons not to trust the result.
        assumptions: whether each that applies holds, was relaxed or was assumed.
        graphs: one for each observed site.
        intervals: source, target, mean, sd, lower and upper of every pair of every θ. For mixed
            nodes they are of the standardised weight, and go on with theta, signed and clear.
    """

    if TYPE_CHECKING:  # fields in some results, and properties in others
        coding: Any
        problems: Any
        assumptions: Any
        graphs: Any
        intervals: Any

    def _table(self, part: str, labels_of: Callable[[Graph], pd.DataFrame]) -> pd.DataFrame:
        """Some of the cells, the effects or the moderation, by the index of their labels."""
        raise NotImplementedError

    def term(self, role: str) -> pd.DataFrame:
        """The effects of the term with this role on each node, per unit. Empty without it."""
        return self._table("effects", lambda graph: graph.effect_labels(role))

    @cached_property
    def cells(self) -> pd.DataFrame:
        """θ of each level of a nominal node, against its first, with each other node or level."""
        return self._table("cells", Graph.cell_labels)

    @cached_property
    def effects(self) -> pd.DataFrame:
        """One row for each node and covariate, per unit of the covariate. Empty without any.

        With counts among the nodes, it goes on with rate_ratio and that ratio's lower and upper.
        """
        table = self.term("covariate")
        if table.empty or not any(graph.space.counts.any() for graph in self.networks):
            return table
        slopes = [
            np.resize(self._rate_slopes(graph), len(graph.effect_labels("covariate")))
            for graph in self.networks
        ]
        logs = table[["mean" if "mean" in table else "estimate", "lower", "upper"]].to_numpy().T
        names = "rate_ratio", "rate_ratio_lower", "rate_ratio_upper"
        with np.errstate(over="ignore"):
            return table.assign(**dict(zip(names, np.exp(logs * np.hstack(slopes)), strict=True)))

    def _rate_slopes(self, graph: Graph) -> np.ndarray:
        """``exposure.rate_slopes``."""
        graph = graph.by_row
        return rate_slopes(graph.rows, graph.draws.mean(axis=(0, 1), dtype=float))

    @cached_property
    def random_effects(self) -> pd.DataFrame:
        """Each level of each factor, on each node. Empty without any."""
        return self.term("random_effect")

    @cached_property
    def temporal(self) -> pd.DataFrame:
        """B, from the source in one row to the target in the next. Empty without a series."""
        return self.term("lag")

    @cached_property
    def subjects(self) -> pd.DataFrame:
        """Each subject's level on each node, less the first subject's. Empty without subjects."""
        return self.term("subject")

    @cached_property
    def moderation(self) -> pd.DataFrame:
        """One row for each pair and moderator: the edge's change per unit. Empty without any."""
        return self._table("moderation", Graph.moderation_labels)

    @property
    def caution(self) -> str:
        """What a table or a picture of the edges must say of itself, if anything."""
        return ""

    @property
    def ok(self) -> bool:
        """Whether every check passed."""
        return not self.problems

    @property
    def networks(self) -> list[Graph]:
        """The first site of each θ. Several sites may share one."""
        first: dict[str, Graph] = {}
        for graph in graphs_of(self):
            first.setdefault(graph.prefix, graph)
        return list(first.values())

    def graph(self, site: object = None) -> Graph:
        """The graph with this site name or label, which may be left out if there is only one."""
        if site is None and len(self.networks) == 1:
            return self.graphs[0]
        name = None if site is None else str(site).replace("/", SLASH)
        for graph in sorted(graphs_of(self), key=lambda graph: graph.site != name):
            if name in (graph.site, graph.prefix):
                return graph
        labels = listed([quoted(graph.prefix) for graph in self.networks], most=20)
        raise InputError(f"This run's graphs are {labels}. Name one of them with --graph.")


def graphs_of(result: Fitted, kind: type = Fitted) -> list[Graph]:
    """Every graph of a result, which must be of this kind and have one."""
    if not isinstance(result, kind):
        wanted, verbs = (" or a fit", ", `fit`") if kind is Fitted else ("", "")
        raise InputError(
            f"This needs a posterior{wanted}, and got a {type(result).__name__}. Pass what "
            f"`sample`{verbs} or `load` returns."
        )
    if not result.graphs:
        raise InputError("This run's model has no graph. Its results are in `summary`.")
    return result.graphs


def chosen_graph(result: Fitted, name: object) -> Graph:
    """``result.graph(name)``, for an argument that a user gave."""
    graphs_of(result)
    return result.graph(name)


def describe(draws: np.ndarray, level: float = INTERVAL) -> pd.DataFrame:
    """mean, sd, lower and upper of each column of (draws, quantities). One draw has no sd."""
    lower, upper = np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], axis=0).astype(float)
    sd = draws.std(axis=0, dtype=float, ddof=1) if len(draws) > 1 else np.nan
    return pd.DataFrame(
        {"mean": draws.mean(axis=0, dtype=float), "sd": sd, "lower": lower, "upper": upper}
    )


def reach(degrees: Array = np.inf, cells: Array = 1) -> np.ndarray:
    """The standard errors to the end of an interval by Student's t, or of a region by Scheffé."""
    return np.sqrt(cells * fdtri(cells, np.minimum(degrees, 1e9), INTERVAL))


def limits(estimates: Array, errors: Array, degrees: Array = np.inf) -> dict[str, np.ndarray]:
    """The columns estimate, se, lower and upper."""
    half = reach(degrees) * errors
    return {
        "estimate": estimates,
        "se": errors,
        "lower": estimates - half,
        "upper": estimates + half,
    }


def wald(estimates: np.ndarray, errors: np.ndarray, degrees: float = np.inf) -> dict[str, Array]:
    """The columns of ``describe``, from estimates and standard errors. No error, no width."""
    found = limits(estimates, np.nan_to_num(errors), degrees)
    return {"mean": estimates, "sd": errors, "lower": found["lower"], "upper": found["upper"]}


def wald_intervals(
    graph: Graph, estimates: np.ndarray, errors: np.ndarray, degrees: float = np.inf
) -> pd.DataFrame:
    """``Fitted.intervals`` from (pairs,) estimates and standard errors."""
    return graph.space.edge_set.labels(graph.names).assign(**wald(estimates, errors, degrees))


def beyond_chance(
    space: StateSpace, sizes: np.ndarray, errors: np.ndarray, degrees: float = np.inf
) -> np.ndarray:
    """(pairs,) whether the ``INTERVAL`` region of an edge's cells excludes zero, by Scheffé's test.

    It takes the size of the estimate, and the estimate's standard error in its own direction.
    """
    return np.abs(sizes) > errors * reach(degrees, space.cell_set.partition.sizes)


def excludes_zero(intervals: pd.DataFrame) -> np.ndarray:
    """For rows of ``Fitted.intervals``."""
    one_side = (intervals["lower"] > 0) | (intervals["upper"] < 0)
    if "signed" not in intervals:
        return np.asarray(one_side)
    return np.where(intervals["signed"].eq(False), intervals["clear"].eq(True), one_side)


def roles_of(result: Fitted) -> list[str]:
    """Of its terms."""
    return list(dict.fromkeys(r.role for graph in result.graphs for r in graph.design.regressors))


def further_tables(result: Fitted) -> dict[str, pd.DataFrame]:
    """Those of a posterior's or a fit's optional tables that have any rows."""
    tables = {"cells": result.cells, "moderation": result.moderation}
    tables |= {term_with_role(role).table: result.term(role) for role in roles_of(result)}
    tables |= {name: getattr(result, name, ()) for name in NAMED_TABLES}
    return {name: table for name, table in tables.items() if len(table)}

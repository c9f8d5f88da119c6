"""A finished run. Everything is read from its tree, so a reopened run is the same as a new one."""

import itertools
import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayes_egm.catalogue import selection_advice
from bayes_egm.errors import InputError
from bayes_egm.fitted import INTERVAL, Fitted, Graph, beyond_chance, describe
from bayes_egm.keywords import for_caller
from bayes_egm.results.graphs import stored_graph
from bayes_egm.results.storage import read_tree
from bayes_egm.results.trait_scores import trait_scores
from bayes_egm.terms.base import node_units
from bayes_egm.terms.levels import site_of
from bayes_egm.terms.regressors import recorded_variables, term_with_role

#: What the ``inclusion`` group holds for each prior that selects edges.
COLUMNS = ("inclusion", "inclusion_mcse", "log10_bayes_factor", "log10_bayes_factor_mcse")
#: By default, for binary nodes: an odds ratio of 1.2, and a partial correlation of at most 0.05.
SMALLEST_EDGE = 0.1

_STANDARDISED = {"mean": "standardised"} | {
    n: f"standardised_{n}" for n in ("sd", "lower", "upper")
}


@dataclass(frozen=True, eq=False, repr=False)
class Run(Fitted):
    """A posterior as it is stored. ``tree`` is the ArviZ DataTree that ``posterior.nc`` holds."""

    tree: xr.DataTree

    def record(self, name: str) -> Any:
        """One of the tree's JSON attributes: settings, diagnostics, versions, coding or graphs."""
        return json.loads(self.tree.attrs[name])

    @property
    def diagnostics(self) -> dict[str, Any]:
        return self.record("diagnostics")

    @property
    def ok(self) -> bool:
        """Whether the run passed the audit and the checks of convergence."""
        return self.diagnostics["ok"]

    @property
    def problems(self) -> list[str]:
        return [for_caller(problem) for problem in self.diagnostics["problems"]]

    @property
    def assumptions(self) -> dict[str, str]:
        return self.diagnostics.get("assumptions", {})

    @property
    def coding(self) -> dict[str, dict[str, float]]:
        return self.record("coding")

    @cached_property
    def graphs(self) -> list[Graph]:
        return [stored_graph(self.tree, *names) for names in self.record("graphs").items()]

    @property
    def intervals(self) -> pd.DataFrame:
        table = self.edges
        if "signed" not in table:
            return table
        own = {name: table[long].fillna(table[name]) for name, long in _STANDARDISED.items()}
        return table.assign(theta=table["mean"], **own).drop(columns=list(_STANDARDISED.values()))

    @property
    def row_draws(self) -> np.ndarray:
        """The draws of each chain at which any free shifts and outcomes are stored."""
        if "by_row" not in self.tree.children:
            return np.arange(self.tree["posterior"].sizes["draw"])
        return self.tree["by_row"]["kept_draw"].values

    @property
    def outcomes(self) -> list[str]:
        """The observed sites that have an ordinary distribution."""
        return self.diagnostics.get("outcomes", [])

    def _describe(self, name: str) -> pd.DataFrame:
        draws = self.tree["posterior"][name].values
        checks = {key: self.tree[key][name].values.ravel() for key in ("ess_bulk", "r_hat")}
        return describe(draws.reshape(draws.shape[0] * draws.shape[1], -1)).assign(**checks)

    @cached_property
    def edges(self) -> pd.DataFrame:
        """One row for each pair, on the θ scale. With several graphs, a ``graph`` column too.

        With mixed nodes also standardised (the mean of that weight, with its sd, lower and upper),
        signed, and clear: whether the 95% region excludes zero. Where signed is False, the edge is
        a nominal node's, and both scales give its standardised size.
        """

        def table_of(graph: Graph) -> pd.DataFrame:
            table = graph.space.edge_set.labels(graph.names)
            table = table.join(self._describe(f"{graph.prefix}_edges"))
            table = table.assign(**self._edge_evidence(graph), **_standardised(graph))
            return table.assign(**self._subject_sd(f"{graph.prefix}_subject_edges_sd"))

        return self._each_network(table_of)

    def _each_network(self, table_of: Callable[[Graph], pd.DataFrame]) -> pd.DataFrame:
        tables = [table_of(graph) for graph in self.networks]
        if len(tables) > 1:
            tables = [x.assign(graph=g.prefix) for x, g in zip(tables, self.networks, strict=True)]
        return pd.concat(tables, ignore_index=True)

    def _subject_sd(self, name: str) -> dict[str, np.ndarray]:
        if name not in (variables := self.tree["posterior"]):
            return {}
        return {"subject_sd": variables[name].values.mean(axis=(0, 1), dtype=float).ravel()}

    def _table(
        self, part: str, labels_of: Callable[[Graph], pd.DataFrame], stem: str = ""
    ) -> pd.DataFrame:
        def table_of(graph: Graph) -> pd.DataFrame:
            if not len(table := labels_of(graph)):
                return table
            table = table.join(self._describe(f"{graph.prefix}_{part}"))
            table = table.assign(**self._evidence(f"{graph.prefix}_{stem}", "always"))
            return table.assign(**self._subject_sd(f"{graph.prefix}_subject_{stem}_sd"))

        return self._each_network(table_of)

    def term(self, role: str) -> pd.DataFrame:
        return self._table(
            "effects", lambda graph: graph.effect_labels(role), term_with_role(role).table
        )

    def _crossed(self, parts_of: Callable[[Graph], dict[str, list]]) -> pd.DataFrame:
        """Of some variables, each with columns that label its axes in turn."""

        def table_of(graph: Graph) -> pd.DataFrame:
            tables = [
                reduce(partial(pd.merge, how="cross"), map(pd.DataFrame, axes)).join(
                    self._describe(name)
                )
                for name, axes in parts_of(graph).items()
                if name in self.tree["posterior"]
            ]
            return pd.concat(tables or [pd.DataFrame()])

        return self._each_network(table_of)

    @cached_property
    def loadings(self) -> pd.DataFrame:
        """What one standard deviation of each trait adds to each node's log odds."""

        def parts_of(graph: Graph) -> dict[str, list]:
            traits = {"trait": 1 + np.arange(graph.design.traits or 0)}
            return {f"{graph.prefix}_loadings": [traits, {"node": graph.scores}]}

        table = self._crossed(parts_of)
        return table[["node", *table.columns.drop("node")]] if len(table) else table

    @cached_property
    def trait_scores(self) -> pd.DataFrame:
        """Each row's traits, in standard deviations and net of the design. Empty without any."""
        observed = self.tree["observed_data"]
        return self._each_network(
            lambda graph: (
                trait_scores(graph.by_row, observed[f"{graph.site}_row"].values)
                if graph.design.traits
                else pd.DataFrame()
            )
        )

    @cached_property
    def random_effects(self) -> pd.DataFrame:
        return self._crossed(
            lambda graph: {
                f"{site_of(graph.prefix, name)}_levels": [
                    {"factor": name, "level": graph.design.levels[name]},
                    {"node": graph.scores},
                ]
                for name in graph.design.random_effects
            }
        )

    @cached_property
    def between(self) -> pd.DataFrame:
        """The partial correlations of the subjects' means, and of those of each random effect."""

        def parts_of(graph: Graph) -> dict[str, list]:
            design, pairs = graph.design, graph.space.cell_set.labels(graph.scores)
            sites = {f"{graph.prefix}_subject": design.subject}
            sites |= {site_of(graph.prefix, name): name for name in design.random_effects}
            return {f"{site}_between": [{"factor": [name]}, pairs] for site, name in sites.items()}

        return self._crossed(parts_of)

    @cached_property
    def subject_edges(self) -> pd.DataFrame:
        """Each subject's same-time θ and temporal B. Empty unless they vary."""

        def parts_of(graph: Graph) -> dict[str, list]:
            subjects = {"subject": graph.design.levels.get(str(graph.design.subject), ())}
            pairs = graph.space.cell_set.labels(graph.scores)
            return {
                f"{graph.prefix}_subject_{part}": [subjects, {"network": [network]}, labels]
                for part, network, labels in (
                    ("edges", "same-time", pairs),
                    ("temporal", "temporal", graph.effect_labels("lag")),
                )
            }

        return self._crossed(parts_of)

    def _evidence(self, stem: str, unselected: str = "absent") -> dict[str, np.ndarray]:
        """``unselected`` is the verdict on what the prior holds: absent, or always there."""
        stored = self.tree.children.get("inclusion", {})
        if f"{stem}_inclusion" not in stored:
            return {}
        columns = {name: stored[f"{stem}_{name}"].values for name in COLUMNS}
        held = np.isnan(factors := columns["log10_bayes_factor"])
        verdict = verdicts(factors, "present", "absent")
        if "smallest_edge" in self.record("settings"):  # earlier formats keep their verdicts
            # Among thousands of absent pairs, chance gives some a Bayes factor of 10.
            verdict[(verdict == "present") & (columns["inclusion"] <= 0.5)] = "undecided"
        return columns | {
            "inclusion": np.where(held, unselected == "always", columns["inclusion"]),
            "verdict": np.where(held, unselected, verdict),
        }

    def _edge_evidence(self, graph: Graph) -> dict[str, np.ndarray]:
        columns = self._evidence(graph.prefix)
        if not columns or "smallest_edge" not in (settings := self.record("settings")):
            return columns
        chance, verdict = negligible(graph, settings["smallest_edge"]), columns.pop("verdict")
        slight = (verdict == "undecided") & (chance >= INTERVAL)
        return columns | {"negligible": chance, "verdict": np.where(slight, "negligible", verdict)}

    def has_clusters(self, prefix: str) -> bool:
        """Whether the θ of this name is under a block model."""
        return f"{prefix}_prior_clusters" in self.tree.children.get("inclusion", {})

    def selected_edges(self, fdr: float = 0.05) -> pd.DataFrame:
        """The rows of ``edges`` in the largest graph whose expected false share is within ``fdr``.

        They come in order of evidence. An edge is never taken if it is more likely absent than
        present, or if its own Bayes factor is against it, however much room the others leave.
        """
        if "inclusion" not in self.edges:
            raise InputError(
                f"This run's prior selects no edges. For that, {selection_advice(self)}."
            )
        return discoveries(self.edges[self.edges["log10_bayes_factor"] > 0], fdr)

    @cached_property
    def summary(self) -> pd.DataFrame:
        """One row for each parameter that has no table of its own, as the edges have."""
        edges = set()
        for site, prefix in self.record("graphs").items():
            kinds = ["edges", *["cells"] * ("types" in self.tree[f"family_{site}"].attrs)]
            kinds += ["effects", "moderation"] * self.graph(site).space.varies
            kinds += ["together"] * self.has_clusters(prefix)
            edges |= {f"{prefix}_{kind}" for kind in kinds}
            own = recorded_variables(prefix, self.graph(site).design)
            edges |= {n for n, dims in own.items() if dims not in ((), ("score",), ("pair",))}
        tables = []
        for name, variable in self.tree["posterior"].data_vars.items():
            if name in edges:
                continue
            table = self._describe(str(name))
            table.insert(0, "parameter", element_labels(str(name), variable))
            tables.append(table)
        return pd.concat(tables, ignore_index=True)

    @property
    def beside_graphs(self) -> pd.DataFrame:
        """The rows of ``summary`` that belong to no θ, such as an outcome's slopes."""
        stems = tuple(f"{prefix}_" for prefix in self.record("graphs").values())
        return self.summary[~self.summary["parameter"].str.startswith(stems)]


def _standardised(graph: Graph) -> dict[str, np.ndarray]:
    space = graph.space
    if not space.kinds:
        return {}
    table, blocks, cells = describe(graph.edges), space.cell_set.partition, graph.cells
    mean = cells.mean(axis=0, dtype=float)
    clear = beyond_chance(space, blocks.sums(mean**2), blocks.sums(cells * mean).std(axis=0))
    clear = np.where(space.signed, (table["lower"] > 0) | (table["upper"] < 0), clear)
    columns = {long: table[name].to_numpy() for name, long in _STANDARDISED.items()}
    return columns | {"signed": space.signed, "clear": clear}


def negligible(graph: Graph, smallest: float | None) -> np.ndarray:
    """(pairs,) the share of draws in which an edge is nearer to zero than ``smallest``."""
    space, sizes = graph.space, smallest
    if sizes is None:
        units = node_units(space, graph.table)[space.slots[:, 0]]
        sizes = SMALLEST_EDGE * space.edge_set.pairs(np.outer(units, units))
    return (abs(graph.edges) < sizes).mean(axis=0)


def verdicts(log10_factors: np.ndarray, yes: str, no: str) -> np.ndarray:
    """A verdict needs a Bayes factor of 10 either way. NaN, as for a masked pair, is a no."""
    strength = np.nan_to_num(log10_factors, nan=-np.inf)
    return np.select([strength > 1, strength < -1], [yes, no], "undecided")


def discoveries(table: pd.DataFrame, fdr: float) -> pd.DataFrame:
    """The most rows, in order of evidence, whose expected false share is within ``fdr``."""
    if not 0 < fdr < 1:
        raise InputError(f"The false discovery rate is {fdr}. Give a number between 0 and 1.")
    ranked = table.sort_values(["inclusion", "log10_bayes_factor"], ascending=False)
    expected_share = (1 - ranked["inclusion"]).expanding().mean()
    return ranked[(expected_share <= fdr) & (ranked["inclusion"] > 0.5)]


def element_labels(name: str, variable: xr.DataArray) -> list[str]:
    """A label such as ``theta_nodes[age]`` for each element of a (chain, draw, ...) variable."""
    cells = itertools.product(*(variable[dim].values.astype(str) for dim in variable.dims[2:]))
    return [f"{name}[{', '.join(cell)}]" if cell else name for cell in cells]


def load_run(folder: str | Path) -> Run:
    path = Path(folder)
    tree = read_tree(path if path.is_file() else path / "posterior.nc")
    if "posterior" not in tree.children:
        raise InputError(f"{path} holds no posterior. Name a folder that `sample` wrote.")
    return Run(tree)

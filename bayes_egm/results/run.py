"""A finished run. Everything is read from its tree, so a reopened run is the same as a new one."""

import itertools
import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayes_egm.data import Table
from bayes_egm.errors import InputError
from bayes_egm.fitted import INTERVAL, Fitted, Graph, beyond_chance, describe
from bayes_egm.keywords import for_caller
from bayes_egm.results.storage import read_tree, space_from_dataset, stored_design
from bayes_egm.terms.base import node_units
from bayes_egm.terms.regressors import term_with_role, under

#: What the ``inclusion`` group holds for each prior that selects edges.
COLUMNS = ("inclusion", "inclusion_mcse", "log10_bayes_factor", "log10_bayes_factor_mcse")
#: By default, for binary nodes: an odds ratio of 1.2, and a partial correlation of at most 0.05.
SMALLEST_EDGE = 0.1

_STANDARDISED = {"mean": "standardised"} | {
    n: f"standardised_{n}" for n in ("sd", "lower", "upper")
}


@dataclass(frozen=True, eq=False)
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
    def coding(self) -> dict[str, dict[str, float]]:
        return self.record("coding")

    @cached_property
    def graphs(self) -> list[Graph]:
        return [self._graph(*names) for names in self.record("graphs").items()]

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

    def _graph(self, site: str, prefix: str) -> Graph:
        variables, design = self.tree["posterior"], stored_design(self.tree, f"design_{site}")
        space = under(space_from_dataset(self.tree[f"family_{site}"].to_dataset()), design)[0]
        kinds = ["nodes", "edges" if space.signed.all() else "cells"]
        kinds += ["moderation"] * bool(space.num_edge_regressors) + ["effects"] * space.varies
        parts = [variables[f"{prefix}_{kind}"] for kind in kinds]
        draws = np.concatenate([x.values.reshape(*x.shape[:2], -1) for x in parts], axis=-1)
        names = tuple(str(name) for name in parts[0][parts[0].dims[2]].values)
        values = self.tree["observed_data"][site].values
        graph = Graph(site, prefix, space, names, space.untyped(draws), values, design=design)
        if site in self.tree.children.get("edge_factors", {}):
            graph = replace(graph, factors=self.tree["edge_factors"][site].values)
        if "by_row" not in self.tree.children:
            return graph
        stored, shifted = self.tree["by_row"], replace(graph, draws=graph.draws[:, self.row_draws])
        if f"{site}_shifts" in stored:
            shifts, index = stored[f"{site}_shifts"], stored[f"{site}_unit"].values
            space, unit = under(space, design, index, tuple(map(int, shifts.attrs["counts"])))
            draws = np.concatenate([shifted.draws, shifts.values], axis=-1)
            shifted = replace(shifted, space=space, draws=draws, unit=unit)
        return replace(graph, shifted=shifted)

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
        tables = []
        for graph in self.networks:
            table = graph.space.edge_set.labels(graph.names).join(
                self._describe(f"{graph.prefix}_edges")
            )
            table = table.assign(**self._edge_evidence(graph), **_standardised(graph))
            tables.append(table.assign(graph=graph.prefix) if len(self.networks) > 1 else table)
        return pd.concat(tables, ignore_index=True)

    def _table(
        self, part: str, labels_of: Callable[[Graph], pd.DataFrame], stem: str = ""
    ) -> pd.DataFrame:
        tables = []
        for graph in self.networks:
            if len(table := labels_of(graph)):
                table = table.join(self._describe(f"{graph.prefix}_{part}"))
                table = table.assign(**self._evidence(f"{graph.prefix}_{stem}", "always"))
            tables.append(table.assign(graph=graph.prefix) if len(self.networks) > 1 else table)
        return pd.concat(tables, ignore_index=True)

    def term(self, role: str) -> pd.DataFrame:
        return self._table(
            "effects", lambda graph: graph.effect_labels(role), term_with_role(role).table
        )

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
                "This run's prior selects no edges. Sample the model ising_selection, or use "
                "`priors.spike_and_slab` in your own."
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
        tables = []
        for name, variable in self.tree["posterior"].data_vars.items():
            if name in edges:
                continue
            table = self._describe(str(name))
            table.insert(0, "parameter", element_labels(str(name), variable))
            tables.append(table)
        return pd.concat(tables, ignore_index=True)

    def __repr__(self) -> str:
        found = self.diagnostics
        return (
            f"<Posterior of {self.tree.attrs['model_name']}: {found['likelihood']} likelihood, "
            f"{found['chains']} × {found['draws']} draws, ok={found['ok']}>"
        )


def _standardised(graph: Graph) -> dict[str, np.ndarray]:
    space = graph.space
    if not space.kinds:
        return {}
    table, blocks = describe(graph.edges), space.cell_set.partition
    cells = graph.draws.reshape(-1, space.size)[:, space.pairs]
    mean = cells.mean(axis=0, dtype=float)
    clear = beyond_chance(space, blocks.sums(mean**2), blocks.sums(cells * mean).std(axis=0))
    clear = np.where(space.signed, (table["lower"] > 0) | (table["upper"] < 0), clear)
    columns = {long: table[name].to_numpy() for name, long in _STANDARDISED.items()}
    return columns | {"signed": space.signed, "clear": clear}


def negligible(graph: Graph, smallest: float | None) -> np.ndarray:
    """(pairs,) the share of draws in which an edge is nearer to zero than ``smallest``."""
    space, sizes = graph.space, smallest
    if sizes is None:
        units = node_units(space, Table(graph.values, graph.names))[space.slots[:, 0]]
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

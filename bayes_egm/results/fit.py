"""A fitted model: what it holds, and how it is written to a folder."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayes_egm.data.coding import Coding, Labels
from bayes_egm.data.design import Design
from bayes_egm.data.design_checks import refuse_below_cut_off
from bayes_egm.data.survey_checks import degrees_of_freedom
from bayes_egm.engine import LogZ, clamped_log_z, unit_offsets
from bayes_egm.files import write_json, write_table
from bayes_egm.fitted import (
    Fitted,
    Graph,
    beyond_chance,
    further_tables,
    limits,
    roles_of,
    wald_intervals,
)
from bayes_egm.glance import Glance, Shown
from bayes_egm.model import Rows, StateSpace, Theta
from bayes_egm.results.folder import clear_results, held_folder
from bayes_egm.results.storage import (
    FORMAT_VERSION,
    design_to_dataset,
    space_to_dataset,
    write_tree,
)
from bayes_egm.terms.assumptions import in_one_line
from bayes_egm.terms.regressors import under

MODEL_FILE = "fit.nc"
#: Files that only some fits write, and that must not outlive the fit that wrote them.
_OPTIONAL_FILES = (
    "cross_validation.csv",
    "ebic.csv",
    "history.csv",
    "path.csv",
    "stability.csv",
)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fit(Fitted, Shown):
    """A maximum-likelihood fit. Log-likelihoods are in nats per row.

    Attributes:
        names: of the data's columns.
        method: how the gradient of log z was found.
        l1: the penalty λ that was used; 0 for none.
        log_z: its ``value`` and ``error``, and the ``forward`` and ``reverse`` estimates.
            With covariates, it is log z at their mean.
        log_likelihood_error: the Monte Carlo standard error; 0 when every sum was exact.
        monte_carlo_error: how far the estimates may be from the true maximum, in standard errors
            (root mean square); None for a Boltzmann machine.
        problems: reasons not to trust the fit.
        notices: what else the user should know.
        dropped: the rows that were left out, in words.
        tables: ``cross_validation``, ``ebic``, ``path``, ``stability`` or ``history``, where made.
    """

    space: StateSpace
    names: tuple[str, ...]
    coding: dict[str, Labels]
    method: str
    num_rows: int
    log_z: LogZ
    log_likelihood: float
    log_likelihood_error: float
    test_log_likelihood: float | None = None
    test_log_likelihood_error: float | None = None
    l1: float = 0.0
    monte_carlo_error: float | None = None
    problems: tuple[str, ...] = ()
    notices: tuple[str, ...] = ()
    dropped: tuple[str, ...] = ()
    assumptions: dict[str, str] = field(default_factory=dict)
    #: ``exposure.rate_slopes``, with 0 for NaN, since a fit keeps no rows to find them from.
    rate_slopes: tuple[float, ...] = ()
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    design: Design = field(default_factory=Design)
    #: (d,) where the optimiser stopped, finite even where the estimate is not.
    _flat: np.ndarray
    #: Of ``space.to_own_scores``, and after them of the size of each unsigned edge.
    _errors: np.ndarray
    _unbounded: np.ndarray

    @property
    def graphs(self) -> list[Graph]:
        return [Graph.at_point(self.space, self.names, self._flat, self.design)]

    @property
    def caution(self) -> str:
        return "For prediction: not a selected graph" * ("cross_validation" in self.tables)

    def _cautioned(self, table: pd.DataFrame) -> pd.DataFrame:
        return table.assign(caution=self.caution) if self.caution else table

    @cached_property
    def _degrees(self) -> np.ndarray:
        """Of Student's t, for θ itself and for each regressor's terms."""
        return degrees_of_freedom(self.design.for_errors)

    @property
    def intervals(self) -> pd.DataFrame:
        (sizes, errors), degrees = self._standardised, self._degrees[0]
        table = wald_intervals(self.graph(), sizes, errors, degrees)
        if not self.space.kinds:
            return table
        signed, clear = self.space.signed, beyond_chance(self.space, sizes, errors, degrees)
        return table.assign(
            lower=table["lower"].where(signed, table["lower"].clip(lower=0)),
            theta=self.edges["estimate"],
            signed=signed,
            clear=np.where(np.isnan(errors), sizes > 0, clear),
        )

    @cached_property
    def _typed(self) -> np.ndarray:
        """(2, d) the estimates, with NaN for one that is not finite, and their errors."""
        estimates = np.where(self._unbounded, np.nan, self.space.typed(self._flat))
        return np.array(
            [estimates + 0.0, self._errors[: self.space.size] / self.space.regressor_scales]
        )

    @cached_property
    def _standardised(self) -> np.ndarray:
        """(2, pairs) the same of ``edge_sizes``."""
        space, blocks = self.space, self.space.cell_set.partition
        sizes = space.edge_sizes(self._flat[space.pairs])
        errors = self._errors[space.pairs][blocks.members[:, 0]] / np.abs(space.edge_units)
        errors[~space.signed] = self._errors[space.size :]
        return np.array(
            [np.where(blocks.any(self._unbounded[space.pairs]), np.nan, sizes) + 0.0, errors]
        )

    @property
    def theta(self) -> Theta:
        """The estimate, with NaN for a parameter that has no finite one."""
        return self.space.as_theta(self._typed[0].copy())

    @property
    def standard_errors(self) -> Theta:
        """From the Fisher information, or a survey's design. NaN under a penalty or at a bound."""
        return self.space.as_theta(self._typed[1].copy())

    @property
    def edges(self) -> pd.DataFrame:
        """One row for each pair: source, target, estimate, se, lower and upper, on the θ scale.

        With mixed nodes also standardised, standardised_se and signed. Where that is False, the
        edge is a nominal node's, and both scales give its standardised size. After
        cross-validation the last column is the ``caution``.
        """
        (sizes, errors), units = self._standardised, self.space.edge_units
        table = self.space.edge_set.labels(self.graph().names)
        table = table.assign(**limits(sizes * units + 0.0, errors * abs(units), self._degrees[0]))
        if self.space.kinds:
            signed = self.space.signed
            table["lower"] = table["lower"].where(signed, table["lower"].clip(lower=0))
            table = table.assign(standardised=sizes, standardised_se=errors, signed=signed)
        return self._cautioned(table)

    @property
    def nodes(self) -> pd.DataFrame:
        """One row for each node term: node, statistic (from 1), estimate, se and limits."""
        free = self.space.free_nodes
        node, statistic = np.nonzero(free)
        labels = {"node": np.array(self.graph().names, object)[node], "statistic": statistic + 1}
        estimate, se = self.space.node_terms(self._typed)[:, free]
        return pd.DataFrame(labels | limits(estimate, se, self._degrees[0]))

    def _table(self, part: str, labels_of: Callable[[Graph], pd.DataFrame]) -> pd.DataFrame:
        labels = labels_of(self.graph())
        typed = np.vstack([self._typed, self.space.by_regressor(self._degrees)])
        own = typed[:, self.space.pairs] if part == "cells" else getattr(self.space, part)(typed)
        found = limits(*own.reshape(3, -1)[:, labels.index.to_numpy(int)])
        table = labels.assign(**found).reset_index(drop=True)
        return table if part == "effects" else self._cautioned(table)

    def _rate_slopes(self, graph: Graph) -> np.ndarray:
        return np.array([slope or np.nan for slope in self.rate_slopes or (0,)])

    def log_prob(self, data: Any, *, seed: int = 0) -> np.ndarray:
        """(n,) the log probability, or density, of the observed cells in each of some new rows.

        Of a series, only the rows that follow another have one.
        """
        rng = np.random.default_rng(seed)
        table = Coding(self.names, self.coding, replace(self.design, weights=None)).read(data)
        refuse_below_cut_off(table, self.space.greatest[: len(self.names)])
        space, unit = under(self.space, table.design)
        codes = space.encode(table.values, self.names, unit)
        offsets = unit_offsets(Rows.from_codes(space, codes), self._flat, rng)[0]
        log_z = self.log_z.value + offsets[space.unit_of(codes)]
        return (
            clamped_log_z(space, self._flat, codes, rng)[0] - log_z + space.log_within(table.values)
        )

    def save(self, folder: str | Path, *, force: bool = False) -> None:
        """Write edges.csv, nodes.csv, fit.nc, any other tables, and last of all fit.json."""
        with held_folder(folder, force) as held:
            self._write(held)

    def _write(self, folder: Path) -> None:
        clear_results(folder)
        for name in _OPTIONAL_FILES:
            (folder / name).unlink(missing_ok=True)
        tables = {"edges": self.edges, "nodes": self.nodes} | further_tables(self) | self.tables
        for name, table in tables.items():
            write_table(folder / f"{name}.csv", table)
        summary = self._summary()
        attrs = {"format_version": FORMAT_VERSION, "summary": json.dumps(summary)}
        groups = {f"tables/{name}": table.to_xarray() for name, table in self.tables.items()}
        groups["/"] = xr.Dataset(self._arrays(), attrs=attrs)
        groups["family"] = space_to_dataset(self.space)
        if self.design.flags:
            groups["design"] = design_to_dataset(self.design)
        write_tree(folder / MODEL_FILE, xr.DataTree.from_dict(groups))
        write_json(folder / "fit.json", summary)

    def glance(self) -> Glance:
        edges = self.edges
        penalty = f", l1 = {self.l1:.3g}" if self.l1 else ""
        count = f": {(edges.estimate != 0).sum():,} of {len(edges):,} edges"
        title = (
            f"{self._title} on {len(self.names):,} columns and {self.num_rows:,} rows "
            f"({self.method}{penalty}){f'. {self.caution}' if self.caution else count}."
        )
        blocks = [
            f"{label}: {value:.4f}" + (f" ± {error:.4f}" if error else "")
            for label, value, error in (
                ("log z", self.log_z.value, self.log_z.error),
                ("Log-likelihood per row", self.log_likelihood, self.log_likelihood_error),
                ("On the test rows", self.test_log_likelihood, self.test_log_likelihood_error),
            )
            if value is not None
        ]
        steps = {"fit.log_prob(rows)": "score new rows", "fit.save(folder)": "write the tables"}
        if self.graph().visible.all() and not self.caution:
            sizes = edges.get("standardised", edges["estimate"]).abs()
            blocks += [
                "Strongest edges:",
                edges.loc[sizes.nlargest(5).index].dropna(axis=1, how="all"),
            ]
            steps = {"fit.edges": "every edge", "egm.plots.network(fit)": "draw them"} | steps
        return Glance(
            title, [*blocks, *self.notices, *in_one_line(self.assumptions)], self.problems, steps
        )

    @property
    def _title(self) -> str:
        return f"{self.space.name} model"

    def _summary(self) -> dict[str, Any]:
        """fit.json: every field that is not an array or a table, and a few derived ones."""
        listed = (
            item.name for item in fields(self) if item.name not in ("space", "tables", "design")
        )
        summary = {name: getattr(self, name) for name in listed if not name.startswith("_")}
        summary["log_z"] = self.log_z._asdict()
        for direction in ("forward", "reverse"):
            shift = self.log_z.value - getattr(self.log_z, direction)
            test = self.test_log_likelihood
            summary[f"test_log_likelihood_{direction}"] = None if test is None else test + shift
        return {"ok": self.ok, "family": self.space.name, "terms": roles_of(self)} | summary

    def _arrays(self) -> dict[str, Any]:
        """The variables at the root of fit.nc."""
        return {
            "theta": ("parameter", self._flat),
            "standard_error": ("error", self._errors),
            "unbounded": ("parameter", self._unbounded.astype(np.int8)),
        }

"""A model, its data and a rule, laid out for an optimiser."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayes_egm.compiler import compile_safely
from bayes_egm.data import Table, check_network, read_table
from bayes_egm.data.cells import default_name
from bayes_egm.data.network import usable_rows
from bayes_egm.errors import InputError
from bayes_egm.memory import release_programs
from bayes_egm.model import Family, Rows, StateSpace
from bayes_egm.scores.loss import Loss, density_loss, graph_loss
from bayes_egm.scores.newton import Optimum, optimise
from bayes_egm.scores.rules import Rule
from bayes_egm.scores.support import Support
from bayes_egm.scores.unnormalized import ParameterShapes, Unnormalized

logger = logging.getLogger("bayes_egm")

Bounds = Mapping[str, tuple[Any, Any]]

#: The search stops this share of the way short of a bound, where a density is often not defined.
_MARGIN = 1e-10


@dataclass(frozen=True, eq=False)
class Problem:
    """``names``, ``start``, ``lower`` and ``upper`` have one entry for each of the flat θ."""

    loss: Loss
    shapes: ParameterShapes | StateSpace
    names: list[str]
    start: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    table: Table | None = None  # of a family, or of a density whose data came as one
    support: Support | None = None  # of a density

    def solve(self) -> Optimum:
        found = optimise(self.loss, self.start, self.lower, self.upper)
        return replace(found, converged=False) if self.loss.has_run_away(found.theta) else found

    def refit(self, theta: np.ndarray, kept: np.ndarray) -> Optimum:
        """The optimum of the (n,) ``kept`` rows of a density, from that of all the rows."""
        return replace(self, loss=replace(self.loss, counts=1.0 * kept), start=theta).solve()


def read_rows(data: Any) -> Any:
    """Tables and files go through the reader. Arrays keep their shape, and so do their rows."""
    if not isinstance(data, Table | pd.DataFrame | str | Path):
        return data
    return _announced(read_table(data))


def _announced(table: Table) -> Table:
    for notice in (*table.notices, *table.describe_coding()):
        logger.warning("%s", notice)
    return table


def density_problem(density: Unnormalized, data: Any, rule: Rule, bounds: Bounds | None) -> Problem:
    compile_safely()
    release_programs()
    shapes = ParameterShapes.of(density.parameters)
    start = np.asarray(density.flat_theta, float)
    lower, upper = _flat_bounds(shapes.by_name(), bounds or {})
    if (wrong := np.flatnonzero(~((lower < start) & (start < upper)))).size:
        at = wrong[0]
        raise InputError(
            f"{shapes.names()[at]} starts at {start[at]:g}, which is not between {lower[at]:g} "
            f"and {upper[at]:g}. Give a starting value strictly inside its bounds."
        )
    lower, upper = (
        bound + _MARGIN * np.where(np.isfinite(bound), start - bound, 0) for bound in (lower, upper)
    )
    table = data if isinstance(data, Table) else None
    loss = density_loss(rule, density, table.values if table else data)
    values = np.asarray(table.values if table else data, float)
    names = table.names if table else tuple(map(default_name, range(values[0].size)))
    support = Support.of(density, rule, values, names)
    return Problem(loss, shapes, shapes.names(), start, lower, upper, table, support)


def _flat_bounds(leaves: dict[str, tuple], bounds: Bounds) -> tuple[np.ndarray, np.ndarray]:
    remedy = f'Write bounds={{"{next(iter(leaves))}": (lower, upper)}}, with None for no bound.'
    if not isinstance(bounds, Mapping) or not set(bounds) <= set(leaves):
        raise InputError(
            f"The bounds are {bounds!r}, but the parameters are {', '.join(leaves)}. {remedy}"
        )
    sides: tuple[list, list] = ([], [])
    for name, shape in leaves.items():
        try:
            ends = zip(sides, bounds.get(name, (None, None)), (-np.inf, np.inf), strict=True)
            for side, end, default in ends:
                side.append(np.full(shape, default if end is None else end, float).ravel())
        except (TypeError, ValueError) as error:
            raise InputError(f"The bounds of {name} are {bounds[name]!r}. {remedy}") from error
    return np.concatenate(sides[0]), np.concatenate(sides[1])


def graph_problem(family: Family, data: Any, rule: Rule) -> Problem:
    table = read_table(data)
    table.design.refuse("A scoring rule", "it is calibrated for independent rows. Use `fit`.")
    table = _announced(check_network(family.prepare(usable_rows(table, "keep"))))
    space = family.space(table.num_nodes)
    observations = Rows.from_values(space, table.values, table.names)
    loss = graph_loss(rule, observations)

    lower, upper = np.full(space.size, -np.inf), np.full(space.size, np.inf)
    unused = np.flatnonzero(~space.free_nodes.ravel())
    lower[unused] = upper[unused] = 0
    upper[space.num_node_terms :] = space.edge_set.upper_bound
    width = space.node_shape[1]
    names = [name + f"[{s}]" * (width > 1) for name in table.names for s in range(width)]
    names += space.edge_set.titles(table.names)
    return Problem(loss, space, names, observations.independence_fit(), lower, upper, table)

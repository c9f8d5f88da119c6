"""``simulate``: new rows from a fit, a posterior or a given θ."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from bayes_egm.analysis.densities import density_sites, simulate_density
from bayes_egm.analysis.new_rows import under_design
from bayes_egm.data.cells import default_name, parse_number
from bayes_egm.data.coding import Coding, code_of
from bayes_egm.data.design import Design
from bayes_egm.data.design_columns import covariate_value
from bayes_egm.data.phrases import listed, number_text, quoted
from bayes_egm.engine import NUM_PARTICLES, draws_at, generator, mixed_draws, unit_offsets
from bayes_egm.errors import InputError, UntrustedResultWarning, distrust, require_count
from bayes_egm.fitted import Fitted, Graph
from bayes_egm.memory import require_memory
from bayes_egm.model import ISING, Family, Rows, StateSpace, as_theta
from bayes_egm.results import Run
from bayes_egm.results.loading import load_any
from bayes_egm.terms.regressors import under

_MOST_POSTERIOR_DRAWS = 200


def simulate(
    source: Any,
    num_rows: int,
    *,
    given: Mapping[str, Any] | None = None,
    family: Family | None = None,
    graph: str | None = None,
    labels: bool = False,
    screened: bool = True,
    seed: int = 0,
) -> pd.DataFrame:
    """Draw new rows, in the numbers of the original data. A column of words gets their codes.

    Args:
        source: a fit; a posterior, for its predictive distribution; the folder of either; or θ, as
            a ``Theta`` or a symmetric matrix. A DataFrame's labels name the columns. A user's
            own density must be discrete or of one column, and gives rows as its site observed them.
        num_rows: how many.
        given: columns to hold fixed, with their values. The rest are drawn from their
            conditional distribution. Covariates that are not given are drawn from the data's
            rows, and all of them come back as further columns. Any shifts are those rows' too.
        family: of a given θ; Ising by default.
        graph: the site to draw from, in a posterior with several graphs.
        labels: write words as words. They are so in any case for mixed nodes, and where a code
            would mean different words in different columns.
        screened: False lifts the model's ``min_total``, to draw from the whole population.
    """
    require_count("The number of rows", num_rows)
    rng = generator(seed)
    source = load_any(source) if isinstance(source, str | Path) else source
    if graph is not None and not isinstance(source, Run):
        raise InputError("Only a posterior can have several graphs. Leave --graph out.")
    given = {str(name): value for name, value in (given or {}).items()}
    if (
        family is None
        and (sites := density_sites(source))
        and (graph in sites or not source.graphs)
    ):
        return simulate_density(source, num_rows, given, graph, labels, rng)
    if not isinstance(source, Fitted):
        model, known, problems = graph_of_theta(source, family or ISING), {}, []
    elif family is not None:
        raise InputError("A fit or a posterior has its own family. Leave `family` out.")
    else:
        model, known, problems = source.graph(graph), source.coding, source.problems
    require_memory(40.0 * num_rows * model.space.num_nodes, "Ask for fewer rows.")
    coding = Coding(model.columns, known)
    design = _at_covariates(model.design, given)
    design = design if screened else replace(design, min_total=None)
    nodes = {name: value for name, value in given.items() if name not in design.predictors}
    space, count = _held(model, coding, nodes), min(num_rows, _MOST_POSTERIOR_DRAWS)
    if model.has_own_shifts:  # the new rows take the shifts of the data's rows
        units, thetas = model.by_row.space.units, model.by_row.pooled(count)
        counts = units.num_shifts, units.num_edge_shifts
        space, unit = under(space, design, units.index[:, model.by_row.unit], counts)
    else:
        space, unit, thetas = under_design(model, space, design, count, rng)
    if design.min_total is not None and space.greatest.sum() < design.min_total:
        raise InputError(
            f"With those columns held, no row reaches the cut-off of {design.min_total:g}. Hold "
            "fewer, or draw from the whole population with --no-screening."
        )
    distrust("These rows come from a doubtful model, and", problems)
    shares = None
    if space.varies:
        shares = np.bincount(unit, design.row_weights(len(unit)), space.num_units)
        sampled = replace(model.space, units=space.units)
        if space.unshifted != sampled.unshifted and space.num_units > 1:
            # Holding a node, or lifting the cut-off, makes some units likelier than others.
            theta = thetas.mean(axis=0)
            shares *= softmax(_offsets(space, theta, rng) - _offsets(sampled, theta, rng))
        shares = shares / shares.sum()
    codes = mixed_draws(space, thetas, num_rows, rng, shares)
    _check_tails(model, space, codes[: space.num_nodes])
    values = space.drawn_values(codes, rng)[:, model.visible]
    rows = coding.write(values, labels or coding.codes_differ or bool(space.kinds))
    if not design.predictors:
        return rows
    return rows.join(design.written(np.unique(unit, return_index=True)[1][codes[-1]]))


def _offsets(space: StateSpace, theta: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(units,) log z, up to a constant."""
    starts = next(
        draws_at(space.unshifted, theta[None, : space.unshifted.size], NUM_PARTICLES, rng)
    )
    return unit_offsets(Rows.from_codes(space, space.with_units(starts, 0)), theta, rng)[0]


def _at_covariates(design: Design, given: Mapping[str, Any]) -> Design:
    columns = {
        name: np.full_like(design.columns[name], covariate_value(design, name, value))
        for name, value in given.items()
        if name in design.predictors
    }
    return replace(design, columns=design.columns | columns)


def graph_of_theta(theta: Any, family: Family) -> Graph:
    labels = tuple(map(str, theta.columns)) if isinstance(theta, pd.DataFrame) else None
    if not hasattr(theta, "pairs"):
        try:
            theta = np.asarray(theta, float)
        except (TypeError, ValueError):
            raise InputError(
                f"Cannot simulate from a {type(theta).__name__}. Give a fit, a posterior, the "
                "folder of either, a Theta or a matrix of numbers."
            ) from None
        if theta.shape == theta.shape[::-1] and not np.allclose(theta, theta.T, equal_nan=True):
            raise InputError("θ is not symmetric. For one triangle U, pass U + np.triu(U, 1).T.")
    if not isinstance(family, Family):
        raise InputError(f"The family is {family!r}. Give a Family, such as that of a model file.")
    space = family.space(len(as_theta(theta).nodes))
    flat = np.asarray(space.flatten(theta), float)
    if not np.isfinite(flat).all():
        raise InputError("θ has an entry that is not finite. Give a number for each.")
    space.edge_set.require_valid(flat[space.pairs], space.name)
    return Graph.at_point(space, labels or tuple(map(default_name, range(space.num_nodes))), flat)


def _held(model: Graph, coding: Coding, given: Mapping[str, Any]) -> StateSpace:
    """The space in which each given node has one possible value."""
    space = model.space
    choices = (*model.design.predictors, *model.columns)
    for name, value in given.items():
        if str(name) not in model.columns:
            raise InputError(
                f"There is no column {quoted(name)} to hold fixed. The columns are "
                f"{listed([quoted(known) for known in choices], most=12)}."
            )
        node = model.names.index(str(name))
        if space.measured[node]:
            if not np.isfinite(number := parse_number(str(value))):
                raise InputError(
                    f"Column {quoted(name)} cannot be held at {quoted(value)}. Give a number."
                )
            if space.counts[node] and (number < 0 or number % 1):
                raise InputError(f"Column {quoted(name)} cannot be held at {value}. Give a count.")
            space = space.holding(node, number, model.names)
            continue
        support = space.values[node][space.possible[node]]
        labels = coding.labels.get(str(name)) or {number_text(x): x for x in support}
        labels = {label: code for label, code in labels.items() if code in support}
        text = str(int(value)) if isinstance(value, bool | np.bool_) else str(value)
        code = code_of(text, labels, cut=text not in ("0", "1"))
        if code not in support:
            raise InputError(
                f"Column {quoted(name)} cannot be held at {quoted(value)}. Choose among "
                f"{listed(list(labels), most=12)}."
            )
        space = space.holding(node, code, model.names)
    return space


def _check_tails(model: Graph, held: StateSpace, codes: np.ndarray) -> None:
    """Warn if a support that stands in for an infinite one has cut the rows short."""
    last = model.space.possible.sum(axis=1) - 1
    cut = ((codes == last[:, None]).mean(axis=1) > 1e-3) & (held.possible.sum(axis=1) > 1)
    if held.unbounded and cut.any():
        message = (
            f"The {held.name} family's support ends at {np.nanmax(held.values):g}, and the rows "
            "would go beyond that. Build the family from larger counts."
        )
        warnings.warn(message, UntrustedResultWarning, stacklevel=3)

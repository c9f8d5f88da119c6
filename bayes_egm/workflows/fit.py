"""``fit``: maximum likelihood for a pairwise family, with or without an ℓ1 penalty."""

from itertools import combinations, compress
from numbers import Real
from typing import Any

import numpy as np

from bayes_egm.data import Table, empty_cells
from bayes_egm.data.coding import Coding
from bayes_egm.data.network import never_together
from bayes_egm.data.phrases import columns_named, counted, listed, quoted
from bayes_egm.engine import Particles
from bayes_egm.errors import InputError, distrust
from bayes_egm.model import Rows, family_warnings
from bayes_egm.optimisers.assessment import cut_tails, log_likelihoods, normalize
from bayes_egm.optimisers.exact import ExactSolver
from bayes_egm.optimisers.information import (
    MOST_PARAMETERS,
    empty_triangles,
    simulated_information,
    standard_errors,
    unbounded_nodes,
)
from bayes_egm.optimisers.methods import Method
from bayes_egm.optimisers.monte_carlo import MOST_ERROR, MonteCarloSolver
from bayes_egm.results.fit import Fit
from bayes_egm.workflows.family_source import FamilyLike
from bayes_egm.workflows.fitter import Fitter
from bayes_egm.workflows.penalties import cross_validate

_REMEDY = "Use a penalty (--l1 cv) or a prior (bayes-egm sample)."


def fit(
    family: FamilyLike,
    data: Any,
    *,
    l1: float | str = 0.0,
    test: Any = None,
    method: Method | None = None,
    enumeration: bool = True,
    missing: str = "keep",
    num_folds: int = 5,
    seed: int = 0,
    progress: bool = False,
) -> Fit:
    """Maximise the log-likelihood per row, less λ Σ_{j<k} |θ_jk|.

    Args:
        family: a ``Family``, a function from the table to one, the name of a shipped one, or
            the path of a model file, whose family is used and whose prior is not.
        data: a DataFrame, an array, a ``Table`` or the path of a file.
        l1: λ, or "cv" to choose it by cross-validation.
        test: held-out rows, whose log-likelihood is reported.
        method: ``Persistent()`` or ``Diagonal()``. By default, sums are exact where that is
            quick, and ``Persistent()`` elsewhere.
        enumeration: False simulates even where the states could be summed.
        missing: "keep" rows with gaps, under the observed-data likelihood, or "drop" them.
        num_folds: for cross-validation.
        progress: whether to show a progress bar on a terminal.

    Raises:
        InputError: for bad data or a bad setting. A doubtful fit is returned, with its
            ``problems`` and an ``UntrustedResultWarning``.
    """
    if not (l1 == "cv" if isinstance(l1, str) else isinstance(l1, Real) and 0 <= l1 < np.inf):
        raise InputError(f"l1 is {l1!r}. Give a finite number that is not negative, or 'cv'.")
    fitter = Fitter(family, data, method, enumeration, missing, seed)
    table, rng = fitter.table, fitter.rng
    test_rows = None if test is None else _test_rows(fitter, test)
    notices = [*table.describe(), *family_warnings(fitter.data, table.names)]
    tables = {}
    if l1 == "cv":
        scores = tables["cross_validation"] = cross_validate(fitter, num_folds, progress)
        l1 = scores.l1[scores.log_likelihood.idxmax()]
    l1 = float(l1)

    solver = fitter.solver()
    theta = solver.solve(l1)
    log_z, draws, problems = normalize(fitter.data, theta, enumeration, rng)
    error = solver.error
    if isinstance(solver, MonteCarloSolver):
        if draws is None:
            start = Particles.independent(fitter.space, fitter.coordinates.origin, rng)
            draws = start.moved(theta, 500, rng).codes
        audited = solver.audit(l1, draws)
        error = audited if solver.collapsed else max(error, audited)
    problems += _convergence(solver, error) + cut_tails(fitter.data, theta, table.names)

    errors, unbounded = np.full(len(theta), np.nan), np.zeros(len(theta), bool)
    if l1:
        notices.append("A penalised estimate is shrunk towards zero, and has no standard errors.")
        unbounded[: fitter.space.num_node_terms] = unbounded_nodes(fitter.data).ravel()
        problems = _no_estimate(fitter, unbounded, []) + problems
    elif not solver.collapsed:
        errors, unbounded, doubts = _uncertainty(fitter, solver)
        if apart := never_together(table):
            unbounded[fitter.space.num_node_terms :] |= [
                pair in apart for pair in combinations(table.names, 2)
            ]
            errors[unbounded] = np.nan
        problems = _no_estimate(fitter, unbounded, apart) + problems + doubts

    result = Fit(
        space=fitter.space,
        names=table.names,
        coding=table.coding,
        method="exact" if fitter.exact else type(fitter.method).__name__.lower(),
        num_rows=table.num_rows,
        l1=l1,
        monte_carlo_error=error,
        problems=tuple(problems),
        notices=tuple(notices),
        tables=tables,
        _flat=theta,
        _errors=errors,
        _unbounded=unbounded,
        **log_likelihoods(fitter.data, test_rows, theta, log_z, enumeration, rng),
    )
    distrust("This fit", result.problems)
    return result


def _test_rows(fitter: Fitter, test: Any) -> Rows:
    table, raw = fitter.table, fitter.raw
    if table.coding == raw.coding and not _same_values(table, raw):
        # The family transforms values and keeps no record of how, so it must see these too.
        rows = fitter.family.prepare(Coding(raw.names, raw.coding).read(test))
    else:
        rows = Coding(table.names, table.coding).read(test)
    try:
        return Rows.from_values(fitter.space, rows.drop_empty_rows().values, table.names)
    except InputError as error:
        raise InputError(
            f"In the test rows: {error} For truncated_poisson, --max-count widens the support."
        ) from None


def _same_values(first: Table, second: Table) -> bool:
    return np.array_equal(first.values, second.values, equal_nan=True)


def _convergence(solver: ExactSolver | MonteCarloSolver, error: float) -> list[str]:
    if isinstance(solver, MonteCarloSolver) and solver.collapsed:
        return [
            f"The diagonal method's weights collapsed: its draws were worth "
            f"{solver.effective_draws:.0f}, so the fit stopped after {solver.num_steps:,} steps, "
            "short of the maximum. The coupling is too strong for it. Use the default method."
        ]
    if error <= MOST_ERROR:
        return []
    return [
        f"The estimates are about {error:.2f} standard errors from the maximum of the likelihood "
        f"(the limit is {MOST_ERROR}). Use the default method, with more --sweeps if its chains "
        "mix slowly, or add a penalty with --l1."
    ]


def _uncertainty(
    fitter: Fitter, solver: ExactSolver | MonteCarloSolver
) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Standard errors, which parameters are unbounded, and what could not be established."""
    space, coordinates = fitter.space, fitter.coordinates
    split, free = space.num_node_terms, coordinates.live
    if space.edge_set.one_sided:
        free[split:] = solver.theta[split:] < 0
    errors, unbounded, checked = np.full(space.size, np.nan), np.zeros(space.size, bool), False
    if isinstance(solver, ExactSolver):
        information = fitter.data.num_rows * solver.information()[np.ix_(free, free)]
        return *standard_errors(information, coordinates, free), []
    if free.sum() <= MOST_PARAMETERS:
        information, checked = simulated_information(
            fitter.data, coordinates, free, solver.chains, solver.theta, fitter.rng
        )
        errors, unbounded = standard_errors(information, coordinates, free)
    unbounded[:split] |= unbounded_nodes(fitter.data).ravel()
    if (space.possible.sum(axis=1) == 2).any():
        binary = set(np.array(fitter.table.names, object)[space.possible.sum(axis=1) == 2])
        empty = {pair for pair in empty_cells(fitter.table) if binary.issuperset(pair)}
        pairs = combinations(fitter.table.names, 2)
        unbounded[split:] |= free[split:] & [pair in empty for pair in pairs]
    if not space.edge_set.one_sided:
        unbounded[split:] |= empty_triangles(fitter.data)
    doubt = (
        f"With {free.sum():,} parameters and {counted(fitter.data.num_rows, 'row')}, the fit "
        f"cannot confirm that the likelihood has a finite maximum. {_REMEDY}"
    )
    return np.where(unbounded, np.nan, errors), unbounded, [] if checked else [doubt]


def _no_estimate(fitter: Fitter, unbounded: np.ndarray, apart: list[tuple[str, str]]) -> list[str]:
    if not unbounded.any():
        return []
    names, split = fitter.table.names, fitter.space.num_node_terms
    pairs = list(compress(combinations(names, 2), unbounded[split:]))
    if not pairs:
        nodes = unbounded[:split].reshape(len(names), -1).any(axis=1)
        return [
            f"A node term of {columns_named(np.array(names)[nodes].tolist())} has no finite "
            "maximum-likelihood estimate, and is left blank. Narrow the family's support, or use "
            "a prior (bayes-egm sample)."
        ]
    empty = set(empty_cells(fitter.table))
    pairs.sort(key=lambda pair: pair not in empty)
    unseen = [
        f"No row answers both columns of {_edge_list(apart)}. The data cannot settle such an edge, "
        "or those that could stand in for it, and they are left blank. Leave one column of each "
        "pair out with --exclude."
    ] * bool(apart)
    if apart and not empty:
        return unseen
    pairs = [pair for pair in pairs if pair not in apart]
    return [
        *unseen,
        f"No finite maximum-likelihood estimate exists for {_edge_list(pairs)}. "
        "Some combination of these columns' values never occurs (an empty cell), so the "
        f"likelihood keeps rising as they grow. Their estimates are left blank. {_REMEDY}",
    ]


def _edge_list(pairs: list[tuple[str, str]]) -> str:
    shown = listed([f"{quoted(source)}–{quoted(target)}" for source, target in pairs], most=12)
    return f"{counted(len(pairs), 'edge')}: {shown}"

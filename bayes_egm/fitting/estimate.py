"""``fit``: maximum likelihood for a pairwise family, with or without an ℓ1 penalty."""

from numbers import Real
from typing import Any

import numpy as np

from bayes_egm.data import Table, empty_cells
from bayes_egm.data.coding import Coding
from bayes_egm.data.network import never_together
from bayes_egm.data.phrases import columns_named, counted, listed, quoted
from bayes_egm.errors import InputError
from bayes_egm.families.observations import Observations
from bayes_egm.families.suitability import family_warnings
from bayes_egm.fitting.assessment import cut_tails, log_likelihoods, normalize, warn_of
from bayes_egm.fitting.exact import ExactSolver
from bayes_egm.fitting.family_source import FamilyLike
from bayes_egm.fitting.information import (
    MOST_PARAMETERS,
    empty_triangles,
    simulated_information,
    standard_errors,
    unbounded_nodes,
)
from bayes_egm.fitting.methods import Method
from bayes_egm.fitting.monte_carlo import MOST_ERROR, MonteCarloSolver
from bayes_egm.fitting.result import Fit, pair_labels
from bayes_egm.fitting.selection import cross_validate
from bayes_egm.fitting.study import Study
from bayes_egm.normalizers.evidence import Particles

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
    study = Study(family, data, method, enumeration, missing, seed)
    table, rng = study.table, study.rng
    test_rows = None if test is None else _test_rows(study, test)
    notices = [*table.notices, *family_warnings(study.data, table.names)]
    tables = {}
    if l1 == "cv":
        scores = tables["cross_validation"] = cross_validate(study, num_folds, progress)
        l1 = scores.l1[scores.log_likelihood.idxmax()]
    l1 = float(l1)

    solver = study.solver()
    theta = solver.solve(l1)
    log_z, draws, problems = normalize(study.data, theta, enumeration, rng)
    error = solver.error
    if isinstance(solver, MonteCarloSolver):
        if draws is None:
            start = Particles.independent(study.space, study.coordinates.origin, rng)
            draws = start.moved(theta, 500, rng).codes
        audited = solver.audit(l1, draws)
        error = audited if solver.collapsed else max(error, audited)
    problems += _convergence(solver, error) + cut_tails(study.data, theta, table.names)

    errors, unbounded = np.full(len(theta), np.nan), np.zeros(len(theta), bool)
    if l1:
        notices.append("A penalised estimate is shrunk towards zero, and has no standard errors.")
        unbounded[: study.space.num_node_terms] = unbounded_nodes(study.data).ravel()
        problems = _no_estimate(study, unbounded, []) + problems
    elif not solver.collapsed:
        errors, unbounded, doubts = _uncertainty(study, solver)
        if apart := never_together(table):
            labels = pair_labels(table.names).itertuples(index=False, name=None)
            unbounded[study.space.num_node_terms :] |= [pair in apart for pair in labels]
            errors[unbounded] = np.nan
        problems = _no_estimate(study, unbounded, apart) + problems + doubts

    result = Fit(
        space=study.space,
        names=table.names,
        coding=table.coding,
        method="exact" if study.exact else type(study.method).__name__.lower(),
        num_rows=table.num_rows,
        l1=l1,
        monte_carlo_error=error,
        problems=tuple(problems),
        notices=tuple(notices),
        tables=tables,
        _flat=theta,
        _errors=errors,
        _unbounded=unbounded,
        **log_likelihoods(study.data, test_rows, theta, log_z, enumeration, rng),
    )
    warn_of(result.problems)
    return result


def _test_rows(study: Study, test: Any) -> Observations:
    table, raw = study.table, study.raw
    if table.coding == raw.coding and not _same_values(table, raw):
        # The family transforms values and keeps no record of how, so it must see these too.
        rows = study.family.prepare(Coding(raw.names, raw.coding).read(test))
    else:
        rows = Coding(table.names, table.coding).read(test)
    try:
        return Observations.from_values(study.space, rows.drop_empty_rows().values, table.names)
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
    study: Study, solver: ExactSolver | MonteCarloSolver
) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Standard errors, which parameters are unbounded, and what could not be established."""
    space, coordinates = study.space, study.coordinates
    split, free = space.num_node_terms, coordinates.live
    if space.negative_edges:
        free[split:] = solver.theta[split:] < 0
    errors, unbounded, checked = np.full(space.size, np.nan), np.zeros(space.size, bool), False
    if isinstance(solver, ExactSolver):
        information = study.data.num_rows * solver.information()[np.ix_(free, free)]
        return *standard_errors(information, coordinates, free), []
    if free.sum() <= MOST_PARAMETERS:
        information, checked = simulated_information(
            study.data, coordinates, free, solver.chains, solver.theta, study.rng
        )
        errors, unbounded = standard_errors(information, coordinates, free)
    unbounded[:split] |= unbounded_nodes(study.data).ravel()
    if (space.possible.sum(axis=1) == 2).any():
        binary = set(np.array(study.table.names, object)[space.possible.sum(axis=1) == 2])
        empty = {pair for pair in empty_cells(study.table) if binary.issuperset(pair)}
        pairs = pair_labels(study.table.names).itertuples(index=False, name=None)
        unbounded[split:] |= free[split:] & [pair in empty for pair in pairs]
    if not space.negative_edges:
        unbounded[split:] |= empty_triangles(study.data)
    doubt = (
        f"With {free.sum():,} parameters and {counted(study.data.num_rows, 'row')}, the fit "
        f"cannot confirm that the likelihood has a finite maximum. {_REMEDY}"
    )
    return np.where(unbounded, np.nan, errors), unbounded, [] if checked else [doubt]


def _no_estimate(study: Study, unbounded: np.ndarray, apart: list[tuple[str, str]]) -> list[str]:
    if not unbounded.any():
        return []
    names, split = study.table.names, study.space.num_node_terms
    pairs = list(pair_labels(names)[unbounded[split:]].itertuples(index=False, name=None))
    if not pairs:
        nodes = unbounded[:split].reshape(len(names), -1).any(axis=1)
        return [
            f"A node term of {columns_named(np.array(names)[nodes].tolist())} has no finite "
            "maximum-likelihood estimate, and is left blank. Narrow the family's support, or use "
            "a prior (bayes-egm sample)."
        ]
    empty = set(empty_cells(study.table))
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

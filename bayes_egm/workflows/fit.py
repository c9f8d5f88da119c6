"""``fit``: maximum likelihood for a pairwise family, with or without an ℓ1 penalty."""

from numbers import Real
from typing import Any

import numpy as np

from bayes_egm.data import Table, read_table
from bayes_egm.data.coding import Coding
from bayes_egm.data.design_checks import refuse_below_cut_off
from bayes_egm.data.design_columns import without_design_gaps
from bayes_egm.data.survey_checks import survey_problems
from bayes_egm.engine import Particles
from bayes_egm.errors import InputError, distrust
from bayes_egm.model import Rows, family_warnings
from bayes_egm.optimisers.assessment import cut_tails, log_likelihoods, mean_log_within, normalize
from bayes_egm.optimisers.exact import ExactSolver
from bayes_egm.optimisers.methods import Method
from bayes_egm.optimisers.monte_carlo import MOST_ERROR, MonteCarloSolver
from bayes_egm.results.fit import Fit
from bayes_egm.study import Study, takes_study
from bayes_egm.terms.regressors import rows_of
from bayes_egm.workflows.family_source import FamilyLike, nominal_of
from bayes_egm.workflows.fitter import Fitter
from bayes_egm.workflows.penalties import cross_validate, extended_bic
from bayes_egm.workflows.uncertainty import always_unbounded, no_estimate, uncertainty


@takes_study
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
    gamma: float = 0.25,
    seed: int = 0,
    progress: bool = False,
    **study: Any,
) -> Fit:
    """Maximise the log-likelihood per row, less λ Σ_{j<k} |θ_jk|.

    Args:
        family: a ``Family``, a function from the table to one, the name of a shipped one, or
            the path of a model file, whose family is used and whose prior is not.
        data: a DataFrame, an array, a ``Table`` or the path of a file.
        l1: λ, or "cv" to choose it by cross-validation, which suits prediction. "ebic" chooses a
            graph by the extended BIC, and refits its edges without the penalty.
        test: held-out rows, whose log-likelihood is reported.
        method: ``Persistent()`` or ``Diagonal()``. By default, sums are exact where that is
            quick, and ``Persistent()`` elsewhere.
        enumeration: False simulates even where the states could be summed.
        missing: "keep" rows with gaps, under the observed-data likelihood, or "drop" them.
        num_folds: for cross-validation.
        gamma: γ of the extended BIC. More gives a sparser graph, and 0 the plain BIC.
        progress: whether to show a progress bar on a terminal.
        study: the fields of ``Study``, such as ``covariates`` and ``weights``.

    Raises:
        InputError: for bad data or a bad setting. A doubtful fit is returned, with its
            ``problems`` and an ``UntrustedResultWarning``.
    """
    if not (l1 in ("cv", "ebic") if isinstance(l1, str) else _is_size(l1)):
        raise InputError(
            f"l1 is {l1!r}. Give a finite number that is not negative, 'cv' or 'ebic'."
        )
    if not _is_size(gamma):
        raise InputError(f"--gamma is {gamma!r}. Give a number from 0 up, such as 0.25 or 0.5.")
    study["nominal"] = nominal_of(family, Study(**study).nominal)
    data = read_table(data, **study)
    fitter = Fitter(family, data, method, enumeration, missing, seed)
    table, rng = fitter.table, fitter.rng
    test, test_rows = (None, None) if test is None else _test_rows(fitter, test)
    notices = [*table.describe(), *family_warnings(fitter.data, table.names)]
    tables, refit = {}, None
    if l1 == "cv":
        scores = tables["cross_validation"] = cross_validate(fitter, num_folds, progress)
        l1 = scores.l1[scores.log_likelihood.idxmax()]
    elif l1 == "ebic":
        tables["ebic"], refit = extended_bic(fitter, gamma, progress)
        l1 = tables["ebic"].l1[tables["ebic"].ebic.idxmin()]
    l1 = float(l1)
    penalty = l1 if refit is None else refit

    solver = fitter.solver()
    theta = solver.solve(penalty)
    log_z, draws, problems = normalize(fitter.data, theta, enumeration, rng)
    error = solver.error
    if isinstance(solver, MonteCarloSolver):
        if draws is None:
            middle = fitter.space.unshifted
            start = Particles.independent(middle, fitter.coordinates.origin[: middle.size], rng)
            draws = start.moved(theta[: middle.size], 500, rng).codes
        audited = solver.audit(penalty, draws)
        error = audited if solver.collapsed else max(error, audited)
    problems += _convergence(solver, error) + cut_tails(fitter.data, theta, table.names)

    errors = np.full(len(theta) + (~fitter.space.signed).sum(), np.nan)
    unbounded = np.zeros(len(theta), bool)
    if l1:
        notices.append(
            "A penalised estimate is shrunk towards zero, and has no standard errors."
            if refit is None
            else f"The extended BIC (γ = {gamma:g}) chose the graph, and its edges were refitted "
            "without the penalty. They have no standard errors, which would ignore that choice."
        )
        unbounded = always_unbounded(fitter)
    elif not solver.collapsed:
        errors, unbounded, doubts = uncertainty(fitter, solver)
        problems += doubts + survey_problems(table)
    problems = no_estimate(fitter, unbounded) + problems

    measured = log_likelihoods(fitter.data, test_rows, theta, log_z, enumeration, rng)
    for name, rows in (("log_likelihood", table), ("test_log_likelihood", test)):
        if rows is not None:
            measured[name] += mean_log_within(fitter.space, rows)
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
        dropped=table.dropped,
        tables=tables,
        design=table.design,
        _flat=theta,
        _errors=errors,
        _unbounded=unbounded,
        **measured,
    )
    distrust("This fit", result.problems)
    return result


def _is_size(number: Any) -> bool:
    return isinstance(number, Real) and 0 <= float(number) < np.inf


def _test_rows(fitter: Fitter, test: Any) -> tuple[Table, Rows]:
    table, raw = fitter.table, fitter.raw
    if table.coding == raw.coding and not table.design.lags and not _same_values(table, raw):
        # The family transforms values and keeps no record of how, so it must see these too.
        rows = fitter.family.prepare(Coding(raw.names, raw.coding, raw.design).read(test))
    else:
        rows = Coding(table.names, table.coding, table.design).read(test)
    rows = without_design_gaps(rows.drop_empty_rows())
    refuse_below_cut_off(rows, fitter.space.greatest)
    try:
        return rows, rows_of(rows, fitter.space)
    except InputError as error:
        hint = " For truncated_poisson, --max-count widens the support." * (not fitter.space.kinds)
        raise InputError(f"In the test rows: {error}{hint}") from None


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

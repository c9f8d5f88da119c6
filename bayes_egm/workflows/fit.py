"""``fit``: maximum likelihood for a pairwise family, with or without an ℓ1 penalty."""

from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from bayes_egm.data import Table, read_table
from bayes_egm.data.coding import Coding
from bayes_egm.data.design_checks import refuse_below_cut_off
from bayes_egm.data.design_columns import without_design_gaps
from bayes_egm.data.survey_checks import survey_problems
from bayes_egm.engine import OFTEN, LogZ, Particles, unjoined_log_z
from bayes_egm.errors import InputError, distrust
from bayes_egm.model import GAP, Rows, family_warnings
from bayes_egm.optimisers.assessment import cut_tails, log_likelihoods, mean_log_within, normalize
from bayes_egm.optimisers.coordinates import Coordinates
from bayes_egm.optimisers.exact import ExactSolver
from bayes_egm.optimisers.methods import Method
from bayes_egm.optimisers.monte_carlo import MOST_ERROR, MonteCarloSolver
from bayes_egm.results.fit import Fit
from bayes_egm.study import takes_study
from bayes_egm.terms.exposure import rate_slopes
from bayes_egm.terms.regressors import rows_of
from bayes_egm.terms.subjects import short_panel
from bayes_egm.workflows.family_source import FamilyLike, nominal_of
from bayes_egm.workflows.fitter import Fitter
from bayes_egm.workflows.penalties import cross_validate, extended_bic
from bayes_egm.workflows.uncertainty import always_unbounded, no_estimate, uncertainty

#: In nats per row. An annealed log z may be off by this much beyond its stated error.
_LEAST_GAP = 0.01
_FOR_PREDICTION = (
    "Cross-validation chose the penalty that predicts best, which keeps many edges that are not "
    "there. To find the graph, use --l1 ebic or, under weights or clusters, stability selection."
)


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
        missing: "keep" incomplete rows, under the observed-data likelihood, or "drop" them.
        num_folds: for cross-validation.
        gamma: γ of the extended BIC. More gives a sparser graph, and 0 the plain BIC.
        progress: whether to show a progress bar on a terminal.
        study: the fields of ``Study``, such as ``covariates`` and ``weights``, and any other
            keyword of ``read_table``.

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
    study["nominal"] = nominal_of(family, study.get("nominal"))
    data = read_table(data, **study)
    fitter = Fitter(family, data, method, enumeration, missing, seed)
    table, rng = fitter.table, fitter.rng
    test, test_rows = (None, None) if test is None else _test_rows(fitter, test)
    notices = [*table.describe(), *family_warnings(fitter.data, table.names)]
    while True:
        tables, chosen, refit = _choose_penalty(fitter, l1, num_folds, gamma, progress)
        solver, penalty = fitter.solver(), chosen if refit is None else refit
        theta = solver.solve(penalty)
        if not fitter.turns_exact(solver, penalty):
            break
        notices.append("Simulation missed the maximum, so the fit was made again by exact sums.")
    l1 = chosen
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
        notices += [_FOR_PREDICTION] * ("cross_validation" in tables)
        unbounded = always_unbounded(fitter)
    elif not solver.collapsed:
        errors, unbounded, doubts = uncertainty(fitter, solver)
        problems += doubts + survey_problems(replace(table, design=table.design.for_errors))
    problems = no_estimate(fitter, unbounded) + problems + short_panel(table)

    measured = log_likelihoods(fitter.data, test_rows, theta, log_z, enumeration, rng)
    if not fitter.exact:
        problems += _below_nested(fitter, bool(l1), measured)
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
        assumptions=table.assumptions | {"same-edges": "assumed"}
        if l1 and table.design.varies_by_subject
        else table.assumptions,
        rate_slopes=tuple(np.nan_to_num(rate_slopes(fitter.data, theta)).tolist())
        if fitter.space.counts.any() and fitter.space.varies
        else (),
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


def _choose_penalty(
    fitter: Fitter, l1: float | str, num_folds: int, gamma: float, progress: bool
) -> tuple[dict[str, pd.DataFrame], float, np.ndarray | None]:
    """The table that chose λ, λ itself, and the weights of any refit."""
    if l1 == "cv":
        scores = cross_validate(fitter, num_folds, progress)
        return {"cross_validation": scores}, float(scores.l1[scores.log_likelihood.idxmax()]), None
    if l1 == "ebic":
        scores, refit = extended_bic(fitter, gamma, progress)
        return {"ebic": scores}, float(scores.l1[scores.ebic.idxmin()]), refit
    return {}, float(l1), None


def _below_nested(fitter: Fitter, penalised: bool, measured: dict[str, Any]) -> list[str]:
    """A problem if a simpler model that is quick to fit does better, which no maximum allows."""
    rows, rng = fitter.data.unshifted(), fitter.rng
    summable = OFTEN.allowed(fitter.enumeration).sums_likelihood(rows)
    if fitter.space.varies and summable and not penalised:
        solver, name = ExactSolver(rows, Coordinates.from_data(rows)), "a model without covariates"
        theta, log_z = solver.solve(0.0, rough=True), solver.log_z()
    else:
        theta, name = rows.independence_fit(), "independent columns"
        log_z = unjoined_log_z(rows.space, theta, np.full((rows.space.num_nodes, 1), GAP))[0]
    nested = log_likelihoods(rows, None, theta, LogZ.exact(log_z), True, rng)["log_likelihood"]
    slack = 4 * measured["log_likelihood_error"] + fitter.space.size * MOST_ERROR**2 / rows.num_rows
    if not (gap := nested - measured["log_likelihood"]) > slack + _LEAST_GAP:
        return []
    return [
        f"This is not the maximum of the likelihood: {name} would do better, by {gap:.2f} a row. "
        "Use the default method, add a penalty with --l1 or, for counts, lower --max-count."
    ]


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

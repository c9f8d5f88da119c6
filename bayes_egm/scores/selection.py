"""Leave-worst-one-out: choose the move whose estimate depends least on any one row."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayes_egm.errors import InputError
from bayes_egm.scores.estimation import Estimate, conclude
from bayes_egm.scores.newton import Optimum
from bayes_egm.scores.problem import Bounds, Problem, density_problem, read_rows
from bayes_egm.scores.rules import RatioRule, Rule, as_rule
from bayes_egm.scores.sandwich import row_gradients
from bayes_egm.scores.unnormalized import Unnormalized


@dataclass(frozen=True, eq=False)
class Selection:
    """The result of ``leave_worst_one_out``.

    Attributes:
        transformation: the chosen candidate.
        estimate: the estimate with it, from all rows.
        table: for each candidate, the position of its ``worst_row``; the ``change`` on leaving
            that row out, where 1 is a typical candidate's; and whether it was ``eligible``.
        estimates: for each candidate, its estimate of each parameter.
    """

    transformation: Any
    estimate: Estimate
    table: pd.DataFrame
    estimates: pd.DataFrame


def leave_worst_one_out(
    density: Unnormalized,
    data: Any,
    candidates: Iterable[Any],
    rule: Rule | str = "ratio-log",
    *,
    bounds: Bounds | None = None,
    eligible_only: bool = True,
) -> Selection:
    """Fit with each candidate, refit without its most influential row, and keep the steadiest.

    A fit that fails, or that rests on a bound, cannot move and so is not eligible. The other
    arguments are those of ``estimate``.

    Args:
        candidates: each is a transformation or a list of them, in place of the density's own.
        eligible_only: False lets every candidate compete, as Hiraoka, Hamada and Hori do.
    """
    rule = as_rule(rule)
    candidates = list(candidates) if isinstance(candidates, Iterable) else []
    if not (isinstance(density, Unnormalized) and isinstance(rule, RatioRule) and candidates):
        raise InputError(
            "leave_worst_one_out needs an Unnormalized density, a rule other than score-matching, "
            "and a list of candidates, such as [Shift(a) for a in range(1, 16)]."
        )
    rows = read_rows(data)
    problems, fits, refits, worst_rows = [], [], [], []
    for candidate in candidates:
        moved = Unnormalized(
            density.log_density, density.parameters, candidate, support=density.stated_support
        )
        problem = density_problem(moved, rows, rule, bounds)
        fit = problem.solve()
        worst = _worst_row(problem, fit)
        problems.append(problem)
        fits.append(fit)
        refits.append(problem.refit(fit.theta, np.arange(len(problem.loss.counts)) != worst))
        worst_rows.append(worst)

    thetas = np.array([fit.theta for fit in fits])
    changes = _relative(np.abs(np.array([refit.theta for refit in refits]) - thetas))
    eligible = np.array([fit.converged and fit.free.all() for fit in fits])
    eligible &= [refit.converged for refit in refits]
    best = int(np.lexsort([changes, ~eligible & eligible_only])[0])
    labels = pd.Index([repr(candidate) for candidate in candidates], name="transformation")
    return Selection(
        candidates[best],
        conclude(problems[best], fits[best]),
        pd.DataFrame({"worst_row": worst_rows, "change": changes, "eligible": eligible}, labels),
        pd.DataFrame(thetas, labels, problems[best].names),
    )


def _worst_row(problem: Problem, fit: Optimum) -> int:
    """The row with the largest gᵀ H⁻¹ g: for one parameter, the largest gradient."""
    steps = (gradients @ fit.whitening for _, gradients in row_gradients(problem.loss, fit.theta))
    return int(np.concatenate([(step**2).sum(axis=1) for step in steps]).argmax())


def _relative(changes: np.ndarray) -> np.ndarray:
    """(k,) the size of (k, d) changes, each parameter in units of its median change."""
    units = [np.median(column[column > 0]) if (column > 0).any() else 1 for column in changes.T]
    return np.sqrt(((changes / units) ** 2).mean(axis=1))

"""Point estimates with sandwich standard errors, and their use inside a NumPyro model."""

import logging
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import numpyro
import pandas as pd

from bayes_egm.data.phrases import listed
from bayes_egm.errors import InputError, distrust
from bayes_egm.fitted import Fitted, Graph, limits, wald_intervals
from bayes_egm.model import Family, StateSpace
from bayes_egm.options import scaling_of
from bayes_egm.scores.calibration import Calibrated, calibrate_at, too_few_rows
from bayes_egm.scores.held_out import Refits
from bayes_egm.scores.newton import Optimum
from bayes_egm.scores.problem import Bounds, Problem, density_problem, graph_problem, read_rows
from bayes_egm.scores.record import DensityRecord, Masses
from bayes_egm.scores.rules import Rule, as_rule
from bayes_egm.scores.sandwich import Sandwich, sandwich
from bayes_egm.scores.summation import grid_for
from bayes_egm.scores.tails import search_tails
from bayes_egm.scores.unnormalized import Unnormalized

logger = logging.getLogger("bayes_egm")

_NUM_SCATTERED = 199


@dataclass(frozen=True, eq=False)
class Estimate(Fitted):
    """The parameters with the least loss.

    Attributes:
        parameters: shaped like the starting values; for a family, a ``Theta``.
        standard_errors: likewise. NaN for a parameter at a bound, or one that the data leave open.
        covariance: the sandwich H⁻¹ J H⁻¹, in the order of the rows of ``summary``.
        problems: why the estimate or its errors cannot be trusted. Empty if they can.
    """

    parameters: Any
    standard_errors: Any
    covariance: np.ndarray = field(repr=False)
    problems: list[str]
    _problem: Problem = field(repr=False)
    _theta: np.ndarray = field(repr=False)
    _sandwich: Sandwich | None = field(repr=False)
    _calibrated: dict[str | float, Calibrated] = field(default_factory=dict, repr=False)

    @property
    def coding(self) -> dict[str, dict[str, float]]:
        return self._problem.table.coding if self._problem.table else {}

    @property
    def graphs(self) -> list[Graph]:
        space, table = self._problem.shapes, self._problem.table
        is_graph = table and isinstance(space, StateSpace)
        return [Graph.at_point(space, table.names, self._theta)] if is_graph else []  # type: ignore

    @property
    def intervals(self) -> pd.DataFrame:
        return wald_intervals(self.graph(), self.parameters.pairs, self.standard_errors.pairs)

    @property
    def summary(self) -> pd.DataFrame:
        """One row for each parameter, with its ``estimate``, ``se``, ``lower`` and ``upper``."""
        errors = np.sqrt(np.diag(self.covariance))
        return pd.DataFrame({"parameter": self._problem.names} | limits(self._theta, errors))

    @cached_property
    def _density_record(self) -> DensityRecord:
        """For the checks in ``analysis``. It costs a refit for each fold."""
        support, table = self._problem.support, self._problem.table
        assert support is not None
        for notice in support.assumptions():
            logger.warning("%s", notice)
        refits = Refits.of(self._problem, self._theta)
        improper = search_tails(support, refits.thetas).improper
        record = DensityRecord.of("x", support, refits, improper)
        failed = ["The search found no minimum without some of the rows."] * (not refits.converged)
        labels = np.asarray(table.rows) if table else record.labels
        return replace(record, labels=labels, problems=failed)

    @cached_property
    def _scattered_masses(self) -> Masses | None:
        """A rule's estimate varies more than a likelihood's. Replicates from the one point would
        blame the density for that."""
        support = self._problem.support
        assert support is not None
        thetas = np.random.default_rng(0).multivariate_normal(
            self._theta, np.nan_to_num(self.covariance), _NUM_SCATTERED, check_valid="ignore"
        )
        thetas = np.vstack([self._theta, thetas.clip(self._problem.lower, self._problem.upper)])
        thetas = thetas[~search_tails(support, thetas).improper]
        try:
            return Masses.of(support, grid_for(support, thetas), thetas)
        except InputError as error:
            logger.warning("Predictive checks will ignore this estimate's uncertainty. %s", error)
            return None

    def factor(
        self,
        name: str,
        parameters: Any,
        *,
        calibration: str = "curvature",
        learning_rate: float | None = None,
    ) -> None:
        """Add the loss of these data, calibrated at this estimate, to a NumPyro model.

        Args:
            name: of the new site.
            parameters: the model's values for them; for a family, a ``Theta`` or a p × p matrix.
            calibration: "curvature", "scalar" or "none".
            learning_rate: multiplies the summed loss, in place of a calibration.
        """
        scaling = scaling_of(calibration, learning_rate)
        if scaling not in self._calibrated:
            found = calibrate_at(self._problem.loss, self._sandwich, scaling)
            distrust("This generalized posterior", [*dict.fromkeys(self.problems + found.problems)])
            self._calibrated[scaling] = found
        theta = self._problem.shapes.flatten(parameters)
        numpyro.factor(name, self._calibrated[scaling].loss(theta))


def estimate(
    model: Unnormalized | Family,
    data: Any,
    rule: Rule | str = "ratio-log",
    *,
    bounds: Bounds | None = None,
) -> Estimate:
    """Minimise a scoring rule's loss, and warn if the result cannot be trusted.

    Args:
        model: a density, whose parameters are where the search starts; or a family.
        data: an array with one observation in each row, a DataFrame, a path or a ``Table``.
        rule: a rule or its name.
        bounds: for a density, (lower, upper) by parameter name, with None for no bound.
    """
    if isinstance(model, Unnormalized):
        problem = density_problem(model, read_rows(data), as_rule(rule), bounds)
    elif not isinstance(model, Family):
        raise InputError(
            f"The model is a {type(model).__name__}. Give Unnormalized(log_density, start), or a "
            "family such as bayes_egm.families.ISING."
        )
    elif bounds is not None:
        raise InputError(f"The {model.name} family sets its own bounds. Leave `bounds` out.")
    else:
        problem = graph_problem(model, data, as_rule(rule))
    return conclude(problem, problem.solve())


def conclude(problem: Problem, optimum: Optimum) -> Estimate:
    """Add standard errors and a verdict to an optimum."""
    theta, movable = optimum.theta, problem.lower < problem.upper
    held = movable & ~optimum.free
    axes = np.eye(len(theta))
    found = sandwich(problem.loss, theta, axes[:, optimum.free]) if optimum.free.any() else None
    covariance, open_ended = np.zeros_like(axes), optimum.free
    if found is not None:
        covariance = (found.directions * found.variances) @ found.directions.T
        open_ended = _open_ended(found)
    unknown = held | open_ended | (not optimum.converged)
    covariance[unknown], covariance[:, unknown] = np.nan, np.nan

    def some(chosen: np.ndarray) -> str:
        return listed([problem.names[index] for index in np.flatnonzero(chosen)])

    problems = []
    if not optimum.converged:
        problems.append(
            "The search found no minimum: the loss is flat, or falls without end, as that of "
            "ratio-fisher can. Try ratio-log, another size of move, or other starting values."
        )
    elif open_ended.any():
        problems.append(
            f"The data do not determine {some(open_ended)}: the loss is flat in some direction, "
            "or best at infinity, as it is for a pair of columns with an empty cell. Use fewer "
            "parameters, or `sample` with a prior."
        )
    if held.any():
        problems.append(
            f"The estimate is at a bound for {some(held)}, where a standard error has no meaning; "
            "the other errors take it as known. Use `sample` for intervals."
        )
        # A posterior moves off the bound, so its calibration needs every direction.
        found = sandwich(problem.loss, theta, axes[:, movable])
    if found is not None:
        num_rows = int(np.sum(problem.loss.counts))
        problems += too_few_rows(num_rows, int(movable.sum()), found.effective_rows)
    if problem.support and optimum.converged:
        problems += search_tails(problem.support, theta[None]).problems()
    distrust("This estimate", problems, stacklevel=4)
    errors = problem.shapes.unflatten(np.sqrt(np.diag(covariance)))
    return Estimate(
        problem.shapes.unflatten(theta), errors, covariance, problems, problem, theta, found
    )


def _open_ended(found: Sandwich) -> np.ndarray:
    """(d,) which parameters move along a direction that is flat, or is best at infinity."""
    loose = np.column_stack([found.left_out, found.directions[:, found.drift > 0.5]])
    firm = found.directions[:, found.drift <= 0.5]
    return (loose**2).sum(axis=1) > 1e-4 * (firm**2).sum(axis=1)

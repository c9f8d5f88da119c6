"""Rescale a loss so that its generalized posterior has the spread of the estimator.

The posterior of a raw loss has covariance H⁻¹, but the estimator varies as H⁻¹ J H⁻¹. The scalar
method multiplies the loss by one learning rate. The curvature method takes the smallest rate w
that any direction needs, and adds the curvature that the other directions then lack:

    w · loss(θ) − ½ (θ − θ̂)ᵀ (H J⁻¹ H − w H) (θ − θ̂),

with θ̂ one Newton step from the centre. The loss is only ever evaluated at θ itself, so constrained
parameters stay valid, and the added term is never positive, so a proper posterior stays proper.
"""

from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np

from bayes_egm.engine import inject
from bayes_egm.model import Array, pytree
from bayes_egm.scores.loss import Loss
from bayes_egm.scores.sandwich import Sandwich, sandwich, value_and_gradient

_LEAST_ROWS_PER_PARAMETER = 5
_LEAST_EFFECTIVE_ROWS = 10
_NUM_PROBED_DRAWS = 40
#: How far from the sandwich's a fixed learning rate may leave the width of intervals.
_MOST_WIDTH_RATIO = 1.5


#: ½ xᵀ A x for a constant symmetric A. Value and gradient share one product.
_half_square = inject(lambda matrix, x: (x @ (product := matrix @ x) / 2, product))


@pytree
class CalibratedLoss:
    """rate · raw(θ) − ½ (θ − optimum)ᵀ precision (θ − optimum). The second term is optional."""

    raw: Loss
    rate: Array
    optimum: Array = None
    precision: Array = None

    def __call__(self, theta: Array) -> Array:
        theta = jnp.asarray(theta)
        value = self.rate.astype(theta.dtype) * self.raw(theta)
        if self.precision is None:
            return value
        offset = theta - self.optimum.astype(theta.dtype)
        return value - _half_square(self.precision.astype(theta.dtype), offset)


@dataclass(frozen=True)
class Calibrated:
    """A calibrated loss, with an account of it.

    Attributes:
        loss: flat θ ↦ the term to add to the log posterior. It is a pytree.
        description: a sentence on how it was calibrated.
        problems: sentences on why the calibration cannot be trusted; empty if it can.
        details: the figures behind both, fit for JSON.
        sandwich: the one behind the loss's quadratic term, if it has that.
    """

    loss: CalibratedLoss
    description: str
    problems: list[str]
    details: dict[str, Any]
    sandwich: Sandwich | None = None


def calibrate(loss: Loss, pilot_draws: np.ndarray, method: str | float = "curvature") -> Calibrated:
    """Calibrate ``loss`` at the mean of (K, d) draws from the posterior under the raw loss.

    Parameters that never vary in the draws are left out, and so are combinations of them that
    never vary, given more draws than parameters. The method "none" does not read the draws. A
    number is a fixed learning rate, which is only compared with the sandwich.
    """
    if method == "none":
        return calibrate_at(loss, None, method)
    draws = np.asarray(pilot_draws, float)
    if not np.ptp(draws, axis=0).any():
        return _uncalibrated(loss, method, "No parameter moved in the pilot run. Check the priors.")

    problems = []
    centre = draws.mean(axis=0)
    probed = draws[:: max(len(draws) // _NUM_PROBED_DRAWS, 1)]
    heights = np.nan_to_num([value_and_gradient(loss, draw)[0] for draw in probed], nan=-np.inf)
    # Around one mode, the mean of the draws has less loss than most of them do.
    if not value_and_gradient(loss, centre)[0] >= np.sort(heights)[len(heights) // 20] - 1:
        centre, method = probed[heights.argmax()], "scalar" if isinstance(method, str) else method
        problems.append(
            "The pilot posterior has several modes or a curved ridge, so one learning rate was "
            "taken at its best draw and the intervals are rough. Identify the parameters, for "
            "example by ordering the components of a mixture."
        )
    found = sandwich(loss, centre, _varying_basis(draws))
    if found is not None and found.left_out.size:
        # Along each direction that was left out: the pilot's variance times the curvature.
        axes = np.column_stack([found.left_out, found.directions])
        positions = np.linalg.lstsq(axes, (draws - centre).T)[0][: found.left_out.shape[1]]
        if (found.left_out_curvature * positions.var(axis=1)).min() < -0.25:
            problems.append(
                "The loss curves the wrong way in some directions at the centre of the pilot, and "
                "those are not calibrated. Use ratio-log, more rows or a firmer prior."
            )
    return calibrate_at(loss, found, method, problems)


def _varying_basis(draws: np.ndarray) -> np.ndarray:
    """(d, k) the directions in which the draws move."""
    varying = np.ptp(draws, axis=0) > 0
    spread = draws[:, varying].std(axis=0)
    basis = np.eye(draws.shape[1])[:, varying] * spread
    distinct = np.unique(draws[:, varying], axis=0)
    _, sizes, axes = np.linalg.svd((distinct - distinct.mean(axis=0)) / spread, full_matrices=False)
    # Draws are often in single precision, so an exact constraint holds only to that rounding.
    rounding = np.linalg.norm(axes * np.abs(distinct).max(axis=0) / spread, axis=1) * 2e-7
    moving = sizes / np.sqrt(len(distinct)) > rounding
    tied = moving.sum() < min(len(distinct) // 2, len(spread))
    return basis @ axes[moving].T if tied else basis


def _uncalibrated(loss: Loss, method: str | float, reason: str) -> Calibrated:
    rate = method if isinstance(method, float) else float(loss.scale)
    return Calibrated(
        CalibratedLoss(loss, np.asarray(rate / loss.scale)),
        "The loss was not calibrated, so the widths of the intervals are arbitrary.",
        [f"The intervals are not calibrated, and may be far too narrow or too wide. {reason}"],
        {"method": "none", "learning_rate": rate},
    )


def calibrate_at(
    loss: Loss, found: Sandwich | None, method: str | float, problems: list[str] | None = None
) -> Calibrated:
    """Calibrate ``loss`` by its sandwich at some point near the posterior."""
    if method == "none":
        return _uncalibrated(loss, method, "Choose the curvature calibration to correct them.")
    if found is None or not found.held_out.max() > 1e-12 * (found.gradient**2).max():
        return _uncalibrated(
            loss,
            method,
            "The loss is flat or not finite near the posterior, or every row has the same "
            "gradient. Check that the data vary, and try another rule or a smaller move.",
        )
    # Where the curvature drifts, as it does for an empty cell of a table, J is far too small.
    # Such directions borrow the variance of the others.
    borrowed = found.drift**2
    typical = np.average(found.held_out, weights=1 - borrowed + 1e-12)
    variances = np.maximum((1 - borrowed) * found.held_out + borrowed * typical, 1e-6 * typical)
    rates = float(loss.scale) / variances
    num_rows, size = int(np.sum(loss.counts)), len(variances)
    distance = float(np.sqrt((found.gradient**2 / variances).sum()))
    details = {
        "method": method,
        "learning_rate": float(loss.scale / variances.mean()),
        "learning_rate_range": [float(rates.min()), float(rates.max())],
        "num_parameters": size,
        "num_rows": num_rows,
        "effective_rows": found.effective_rows,
        "borrowed_share": float(borrowed.mean()),
        "distance_from_optimum": distance,
    }
    doubts = too_few_rows(num_rows, size, found.effective_rows)
    if isinstance(method, float):
        return _at_fixed_rate(loss, method, doubts, details)
    if not doubts and (distance**2 > 25 + 2 * size or borrowed.mean() > 0.5):
        doubts.append(
            "The loss was calibrated far from its own optimum, so the intervals may be off. The "
            "prior conflicts with the data, a parameter is at a bound, or the data say little "
            "about it. Loosen the prior, or try another rule or size of move."
        )
    problems = [*(problems or []), *doubts]
    # With few rows, cross-validation often finds no direction that differs from the rest.
    if method == "scalar" or rates.max() < 1.01 * rates.min():
        calibrated = CalibratedLoss(loss, np.asarray(1 / variances.mean()))
        description = (
            f"The summed loss was multiplied by a learning rate of {details['learning_rate']:.3g}"
            ", which matches its posterior to the sandwich covariance"
            + ("." if size == 1 else f" on average over {size:,} parameters.")
        )
        return Calibrated(calibrated, description, problems, details)
    rate = 1 / variances.max()
    precision = (found.duals * (1 / variances - rate)) @ found.duals.T
    optimum = found.centre + found.directions @ found.gradient
    calibrated = CalibratedLoss(loss, np.asarray(rate), optimum, precision)
    description = (
        f"The curvature of the summed loss was matched to the sandwich covariance of {size:,} "
        f"parameters, estimated from {num_rows:,} rows; the learning rate runs from "
        f"{rates.min():.3g} to {rates.max():.3g}, depending on the direction."
    )
    return Calibrated(calibrated, description, problems, details, found)


def _at_fixed_rate(loss: Loss, rate: float, problems: list[str], details: dict) -> Calibrated:
    matched = details["learning_rate"]
    width = (matched / rate) ** 0.5
    if not 1 / _MOST_WIDTH_RATIO <= width <= _MOST_WIDTH_RATIO:
        problems.append(
            f"At a learning rate of {rate:g}, the intervals are too "
            f"{'wide' if width > 1 else 'narrow'} to be read as sampling error, by a factor of "
            f"about {max(width, 1 / width):.2g}. Use --learning-rate {matched:.3g}, or leave the "
            "rate to the calibration."
        )
    description = (
        f"The summed loss was multiplied by a fixed learning rate of {rate:g}. A rate of "
        f"{matched:.3g} would match its posterior to the sandwich covariance on average."
    )
    details = details | {"method": "fixed", "learning_rate": rate, "matching_rate": matched}
    return Calibrated(
        CalibratedLoss(loss, np.asarray(rate / loss.scale)), description, problems, details
    )


def too_few_rows(num_rows: int, num_parameters: int, effective_rows: float) -> list[str]:
    """Why a sandwich from these rows cannot be trusted, if it cannot."""
    if num_rows < _LEAST_ROWS_PER_PARAMETER * num_parameters:
        return [
            f"There are {num_rows:,} rows for {num_parameters:,} parameters, and a sandwich "
            f"covariance needs about {_LEAST_ROWS_PER_PARAMETER} rows for each. The intervals "
            "cannot be vouched for: use fewer parameters, or the likelihood if the model has one."
        ]
    if effective_rows < _LEAST_EFFECTIVE_ROWS:
        return [
            f"The sandwich covariance rests on about {effective_rows:.0f} of the {num_rows:,} "
            "rows, too few to trust the intervals. Look for outliers, and try ratio-log with "
            "another size of move."
        ]
    return []

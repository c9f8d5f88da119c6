"""The optimum of a loss within bounds, by Newton's method.

Leave-worst-one-out compares fits that differ by one row, and a loss with a long move can be as
small as 1e-10, so the stopping rule is relative and close to rounding error.
"""

from dataclasses import dataclass

import numpy as np

from bayes_egm.scores.loss import Loss
from bayes_egm.scores.sandwich import FLAT, curvature_times, principal_axes, value_and_gradient

_MOST_STEPS = 200
_MOST_HALVINGS = 60
_SADDLE = 1e-4


@dataclass(frozen=True)
class Optimum:
    """Where the search ended.

    Attributes:
        theta: (d,).
        free: (d,) whether a parameter is not held by a bound.
        whitening: (d, ·) W, with W Wᵀ the inverse curvature over the free parameters.
        value: of the loss, which is at its greatest.
        converged: whether the gradient vanishes there, at a loss that curves.
    """

    theta: np.ndarray
    free: np.ndarray
    whitening: np.ndarray
    value: float
    converged: bool


def optimise(loss: Loss, start: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> Optimum:
    """The local optimum that is reached from ``start``. Equal bounds fix a parameter."""
    theta, identity = np.clip(start, lower, upper), np.eye(len(start))
    value, gradient = value_and_gradient(loss, theta)
    for _ in range(_MOST_STEPS):
        free = ~((theta <= lower) & (gradient <= 0) | (theta >= upper) & (gradient >= 0))
        hessian = curvature_times(loss, theta, identity)[np.ix_(free, free)]
        if not (np.isfinite(hessian).all() and np.isfinite(gradient).all()):
            return Optimum(theta, free, identity[:, free], value, False)
        # Where the loss curves the wrong way, the absolute curvature still gives a way up.
        curvature, axes = principal_axes(hessian)
        whitening = identity[:, free] @ axes / np.sqrt(np.maximum(np.abs(curvature), FLAT))
        step = whitening @ (gradient @ whitening)
        gain, curves = gradient @ step, not free.any() or bool(curvature.max() > FLAT)
        if gain <= 1e-14 * abs(value):
            if not (curvature < -_SADDLE).any():
                return Optimum(theta, free, whitening, value, curves)
            step = whitening[:, 0]  # as where the components of a mixture start out equal
        # Far from the data a loss is nearly straight, and Newton's step has no limit.
        reach = 10 + 10 * np.abs(theta)
        clipped = np.clip(step, -reach, reach)
        step = clipped if gradient @ clipped > 0 else step / max(1, (np.abs(step) / reach).max())
        for halvings in range(_MOST_HALVINGS):
            trial = np.clip(theta + step / 2**halvings, lower, upper)
            new_value, new_gradient = value_and_gradient(loss, trial)
            enough = value + max(0.1 * gradient @ (trial - theta), 0)
            if enough < new_value < np.inf and np.isfinite(new_gradient).all():
                break
        else:  # rounding error hides any further gain
            converged = curves and gain < 1e-8 * max(abs(value), 1)
            return Optimum(theta, free, whitening, value, converged)
        theta, value, gradient = trial, new_value, new_gradient
    return Optimum(theta, free, whitening, value, False)

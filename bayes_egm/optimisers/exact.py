"""Maximum likelihood with every sum done exactly."""

import jax
import numpy as np
from scipy.optimize import Bounds, minimize

from bayes_egm.engine import Exact, exact_at, exact_normalizer
from bayes_egm.likelihoods.likelihood import Likelihood, value_and_gradient_of
from bayes_egm.model import Rows
from bayes_egm.optimisers.coordinates import Coordinates, Penalty
from bayes_egm.optimisers.pooling import Pooling

#: The loss where there is none: far above any real one, yet low enough that a line search backs
#: off by a sensible factor.
_INVALID = 1e10
_MOST_STEPS = 3000


class ExactSolver:
    """Maximises the exact likelihood. Each solution is the start of the next.

    Attributes:
        error: how far the last solution is from the maximum, in standard errors.
    """

    collapsed = False
    pooling: Pooling | None = None

    def __init__(self, data: Rows, coordinates: Coordinates) -> None:
        self.coordinates = coordinates
        self.position = np.zeros(data.space.size)
        self.theta, self.error = coordinates.origin, np.inf
        self._num_rows = data.num_rows
        self._likelihood = Likelihood.of(data, exact_normalizer(data), per_row=True)

    def _loss(self, position: np.ndarray) -> tuple[float, np.ndarray]:
        """Minus the log-likelihood per row, up to a constant, and its gradient in u."""
        theta = self.coordinates.to_theta(position)
        with jax.enable_x64():
            value, gradient = jax.device_get(value_and_gradient_of(self._likelihood, theta))
        if not np.isfinite(value):  # a trial step so long that the sum underflowed, or has no end
            return _INVALID, np.zeros_like(position)
        if self.pooling:
            slopes = self.pooling.gradient(theta)
            value, gradient = value - slopes @ theta / 2, gradient - slopes
        return -value, -self.coordinates.pull_back(gradient)

    def solve(self, l1: float | np.ndarray, rough: bool = False) -> np.ndarray:
        """(d,) θ."""
        penalty = self.coordinates.penalty(l1)
        tolerance = 1e-2 / self._num_rows**0.5 if rough else 1e-6 / self._num_rows
        self.position = (self._proximal_descent if penalty.blocks else self._bounded)(
            penalty, tolerance
        )
        self.error = float(np.abs(self.misses(self.position, penalty)).max())
        self.theta = self.coordinates.to_theta(self.position)
        return self.theta

    def misses(self, position: np.ndarray, penalty: Penalty) -> np.ndarray:
        """(d,) about how far each coordinate is from the maximum, in standard errors."""
        value, gradient = self._loss(position)
        step = penalty.proximal(position - gradient, 1.0) - position
        return np.where(value < _INVALID, step * self._num_rows**0.5, np.inf)

    def _proximal_descent(self, penalty: Penalty, tolerance: float) -> np.ndarray:
        """Accelerated, with restarts. Bounds cannot express a penalty on the norms of blocks."""
        position = point = self.position
        size, count = 0.5, 0
        for _ in range(_MOST_STEPS):
            value, gradient = self._loss(point)
            while value < _INVALID:
                move = penalty.proximal(point - size * gradient, size) - point
                if (
                    self._loss(point + move)[0]
                    <= value + gradient @ move + move @ move / (2 * size) + 1e-13
                ):
                    break
                size /= 2
            else:  # momentum carried the point to where there is no distribution
                point, count = position, 0
                continue
            before, position = position, point + move
            if np.abs(move).max() < size * max(tolerance, 1e-7):
                break
            count = 0 if move @ (position - before) < 0 else count + 1
            point = position + count / (count + 3) * (position - before)
        return position

    def _bounded(self, penalty: Penalty, tolerance: float) -> np.ndarray:
        """L-BFGS-B, with each edge split into a positive and a negative part."""
        split = np.flatnonzero((penalty.weights > 0) & (penalty.upper > 0))
        weights = np.append(penalty.weights, penalty.weights[split])
        weights[split] *= -1
        lower, upper = penalty.lower.copy(), penalty.upper.copy()
        lower[split] = 0
        size = len(lower)

        def join(parts: np.ndarray) -> np.ndarray:
            position = parts[:size].copy()
            position[split] += parts[size:]
            return position

        def objective(parts: np.ndarray) -> tuple[float, np.ndarray]:
            value, gradient = self._loss(join(parts))
            return value - weights @ parts, np.append(gradient, gradient[split]) - weights

        found = minimize(
            objective,
            np.append(self.position.clip(lower, upper), self.position[split].clip(max=0)),
            jac=True,
            method="L-BFGS-B",
            bounds=Bounds(np.append(lower, penalty.lower[split]), np.append(upper, 0 * split)),
            options={"gtol": tolerance, "ftol": 0, "maxcor": 20, "maxiter": _MOST_STEPS},
        )
        return join(found.x)

    def log_z(self) -> float:
        """At the last solution, and at the mean of any covariates."""
        space = self.coordinates.space.unshifted
        return float(exact_at(Exact(space), self.theta[: space.size]))

    def information(self) -> np.ndarray:
        """(d, d) the observed information per row in u, by differences of the exact gradient."""
        steps = 1e-5 * np.eye(len(self.position))
        rows = [self._loss(self.position + h)[1] - self._loss(self.position - h)[1] for h in steps]
        return (np.array(rows) + np.transpose(rows)) / 4e-5

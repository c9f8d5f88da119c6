"""Rows made ready for any number of fits: which solver serves them, and what it can tell."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from bayes_egm.engine import OFTEN
from bayes_egm.model import Rows
from bayes_egm.optimisers.assessment import sparing_budget
from bayes_egm.optimisers.coordinates import Coordinates
from bayes_egm.optimisers.curvature import Curvature
from bayes_egm.optimisers.exact import ExactSolver
from bayes_egm.optimisers.information import inverse, simulated_information
from bayes_egm.optimisers.linearization import exact_gradients, simulated_gradients
from bayes_egm.optimisers.methods import Diagonal, Persistent
from bayes_egm.optimisers.monte_carlo import MOST_ERROR, MonteCarloSolver
from bayes_egm.optimisers.pooling import Pooling

Solver = ExactSolver | MonteCarloSolver
_POOLING_ROUNDS = 3


class Estimator:
    """``exact`` says whether the solvers enumerate. ``constrained`` is for ``Pooling``."""

    def __init__(
        self,
        data: Rows,
        method: Persistent | Diagonal | None,
        enumeration: bool,
        rng: np.random.Generator,
        constrained: bool = True,
    ) -> None:
        self.constrained = constrained
        self.data, self.space, self.enumeration, self.rng = data, data.space, enumeration, rng
        self.exact = method is None and OFTEN.allowed(enumeration).sums_likelihood(data)
        self.method, self._is_automatic = method or Persistent(), method is None
        self.coordinates = Coordinates.from_data(data)

    @cached_property
    def _curvature(self) -> Curvature:
        return Curvature.from_data(self.data, self.coordinates, self.rng)

    @cached_property
    def pooling(self) -> Pooling | None:
        if not (self.space.units.pools or self.space.units.shaped):
            return None
        solver, pooling = self._unpooled(None), Pooling.loose(self.data, self.rng)
        for _ in range(_POOLING_ROUNDS * bool(self.space.units.pools)):
            solver.pooling = pooling
            # One row's worth of penalty keeps an edge with an empty cell finite.
            theta = solver.solve(1 / self.data.num_rows, True)
            pooling = pooling.updated(theta, self.data.num_rows, self.constrained)
        return pooling

    def solver(self, counts: np.ndarray | None = None) -> Solver:
        """For all rows, or for the subsample that has ``counts`` of each distinct row."""
        solver = self._unpooled(counts)
        solver.pooling = self.pooling
        return solver

    def _unpooled(self, counts: np.ndarray | None) -> Solver:
        rows = self.data
        if counts is not None:  # weighted counts must still sum to a whole number
            rows = replace(rows, counts=counts * max(1, round(counts.sum())) / counts.sum())
        if self.exact:
            return ExactSolver(rows, self.coordinates)
        return MonteCarloSolver(
            self.data, rows, self.coordinates, self._curvature, self.method, self.rng
        )

    def turns_exact(self, solver: Solver, l1: float | np.ndarray) -> bool:
        """Whether a simulated solution is no maximum, so that later solvers sum after all.

        Chains that never reach a mode agree among themselves. Where the states can be summed at
        all, one exact gradient shows it, and becomes the solver's ``error``.
        """
        budget = sparing_budget(self.space, self.enumeration)._replace(all_rows=OFTEN.all_rows)
        if self.exact or not budget.sums_likelihood(self.data):
            return False
        judge = ExactSolver(self.data, self.coordinates)
        judge.pooling = solver.pooling
        misses = judge.misses(solver.position, self.coordinates.penalty(l1))
        error = float(np.sqrt(misses @ misses / (np.count_nonzero(solver.position) or 1)))
        solver.error = error if error > MOST_ERROR else solver.error
        self.exact = self._is_automatic and solver.error > MOST_ERROR
        return self.exact

    def information(self, solver: Solver, free: np.ndarray) -> tuple[np.ndarray, bool]:
        """Of all rows, among the free coordinates, and whether it would show an infinite one."""
        if isinstance(solver, ExactSolver):
            return self.data.num_rows * solver.information()[np.ix_(free, free)], True
        information, checked = simulated_information(
            self.data, self.coordinates, free, solver.chains, solver.theta, self.rng
        )
        if solver.pooling:
            information += self._information_of(solver.pooling, free)
        return information, checked

    def under_prior(self, information: np.ndarray, free: np.ndarray, share: float) -> np.ndarray:
        """``information`` with this share of the pools' prior in place of their penalty."""
        pooling = self.pooling
        assert pooling
        change = replace(pooling, precision=share * pooling.prior - pooling.precision, ridge=0.0)
        return information + self._information_of(change, free)

    def _information_of(self, pooling: Pooling, free: np.ndarray) -> np.ndarray:
        pull = self.coordinates.pull_back
        return self.data.num_rows * pull(pull(pooling.hessian()).T)[np.ix_(free, free)]

    def influence(
        self,
        solver: Solver,
        free: np.ndarray,
        information: np.ndarray,
        own: np.ndarray | None = None,
    ) -> np.ndarray:
        """(distinct rows, d) how far one more of each row would move the estimate of u.

        ``own`` marks the regressors that are each one cluster's, in which its prior cancels its
        rows' pull.
        """
        if self.exact:
            gradients = exact_gradients(self.data, solver.theta)
        else:
            gradients = simulated_gradients(self.data, solver.theta, self.rng)
        if own is not None:
            gradients[:, self.space.effects(np.arange(self.space.size))[own].ravel()] = 0
        covariance = inverse(information)
        for part in np.array_split(gradients, 1 + gradients.size // 2**22):
            part[:, free] = self.coordinates.pull_back(part)[:, free] @ covariance
        gradients[:, ~free] = 0
        return gradients

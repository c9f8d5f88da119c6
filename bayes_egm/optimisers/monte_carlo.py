"""Maximum likelihood from simulated gradients, run until the noise is small beside the data's.

Errors are in standard errors of the estimates: for a displacement δ of d parameters that is
√(n δᵀ H δ / d), with H the information in one row. Those that a penalty holds at zero are not
counted, since they would hide the error of the others.
"""

from dataclasses import replace
from typing import Any

import jax
import numpy as np
import optax

from bayes_egm.engine import (
    NUM_PARTICLES,
    Particles,
    Population,
    affordable_chains,
    random_key,
    simulate,
)
from bayes_egm.errors import InputError
from bayes_egm.likelihoods.fresh import FreshDiagonal, PersistentChains
from bayes_egm.likelihoods.geyer import COLLAPSE
from bayes_egm.likelihoods.likelihood import Likelihood
from bayes_egm.model import Rows
from bayes_egm.optimisers.ascent import LONGEST_STEP, ProximalGradient, ProximalNewton, ascend
from bayes_egm.optimisers.coordinates import Coordinates
from bayes_egm.optimisers.curvature import Curvature
from bayes_egm.optimisers.methods import Diagonal, Persistent
from bayes_egm.optimisers.pooling import Pooled, Pooling

#: The error, in standard errors, beyond which a fit has a problem.
MOST_ERROR = 0.25
_TOLERANCE, _ROUGH_TOLERANCE = 0.025, 0.25
_BATCH, _MOST_BATCHES, _MOST_ROUGH_BATCHES = 25, 800, 80
_STEP_SIZE = 0.08
_IDENTITY = optax.identity()


class MonteCarloSolver:
    """Stochastic proximal ascent with averaging. Each solution is the start of the next.

    ``data`` holds the rows of ``whole``, some perhaps with a count of zero. Every subsample then
    has arrays of the same shapes, and shares one compiled loop.

    Attributes:
        error: the Monte Carlo error of the last solution.
        effective_draws: what the last steps' draws were worth.
    """

    pooling: Pooling | None = None

    def __init__(
        self,
        whole: Rows,
        data: Rows,
        coordinates: Coordinates,
        curvature: Curvature,
        method: Persistent | Diagonal,
        rng: np.random.Generator,
    ) -> None:
        self.coordinates, self._rng = coordinates, rng
        self._curvature = self._whole_curvature = curvature
        self.position, self.theta = np.zeros(data.space.size), coordinates.origin
        self.error, self.effective_draws, self.num_steps = np.inf, np.inf, 0
        self.chains = _chains(whole, data, rng)
        self._num_rows = data.num_rows
        self._particles = Particles.independent(
            data.space.unshifted, self._middle, rng, _num_chains(whole)
        )
        self._dual = np.zeros(data.space.size)
        self._plain_step = method.step_size if isinstance(method, Diagonal) else None
        self._plain = Coordinates.plain(whole) if self._plain_step else None
        source = (
            FreshDiagonal(data.space, method.num_draws)
            if isinstance(method, Diagonal)
            else PersistentChains(self.chains, method.num_sweeps)
        )
        self._likelihood = Likelihood.of(data, source, per_row=True)

    def solve(self, l1: float | np.ndarray, rough: bool = False) -> np.ndarray:
        """(d,) θ: the average over the last three quarters of a run whose two halves agree."""
        tolerance = _ROUGH_TOLERANCE if rough else _TOLERANCE
        most = _MOST_ROUGH_BATCHES if rough else _MOST_BATCHES
        self._curvature = self._whole_curvature
        if np.any(l1) and self.coordinates.space.size > self._num_rows:
            # A sparse graph has little of the data's curvature, which would stall its steps.
            if not rough:
                self.solve(l1, True)
            share = np.mean(self.position[self.coordinates.space.pair_terms] != 0)
            self._curvature = self._whole_curvature.thinned(float(share))
        coordinates, rule = self._start(l1)
        points: list[np.ndarray] = []
        wanted, self._step_size = 4 if rough else 16, _STEP_SIZE
        while True:
            rule = self._advance(rule, coordinates, points, wanted)
            kept = np.array(points[len(points) // 4 :])
            self.error = self._disagreement(kept, getattr(rule, "sparse", rule.position))
            # A long run settles for less, and gives up if no affordable length would do.
            enough = self.error <= tolerance * max(1, len(points) / 60) ** 0.5
            hopeless = len(points) >= 100 and self.error > MOST_ERROR * (most / len(points)) ** 0.5
            if enough or hopeless or len(points) >= most or self.collapsed:
                break
            wanted = min(most, wanted + max(2, wanted // 3))
        self.num_steps = len(points) * _BATCH
        self.theta = coordinates.to_theta(rule.settle(kept.mean(axis=0)))
        self.position = self.coordinates.from_theta(self.theta)
        self._dual = np.asarray(getattr(rule, "dual", 0.0))
        return self.theta

    @property
    def _middle(self) -> np.ndarray:
        """The last solution at the mean of any covariates."""
        return self.theta[: self.coordinates.space.unshifted.size]

    @property
    def collapsed(self) -> bool:
        return self.effective_draws < COLLAPSE

    def _start(self, l1: float | np.ndarray) -> tuple[Coordinates, Any]:
        if self._plain is None:
            penalty = self.coordinates.penalty(l1)
            rule = ProximalNewton.start(self._curvature, penalty, self.position, self._dual)
            return self.coordinates, rule
        position = self._plain.from_theta(self.coordinates.to_theta(self.position))
        return self._plain, ProximalGradient.start(_IDENTITY, self._plain.penalty(l1), position)

    def _advance(
        self, rule: Any, coordinates: Coordinates, points: list[np.ndarray], wanted: int
    ) -> Any:
        """Add batch means to ``points`` until there are ``wanted``, or the weights collapse."""
        with jax.enable_x64():
            rule, coordinates = jax.device_put((rule, coordinates))
            while len(points) < wanted:
                # Shorter steps leave less bias from the iterates' jitter in a long average.
                self._step_size = min(self._step_size, _STEP_SIZE * 4 / (len(points) + 1) ** 0.5)
                size = self._plain_step or self._step_size
                key = random_key(self._rng)
                source = (
                    Pooled(self._likelihood, self.pooling) if self.pooling else self._likelihood
                )
                rule, source, point, worth, longest = ascend(
                    rule, source, coordinates, np.float64(size), _BATCH, key
                )
                self._likelihood = source.likelihood if self.pooling else source  # type: ignore
                points.append(np.asarray(point))
                self.effective_draws = float(worth)
                if float(longest) > LONGEST_STEP and len(points) > 1:  # cutting steps is biased
                    self._step_size = max(0.7 * self._step_size, _STEP_SIZE / 50)
                if not np.isfinite(points[-1]).all():
                    raise InputError(
                        "The optimiser diverged. Use the default method or a smaller "
                        "--step-size, or add a penalty with --l1."
                    )
                if self.collapsed:
                    break
            return jax.device_get(rule)

    def _disagreement(self, points: np.ndarray, position: np.ndarray) -> float:
        """Half the distance between the two halves of a run: the error of their mean."""
        if len(points) < 2:
            return np.inf
        first, second = (half.mean(axis=0) for half in np.array_split(points, 2))
        free = self._free(position)
        if self._plain is None:
            change = (first - second) * free
            square = change @ self._curvature.solve(change)
        else:
            ends = (self.coordinates.from_theta(self._plain.to_theta(x)) for x in (first, second))
            change = np.subtract(*ends) * free
            square = change @ self._curvature.times(change)
        return self._in_standard_errors(square, free) / 2

    def _free(self, position: np.ndarray) -> np.ndarray:
        free, pairs = self.coordinates.live, self.coordinates.space.pair_terms
        free[pairs] = position[pairs] != 0
        return free

    def _in_standard_errors(self, square: float, free: np.ndarray) -> float:
        return float(np.sqrt(max(square, 0) * self._num_rows / free.sum()))

    def log_z(self) -> float:
        """At the last solution, annealed from the one before, so that differences are precise."""
        num_steps = 60 if self._particles.error else 200
        self._particles = self._particles.moved(self._middle, num_steps, self._rng)
        return self._particles.log_z

    def audit(self, l1: float | np.ndarray, draws: np.ndarray) -> float:
        """The error of the last solution, as seen by new Gibbs chains that start at ``draws``.

        It is the length of a proximal Newton step. The product of two such steps, from separate
        stretches of the chains, leaves out the noise of the audit itself.
        """
        theta = self.theta.astype(np.float32)
        codes, count = self.chains.codes.copy(), self.chains.num_free
        codes[: len(draws), :count] = draws[:, np.arange(count) % draws.shape[1]]
        self.chains = replace(self.chains, codes=codes.astype(np.int32))
        num_sweeps = int(np.clip(50 * self._num_rows / min(count, NUM_PARTICLES), 100, 2000))
        steps = []
        for _ in range(2):
            self.chains, moments = jax.device_get(
                simulate(self.chains, theta, random_key(self._rng), 50, num_sweeps)
            )
            gradient = jax.device_get(self._likelihood).gradient(moments)
            gradient -= self.pooling.gradient(self.theta) if self.pooling else 0
            gradient = self.coordinates.pull_back(gradient)
            penalty = self.coordinates.penalty(l1)
            rule = ProximalNewton.start(self._curvature, penalty, self.position, gradient)
            point = self._curvature.times(self.position) + gradient
            steps.append(rule.settle(point) - self.position)
        square = steps[0] @ self._curvature.times(steps[1])
        return self._in_standard_errors(square, self._free(self.position))


def _num_chains(rows: Rows) -> int:
    """With many rows, the gradient's noise would swamp theirs unless the chains are many too."""
    return int(
        np.clip(rows.num_rows // 4, affordable_chains(rows.space, NUM_PARTICLES), NUM_PARTICLES)
    )


def _chains(whole: Rows, data: Rows, rng: np.random.Generator) -> Population:
    """Chains for ``whole``, with each clamped one weighted by its row's part in ``data``."""
    chains = Population.from_data(whole, _num_chains(whole), rng)
    copies, count = whole.incomplete().copies, chains.num_free
    shares = np.repeat(data.incomplete().counts / copies, copies)
    ratios = (data.unit_shares / whole.unit_shares.clip(1e-300))[whole.space.unit_of(chains.codes)]
    weights = np.append((chains.weights * ratios)[:count], -shares / data.num_rows)
    return replace(chains, codes=chains.codes.astype(np.int32), weights=weights.astype(np.float32))

"""The linear map u = u₀ + L z under which the posterior of z is near a standard normal.

L Lᵀ is the inverse of Jᵀ (n Σ) J + P, where J = ∂θ/∂u, Σ is the covariance of the statistics and P
is the curvature of the prior. The first part comes from simulated rows, so it needs no long
warm-up; the second from the spread of gradients, since E[∇ log π ∇ log πᵀ] = E[−∇² log π].
"""

from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg

from bayes_egm.binding.target import Target
from bayes_egm.likelihoods.likelihood import Likelihood
from bayes_egm.model import Array, principal_directions, pytree
from bayes_egm.samplers.runtime import Runtime
from bayes_egm.samplers.simulator import NUM_CHAINS, Simulator

#: Above this many unknowns no square matrix of them is formed.
MOST_DENSE = 2500
#: Stiff directions that are kept beyond that: a general factor makes about one for each node.
_RANK = 256
#: Under free shifts: the unknowns that get a square matrix, and the points that probe the prior.
_CORE, _PROBES = 1200, 16
#: Simulation can make a gradient vary this many times as much as the information says.
_NOISE = 2.5
#: A ridge is only long under many edges, and each scalar site costs a set of gradients.
_LEAST_FOR_RIDGES, _MOST_RIDGES = 400, 4
#: Chains that have yet to meet overstate a scalar's spread, so it is held within this many
#: times the conditional one.
_LONGEST_RIDGE = 5
#: Simulated rows for each unknown: eigenvalues are then right to within a factor of two.
_ROWS_PER_UNKNOWN, _FEWEST_ROWS, _MOST_ROWS, LOW_RANK_ROWS = 16, 4096, 20_480, 6144
#: In one block of those rows.
_MOST_NUMBERS = 2**24
#: How many slow directions of the Gibbs chains are damped.
NUM_SLOWED = 6


@pytree
class DenseMetric:
    factor: Array

    def push(self, whitened: Array) -> jax.Array:
        """L z."""
        return (self.factor @ whitened.astype(self.factor.dtype)).astype(whitened.dtype)

    def pull(self, gradient: Array) -> jax.Array:
        """Lᵀ g."""
        return (gradient.astype(self.factor.dtype) @ self.factor).astype(gradient.dtype)

    def unpull(self, rows: np.ndarray) -> np.ndarray:
        """The gradients g from rows of Lᵀ g. L is upper triangular."""
        return scipy.linalg.solve_triangular(np.asarray(self.factor), rows.T, trans="T").T


@pytree
class LowRankMetric:
    """L = diag(scale) (I + Vᵀ diag(shrink) V), for the stiffest directions V (rank, size)."""

    scale: Array
    directions: Array
    shrink: Array

    def _squeeze(self, vector: Array) -> jax.Array:
        along = self.directions @ vector.astype(self.directions.dtype)
        return vector + (self.shrink * along) @ self.directions

    def push(self, whitened: Array) -> jax.Array:
        return self.scale * self._squeeze(whitened)

    def pull(self, gradient: Array) -> jax.Array:
        return self._squeeze(self.scale * gradient)

    def unpull(self, rows: np.ndarray) -> np.ndarray:
        scale, directions, shrink = jax.device_get((self.scale, self.directions, self.shrink))
        return (rows + (rows @ directions.T * (1 / (1 + shrink) - 1)) @ directions) / scale


@pytree
class PartialMetric:
    """L = diag(scale), but for ``inner`` among the ``core`` entries."""

    scale: Array
    core: Array
    inner: "Metric"

    def push(self, whitened: Array) -> jax.Array:
        own = self.inner.push(whitened[self.core])
        return jnp.asarray(self.scale * whitened).at[self.core].set(own)

    def pull(self, gradient: Array) -> jax.Array:
        own = self.inner.pull(gradient[self.core])
        return jnp.asarray(self.scale * gradient).at[self.core].set(own)

    def unpull(self, rows: np.ndarray) -> np.ndarray:
        scale, core = jax.device_get((self.scale, self.core))
        gradients = rows / scale
        gradients[:, core] = self.inner.unpull(rows[:, core])
        return gradients


@pytree
class SlowedMetric:
    """A metric that is shrunk along a few of its whitened directions: see ``samplers.lag``."""

    base: Any
    damping: LowRankMetric
    #: The Gibbs sweeps at each step for which the damping was set, if the kernel tunes them.
    num_sweeps: Array = 1
    #: Each site's ``SlowModes``.
    modes: Any = None
    #: What else is tuned, under a prior that selects edges.
    flips: Any = None

    def push(self, whitened: Array) -> jax.Array:
        return self.base.push(self.damping.push(whitened))

    def pull(self, gradient: Array) -> jax.Array:
        return self.damping.pull(self.base.pull(gradient))

    def unpull(self, rows: np.ndarray) -> np.ndarray:
        return self.base.unpull(self.damping.unpull(rows))


Metric = DenseMetric | LowRankMetric | PartialMetric


def starting_metric(target: Target, position: np.ndarray, runtime: Runtime) -> Metric:
    """A cautious metric, which holds both at the start and near the data's own moments."""
    rows = information_rows(target, np.stack([position] * 2), (0, 1), runtime)
    prior = prior_curvature(target, position[None]) if target.graphs else np.ones(target.size)
    if target.has_free_shifts:  # a spread that governs many shifts is as stiff as they are many
        around = position + runtime.rng.normal(size=(_PROBES, target.size))
        slopes = target.density.gradients(around) - target.density.gradients(position[None])
        prior = np.fmax(prior, np.median(abs(slopes), axis=0).clip(max=target.size))
    return assembled((row * 2**0.5 for row in rows), prior, None, target, runtime)


def _scalars(target: Target) -> np.ndarray:
    names = [name for name, shape in target.shapes.items() if shape == ()]
    return np.array([target.indices(name)[0] for name in names], int)


def adapted_metric(
    target: Target,
    positions: np.ndarray,
    gradients: np.ndarray,
    runtime: Runtime,
    typical: bool = False,
) -> Metric:
    """The metric for (draws, size) ``positions``, at which the log posterior had ``gradients``.

    In a funnel, a few positions are far stiffer than the rest. ``typical`` leaves those to a
    sampler that can shorten its steps there.
    """
    observed = gradients.var(axis=0, dtype=float)
    if not target.graphs:  # nothing to simulate, so the gradients speak for the likelihood too
        rows = (gradients - gradients.mean(axis=0)) / len(gradients) ** 0.5
        ridge = observed * target.size / len(gradients) + 1e-8
        return assembled(iter([rows]), ridge, None, target, runtime)
    curvature = prior_curvature(target, positions)
    blocks = information_rows(target, runtime.rng.permutation(positions), (4,), runtime)
    # Bounded edges are on a log scale, where information varies as it does in a funnel. Their
    # curvature is that of the bound, though, which only the observed gradients show.
    if typical and not any(site.space.edge_set.one_sided for site in target.graphs):
        kept = list(blocks)
        information = np.array([np.einsum("ij,ij->j", block, block) for block in kept])
        cap = 1.5 * np.median(information, axis=0) + curvature / len(kept)
        blocks = iter(kept)
        if (information.mean(axis=0) > 2 * cap).any():
            shares = np.minimum(1, cap / (information + 1e-12))
            blocks = (block * share**0.5 for block, share in zip(kept, shares, strict=True))
            return assembled(blocks, curvature, None, target, runtime)
        # Closely linked counts or measurements forget slowly. Their gradients' noise would pass for
        # curvature, and cut the long ridge between such an edge and its nodes' variances.
        if any(site.space.measured.any() for site in target.graphs) and not target.has_free_shifts:
            return assembled(blocks, curvature, None, target, runtime)
    return assembled(blocks, curvature, observed, target, runtime)


def prior_curvature(target: Target, positions: np.ndarray) -> np.ndarray:
    """(size,) from the spread of the prior's gradient or, before there is any, a cautious guess."""
    if not np.ptp(positions, axis=0).any():
        # A scalar such as λ may govern every edge. The edges start near zero, and a scale that
        # moved faster than they spread would fall down their funnel.
        return np.where(np.isin(np.arange(target.size), _scalars(target)), target.size, 1.0)
    # Where the prior is linear its gradient never varies. The floor keeps such a coordinate's
    # scale within ten times the spread that the draws have shown.
    floor = 0.01 / (positions.var(axis=0, dtype=float) + 1e-12)
    outcomes = target.density.at(positions[0], lambda parts: parts.outcomes)
    without = {
        name: np.broadcast_to(-1.0, (len(positions), len(x))) for name, x in outcomes.items()
    }
    return target.density.gradients(positions, without).var(axis=0) + floor


def along_ridges(metric: Metric, target: Target, positions: np.ndarray, runtime: Runtime) -> Metric:
    """The metric with the ridge of each scalar site, such as λ, put right.

    A scale and the edges under it move together, through curvature that neither part of the
    metric holds. That row of the Hessian comes from differences of gradients, and the scalar's
    own variance from the draws.
    """
    scalars = _scalars(target)
    if not 0 < len(scalars) <= _MOST_RIDGES or not isinstance(metric, DenseMetric):
        return metric
    if target.size < _LEAST_FOR_RIDGES:
        return metric
    spread = positions[:, scalars].std(axis=0, dtype=float) + 1e-9
    picked = runtime.rng.permutation(positions)[:32].astype(float)
    thetas, slopes = target.density.thetas(picked), {}
    for site in target.graphs:
        runs = Simulator(site, runtime).runs(thetas[site.name], 4, 4, "tuning")
        slopes[site.name] = Likelihood.of(site.rows).gradient(np.array([r.moments for r in runs]))
    steps = np.eye(target.size)[scalars] * spread[:, None] / 100
    gradients = [
        target.density.gradients(picked + step, slopes).mean(axis=0) for step in (0, *steps)
    ]
    cross = (gradients[0] - np.array(gradients[1:])) * 100 / spread[:, None]

    rest = np.setdiff1d(np.arange(target.size), scalars)
    root = scipy.linalg.lapack.dtrtri(np.asarray(metric.factor, float))[0]
    precision = root.T @ root
    own = np.maximum(spread**-2, cross[:, scalars].diagonal() / _LONGEST_RIDGE**2)
    # The differences hold those slopes fixed, so the Fisher information's part is added to them.
    cross = (cross + precision[scalars])[:, rest]
    explained = cross @ scipy.linalg.solve(precision[np.ix_(rest, rest)], cross.T, assume_a="pos")
    precision[np.ix_(scalars, rest)], precision[np.ix_(rest, scalars)] = cross, cross.T
    precision[np.ix_(scalars, scalars)] = explained + np.diag(own)
    return _dense(precision)


def _dense(precision: np.ndarray) -> DenseMetric:
    scale = precision.diagonal() ** -0.5
    precision = precision * scale * scale[:, None] + 1e-9 * np.eye(len(scale))
    root = scipy.linalg.lapack.dtrtri(scipy.linalg.cholesky(precision))[0]
    # Single precision halves the cost of a large product, and any L gives a valid sampler.
    return DenseMetric((scale[:, None] * root).astype(np.float32 if len(root) > 300 else float))


def information_rows(
    target: Target, positions: np.ndarray, burn_ins: tuple[int, ...], runtime: Runtime
) -> Iterator[np.ndarray]:
    """Blocks of rows G with Σ GᵀG ≈ Jᵀ (n Σ) J, averaged over ``positions``."""
    if not target.graphs:
        return
    largest = max(site.rows.num_rows for site in target.graphs)
    wanted = np.clip(max(_ROWS_PER_UNKNOWN * target.size, 4 * largest), _FEWEST_ROWS, _MOST_ROWS)
    wanted = wanted if target.size <= MOST_DENSE else LOW_RANK_ROWS
    count = int(np.clip(_MOST_NUMBERS // sum(s.space.size for s in target.graphs), 32, NUM_CHAINS))
    # Under free shifts each row sums many chains, so a short block is worth a long one.
    num_blocks = 2 * int(wanted / (NUM_CHAINS if target.has_free_shifts else count) / 2)
    simulators = [Simulator(site, runtime) for site in target.graphs]
    for index in range(num_blocks):
        position = positions[index % len(positions)].astype(float)
        thetas, outcomes = target.density.at(position, lambda parts: (parts.thetas, parts.outcomes))
        burn_in = burn_ins[index % len(burn_ins)]
        rows = {x.site.name: x.deviations(thetas[x.site.name], burn_in, count) for x in simulators}
        # Random sums of an outcome's gradients have the covariance of its empirical information.
        rows |= {name: runtime.rng.normal(size=(count, len(x))) for name, x in outcomes.items()}
        yield target.density.pull_back(position, rows) / (num_blocks * count) ** 0.5


def assembled(
    blocks: Iterator[np.ndarray],
    prior: np.ndarray,
    observed: np.ndarray | None,
    target: Target,
    runtime: Runtime,
) -> Metric:
    """``observed`` is each coordinate's variance of the gradient, where there are draws.

    Among very many shifts, most are held by their prior, and a scale for each will do. The rest
    lie on long ridges with the edges, which no few stiff directions describe.
    """

    def with_observed(information: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The diagonal part, and what multiplies the whole precision's diagonal.

        Curvature that the two parts miss, as where an edge presses on a bound, shows as a gradient
        that varies more than they explain. To add it would cut short the ridges of free shifts.
        """
        if observed is None:
            return prior, np.ones(len(prior))
        diagonal = np.maximum(prior, observed - _NOISE * information)
        if target.has_free_shifts:
            return prior, (information + diagonal) / (information + prior)
        return diagonal, np.ones(len(prior))

    if len(prior) <= MOST_DENSE:
        precision = np.zeros((len(prior),) * 2)
        for block in blocks:
            precision += block.T @ block
        diagonal, excess = with_observed(precision.diagonal())
        return _dense((precision + np.diag(diagonal)) * np.outer(excess, excess) ** 0.5)

    rows = np.concatenate(
        [np.zeros((0, len(prior)), np.float32), *(b.astype(np.float32) for b in blocks)]
    )
    information = np.einsum("ij,ij->j", rows, rows, dtype=float)
    diagonal, excess = with_observed(information)
    if not target.has_free_shifts:
        return _low_rank(rows, diagonal, runtime.rng)
    core = np.sort(np.argsort(diagonal / (information + diagonal))[:_CORE])
    precision = np.diag(diagonal[core]) + rows[:, core].T @ rows[:, core]
    inner = _dense(precision * np.outer(excess[core], excess[core]) ** 0.5)
    return PartialMetric(((information + diagonal) * excess) ** -0.5, core, inner)


def _low_rank(rows: np.ndarray, diagonal: np.ndarray, rng: np.random.Generator) -> LowRankMetric:
    """For the precision rowsᵀ rows + diag(diagonal). ``rows`` are overwritten."""
    scale = (np.einsum("ij,ij->j", rows, rows, dtype=float) + diagonal) ** -0.5
    rows *= scale.astype(np.float32)
    stiffness, directions = principal_directions(rows, _RANK, rng)
    return LowRankMetric(scale, directions, stiffness.clip(min=1) ** -0.5 - 1)

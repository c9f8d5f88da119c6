"""Taylor linearization: the variance of estimates under weights, strata and clusters.

An estimate moves by the sum of its rows' weighted influences H⁻¹ g. Its variance is that of the
clusters' totals of those, as if clusters were drawn with replacement within each stratum.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy import sparse

from bayes_egm.data.design import Design, joined_designs
from bayes_egm.engine import NUM_PARTICLES, Clamped, ExactByUnit, run_sweeps
from bayes_egm.memory import require_memory
from bayes_egm.model import GAP, Array, Rows, summing

#: Simulation then adds under 1% to the variance of a row's gradient.
_BURN_IN, _NUM_STATES, _THINNING = 100, 150, 3
_CELLS_AT_ONCE = 2**22
#: No design is credited with less variance than this share of that of independent rows.
LEAST_EFFECT = 0.1
#: Merging clusters down to this many moves a standard error by about 2%.
_MOST_FACTORS = 1024


def _require_room(data: Rows) -> None:
    size = 12.0 * len(data.counts) * data.space.size
    require_memory(size, "A design's errors need a gradient for each row. Use fewer columns.")


def exact_gradients(data: Rows, theta: np.ndarray) -> np.ndarray:
    """(distinct rows, d) the gradient of each row's log-likelihood."""
    _require_room(data)
    space = data.space
    with jax.enable_x64():
        rows, free = Clamped.from_codes(space, data.codes), ExactByUnit(space)
        slopes = _slopes(rows, free, space.unit_of(data.codes), theta)
    return np.array(slopes.T)


@jax.jit
def _slopes(rows: Clamped, free: ExactByUnit, units: Array, theta: Array) -> jax.Array:
    slope = jax.linearize(lambda at: rows.log_z(at) - free.log_z(at)[units], theta)[1]
    return jax.lax.map(lambda k: slope(1.0 * (jnp.arange(len(theta)) == k)), jnp.arange(len(theta)))


def simulated_gradients(data: Rows, theta: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """``exact_gradients`` as E[T | the row] − E[T | its covariates], by Gibbs sampling."""
    _require_room(data)
    space, gappy = data.space, (data.codes == GAP).any(axis=0)
    starts, count = data.stratified(NUM_PARTICLES, rng)[0], int(gappy.sum())
    codes = np.hstack([data.filled(data.codes[:, gappy], rng), starts])
    free = np.hstack([data.codes[:, gappy] == GAP, np.ones(starts.shape, bool)])
    means = np.zeros((codes.shape[1], space.size), np.float32)
    for index in range(_NUM_STATES):
        codes = run_sweeps(space, theta, codes, _THINNING if index else _BURN_IN, rng, free)
        means += space.statistics(codes, np.float32)
    means /= _NUM_STATES
    gradients = space.statistics(data.codes.clip(0), np.float32).copy()
    gradients[gappy] = means[:count]
    units = space.unit_of(starts)
    expected = summing(units, 1 / np.bincount(units)[units], space.num_units) @ means[count:]
    gradients -= expected.astype(np.float32)[space.unit_of(data.codes)]
    return gradients


class Sample(NamedTuple):
    """One network's rows, their design, and (distinct rows, d) influences."""

    rows: Rows
    design: Design
    influence: np.ndarray

    @property
    def independent_variance(self) -> np.ndarray:
        """(d,) if the weights were counts of independent rows."""
        return np.einsum("i,id,id->d", self.rows.counts, self.influence, self.influence)


def _deviations(samples: Sequence[Sample]) -> Iterator[np.ndarray]:
    """(k, m, some of d) at a time, whose products sum over m to their covariance.

    These are the clusters' totals less their stratum's mean. A stratum's clusters that have no
    rows are totals of zero, and share one entry.
    """
    sizes = [sample.rows.num_rows for sample in samples]
    design = joined_designs([sample.design for sample in samples])
    (clusters, strata), drawn = design.clusters(sum(sizes)), design.drawn(sum(sizes))
    copies = np.append(np.ones(len(strata)), drawn - np.bincount(strata))
    strata = np.append(strata, np.arange(len(drawn)))
    totals = [
        sparse.csr_array(
            (sample.design.row_weights(len(own)), (own, sample.rows.index)),
            (len(strata), len(sample.influence)),
        )
        for sample, own in zip(samples, np.split(clusters, np.cumsum(sizes)[:-1]), strict=True)
    ]
    counts = drawn[strata]
    averaging = summing(strata, 1 / counts)
    factors = np.sqrt(copies * counts / np.maximum(counts - 1, 1))[:, None]
    size = samples[0].influence.shape[1]
    count = min(size, 1 + size * len(strata) // _CELLS_AT_ONCE)
    for part in np.array_split(np.arange(size), count):
        sums = [total @ s.influence[:, part] for total, s in zip(totals, samples, strict=True)]
        yield np.array([factors * (own - (averaging @ own)[strata]) for own in sums])


def design_covariance(samples: Sequence[Sample]) -> np.ndarray:
    """(d, k, k) the covariance of each parameter among k networks, which may share clusters."""
    parts = _deviations(samples)
    return np.concatenate([np.einsum("acd,bcd->dab", x, x, optimize=True) for x in parts])


def design_factors(samples: Sequence[Sample]) -> np.ndarray:
    """(k, m, d) ``_deviations``. Many clusters are merged, with random signs."""
    merged = []
    for part in _deviations(samples):
        rng, count = np.random.default_rng(0), part.shape[1]
        merging = summing(
            rng.permutation(count) % _MOST_FACTORS, rng.choice(np.array([-1.0, 1.0]), size=(count,))
        )
        merged.append([merging @ own for own in part])
    return np.concatenate(merged, axis=-1)

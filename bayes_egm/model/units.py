"""How rows come to have natural parameters of their own.

Rows that share theirs form a *unit*. A unit's node terms and edges are those of θ, moved in two
ways: in proportion to its regressors, by slopes that all units share, and by free shifts.
"""

from dataclasses import replace

import jax
import numpy as np

from bayes_egm.model.arrays import Array, bucket, namespace, pytree, static, summing

#: More units than this are padded with some that have no rows, so that programs are shared.
FEW_UNITS = 8


@pytree
class Units:
    """The arrays are arguments of compiled programs, so new values compile nothing.

    Attributes:
        regressors: (T, G) standardised. The first ``num_edge_regressors`` move the edges too, and a
            prior tells the last ``num_pooled`` apart.
        scales: (T,) their standard deviations as typed.
        index: (G,) which of the free shifts each unit takes.
        num_shifts: of the scores. It is zero or the number of indices, as is ``num_edge_shifts``.
    """

    regressors: Array
    scales: Array
    index: Array
    num_edge_regressors: int = static(default=0)
    num_pooled: int = static(default=0)
    num_shifts: int = static(default=0)
    num_edge_shifts: int = static(default=0)

    @property
    def num_free(self) -> int:
        """How many indices there are."""
        return max(self.num_shifts, self.num_edge_shifts)

    def distinct(self) -> tuple["Units", np.ndarray]:
        """From one unit for each row: those that differ, and (n,) each row's among them."""
        rows, unit = np.unique(
            np.vstack([self.regressors, self.index]), axis=1, return_inverse=True
        )
        count = rows.shape[1]
        more = bucket(count, FEW_UNITS) - count if count > FEW_UNITS else 0
        rows = np.pad(rows, ((0, 0), (0, more)), "edge")
        return replace(self, regressors=rows[:-1], index=rows[-1].astype(np.int32)), unit.ravel()

    def regressors_of(self, unit: Array, dtype: type = np.float64) -> Array:
        """(T, rows)."""
        return namespace(unit, self.regressors).asarray(self.regressors.astype(dtype))[:, unit]

    def index_of(self, unit: Array) -> Array:
        return namespace(unit, self.index).asarray(self.index)[unit]

    def shifts(self, slopes: Array, free: Array, unit: Array) -> Array:
        """(k, rows) from (T, k) slopes and (``num_shifts``, k) free shifts."""
        total = slopes.T @ self.regressors_of(unit, slopes.dtype)
        if not len(free):
            return total
        return total + namespace(free, unit).asarray(free)[self.index_of(unit)].T

    def pull(self, couplings: Array, scores: Array, unit: Array) -> Array:
        """Each row's own couplings times its (A, R × rows) scores.

        ``couplings`` (stack, ..., A) are those of θ, of each moderator, and of each edge shift.
        """
        xp, total, count = (
            namespace(couplings, unit),
            couplings[0] @ scores,
            self.num_edge_regressors,
        )
        unit = xp.tile(unit, scores.shape[1] // max(len(unit), 1))  # for each factor of the pairs
        # XLA is several times slower at one sum over the first axis.
        for at, by in enumerate(self.regressors_of(unit, scores.dtype)[:count]):
            total += (couplings[1 + at] @ scores) * by.reshape(*[1] * (total.ndim - 1), -1)
        if not self.num_edge_shifts:
            return total
        own = xp.moveaxis(couplings[1 + count :], 0, -1)[..., self.index_of(unit)]
        return total + (own * scores.reshape(*[1] * (total.ndim - 1), *scores.shape)).sum(axis=-2)

    def totals(self, values: Array, unit: Array) -> Array:
        """(indices, k) the sums of (k, rows) values over the rows that take each free shift."""
        index, count = self.index_of(unit), self.num_free
        if namespace(values, index) is np:
            return summing(index, np.ones(len(index), values.dtype), count) @ values.T
        return jax.ops.segment_sum(values.T, index, count)

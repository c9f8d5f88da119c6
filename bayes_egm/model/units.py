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
_FEW_REGRESSORS = 16


@pytree
class Units:
    """The arrays are arguments of compiled programs, so new values compile nothing.

    Attributes:
        regressors: (T, G) standardised. The first ``num_edge_regressors`` move the edges too.
        scales: (T,) their standard deviations as typed.
        index: (2, G) which of the ``num_shifts`` of the scores each unit takes, and which of the
            ``num_edge_shifts``.
        shaped: the regressors that move every node term, and so the shape of a node's distribution.
        pools: the last regressors, which only a prior tells apart, in blocks that share one: each
            block's size, and whether its effects are differences from a first level's.
    """

    regressors: Array
    scales: Array
    index: Array
    num_edge_regressors: int = static(default=0)
    shaped: tuple[int, ...] = static(default=())
    pools: tuple[tuple[int, bool], ...] = static(default=())
    num_shifts: int = static(default=0)
    num_edge_shifts: int = static(default=0)

    @property
    def num_free(self) -> int:
        return max(self.num_shifts, self.num_edge_shifts)

    @property
    def num_pooled(self) -> int:
        return sum(size for size, _ in self.pools)

    def distinct(self) -> tuple["Units", np.ndarray]:
        """From one unit for each row: those that differ, and (n,) each row's among them."""
        rows, unit = np.unique(
            np.vstack([self.regressors, self.index]), axis=1, return_inverse=True
        )
        count = rows.shape[1]
        more = bucket(count, FEW_UNITS) - count if count > FEW_UNITS else 0
        rows = np.pad(rows, ((0, 0), (0, more)), "edge")
        return replace(self, regressors=rows[:-2], index=rows[-2:].astype(np.int32)), unit.ravel()

    def regressors_of(self, unit: Array, dtype: type = np.float64) -> Array:
        """(T, rows)."""
        return namespace(unit, self.regressors).asarray(self.regressors)[:, unit].astype(dtype)

    def moderators_of(self, unit: Array, dtype: type = np.float64) -> Array:
        own = self.regressors[: self.num_edge_regressors].astype(dtype)
        return namespace(unit, own).asarray(own)[:, unit]

    def shaping(self, unit: Array, dtype: type = np.float64) -> Array:
        """(shaped, rows)."""
        own = self.regressors[np.array(self.shaped, int)].astype(dtype)
        return namespace(unit, own).asarray(own)[:, unit]

    def index_of(self, unit: Array, of_edges: bool = False) -> Array:
        return namespace(unit, self.index).asarray(self.index)[int(of_edges), unit]

    def shifts(self, slopes: Array, free: Array, unit: Array, of_edges: bool = False) -> Array:
        """(k, rows) from (T, k) slopes and (indices, k) free shifts."""
        by_unit = len(unit) >= self.index.shape[1]  # then one product for each unit is less work
        own = slice(None) if by_unit else unit
        xp = namespace(slopes, free, unit, self.index)
        total = xp.asarray(self.regressors)[:, own].astype(slopes.dtype).T @ slopes
        if len(free):
            total += xp.asarray(free)[xp.asarray(self.index)[int(of_edges), own]]
        return (total[unit] if by_unit else total).T

    def weighted_totals(self, values: Array, unit: Array) -> Array:
        """(T, k) the sums of (k, rows) values times each regressor."""
        if len(unit) < (count := self.index.shape[1]) or len(self.regressors) <= _FEW_REGRESSORS:
            return self.regressors_of(unit, values.dtype) @ values.T
        return self.regressors.astype(values.dtype) @ _sums(values, unit, count)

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
        for at, by in enumerate(self.moderators_of(unit, scores.dtype)):
            total += (couplings[1 + at] @ scores) * by.reshape(*[1] * (total.ndim - 1), -1)
        if not self.num_edge_shifts:
            return total
        own = xp.moveaxis(couplings[1 + count :], 0, -1)[..., self.index_of(unit, True)]
        return total + (own * scores.reshape(*[1] * (total.ndim - 1), *scores.shape)).sum(axis=-2)

    def totals(self, values: Array, unit: Array, of_edges: bool = False) -> Array:
        """(indices, k) the sums of (k, rows) values over the rows that take each free shift."""
        count = self.num_edge_shifts if of_edges else self.num_shifts
        return _sums(values, self.index_of(unit, of_edges), count)


def _sums(values: Array, index: Array, count: int) -> Array:
    if namespace(values, index) is np:
        return summing(index, np.ones(len(index), values.dtype), count) @ values.T
    return jax.ops.segment_sum(values.T, index, count)

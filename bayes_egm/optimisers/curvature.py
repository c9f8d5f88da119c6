"""A cheap stand-in for the Fisher information, which sets the optimiser's steps."""

from dataclasses import dataclass

import jax
import numpy as np

from bayes_egm.model.edges import Array
from bayes_egm.model.rows import Rows
from bayes_egm.optimisers.coordinates import Coordinates

_MOST_ENTRIES = 500_000  # in the axes, which are read twice at every step
_MOST_CELLS = 2**24  # in the matrix of statistics


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Curvature:
    """H: the leading principal axes of the data's statistics, and one variance for the rest.

    Attributes:
        axes: (k, d) orthonormal rows.
        variances: (k,).
    """

    axes: Array
    variances: Array
    rest: Array

    @classmethod
    def from_data(
        cls, data: Rows, coordinates: Coordinates, rng: np.random.Generator
    ) -> "Curvature":
        size = data.space.size
        num_rows = min(data.num_rows, max(256, min(_MOST_CELLS // size, 50 * size + 2000)))
        codes, block = data.resample(num_rows, rng), max(1, 2**21 // size)
        rows = np.empty((num_rows, size), np.float32)
        for at in range(0, num_rows, block):
            rows[at : at + block] = coordinates.statistics(codes[:, at : at + block])
        rows -= rows.mean(axis=0, dtype=float)
        rows /= num_rows**0.5
        rank = min(size, num_rows, max(16, _MOST_ENTRIES // size))
        basis = rng.standard_normal((size, rank), np.float32)
        for _ in range(3):  # subspace iteration
            basis = np.linalg.qr((rows.T @ (rows @ basis)).astype(float))[0].astype(np.float32)
        basis = np.linalg.qr(basis.astype(float))[0]
        projected = rows @ basis
        variances, rotation = np.linalg.eigh(projected.T @ projected)
        rest = max(np.einsum("id,id->i", rows, rows).sum(dtype=float) - variances.sum(), 0) / max(
            size - rank, 1
        )
        # Few rows make some variances far too small, and the steps along them too long.
        floor = 0.005 + 0.5 * min(1, size / num_rows)
        rest = rest + floor if rank < size else 1.0
        return cls((basis @ rotation).T.copy(), variances.clip(0) + floor, np.float64(rest))

    def times(self, vector: Array) -> Array:
        """H v."""
        along = (self.variances - self.rest) * (self.axes @ vector)
        return self.rest * vector + along @ self.axes

    def solve(self, vector: Array, ridge: Array = 0.0) -> Array:
        """(H + ridge I)⁻¹ v."""
        rest = 1 / (self.rest + ridge)
        along = (1 / (self.variances + ridge) - rest) * (self.axes @ vector)
        return rest * vector + along @ self.axes

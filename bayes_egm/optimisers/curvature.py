"""A cheap stand-in for the Fisher information, which sets the optimiser's steps."""

from dataclasses import replace

import numpy as np

from bayes_egm.model import Array, Rows, deviations, principal_directions, pytree
from bayes_egm.optimisers.coordinates import Coordinates

_MOST_ENTRIES = 500_000  # in the axes, which are read twice at every step
_MOST_CELLS = 2**24  # in the matrix of statistics
_LEAST_SHARE = 0.02


@pytree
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
        rows = deviations(data.space, codes, rows)
        rows /= num_rows**0.5
        rank = min(size, num_rows, max(16, _MOST_ENTRIES // size))
        variances, axes = principal_directions(rows, rank, rng)
        total = np.einsum("id,id->i", rows, rows).sum(dtype=float)
        rest = max(total - variances.sum(dtype=float), 0) / max(size - rank, 1)
        # Few rows make some variances far too small, and the steps along them too long.
        floor = 0.005 + 0.5 * min(1, size / num_rows)
        rest = rest + floor if rank < size else 1.0
        axes = np.linalg.qr(axes.T.astype(float))[0].T.copy()  # orthonormal in double precision
        return cls(axes, variances.clip(0).astype(float) + floor, np.float64(rest))

    def thinned(self, share: float) -> "Curvature":
        """For moves among a share of the coordinates, which hold that share of each axis."""
        excess = (self.variances - self.rest).clip(0)
        return replace(self, variances=self.variances - (1 - max(share, _LEAST_SHARE)) * excess)

    def times(self, vector: Array) -> Array:
        """H v."""
        along = (self.variances - self.rest) * (self.axes @ vector)
        return self.rest * vector + along @ self.axes

    def solve(self, vector: Array, ridge: Array = 0.0) -> Array:
        """(H + ridge I)⁻¹ v."""
        rest = 1 / (self.rest + ridge)
        along = (1 / (self.variances + ridge) - rest) * (self.axes @ vector)
        return rest * vector + along @ self.axes

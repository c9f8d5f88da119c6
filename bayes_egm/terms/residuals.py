"""The data's scores less what the design explains of them, by least squares.

These quick figures size priors, choose parametrisations and raise doubts. No result rests on them
but the scale of a trait.
"""

from typing import NamedTuple

import numpy as np

from bayes_egm.data import Table
from bayes_egm.data.design import Design
from bayes_egm.model import GAP, StateSpace, summing

#: Rounds of taking out the means of crossed factors.
_ROUNDS, _OF_FACTORS = 4, ("subject", "random_effect")
#: With fewer spare rows than this, correlations stand in for partial ones.
_FEWEST_SPARE = 10


def scores_of(table: Table, space: StateSpace) -> np.ndarray:
    """(n, A) with NaN for a gap. A model first runs on a table that is not yet coded."""
    codes = space.node_codes(table.values, strict=False)
    return np.where(space.by_score(codes) == GAP, np.nan, space.scores_at(codes.clip(0))[:, 0]).T


def label_means(values: np.ndarray, index: np.ndarray, count: int | None = None) -> np.ndarray:
    """(labels, k) of (n, k) values with gaps. A label with none gets the mean of all."""
    adding = summing(index, np.ones(len(index)), count)
    totals, counts = adding @ np.nan_to_num(values), adding @ (1.0 - np.isnan(values))
    return np.where(counts > 0, totals / counts.clip(min=1), np.nanmean(values, axis=0))


class Residuals(NamedTuple):
    """(n, A) scores and what is left of them, with NaN for a gap, and the spare rows."""

    scores: np.ndarray
    values: np.ndarray
    degrees: float

    @classmethod
    def of(cls, table: Table, space: StateSpace) -> "Residuals":
        return cls.of_scores(scores_of(table, space), table.design)

    @classmethod
    def of_scores(cls, scores: np.ndarray, design: Design) -> "Residuals":
        gaps, indices = np.isnan(scores), [design.index(name) for name in design.factors]
        free = [regressor for regressor in design.regressors if regressor.role not in _OF_FACTORS]
        both = np.hstack([scores, design.matrix(free).T]) if free else scores
        both = np.nan_to_num(both - np.nanmean(both, axis=0))
        for index in indices * (_ROUNDS if indices[1:] else 1):
            both = both - label_means(both, index)[index]
        left, right = np.hsplit(both, scores.shape[1:])
        slopes, _, rank, _ = np.linalg.lstsq(right.T @ right, right.T @ left, 1e-9)
        spent = 1 + rank + sum(len(np.unique(index)) - 1 for index in indices)
        return cls(scores, np.where(gaps, np.nan, left - right @ slopes), len(scores) - spent)

    @property
    def covariance(self) -> np.ndarray:
        """(A, A), and positive definite: two rows' worth of the scores' own variance is added."""
        values, seen = np.nan_to_num(self.values), 1.0 - np.isnan(self.values)
        products = values.T @ values * len(values) / (seen.T @ seen).clip(min=1)
        sizes, axes = np.linalg.eigh(products)
        whole = np.diag(np.nanvar(self.scores, axis=0).clip(min=1e-6))
        return (axes * sizes.clip(0) @ axes.T + 2 * whole) / (max(self.degrees, 0) + 2)

    @property
    def partial(self) -> np.ndarray:
        """(n, A) what the other scores leave of each one, standardised. A gap counts as 0."""
        precision = np.linalg.inv(self.covariance)
        return np.nan_to_num(self.values) @ precision / precision.diagonal() ** 0.5

    @property
    def associations(self) -> np.ndarray:
        """(A, A) the z-score of each partial correlation."""
        spare, matrix = self.degrees - self.scores.shape[1], self.covariance
        if spare >= _FEWEST_SPARE:
            matrix = -np.linalg.inv(matrix)
        spreads, seen = abs(matrix.diagonal()) ** 0.5, 1.0 - np.isnan(self.values)
        rows = (
            (spare if spare >= _FEWEST_SPARE else max(self.degrees, 1))
            * (seen.T @ seen)
            / len(seen)
        )
        correlations = matrix / np.outer(spreads, spreads) * (1 - np.eye(len(matrix)))
        return np.arctanh(correlations) * rows**0.5

    def units(self, space: StateSpace) -> np.ndarray:
        """(A,) ``node_units``, for the spread that is left."""
        return 0.5 / np.sqrt(self.covariance.diagonal()).clip(min=0.1 if space.kinds else 0.5)

"""Score tests for a term that a model lacks, from each node's regression on the others.

Those regressions are the model's own conditionals, so they take a moment to fit and need no z. A
missing term makes false edges in proportion to its square, and shows here in proportion to itself.
A strict test therefore finds whatever could matter.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from bayes_egm.data import Table
from bayes_egm.data.nodes.continuous import positions
from bayes_egm.model import GAP, StateSpace, spaced
from bayes_egm.terms.residuals import scores_of

#: With fewer rows, no test is made.
FEWEST_ROWS = 30
_MOST_ROWS, _MOST_NEIGHBOURS, _ROWS_PER_NEIGHBOUR, _MOST_LEVELS = 20_000, 20, 10, 500
#: On each standardised slope, which keeps it finite.
_RIDGE, _MOST_STEPS = 0.05, 40

#: (n, k) columns, each of which multiplies one of a node's features.
_Blocks = list[tuple[np.ndarray, int]]


class Test(NamedTuple):
    """A chi-squared statistic and its degrees of freedom."""

    statistic: float
    degrees: float

    @property
    def chance(self) -> float:
        return float(chdtrc(self.degrees, self.statistic)) if self.degrees else 1.0


class Conditional:
    """One node given some controls. Its *features* are its statistics, and after them its scores.

    Attributes:
        residuals: (features, n) each less its expectation.
        covariance: (features, features, n).
    """

    def __init__(
        self, space: StateSpace, node: int, codes: np.ndarray, controls: np.ndarray
    ) -> None:
        self.rows = codes != GAP
        codes, controls = codes[self.rows], controls[self.rows]
        inside, scores = space.possible[node], space.slots[node][space.slots[node] >= 0]
        statistics = space.node_statistics[node][:, space.free_nodes[node]]
        table = np.hstack([statistics, *space.scores[scores, :, :1]])
        self.statistics = range(statistics.shape[1])
        self.scores = range(statistics.shape[1], table.shape[1])
        self._blocks = [(np.ones((len(codes), 1)), at) for at in self.statistics]
        self._blocks += [(controls, at) for at in self.scores]
        if space.continuous[node]:
            self._fit_normal(positions(codes), controls)
        else:
            self._fit(table[inside], space.log_base[node, inside], table[codes])
        self._inverse = np.linalg.inv(self._information())
        self.spare = max(len(codes) - len(self._inverse), 1)

    def _fit_normal(self, z: np.ndarray, controls: np.ndarray) -> None:
        basis = np.column_stack([np.ones(len(z)), controls])
        mean = basis @ np.linalg.lstsq(basis.T @ basis, basis.T @ z)[0]
        variance, slopes = (
            np.mean((z - mean) ** 2) + 1e-12,
            np.array([1 + 0 * z, 2 * mean, 1 + 0 * z]),
        )
        self.residuals = np.array([z - mean, z**2 - mean**2 - variance, z - mean])
        self.covariance = variance * slopes[:, None] * slopes
        self.covariance[1, 1] += 2 * variance**2

    def _fit(self, table: np.ndarray, log_base: np.ndarray, observed: np.ndarray) -> None:
        """Newton's method, whose step is halved until it gains."""
        ends = np.cumsum([columns.shape[1] for columns, _ in self._blocks])

        def at(point: np.ndarray) -> tuple[float, np.ndarray]:
            parts = zip(self._blocks, np.split(point, ends[:-1]), strict=True)
            natural = np.column_stack([columns @ own for (columns, _), own in parts])
            logits = table @ natural.T + log_base[:, None]
            masses = np.exp(logits - (tops := logits.max(axis=0)))
            log_totals = tops + np.log(totals := masses.sum(axis=0))
            height = (natural * observed).sum() - log_totals.sum() - _RIDGE * point @ point / 2
            return height, (masses / totals).T

        point, products = np.zeros(ends[-1]), table[:, :, None] * table[:, None]
        height, masses = at(point)
        for _ in range(_MOST_STEPS):
            means = (masses @ table).T
            self.residuals = observed.T - means
            self.covariance = np.tensordot(products, masses, (0, 1)) - means[:, None] * means
            slope = self._slope(self._blocks) - _RIDGE * point
            step = np.linalg.solve(self._information(), slope)
            if slope @ step < 0.01:
                return
            while not (found := at(point + step))[0] >= height - 1e-6:
                step /= 2
            point, (height, masses) = point + step, found

    def _slope(self, blocks: _Blocks) -> np.ndarray:
        return np.concatenate([self.residuals[feature] @ columns for columns, feature in blocks])

    def _cross(self, left: _Blocks, right: _Blocks) -> np.ndarray:
        parts = [[(x.T * self.covariance[f, g]) @ y for y, g in right] for x, f in left]
        return np.concatenate([np.concatenate(row, axis=1) for row in parts])

    def _information(self) -> np.ndarray:
        own = self._cross(self._blocks, self._blocks)
        return own + _RIDGE * np.eye(len(own))

    @cached_property
    def _last_step(self) -> np.ndarray:
        return self._inverse @ self._slope(self._blocks)

    @cached_property
    def dispersion(self) -> float:
        """The variance of its scores about their expectations, over the model's."""
        own = list(self.scores)
        ratio = (self.residuals[own] ** 2).sum() / (self.covariance[own, own].sum() + 1e-12)
        return ratio * self.rows.sum() / self.spare

    def scores_test(self, columns: np.ndarray) -> np.ndarray:
        """(k, scores) uncorrelated z-scores, as near as can be to each column's own."""
        slope, variance, least = self._beyond(columns, self.scores)
        sizes, axes = np.linalg.eigh(variance)
        z = axes * np.where(sizes > least, sizes, np.inf) ** -0.5 @ (slope @ axes)
        return (z * (variance.diagonal() > least)).reshape(len(self.scores), -1).T

    def shape_test(self, columns: np.ndarray) -> Test:
        slope, variance, least = self._beyond(columns, self.statistics)
        sizes, axes = np.linalg.eigh(variance)
        kept = sizes > least
        return Test(((slope @ axes[:, kept]) ** 2 / sizes[kept]).sum(), kept.sum())

    def _beyond(self, columns: np.ndarray, features: range) -> tuple[np.ndarray, np.ndarray, float]:
        """The slope in further terms, its covariance, and the least variance that is not nil."""
        blocks = [(columns[self.rows], feature) for feature in features]
        own, cross = self._cross(blocks, blocks), self._cross(blocks, self._blocks)
        slope = self._slope(blocks) - cross @ self._last_step
        least = max(1e-4 * own.diagonal().max(), 4 * _RIDGE)
        return slope / max(self.dispersion, 1) ** 0.5, own - cross @ self._inverse @ cross.T, least


class Nodewise:
    """Each node given the design, and those of the others with which it has most to do.

    Attributes:
        table: the rows that are used, which are spread over a long table.
        whole: whether every factor of the design is allowed for.
    """

    def __init__(self, table: Table, space: StateSpace) -> None:
        self.table = table = table.select_rows(spaced(table.num_rows, _MOST_ROWS))
        design, scores = table.design, scores_of(table, space)
        scores = np.nan_to_num((scores - np.nanmean(scores, 0)) / np.nanstd(scores, 0).clip(1e-9))
        factors = [n for n in design.random_effects if len(design.levels[n]) <= _MOST_LEVELS]
        given = [design.matrix().T] if design.regressors else []
        given += [indicators(design.index(name)) for name in factors]
        if table.groups is not None:
            given.append(indicators(np.unique(table.groups, return_inverse=True)[1]))
        self.whole, self.nodes = len(factors) == len(design.random_effects), []
        count, closeness = (
            min(_MOST_NEIGHBOURS, len(scores) // _ROWS_PER_NEIGHBOUR),
            abs(scores.T @ scores),
        )
        for node, codes in enumerate(space.node_codes(table.values, table.names)):
            nearest = np.argsort(-closeness[space.owners == node].max(axis=0), kind="stable")
            controls = np.hstack(
                [scores[:, nearest[space.owners[nearest] != node][:count]], *given]
            )
            if (codes != GAP).sum() >= FEWEST_ROWS:
                self.nodes.append(Conditional(space, node, codes, controls))

    @cached_property
    def _whitening(self) -> np.ndarray:
        """Of the nodes' residuals. What all nodes share is mostly hidden by the other nodes, and
        shows only against the small variance that its own direction then has."""
        columns = []
        for node in self.nodes:
            columns += [np.zeros((len(node.scores), len(node.rows)))]
            columns[-1][:, node.rows] = node.residuals[list(node.scores)]
        residuals = np.vstack(columns)
        residuals /= np.linalg.norm(residuals, axis=1, keepdims=True).clip(min=1e-12)
        sizes, axes = np.linalg.eigh(residuals @ residuals.T)
        share = min(1, 0.02 + 2 * len(sizes) / residuals.shape[1])  # few rows give a noisy matrix
        return axes * (share + (1 - share) * sizes) ** -0.5 @ axes.T

    def test(self, columns: np.ndarray, largest: float = np.inf) -> Test:
        """Of (n, k) columns that share no rows, on every node's scores.

        No squared z-score counts for more than ``largest``.
        """
        if not self.nodes:
            return Test(0.0, 0.0)
        z = np.hstack([node.scores_test(columns) for node in self.nodes])
        squares = (z @ self._whitening) ** 2
        return Test(squares.clip(max=largest).sum(), float(np.count_nonzero(z)))

    def shape_test(self, columns: np.ndarray) -> Test:
        """Of (n, k) columns on all of every node's statistics."""
        return Test(*np.sum([(0.0, 0.0), *(x.shape_test(columns) for x in self.nodes)], axis=0))


def indicators(index: np.ndarray) -> np.ndarray:
    return 1.0 * (index[:, None] == np.arange(index.max() + 1))

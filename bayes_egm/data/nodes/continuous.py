"""Measurements, which are normal given the other nodes.

A value in standard deviations, z, is held as a code on a very fine grid. Whatever a model says of
such a node is a parabola in z, so its tables hold the heights at three ``POINTS``. A column that is
not normal as it stands goes through a ``Transform`` first.
"""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from bayes_egm.data.nodes.base import MANY_CELLS, NodeType, Support
from bayes_egm.data.phrases import listed, number_text, quoted
from bayes_egm.data.table import Table, name_row
from bayes_egm.errors import InputError

#: Gauss and Hermite's points, at which the masses of a standard normal are 1/6, 2/3 and 1/6.
POINTS = 3**0.5 * np.array([-1.0, 0.0, 1.0])
#: The largest |z| that a code can hold.
_FARTHEST = 1000
_STEP, _ZERO = 2.0**-20, 2**30
#: The share of a continuous column's variance that the others must leave unexplained, and the
#: share below which the user is told. The first allows for a sum that was rounded.
_LEAST_OWN_VARIANCE, _LITTLE_OWN_VARIANCE = 1e-4, 0.1
_SPARE_ROWS = 5
#: Among cells with more skewness or kurtosis than this, one far beyond the rest is no surprise.
_LONG_TAIL, _HEAVY_TAILS = 1.5, 3.0

#: Rising values, and the rising heights to which they map, with straight lines between; or ().
Transform: TypeAlias = tuple[tuple[float, ...], ...]


def positions(codes: Any, dtype: Any = np.float64) -> Any:
    """z, as an array of the codes' own library."""
    return (codes.astype(np.int32) - _ZERO).astype(dtype) * _STEP


def codes_of(z: Any) -> Any:
    return (z.clip(-_FARTHEST, _FARTHEST) / _STEP).round().astype(np.int32) + _ZERO


def _spread(values: np.ndarray) -> float:
    return (values[2] - values[0]) / np.ptp(POINTS)


@dataclass(frozen=True)
class Continuous(NodeType):
    """The statistics are z and z², on top of a standard normal."""

    transform: Transform = ()
    name, continuous = "continuous", True

    def measure(self, column: np.ndarray) -> np.ndarray:
        return np.interp(column, self.transform[0], self.transform[1]) if self.transform else column

    def untransformed(self, heights: Any) -> Any:
        if not self.transform:
            return heights
        return heights.__array_namespace__().interp(heights, *np.array(self.transform[::-1]))

    def title(self, name: str) -> str:
        return f"transformed {name}" if self.transform else name

    def tabulate(self, column: np.ndarray, weights: np.ndarray) -> Support:
        column = self.measure(column)
        mean, z = np.average(column, weights=weights), POINTS
        values = mean + z * np.average((column - mean) ** 2, weights=weights) ** 0.5
        return Support(values, np.column_stack([z, z**2]), values[:, None], -(z**2) / 2)

    def check(self, table: Table) -> list[str]:
        names = [name for name, kind in table.kinds.items() if kind == self.name]
        for name in names:
            _refuse_outlier(table, name)
        return _check_collinear(table, names)

    def shares(self, values: np.ndarray, column: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.array([1, 4, 1]) / 6

    def encode(self, values: np.ndarray, column: np.ndarray) -> tuple[np.ndarray, np.ndarray, str]:
        z = np.nan_to_num((self.measure(column.astype(float)) - values[1]) / _spread(values))
        allowed = f"values within {_FARTHEST:,} standard deviations of the data's"
        return codes_of(z), np.abs(z) > _FARTHEST, allowed

    def log_within(self, values: np.ndarray, column: np.ndarray) -> np.ndarray | float:
        knots, heights = self.transform or ((0, 1), (0, 1))
        slopes = np.diff(heights) / np.diff(knots)
        return np.log(slopes[np.searchsorted(knots[1:-1], column)] / _spread(values))


def _refuse_outlier(table: Table, name: str) -> None:
    """Refuse a measurement that one cell decides."""
    column = pd.Series(table.values[:, table.names.index(name)])
    squares, count = (column - column.mean()) ** 2, column.count()
    if count < MANY_CELLS:
        return
    far = int(squares.idxmax())
    rest = column.drop(far)
    has_tail = rest.skew() * np.sign(column[far] - rest.mean()) > _LONG_TAIL
    if (has_tail or rest.kurt() > _HEAVY_TAILS) and not table.design.assumes("normal"):
        return
    if squares[far] > squares.sum() / 2 and column[far] not in table.real_values:
        raise InputError(
            f"Column {quoted(name)} has {number_text(column[far])} in {name_row(table.rows, far)}, "
            f"which holds {squares[far] / squares.sum():.0%} of its variance and would decide all "
            "its edges. Correct it if it is a slip. To keep it, pass "
            f"--real-values={number_text(column[far])}."
        )


def _check_collinear(table: Table, continuous: list[str]) -> list[str]:
    """Refuse a continuous column that the others determine, and tell of one that they nearly do."""
    frame = pd.DataFrame(table.values, columns=table.names)
    terms = [
        frame[[name]] if table.kinds[name] != "nominal" else _indicators(frame[name])
        for name in frame
    ]
    design = table.design
    terms += [pd.DataFrame({r.column: design.raw(r.column, r.level)}) for r in design.regressors]
    # With gaps or few rows, only smaller sets of columns have enough complete rows to tell.
    squares = frame[continuous].corr(min_periods=_SPARE_ROWS).fillna(0).to_numpy() ** 2
    closest = np.unravel_index(np.triu(squares, 1).argmax(), squares.shape)
    pair = frame[list(dict.fromkeys(continuous[at] for at in closest))]
    for part in (pair, frame[continuous]):
        _determined(part.dropna(), continuous)
    return _determined(pd.concat(terms, axis=1).dropna(), continuous)


def _indicators(column: pd.Series) -> pd.DataFrame:
    table = pd.get_dummies(column, drop_first=True, dtype=float).mask(column.isna())
    return table.set_axis([column.name] * table.shape[1], axis=1)


def _determined(rows: pd.DataFrame, continuous: list[str]) -> list[str]:
    spare = len(rows) - rows.shape[1]
    rows = rows.loc[:, (rows.max() > rows.min()).to_numpy()]
    if spare < _SPARE_ROWS or rows.shape[1] < 2 or not rows.columns.isin(continuous).any():
        return []
    precision = np.linalg.inv(np.corrcoef(rows.to_numpy().T) + 1e-10 * np.eye(rows.shape[1]))
    own = np.where(rows.columns.isin(continuous), len(rows) / spare / precision.diagonal(), 1)
    worst = int(own.argmin())
    slopes = np.abs(precision[worst]) / precision[worst, worst]
    name, others = rows.columns[worst], rows.columns[slopes > 0.02 * slopes.max()].unique()
    partners = listed([quoted(other) for other in others if other != name])
    if own[worst] < _LEAST_OWN_VARIANCE:
        raise InputError(
            f"The continuous column {quoted(name)} is collinear with {partners}: it has no "
            "variance of its own, so its edges would be infinite. Leave one of these columns out "
            "with --exclude."
        )
    return [
        f"The column {quoted(name)} is nearly determined by {partners} "
        f"(R² = {1 - own[worst]:.3f}). "
        "Such edges are far larger than the rest, and a prior shrinks them. If one column was "
        "worked out from the others, leave it out with --exclude."
    ] * bool(own[worst] < _LITTLE_OWN_VARIANCE and spare > rows.shape[1])

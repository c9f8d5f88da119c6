"""Counts of any size as a few dozen states: bins of equal width in log(1 + x).

A bin is known by its lowest count, its *start*. A count is uniform within its bin. The last bin
has no end, and falls off as a power: by at least a factor of e for each further bin's width.
"""

import numpy as np

from bayes_egm.data.nodes.base import NodeType, Support, shares_of
from bayes_egm.data.nodes.recoding import (
    refuse_any,
    refuse_other_types,
)
from bayes_egm.data.table import Table

#: In standard deviations of log(1 + x): a bin's width, and how far the bins go past the data.
_WIDTH, _MARGIN = 0.25, 1.0
#: Only a column with a few far outliers would need more, and gets wider bins.
_MOST_BINS = 48
#: The tail's least exponent. A small count's bin is wide only by rounding, and so says little.
_HEAVIEST_TAIL = 8.0
_TAIL_POINTS = 10_000
#: Beyond this, a float holds no whole number exactly.
_LARGEST_COUNT = 10**15


class Count(NodeType):
    """The statistics are 1{x > 0}, t and t², where the score t is log(1 + x), standardised."""

    name, binned, logged = "count", True, True

    def prepare(self, table: Table) -> Table:
        return as_counts(table, _LARGEST_COUNT)

    def tabulate(self, column: np.ndarray, weights: np.ndarray) -> Support:
        """A statistic is left out where the data have too few distinct counts to bound its term."""
        starts, logs, log_base = count_bins(column)
        shares = shares_of(starts, column, weights)
        t = (logs - shares @ logs) / (shares @ (logs - shares @ logs) ** 2) ** 0.5
        num_positive, has_zeros = np.count_nonzero(shares[starts > 0]), bool((column == 0).any())
        statistics = [(starts > 0) * (has_zeros and num_positive > 1), t, t**2 * (num_positive > 2)]
        return Support(starts, np.column_stack(statistics), t[:, None], log_base)

    def encode(self, values: np.ndarray, column: np.ndarray) -> tuple[np.ndarray, np.ndarray, str]:
        wrong = (column < 0) | (np.floor(column) < column)
        return np.searchsorted(values, column, "right") - 1, wrong, "counts"

    def log_within(self, values: np.ndarray, column: np.ndarray) -> np.ndarray:
        codes, exponent = np.searchsorted(values, column, "right") - 1, _exponent(values)
        at_least = exponent * (np.log1p(values[-1]) - np.log1p(column))
        tail = at_least + np.log(-np.expm1(-exponent * np.log1p(1 / (1 + column))))
        return np.where(column >= values[-1], tail, -np.log(np.diff(values, append=np.inf))[codes])

    def within(self, values: np.ndarray, codes: np.ndarray, shares: np.ndarray) -> np.ndarray:
        tail = (1 + values[-1]) * (1 - shares) ** (-1 / _exponent(values)) - 1
        inside = values[codes] + shares * np.diff(values, append=values[-1])[codes]
        return np.floor(np.where(codes == len(values) - 1, np.maximum(tail, values[-1]), inside))

    def summaries(self, values: np.ndarray) -> np.ndarray:
        widths, tail = np.diff(values), np.arange(0.5, _TAIL_POINTS) / _TAIL_POINTS
        beyond = self.within(values, np.full(len(tail), len(widths)), tail)
        inside = [values[:-1] + (widths - 1) / 2, (widths**2 - 1) / 12, values[1:] - 1]
        return np.column_stack([inside, [beyond.mean(), beyond.var(), np.inf]])

    def measure(self, column: np.ndarray) -> np.ndarray:
        return np.log1p(column)

    def title(self, name: str) -> str:
        return f"log(1 + {name})"


def as_counts(table: Table, largest: int = 100) -> Table:
    """The table, once it is known to hold whole numbers from 0 to `largest`."""
    refuse_other_types(table, "a count", "count")
    values = table.values
    refuse_any(
        table,
        values < 0,
        "a count cannot be negative. If it marks a missing value, name it with --missing-codes; "
        "if the data were centred or scaled, use the raw counts.",
    )
    refuse_any(
        table,
        np.floor(values) < values,
        "a count is a whole number. Give the raw counts to the model counts, with any library size "
        "in --exposure. Measurements need the model mixed.",
    )
    refuse_any(
        table,
        values > largest,
        f"this family takes counts up to {largest:,}. The model counts takes larger ones as they "
        "are. If it marks a missing value, name it with --missing-codes.",
    )
    return table


def count_bins(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The bins' starts, log(1 + x) at their middles, and their log base measure.

    The base measure makes log(1 + x) flat. Far below the data, one bin holds all smaller counts.
    """
    logs = np.log1p(counts)
    low, high = max(logs.min() - _MARGIN * logs.std(), 0), logs.max() + _MARGIN * logs.std()
    growth = np.expm1(max(_WIDTH * logs.std(), (high - low) / (_MOST_BINS - 2)))
    starts = [np.floor(np.expm1(low))]
    while len(starts) < 3 or starts[-2] <= counts.max() or starts[-1] <= np.expm1(high):
        starts.append(starts[-1] + (np.ceil((1 + starts[-1]) * growth) if starts[-1] else 1))
    widths = np.diff(starts)
    middles = np.log1p(starts[:-1] + (widths - 1) / 2)
    return np.array([0, *starts[1:-1]]), middles, np.log(widths) - middles


def _exponent(starts: np.ndarray) -> float:
    return max(_HEAVIEST_TAIL, 1 / np.diff(np.log1p(starts[-2:]))[0])

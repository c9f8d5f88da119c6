"""Measurements that pile up at a few values, as a slider's do at its ends and its middle.

Each pile is a bin of its own, one recorded step wide. The other values fall into bins of about
equal width in their normal scores, and are uniform within them. A bin is known by its *start*.
"""

import numpy as np
from scipy.special import ndtr, ndtri
from scipy.stats import norm, poisson

from bayes_egm.data.nodes.base import WIDEST_RATING, NodeType, Support, shares_of

#: Bins between the piles: at most this many, with this many rows each on average.
_MOST_BINS, _ROWS_PER_BIN = 16, 15
#: A pile holds this share of the rows, and this many times what the values near it have.
_LEAST_SHARE, _LEAST_RATIO = 0.03, 2.5
_CHANCE, _NEIGHBOURS, _MOST_PILES = 1e-5, 3, 3


def piles(column: np.ndarray) -> np.ndarray:
    """The values at which a column without gaps piles up, the largest pile first."""
    values, counts = np.unique(column, return_counts=True)
    if len(values) <= 1 + WIDEST_RATING:
        return values[:0]
    near = np.insert(np.ones(2 * _NEIGHBOURS), _NEIGHBOURS, 0)
    usual = np.convolve(counts, near, "same") / np.convolve(np.ones(len(counts)), near, "same")
    stands_out = counts > np.maximum(_LEAST_SHARE * len(column), _LEAST_RATIO * usual)
    found = np.flatnonzero(stands_out & (poisson.sf(counts - 1, usual) < _CHANCE))
    return values[found[np.argsort(-counts[found], kind="stable")][:_MOST_PILES]]


def _widths(starts: np.ndarray) -> np.ndarray:
    """The greatest value has the last bin to itself, and that is one step wide."""
    gaps = np.diff(starts)
    return np.append(gaps, gaps.min())


class Piled(NodeType):
    """The statistics are t, t² and an indicator of each pile, where t is the normal score."""

    name, binned = "piled", True

    def tabulate(self, column: np.ndarray, weights: np.ndarray) -> Support:
        heaps, values = piles(column), np.unique(column)
        count = int(np.clip(len(column) // _ROWS_PER_BIN, 4, _MOST_BINS))
        reach, rest = ndtri(1 - 0.25 / count), column[~np.isin(column, heaps)]
        cuts = np.quantile(rest, ndtr(np.linspace(-reach, reach, count - 1)), method="lower")
        after = values[(np.searchsorted(values, heaps) + 1).clip(max=len(values) - 1)]
        starts = np.unique(np.concatenate([values[[0, -1]], cuts, heaps, after]))
        # What lies between a pile and the next value seen belongs to that value's bin.
        step, follows = np.diff(values).min(), np.isin(starts, after) & ~np.isin(starts, heaps)
        follows[-1] = False
        starts[follows] = np.minimum(starts[follows], np.roll(starts, 1)[follows] + step)
        shares = shares_of(starts, column, weights).clip(min=1e-12)
        heights = norm.pdf(ndtri(np.append(0, shares.cumsum() / shares.sum()).clip(0, 1)))
        t = -np.diff(heights) / shares
        statistics = np.column_stack([t, t**2, starts[:, None] == heaps])
        scores = column.mean() + column.std() * t / (shares @ t**2) ** 0.5
        return Support(starts, statistics, scores[:, None], np.log(shares))

    def encode(self, values: np.ndarray, column: np.ndarray) -> tuple[np.ndarray, np.ndarray, str]:
        """A value beyond those of the data goes with the nearest."""
        codes = (np.searchsorted(values, column, "right") - 1).clip(0)
        return codes, np.isinf(column), "finite values"

    def log_within(self, values: np.ndarray, column: np.ndarray) -> np.ndarray:
        return -np.log(_widths(values))[self.encode(values, column)[0]]

    def within(self, values: np.ndarray, codes: np.ndarray, shares: np.ndarray) -> np.ndarray:
        widths = _widths(values)
        return values[codes] + np.floor(shares * (widths / widths[-1]).round()[codes]) * widths[-1]

    def summaries(self, values: np.ndarray) -> np.ndarray:
        widths = _widths(values)
        spans = widths - widths[-1]
        return np.array([values + spans / 2, spans * (widths + widths[-1]) / 12, values + spans])

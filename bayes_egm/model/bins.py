"""Counts of any size as a few dozen states: bins of equal width in log(1 + x).

A bin is known by its lowest count, its *start*. A count is uniform within its bin. The last bin
has no end, and falls off as a power: by at least a factor of e for each further bin's width.
"""

import numpy as np

#: In standard deviations of log(1 + x): a bin's width, and how far the bins go past the data.
_WIDTH, _MARGIN = 0.25, 1.0
#: Only a column with a few far outliers would need more, and gets wider bins.
_MOST_BINS = 48
#: The tail's least exponent. A small count's bin is wide only by rounding, and so says little.
_HEAVIEST_TAIL = 8.0
_TAIL_POINTS = 10_000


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


def log_shares(starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """log P(count | its bin)."""
    found, exponent = np.searchsorted(starts, counts, "right") - 1, _exponent(starts)
    at_least = exponent * (np.log1p(starts[-1]) - np.log1p(counts))
    tail = at_least + np.log(-np.expm1(-exponent * np.log1p(1 / (1 + counts))))
    return np.where(counts >= starts[-1], tail, -np.log(np.diff(starts, append=np.inf))[found])


def quantiles(starts: np.ndarray, codes: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The count that lies a share of the way through each code's bin."""
    tail = (1 + starts[-1]) * (1 - shares) ** (-1 / _exponent(starts)) - 1
    inside = starts[codes] + shares * np.diff(starts, append=starts[-1])[codes]
    return np.floor(np.where(codes == len(starts) - 1, np.maximum(tail, starts[-1]), inside))


def summaries(starts: np.ndarray) -> np.ndarray:
    """(3, K) the mean, the variance and the highest of each bin's counts."""
    widths, tail = np.diff(starts), np.arange(0.5, _TAIL_POINTS) / _TAIL_POINTS
    beyond = quantiles(starts, np.full(len(tail), len(widths)), tail)
    ends = [beyond.mean()], [beyond.var()], [np.inf]
    return np.hstack([[starts[:-1] + (widths - 1) / 2, (widths**2 - 1) / 12, starts[1:] - 1], ends])

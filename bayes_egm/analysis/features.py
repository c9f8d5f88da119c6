"""The numbers by which rows of any type are compared with their replicates."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayes_egm.data.coding import Labels, answers
from bayes_egm.fitted import Graph

_TINY = 1e-12
#: In standard deviations: totals of mixed columns are rounded to this.
_TOTAL_STEP = 0.5
_NUM_BINS = 20


@dataclass(frozen=True, eq=False)
class Features:
    """A column's own values, but log(1 + x) for a count and an indicator for each nominal level."""

    graph: Graph
    coding: dict[str, Labels]

    @cached_property
    def _entries(self) -> list[tuple[int, float, str]]:
        """Each feature's node, its level or NaN, and its name."""
        space, entries = self.graph.space, []
        for node in np.flatnonzero(self.graph.visible).tolist():
            name = self.graph.names[node]
            if space.ordered[node]:
                entries.append((node, np.nan, space.types[node].title(name)))
            else:
                levels = space.values[node, space.possible[node]]
                labels = answers(levels, self.coding.get(name, {}))
                entries += [(node, x, f"{name}={y}") for x, y in zip(levels, labels, strict=True)]
        return entries

    @cached_property
    def nodes(self) -> np.ndarray:
        return np.array([entry[0] for entry in self._entries])

    @cached_property
    def names(self) -> np.ndarray:
        return np.array([entry[2] for entry in self._entries], object)

    def of(self, values: np.ndarray) -> np.ndarray:
        """(rows, features) from (rows, p), with NaN for a gap."""
        own, levels = (
            self.graph.space.measures(values)[:, self.nodes],
            [e[1] for e in self._entries],
        )
        return np.where(np.isnan(levels) | np.isnan(own), own, own == levels)

    @cached_property
    def _data_moments(self) -> tuple[np.ndarray, np.ndarray]:
        data = self.of(self.graph.values)
        return np.nanmean(data, axis=0), np.nanstd(data, axis=0).clip(_TINY)

    def totals(self, rows: np.ndarray) -> np.ndarray:
        """(rows,) the sum score. Mixed columns enter in the data's standard deviations."""
        if not self.graph.space.kinds:
            return np.nansum(rows, axis=1)
        standard = (rows - self._data_moments[0]) / self._data_moments[1]
        totals = np.nansum(standard[:, self.graph.space.ordered[self.nodes]], axis=1)
        return np.round(totals / _TOTAL_STEP) * _TOTAL_STEP

    def shapes(self, rows: np.ndarray, weights: np.ndarray) -> dict[str, float]:
        """The sd and skewness of each count and measurement, and each count's share of zeros."""
        found, counted = {}, self.graph.space.counts[self.nodes]
        for at in np.flatnonzero(self.graph.space.measured[self.nodes]):
            seen, name = ~np.isnan(rows[:, at]), self.names[at]
            column, shares = rows[seen, at], weights[seen] / weights[seen].sum()
            centred = column - shares @ column
            found[f"sd of {name}"] = spread = (shares @ centred**2) ** 0.5
            found[f"skewness of {name}"] = shares @ (centred / (spread or np.inf)) ** 3
            if counted[at]:
                found[f"zeros of {self.graph.names[self.nodes[at]]}"] = shares @ (column == 0)
        return found


def shape_statistics(sets: np.ndarray, name: str, discrete: bool) -> dict[str, np.ndarray]:
    """Of one column of a user's density, in (data sets, rows). Two values leave it no shape."""
    if discrete and np.ptp(sets) < 2:
        return {}
    centred = sets - sets.mean(axis=1, keepdims=True)
    spread = centred.std(axis=1)
    standard = centred / np.where(spread > 0, spread, np.inf)[:, None]
    found = {
        "sd": spread,
        "skewness": (standard**3).mean(axis=1),
        "kurtosis": (standard**4).mean(axis=1),
        "least": sets.min(axis=1),
        "greatest": sets.max(axis=1),
    }
    if not discrete:
        quartiles = np.quantile(sets, [0.25, 0.5, 0.75], axis=1)
        found |= dict(zip(("lower quartile", "median", "upper quartile"), quartiles, strict=True))
    elif (sets == 0).any():
        found["zeros"] = (sets == 0).mean(axis=1)
    return {f"{statistic} of {name}": values for statistic, values in found.items()}


def binned(values: np.ndarray, whole: bool) -> np.ndarray:
    """Each of (data sets, rows) values as the lower end of its bin.

    The bins are equal, but the outer two are open. They span the bulk of every set.
    """
    ends = np.quantile(values, [0.05, 0.95], axis=1, method="nearest")
    ends = np.append(ends, np.quantile(values, [0.002, 0.998], method="nearest"))
    low, high = ends.min(), ends.max()
    low = values.min() if whole and low - values.min() < (high - low) / 4 else low
    width = float(f"{(high - low) / _NUM_BINS or 1:.1g}")
    width = max(1, np.ceil((high - low) / (2 * _NUM_BINS))) if whole else width
    return np.floor(values.clip(low, high) / width) * width

"""Between the values of nodes, as a table holds them, and the codes that algorithms work on."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bayes_egm.data.phrases import number_text, quoted
from bayes_egm.errors import InputError
from bayes_egm.model import bins, gaussian
from bayes_egm.model.arrays import Array
from bayes_egm.model.tables import GAP, NodeTables


@dataclass(frozen=True, eq=False)
class Codebook(NodeTables):
    """A discrete value has a code of its own. A count shares its bin's."""

    def _support(self, node: int) -> np.ndarray:
        return self.values[node][~np.isnan(self.values[node])]

    def _centre_and_spread(self, node: int) -> tuple[float, float]:
        centre, spread, _ = gaussian.parabola(self.values[[node]])
        return centre[0], spread[0]

    def node_codes(self, values: np.ndarray, names: tuple[str, ...] | None = None) -> np.ndarray:
        """(p, n) codes of an n × p array of values, with GAP for NaN and for any further node."""
        codes: np.ndarray = np.full((self.num_nodes, len(values)), GAP, self.code_type)
        binned = self.of_kind("count")
        for node, column in enumerate(np.asarray(values).T):
            support, gaps = self._support(node), np.isnan(column)
            if self.continuous[node]:
                centre, spread = self._centre_and_spread(node)
                z = np.nan_to_num((column.astype(float) - centre) / spread)
                found, wrong = gaussian.codes_of(z), np.abs(z) > gaussian.FARTHEST
                allowed = f"values within {gaussian.FARTHEST:,} standard deviations of the data's"
            elif binned[node]:
                found = np.searchsorted(support, column, "right") - 1
                wrong, allowed = (column < 0) | (np.floor(column) < column), "counts"
            else:
                found = np.searchsorted(support, column).clip(max=len(support) - 1)
                wrong, shown = support[found] != column, [f"{value:g}" for value in support]
                allowed = ", ".join(shown if len(shown) < 9 else [*shown[:3], "…", shown[-1]])
            if (wrong := wrong & ~gaps).any():
                raise InputError(
                    f"Column {quoted(names[node]) if names else node + 1} has the value "
                    f"{number_text(column[wrong][0])} in data row {wrong.argmax() + 1}, but the "
                    f"{self.name} family allows only {allowed}. Recode the column, or choose "
                    "another family."
                )
            codes[node] = np.where(gaps, GAP, found)
        return codes

    def holding(self, node: int, value: float, names: tuple[str, ...]) -> Self:
        """These tables with one possible value for a node."""
        row = np.where(np.arange(self.num_nodes) == node, value, np.nan)
        codes, log_base = self.node_codes(row[None], names).clip(0), self.log_base.copy()
        if not self.of_kind("count", "continuous")[node]:
            log_base[node] = np.where(np.arange(self.num_codes) == codes[node], 0, -np.inf)
            return replace(self, log_base=log_base)
        # The node becomes a discrete one, whose first code stands for the value.
        values, statistics, scores = (
            x.copy() for x in (self.values, self.node_statistics, self.scores)
        )
        log_base[node], log_base[node, 0], values[node] = -np.inf, 0, value
        statistics[node] = self.look_up(self.node_statistics, codes)[node, :, 0]
        scores[self.slots[node, 0]] = self.scores_at(codes)[self.slots[node, 0], :, 0]
        kinds = (*self.kinds[:node], "ordinal", *self.kinds[node + 1 :])
        return replace(
            self,
            values=values,
            node_statistics=statistics,
            scores=scores,
            log_base=log_base,
            kinds=kinds,
        )

    def decode(self, codes: Array, shares: np.ndarray | None = None) -> Array:
        """(rows, p) the values of ``codes``.

        A count is the lowest of its bin, or lies (p, rows) ``shares`` of the way through it.
        """
        values = self.look_up(np.nan_to_num(self.values), codes)
        for node in np.flatnonzero(self.of_kind("count")).tolist() if shares is not None else ():
            values[node] = bins.quantiles(self._support(node), codes[node], shares[node])  # type: ignore[index]
        return values.T

    def drawn_values(self, codes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """``decode``, with each count drawn from its bin."""
        shares = rng.random(codes.shape) if self.of_kind("count").any() else None
        return self.decode(codes, shares)

    def log_within(self, values: np.ndarray) -> np.ndarray:
        """(n,) what turns the log probability of each row's codes into that of its values."""
        return self.log_within_cells(values).sum(axis=1)

    def log_within_cells(self, values: np.ndarray) -> np.ndarray:
        """(n, columns) the same for each cell."""
        total = np.zeros(values.shape)
        for node in np.flatnonzero(self.of_kind("count", "continuous")).tolist():
            seen = ~np.isnan(values[:, node])
            if self.continuous[node]:
                total[seen, node] -= np.log(self._centre_and_spread(node)[1])
            else:
                total[seen, node] += bins.log_shares(
                    self._support(node), values[seen, node].astype(float)
                )
        return total

"""Between the values of nodes, as a table holds them, and the codes that algorithms work on."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bayes_egm.data.nodes.base import NodeType
from bayes_egm.data.phrases import number_text, quoted
from bayes_egm.errors import InputError
from bayes_egm.model.arrays import Array, namespace
from bayes_egm.model.tables import GAP, NodeTables


@dataclass(frozen=True, eq=False)
class Codebook(NodeTables):
    """A discrete value has a code of its own. A count shares its bin's."""

    def _support(self, node: int) -> np.ndarray:
        return self.values[node][~np.isnan(self.values[node])]

    @property
    def summaries(self) -> np.ndarray:
        """(3, p, K) the mean, the variance and, of a count, the highest of each code's values."""
        values = np.zeros((3, *self.values.shape))
        for at, inside in enumerate(self.possible):
            values[:, at, inside] = self.types[at].summaries(self.values[at, inside])
        return values

    def node_codes(
        self, values: np.ndarray, names: tuple[str, ...] | None = None, strict: bool = True
    ) -> np.ndarray:
        """(p, n) codes of an n × p array of values, with GAP for NaN and for any further node.

        A value that the family lacks is refused if ``strict``, and else gets a code near it.
        """
        codes: np.ndarray = np.full((self.num_nodes, len(values)), GAP, np.int32)
        for node, column in enumerate(np.asarray(values).T):
            found, wrong, allowed = self.types[node].encode(self._support(node), column)
            gaps = np.isnan(column)
            if strict and (wrong := wrong & ~gaps).any():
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
        if not self.measured[node]:
            log_base[node] = np.where(np.arange(self.num_codes) == codes[node], 0, -np.inf)
            return replace(self, log_base=log_base)
        # The node becomes a discrete one, whose first code stands for the value.
        values, statistics, scores = (
            x.copy() for x in (self.values, self.node_statistics, self.scores)
        )
        log_base[node], log_base[node, 0], values[node] = -np.inf, 0, value
        statistics[node] = self.look_up(self.node_statistics, codes)[node, :, 0]
        scores[self.slots[node, 0]] = self.scores_at(codes)[self.slots[node, 0], :, 0]
        kinds = (*self.kinds[:node], NodeType.name, *self.kinds[node + 1 :])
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
        if not self.measured.any():
            return values.T
        columns = [own.untransformed(x) for own, x in zip(self.types, values, strict=True)]
        for node in np.flatnonzero(self.binned).tolist() if shares is not None else ():
            columns[node] = self.types[node].within(self._support(node), codes[node], shares[node])  # type: ignore[index]
        return namespace(values).stack(columns, axis=1)

    def drawn_values(self, codes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """``decode``, with each count drawn from its bin."""
        shares = rng.random(codes.shape) if self.binned.any() else None
        return self.decode(codes, shares)

    def measures(self, values: np.ndarray) -> np.ndarray:
        """(n, p) values on the scales on which they are compared, such as log(1 + x)."""
        columns = zip(self.types, np.asarray(values, float).T, strict=True)
        return np.column_stack([own.measure(column) for own, column in columns])

    def log_within(self, values: np.ndarray) -> np.ndarray:
        """(n,) what turns the log probability of each row's codes into that of its values."""
        return self.log_within_cells(values).sum(axis=1)

    def log_within_cells(self, values: np.ndarray) -> np.ndarray:
        """(n, columns) the same for each cell."""
        total = np.zeros(values.shape)
        for node in np.flatnonzero(self.measured).tolist():
            seen = ~np.isnan(values[:, node])
            column = values[seen, node].astype(float)
            total[seen, node] = self.types[node].log_within(self._support(node), column)
        return total

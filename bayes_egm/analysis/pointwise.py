"""The log-likelihood of each row at each draw, log z included."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bayes_egm.engine import OFTEN, Sums, free_sums, row_sums
from bayes_egm.fitted import Graph

_CELLS_PER_CHUNK = 2**22


class _Part(NamedTuple):
    graph: Graph
    codes: np.ndarray
    draws: np.ndarray
    log_z: Sums


class Pointwise:
    """The distinct rows of some graphs that lie side by side, and their log-likelihood.

    ``outcomes`` is the (chain, kept draw, n) log-likelihood of whatever else the rows hold.
    """

    def __init__(
        self,
        graphs: list[Graph],
        kept: np.ndarray,
        rng: np.random.Generator,
        enumeration: bool,
        outcomes: np.ndarray | None = None,
    ) -> None:
        self.rng, self.budget, self.outcomes = rng, OFTEN.allowed(enumeration), outcomes
        codes = [graph.codes for graph in graphs]
        keys = np.vstack(codes).T if outcomes is None else np.arange(outcomes.shape[2])
        _, first, self.inverse, self.counts = np.unique(
            keys, axis=0, return_index=True, return_inverse=True, return_counts=True
        )
        self.inverse = self.inverse.ravel()
        #: (n,) what each row's values add to the log-likelihood of its codes.
        self.within = sum((g.space.log_within(g.values) for g in graphs), np.zeros(len(keys)))
        self.parts = []
        for graph, own in zip(graphs, codes, strict=True):
            draws = graph.draws[:, kept].astype(float)
            log_z = free_sums(graph.rows, draws, rng, self.budget)
            self.parts.append(_Part(graph, own[:, first].astype(np.int32), draws, log_z))

    def chunks(self) -> Iterator[Sums]:
        """The log-likelihood of some rows at a time. ``error`` leaves out that of log z."""
        widest = max((max(p.draws[..., 0].size, p.graph.space.size) for p in self.parts), default=1)
        size = max(1, _CELLS_PER_CHUNK // widest)
        for start in range(0, len(self.counts), size):
            terms = []
            if self.outcomes is not None:
                terms.append(tuple(Sums.exact(self.outcomes[..., start : start + size])))
            for graph, codes, draws, log_z in self.parts:
                chunk = codes[:, start : start + size]
                own = row_sums(graph.space, chunk, draws, self.rng, self.budget)
                at = graph.space.unit_of(chunk) if graph.space.varies else slice(1)
                free, noise = log_z.values[..., at], log_z.noise[at]
                terms.append((own.values - free, own.noise + noise, own.error**2))
            values, noise, variance = (np.sum(term, axis=0) for term in zip(*terms, strict=True))
            yield Sums(values, noise, np.sqrt(variance))

    def total_error(self, errors: np.ndarray, noise: np.ndarray) -> float:
        """The standard error of the sum over all rows, from the distinct rows' own errors."""
        shared = [self.counts.sum() * part.log_z.error[:1] for part in self.parts]
        # The corrections for noise are of first order. With a row's few particles they leave a
        # bias of up to four times the squared variance, and of one sign in every row.
        shared.append(np.array([4 * self.counts @ noise**2]))
        return float(np.linalg.norm(np.concatenate([self.counts * errors, *shared])))

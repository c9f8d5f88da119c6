"""A data set reduced to what a likelihood needs."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import softmax

from bayes_egm.data.nodes.continuous import positions
from bayes_egm.model import gaussian
from bayes_egm.model.arrays import bucket
from bayes_egm.model.space import StateSpace
from bayes_egm.model.tables import GAP

_CHUNK = 20_000


@dataclass(frozen=True, eq=False)
class Rows:
    """The distinct rows of a data set, and how often each occurs.

    Attributes:
        codes: (p, distinct rows), with GAP for a cell that was not observed.
        counts: (distinct rows,). Survey weights make them fractions, with the same sum.
        index: (n,) which of them each row of the data is, where that is known.
    """

    space: StateSpace
    codes: np.ndarray
    counts: np.ndarray
    index: np.ndarray | None = None

    @classmethod
    def from_values(
        cls, space: StateSpace, values: np.ndarray, names: tuple[str, ...] | None = None
    ) -> "Rows":
        return cls.from_codes(space, space.encode(values, names))

    @classmethod
    def from_codes(
        cls, space: StateSpace, codes: np.ndarray, weights: np.ndarray | None = None
    ) -> "Rows":
        rows = np.ascontiguousarray(codes.T, space.code_type)
        whole_rows = rows.view(np.dtype((np.void, rows.itemsize * rows.shape[1]))).ravel()
        _, first, index = np.unique(whole_rows, return_index=True, return_inverse=True)
        counts = np.bincount(index, weights, len(first)).astype(float)
        return cls(space, rows[first].T.astype(np.int32), counts, index)

    @property
    def num_rows(self) -> int:
        return round(self.counts.sum())

    @property
    def copies(self) -> np.ndarray:
        """(distinct rows,) the counts rounded up: how many Gibbs chains each row deserves."""
        return np.ceil(self.counts - 1e-9).astype(int).clip(min=1)

    @property
    def node_codes(self) -> np.ndarray:
        """(p, distinct rows) without the row of units."""
        return self.codes[: self.space.num_nodes]

    @property
    def unit_shares(self) -> np.ndarray:
        """(units,) which sum to 1."""
        unit = self.space.unit_of(self.codes)
        return np.bincount(unit, self.counts, self.space.num_units) / self.counts.sum()

    def unshifted(self) -> "Rows":
        """The same rows, as if they all shared θ."""
        return Rows(self.space.unshifted, self.node_codes, self.counts)

    @property
    def has_gaps(self) -> bool:
        return bool((self.codes == GAP).any())

    def complete(self) -> "Rows":
        return self.select((self.codes != GAP).all(axis=0))

    def incomplete(self) -> "Rows":
        return self.select((self.codes == GAP).any(axis=0))

    def padded(self) -> "Rows":
        """With copies of the last row, which count for nothing, up to a ``bucket``."""
        more = 0, bucket(len(self.counts)) - len(self.counts)
        return Rows(
            self.space, np.pad(self.codes, ((0, 0), more), "edge"), np.pad(self.counts, more)
        )

    def select(self, rows: np.ndarray) -> "Rows":
        return Rows(self.space, self.codes[:, rows], self.counts[rows])

    @cached_property
    def statistics(self) -> np.ndarray:
        """(d,) the sum of T over the complete rows."""
        rows = self.complete()
        total = np.zeros(self.space.size)
        for start in range(0, len(rows.counts), _CHUNK):
            part = slice(start, start + _CHUNK)
            total += self.space.sum_statistics(rows.codes[:, part], rows.counts[part])
        return total

    def marginals(self) -> np.ndarray:
        """(p, K) each node's observed frequencies, with one more row spread over its support."""
        space = self.space
        counts = space.masses(space.log_base)
        for node, codes in enumerate(self.node_codes):
            codes, weights = codes[codes != GAP], self.counts[codes != GAP]
            if space.continuous[node]:
                own = weights @ gaussian.masses(positions(codes), 0.0, space.num_codes)
                counts[node] += own.clip(min=0)
            else:
                counts[node] += np.bincount(codes, weights, space.num_codes)
        return counts / counts.sum(axis=1, keepdims=True)

    def independence_fit(self) -> np.ndarray:
        """(d,) θ with no edges whose node statistics have the means of ``marginals``."""
        space = self.space
        table = space.node_statistics
        target = np.einsum("pk,pks->ps", self.marginals(), table)
        theta = np.zeros(space.size)
        for _ in range(200):  # Newton's method, with steps of at most 2 in any log odds
            mass = softmax(space.node_logits(theta), axis=1)
            mean = np.einsum("pk,pks->ps", mass, table)
            centred = table - mean[:, None]
            covariance = np.einsum("pk,pks,pkt->pst", mass, centred, centred)
            step = np.einsum("pst,pt->ps", np.linalg.pinv(covariance), target - mean)
            reach = np.abs(np.einsum("pks,ps->pk", centred, step)).max(axis=1, keepdims=True)
            theta[: space.num_node_terms] += (step / np.maximum(reach / 2, 1)).ravel()
            if reach.max() < 1e-9:
                break
        if space.continuous.any():
            mean, variance = gaussian.moments_of_masses(self.marginals()[space.continuous])
            nodes = theta[: space.num_node_terms].reshape(space.node_shape)
            nodes[space.continuous, :2] = np.column_stack([mean / variance, (1 - 1 / variance) / 2])
        return theta

    def filled(self, codes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """``codes`` with each gap drawn from its node's marginal."""
        if not (codes == GAP).any():
            return codes
        drawn = self.space.draw_codes(self.marginals(), codes.shape[1], rng)
        return np.where(codes == GAP, self.space.with_units(drawn, 0), codes)

    def resample(self, num_rows: int, rng: np.random.Generator) -> np.ndarray:
        """(p, num_rows) rows spread evenly over the data, gaps filled: where chains start."""
        points = (np.arange(num_rows) + rng.random()) * self.counts.sum() / num_rows
        rows = rng.permutation(np.searchsorted(np.cumsum(self.counts), points))
        return self.filled(self.codes[:, rows.clip(max=len(self.counts) - 1)], rng)

    def stratified(self, num_rows: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """``num_rows`` or more rows in random order, and weights that give each unit its share.

        How many each unit gets depends on nothing but the shares, and their sum is a ``bucket``.
        """
        if not self.space.varies:
            return self.resample(num_rows, rng), np.full(num_rows, 1 / num_rows)
        shares, order = self.unit_shares, np.argsort(self.codes[-1], kind="stable")
        sizes = (shares * num_rows + 1e-9).astype(int).clip(min=shares > 0)
        neediest = np.argsort(-shares / sizes.clip(min=1), kind="stable")[: np.count_nonzero(sizes)]
        np.add.at(sizes, np.resize(neediest, bucket(max(sizes.sum(), num_rows)) - sizes.sum()), 1)
        unit = rng.permutation(np.arange(len(sizes)).repeat(sizes))
        points = np.cumsum(shares)[unit] - rng.random(len(unit)) * shares[unit]
        rows = np.searchsorted(np.cumsum(self.counts[order])[:-1] / self.counts.sum(), points)
        codes = self.space.with_units(self.codes[:, order[rows]], unit)
        return self.filled(codes, rng), shares[unit] / sizes[unit]

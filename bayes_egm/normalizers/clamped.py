"""log z(θ | a row's observed nodes): log q summed over every way to fill the row's gaps.

Given the observed nodes, the gaps follow a pairwise model of their own, with the same couplings
and shifted node terms. ``Exact`` sums that smaller model.
"""

from dataclasses import dataclass, field
from functools import lru_cache

import jax
import jax.numpy as jnp
import numpy as np

from bayes_egm.families.space import GAP, StateSpace
from bayes_egm.families.theta import Array, namespace
from bayes_egm.normalizers.exact import Exact

_IMPOSSIBLE = -1e4  # a log odds that exponentiates to zero, yet survives a matrix product
_ROWS_AT_ONCE = 128


def condition(space: StateSpace, theta: Array, codes: Array) -> tuple[Array, Array]:
    """(rows,) log q of the observed nodes alone, and (p, K, rows) node logits given them."""
    xp = namespace(theta, codes)
    seen, codes = codes != GAP, xp.maximum(codes, 0)
    table, own = space.scores.astype(theta.dtype), space.node_logits(theta)
    scores = space.look_up(table, codes) * seen[:, None]
    fields = space.fields(theta, scores)
    observed = xp.where(seen, space.look_up(own, codes), 0).sum(axis=0)
    logits = own[..., None] + (table[..., None] * fields[:, None]).sum(axis=2)
    return observed + (fields * scores).sum(axis=(0, 1)) / 2, logits


def completions(space: StateSpace, codes: np.ndarray) -> np.ndarray:
    """(rows,) how many states ``Clamped`` sums for each row."""
    sizes = _padded_sizes(space, codes)
    return float(len(_shared_values(space)[0])) ** np.minimum(sizes, 64)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Clamped:
    """The exact sum, for fixed rows.

    Attributes:
        codes: (p, rows), with GAP for the nodes to sum over.
        groups: for each group of rows with about as many gaps, their positions (r,) and their
            gap nodes (r, g), padded with −1. Grouping bounds the number of compiled sums.
    """

    space: StateSpace = field(metadata={"static": True})
    codes: Array
    groups: tuple[tuple[Array, Array], ...]

    @classmethod
    def from_codes(cls, space: StateSpace, codes: np.ndarray) -> "Clamped":
        gaps, sizes = (codes == GAP).T, _padded_sizes(space, codes)
        groups = []
        for size in np.unique(sizes[sizes > 0]):
            rows = np.flatnonzero(sizes == size)
            nodes = np.argsort(~gaps[rows], axis=1, kind="stable")[:, :size]
            groups.append((rows, np.where(gaps[rows[:, None], nodes], nodes, -1)))
        return cls(space, codes, tuple(groups))

    def log_z(self, theta: Array) -> jax.Array:
        """(rows,) for use under ``jit`` and ``grad``."""
        theta = jnp.asarray(theta)
        total, logits = condition(self.space, theta, jnp.asarray(self.codes))
        own_codes = _shared_values(self.space)[1]
        logits = jnp.take_along_axis(logits, own_codes.clip(0)[..., None], axis=1)
        logits = jnp.where(own_codes[..., None] < 0, _IMPOSSIBLE, logits)
        # Node −1 is the padding: it has one state and no edges.
        edges = jnp.pad(self.space.edges(theta), (0, 1))
        padding = jnp.full((1, *logits.shape[1:]), _IMPOSSIBLE, theta.dtype).at[0, 0].set(0)
        logits = jnp.concatenate([logits, padding])

        def sum_row(entry: tuple[jax.Array, jax.Array]) -> jax.Array:
            row, nodes = entry
            j, k = np.triu_indices(len(nodes), 1)
            flat = jnp.concatenate([logits[nodes, :, row].ravel(), edges[nodes[j], nodes[k]]])
            return Exact(_gap_space(self.space, len(nodes))).log_z(flat)

        for rows, nodes in self.groups:
            if len(rows) <= 16 * _ROWS_AT_ONCE:
                sums = jax.vmap(sum_row)((rows, nodes))
            else:
                sums = jax.lax.map(sum_row, (rows, nodes), batch_size=_ROWS_AT_ONCE)
            total = total.at[rows].add(sums)
        return total


def _padded_sizes(space: StateSpace, codes: np.ndarray) -> np.ndarray:
    """(rows,) the number of gaps, rounded up so that each size has about 16 times the states."""
    num_gaps = (codes == GAP).sum(axis=0)
    step = max(1, round(4 / np.log2(len(_shared_values(space)[0]))))
    return np.minimum(-(-num_gaps // step) * step, num_gaps.max(initial=0))


@lru_cache(maxsize=8)
def _shared_values(space: StateSpace) -> tuple[np.ndarray, np.ndarray]:
    """The V values that any node takes, and (p, V) each node's code for them, or −1."""
    values = np.unique(space.values[space.possible])
    matches = (space.values[..., None] == values) & space.possible[..., None]
    return values, np.where(matches.any(axis=1), matches.argmax(axis=1), -1)


@lru_cache(maxsize=32)
def _gap_space(space: StateSpace, size: int) -> StateSpace:
    """``size`` interchangeable nodes, with one node term for each value."""
    values, own_codes = _shared_values(space)
    holders = (own_codes >= 0).argmax(axis=0)
    scores = space.scores[holders, own_codes[holders, np.arange(len(values))]]
    return StateSpace(
        space.name,
        values=np.tile(values, (size, 1)),
        node_statistics=np.tile(np.eye(len(values)), (size, 1, 1)),
        scores=np.tile(scores, (size, 1, 1)),
        signs=space.signs,
        log_base=np.zeros((size, len(values))),
    )

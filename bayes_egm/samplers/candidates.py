"""The entries of u that a spike-and-slab prior may hold at zero, for the kernels that select."""

import jax
import jax.numpy as jnp
import numpy as np

from bayes_egm.binding.density import Parts
from bayes_egm.binding.target import Target
from bayes_egm.model import Array, Partition, namespace, pytree, static
from bayes_egm.samplers.clusters import ClusterMoves


@pytree
class Candidates:
    """An *edge* is whatever is in or out as a whole. It has one *cell*, unless a node is nominal.

    Attributes:
        cells: their places in u, edge after edge.
        members: (edges, M) index ``cells``, padded with −1.
        edge_of: (cells,).
        one_sided: (edges,) those that are ±|u|.
        others: the rest of u, less what the ``clusters`` draw.
        slabs: each one's name and number of edges.
        spans: where each one's cells start and stop in u.
    """

    cells: Array
    members: Array
    edge_of: Array
    one_sided: Array
    others: Array
    clusters: tuple[ClusterMoves, ...]
    slabs: tuple[tuple[str, int], ...] = static()
    spans: tuple[tuple[int, int], ...] = static()

    @classmethod
    def of(cls, target: Target) -> "Candidates":
        slabs = tuple((name, int(slab.allowed.sum())) for name, slab in target.slabs.items())
        sided = np.hstack([np.broadcast_to(target.slabs[n].one_sided, size) for n, size in slabs])
        cells = np.concatenate([target.indices(name) for name in target.slabs]).astype(np.int32)
        blocks = Partition(sum((slab.partition.lengths for slab in target.slabs.values()), ()))
        clusters = ClusterMoves.all_of(target)
        drawn = [cells, *(x for moves in clusters for x in (moves.nodes, moves.rates))]
        others = np.setdiff1d(np.arange(target.size), np.concatenate(drawn))
        spans = tuple((int(at[0]), int(at[-1]) + 1) for at in map(target.indices, target.slabs))
        return cls(cells, blocks.members, blocks.block_of, sided, others, clusters, slabs, spans)

    def taken(self, positions: Array) -> Array:
        """(..., cells), by slices, since XLA vectorises nothing that follows a gather."""
        parts = [positions[..., start:stop] for start, stop in self.spans]
        return namespace(positions).concatenate(parts, axis=-1) if parts[1:] else parts[0]

    def placed(self, position: Array, values: Array) -> Array:
        for start, stop in self.spans:
            position, values = (
                position.at[start:stop].set(values[: stop - start]),
                values[stop - start :],
            )
        return position

    @property
    def has_blocks(self) -> bool:
        return self.members.shape[1] > 1

    def by_cell(self, of_edges: Array) -> Array:
        return of_edges[..., self.edge_of] if self.has_blocks else of_edges

    def sums(self, of_cells: Array) -> Array:
        """(edges,)."""
        if not self.has_blocks:
            return of_cells
        return jax.ops.segment_sum(of_cells, self.edge_of, len(self.members))

    def present(self, of_cells: Array) -> Array:
        """(..., edges)."""
        return (of_cells[..., self.members[:, 0]] if self.has_blocks else of_cells) != 0

    def folded(self, positions: np.ndarray) -> np.ndarray:
        """With |u| for each one-sided edge, which leaves θ as it is."""
        if not self.one_sided.any():
            return positions
        sided = np.zeros(positions.shape[-1], bool)
        sided[self.cells] = self.by_cell(self.one_sided)
        return np.where(sided, abs(positions), positions)

    def priors(self, parts: Parts) -> tuple[jax.Array, jax.Array]:
        """(edges,) the prior log odds of being present, and 1 / the slab's scale."""
        odds, rates = [], []
        for name, count in self.slabs:
            inclusion, scale = parts.slabs[name]
            odds.append(jnp.broadcast_to(jnp.log(inclusion / (1 - inclusion)), count))
            rates.append(jnp.broadcast_to(1 / scale, count))
        return jnp.concatenate(odds), jnp.concatenate(rates)

    def with_clusters_redrawn(self, position: Array, key: jax.Array) -> Array:
        for index, moves in enumerate(self.clusters):
            position = moves.given_edges(position, jax.random.fold_in(key, 2**20 + index))
        return position

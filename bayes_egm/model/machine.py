"""A Boltzmann machine as a state space, with its weights held layer by layer.

In an rbm or a dbm no edge joins two even layers, or two odd ones. Given either side, the nodes of
the other are independent. A bm is an rbm in which each layer is also linked to itself.

A *packed* vector holds the biases θ_jj, then each link's matrix of weights 2 θ_jk. Of a link
within a layer, only the part above the diagonal is used.
"""

import itertools
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import jax
import numpy as np

from bayes_egm.model.arrays import Array, namespace
from bayes_egm.model.builtin import ISING
from bayes_egm.model.space import StateSpace

#: One (nodes, chains) array for each block.
Blocks = list[Array]


@jax.tree_util.register_pytree_node_class
@dataclass(frozen=True, eq=False)
class Machine(StateSpace):
    """Binary nodes in layers, the visible layer first."""

    kind: str = "rbm"
    layers: tuple[int, ...] = ()

    @classmethod
    def build(cls, kind: str, layers: tuple[int, ...]) -> "Machine":
        ising = ISING.space(sum(layers))
        tables = {name: getattr(ising, name) for name in ising.__dataclass_fields__}
        return cls(**tables, kind=kind, layers=layers)

    @cached_property
    def blocks(self) -> list[slice]:
        ends = [0, *itertools.accumulate(self.layers)]
        return list(itertools.starmap(slice, itertools.pairwise(ends)))

    @property
    def links(self) -> list[tuple[int, int]]:
        between = list(itertools.pairwise(range(len(self.layers))))
        return between + [(0, 0), (1, 1)] * (self.kind == "bm")

    @cached_property
    def restricted(self) -> "Machine":
        """The machine without the edges within layers."""
        return replace(self, kind="rbm") if self.kind == "bm" else self

    def split(self, nodes: Array) -> Blocks:
        return [nodes[block] for block in self.blocks]

    def pack_weights(self, biases: Blocks, weights: Blocks) -> Array:
        xp = namespace(*biases, *weights)
        pairs = zip(self.links, weights, strict=True)
        matrices = [xp.triu(matrix, 1) if a == b else matrix for (a, b), matrix in pairs]
        return xp.concatenate([*biases, *(matrix.ravel() for matrix in matrices)])

    def unpack_weights(self, packed: Array) -> tuple[Blocks, Blocks]:
        biases, weights, at = self.split(packed), [], self.num_nodes
        for a, b in self.links:
            rows, columns = len(biases[a]), len(biases[b])
            weights.append(packed[at : at + rows * columns].reshape(rows, columns))
            at += rows * columns
        return biases, weights

    def to_packed(self, theta: np.ndarray) -> np.ndarray:
        edges = 2 * self.edges(theta)
        weights = [edges[self.blocks[a], self.blocks[b]] for a, b in self.links]
        return self.pack_weights(self.split(theta), weights)

    def from_packed(self, packed: Array) -> Array:
        xp, (biases, weights) = namespace(packed), self.unpack_weights(packed)
        linked = dict(zip(self.links, weights, strict=True))
        edges = xp.block(
            [
                [
                    linked.get((a, b), xp.zeros((len(row), len(column)), packed.dtype))
                    for b, column in enumerate(biases)
                ]
                for a, row in enumerate(biases)
            ]
        )
        return xp.concatenate([*biases, self.edge_set.pairs(edges) / 2])

    def pull(self, weights: Blocks, states: Blocks, block: int, within: bool = True) -> Array:
        """What the other nodes add to the log odds of each node in a block.

        Without ``within``, only the other layers count.
        """
        terms = []
        for (a, b), matrix in zip(self.links, weights, strict=True):
            if within or a != b:
                terms += [matrix @ states[b]] if a == block else []
                terms += [matrix.T @ states[a]] if b == block else []
        return sum(terms)

    def chances(self, packed: Array, states: Blocks, block: int) -> Array:
        """P(node = 1 | all other nodes) in one block."""
        biases, weights = self.unpack_weights(packed)
        return jax.nn.sigmoid(biases[block][:, None] + self.pull(weights, states, block))

    def dot_packed(self, packed: Array, states: Blocks) -> Array:
        """(chains,) log q."""
        biases, weights = self.unpack_weights(packed)
        total = sum(bias @ state for bias, state in zip(biases, states, strict=True))
        for (a, b), matrix in zip(self.links, weights, strict=True):
            total += ((matrix.T @ states[a]) * states[b]).sum(axis=0)
        return total


@lru_cache(maxsize=8)
def layer_space(size: int) -> StateSpace:
    """One layer as a model of its own."""
    return ISING.space(size)


def bipartite(space: StateSpace) -> Machine | None:
    """The space itself, if it is a machine with no edge within a layer."""
    return space if isinstance(space, Machine) and space.kind != "bm" else None

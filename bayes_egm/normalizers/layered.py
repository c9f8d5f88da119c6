"""What the layers of a Boltzmann machine make cheap: block Gibbs, and summing one side out.

In an rbm or a dbm no edge joins two even layers, or two odd ones. Given either side, the nodes of
the other are independent. A bm has no such shortcut, so it is held as one block that is linked to
itself, and is swept node by node.

A *packed* vector holds the biases θ_jj, then each link's matrix of weights 2 θ_jk.
"""

import itertools
from dataclasses import dataclass
from functools import cached_property, partial

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import logsumexp

from bayes_egm.families import ISING
from bayes_egm.families.gibbs import sweep, uniforms
from bayes_egm.families.space import GAP, StateSpace
from bayes_egm.families.theta import Array, namespace
from bayes_egm.normalizers.clamped import condition

#: One (nodes, chains) array for each block.
Blocks = list[Array]

_TERMS_AT_ONCE = 2**20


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
        sizes = (self.num_nodes,) if self.kind == "bm" else self.layers
        return list(itertools.starmap(slice, itertools.pairwise([0, *itertools.accumulate(sizes)])))

    @property
    def links(self) -> list[tuple[int, int]]:
        return [(0, 0)] if self.kind == "bm" else list(itertools.pairwise(range(len(self.layers))))

    def split(self, nodes: Array) -> Blocks:
        return [nodes[block] for block in self.blocks]

    def pack_weights(self, biases: Blocks, weights: Blocks) -> Array:
        xp = namespace(*biases, *weights)
        matrices = [xp.triu(matrix, 1) for matrix in weights] if self.kind == "bm" else weights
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
        upper = np.flatnonzero(np.triu(np.ones(edges.shape, bool), 1))
        return xp.concatenate([*biases, edges.ravel()[upper] / 2])

    def pull(self, weights: Blocks, states: Blocks, block: int) -> Array:
        """What the other nodes add to the log odds of each node in a block."""
        terms = []
        for (a, b), matrix in zip(self.links, weights, strict=True):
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

    def swept(
        self, packed: Array, states: Blocks, key: jax.Array, free: Blocks | None = None
    ) -> Blocks:
        """One Gibbs sweep of float states: the odd layers at once, then the even ones."""
        if self.kind == "bm":
            codes = sweep(self, self.from_packed(packed), states[0], key, free and free[0])
            return [codes.astype(jnp.float32)]
        states = list(states)
        noise = self.split(uniforms(key, (self.num_nodes, states[0].shape[1])))
        for block in (*range(1, len(states), 2), *range(0, len(states), 2)):
            new = (noise[block] < self.chances(packed, states, block)).astype(jnp.float32)
            states[block] = new if free is None else jnp.where(free[block], new, states[block])
        return states


def bipartite(space: StateSpace) -> Machine | None:
    """The space itself, if it is a machine that block Gibbs can sweep."""
    return space if isinstance(space, Machine) and space.kind != "bm" else None


@partial(jax.jit, static_argnums=0)
def anneal_blocks(
    machine: Machine,
    start: Array,
    end: Array,
    codes: Array,
    key: jax.Array,
    num_steps: Array,
    free: Array | None,
) -> tuple[jax.Array, jax.Array]:
    """``anneal`` between two packed vectors, by block Gibbs."""
    change, loose = (end - start) / num_steps, None if free is None else machine.split(free)
    # A node that is held at one value has an infinite log odds in the base measure.
    start = start.at[: machine.num_nodes].add(np.diff(machine.log_base)[:, 0].astype(np.float32))

    def step(index: int, state: tuple[Blocks, jax.Array]) -> tuple[Blocks, jax.Array]:
        states, log_weights = state
        packed, step_key = start + (index + 1) * change, jax.random.fold_in(key, index)
        log_weights += machine.dot_packed(change, states)
        return machine.swept(packed, states, step_key, loose), log_weights

    first = machine.split(codes.astype(jnp.float32)), jnp.zeros(codes.shape[1], jnp.float32)
    states, log_weights = jax.lax.fori_loop(0, num_steps, step, first)
    return jnp.concatenate(states).astype(jnp.int32), log_weights


def summed_sides(
    machine: Machine, theta: np.ndarray, codes: np.ndarray, most_terms: float
) -> np.ndarray:
    """(rows,) log q summed over each row's gaps, or NaN if that takes more than ``most_terms``.

    The side with fewer gaps is enumerated, and the other has a closed form.
    """
    odd = np.repeat(np.arange(len(machine.layers)) % 2 == 1, machine.layers)
    gaps = codes == GAP
    on_odd, on_even = gaps[odd].sum(axis=0), gaps[~odd].sum(axis=0)
    sizes = np.minimum(on_odd, on_even)
    sizes = np.minimum(-(-sizes // 4) * 4, sizes.max())  # few sizes, so few compilations
    observed, logits = condition(machine, theta, codes)
    fields = np.where(gaps, logits[:, 1] - logits[:, 0], -np.inf)
    edges, sums = 2 * machine.edges(theta), np.full(len(sizes), np.nan)
    for side, chosen in ((odd, on_odd < on_even), (~odd, on_odd >= on_even)):
        other = ~side & gaps.any(axis=1)
        for size in np.unique(sizes[chosen]).tolist():
            rows = np.flatnonzero(chosen & (sizes == size))
            if 2**size * int(other.sum()) > most_terms:
                continue
            nodes = np.argsort(~gaps[side][:, rows].T, axis=1, kind="stable")[:, :size]
            # Padding gets a log odds that exponentiates to zero, yet survives a product.
            own = np.take_along_axis(fields[side][:, rows].T, nodes, axis=1).clip(-1e4)
            with jax.enable_x64():
                sums[rows] = _enumerate(edges[side][:, other], nodes, own, fields[other].T[rows])
    return observed + sums


@jax.jit
def _enumerate(weights: Array, nodes: Array, own: Array, other: Array) -> jax.Array:
    size, width = nodes.shape[1], max(other.shape[1], 1)
    low = min(size, max(0, (_TERMS_AT_ONCE // width).bit_length() - 1))

    def sum_row(row: tuple[Array, Array, Array]) -> jax.Array:
        nodes, own, other = row

        def sum_part(part: jax.Array) -> jax.Array:
            numbers = part * 2**low + jnp.arange(2**low)
            states = ((numbers[:, None] >> jnp.arange(size)[None]) & 1).astype(own.dtype)
            logits = other[None] + states @ weights[nodes]
            # Each factor is at most 2, so that one logarithm serves a thousand nodes.
            factors = jnp.array_split(1 + jnp.exp(-jnp.abs(logits)), -(-width // 1000), axis=1)
            softplus = sum(jnp.log(some.prod(axis=1)) for some in factors)
            return logsumexp(states @ own + jnp.maximum(logits, 0).sum(axis=1) + softplus)

        return logsumexp(jax.lax.map(sum_part, jnp.arange(2 ** (size - low))))

    at_once = max(1, _TERMS_AT_ONCE // (2**low * width))
    return jax.lax.map(sum_row, (nodes, own, other), batch_size=min(at_once, len(nodes)))

"""The gradient of a Boltzmann machine's log-likelihood from a minibatch, and its centring.

Vectors here are packed, as ``model.machine`` describes. The gradient is the mean of the
statistics given each row (the E step), less their mean under the model.
"""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np

from bayes_egm.engine import sweep_layers, uniforms
from bayes_egm.likelihoods.fresh import ROW_DRAWS, NoisyGradient
from bayes_egm.model import Array, Blocks, Machine, namespace, pytree, static
from bayes_egm.optimisers.methods import ContrastiveDivergence, Diagonal, Method

_CLAMPED_SWEEPS = 2


@pytree
class Minibatches:
    """A source for ``ascend``, whose gradient is that of the log-likelihood.

    Attributes:
        rows: (n, nodes) each row with its unobserved nodes as they were last drawn.
        gaps: (n, nodes) which nodes are unobserved. None for an rbm on complete rows, whose
            hidden layer is summed out.
        num_active: minibatches come from this many of the first rows.
        chains: the persistent chains, as many as a minibatch has rows.
    """

    machine: Machine = static()
    method: Method = static()
    rows: Array
    gaps: Array | None
    num_active: Array
    chains: Blocks

    def step(self, packed: Array, key: jax.Array) -> tuple["Minibatches", NoisyGradient]:
        machine, method, size = self.machine, self.method, self.chains[0].shape[1]
        pick_key, clamped_key, model_key = (jax.random.fold_in(key, index) for index in range(3))
        picks = jax.random.randint(pick_key, (size,), 0, self.num_active)
        batch, rows, free = machine.split(self.rows[picks].T.astype(jnp.float32)), self.rows, None
        if self.gaps is not None and isinstance(method, Diagonal) and machine.kind == "bm":
            draws, shares = self._diagonal_given(packed, batch, self.gaps[picks].T, clamped_key)
            observed = self._moments(self._smoothed(draws), self._smoothed(draws), shares / size)
        else:
            if self.gaps is not None:
                free = machine.split(self.gaps[picks].T)
                batch = self._sweeps(packed, batch, clamped_key, _CLAMPED_SWEEPS, free)
                rows = rows.at[picks].set(jnp.concatenate(batch).T.astype(rows.dtype))
            means = self._means(packed, batch, free)
            observed = self._moments(self._smoothed(batch), self._smoothed(means), 1 / size)

        chains, worth = self.chains, jnp.float32(np.inf)
        if isinstance(method, Diagonal):
            expected, worth = self._diagonal(packed, model_key, method.num_draws)
        else:
            start = batch if isinstance(method, ContrastiveDivergence) else chains
            chains = self._sweeps(packed, start, model_key, method.num_sweeps, None)
            expected = self._moments(chains, self._means(packed, chains, None), 1 / size)
        return replace(self, rows=rows, chains=chains), NoisyGradient(observed - expected, worth)

    def _sweeps(
        self, packed: Array, states: Blocks, key: jax.Array, count: int, free: Blocks | None
    ) -> Blocks:
        def once(index: int, states: Blocks) -> Blocks:
            return sweep_layers(self.machine, packed, states, jax.random.fold_in(key, index), free)

        return jax.lax.fori_loop(0, count, once, states)

    def _means(self, packed: Array, states: Blocks, free: Blocks | None) -> Blocks:
        """The states, with each hidden unit averaged over its conditional."""
        means = list(states)
        for block in range(1, len(states)):
            means[block] = self.machine.chances(packed, states, block)
            if free is not None:
                means[block] = jnp.where(free[block], means[block], states[block])
        return means

    def _smoothed(self, states: Blocks) -> Blocks:
        """As if one more row were half 0 and half 1, so that a constant column's bias is finite."""
        return [states[0] + (0.5 - states[0]) / (self.num_active + 1), *states[1:]]

    def _moments(self, states: Blocks, means: Blocks, shares: Array) -> jax.Array:
        means = [mean * shares for mean in means]
        products = [states[a] @ means[b].T for a, b in self.machine.links]
        return self.machine.pack_weights([mean.sum(axis=1) for mean in means], products)

    def _diagonal_given(
        self, packed: Array, rows: Blocks, gaps: Array, key: jax.Array
    ) -> tuple[Blocks, jax.Array]:
        """Weighted draws of a full machine's p(h | v), from that conditional's diagonal model."""
        machine, free = self.machine, jnp.repeat(gaps, ROW_DRAWS, axis=1)
        seen = jnp.repeat(jnp.concatenate(rows) * ~gaps, ROW_DRAWS, axis=1)
        chances = [machine.chances(packed, machine.split(seen), at) for at in range(len(rows))]
        drawn = (free * (uniforms(key, free.shape) < jnp.concatenate(chances))).astype(seen.dtype)
        among = machine.dot_packed(packed.at[: machine.num_nodes].set(0), machine.split(drawn))
        shares = jax.nn.softmax(among.reshape(-1, ROW_DRAWS), axis=1).reshape(1, -1)
        return machine.split(seen + drawn), shares

    def _diagonal(self, packed: Array, key: jax.Array, count: int) -> tuple[jax.Array, jax.Array]:
        """Geyer's estimate of the model's moments with φ = diag(θ), and its effective draws."""
        machine, num_nodes = self.machine, self.machine.num_nodes
        chances = jax.nn.sigmoid(packed[:num_nodes, None])
        draws = machine.split((uniforms(key, (num_nodes, count)) < chances).astype(jnp.float32))
        shares = jax.nn.softmax(machine.dot_packed(packed.at[:num_nodes].set(0), draws))
        return self._moments(draws, draws, shares[None]), 1 / (shares @ shares)


@pytree
class Centring:
    """Coordinates for ``ascend`` in which a weight multiplies (x_j − m_j)(x_k − m_k).

    Moving a weight then leaves the means alone, so that the biases need not chase it.

    Attributes:
        offsets: (nodes,) m.
    """

    machine: Machine = static()
    offsets: Array

    def _shift(self, packed: Array) -> Array:
        machine, xp = self.machine, namespace(packed, self.offsets)
        weights, offsets = machine.unpack_weights(packed)[1], machine.split(self.offsets)
        pulls = [machine.pull(weights, offsets, block) for block in range(len(offsets))]
        return xp.concatenate([*pulls, xp.zeros_like(packed[machine.num_nodes :])])

    def to_theta(self, position: Array) -> Array:
        return position - self._shift(position)

    def from_theta(self, packed: Array) -> Array:
        return packed + self._shift(packed)

    def pull_back(self, gradient: Array) -> Array:
        machine, offsets = self.machine, self.machine.split(self.offsets)
        biases, weights = machine.unpack_weights(gradient)
        centred = [
            matrix - jnp.outer(biases[a], offsets[b]) - jnp.outer(offsets[a], biases[b])
            for (a, b), matrix in zip(machine.links, weights, strict=True)
        ]
        return machine.pack_weights(biases, centred)

    def log_odds_change(self, move: Array) -> Array:
        return abs(move[self.machine.num_nodes :]).max()

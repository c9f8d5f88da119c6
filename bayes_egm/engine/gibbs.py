"""The Gibbs sweep that serves every family, and Rao-Blackwellised moments of its states.

Both work in single precision whatever JAX is set to: Monte Carlo error dwarfs the rounding.
``free``, where given, is a boolean array shaped like the codes; a False cell is clamped.
"""

import jax
import jax.numpy as jnp
import numpy as np

from bayes_egm.engine.randomness import choose, uniforms
from bayes_egm.model import Array, Blocks, Machine, StateSpace, bipartite


def sweep(
    space: StateSpace, theta: Array, codes: Array, key: jax.Array, free: Array | None = None
) -> jax.Array:
    """Redraw each node in turn from its conditional, in all (p, chains) ``codes`` at once."""
    theta = jnp.asarray(theta, jnp.float32)
    codes = jnp.asarray(codes, jnp.int32)
    table = jnp.asarray(space.scores, jnp.float32)
    signed = table * (2 * space.signs).astype(np.float32)[None, None]
    edges, node_logits = space.edges(theta), space.node_logits(theta)
    noise = uniforms(key, codes.shape)

    def update(node: int, state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        codes, scores = state
        pull = (edges[node] @ scores).reshape(1, len(space.signs), -1)
        logits = node_logits[node][:, None] + (signed[node][..., None] * pull).sum(axis=1)
        new = choose(logits, noise[node])
        if free is not None:
            new = jnp.where(jnp.asarray(free)[node], new, codes[node])
        own = table[node].T
        new_scores = (
            jnp.where(new[None] == 1, own[:, 1:], own[:, :1])
            if space.num_codes == 2
            else own[:, new]
        )
        return (
            jax.lax.dynamic_update_index_in_dim(codes, new, node, 0),
            jax.lax.dynamic_update_index_in_dim(scores, new_scores.ravel(), node, 0),
        )

    scores = space.look_up(table, codes).reshape(space.num_nodes, -1)
    first = 0 if free is None else jnp.argmax(jnp.asarray(free).any(axis=1))
    return jax.lax.fori_loop(first, space.num_nodes, update, (codes, scores))[0]


def sweep_layers(
    machine: Machine, packed: Array, states: Blocks, key: jax.Array, free: Blocks | None = None
) -> Blocks:
    """The sweep of a machine's float states. A layer with no edge inside moves at once."""
    if not bipartite(machine):
        codes = sweep(machine, machine.from_packed(packed), states[0], key, free and free[0])
        return [codes.astype(jnp.float32)]
    states = list(states)
    noise = machine.split(uniforms(key, (machine.num_nodes, states[0].shape[1])))
    for block in (*range(1, len(states), 2), *range(0, len(states), 2)):
        new = (noise[block] < machine.chances(packed, states, block)).astype(jnp.float32)
        states[block] = new if free is None else jnp.where(free[block], new, states[block])
    return states


def sweeps(
    space: StateSpace,
    theta: Array,
    codes: Array,
    key: jax.Array,
    count: Array,
    free: Array | None = None,
) -> jax.Array:
    """``count`` sweeps. The count may be traced, so changing it compiles nothing."""
    return jax.lax.fori_loop(
        0,
        count,
        lambda index, codes: sweep(space, theta, codes, jax.random.fold_in(key, index), free),
        jnp.asarray(codes, jnp.int32),
    )


def expected_statistics(
    space: StateSpace, theta: Array, codes: Array, weights: Array, free: Array | None = None
) -> jax.Array:
    """(d,) Σ_i weights_i T(x_i), with one node of each term averaged over its conditional.

    For draws from p_θ this has the mean of the plain sum and less variance, much less for
    rare states.
    """
    theta = jnp.asarray(theta, jnp.float32)
    weights = jnp.asarray(weights, jnp.float32)[None, None]
    logits = space.conditional_logits(theta, jnp.asarray(codes))
    table = jnp.asarray(np.concatenate([space.node_statistics, space.scores], axis=2), jnp.float32)
    if space.num_codes == 2:
        second = jax.nn.sigmoid(logits[:, 1:] - logits[:, :1])
        means = table[:, 0, :, None] + (table[:, 1] - table[:, 0])[..., None] * second
    else:
        means = jnp.einsum("pks,pkc->psc", table, jax.nn.softmax(logits, axis=1))
    if free is not None:
        means = jnp.where(free[:, None], means, space.look_up(table, codes))
    means, split = means * weights, space.node_shape[1]
    scores = space.look_up(table[..., split:], codes)
    # A control variate of mean zero. Without it, averaging one node of a pair and not the other
    # adds noise in proportion to their mean scores, which piles up in sums over a node's pairs.
    surprise = (scores * weights - means[:, split:]).sum(axis=-1, keepdims=True)
    centre = (scores * abs(weights)).sum(axis=-1, keepdims=True) / abs(weights).sum()
    nodes = means[:, :split].sum(axis=-1)
    return space.pack(nodes, means[:, split:], scores) - space.pack(0 * nodes, surprise, centre)

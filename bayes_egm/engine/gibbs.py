"""The Gibbs sweep that serves every family, and Rao-Blackwellised moments of its states.

Both work in single precision whatever JAX is set to: Monte Carlo error dwarfs the rounding.
``free``, where given, is a boolean array shaped like the codes; a False cell is clamped.
"""

import math
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from bayes_egm.engine.randomness import choose, uniforms
from bayes_egm.model import Array, Blocks, Machine, StateSpace, bipartite

#: With more than two codes the draw outweighs the fields, and blocks pay only beyond this.
_MOST_IN_ONE_BLOCK = 48


def sweep(
    space: StateSpace, theta: Array, codes: Array, key: jax.Array, free: Array | None = None
) -> jax.Array:
    """Redraw each node in turn from its conditional, in all (p, chains) ``codes`` at once.

    The nodes go in blocks: one matrix product gives what the other blocks add to a block's fields.
    The last block may overlap the one before, and a node that is drawn twice does no harm.
    """
    (p, count), codes = codes.shape, jnp.asarray(codes, jnp.int32)
    edges, logits, table, signs = _tables(space, theta)
    binary = space.num_codes == 2
    num_blocks = math.ceil((p / 2) ** 0.5) if binary or p > _MOST_IN_ONE_BLOCK else 1
    size = -(-p // num_blocks)
    starts = np.minimum(np.arange(num_blocks) * size, p - size)
    members = starts[:, None] + np.arange(size)
    outside = edges[members] * (members[..., None] != np.arange(p)).all(axis=1)[:, None]
    inside = edges[members[..., None], members[:, None]]
    noise = uniforms(key, (num_blocks, size, count))

    def update_block(block: int, whole: tuple) -> tuple:
        start = jnp.minimum(block * size, p - size)
        fields = outside[block] @ whole[0] if num_blocks > 1 else jnp.zeros_like(whole[0])

        def update(place: int, own: tuple) -> tuple:
            node = start + place
            pull = (fields[place] + inside[block, place] @ own[0]).reshape(1, -1, count)
            if binary:
                odds_against = jnp.exp(logits[node, 0] - logits[node, 1] - pull[0, 0])
                new = (noise[block, place] * (1 + odds_against) < 1).astype(jnp.int32)
            else:
                pull = ((table[node] * signs[None])[..., None] * pull).sum(axis=1)
                new = choose(logits[node][:, None] + pull, noise[block, place])
            if free is not None:
                new = jnp.where(jnp.asarray(free)[node], new, codes[node])
            rows = (new.astype(jnp.float32),) if binary else (table[node].T[:, new].ravel(), new)
            return jax.tree.map(partial(_put, place), own, rows)

        own = tuple(jax.lax.dynamic_slice_in_dim(x, start, size) for x in whole)
        return jax.tree.map(partial(_put, start), whole, jax.lax.fori_loop(0, size, update, own))

    whole = (
        (codes.astype(jnp.float32),)
        if binary
        else (space.look_up(table, codes).reshape(p, -1), codes)
    )
    first = 0 if free is None else jnp.argmax(jnp.asarray(free).any(axis=1)) // size
    return jax.lax.fori_loop(first, num_blocks, update_block, whole)[-1].astype(jnp.int32)


def _put(start: Array, whole: Array, rows: Array) -> jax.Array:
    return jax.lax.dynamic_update_slice_in_dim(whole, jnp.atleast_2d(rows), start, 0)


def _tables(space: StateSpace, theta: Array) -> tuple[jax.Array, ...]:
    """Twice the couplings, and the node logits, scores and signs.

    Two-valued nodes are restated with the scores 0 and 1, so that a code is its own score.
    """
    theta, scores = jnp.asarray(theta, jnp.float32), space.scores.astype(np.float32)
    edges, logits, signs = (
        2 * space.edges(theta),
        space.node_logits(theta),
        space.signs.astype("f4"),
    )
    if space.num_codes == 2:
        rise = (scores[:, 1] - scores[:, 0]) * signs
        logits = logits.at[:, 1].add((edges * (rise @ scores[:, 0].T)).sum(axis=1))
        edges = edges * (rise @ (scores[:, 1] - scores[:, 0]).T)
    return edges, logits, jnp.asarray(scores), jnp.asarray(signs)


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
    theta, codes = jnp.asarray(theta, jnp.float32), jnp.asarray(codes)
    weights, split = jnp.asarray(weights, jnp.float32), space.node_shape[1]
    table = jnp.asarray(np.concatenate([space.node_statistics, space.scores], axis=2), jnp.float32)
    scores = space.look_up(table[..., split:], codes)
    if space.num_codes == 2:
        edges, logits, *_ = _tables(space, theta)
        second = jax.nn.sigmoid(logits[:, 1:] - logits[:, :1] + edges @ codes.astype(jnp.float32))
        second = second if free is None else jnp.where(free, second, codes)
        low, rise = table[:, 0], table[:, 1] - table[:, 0]
        means = low[:, split:, None] + rise[:, split:, None] * second[:, None]
        totals = low * weights.sum() + rise * (second @ weights)[:, None]
    else:
        mass = jax.nn.softmax(space.conditional_logits(theta, codes), axis=1)
        means = jnp.einsum("pks,pkc->psc", table, mass)
        if free is not None:
            means = jnp.where(free[:, None], means, space.look_up(table, codes))
        means, totals = means[:, split:], means @ weights
    # A control variate of mean zero. Without it, averaging one node of a pair and not the other
    # adds noise in proportion to their mean scores, which piles up in sums over a node's pairs.
    surprise = scores @ weights - totals[:, split:]
    centre = scores @ (abs(weights) / abs(weights).sum())
    nodes = totals[:, :split]
    control = space.pack(0 * nodes, surprise[..., None], centre[..., None])
    return space.pack(nodes, means * weights[None, None], scores) - control

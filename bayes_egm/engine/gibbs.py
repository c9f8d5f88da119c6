"""The Gibbs sweep that serves every family, and Rao-Blackwellised moments of its states.

Both work in single precision whatever JAX is set to: Monte Carlo error dwarfs the rounding.
``free``, where given, is a boolean array shaped like the codes; a False cell is clamped.
"""

import math
from functools import partial, reduce
from operator import add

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
    p, count, codes = space.num_nodes, codes.shape[1], jnp.asarray(codes, jnp.int32)
    edges, logits, table, signs = _tables(space, theta)
    shifts, by = _row_tables(space, theta, codes)
    binary, screened = space.num_codes == 2, space.min_total is not None
    num_blocks = math.ceil((p / 2) ** 0.5) if binary or p > _MOST_IN_ONE_BLOCK else 1
    size = -(-p // num_blocks)
    starts = np.minimum(np.arange(num_blocks) * size, p - size)
    members = starts[:, None] + np.arange(size)
    elsewhere = (members[..., None] != np.arange(p)).all(axis=1)[:, None]
    outside = edges[..., members, :] * elsewhere.reshape(*[1] * (edges.ndim - 2), *elsewhere.shape)
    inside = edges[..., members[..., None], members[:, None]]
    noise = uniforms(key, (num_blocks, size, count))
    values = jnp.asarray(np.nan_to_num(space.values), jnp.float32)
    greatest = jnp.asarray(space.greatest, jnp.float32)

    def update_block(block: int, state: tuple) -> tuple:
        (whole, total), start = state, jnp.minimum(block * size, p - size)
        fields = jnp.zeros_like(whole[0])
        if num_blocks > 1:
            fields = _pull(outside[..., block, :, :], whole[0], by)
        if shifts is not None:
            fields += jax.lax.dynamic_slice_in_dim(shifts, start, size)

        def update(place: int, state: tuple) -> tuple:
            (own, total), node = state, start + place
            pull = fields[place] + _pull(inside[..., block, place, :], own[0], by)
            pull = pull.reshape(1, -1, count)
            if screened:
                total -= values[node][own[-1][place].astype(jnp.int32)]
                needed = jnp.minimum(space.min_total - total, greatest[node])
            if binary:
                odds_against = jnp.exp(logits[node, 0] - logits[node, 1] - pull[0, 0])
                new = (noise[block, place] * (1 + odds_against) < 1).astype(jnp.int32)
                new = jnp.where(values[node, 0] < needed, 1, new) if screened else new
            else:
                odds = logits[node][:, None] + ((table[node] * signs[None])[..., None] * pull).sum(
                    1
                )
                if screened:
                    odds = jnp.where(values[node][:, None] < needed[None], -np.inf, odds)
                new = choose(odds, noise[block, place])
            if free is not None:
                new = jnp.where(jnp.asarray(free)[node], new, codes[node])
            rows = (new.astype(jnp.float32),) if binary else (table[node].T[:, new].ravel(), new)
            total = total + values[node][new] if screened else None
            return jax.tree.map(partial(_put, place), own, rows), total

        own = tuple(jax.lax.dynamic_slice_in_dim(x, start, size) for x in whole)
        own, total = jax.lax.fori_loop(0, size, update, (own, total))
        return jax.tree.map(partial(_put, start), whole, own), total

    whole = (
        (codes[:p].astype(jnp.float32),)
        if binary
        else (space.look_up(table, codes).reshape(p, -1), codes[:p])
    )
    total = space.look_up(values, codes).sum(axis=0) if screened else None
    first = 0 if free is None else jnp.argmax(jnp.asarray(free).any(axis=1)) // size
    whole = jax.lax.fori_loop(first, num_blocks, update_block, (whole, total))[0]
    return space.with_patterns(whole[-1].astype(jnp.int32), codes[-1])


def _pull(edges: Array, scores: Array, by: Array | None) -> jax.Array:
    """edges @ scores. With moderators ``edges`` is a stack, which each chain weights ``by``."""
    if by is None:
        return edges @ scores
    # XLA is several times slower at a sum over the first axis.
    return reduce(
        add,
        (
            (one @ scores) * w.reshape(*[1] * (one.ndim - 1), -1)
            for one, w in zip(edges, by, strict=True)
        ),
    )


def _put(start: Array, whole: Array, rows: Array) -> jax.Array:
    return jax.lax.dynamic_update_slice_in_dim(whole, jnp.atleast_2d(rows), start, 0)


def _tables(space: StateSpace, theta: Array) -> tuple[jax.Array, ...]:
    """Twice the couplings, with any moderation stacked after them, and node logits, scores, signs.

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
        factor = rise @ (scores[:, 1] - scores[:, 0]).T
    else:
        factor = np.ones(edges.shape, np.float32)
    edges = edges * factor
    if space.num_moderators:
        moderation = 2 * space.edge_set.matrix(space.moderation(theta)) * factor[None]
        edges = jnp.concatenate([edges[None], moderation])
    return edges, logits, jnp.asarray(scores), jnp.asarray(signs)


def _row_tables(space: StateSpace, theta: Array, codes: Array) -> tuple[Array, Array]:
    """(p, chains) what covariates add to the fields of ``_tables``, and its stack's weights."""
    if not space.terms:
        return None, None
    theta, scores = jnp.asarray(theta, jnp.float32), space.scores[..., 0].astype(np.float32)
    covariates, sign = space.covariates(codes, np.float32), float(space.signs[0])
    effects, count = space.effects(theta), space.num_moderators
    if space.num_codes == 2:
        at_lowest = 2 * sign * space.edge_set.matrix(space.moderation(theta)) @ scores[:, 0]
        effects = effects.at[:count].add(at_lowest) * (scores[:, 1] - scores[:, 0])[None]
    else:
        effects = sign * effects
    by = jnp.vstack([jnp.ones_like(covariates[:1]), covariates[:count]]) if count else None
    return effects.T @ covariates, by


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
    scores, own = space.look_up(table[..., split:], codes), codes[: space.num_nodes]
    free = None if free is None else free[: space.num_nodes]
    if space.num_codes == 2 and space.min_total is None:
        (edges, logits, *_), (shifts, by) = _tables(space, theta), _row_tables(space, theta, codes)
        pull = _pull(edges, own.astype(jnp.float32), by) + (0 if shifts is None else shifts)
        second = jax.nn.sigmoid(logits[:, 1:] - logits[:, :1] + pull)
        second = second if free is None else jnp.where(free, second, own)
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
    weighted = means * weights[None, None]
    summed = space.stack(codes, space.pack(nodes, weighted, scores) - control, weighted, scores)
    if not space.num_moderators:
        return summed
    misses = scores * weights[None, None] - weighted
    controls = [
        space.pack(control[:0], (misses @ by)[..., None], centre[..., None])
        for by in space.covariates(codes, np.float32)[: space.num_moderators]
    ]
    return summed.at[space.pairs.stop : space.pair_terms.stop].add(-jnp.concatenate(controls))

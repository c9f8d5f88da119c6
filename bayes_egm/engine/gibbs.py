"""The Gibbs sweep that serves every family, and Rao-Blackwellised moments of its states.

Both work in single precision whatever JAX is set to: Monte Carlo error dwarfs the rounding.
``free``, where given, is a boolean array shaped like the codes; a False cell is clamped.
"""

import math
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from bayes_egm.data.nodes.continuous import codes_of, positions
from bayes_egm.engine.continuous import Gaussians
from bayes_egm.engine.randomness import choose, normal_positions, uniforms
from bayes_egm.model import Array, Blocks, Machine, StateSpace, gaussian, layer_space, namespace

#: With more than two codes the draw outweighs the fields, and blocks pay only beyond this.
_MOST_IN_ONE_BLOCK = 48


def sweep(
    space: StateSpace,
    theta: Array,
    codes: Array,
    key: jax.Array,
    free: Array | None = None,
    tables: tuple = (),
) -> jax.Array:
    """Redraw each node in turn from its conditional, in all (p, chains) ``codes`` at once.

    Continuous nodes are then drawn once more, all together, in the chains where all are free,
    provided that the chains share their edges and their variances.
    """
    codes = jnp.asarray(codes, jnp.int32)
    codes = _sweep(space, tables or _tables(space, theta, codes), codes, key, free)
    units = space.units
    differ = units.num_edge_regressors or units.num_edge_shifts or units.shaped
    if space.continuous.sum() < 2 or differ:
        return codes
    return _with_normals(space, jnp.asarray(theta, jnp.float32), codes, key, free)


def _sweep(
    space: StateSpace, tables: tuple, codes: Array, key: jax.Array, free: Array | None
) -> jax.Array:
    """``tables`` are ``_tables``.

    The nodes go in blocks: one matrix product gives what the other blocks add to a block's fields.
    The last block may overlap the one before, and a node that is drawn twice does no harm.
    """
    p, count, (edges, logits, table, signs, shifts) = space.num_nodes, codes.shape[1], tables
    binary, truncated = space.num_codes == 2, space.least_total is not None
    in_blocks = (binary or p > _MOST_IN_ONE_BLOCK) and not space.has_blocks
    num_blocks = math.ceil((p / 2) ** 0.5) if in_blocks else 1
    size = -(-p // num_blocks)
    starts = np.minimum(np.arange(num_blocks) * size, p - size)
    members = starts[:, None] + np.arange(size)
    elsewhere = (members[..., None] != np.arange(p)).all(axis=1)[:, None]
    if space.has_blocks:  # a node has W rows of scores, and the last node needs room for them
        width, firsts = space.slots.shape[1], jnp.asarray(space.slots[:, 0])
        inside = jnp.pad(edges, [(0, 0), (0, 0), (0, width)])[:, space.slots]
        shifts = None if shifts is None else shifts[space.slots]
    else:
        outside = edges[:, members] * elsewhere[None]
        inside = edges[:, members[..., None], members[:, None]]
    noise, continuous = uniforms(key, (num_blocks, size, count)), jnp.asarray(space.continuous)
    signed = table * signs[None, None]
    if truncated:
        values = jnp.asarray(np.nan_to_num(space.values), jnp.float32)
        greatest = jnp.asarray(space.greatest, jnp.float32)

    def update_block(block: int, state: tuple) -> tuple:
        (whole, total), start = state, jnp.minimum(block * size, p - size)
        fields = jnp.zeros_like(whole[0])
        if space.has_blocks:
            fields = jnp.zeros((p, width, count), jnp.float32)
        if num_blocks > 1:
            fields = _pull(space, codes, outside[:, block], whole[0])
        if shifts is not None:
            fields += jax.lax.dynamic_slice_in_dim(shifts, start, size)

        def update(place: int, state: tuple) -> tuple:
            (own, total), node = state, start + place
            row = inside[:, place] if space.has_blocks else inside[:, block, place]
            pull = fields[place] + _pull(space, codes, row, own[0])
            pull = pull.reshape(1, -1, count)
            if truncated:
                total -= values[node][own[-1][place].astype(jnp.int32)]
                needed = jnp.minimum(space.least_total - total, greatest[node])
            if binary:
                odds_against = jnp.exp(logits[node, 0] - logits[node, 1] - pull[0, 0])
                new = (noise[block, place] * (1 + odds_against) < 1).astype(jnp.int32)
                new = jnp.where(values[node, 0] < needed, 1, new) if truncated else new
            else:
                odds = logits[node] + (signed[node][..., None] * pull).sum(1)
                if truncated:
                    odds = jnp.where(values[node][:, None] < needed[None], -np.inf, odds)
                new = choose(odds, noise[block, place])
                if space.continuous.any():
                    z = normal_positions(odds[None], noise[block, place][None])[0]
                    new = jnp.where(continuous[node], codes_of(z), new)
            if free is not None:
                new = jnp.where(jnp.asarray(free)[node], new, codes[node])
            total = total + values[node][new] if truncated else None
            if binary:
                return (_put(place, own[0], new.astype(jnp.float32)),), total
            scores = table[node].T[:, new]
            if space.continuous.any():
                score = gaussian.SCORE * positions(new, np.float32)
                scores = jnp.where(continuous[node], score[None], scores)
            if space.has_blocks:
                old = jax.lax.dynamic_slice_in_dim(own[0], firsts[node], width)
                scores = jnp.where(jnp.asarray(space.slots)[node][:, None] < 0, old, scores)
                return (_put(firsts[node], own[0], scores), _put(place, own[1], new)), total
            return (_put(place, own[0], scores.ravel()), _put(place, own[1], new)), total

        if num_blocks == 1:
            return jax.lax.fori_loop(0, size, update, (whole, total))
        own = tuple(jax.lax.dynamic_slice_in_dim(x, start, size) for x in whole)
        own, total = jax.lax.fori_loop(0, size, update, (own, total))
        return jax.tree.map(partial(_put, start), whole, own), total

    whole: tuple = (codes[:p].astype(jnp.float32),)
    if not binary:
        scores = space.scores_at(codes, np.float32).reshape(space.num_scores, -1)
        whole = jnp.pad(scores, ((0, width), (0, 0))) if space.has_blocks else scores, codes[:p]
    total = space.look_up(values, codes).sum(axis=0) if truncated else None
    first = 0 if free is None else jnp.argmax(jnp.asarray(free).any(axis=1)) // size
    whole = jax.lax.fori_loop(first, num_blocks, update_block, (whole, total))[0]
    return space.with_units(whole[-1].astype(jnp.int32), codes[-1])


def _with_normals(
    space: StateSpace, theta: Array, codes: Array, key: jax.Array, free: Array | None
) -> jax.Array:
    """A joint draw, which is not slowed by strong edges among the continuous nodes."""
    nodes, scores = np.flatnonzero(space.continuous), space.scores_at(codes, np.float32)[:, 0]
    shifts = space.row_shifts(theta, codes)[space.slots[nodes, 0], 0] if space.varies else None
    z = Gaussians.of(space, theta).draw(scores, jax.random.fold_in(key, 1), shifts)
    wanted = jnp.isfinite(z) if free is None else jnp.isfinite(z) & jnp.asarray(free)[nodes]
    return codes.at[nodes].set(jnp.where(wanted.all(axis=0)[None], codes_of(z), codes[nodes]))


def _pull(space: StateSpace, codes: Array, edges: Array, scores: Array) -> jax.Array:
    """From a stack of ``couplings``, each chain's own times its scores."""
    return space.units.pull(edges, scores, codes[-1]) if len(edges) > 1 else edges[0] @ scores


def _put(start: Array, whole: Array, rows: Array) -> jax.Array:
    return jax.lax.dynamic_update_slice_in_dim(whole, jnp.atleast_2d(rows), start, 0)


def _tables(space: StateSpace, theta: Array, codes: Array) -> tuple:
    """Twice the stacked ``couplings``, node logits, scores, signs, and any (A, chains) shifts.

    Two-valued nodes are restated with the scores 0 and 1, so that a code is its own score. For any
    others, the logits are ``row_logits``.
    """
    theta, scores = jnp.asarray(theta, jnp.float32), space.node_scores.astype(np.float32)
    edges, logits = 2 * space.cell_set.matrix(space.couplings(theta)), space.node_logits(theta)
    signs, shifts = space.signs.astype("f4"), None
    if space.varies:
        shifts = space.row_shifts(theta, codes)[:, 0]
    if space.num_codes > 2:
        shifts = shifts * signs[0] if shifts is not None and len(signs) == 1 else None
        logits = space.row_logits(theta, codes)
        return edges, logits, jnp.asarray(scores), jnp.asarray(signs), shifts
    low, rise = scores[:, 0], scores[:, 1] - scores[:, 0]
    at_lowest = (edges * ((rise * signs[None]) @ low.T)[None]).sum(axis=2)
    if shifts is not None:
        ones = jnp.ones((1, codes.shape[1]), jnp.float32)
        shifts = shifts * rise[:, :1] + _pull(space, codes, at_lowest[..., None], ones)
    else:
        logits = logits.at[:, 1].add(at_lowest[0])
    edges *= ((rise * signs[None]) @ rise.T)[None]
    return edges, logits, jnp.asarray(scores), jnp.asarray(signs), shifts


def sweep_layer(
    weights: Array, fields: Array, states: Array, key: jax.Array, free: Array | None = None
) -> jax.Array:
    """The sweep of (m, chains) binary float states, each chain under ``fields`` of its own.

    ``weights`` (m, m) holds 2 θ_jk above its diagonal, and zeros elsewhere.
    """
    size = len(weights)
    logits, scores = jnp.zeros((size, 2), jnp.float32), jnp.zeros((size, 2, 1), jnp.float32)
    tables = (weights + weights.T)[None], logits, scores, jnp.ones(1, jnp.float32), fields
    codes = _sweep(layer_space(size), tables, states.astype(jnp.int32), key, free)
    return codes.astype(jnp.float32)


def sweep_layers(
    machine: Machine, packed: Array, states: Blocks, key: jax.Array, free: Blocks | None = None
) -> Blocks:
    """The sweep of a machine's float states. A layer with no edge inside moves at once."""
    states, (biases, weights) = list(states), machine.unpack_weights(packed)
    noise = machine.split(uniforms(key, (machine.num_nodes, states[0].shape[1])))
    for block in (*range(1, len(states), 2), *range(0, len(states), 2)):
        fields = biases[block][:, None] + machine.pull(weights, states, block, within=False)
        old, own = states[block], None if free is None else free[block]
        if (block, block) in machine.links and len(old) > 1:
            within = weights[machine.links.index((block, block))]
            move = partial(
                sweep_layer, within, fields, key=jax.random.fold_in(key, block), free=own
            )
            states[block] = (
                move(old) if own is None else jax.lax.cond(own.any(), move, lambda x: x, old)
            )
        else:
            new = (noise[block] < jax.nn.sigmoid(fields)).astype(jnp.float32)
            states[block] = new if own is None else jnp.where(own, new, old)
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
    codes = jnp.asarray(codes, jnp.int32)
    tables = _tables(space, theta, codes)
    return jax.lax.fori_loop(
        0,
        count,
        lambda at, x: sweep(space, theta, x, jax.random.fold_in(key, at), free, tables),
        codes,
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
    tables = space.node_statistics, space.node_scores
    table = namespace(*tables).concatenate(tables, axis=2).astype(np.float32)
    scores, own = space.scores_at(codes, np.float32), codes[: space.num_nodes]
    free = None if free is None else free[: space.num_nodes]
    if space.num_codes == 2 and space.least_total is None:
        edges, logits, *_, shifts = _tables(space, theta, codes)
        pull = _pull(space, codes, edges, own.astype(jnp.float32)) + (
            0 if shifts is None else shifts
        )
        second = jax.nn.sigmoid(logits[:, 1:] - logits[:, :1] + pull)
        second = second if free is None else jnp.where(free, second, own)
        low, rise = table[:, 0], table[:, 1] - table[:, 0]
        means = second[:, None] * rise[:, split:, None] + low[:, split:, None]
        each, totals = None, weights.sum() * low + (second @ weights)[:, None] * rise
    else:
        mass = space.masses(space.conditional_logits(theta, codes))
        means = jnp.einsum("pks,pkc->psc", table, mass)
        if free is not None:
            means = jnp.where(free[:, None], means, space.look_up(table, codes))
        each, means, totals = means[:, :split], means[:, split:], means @ weights
        if space.has_blocks:
            means = means[space.slots >= 0][:, None]
    # A control variate of mean zero. Without it, averaging one node of a pair and not the other
    # adds noise in proportion to their mean scores, which piles up in sums over a node's pairs.
    nodes, weighted, units = totals[:, :split], means * weights[None, None], space.units
    misses, shares = weighted - scores * weights[None, None], abs(weights) / abs(weights).sum()
    centre = (scores @ shares)[..., None]
    if units.num_edge_shifts:  # each has a centre of its own
        sums = units.totals(jnp.vstack([scores[:, 0] * shares[None], shares]), codes[-1], True)
        centres = sums[:, :-1] / sums[:, -1:].clip(1e-30)
        centre = jnp.broadcast_to(centres[units.index_of(codes[-1], True)].T[:, None], scores.shape)
    pooled = misses if units.num_edge_shifts else misses.sum(axis=-1, keepdims=True)
    packed = space.pack(nodes, weighted, scores) + space.pack(0 * nodes, pooled, centre)
    control = misses, jnp.broadcast_to(centre, scores.shape)
    return space.stack(codes, packed, weighted, scores, each, weights, (control,))

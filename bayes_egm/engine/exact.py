"""log z by summing over every state.

Split the nodes into blocks a, b and c. Every term of log q involves at most two of them, so

    z = Σ_{a,c} exp(L_ac) Σ_b exp(L_ab) exp(L_bc),

and the inner sum is a matrix product. For N states that takes N multiply-adds but only about
3 N^(2/3) exponentials. Under a least total there is one such product for each total of b.
Continuous nodes are integrated out first.
"""

import itertools
from functools import lru_cache, partial, reduce
from operator import add
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from bayes_egm.data.nodes.continuous import codes_of
from bayes_egm.engine.continuous import Gaussians
from bayes_egm.engine.normalizer import Normalizer
from bayes_egm.errors import InputError
from bayes_egm.model import MOST_STATES, Array, StateSpace, namespace, pytree

#: Up to this many, one product with the table of all states is quicker than the split, and far
#: quicker to compile.
_MOST_TABULATED = 2**9
_TERMS_AT_ONCE = 2**18


class _Blocks(NamedTuple):
    """The states of the three blocks, stacked. Codes of the nodes outside a block are zero."""

    codes: np.ndarray  # (states, p)
    inside: np.ndarray  # (states, p) whether a node is in the state's block
    parts: tuple[slice, slice, slice]

    def entries(self, table: Array, nodes: np.ndarray) -> Array:
        """(states, nodes, ...) from a (nodes, K, ...) table, and zero outside a state's block."""
        inside = self.inside[:, nodes].reshape(-1, len(nodes), *[1] * (table.ndim - 2))
        return namespace(table).where(inside, table[np.arange(len(nodes)), self.codes[:, nodes]], 0)

    def sums(self, table: Array) -> Array:
        """(states,) the sum of a (p, K) table over each state's own nodes."""
        return self.entries(table, np.arange(len(table))).sum(axis=1)


@lru_cache(maxsize=8)
def _split(supports: tuple[tuple[int, ...], ...], continuous: tuple[bool, ...]) -> _Blocks:
    members: list[list[int]] = [[], [], []]
    sizes, discrete = np.ones(3, int), np.flatnonzero(np.logical_not(continuous)).tolist()
    for node in sorted(discrete, key=lambda node: -len(supports[node])):
        block = int(sizes.argmin())
        members[block].append(node)
        sizes[block] *= len(supports[node])
    ends = np.cumsum(sizes)
    a, b, c = (slice(end - size, end) for end, size in zip(ends, sizes, strict=True))
    codes = np.zeros((ends[-1], len(supports)), np.int32)
    inside = np.zeros(codes.shape, bool)
    for part, nodes in zip((a, b, c), members, strict=True):
        codes[part, nodes] = list(itertools.product(*(supports[node] for node in nodes)))
        inside[part, nodes] = True
    return _Blocks(codes, inside, (a, b, c))


def _blocks(space: StateSpace) -> _Blocks:
    return _split(space.enumerated, tuple(space.continuous.tolist()))


@lru_cache(maxsize=32)
def _table(space: StateSpace) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Of every state: (p, N) codes, (N, d) statistics and (N,) the base measure."""
    codes = np.array(list(itertools.product(*space.enumerated)), np.int32).T
    return codes, space.statistics(codes), space.look_up(space.log_base, codes).sum(axis=0)


def _outer_terms(
    space: StateSpace, ab: jax.Array, bc: jax.Array, ac: jax.Array, least: Array | None
) -> tuple[jax.Array, jax.Array]:
    """(shift, terms), with Σ_b q(a, b, c) = exp(shift) terms[a, c]."""
    left = jax.lax.stop_gradient(ab.max(axis=1, keepdims=True))
    right = jax.lax.stop_gradient(bc.max(axis=0, keepdims=True))
    product = partial(jnp.matmul, precision="highest")
    ab, bc = jnp.exp(ab - left), jnp.exp(bc - right)
    if least is None:
        inner = product(ab, bc)
    else:
        a, b, c = (_blocks(space).sums(space.values)[part] for part in _blocks(space).parts)
        lacking = least - jnp.asarray(a)[:, None] - c[None]
        parts = {total: np.flatnonzero(b == total) for total in np.unique(b).tolist()}
        inner = reduce(
            add, (product(ab[:, at], bc[at]) * (lacking <= t) for t, at in parts.items())
        )
    bound = ac + left + right
    shift = jax.lax.stop_gradient(bound.max())
    return shift, jnp.exp(bound - shift) * inner


@pytree
class Exact(Normalizer):
    """The sum over all states of a space whose rows share θ.

    Attributes:
        least: takes the place of the space's ``least_total``.
        shift: (A,) adds to the log density per unit of each score.
    """

    space: StateSpace
    least: Array | None = None
    shift: Array | None = None

    @property
    def _is_tabulated(self) -> bool:
        return self.space.num_states <= _MOST_TABULATED and not self.space.kinds

    @property
    def _least(self) -> Array | None:
        return self.space.least_total if self.least is None else self.least

    def __post_init__(self) -> None:
        _require_summable(self.space)

    def _tabulated_log_q(self, theta: jax.Array) -> jax.Array:
        space, (codes, statistics, base) = self.space, _table(self.space)
        log_q = jnp.matmul(statistics.astype(theta.dtype), theta, precision="highest")
        log_q += base.astype(theta.dtype)
        if self.shift is not None:
            log_q += self.shift @ space.scores_at(codes, theta.dtype)[:, 0]
        if self._least is None:
            return log_q
        return jnp.where(space.decode(codes).sum(1) < self._least, -np.inf, log_q)

    def _block_scores(self, dtype: Any) -> Array:
        """(R, states, A)."""
        space = self.space
        return _blocks(space).entries(space.scores.astype(dtype), space.owners).transpose(2, 0, 1)

    # By default a GPU keeps about three digits of a product in single precision.
    @jax.default_matmul_precision("highest")
    def _block_logits(self, theta: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
        """L_ab, L_bc and L_ac."""
        space, blocks, factors = self.space, _blocks(self.space), self._block_scores(theta.dtype)
        (a, b, c), edges = blocks.parts, space.edges(theta)
        statistics = blocks.entries(space.node_statistics, np.arange(space.num_nodes))
        own = (
            statistics.reshape(len(statistics), -1).astype(theta.dtype) @ theta[: space.pairs.start]
        )
        own += blocks.sums(space.log_base).astype(theta.dtype)
        if self.shift is not None:
            own += factors[0] @ self.shift
        if space.continuous.any():
            rest = Gaussians.of(space, theta, self.shift)
            own = (own + factors[0] @ rest.shift).at[a].add(rest.log_z)
            edges += rest.edges
        ab = bc = ac = jnp.zeros((1, 1), theta.dtype)
        for sign, scores in zip(space.signs.tolist(), factors, strict=True):
            pull = (sign * scores) @ edges
            own += (pull * scores).sum(axis=1)
            ab += pull[a] @ (2 * scores[b].T)
            bc += pull[b] @ (2 * scores[c].T)
            ac += pull[a] @ (2 * scores[c].T)
        return ab + own[None, b], bc, ac + own[a, None] + own[None, c]

    def log_z(self, theta: Array) -> jax.Array:
        if self._is_tabulated:
            return jax.nn.logsumexp(self._tabulated_log_q(jnp.asarray(theta)))
        ab, bc, ac = self._block_logits(jnp.asarray(theta))
        shift, terms = _outer_terms(self.space, ab, bc, ac, self._least)
        total = terms.sum()
        # The shift is an upper bound. Should it be so loose that terms underflow, answer NaN,
        # never a number that is too small.
        limits = jnp.finfo(total.dtype)
        sound = total > float(limits.tiny) * self.space.num_states / float(limits.eps)
        return shift + jnp.log(jnp.where(sound, total, jnp.nan))

    def draw(self, theta: Array, key: jax.Array, num_rows: int) -> jax.Array:
        """(p, num_rows) codes of independent, exact draws."""
        theta = jnp.asarray(theta)
        if self._is_tabulated:
            mass = jax.nn.softmax(self._tabulated_log_q(theta))
            picks = jax.random.choice(key, len(mass), (num_rows,), p=mass)
            return jnp.asarray(_table(self.space)[0])[:, picks]
        blocks = _blocks(self.space)
        ab, bc, ac = self._block_logits(theta)
        terms = _outer_terms(self.space, ab, bc, ac, self._least)[1]
        outer_key, inner_key = jax.random.split(key)
        flat = jax.random.choice(
            outer_key, terms.size, (num_rows,), p=(terms / terms.sum()).ravel()
        )
        in_a, in_c = jnp.unravel_index(flat, terms.shape)
        totals = [jnp.asarray(blocks.sums(self.space.values)[part]) for part in blocks.parts]

        def draw_b(row: tuple) -> jax.Array:
            logits = ab[row[1]] + bc[:, row[2]]
            if self._least is not None:
                lacking = self._least - totals[0][row[1]] - totals[2][row[2]]
                logits = jnp.where(totals[1] < lacking, -np.inf, logits)
            return jax.random.categorical(row[0], logits)

        keys = jax.random.split(inner_key, num_rows)
        in_b = jax.lax.map(draw_b, (keys, in_a, in_c), batch_size=4096)

        def gathered(table: Array) -> jax.Array:
            a, b, c = (jnp.asarray(table[part]) for part in blocks.parts)
            return (a[in_a] + b[in_b] + c[in_c]).T

        if not self.space.continuous.any():
            return gathered(blocks.codes)
        scores = gathered(self._block_scores(theta.dtype)[0])
        z = Gaussians.of(self.space, theta, self.shift).draw(scores, jax.random.fold_in(key, 2))
        return gathered(blocks.codes).at[self.space.continuous].set(codes_of(z))


@pytree
class ExactByUnit:
    """The sum over all states in each unit. Where all rows share θ, there is one."""

    space: StateSpace

    def __post_init__(self) -> None:
        _require_summable(self.space)

    def log_z(self, theta: Array) -> jax.Array:
        """(units,)."""
        space, theta = self.space, jnp.asarray(theta)
        if not space.varies:
            return Exact(space).log_z(theta)[None]
        at_once = max(1, _TERMS_AT_ONCE // round(space.num_states ** (2 / 3)))

        def of_unit(unit: jax.Array) -> jax.Array:
            own, shift = space.of_unit(theta, unit)
            return Exact(space.unshifted, shift=shift).log_z(own)

        units = jnp.arange(space.num_units)
        return jax.lax.map(of_unit, units, batch_size=min(at_once, len(units)))


def _require_summable(space: StateSpace) -> None:
    if space.num_states > MOST_STATES:
        raise InputError(
            f"The exact likelihood would sum over 2^{space.num_states.bit_length() - 1} "
            f"states for these {space.num_nodes} nodes, and its limit is 2^30. Use "
            "--likelihood auto, which simulates. In your own NumPyro code, pass the model "
            "through `bayes_egm.bind` first."
        )

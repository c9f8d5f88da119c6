"""log z by summing over every state.

Split the nodes into blocks a, b and c. Every term of log q involves at most two of them, so

    z = Σ_{a,c} exp(L_ac) Σ_b exp(L_ab) exp(L_bc),

and the inner sum is a matrix product. For N states that takes N multiply-adds but only about
3 N^(2/3) exponentials. Under a cut-off there is one such product for each total of b.
"""

import itertools
from functools import lru_cache, partial, reduce
from operator import add
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from bayes_egm.engine.normalizer import Normalizer
from bayes_egm.errors import InputError
from bayes_egm.model import Array, StateSpace, pytree, static

#: The most states that ``Exact`` accepts.
MOST_STATES = 2**30
#: Up to this many, one product with the table of all states is quicker than the split, and far
#: quicker to compile.
_MOST_TABULATED = 2**9
_TERMS_AT_ONCE = 2**18


class _Blocks(NamedTuple):
    """The states of the three blocks, stacked. Entries for nodes outside a block are zero."""

    codes: np.ndarray  # (states, p)
    node_statistics: np.ndarray  # (states, p S)
    scores: np.ndarray  # (R, states, p)
    log_base: np.ndarray  # (states,)
    totals: np.ndarray  # (states,)
    parts: tuple[slice, slice, slice]


@lru_cache(maxsize=8)
def _blocks(space: StateSpace) -> _Blocks:
    supports = [np.flatnonzero(row) for row in space.possible]
    members: list[list[int]] = [[], [], []]
    sizes = np.ones(3, int)
    for node in sorted(range(space.num_nodes), key=lambda node: -len(supports[node])):
        block = int(sizes.argmin())
        members[block].append(node)
        sizes[block] *= len(supports[node])
    ends = np.cumsum(sizes)
    a, b, c = (slice(end - size, end) for end, size in zip(ends, sizes, strict=True))
    codes = np.zeros((ends[-1], space.num_nodes), np.int32)
    inside = np.zeros(codes.shape, bool)
    for part, nodes in zip((a, b, c), members, strict=True):
        codes[part, nodes] = list(itertools.product(*(supports[node] for node in nodes)))
        inside[part, nodes] = True
    at = (np.arange(space.num_nodes), codes)
    return _Blocks(
        codes,
        (space.node_statistics[at] * inside[..., None]).reshape(len(codes), -1),
        np.moveaxis(space.scores[at] * inside[..., None], 2, 0),
        np.where(inside, space.log_base[at], 0).sum(axis=1),
        np.where(inside, space.values[at], 0).sum(axis=1),
        (a, b, c),
    )


# By default a GPU keeps about three digits of a product in single precision.
@jax.default_matmul_precision("highest")
def _block_logits(space: StateSpace, theta: Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    """L_ab, L_bc and L_ac."""
    blocks = _blocks(space)
    a, b, c = blocks.parts
    theta = jnp.asarray(theta)
    own = blocks.node_statistics.astype(theta.dtype) @ theta[: space.num_node_terms]
    own += blocks.log_base.astype(theta.dtype)
    edges = space.edges(theta)
    ab = bc = ac = jnp.zeros((1, 1), theta.dtype)
    for sign, scores in zip(space.signs.tolist(), blocks.scores.astype(theta.dtype), strict=True):
        pull = (sign * scores) @ edges
        own += (pull * scores).sum(axis=1)
        ab += pull[a] @ (2 * scores[b].T)
        bc += pull[b] @ (2 * scores[c].T)
        ac += pull[a] @ (2 * scores[c].T)
    return ab + own[None, b], bc, ac + own[a, None] + own[None, c]


@lru_cache(maxsize=32)
def _table(space: StateSpace) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Of every state: (p, N) codes, (N, d) statistics and (N,) the base measure."""
    codes = np.array(list(itertools.product(*map(np.flatnonzero, space.possible))), np.int32).T
    return codes, space.statistics(codes), space.look_up(space.log_base, codes).sum(axis=0)


def _tabulated_log_q(space: StateSpace, theta: Array, least: Array | None) -> jax.Array:
    codes, statistics, base = _table(space)
    log_q = jnp.matmul(statistics.astype(theta.dtype), theta, precision="highest")
    log_q += base.astype(theta.dtype)
    return log_q if least is None else jnp.where(space.decode(codes).sum(1) < least, -np.inf, log_q)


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
        a, b, c = (_blocks(space).totals[part] for part in _blocks(space).parts)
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
    """The sum over all states of a space without covariates.

    ``least``, which may be traced, takes the place of the space's own cut-off.
    """

    space: StateSpace = static()
    least: Array | None = None

    @property
    def _least(self) -> Array | None:
        return self.space.min_total if self.least is None else self.least

    def __post_init__(self) -> None:
        if self.space.num_states > MOST_STATES:
            raise InputError(
                f"The exact likelihood would sum over 2^{self.space.num_states.bit_length() - 1} "
                f"states for these {self.space.num_nodes} nodes, and its limit is 2^30. Use "
                "--likelihood auto, which simulates. In your own NumPyro code, pass the model "
                "through `bayes_egm.bind` first."
            )

    def log_z(self, theta: Array) -> jax.Array:
        if self.space.num_states <= _MOST_TABULATED:
            return jax.nn.logsumexp(_tabulated_log_q(self.space, jnp.asarray(theta), self._least))
        ab, bc, ac = _block_logits(self.space, theta)
        shift, terms = _outer_terms(self.space, ab, bc, ac, self._least)
        total = terms.sum()
        # The shift is an upper bound. Should it be so loose that terms underflow, answer NaN,
        # never a number that is too small.
        limits = jnp.finfo(total.dtype)
        sound = total > float(limits.tiny) * self.space.num_states / float(limits.eps)
        return shift + jnp.log(jnp.where(sound, total, jnp.nan))

    def draw(self, theta: Array, key: jax.Array, num_rows: int) -> jax.Array:
        """(p, num_rows) codes of independent, exact draws."""
        if self.space.num_states <= _MOST_TABULATED:
            mass = jax.nn.softmax(_tabulated_log_q(self.space, jnp.asarray(theta), self._least))
            picks = jax.random.choice(key, len(mass), (num_rows,), p=mass)
            return jnp.asarray(_table(self.space)[0])[:, picks]
        blocks = _blocks(self.space)
        ab, bc, ac = _block_logits(self.space, theta)
        terms = _outer_terms(self.space, ab, bc, ac, self._least)[1]
        outer_key, inner_key = jax.random.split(key)
        flat = jax.random.choice(
            outer_key, terms.size, (num_rows,), p=(terms / terms.sum()).ravel()
        )
        in_a, in_c = jnp.unravel_index(flat, terms.shape)
        totals = [jnp.asarray(blocks.totals[part]) for part in blocks.parts]

        def draw_b(row: tuple) -> jax.Array:
            logits = ab[row[1]] + bc[:, row[2]]
            if self._least is not None:
                lacking = self._least - totals[0][row[1]] - totals[2][row[2]]
                logits = jnp.where(totals[1] < lacking, -np.inf, logits)
            return jax.random.categorical(row[0], logits)

        keys = jax.random.split(inner_key, num_rows)
        in_b = jax.lax.map(draw_b, (keys, in_a, in_c), batch_size=4096)
        a, b, c = (jnp.asarray(blocks.codes[part]) for part in blocks.parts)
        return (a[in_a] + b[in_b] + c[in_c]).T


@pytree
class ExactByPattern:
    """The sum over all states at each distinct row of covariates; without any, at the one."""

    space: StateSpace = static()

    def __post_init__(self) -> None:
        Exact(self.space.local)
        if self.space.num_states * self.space.num_patterns > MOST_STATES:
            raise InputError(
                f"The exact likelihood would sum over {self.space.num_states:,} states at each of "
                f"{self.space.num_patterns:,} distinct rows of covariates, and its limit is 2^30 "
                "in all. Use --likelihood auto, which simulates."
            )

    def log_z(self, theta: Array) -> jax.Array:
        """(patterns,)."""
        space, theta = self.space, jnp.asarray(theta)
        if not space.terms:
            return Exact(space).log_z(theta)[None]
        at_once = max(1, _TERMS_AT_ONCE // round(space.num_states ** (2 / 3)))
        return jax.lax.map(
            lambda covariates: Exact(space.local).log_z(space.localise(theta, covariates)),
            space.patterns.T,
            batch_size=min(at_once, space.num_patterns),
        )

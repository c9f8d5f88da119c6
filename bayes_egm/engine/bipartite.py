"""Exact sums for a machine with two sides, one of which has a closed form given the other."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import logsumexp

from bayes_egm.engine.clamped import condition
from bayes_egm.model import GAP, Array, Machine

_TERMS_AT_ONCE = 2**20


def _sides(machine: Machine, gaps: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(nodes,) the odd side; (rows,) whether it has the fewer gaps, and how many that side has."""
    odd = np.repeat(np.arange(len(machine.layers)) % 2 == 1, machine.layers)
    on_odd, on_even = gaps[odd].sum(axis=0), gaps[~odd].sum(axis=0)
    sizes = np.minimum(on_odd, on_even)
    return odd, on_odd < on_even, np.minimum(-(-sizes // 4) * 4, sizes.max())  # few compilations


def side_work(machine: Machine, codes: np.ndarray) -> np.ndarray:
    """(rows,) the cost of ``summed_sides``, in states of a plain sum, which are dearer by four."""
    gaps = codes == GAP
    sizes = _sides(machine, gaps)[2]
    return 2.0 ** sizes.clip(max=64) * np.maximum(gaps.any(axis=1).sum() - sizes, 1) / 4


def summed_sides(machine: Machine, theta: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """(rows,) log q summed over each row's gaps. The side with fewer of them is enumerated."""
    gaps = codes == GAP
    odd, fewer_odd, sizes = _sides(machine, gaps)
    observed, logits = condition(machine, theta, codes)
    fields = np.where(gaps, logits[:, 1] - logits[:, 0], -np.inf)
    edges, sums = 2 * machine.edges(theta), np.full(len(sizes), np.nan)
    for side, chosen in ((odd, fewer_odd), (~odd, ~fewer_odd)):
        other = ~side & gaps.any(axis=1)
        for size in np.unique(sizes[chosen]).tolist():
            rows = np.flatnonzero(chosen & (sizes == size))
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

"""Annealed importance sampling along the straight line between two parameter vectors."""

import jax
import jax.numpy as jnp

from bayes_egm.families.gibbs import sweep
from bayes_egm.families.space import StateSpace
from bayes_egm.families.theta import Array


def anneal(
    space: StateSpace,
    start: Array,
    end: Array,
    codes: Array,
    key: jax.Array,
    num_steps: Array,
    free: Array | None = None,
) -> tuple[jax.Array, jax.Array]:
    """Carry draws from p_start towards p_end, with one Gibbs sweep at each step.

    Returns their codes and log weights. The mean weight is unbiased for z(end) / z(start), and
    the weighted codes represent p_end. With ``free``, both hold for each row's own conditional.
    """
    start, change = jnp.asarray(start), (jnp.asarray(end) - start) / num_steps
    codes = jnp.asarray(codes, jnp.int32)

    def step(index: int, state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        codes, log_weights = state
        log_weights += space.dot_statistics(change, codes)
        theta = start + (index + 1) * change
        return sweep(space, theta, codes, jax.random.fold_in(key, index), free), log_weights

    return jax.lax.fori_loop(0, num_steps, step, (codes, jnp.zeros(codes.shape[1], change.dtype)))

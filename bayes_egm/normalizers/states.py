"""Independent draws from p_θ, with no data to start from."""

from functools import partial

import jax
import jax.numpy as jnp

from bayes_egm.families.gibbs import sweeps
from bayes_egm.families.space import StateSpace
from bayes_egm.families.theta import Array
from bayes_egm.normalizers.annealing import anneal
from bayes_egm.normalizers.exact import QUICK_STATES, Exact
from bayes_egm.normalizers.independent import diagonal_draws

_LEAST_PARTICLES = 1024
_STAGES, _STEPS_PER_STAGE, _FINAL_SWEEPS = 10, 50, 100


@partial(jax.jit, static_argnums=(0, 3))
def draw_states(space: StateSpace, theta: Array, key: jax.Array, num_rows: int) -> jax.Array:
    """(p, num_rows) codes: exact where the states can be summed, else from ``annealed_draws``."""
    if space.num_states <= QUICK_STATES:
        return Exact(space).draw(theta, key, num_rows)
    return annealed_draws(space, theta, key, num_rows)


def annealed_draws(space: StateSpace, theta: Array, key: jax.Array, num_rows: int) -> jax.Array:
    """Sequential Monte Carlo from θ = 0, then Gibbs sweeps.

    Resampling on the way gives each mode its share of the rows, which plain Gibbs chains do not.
    """
    theta = jnp.asarray(theta)
    num_particles = max(num_rows, _LEAST_PARTICLES)
    start_key, path_key, final_key = jax.random.split(key, 3)

    def stage(index: int, codes: jax.Array) -> jax.Array:
        move_key, pick_key = jax.random.split(jax.random.fold_in(path_key, index))
        start, end = theta * index / _STAGES, theta * (index + 1) / _STAGES
        codes, log_weights = anneal(space, start, end, codes, move_key, _STEPS_PER_STAGE)
        points = (jnp.arange(num_particles) + jax.random.uniform(pick_key)) / num_particles
        picks = jnp.searchsorted(jnp.cumsum(jax.nn.softmax(log_weights)), points)
        return codes[:, jnp.minimum(picks, num_particles - 1)]

    codes = diagonal_draws(space, 0 * theta, start_key, num_particles)
    codes = jax.lax.fori_loop(0, _STAGES, stage, codes)
    order_key, sweep_key = jax.random.split(final_key)
    codes = codes[:, jax.random.permutation(order_key, num_particles)[:num_rows]]
    return sweeps(space, theta, codes, sweep_key, _FINAL_SWEEPS)

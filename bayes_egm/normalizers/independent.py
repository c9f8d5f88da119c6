"""The diagonal model p_φ, φ = diag(θ): independent nodes, so z(φ) has a closed form."""

import jax
import jax.numpy as jnp
import numpy as np

from bayes_egm.families.gibbs import choose, uniforms
from bayes_egm.families.space import StateSpace
from bayes_egm.families.theta import Array


def diagonal_part(space: StateSpace, theta: Array) -> Array:
    """φ: θ with its edges set to zero."""
    return theta * (np.arange(space.size) < space.num_node_terms)


def diagonal_draws(space: StateSpace, theta: Array, key: jax.Array, num_draws: int) -> jax.Array:
    """(p, num_draws) codes of independent draws from p_φ."""
    logits = space.node_logits(jnp.asarray(theta, jnp.float32))
    return choose(logits[..., None], uniforms(key, (space.num_nodes, num_draws)))

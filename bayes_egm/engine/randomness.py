"""Seeds, keys and categorical draws."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import ndtri

from bayes_egm.data.nodes.continuous import codes_of
from bayes_egm.errors import require_count
from bayes_egm.model import Array, StateSpace, gaussian

#: Half the spacing of ``uniforms``, which keeps them off zero.
HALF_STEP = 2.0**-24


def generator(seed: int) -> np.random.Generator:
    require_count("The seed", seed, 0)
    return np.random.default_rng(seed)


def random_key(rng: np.random.Generator) -> jax.Array:
    """A Philox key. On a CPU, Philox compiles and runs several times faster than Threefry."""
    bits: Array = rng.integers(2**32, size=2, dtype=np.uint32)
    return jax.random.wrap_key_data(bits, impl="philox4x32")


def uniforms(key: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    """Uniform numbers from JAX's quickest generator: they are a large part of a sweep's cost."""
    quick = jax.random.wrap_key_data(jax.random.bits(key, (1,), jnp.uint32), impl="philox2x32")
    return jax.random.uniform(quick, shape, jnp.float32)


def choose(logits: Array, uniform: Array) -> jax.Array:
    """Codes (..., rows) from logits (..., K, rows), by inverting the distribution function."""
    if logits.shape[-2] == 2:
        odds_against = jnp.exp(logits[..., 0, :] - logits[..., 1, :])
        return (uniform * (1 + odds_against) < 1).astype(jnp.int32)
    mass = jnp.exp(logits - logits.max(axis=-2, keepdims=True))
    # A triangular product is much quicker than cumsum on a CPU.
    running = jnp.matmul(np.tri(mass.shape[-2], dtype=np.float32), mass, precision="highest")
    return (running < uniform[..., None, :] * running[..., -1:, :]).sum(axis=-2, dtype=jnp.int32)


def normal_positions(logits: Array, uniform: Array) -> jax.Array:
    """z (nodes, rows) from the (nodes, K, rows) logits of continuous nodes."""
    mean, variance = gaussian.moments(logits)
    return mean + jnp.sqrt(variance) * ndtri(uniform + HALF_STEP)


def draw_nodes(space: StateSpace, logits: Array, uniform: Array) -> jax.Array:
    """``choose`` for (p, K, rows) logits, among which continuous nodes may be."""
    codes, own = choose(logits, uniform), space.continuous
    if not own.any():
        return codes
    return codes.at[own].set(codes_of(normal_positions(logits[own], uniform[own])))


def independent_codes(space: StateSpace, theta: Array, key: jax.Array, count: int) -> jax.Array:
    """(p, count) draws from the model without its edges."""
    logits = space.node_logits(jnp.asarray(theta, jnp.float32))
    return draw_nodes(space, logits[..., None], uniforms(key, (space.num_nodes, count)))

"""An unbiased, and sometimes negative, estimate of z(θ)⁻ⁿ, for a pseudo-marginal sampler.

Geyer's estimate with φ = diag(θ) is unbiased for μ = z(θ) / z(φ), but no power of it is. Let m be
one such estimate, and m_1, m_2, … further ones. With G ~ Gamma(n, 1) and K ~ Poisson(λ),

    W = m⁻ⁿ Π_{k ≤ K} (1 + G (1 − m_k / m) / λ)

has the mean m⁻ⁿ exp(G (1 − μ / m)) given G and m, and so the mean μ⁻ⁿ given m. G / m is the
auxiliary variable of μ⁻ⁿ = ∫ νⁿ⁻¹ exp(−ν μ) dν / Γ(n), and the product is the Poisson estimator of
that exponential. Since this holds whatever m is, λ may be chosen from the draws that gave m.
"""

import jax
import jax.numpy as jnp
from jax.scipy.special import logsumexp

from bayes_egm.engine import independent_codes
from bayes_egm.likelihoods.geyer import importance_weights
from bayes_egm.model import Array, StateSpace, pytree

#: Draws behind each m_k, and how many times as many are behind m.
BLOCK, _FIRST_BLOCKS = 2048, 4
#: The least λ. A factor is then negative only six standard deviations out.
FEWEST_BLOCKS = 8
#: The variance of log |W| that λ aims for. It loses about a quarter of the proposals.
_VARIANCE = 0.25


def log_variance(num_rows: Array, spread: Array, num_blocks: Array) -> Array:
    """Of log |W|, where ``spread`` is the variance of one weight over its squared mean."""
    return num_rows**2 * spread * (1 + 1 / _FIRST_BLOCKS) / (BLOCK * num_blocks)


@pytree
class UnbiasedDiagonal:
    """``effort`` multiplies λ, which is at most ``most_blocks``."""

    space: StateSpace
    num_rows: Array
    effort: Array
    most_blocks: Array

    def signed_log_z(self, theta: Array, key: jax.Array) -> tuple[jax.Array, jax.Array]:
        """(L, s) such that s exp(−n L) is unbiased for z(θ)⁻ⁿ."""
        space, n = self.space, self.num_rows
        edges = (theta - space.without_edges(theta)).astype(jnp.float32)

        def block(index: Array) -> tuple[jax.Array, jax.Array]:
            codes = independent_codes(space, theta, jax.random.fold_in(key, index), BLOCK)
            log_mean, shares = importance_weights(space, edges, codes, jnp.ones(BLOCK, jnp.float32))
            return log_mean.astype(theta.dtype), BLOCK * (shares @ shares) - 1

        log_means, spreads = jax.lax.map(block, jnp.arange(_FIRST_BLOCKS))
        first = logsumexp(log_means, b=1 / _FIRST_BLOCKS)
        wanted = jnp.nan_to_num(log_variance(n, spreads.mean(), _VARIANCE))
        rate = jnp.minimum(jnp.maximum(self.effort * wanted, FEWEST_BLOCKS), self.most_blocks)
        # JAX draws Poisson numbers with this generator alone.
        bits = jax.random.bits(jax.random.fold_in(key, 2**31 - 1), (2,), jnp.uint32)
        keys = jax.random.split(jax.random.wrap_key_data(bits, impl="threefry2x32"))
        gamma, count = jax.random.gamma(keys[0], n), jax.random.poisson(keys[1], rate)

        def multiply(index: Array, product: tuple) -> tuple:
            factor = 1 - gamma * jnp.expm1(block(_FIRST_BLOCKS + index)[0] - first) / rate
            return product[0] + jnp.log(abs(factor)), product[1] * jnp.sign(factor)

        log_product, sign = jax.lax.fori_loop(0, count, multiply, (0 * first, jnp.ones_like(first)))
        return space.log_sums(space.node_logits(theta)).sum() + first - log_product / n, sign

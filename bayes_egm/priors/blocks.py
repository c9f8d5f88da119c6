"""Distributions for edges that are blocks of cells, as those of a nominal node are.

Each depends on a block through its norm alone, and so not on how the levels are contrasted.
"""

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.distributions import Distribution, constraints
from scipy.special import gammaln

from bayes_egm.model import Array, Partition


class _OverBlocks(Distribution):
    """``scale`` is one number, or one for each block."""

    support = constraints.real_vector
    pytree_data_fields = ("scale",)
    pytree_aux_fields = ("partition",)

    def __init__(self, partition: Partition, scale: Array) -> None:
        self.partition, self.scale = partition, scale
        super().__init__(event_shape=partition.block_of.shape)

    def log_densities(self, value: Array) -> jax.Array:
        """(blocks,)."""
        raise NotImplementedError

    def log_prob(self, value: Array) -> jax.Array:  # type: ignore[override]
        return self.log_densities(value).sum(axis=-1)


class GroupLaplace(_OverBlocks):
    """The group lasso: a block of m cells has a density in proportion to exp(−√m ‖b‖ / scale)."""

    def log_densities(self, value: Array) -> jax.Array:
        m = self.partition.sizes
        rates, volumes = m**0.5 / self.scale, m / 2 * np.log(np.pi) + gammaln(m) - gammaln(m / 2)
        return m * jnp.log(rates) - rates * self.partition.norms(value) - volumes - np.log(2)

    def sample(self, key: jax.Array, sample_shape: tuple[int, ...] = ()) -> jax.Array:  # type: ignore[override]
        m, (first, second) = self.partition.sizes, jax.random.split(key)
        directions = jax.random.normal(first, sample_shape + self.event_shape)
        norms = jax.random.gamma(second, m, (*sample_shape, len(m))) * self.scale / m**0.5
        return directions * (norms / self.partition.norms(directions))[..., self.partition.block_of]


class GroupPareto(_OverBlocks):
    """The group lasso, with a rate for each block that is Gamma(``power``, ``scale``)."""

    pytree_data_fields = ("power",)

    def __init__(self, partition: Partition, scale: Array, power: Array) -> None:
        self.power = power
        super().__init__(partition, scale)

    def log_densities(self, value: Array) -> jax.Array:
        m, lasso = self.partition.sizes, GroupLaplace(self.partition, self.scale)
        sizes = m**0.5 * self.partition.norms(value) / self.scale
        rising = jax.lax.lgamma(1.0 * m + self.power) - jax.lax.lgamma(1.0 * self.power)
        return lasso.log_densities(0 * value) + rising - (m + self.power) * jnp.log1p(sizes)

    def sample(self, key: jax.Array, sample_shape: tuple[int, ...] = ()) -> jax.Array:  # type: ignore[override]
        shape, (first, second) = (*sample_shape, len(self.partition.sizes)), jax.random.split(key)
        rates = jax.random.gamma(first, self.power, shape)[..., self.partition.block_of]
        return GroupLaplace(self.partition, self.scale).sample(second, sample_shape) / rates


class BlockSlab(_OverBlocks):
    """Laplace(0, scale) for one cell. A larger block is normal, with the same mean squared norm."""

    @property
    def _variances(self) -> Array:
        return 2 * self.scale**2 / self.partition.sizes

    def log_densities(self, value: Array) -> jax.Array:
        m, norms = self.partition.sizes, self.partition.norms(value)
        normal = -(norms**2 / self._variances + m * jnp.log(2 * np.pi * self._variances)) / 2
        return jnp.where(m > 1, normal, -norms / self.scale - jnp.log(2 * self.scale))

    def sample(self, key: jax.Array, sample_shape: tuple[int, ...] = ()) -> jax.Array:  # type: ignore[override]
        shape, of = sample_shape + self.event_shape, self.partition.block_of
        normal, laplace = (
            jax.random.normal(key, shape),
            jax.random.laplace(jax.random.fold_in(key, 1), shape),
        )
        return (
            jnp.where(self.partition.sizes[of] > 1, normal, laplace / 2**0.5)
            * self._variances[of] ** 0.5
        )

"""The weight of N(distance, 1) in its mixture with N(0, 1), as in Hiraoka, Hamada and Hori."""

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax import Array

import bayes_egm as egm


def model(data: egm.Table, distance: float = 6.0) -> None:
    def log_density(weight: Array, x: Array) -> Array:
        first = jnp.log1p(-weight) - x**2 / 2
        second = jnp.log(weight) - (x - distance) ** 2 / 2
        return jnp.logaddexp(first, second).sum()

    with numpyro.plate("node", data.num_nodes):  # each column has a weight of its own
        weight = numpyro.sample("weight", dist.Uniform(0, 1))
    # This shift carries one component onto the other, so it compares their weights directly.
    shift = egm.scores.Shift(distance)
    density = egm.scores.Unnormalized(log_density, weight, shift, support=dist.constraints.real)
    numpyro.sample("x", density, obs=data.values)

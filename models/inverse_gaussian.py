"""The generalized inverse Gaussian density of each positive column, by the scaling rule.

    F(x) = x^(index − 1) exp(−concentration (x / scale + scale / x) / 2)

Its constant is a Bessel function. The default index gives the inverse Gaussian, with mean `scale`.
"""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array

import bayes_egm as egm


def model(data: egm.Table, index: float = -0.5) -> None:
    def log_density(parameters: tuple[Array, Array], x: Array) -> Array:
        concentration, scale = parameters
        return jnp.sum((index - 1) * jnp.log(x) - concentration * (x / scale + scale / x) / 2)

    # The priors and the move follow each column's median and spread, so units do not matter.
    logs = np.log(np.where(data.values > 0, data.values, 1))
    median, spread = np.exp(np.median(logs, axis=0)), logs.std(axis=0).clip(min=1e-6)
    with numpyro.plate("node", data.num_nodes):
        concentration = numpyro.sample("concentration_base", dist.LogNormal(0, 2)) / spread**2
        scale = median * jnp.exp(numpyro.sample("scale_base", dist.Normal(0, 2)) * spread)
        numpyro.deterministic("concentration", concentration)
        numpyro.deterministic("scale", scale)
    scaling = egm.scores.Scale(np.exp(np.diag(spread)))
    density = egm.scores.Unnormalized(
        log_density, (concentration, scale), scaling, support=dist.constraints.positive
    )
    numpyro.sample("x", density, obs=data.values)

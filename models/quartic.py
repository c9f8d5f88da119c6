"""A network of real-valued columns, each with one mode or two. Its constant has no closed form.

    log F(z) = Σ_j (linear_j z_j − quadratic_j z_j² / 2 − quartic_j z_j⁴ / 4)
               + Σ_{j≠k} coupling_jk z_j z_k

Here z is a row in standard units. With no quartic terms it would be a Gaussian graphical model.
"""

import math

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array

import bayes_egm as egm


def log_density(parameters: dict[str, Array], z: Array) -> Array:
    j, k = np.triu_indices(len(z), 1)
    statistics = jnp.concatenate([z, -(z**2) / 2, -(z**4) / 4, 2 * z[j] * z[k]])
    names = ("linear", "quadratic", "quartic", "coupling")
    return statistics @ jnp.concatenate([parameters[name] for name in names])


def model(data: egm.Table, scale: float = 1.0) -> None:
    with numpyro.plate("node", data.num_nodes):
        parameters = {
            "linear": numpyro.sample("linear", dist.Normal(0, 5)),
            "quadratic": numpyro.sample("quadratic", dist.Normal(0, 5)),
            "quartic": numpyro.sample("quartic", dist.HalfNormal(5)),
            "coupling": np.zeros(0),
        }
    if data.num_nodes > 1:
        with numpyro.plate("edge", math.comb(data.num_nodes, 2)):
            parameters["coupling"] = numpyro.sample("coupling", dist.Normal(0, scale))
    centred = data.values - np.nanmean(data.values, axis=0)
    standard = centred / np.nanstd(centred, axis=0).clip(min=1e-300)
    density = egm.scores.Unnormalized(
        log_density, parameters, egm.scores.Shift(0.5), support=dist.constraints.real
    )
    numpyro.sample("x", density, obs=standard)

"""The baseline: stock NumPyro NUTS on the Ising pseudolikelihood, in raw θ, under the same prior.

It is written for speed as an experienced user would: single precision, the rows as a constant of
the program, and chains side by side. Usage: python -m benchmarks.baseline DATA.csv DRAWS.npy CHAINS
"""

import sys

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import MCMC, NUTS


def main(data: str, output: str, num_chains: str) -> None:
    numpyro.set_host_device_count(int(num_chains))
    rows = np.loadtxt(data, np.float32, delimiter=",", skiprows=1)
    size = rows.shape[1]
    sources, targets = np.triu_indices(size, 1)

    def model() -> None:
        nodes = numpyro.sample("nodes", dist.Normal(0, 10), sample_shape=(size,))
        scale = numpyro.sample("lambda_squared", dist.Gamma(0.01, 0.01)) ** -0.5
        edges = numpyro.sample("edges", dist.Laplace(0, scale), sample_shape=sources.shape)
        half = jnp.zeros((size, size)).at[sources, targets].set(edges)
        numpyro.sample("rows", dist.Bernoulli(logits=2 * rows @ (half + half.T) + nodes), obs=rows)

    mcmc = MCMC(
        NUTS(model),
        num_warmup=1000,
        num_samples=1000,
        num_chains=int(num_chains),
        progress_bar=False,
    )
    mcmc.run(jax.random.key(0))
    np.save(output, mcmc.get_samples(group_by_chain=True)["edges"])


if __name__ == "__main__":
    main(*sys.argv[1:])

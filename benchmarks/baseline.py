"""The baseline: stock NumPyro NUTS on the Ising pseudolikelihood, in raw θ, under the same prior.

Usage: python -m benchmarks.baseline DATA.csv DRAWS.npy CHAINS.
"""

import sys

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import MCMC, NUTS


def model(rows: jax.Array) -> None:
    num_nodes = rows.shape[1]
    upper = np.triu_indices(num_nodes, 1)
    squared = numpyro.sample("lambda_squared", dist.Gamma(0.01, 0.01))
    edges = numpyro.sample("edges", dist.Laplace(0, squared**-0.5).expand([len(upper[0])]))
    nodes = numpyro.sample("nodes", dist.Normal(0, 10).expand([num_nodes]))
    triangle = jnp.zeros((num_nodes, num_nodes)).at[upper].set(edges)
    logits = nodes + 2 * rows @ (triangle + triangle.T)
    numpyro.factor("pseudolikelihood", (rows * logits - jax.nn.softplus(logits)).sum())


def main(data: str, output: str, num_chains: str) -> None:
    rows = jnp.asarray(np.loadtxt(data, delimiter=",", skiprows=1))
    mcmc = MCMC(
        NUTS(model),
        num_warmup=1000,
        num_samples=1000,
        num_chains=int(num_chains),
        chain_method="sequential",
        progress_bar=False,
    )
    mcmc.run(jax.random.key(0), rows)
    np.save(output, mcmc.get_samples(group_by_chain=True)["edges"])


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Ising networks of two or more groups: a shared network, and shrunken deviations from it.

Run it with ``--group COLUMN``. Each group has its own node terms, so a group that merely says
yes more often does not get different edges.
"""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

import bayes_egm as egm


def model(data: egm.Table, difference_scale: float = 0.03) -> None:
    groups = data.by_group()
    if not 2 <= len(groups) <= 20:
        raise egm.InputError(
            f"The grouping column has {len(groups):,} distinct value(s), and this model compares "
            "2 to 20 groups. Name another column with --group."
        )
    if not difference_scale > 0:
        raise egm.InputError(f"difference_scale is {difference_scale}. Give a positive number.")
    num_edges = data.num_nodes * (data.num_nodes - 1) // 2
    shared_scale = numpyro.sample("shared_scale", dist.InverseGamma(2.0, 0.25))
    with numpyro.plate("edge", num_edges):
        shared = numpyro.sample("shared", dist.Logistic(0.0, shared_scale))

    # A deviation is `spread` times Student's t with 2 degrees of freedom: most shrink to nothing,
    # and a large one is left alone. √2 sinh(Logistic(0, ½)) is that t, and is easier to sample.
    factor = numpyro.sample("spread_base", dist.LogNormal(0.0, 1.0))
    spread = numpyro.deterministic("spread", difference_scale * factor)
    shape = (len(groups) if len(groups) > 2 else 1, num_edges)
    base = numpyro.sample("deviations_base", dist.Logistic(0.0, 0.5).expand(shape).to_event(2))
    deviations = spread * 2**0.5 * jnp.sinh(base)
    # Beyond about 0.5 the tails turn into a Laplace's of scale 0.25, which keeps variances finite.
    deviations = jnp.arcsinh(2 * deviations) / 2
    if len(groups) == 2:  # one difference, half of it on each side of the shared edge
        deviations = jnp.concatenate([-deviations, deviations]) / 2

    for (label, rows), deviation in zip(groups.items(), deviations, strict=True):
        if (empty := np.isnan(rows.values).all(axis=0)).any():
            raise egm.InputError(
                f"Nobody in group {label!r} answered {data.names[empty.argmax()]!r}. Leave that "
                "column out with --exclude, or drop the group's rows."
            )
        name = label.replace("/", "∕")  # a name in a netCDF file cannot hold a slash
        theta = egm.priors.from_edges(name, rows, shared + deviation)
        numpyro.sample(f"x_{name}", egm.Ising(theta), obs=rows.values)

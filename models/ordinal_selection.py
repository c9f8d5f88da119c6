"""A network of ordered categories in which each edge is exactly zero or has a Laplace weight.

An edge acts on the product of two scores, so its default scale is that of ``ising_selection``
divided by four times the items' variance.
"""

import numpyro

import bayes_egm as egm


def model(data: egm.Table, inclusion: float | tuple = (1, 1), scale: float | None = None) -> None:
    family = egm.families.ordinal(data)
    theta = egm.priors.spike_and_slab("theta", data, family, inclusion=inclusion, scale=scale)
    numpyro.sample("x", egm.MarkovField(family, theta), obs=data.values)

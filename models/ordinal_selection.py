"""A network of ordered categories in which each edge is exactly zero or has a Laplace weight.

An edge acts on the product of two scores, so its default scale is that of ``ising_selection``
divided by four times the items' variance.
"""

import numpy as np
import numpyro

import bayes_egm as egm


def model(data: egm.Table, inclusion: float | tuple = (1, 1), scale: float | None = None) -> None:
    family = egm.families.ordinal(data)
    if scale is None:
        scale = 0.5 / max(1.0, 4 * np.nanvar(data.values, axis=0).mean())
    theta = egm.priors.spike_and_slab("theta", data, family, inclusion=inclusion, scale=scale)
    numpyro.sample("x", egm.MarkovField(family, theta), obs=data.values)

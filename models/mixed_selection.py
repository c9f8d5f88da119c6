"""A network of columns of any type, in which each edge is exactly zero or has a weight.

``scale`` is that of a standardised weight. By default it is learnt, since closely related
measurements have far larger weights than yes/no answers. It is at least 0.375, which for two
balanced binary columns gives the prior of ``ising_selection``.
"""

from typing import Any

import numpyro
import numpyro.distributions as dist

import bayes_egm as egm


@egm.reads_labels
def model(data: egm.Table, inclusion: float | tuple = (1, 1), scale: Any = None) -> None:
    family = egm.families.mixed(data)
    if scale is None:
        scale = numpyro.sample("theta_scale", dist.Pareto(0.375, 1.0))
    theta = egm.priors.spike_and_slab("theta", data, family, inclusion=inclusion, scale=scale)
    numpyro.sample("x", egm.MarkovField(family, theta), obs=data.values)

"""A network of columns of any type, in which each edge is exactly zero or has a weight.

``scale`` is that of a standardised weight. For two balanced binary columns it makes the prior that
of ``ising_selection``.
"""

import numpyro

import bayes_egm as egm


@egm.reads_labels
def model(data: egm.Table, inclusion: float | tuple = (1, 1), scale: float = 0.25) -> None:
    family = egm.families.mixed(data)
    theta = egm.priors.spike_and_slab("theta", data, family, inclusion=inclusion, scale=scale)
    numpyro.sample("x", egm.MarkovField(family, theta), obs=data.values)

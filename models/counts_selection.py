"""A network of raw counts, in which each edge is exactly zero or has a weight.

``scale`` is that of a standardised weight, and by default 0.375.
"""

import numpyro

import bayes_egm as egm


def model(data: egm.Table, inclusion: float | tuple = (1, 1), scale: float | None = None) -> None:
    family = egm.families.counts(data)
    theta = egm.priors.spike_and_slab("theta", data, family, inclusion=inclusion, scale=scale)
    numpyro.sample("x", egm.MarkovField(family, theta), obs=data.values)

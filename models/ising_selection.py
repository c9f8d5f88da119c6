"""An Ising network in which each edge is exactly zero or has a Laplace weight."""

import numpyro

import bayes_egm as egm


def model(data: egm.Table, inclusion: float | tuple = (1, 1), scale: float = 0.75) -> None:
    theta = egm.priors.spike_and_slab("theta", data, inclusion=inclusion, scale=scale)
    numpyro.sample("x", egm.Ising(theta), obs=data.values)

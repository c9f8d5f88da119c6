"""An Ising network with a normal prior on its edges, for comparison with the shrinkage priors."""

import numpyro

import bayes_egm as egm


def model(data: egm.Table, scale: float = 1.0) -> None:
    theta = egm.priors.normal("theta", data, scale=scale)
    numpyro.sample("x", egm.Ising(theta), obs=data.values)

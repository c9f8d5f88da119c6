"""An Ising network of binary columns, with the Bayesian lasso on its edges."""

import numpyro

import bayes_egm as egm


def model(data: egm.Table) -> None:
    theta = egm.priors.bayesian_lasso("theta", data)
    numpyro.sample("x", egm.Ising(theta), obs=data.values)

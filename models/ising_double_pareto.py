"""An Ising network whose edges each have their own Laplace rate: strong edges shrink less."""

import numpyro

import bayes_egm as egm


def model(data: egm.Table) -> None:
    theta = egm.priors.double_pareto("theta", data)
    numpyro.sample("x", egm.Ising(theta), obs=data.values)

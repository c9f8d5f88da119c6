"""Besag's Poisson network of counts. Its edges can only be negative."""

import numpyro

import bayes_egm as egm


def model(data: egm.Table) -> None:
    family = egm.families.poisson(data)
    theta = egm.priors.bayesian_lasso("theta", data, family)
    numpyro.sample("x", egm.MarkovField(family, theta), obs=data.values)

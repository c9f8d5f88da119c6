"""A network of ordered categories, such as Likert items. Binary items may be mixed in."""

import numpyro

import bayes_egm as egm


def model(data: egm.Table) -> None:
    family = egm.families.ordinal(data)
    theta = egm.priors.bayesian_lasso("theta", data, family)
    numpyro.sample("x", egm.MarkovField(family, theta), obs=data.values)

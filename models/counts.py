"""A network of raw counts of any size, overdispersed or mostly zero, with edges of either sign.

Give the sampling effort or the library size to ``--exposure``.
"""

import numpyro

import bayes_egm as egm


def model(data: egm.Table) -> None:
    family = egm.families.counts(data)
    theta = egm.priors.bayesian_lasso("theta", data, family)
    numpyro.sample("x", egm.MarkovField(family, theta), obs=data.values)

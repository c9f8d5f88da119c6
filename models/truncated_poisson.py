"""A network of counts up to max_count (by default the largest seen), with edges of any sign."""

import numpyro

import bayes_egm as egm


def model(data: egm.Table, max_count: int | None = None) -> None:
    family = egm.families.truncated_poisson(data, max_count)
    theta = egm.priors.bayesian_lasso("theta", data, family)
    numpyro.sample("x", egm.MarkovField(family, theta), obs=data.values)

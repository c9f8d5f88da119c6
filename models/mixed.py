"""A network of binary, ordinal, nominal, count and continuous columns, in any mix.

The lasso acts on each edge's standardised weight, so no finding depends on a column's units.
"""

import numpyro

import bayes_egm as egm


@egm.reads_labels
def model(data: egm.Table) -> None:
    family = egm.families.mixed(data)
    theta = egm.priors.bayesian_lasso("theta", data, family)
    numpyro.sample("x", egm.MarkovField(family, theta), obs=data.values)

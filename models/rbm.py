"""A restricted Boltzmann machine: columns are joined only through hidden units."""

import numpyro

import bayes_egm as egm


def model(data: egm.Table, hidden: int = 2) -> None:
    mask = egm.families.layer_mask("rbm", data.num_nodes, hidden)
    units = data.with_hidden_units(len(mask) - data.num_nodes)
    theta = egm.priors.bayesian_lasso("theta", units, mask=mask)
    numpyro.sample("x", egm.Ising(theta), obs=units.values)

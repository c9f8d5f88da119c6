"""A deep Boltzmann machine: hidden layers, each joined to the next."""

import numpyro

import bayes_egm as egm


def model(data: egm.Table, hidden: tuple[int, ...] = (2, 1)) -> None:
    mask = egm.families.layer_mask("dbm", data.num_nodes, hidden)
    units = data.with_hidden_units(len(mask) - data.num_nodes)
    theta = egm.priors.bayesian_lasso("theta", units, mask=mask)
    numpyro.sample("x", egm.Ising(theta), obs=units.values)

"""Binary columns with no edges: the baseline for ``bayes-egm compare``."""

import numpy as np
import numpyro

import bayes_egm as egm


def model(data: egm.Table) -> None:
    no_edges = np.zeros((data.num_nodes, data.num_nodes))
    theta = egm.priors.from_edges("theta", data, np.zeros(0), mask=no_edges)
    numpyro.sample("x", egm.Ising(theta), obs=data.values)

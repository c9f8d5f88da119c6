"""An Ising network whose nodes fall into an unknown number of clusters.

Edges are selected as in ``ising_selection``, at one rate within clusters and another between.
"""

import numpyro

import bayes_egm as egm


def model(
    data: egm.Table,
    within: tuple = (1, 1),
    between: tuple = (1, 1),
    components: float = 1.0,
    scale: float = 0.75,
) -> None:
    theta = egm.priors.block_model(
        "theta", data, within=within, between=between, components=components, scale=scale
    )
    numpyro.sample("x", egm.Ising(theta), obs=data.values)

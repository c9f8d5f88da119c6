"""A network of ordered categories whose nodes fall into an unknown number of clusters.

Edges are selected as in ``ordinal_selection``, at one rate within clusters and another between.
"""

import numpyro

import bayes_egm as egm


def model(
    data: egm.Table,
    within: tuple = (1, 1),
    between: tuple = (1, 1),
    components: float = 1.0,
    scale: float | None = None,
) -> None:
    family = egm.families.ordinal(data)
    theta = egm.priors.block_model(
        "theta", data, family, within=within, between=between, components=components, scale=scale
    )
    numpyro.sample("x", egm.MarkovField(family, theta), obs=data.values)

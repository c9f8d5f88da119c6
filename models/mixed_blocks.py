"""A network of columns of any type whose nodes fall into an unknown number of clusters.

Edges are selected as in ``mixed_selection``, at one rate within clusters and another between.
"""

from typing import Any

import numpyro
import numpyro.distributions as dist

import bayes_egm as egm


@egm.reads_labels
def model(
    data: egm.Table,
    within: tuple = (1, 1),
    between: tuple = (1, 1),
    components: float = 1.0,
    scale: Any = None,
) -> None:
    family = egm.families.mixed(data)
    if scale is None:
        scale = numpyro.sample("theta_scale", dist.Pareto(0.375, 1.0))
    theta = egm.priors.block_model(
        "theta", data, family, within=within, between=between, components=components, scale=scale
    )
    numpyro.sample("x", egm.MarkovField(family, theta), obs=data.values)

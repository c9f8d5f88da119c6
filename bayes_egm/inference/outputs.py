"""The variables that users see, from draws of u."""

import numpy as np

from bayes_egm.distributions import MarkovField
from bayes_egm.inference.target import Site, Target


def prefix(site: Site) -> str:
    """A graph's variables are ``{prefix}_edges`` and ``{prefix}_nodes``."""
    assert isinstance(site.distribution, MarkovField)
    return site.distribution.theta.name or site.name


def posterior_variables(target: Target, positions: np.ndarray) -> dict[str, np.ndarray]:
    """The model's own sites, and the edges and node terms of each graph."""
    variables, thetas = target.variables(positions), target.thetas(positions)
    for site in target.graphs:
        space = site.data.space
        nodes, edges = np.split(thetas[site.name], [space.num_node_terms], axis=-1)
        if space.node_shape[1] > 1:
            nodes = nodes.reshape(*nodes.shape[:-1], *space.node_shape)
        variables |= {f"{prefix(site)}_edges": edges, f"{prefix(site)}_nodes": nodes}
    return variables

"""The evidence for whatever a prior selects, laid out for a run's tree."""

from typing import Any

import numpy as np
import xarray as xr

from bayes_egm.binding.site import Site
from bayes_egm.binding.target import Target
from bayes_egm.priors.group_networks import SHARED
from bayes_egm.priors.selection import Slab
from bayes_egm.results.run import COLUMNS
from bayes_egm.samplers.group_evidence import by_group, overall_evidence, pair_evidence
from bayes_egm.samplers.inclusion import Indicators, edge_evidence, either, indicators
from bayes_egm.samplers.kernel import Draws


def evidence_groups(
    target: Target, draws: Draws, dims: dict[str, tuple[str, ...]]
) -> tuple[dict[str, Any], dict[str, xr.Dataset]]:
    """The variables of the group `inclusion`, and any group `differences`."""
    found = {slab.name: (slab, drawn) for slab, drawn in indicators(target, draws)}
    variables: dict[str, Any] = {}
    differences = {}
    for slab, drawn in [own for own in found.values() if own[0].groups]:
        differences["differences"] = _differences(slab, drawn)
        # An edge exists unless it is zero in every group.
        shared, of_shared = found[SHARED]
        found[SHARED] = shared, either([of_shared, *by_group(slab.groups, drawn)])
    for name, (slab, drawn) in found.items():
        if slab.groups:
            continue
        owners = [site.prefix for site in target.graphs if _moves(target, slab, site, found, draws)]
        evidence = edge_evidence(slab, drawn)
        for owner in owners or [name]:
            axes = dims.get(f"{owner}_edges", (f"{owner}_entry",))
            variables |= {f"{owner}_{n}": (axes, x) for n, x in zip(COLUMNS, evidence, strict=True)}
            if slab.clustering:
                prior = slab.clustering.number_probabilities
                variables[f"{owner}_prior_clusters"] = ((f"{name}_clusters",), prior)
    return variables, differences


def _moves(target: Target, slab: Slab, site: Site, slabs: dict, draws: Draws) -> bool:
    """Whether the slab's edges are the site's, whatever else the model file has added to them."""
    space = site.space
    if site.prefix in slabs or len(slab.allowed) != len(space.edge_set):
        return site.prefix == slab.name
    # Slopes on every other pair must reach just those edges of the slab.
    marked = np.arange(len(slab.allowed)) % 2 == 0
    slopes = np.zeros((1, space.size))
    slopes[0, space.pairs] = marked[space.cell_set.edge_of] * np.sqrt(
        2 + np.arange(len(space.cell_set))
    )
    reached = target.density.pull_back(draws.positions[0, -1].astype(float), {site.name: slopes})[0]
    reached = slab.partition.any(abs(reached[target.indices(f"{slab.name}_edges_base")]) > 1e-9)
    return np.array_equal(reached, marked[slab.allowed])


def _differences(slab: Slab, drawn: Indicators) -> xr.Dataset:
    evidence = pair_evidence(slab.groups, drawn)
    tables, (references, others) = np.stack(list(evidence.values()), 1), zip(*evidence, strict=True)
    return xr.Dataset(
        {name: (("comparison", "pair"), x) for name, x in zip(COLUMNS, tables, strict=True)},
        {"reference": ("comparison", list(references)), "group": ("comparison", list(others))},
        overall_evidence(slab, drawn),
    )

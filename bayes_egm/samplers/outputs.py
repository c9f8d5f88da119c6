"""The variables that users see, from draws of u."""

import numpy as np
from scipy.special import softmax

from bayes_egm.binding.target import Target
from bayes_egm.samplers.chains import evenly_spaced
from bayes_egm.samplers.invariants import invariants
from bayes_egm.samplers.runtime import Runtime


def posterior_variables(
    target: Target, positions: np.ndarray, runtime: Runtime
) -> dict[str, np.ndarray]:
    """The model's own sites, the edges and node terms of each graph, and any invariants."""
    variables, thetas = target.density.at(
        positions, lambda parts: (parts.variables, target.shared(parts.thetas | parts.estimands))
    )
    for site in target.graphs:
        found = site.space.variables(thetas[site.name])
        variables |= {f"{site.prefix}_{name}": draws for name, draws in found.items()}
        if site.hidden.any():
            found = invariants(site, thetas[site.name], runtime)
            variables |= {f"{site.prefix}_{name}": draws for name, draws in found.items()}
    return variables


def visible_moments(target: Target, variables: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Their draws, for each site with hidden units."""
    hidden = [site for site in target.graphs if site.hidden.any()]
    return {site.name: variables[f"{site.prefix}_visible_moments"] for site in hidden}


def identified(target: Target, variables: dict[str, np.ndarray]) -> list[str]:
    """The variables on which chains must agree. With hidden units: scalars and visible moments."""
    if not target.has_hidden_units:
        return list(variables)
    return [n for n, draws in variables.items() if draws.ndim == 2 or n.endswith("_moments")]


def support_problems(target: Target, positions: np.ndarray) -> list[str]:
    """Where a finite support stands in for an infinite one, check that its end is out of reach.

    With edges at or below zero, a node is largest when alone, so that case bounds its tail.
    """
    problems, rng = [], np.random.default_rng(0)
    for site in target.graphs:
        space = site.space
        if not space.unbounded:
            continue
        thetas = target.density.thetas(evenly_spaced(positions, 100))
        local = map(space.localise, thetas[site.name], space.unit_of(site.rows.resample(100, rng)))
        tails = [softmax(space.local.node_logits(theta), axis=1)[:, -1] for theta in local]
        expected = site.rows.num_rows * np.mean(tails, axis=0)
        if expected.max() > 0.1:
            node = int(expected.argmax())
            problems.append(
                f"The {space.name} model lets {site.names[node]!r} reach "
                f"{space.values[node, -1]:g}, where its sums stop, so this is the posterior of a "
                "truncated model. Use truncated_poisson, which says so."
            )
    return problems

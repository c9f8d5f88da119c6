"""Priors that shrink the edges of one network."""

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax.typing import ArrayLike

from bayes_egm.data import Table
from bayes_egm.model import ISING, Family, Theta
from bayes_egm.priors.blocks import GroupPareto
from bayes_egm.priors.knowledge import EACH_CELL, Knowledge, NamedPairs, PerEdge
from bayes_egm.priors.latents import (
    laplace_edges,
    lasso_cells,
    merged,
    normal_cells,
    note_densities,
    odd,
)
from bayes_egm.terms.base import TermPrior
from bayes_egm.terms.notes import value_text

_GROUP_LASSO = "The edge of a nominal node was shrunk as a whole, by the group lasso."


def bayesian_lasso(
    name: str,
    data: Table,
    family: Family = ISING,
    *,
    mask: ArrayLike | None = None,
    zero: NamedPairs = None,
    positive: NamedPairs = None,
    negative: NamedPairs = None,
    location: PerEdge = 0.0,
    shape: float = 0.01,
    rate: float = 0.01,
    node_scale: float = 10.0,
    effects: TermPrior = None,
    moderation: TermPrior = None,
) -> Theta:
    """θ_jk ~ Laplace(location, 1/λ) with one λ for all edges, and λ² ~ Gamma(shape, rate)."""
    known = Knowledge(name, data, family, mask, zero, positive, negative)
    location = known.locations(location)
    squared = numpyro.sample(f"{name}_lambda_base", dist.Gamma(shape, rate))
    penalty = numpyro.deterministic(f"{name}_lambda", jnp.sqrt(squared))
    edges = lasso_cells(name, known, location, 1 / penalty)
    theta = known.theta(edges, node_scale, effects, moderation)
    words = (
        f"a Bayesian lasso prior (Park & Casella, 2008): Laplace with mean {value_text(location)} "
        f"and one rate λ, where λ² was gamma with shape {value_text(shape)} and rate "
        f"{value_text(rate)}"
    )
    return known.noted(theta, words, _GROUP_LASSO, "lambda_base")


def double_pareto(
    name: str,
    data: Table,
    family: Family = ISING,
    *,
    mask: ArrayLike | None = None,
    zero: NamedPairs = None,
    positive: NamedPairs = None,
    negative: NamedPairs = None,
    shape: float = 1.0,
    rate: float = 1.0,
    node_scale: float = 10.0,
    effects: TermPrior = None,
    moderation: TermPrior = None,
) -> Theta:
    """θ_jk ~ Laplace(0, 1/λ_jk) with its own λ_jk ~ Gamma(shape, rate).

    The λ_jk are integrated out, which leaves the generalised double Pareto density and halves
    the number of unknowns.
    """
    known = Knowledge(name, data, family, mask, zero, positive, negative)
    exponent = laplace_edges(name, known, 0.0, 1 / shape)
    edges = rate * odd(jnp.expm1, exponent)
    note_densities(name, known, jnp.log(shape / (2 * rate)) - (shape + 1) * jnp.abs(exponent))
    if (marked := known.allowed & ~known.space.signed).any():
        blocks = known.space.cell_set.partition.select(marked)
        cells = numpyro.sample(f"{name}_blocks_base", GroupPareto(blocks, rate, shape))
        edges = merged(edges, cells, marked[known.allowed][known.partition.block_of])
    theta = known.theta(edges, node_scale, effects, moderation)
    words = (
        "a generalised double Pareto prior (Armagan et al., 2013): Laplace with mean 0 and its "
        f"own rate, which was gamma with shape {value_text(shape)} and rate {value_text(rate)}"
    )
    return known.noted(theta, words, _GROUP_LASSO)


def laplace(
    name: str,
    data: Table,
    family: Family = ISING,
    *,
    mask: ArrayLike | None = None,
    zero: NamedPairs = None,
    positive: NamedPairs = None,
    negative: NamedPairs = None,
    location: PerEdge = 0.0,
    scale: PerEdge = 0.5,
    node_scale: float = 10.0,
    effects: TermPrior = None,
    moderation: TermPrior = None,
) -> Theta:
    """θ_jk ~ Laplace(location, scale). The scale may be a latent variable of your own.

    The edge of a nominal node is shrunk as a whole, by the group lasso.
    """
    known = Knowledge(name, data, family, mask, zero, positive, negative)
    location, scale = known.locations(location), known.per_edge("scale", scale, 0.5)
    edges = lasso_cells(name, known, location, scale)
    theta = known.theta(edges, node_scale, effects, moderation)
    words = f"a Laplace prior with mean {value_text(location)} and scale {value_text(scale)}"
    return known.noted(theta, words, _GROUP_LASSO)


def normal(
    name: str,
    data: Table,
    family: Family = ISING,
    *,
    mask: ArrayLike | None = None,
    zero: NamedPairs = None,
    positive: NamedPairs = None,
    negative: NamedPairs = None,
    location: PerEdge = 0.0,
    scale: PerEdge = 1.0,
    node_scale: float = 10.0,
    effects: TermPrior = None,
    moderation: TermPrior = None,
) -> Theta:
    """θ_jk ~ Normal(location, scale)."""
    known = Knowledge(name, data, family, mask, zero, positive, negative)
    location, scale = known.locations(location), known.per_edge("scale", scale, 1.0)
    edges = normal_cells(name, known, location, scale)
    theta = known.theta(edges, node_scale, effects, moderation)
    words = f"a normal prior with mean {value_text(location)} and sd {value_text(scale)}"
    return known.noted(theta, words, EACH_CELL)

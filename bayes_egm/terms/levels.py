"""Random effects: each label of a factor has a level on every node, nested or crossed."""

import itertools
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax.scipy.linalg import solve_triangular

from bayes_egm.data import Table
from bayes_egm.data.design import Design, Regressor
from bayes_egm.data.phrases import listed, quoted
from bayes_egm.errors import InputError
from bayes_egm.files import SLASH
from bayes_egm.model import Array, EdgeSet, StateSpace, Theta, Varying
from bayes_egm.terms.base import Term, spread
from bayes_egm.terms.notes import note_part
from bayes_egm.terms.residuals import Residuals

#: For binary nodes, in log odds: the scale of the half-normal prior on how levels vary.
_SPREAD = 1.5


def site_of(name: str, factor: str) -> str:
    """What starts the names of a factor's variables. A stored name cannot hold a slash."""
    return f"{name}_by_{factor.replace('/', SLASH)}"


def factor_dim(factor: str) -> str:
    return f"{factor.replace('/', SLASH)}_level"


def spread_variables(site: str) -> dict[str, tuple[str, ...]]:
    """``Term.variables`` of ``record_spread``."""
    return {
        f"{site}_sd": ("score",),
        f"{site}_correlation": ("pair",),
        f"{site}_between": ("cell",),
    }


def normal_levels(
    site: str,
    count: int,
    residuals: Residuals,
    space: StateSpace,
    about: tuple[str, str],
    share: float = 1.0,
) -> tuple[Array, Array]:
    """(count, A) multivariate normal levels, and their covariance, which is learnt.

    Labels that are high on one node tend to be so on others, and independent levels would leave
    some of that to the edges. The latent values are in units of the spread that an average label's
    rows leave, so they are centred as far as the data are strong. ``about`` is as for ``drawn``.
    """
    sites = [f"{site}_{part}_base" for part in ("sd", "correlation", "levels")]
    size, scale = space.num_scores, share * _SPREAD * residuals.units(space)
    spreads = spread(sites[0], scale)
    root = spreads[:, None] * numpyro.sample(sites[1], dist.LKJCholesky(size, 1.0))
    information = residuals.covariance * len(residuals.values) / count
    left = jnp.linalg.cholesky(jnp.linalg.inv(np.eye(size) + root.T @ information @ root))
    own = dist.MultivariateNormal(scale_tril=solve_triangular(left, np.eye(size), lower=True))
    levels = numpyro.sample(sites[2], own.expand((count,)).to_event(1)) @ (root @ left).T
    words = (
        f"{about[1]} were multivariate normal, with half-normal standard deviations and a uniform "
        "(LKJ) prior on their correlations."
    )
    note_part(about[0], sites, words)
    return levels, root @ root.T


def record_spread(
    site: str,
    covariance: Array,
    residuals: Residuals,
    space: StateSpace,
    theta: Theta,
    lags: Array = 0,
) -> None:
    """Record how levels vary, and the network of the labels' means.

    A level moves a node's mean directly, and through the other nodes and the row before. To first
    order the levels are (D − 2 θ − Bᵀ) times the means, where D holds each node's own precision.
    The network is the partial correlations of those means. ``lags`` is the (A, A) B.
    """
    spreads, pairs = jnp.sqrt(covariance.diagonal()), EdgeSet(space.num_scores).pairs
    numpyro.deterministic(f"{site}_sd", spreads)
    numpyro.deterministic(f"{site}_correlation", pairs(covariance / jnp.outer(spreads, spreads)))
    cells = theta.pairs + (0 if theta.traits is None else space.through_traits(theta.traits))
    own = np.linalg.inv(residuals.covariance) * np.equal.outer(space.owners, space.owners)
    response = own - 2 * space.cell_set.matrix(space.typed_cells(cells, -1)) - jnp.transpose(lags)
    precision = response.T @ jnp.linalg.solve(covariance, response)
    scales = jnp.sqrt(precision.diagonal())
    numpyro.deterministic(
        f"{site}_between", space.cell_set.pairs(-precision / jnp.outer(scales, scales))
    )


@dataclass(frozen=True)
class RandomEffects(Term):
    """The levels are free shifts, so that time and memory grow only as the rows do.

    A fit has no latent values, and takes each label's indicator as a regressor.
    """

    factors: tuple[str, ...] = ()
    role, table, headers = "random_effect", "random_effects", ("factor", "level", "node")
    pooled = True

    def columns(self, data: Table) -> dict[str, np.ndarray]:
        for name in self.factors:
            if len(set(data.design.columns[name])) < 2:
                raise InputError(
                    f"Column {quoted(name)} has one label in all the rows used, so its levels "
                    "cannot vary. Take it out of --random-effects."
                )
        return {name: data.design.columns[name] for name in self.factors}

    def regressors(self, design: Design, names: list[str]) -> list[tuple[str, str | None]]:
        return [(name, level) for name in names * design.for_fit for level in design.levels[name]]

    def pools(self, own: list[Regressor]) -> list[tuple[int, bool]]:
        return [(len(list(each)), False) for _, each in itertools.groupby(r.column for r in own)]

    def labels(self, regressor: Regressor, node: str, names: tuple[str, ...]) -> tuple[str, ...]:
        return regressor.column, str(regressor.level), node

    def variables(self, name: str, design: Design) -> dict[str, tuple[str, ...]]:
        found: dict[str, tuple[str, ...]] = {}
        for factor in self.factors:
            site = site_of(name, factor)
            found |= spread_variables(site) | {f"{site}_levels": (factor_dim(factor), "score")}
        return found

    def varying(self, name: str, data: Table, space: StateSpace, theta: Theta) -> list[Varying]:
        residuals, found = Residuals.of(data, space), []
        for factor in self.factors:
            site, count = site_of(name, factor), len(data.design.levels[factor])
            about = name, "The levels of a random effect"
            levels, covariance = normal_levels(site, count, residuals, space, about)
            record_spread(site, covariance, residuals, space, theta)
            typed = numpyro.deterministic(f"{site}_levels", space.typed_scores(levels))
            found.append(Varying(factor, typed))
        return found

    def sentences(self, design: Design) -> list[str]:
        each = [f"the {len(design.levels[name]):,} of {quoted(name)}" for name in self.factors]
        return [
            f"Among {listed(each)}, each label has a level of its own on every node, as a random "
            "effect. The network is of what varies within them."
        ]

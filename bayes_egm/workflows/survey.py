"""Giving a posterior the spread that weights, strata and clusters call for.

The weighted likelihood is read at θ̂ + A (θ − θ̂), where θ̂ is its maximum (the curvature
adjustment of a composite likelihood). A divides each centred parameter's distance from θ̂ by the
root of its design effect. Priors, and so shrinkage and selection, then meet the evidence that the
design really holds. One parameter in several groups is scaled as a block, since clusters that the
groups share make their errors correlated.
"""

from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np

from bayes_egm.binding.density import BySite
from bayes_egm.binding.target import Site, Target
from bayes_egm.data.design import joined_designs
from bayes_egm.data.phrases import listed
from bayes_egm.errors import InputError
from bayes_egm.optimisers.coordinates import Coordinates
from bayes_egm.optimisers.estimator import Estimator
from bayes_egm.optimisers.information import MOST_PARAMETERS
from bayes_egm.optimisers.linearization import Sample, design_covariance

#: No design is credited with less variance than this share of that of independent rows.
_LEAST_EFFECT = 0.1
#: Per row, a penalty that holds an edge at zero.
_PROHIBITIVE = 1e3


@dataclass(frozen=True, eq=False)
class _Block:
    """Sites with the same parameters, and (d, k, k) A for the k of them."""

    coordinates: dict[str, Coordinates]
    maxima: np.ndarray
    matrices: np.ndarray
    effects: np.ndarray

    def __call__(self, thetas: BySite) -> BySite:
        named = self.coordinates.items()
        changes = jnp.stack([own.from_theta(thetas[name]) for name, own in named]) - self.maxima
        moved = self.maxima + jnp.einsum("dab,bd->ad", self.matrices, changes)
        return {name: own.to_theta(u) for (name, own), u in zip(named, moved, strict=True)}


def adjust_for_design(target: Target, enumeration: bool, seed: int) -> dict[str, Any]:
    """Set the target's ``adjustment``. Returns the mean, least and greatest design effect."""
    rng, alike = np.random.default_rng([seed, 1]), dict[Any, list[Site]]()
    for site in target.graphs:
        if site.space.size > MOST_PARAMETERS:
            raise InputError(
                f"With {listed(site.design.flags)}, a network may have {MOST_PARAMETERS:,} "
                f"parameters, and this has {site.space.size:,}. Choose fewer with --columns."
            )
        alike.setdefault((site.space.at_mean, site.space.size), []).append(site)
    somewhere = target.thetas_at(rng.uniform(0.1, 0.2, target.size))
    blocks = [_block(sites, somewhere, enumeration, rng) for sites in alike.values()]
    target.adjustment = lambda thetas: {n: x for block in blocks for n, x in block(thetas).items()}
    effects = np.concatenate([block.effects for block in blocks])
    return {
        name: round(float(of(effects)), 4)
        for name, of in (("mean", np.mean), ("least", np.min), ("greatest", np.max))
    }


def _block(
    sites: list[Site], somewhere: BySite, enumeration: bool, rng: np.random.Generator
) -> _Block:
    coordinates, maxima, samples = {}, [], []
    for site in sites:
        estimator = Estimator(site.rows, None, enumeration, rng)
        own = coordinates[site.name] = estimator.coordinates
        fixed = (somewhere[site.name] == 0) & site.space.on_pairs(np.ones(len(own.scales), bool))
        # One row's worth of penalty keeps an edge with an empty cell finite.
        solver = estimator.solver()
        theta = solver.solve(np.where(fixed, _PROHIBITIVE, 1 / site.rows.num_rows))
        free = own.live & ~fixed
        influence = estimator.influence(solver, free, estimator.information(solver, free)[0])
        maxima.append(own.from_theta(theta))
        samples.append(Sample(site.rows, site.design, influence))

    # Both variances come from the same influences, so that a rare pair's few rows cancel.
    spreads = np.sqrt([sample.independent_variance for sample in samples]).T
    known = spreads > 0
    spreads = np.where(known, spreads, 1)
    ratios = design_covariance(samples) / (spreads[:, :, None] * spreads[:, None])
    ratios += ~known[..., None] * np.eye(len(sites))
    strata = joined_designs([site.design for site in sites]).units(
        sum(len(s.values) for s in sites)
    )[1]
    ratios = _steadied(ratios, len(strata) - strata.max() - 1)
    values, axes = np.linalg.eigh(ratios)
    roots = (axes / np.sqrt(values.clip(min=_LEAST_EFFECT))[:, None]) @ axes.swapaxes(1, 2)
    matrices = roots * spreads[:, :, None] / spreads[:, None]
    effects = ratios.diagonal(axis1=1, axis2=2)[known].clip(min=_LEAST_EFFECT)
    return _Block(coordinates, np.array(maxima), matrices, effects)


def _steadied(covariances: np.ndarray, degrees: int) -> np.ndarray:
    """(d, k, k) with each block's correlations drawn towards their mean over the parameters.

    From few clusters, some contrast among many groups would seem by chance to have no variance.
    """
    spreads = np.sqrt(covariances.diagonal(axis1=1, axis2=2).clip(min=1e-12))
    products = spreads[:, :, None] * spreads[:, None]
    share = min(1, 2 * covariances.shape[1] / degrees)
    return (1 - share) * covariances + share * (covariances / products).mean(axis=0) * products


def describe_effects(effects: dict[str, float]) -> str:
    return (
        f"The design makes the posterior's spread {effects['least'] ** 0.5:.2f} to "
        f"{effects['greatest'] ** 0.5:.2f} times that of independent rows. The mean design effect "
        f"is {effects['mean']:.2f}."
    )

"""Giving a posterior the spread that weights, strata and clusters call for.

The weighted likelihood is read at θ̂ + A (θ − θ̂), where θ̂ is its maximum (the curvature
adjustment of a composite likelihood). A divides each centred parameter's distance from θ̂ by the
root of its design effect. Priors, and so shrinkage and selection, then meet the evidence that the
design really holds. One parameter in several groups is scaled as a block, since clusters that the
groups share make their errors correlated.

Free shifts have no such maximum, and an outcome has no θ. There the finished draws are widened by
the infinitesimal jackknife: a row's influence on a posterior mean is its covariance with the row's
log-likelihood (Giordano and Broderick, 2023).
"""

from dataclasses import dataclass, replace
from typing import Any

import jax.numpy as jnp
import numpy as np

from bayes_egm.analysis.pointwise import Pointwise
from bayes_egm.binding.density import BySite
from bayes_egm.binding.row_latents import row_latents
from bayes_egm.binding.site import Site
from bayes_egm.binding.target import Target
from bayes_egm.data.design import joined_designs
from bayes_egm.data.phrases import listed
from bayes_egm.errors import InputError
from bayes_egm.fitted import Graph
from bayes_egm.model import spaced
from bayes_egm.optimisers.coordinates import Coordinates
from bayes_egm.optimisers.estimator import Estimator
from bayes_egm.optimisers.information import MOST_PARAMETERS
from bayes_egm.optimisers.linearization import Sample, design_covariance
from bayes_egm.samplers.outputs import posterior_variables
from bayes_egm.samplers.run import Attempt
from bayes_egm.samplers.runtime import Runtime

#: No design is credited with less variance than this share of that of independent rows.
_LEAST_EFFECT = 0.1
#: Per row, a penalty that holds an edge at zero.
_PROHIBITIVE = 1e3
_JACKKNIFE_DRAWS = 2000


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


def adjust_for_design(target: Target, enumeration: bool, seed: int) -> dict[str, Any] | None:
    """Set the target's ``adjustment``, if it needs and can have one. Returns the design effects."""
    if not (design := target.table.design).is_survey:
        return None
    if target.has_free_shifts or target.outcomes:
        if latents := row_latents(target):
            design.refuse(
                f"A model in which each row has its own {latents[0]!r}",
                "a design weighs whole rows, and these have no likelihood until that is integrated "
                "out. Leave the design out, and give each cluster a shift of its own.",
            )
        if target.slabs:
            reason = "only a prior that selects no edges can be widened for a design afterwards."
            design.refuse("Selection beside a shift or an outcome", reason)
        return None
    rng, alike = np.random.default_rng([seed, 1]), dict[Any, list[Site]]()
    for site in target.graphs:
        if site.space.size > MOST_PARAMETERS:
            raise InputError(
                f"With {listed(site.design.flags)}, a network may have {MOST_PARAMETERS:,} "
                f"parameters, and this has {site.space.size:,}. Choose fewer with --columns."
            )
        alike.setdefault((site.space.unshifted, site.space.size), []).append(site)
    somewhere = target.thetas_at(rng.uniform(0.1, 0.2, target.size))
    blocks = [_block(sites, somewhere, enumeration, rng) for sites in alike.values()]
    target.adjustment = lambda thetas: {n: x for block in blocks for n, x in block(thetas).items()}
    return _summary(np.concatenate([block.effects for block in blocks]))


def _summary(effects: np.ndarray) -> dict[str, Any]:
    measures: dict[str, Any] = {"mean": np.mean, "least": np.min, "greatest": np.max}
    return {name: round(float(of(effects)), 4) for name, of in measures.items()}


def widen_for_design(target: Target, attempt: Attempt, runtime: Runtime) -> dict[str, Any]:
    """Add to each unknown's variance what the design has beyond independent rows."""
    positions, design, count = attempt.draws.positions, target.table.design, target.table.num_rows
    kept = positions[:, spaced(positions.shape[1], _JACKKNIFE_DRAWS // len(positions))]
    thetas, outcomes = target.density.at(kept, lambda parts: (parts.thetas, parts.outcomes))
    weights, terms = design.row_weights(count), np.zeros((*kept.shape[:2], count))
    for site in target.graphs:
        graph = Graph(
            site.name,
            "",
            site.space,
            site.names,
            thetas[site.name],
            site.values,
            0,
            site.design,
            site.unit,
        )
        rows = Pointwise([graph], np.arange(kept.shape[1]), runtime.rng, runtime.enumeration)
        values = np.concatenate([sums.values for sums in rows.chunks()], axis=-1)[..., rows.inverse]
        terms[..., site.places] += values * graph.weights / weights[site.places]
    for name, values in outcomes.items():
        if target.outcomes[name].shape[:1] == (count,):
            terms += values.reshape(*terms.shape, -1).sum(axis=-1)
    terms, draws = (x.reshape(-1, x.shape[-1]) - x.mean(axis=(0, 1)) for x in (terms, kept))
    whole = replace(target.graphs[0].rows, counts=weights, index=np.arange(count))
    sample = Sample(whole, design, terms.T @ draws / len(draws))
    excess = design_covariance([sample])[:, 0, 0] - sample.independent_variance
    effects = 1 + excess.clip(min=0) / draws.var(axis=0).clip(min=1e-30)
    centre = positions.mean(axis=(0, 1))
    widened = (centre + (positions - centre) * effects**0.5).astype(positions.dtype)
    attempt.draws = attempt.draws._replace(positions=widened)
    attempt.variables = posterior_variables(target, widened, runtime)
    return _summary(effects)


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
    strata = joined_designs([site.design for site in sites]).clusters(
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

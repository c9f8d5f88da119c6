"""Giving a posterior the spread that weights, strata and clusters call for.

The weighted likelihood is read at θ̂ + A (θ − θ̂), where θ̂ is its maximum (the curvature
adjustment of a composite likelihood). A divides each centred parameter's distance from θ̂ by the
root of its design effect. Priors, and so shrinkage and selection, then meet the evidence that the
design really holds. One parameter in several groups is scaled as a block, since clusters that the
groups share make their errors correlated. With few clusters the design effects are themselves
uncertain, so the likelihood is widened further, until its 95% interval is that of Student's t.

Free shifts have no such maximum, and an outcome has no θ. There the finished draws are widened by
the infinitesimal jackknife: a row's influence on a posterior mean is its covariance with the row's
log-likelihood (Giordano and Broderick, 2023).
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import xarray as xr

from bayes_egm.analysis.pointwise import Pointwise
from bayes_egm.binding.density import BySite
from bayes_egm.binding.row_latents import row_latents
from bayes_egm.binding.site import Site
from bayes_egm.binding.target import Target
from bayes_egm.data.design import joined_designs
from bayes_egm.data.phrases import listed
from bayes_egm.data.survey_checks import degrees_of_freedom
from bayes_egm.errors import InputError
from bayes_egm.fitted import Graph, reach
from bayes_egm.model import spaced
from bayes_egm.optimisers.coordinates import Coordinates
from bayes_egm.optimisers.estimator import Estimator
from bayes_egm.optimisers.information import MOST_PARAMETERS
from bayes_egm.optimisers.linearization import (
    LEAST_EFFECT,
    Sample,
    design_covariance,
    design_factors,
)
from bayes_egm.samplers.outputs import posterior_variables
from bayes_egm.samplers.run import Attempt
from bayes_egm.samplers.runtime import Runtime

#: Per row, a penalty that holds an edge at zero.
_PROHIBITIVE = 1e3
_JACKKNIFE_DRAWS = 2000


class Adjusted(NamedTuple):
    """Each parameter's design effect, the degrees of freedom, and each site's ``Graph.factors``."""

    effects: np.ndarray
    degrees: float
    factors: dict[str, np.ndarray]

    @property
    def summary(self) -> dict[str, float]:
        found = {
            "mean": self.effects.mean(),
            "least": self.effects.min(),
            "greatest": self.effects.max(),
            "degrees_of_freedom": self.degrees,
            "widening": _widening(self.degrees),
        }
        return {name: round(float(value), 4) for name, value in found.items()}

    @property
    def groups(self) -> dict[str, xr.Dataset]:
        """For the run's tree."""
        arrays = {
            name: ((f"{name}_factor", f"{name}_pair"), x.astype(np.float32))
            for name, x in self.factors.items()
        }
        return {"edge_factors": xr.Dataset(arrays)}

    def describe(self) -> str:
        found = self.summary
        return (
            f"The design makes the standard errors {found['least'] ** 0.5:.2f} to "
            f"{found['greatest'] ** 0.5:.2f} times those of independent rows. The mean design "
            f"effect is {found['mean']:.2f}."
        )


def _widening(degrees: float | np.ndarray) -> np.ndarray:
    return reach(degrees) / reach()


@dataclass(frozen=True, eq=False)
class _Block:
    """Sites with the same parameters: (d, k, k) A for the k of them, and their edges' rows."""

    coordinates: dict[str, Coordinates]
    maxima: np.ndarray
    matrices: np.ndarray
    effects: np.ndarray
    of_edges: dict[str, Sample]

    def __call__(self, thetas: BySite) -> BySite:
        named = self.coordinates.items()
        changes = jnp.stack([own.from_theta(thetas[name]) for name, own in named]) - self.maxima
        moved = self.maxima + jnp.einsum("dab,bd->ad", self.matrices, changes)
        return {name: own.to_theta(u) for (name, own), u in zip(named, moved, strict=True)}


def adjust_for_design(target: Target, enumeration: bool, seed: int) -> Adjusted | None:
    """Set the target's ``adjustment``, if it needs and can have one."""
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
    factors = _factors({name: x for block in blocks for name, x in block.of_edges.items()})
    effects = np.concatenate([block.effects for block in blocks])
    return Adjusted(effects, degrees_of_freedom(design)[0], factors)


def _factors(of_edges: dict[str, Sample]) -> dict[str, np.ndarray]:
    """From the rows' influences on each site's edges. Sites that can be compared go together."""
    found: dict[str, np.ndarray] = {}
    for size in {sample.influence.shape[1] for sample in of_edges.values()}:
        alike = {name: x for name, x in of_edges.items() if x.influence.shape[1] == size}
        found |= zip(alike, design_factors([*alike.values()]), strict=True)
    return found


def widen_for_design(target: Target, attempt: Attempt, runtime: Runtime) -> Adjusted:
    """Add to each unknown's variance what the design has beyond independent rows."""
    positions, design, count = attempt.draws.positions, target.table.design, target.table.num_rows
    kept = positions[:, spaced(positions.shape[1], _JACKKNIFE_DRAWS // len(positions))]
    thetas, outcomes = target.density.at(kept, lambda parts: (parts.thetas, parts.outcomes))
    weights, terms = design.row_weights(count), np.zeros((*kept.shape[:2], count))
    edges = {}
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
        edges[site.name] = graph.edges
        rows = Pointwise([graph], np.arange(kept.shape[1]), runtime.rng, runtime.enumeration)
        values = np.concatenate([sums.values for sums in rows.chunks()], axis=-1)[..., rows.inverse]
        terms[..., site.places] += values * graph.weights / weights[site.places]
    for name, values in outcomes.items():
        if target.outcomes[name].shape[:1] == (count,):
            terms += values.reshape(*terms.shape, -1).sum(axis=-1)
    terms, draws = (x.reshape(-1, x.shape[-1]) - x.mean(axis=(0, 1)) for x in (terms, kept))
    whole = replace(target.graphs[0].rows, counts=weights, index=np.arange(count))
    sample = Sample(whole, design, terms.T @ draws / len(draws))
    degrees = degrees_of_freedom(design)[0]
    variances = np.outer([1, _widening(degrees) ** 2], design_covariance([sample]))
    excess = variances - sample.independent_variance
    effects, widened_effects = 1 + excess.clip(min=0) / draws.var(axis=0).clip(min=1e-30)
    centre = positions.mean(axis=(0, 1))
    widened = (centre + (positions - centre) * widened_effects**0.5).astype(positions.dtype)
    attempt.draws = attempt.draws._replace(positions=widened)
    attempt.variables = posterior_variables(target, widened, runtime)
    of_edges = {
        name: Sample(whole, design, terms.T @ own / len(own)) for name, own in edges.items()
    }
    return Adjusted(effects, degrees, _factors(of_edges))


def _block(
    sites: list[Site], somewhere: BySite, enumeration: bool, rng: np.random.Generator
) -> _Block:
    coordinates, maxima, samples, of_edges = {}, [], [], {}
    for site in sites:
        estimator = Estimator(site.rows, None, enumeration, rng)
        own = coordinates[site.name] = estimator.coordinates
        fixed = (somewhere[site.name] == 0) & site.space.on_pairs(np.ones(len(own.scales), bool))
        # One row's worth of penalty keeps an edge with an empty cell finite.
        solver, l1 = estimator.solver(), np.where(fixed, _PROHIBITIVE, 1 / site.rows.num_rows)
        theta = solver.solve(l1)
        if estimator.turns_exact(solver, l1):
            theta = (solver := estimator.solver()).solve(l1)
        free = own.live & ~fixed
        influence = estimator.influence(solver, free, estimator.information(solver, free)[0])
        maxima.append(own.from_theta(theta))
        samples.append(Sample(site.rows, site.design, influence))
        cells, sizes = theta[site.space.pairs], site.space.edge_sizes
        moved = sizes(cells + influence[:, site.space.pairs] / own.scales) - sizes(cells)
        of_edges[site.name] = Sample(site.rows, site.design, moved)

    # Both variances come from the same influences, so that a rare pair's few rows cancel.
    spreads = np.sqrt([sample.independent_variance for sample in samples]).T
    known = spreads > 0
    spreads = np.where(known, spreads, 1)
    ratios = design_covariance(samples) / (spreads[:, :, None] * spreads[:, None])
    ratios += ~known[..., None] * np.eye(len(sites))
    ratios = _steadied(ratios, degrees_of_freedom(joined_designs([s.design for s in sites]))[0])
    values, axes = np.linalg.eigh(ratios)
    roots = (axes / np.sqrt(values.clip(min=LEAST_EFFECT))[:, None]) @ axes.swapaxes(1, 2)
    widening = [
        site.space.by_regressor(_widening(degrees_of_freedom(site.design))) for site in sites
    ]
    matrices = roots * spreads[:, :, None] / (spreads * np.transpose(widening))[:, None]
    effects = ratios.diagonal(axis1=1, axis2=2)[known].clip(min=LEAST_EFFECT)
    return _Block(coordinates, np.array(maxima), matrices, effects, of_edges)


def _steadied(covariances: np.ndarray, degrees: float) -> np.ndarray:
    """(d, k, k) with each block's correlations drawn towards their mean over the parameters.

    From few clusters, some contrast among many groups would seem by chance to have no variance.
    """
    spreads = np.sqrt(covariances.diagonal(axis1=1, axis2=2).clip(min=1e-12))
    products = spreads[:, :, None] * spreads[:, None]
    share = min(1, 2 * covariances.shape[1] / degrees)
    return (1 - share) * covariances + share * (covariances / products).mean(axis=0) * products

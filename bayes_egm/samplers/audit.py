"""The audit: how far an approximate posterior is from the true one. R-hat cannot see this.

At posterior draws u_k, let r_k be the true gradient of the log posterior less the one that the
sampler used. To first order

    error of the posterior mean of θ = −Cov(θ, u) · mean(r),
    relative error of the precision  = −mean((r_k − r̄) · (u_k − ū)) / dimension.

For a fixed likelihood the priors cancel in r, and θ itself serves as u. Noisy HMC follows no fixed
function. There r_k is the whole true gradient, whose mean is zero and whose precision statistic is
one under the true posterior (Stein's identity).

A moving bank records the gradient that it used at each draw, and is then judged as a fixed
likelihood is.

``edge_audit`` judges each edge on its own. With hidden units, each chain is held to its own mode,
and the visible moments take θ's place.

The true gradient comes from summing over states where that is quick, and from fresh Gibbs chains
where it is not.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import numpy as np
import scipy.linalg

from bayes_egm.binding.site import Site
from bayes_egm.binding.target import Target
from bayes_egm.data.phrases import counted, listed
from bayes_egm.engine import exact_normalizer, gradient_at
from bayes_egm.likelihoods.likelihood import Likelihood, value_and_gradient_of
from bayes_egm.samplers.edge_audit import (
    LARGEST_SHIFT,
    LARGEST_WIDTH_ERROR,
    EdgeErrors,
    error_of_mean,
    stein_terms,
    under_fixed_likelihood,
    under_fresh_draws,
)
from bayes_egm.samplers.runtime import Runtime, in_parallel
from bayes_egm.samplers.simulator import Mixing, Simulator

LARGEST_ERROR = 0.15
LARGEST_PRECISION_ERROR = 0.20
#: Simulation then moves the audit's estimate of a mean by 1/√300, or 0.06 standard deviations.
_ROWS_PER_DATA_ROW = 300
#: Draws at which the true gradient is found. Without a fixed likelihood, r is far more variable.
_DRAWS_IF_FIXED, _DRAWS_IF_NOISY, _DRAWS_IF_SUMMED = 200, 400, 2000
#: What noise leaves in doubt is audited again with this many times the draws and simulated rows.
_SECOND_LOOK = 8
#: Standard errors taken off the excess variance of a few broad directions, which is noisy.
_BENEFIT_OF_DOUBT = 1.5
#: A latent site with more entries is judged through the others. One with few has a noisy error.
_MOST_JUDGED, _DOUBT_OF_SITE = 200, 3.0


@dataclass(frozen=True, eq=False)
class Audit:
    """What the audit found.

    Attributes:
        error: the root mean square, over edges, of the error of the posterior mean in posterior
            standard deviations, with the audit's own noise taken out.
        noise: that noise, on the same scale.
        precision_error: true precision over the run's, less one. Negative: intervals too narrow.
        edges: for each site without hidden units, the errors of each edge, and after them of
            each term of the covariates.
        labels: for the same sites, the name of each edge.
        mixing: the worst check of the Gibbs chains; None if states were summed.
    """

    error: float
    noise: float
    precision_error: float
    edges: dict[str, EdgeErrors]
    labels: dict[str, list[str]]
    mixing: Mixing | None

    @cached_property
    def ranking(self) -> list[tuple[float, dict[str, Any]]]:
        """The severity and the record of each edge that moves, the worst first."""
        ranked = []
        for site, errors in self.edges.items():
            noise = errors.excess_noise * errors.width**3 / 2
            columns = errors.severity, errors.shift, errors.shift_noise, errors.width, noise
            for label, severity, *row in zip(self.labels[site], *columns, strict=True):
                if np.isfinite([severity, *row]).all():
                    names = ("shift", "shift_noise", "width", "width_noise")
                    record = {n: round(float(x), 4) for n, x in zip(names, row, strict=True)}
                    ranked.append((float(severity), {"edge": label} | record))
        return sorted(ranked, key=lambda entry: -entry[0])

    @property
    def untrusted_edges(self) -> list[dict[str, Any]]:
        return [record for severity, record in self.ranking if severity > 1]

    @property
    def chains_agree(self) -> bool:
        return self.mixing is None or self.mixing.agreed

    @property
    def problems(self) -> list[str]:
        """One sentence for each limit that is broken. NaN breaks every limit."""
        problems = []
        if not np.isfinite(self.error + self.noise + self.precision_error):
            return ["The audit could not be computed, because the draws do not vary or are NaN."]
        if self.error > LARGEST_ERROR:
            problems.append(
                f"The posterior means are off by about {self.error:.2f} posterior standard "
                f"deviations (the limit is {LARGEST_ERROR})."
            )
        elif self.noise > LARGEST_ERROR:
            problems.append(
                f"The audit's own noise, {self.noise:.2f} standard deviations, is too large to "
                "vouch for the posterior means."
            )
        if abs(self.precision_error) > LARGEST_PRECISION_ERROR:
            width = "narrow" if self.precision_error < 0 else "wide"
            problems.append(
                f"The intervals are too {width}: the true posterior's precision differs by "
                f"{self.precision_error:+.0%} (the limit is {LARGEST_PRECISION_ERROR:.0%})."
            )
        if untrusted := self.untrusted_edges:
            problems.append(
                f"Do not trust {counted(len(untrusted), 'edge')}: "
                f"{listed([edge['edge'] for edge in untrusted])}. The worst is "
                f"{describe_edge(untrusted[0])} (the limits are {LARGEST_SHIFT} sd and "
                f"{LARGEST_WIDTH_ERROR:.0%})."
            )
        if self.mixing and not self.mixing.agreed:
            problems.append(
                "Gibbs chains started from the data and from extreme states still differ by "
                f"{self.mixing.gap:.1f} standard deviations after {self.mixing.sweeps} sweeps. The "
                "model has modes that they do not cross, so no simulation of it can be trusted."
            )
        return problems


def describe_edge(record: dict[str, Any]) -> str:
    """An edge of ``Audit.ranking`` in words."""
    width, noisy = record["width"], record["width_noise"] >= 0.005
    return (
        f"{record['edge']}, whose mean is off by {abs(record['shift']):.2f}"
        + f" ± {record['shift_noise']:.2f}" * noisy
        + f" sd and whose interval is {abs(width - 1):.0%}"
        + f" ± {record['width_noise']:.0%}" * noisy
        + f" too {'narrow' if width < 1 else 'wide'}"
    )


def run_audit(
    target: Target,
    positions: np.ndarray,
    fixed: dict[str, Any] | None,
    runtime: Runtime,
    visible_moments: dict[str, np.ndarray] | None = None,
) -> Audit:
    """Audit (chains, draws, size) positions.

    ``fixed`` holds each site's likelihood, or its recorded (chains, draws, d) gradients. It is None
    for noisy HMC. ``visible_moments`` holds (chains, draws, k) draws for each site that has hidden
    units.
    """
    audit = _audit(target, positions, fixed, runtime, visible_moments or {}, 1)
    in_doubt = fixed and not audit.problems and any(e.in_doubt for e in audit.edges.values())
    if in_doubt or audit.error <= LARGEST_ERROR < audit.noise < 2 * LARGEST_ERROR:
        return _audit(target, positions, fixed, runtime, visible_moments or {}, _SECOND_LOOK)
    return audit


def _audit(
    target: Target,
    positions: np.ndarray,
    fixed: dict[str, Any] | None,
    runtime: Runtime,
    visible_moments: dict[str, np.ndarray],
    effort: float,
) -> Audit:
    total = positions[..., 0].size
    summed = all(runtime.sums(site) for site in target.sites)
    wanted: float
    if fixed:
        wanted = _DRAWS_IF_FIXED * max(effort, 2 if summed else 1)
    else:  # the noise of Cov(θ, u) adds to that of mean(r) when unknowns outnumber draws
        wanted = _DRAWS_IF_SUMMED if summed else _DRAWS_IF_NOISY * (1 + 1.5 * target.size / total)
        wanted *= effort**0.5
    picked = np.linspace(0, total - 1, min(int(wanted), total)).round().astype(int)
    points = positions.reshape(total, -1)[picked].astype(float)
    twins, mixing = _residuals(target, points, picked, fixed, runtime, effort)
    residuals = twins[0] if len(twins) == 1 else np.mean(twins, axis=0)

    kept = dict if fixed else target.shared
    thetas = target.density.at(positions, lambda parts: kept(parts.thetas))
    coordinates, dimension = positions, float(target.size)
    if fixed:
        coordinates = np.concatenate([thetas[site.name] for site in target.sites], axis=-1)
        moving = (coordinates != 0) & (np.ptp(coordinates, axis=(0, 1)) > 0)
        dimension -= (positions == 0).sum(axis=-1).mean()  # what a selection prior leaves out
        dimension = float(np.clip(moving.sum(axis=-1).mean(), 1, dimension))
    coordinates = _centred(coordinates, bool(visible_moments))
    flat = coordinates.reshape(total, -1)
    products = np.vdot(residuals, flat[picked]) - residuals.mean(axis=0) @ flat[picked].sum(axis=0)
    precision_errors = [-products / (len(picked) - 1) / dimension - (0 if fixed else 1)]

    projections = [twin @ flat.T / total for twin in twins]
    if visible_moments:  # each chain is held to its own mode
        chain = np.arange(total) // positions.shape[1]
        projections = [p * (chain[picked, None] == chain) * len(positions) for p in projections]
    shifts, edges = [], {}
    for site in target.sites:
        draws = (thetas | visible_moments)[site.name]
        if site.name not in visible_moments:
            judged = slice(site.space.num_node_terms, site.space.pooled_terms.start)
            judged = judged if np.ptp(draws[..., judged], (0, 1)).any() else slice(None)
            draws = draws[..., judged]
        values = _standardised(draws, bool(visible_moments))
        moves = values.any(axis=(0, 1))
        pulls = [projection @ values.reshape(total, -1) for projection in projections]
        shifts.append(-np.mean(pulls, axis=0)[:, moves])
        if fixed:
            found = under_fixed_likelihood(values.reshape(total, -1)[picked], pulls[0], pulls[-1])
            if not target.slabs and site.name not in visible_moments and moves.any():
                # In a small graph, the node terms would dilute the edges' error.
                slopes = values.reshape(total, -1)[picked][:, moves] * (
                    shifts[-1] - found.shift[moves]
                )
                precision_errors.append(slopes.mean())
        elif site.name in visible_moments:
            precision_errors.append(_excess_variance(values, coordinates, picked, residuals, True))
        else:
            centre = points.mean(axis=0)
            broad = _standardised(coordinates @ _node_directions(target, site, centre).T)
            precision_errors.append(_excess_variance(broad, coordinates, picked, residuals, False))
            linear = target.density.push_forward(centre, flat, kept)[site.name][:, judged]
            linear = linear.reshape(values.shape)
            terms = stein_terms(_standardised(linear), coordinates, picked, residuals)
            found = under_fresh_draws(values.reshape(total, -1), pulls[0], terms)
        if site.name not in visible_moments and draws.shape[2] < site.space.num_shared:
            edges[site.name] = EdgeErrors(*np.where(moves, found, np.nan))

    error, noise = _error_of_means(np.hstack(shifts))
    if target.has_free_shifts:  # what sets the shifts, such as loadings, is judged site by site
        for name in target.shapes:
            if not name.endswith("_base") and 0 < len(own := target.indices(name)) <= _MOST_JUDGED:
                values = _standardised(positions[..., own]).reshape(total, -1)
                pulls = [projection @ values for projection in projections]
                error = max(error, _error_of_means(np.mean(pulls, axis=0), _DOUBT_OF_SITE)[0])
    labels = {
        site.name: [title + f" in {site.name}" * (len(target.sites) > 1) for title in _titles(site)]
        for site in target.sites
    }
    precision_error = float(max(precision_errors, key=abs))
    return Audit(error, noise, precision_error, edges, labels, mixing)


def _error_of_means(terms: np.ndarray, doubt: float = 1.0) -> tuple[float, float]:
    """Of (draws, k) terms: the root mean square of their means less ``doubt`` noises, and that."""
    terms = terms.astype(float) if terms.size else np.full((2, 1), np.nan)
    noise = (error_of_mean(terms) ** 2).mean()
    excess = (terms.mean(axis=0) ** 2).mean() - doubt**2 * noise
    return float(np.sqrt(np.maximum(excess, 0))), float(noise**0.5)


def _titles(site: Site) -> list[str]:
    """Of the edges' cells, of their moderation, and of the effects that no prior pools."""
    space = site.space
    # The scores of a nominal node are contrasts among its levels, and have no names.
    scores = [
        site.names[node] + f" (part {1 + at - space.slots[node, 0]})" * (not space.ordered[node])
        for at, node in enumerate(space.owners)
    ]
    cells, names = space.cell_set.titles(scores, " – "), [r.name for r in site.design.regressors]
    changes = [f"{cell} by {name}" for name in names[: space.num_moderators] for cell in cells]
    free = names[: len(names) - space.units.num_pooled]
    return cells + changes + [f"{name} on {score}" for name in free for score in scores]


def _node_directions(target: Target, site: Site, position: np.ndarray) -> np.ndarray:
    """(k, size) the gradients in u of the node terms, and of the sum of each node's edges."""
    space = site.space
    touches = (np.array(space.cell_set.ends) == np.arange(space.num_scores)[:, None, None]).any(1)
    rows = scipy.linalg.block_diag(np.eye(space.num_node_terms), touches)
    rows = np.pad(rows, ((0, 0), (0, space.size - rows.shape[1])))
    return target.density.pull_back(position, {site.name: rows}, np.float32)


def _excess_variance(
    values: np.ndarray,
    coordinates: np.ndarray,
    picked: np.ndarray,
    gradients: np.ndarray,
    apart: bool,
) -> float:
    """By what share standardised (chain, draw, k) quantities vary too much, beyond chance.

    Lagging Gibbs chains heat these few directions, which the mean over all directions hides.
    With ``apart``, each chain has a mode and a covariance of its own.
    """
    values, length = values[..., values.any(axis=(0, 1))], values.shape[1]
    if not values.size:
        return 0.0
    parts = [(values, coordinates, picked, gradients)]
    if apart:
        own = [picked // length == chain for chain in range(len(values))]
        parts = [
            (values[[chain]], coordinates[[chain]], picked[rows] % length, gradients[rows])
            for chain, rows in enumerate(own)
        ]
    terms = np.concatenate([stein_terms(*part) for part in parts]).mean(axis=1)
    return max(0.0, terms.mean() - _BENEFIT_OF_DOUBT * float(error_of_mean(terms)))


def _centred(draws: np.ndarray, by_chain: bool = False) -> np.ndarray:
    axes = 1 if by_chain else (0, 1)
    return draws - draws.mean(axis=axes, dtype=float, keepdims=True).astype(draws.dtype)


def _standardised(draws: np.ndarray, by_chain: bool = False) -> np.ndarray:
    """(chain, draw, k) draws in their own standard deviations; zero for a fixed quantity."""
    moves, draws = np.ptp(draws, axis=(0, 1)) > 0, _centred(draws, by_chain)
    draws /= np.where(moves, np.maximum(draws.std(axis=(0, 1)), 1e-30), np.inf)
    return draws


def _residuals(
    target: Target,
    positions: np.ndarray,
    picked: np.ndarray,
    fixed: dict[str, Any] | None,
    runtime: Runtime,
    effort: float,
) -> tuple[list[np.ndarray], Mixing | None]:
    """One estimate of r at each position, or two independent ones, and the worst Gibbs check."""
    thetas, slopes, mixings = target.density.thetas(positions), {}, []
    recorded = bool(fixed) and not all(map(callable, (fixed or {}).values()))
    copies = 2 if fixed and not recorded and not all(runtime.sums(s) for s in target.sites) else 1
    for site in target.sites:
        gradients, mixing = normalizer_gradients(
            site,
            np.tile(thetas[site.name], (copies, 1)),
            copies**2 * effort * _ROWS_PER_DATA_ROW,
            runtime,
        )
        slopes[site.name] = Likelihood.of(site.rows).gradient(gradients)
        mixings += [mixing] if mixing else []
    worst = max(mixings, key=lambda mixing: (not mixing.agreed, mixing.sweeps), default=None)
    if not fixed:
        del thetas
        return [target.density.gradients(positions, slopes).astype(np.float32)], worst
    if recorded:
        used = np.hstack(
            [fixed[name].reshape(-1, x.shape[1])[picked] for name, x in slopes.items()]
        )
        residuals = (np.hstack(list(slopes.values())) - used).astype(np.float32)
        # The bank has noise of its own. As twins, 2 r and 0 make all of r's spread count as noise.
        return [2 * residuals, 0 * residuals], worst
    held = jax.device_put(fixed)
    used = np.hstack(
        [[value_and_gradient_of(held[name], theta)[1] for theta in thetas[name]] for name in slopes]
    )
    twins = np.split(np.hstack(list(slopes.values())), copies)
    return [(twin - used).astype(np.float32) for twin in twins], worst


def normalizer_gradients(
    site: Site, thetas: np.ndarray, rows_per_data_row: float, runtime: Runtime
) -> tuple[np.ndarray, Mixing | None]:
    """The true gradient of the site's normalizer at each θ."""
    if runtime.sums(site):
        normalizer = jax.device_put(exact_normalizer(site.rows))
        return np.array(list(in_parallel(gradient_at, ((normalizer, t) for t in thetas)))), None
    simulator = Simulator(site, runtime)
    mixing = simulator.mixing(thetas)
    num_sweeps = simulator.sweeps_for(rows_per_data_row, len(thetas), mixing)
    # Moments are averaged over further sweeps, so half the burn-in of a single state is enough.
    runs = simulator.runs(thetas, max(4, mixing.burn_in // 2), num_sweeps, "simulating")
    row = np.dtype((float, thetas.shape[1]))
    return np.fromiter((run.moments for run in runs), row), mixing

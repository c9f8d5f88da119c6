"""The audit: how far an approximate posterior is from the true one. R-hat cannot see this.

At posterior draws u_k, let r_k be the true gradient of the log posterior less the one that the
sampler followed. To first order

    error of the posterior mean of θ = −Cov(θ, u) · mean(r),
    relative error of the precision  = −mean((r_k − r̄) · (u_k − ū)) / dimension.

For a fixed likelihood the priors cancel in r, and θ itself serves as u. Noisy HMC follows no fixed
function. There r_k is the whole true gradient, whose mean is zero and whose precision statistic is
one under the true posterior (Stein's identity).

With hidden units, each chain is held to its own mode, and the visible moments take θ's place.

The true gradient comes from summing over states where that is quick, and from fresh Gibbs chains
where it is not.
"""

from collections.abc import Callable
from dataclasses import dataclass

import jax
import numpy as np
import scipy.linalg

from bayes_egm.families.theta import Array
from bayes_egm.inference.chains import evenly_spaced
from bayes_egm.inference.context import Context, in_parallel
from bayes_egm.inference.simulator import Mixing, Simulator
from bayes_egm.inference.target import Site, Target
from bayes_egm.normalizers.base import Normalizer
from bayes_egm.normalizers.exact import QUICK_STATES
from bayes_egm.normalizers.gaps import count_completions, exact_normalizer

LARGEST_ERROR = 0.15
LARGEST_PRECISION_ERROR = 0.20
_ROWS_PER_DATA_ROW = 300
_QUICK_COMPLETIONS = 20_000


@dataclass(frozen=True, eq=False)
class Audit:
    """What the audit found.

    Attributes:
        error: the root mean square, over edges, of the error of the posterior mean in posterior
            standard deviations, with the audit's own noise taken out.
        noise: that noise, on the same scale.
        precision_error: true precision over the run's, less one. Negative: intervals too narrow.
        edge_errors: for each site, each edge's estimated error (run minus truth), noise included.
        mixing: the worst check of the Gibbs chains; None if states were summed.
    """

    error: float
    noise: float
    precision_error: float
    edge_errors: dict[str, np.ndarray]
    mixing: Mixing | None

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
        if self.mixing and not self.mixing.agreed:
            problems.append(
                "Gibbs chains started from the data and from extreme states still differ by "
                f"{self.mixing.gap:.1f} standard deviations after {self.mixing.sweeps} sweeps. The "
                "model has modes that they do not cross, so no simulation of it can be trusted."
            )
        return problems


def can_enumerate(site: Site, context: Context, most_states: int = QUICK_STATES) -> bool:
    return (
        context.enumeration
        and site.data.space.num_states <= most_states
        and count_completions(site.data) <= _QUICK_COMPLETIONS
    )


def run_audit(
    target: Target,
    positions: np.ndarray,
    followed: dict[str, Callable] | None,
    context: Context,
    visible_moments: dict[str, np.ndarray] | None = None,
) -> Audit:
    """Audit (chains, draws, size) positions. ``followed`` is None for a kernel with no fixed one.

    ``visible_moments`` holds (chains, draws, k) draws for each site that has hidden units.
    """
    visible_moments = visible_moments or {}
    num_chains, num_draws = positions.shape[:2]
    if followed:
        wanted = 200
    elif all(can_enumerate(site, context) for site in target.sites):
        wanted = 2000
    else:  # the noise of Cov(θ, u) adds to that of mean(r) when unknowns outnumber draws
        wanted = int(400 * (1 + 1.5 * target.size / (num_chains * num_draws)))
    picked = evenly_spaced(positions, min(wanted, num_chains * num_draws))
    residuals, mixing = _residuals(target, picked, followed, context)

    thetas = target.thetas(positions)
    coordinates, dimension = positions, float(target.size)
    if followed:
        coordinates = np.concatenate([thetas[site.name] for site in target.sites], axis=-1)
        moving = (coordinates != 0) & (np.ptp(coordinates, axis=(0, 1)) > 0)
        dimension = float(np.clip(moving.sum(axis=-1).mean(), 1, dimension))
    num_groups = num_chains if visible_moments else 1
    coordinates = _centred(coordinates, num_groups)
    offsets = evenly_spaced(coordinates, len(picked))
    products = np.vdot(residuals, offsets) - residuals.mean(axis=0) @ offsets.sum(axis=0)
    slope = -products / (len(picked) - 1)
    del offsets
    precision_error = slope / dimension - (0 if followed else 1)

    # Batches of neighbouring draws, so that their autocorrelation counts as noise too.
    num_batches = num_groups * max(2, min(20, len(picked)) // num_groups)
    batches = np.array([part.mean(axis=0) for part in np.array_split(residuals, num_batches)])
    batches = batches.reshape(num_groups, -1, batches.shape[-1]).astype(coordinates.dtype)
    projections = batches @ coordinates.transpose(0, 2, 1) / coordinates.shape[1]
    errors, edge_errors = [], {}
    for site in target.sites:
        draws = visible_moments.get(site.name, thetas.pop(site.name))
        judged = np.ptp(draws, axis=(0, 1)) > 0
        draws = _centred(draws, num_groups)
        spread = np.where(judged, draws.std(axis=(0, 1)), np.nan)
        shifts = -(projections @ draws).reshape(num_batches, -1) / spread
        if site.name not in visible_moments:
            edges = np.arange(len(judged)) >= site.data.space.num_node_terms
            edge_errors[site.name] = shifts.mean(axis=0)[edges]
            judged = judged & edges if (judged & edges).any() else judged
        errors.append(shifts[:, judged])
        if followed and not target.slabs and site.name not in visible_moments:
            standard = draws[0][:, judged] / spread[judged]
            of_edges = _marginal_precision_error(standard, coordinates[0], residuals)
            precision_error = max(precision_error, of_edges, key=abs)
        if not followed:
            broad = draws
            if site.name not in visible_moments:
                broad = coordinates @ _node_directions(target, site, picked.mean(axis=0)).T
            excess = _excess_variance(broad, coordinates, residuals)
            precision_error = max(precision_error, excess, key=abs)
    shifts = np.hstack(errors).astype(float)
    if not shifts.size:
        shifts = np.full((2, 1), np.nan)
    noise = shifts.var(axis=0, ddof=1).mean() / len(shifts)
    error = np.sqrt(np.maximum((shifts.mean(axis=0) ** 2).mean() - noise, 0))
    return Audit(float(error), float(noise**0.5), float(precision_error), edge_errors, mixing)


def _marginal_precision_error(
    values: np.ndarray, coordinates: np.ndarray, residuals: np.ndarray
) -> float:
    """The mean relative error in the precision of standardised (draws, k) quantities f.

    It is −Cov(f, Cov(f, u) · r). In a small graph, the node terms would dilute the edges' error.
    """
    centred = (residuals - residuals.mean(axis=0)).astype(coordinates.dtype)
    shifts = centred @ coordinates.T @ values / len(values)
    products = shifts * evenly_spaced(values[None], len(residuals))
    return -products.sum() / (len(residuals) - 1) / max(1, values.shape[1])


def _node_directions(target: Target, site: Site, position: np.ndarray) -> np.ndarray:
    """(k, size) the gradients in u of the node terms, and of the sum of each node's edges."""
    space = site.data.space
    ends = np.array(np.triu_indices(space.num_nodes, 1))
    touches = (ends[None] == np.arange(space.num_nodes)[:, None, None]).any(axis=1)
    rows = scipy.linalg.block_diag(np.eye(space.num_node_terms), touches)
    pulled = [target.pull_back(position, {site.name: row[None]}) for row in rows]
    return np.concatenate(pulled, dtype=np.float32)


def _excess_variance(values: np.ndarray, coordinates: np.ndarray, residuals: np.ndarray) -> float:
    """By what share centred (chain, draw, k) quantities f vary too much, beyond chance.

    Lagging Gibbs chains heat these few directions, which the mean over all directions hides.
    By Stein's identity −Cov(f, Cov(f, u) · r) is 1 under the true posterior if f is linear in u.
    The inner covariance comes from the other half of the chain, for independent noise.
    """
    num_chains, num_draws = values.shape[:2]
    spread = values.std(axis=(0, 1))
    values = values[..., spread > 0] / spread[spread > 0]
    picked = np.linspace(0, num_chains * num_draws - 1, len(residuals)).round().astype(int)
    chains, draws = np.divmod(picked, num_draws)
    late, terms = np.arange(num_draws) >= num_draws // 2, np.zeros(len(picked))
    for chain in range(num_chains):
        for half in (late, ~late):
            covariance = values[chain, ~half].T @ coordinates[chain, ~half] / (~half).sum()
            rows = (chains == chain) & half[draws]
            terms[rows] = -(values[chain, draws[rows]] * (residuals[rows] @ covariance.T)).sum(1)
    batches = [part.mean() for part in np.array_split(terms, min(20, len(terms)))]
    at_least = np.mean(batches) - 1.5 * np.std(batches, ddof=1) / len(batches) ** 0.5
    return max(0.0, at_least / max(1, values.shape[2]) - 1)


def _centred(draws: np.ndarray, num_groups: int) -> np.ndarray:
    """(groups, draws, k): all chains as one group or each as its own, less the group's mean."""
    groups = draws.reshape(num_groups, -1, draws.shape[-1])
    return groups - groups.mean(axis=1, dtype=float, keepdims=True).astype(draws.dtype)


def _residuals(
    target: Target, positions: np.ndarray, followed: dict[str, Callable] | None, context: Context
) -> tuple[np.ndarray, Mixing | None]:
    """r at each position, and the worst check of the Gibbs chains behind it."""
    thetas, scores, mixings = target.thetas(positions), {}, []
    for site in target.sites:
        gradients, mixing = normalizer_gradients(
            site, thetas[site.name], _ROWS_PER_DATA_ROW, context
        )
        gradients *= -site.data.num_rows  # in place: a large graph's rows fill hundreds of MB
        scores[site.name] = np.add(gradients, site.statistics, out=gradients)
        mixings += [mixing] if mixing else []
    worst = max(mixings, key=lambda mixing: (not mixing.agreed, mixing.sweeps), default=None)
    if followed:
        held = jax.device_put(followed)
        used = {n: np.array([_score_of(held[n], theta) for theta in thetas[n]]) for n in scores}
        return np.hstack([scores[name] - used[name] for name in scores]), worst
    del thetas
    return target.gradients(positions, scores), worst


def normalizer_gradients(
    site: Site, thetas: np.ndarray, rows_per_data_row: float, context: Context
) -> tuple[np.ndarray, Mixing | None]:
    """The true gradient of the site's normalizer at each θ."""
    if can_enumerate(site, context):
        normalizer = jax.device_put(exact_normalizer(site.data))
        return np.array(list(in_parallel(gradient_of, ((normalizer, t) for t in thetas)))), None
    simulator = Simulator(site, context)
    mixing = simulator.mixing(thetas)
    num_sweeps = simulator.sweeps_for(rows_per_data_row, len(thetas), mixing)
    # Moments are averaged over further sweeps, so half the burn-in of a single state is enough.
    runs = simulator.runs(thetas, max(4, mixing.burn_in // 2), num_sweeps, "simulating")
    row = np.dtype((float, thetas.shape[1]))
    return np.fromiter((run.moments for run in runs), row), mixing


@jax.jit
def gradient_of(normalizer: Normalizer, theta: Array) -> jax.Array:
    return jax.grad(normalizer.log_z)(theta)


@jax.jit
def _score_of(log_likelihood: Callable, theta: Array) -> jax.Array:
    return jax.grad(log_likelihood)(theta)

"""The audit: how far an approximate posterior is from the true one. R-hat cannot see this.

At posterior draws u_k, let r_k be the true gradient of the log posterior less the one that the
sampler followed. To first order

    error of the posterior mean of θ = −Cov(θ, u) · mean(r),
    relative error of the precision  = −mean((r_k − r̄) · (u_k − ū)) / dimension.

Noisy HMC follows no fixed function. There r_k is the whole true gradient, whose mean is zero and
whose precision statistic is one under the true posterior (Stein's identity).

The true gradient comes from summing over states where that is quick, and from fresh Gibbs chains
where it is not.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import jax
import numpy as np

from bayes_egm.families.theta import Array
from bayes_egm.inference.chains import evenly_spaced
from bayes_egm.inference.context import Context, in_parallel
from bayes_egm.inference.simulator import Mixing, Simulator
from bayes_egm.inference.target import BySite, Site, Target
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
) -> Audit:
    """Audit (chains, draws, size) positions. ``followed`` is None for noisy HMC."""
    exact = all(can_enumerate(site, context) for site in target.sites)
    wanted = 200 if followed else 2000 if exact else 400
    picked = evenly_spaced(positions, min(wanted, positions[..., 0].size))
    thetas = target.thetas(picked)
    scores, mixings = {}, []
    for site in target.sites:
        gradients, mixing = normalizer_gradients(
            site, thetas[site.name], _ROWS_PER_DATA_ROW, context
        )
        scores[site.name] = site.statistics - site.data.num_rows * gradients
        mixings += [mixing] if mixing else []

    residual, followed = jax.jit(partial(_residual, target)), jax.device_put(followed)
    residuals = np.array(
        [
            residual(position, {name: rows[index] for name, rows in scores.items()}, followed)
            for index, position in enumerate(picked)
        ]
    )
    flat = positions.reshape(-1, target.size)
    centre = flat.mean(axis=0, dtype=float)
    slope = -((residuals - residuals.mean(axis=0)) * (picked - centre)).sum() / (len(picked) - 1)
    dimension = min(
        target.size, sum(int(np.ptp(t, axis=0).astype(bool).sum()) for t in thetas.values())
    )
    precision_error = slope / max(dimension, 1) if followed else slope / target.size - 1

    # Batches of neighbouring draws, so that their autocorrelation counts as noise too.
    batches = np.array(
        [part.mean(axis=0) for part in np.array_split(residuals, min(20, len(picked)))]
    )
    projections = (flat - centre.astype(flat.dtype)) @ batches.T.astype(flat.dtype) / len(flat)
    all_thetas, errors, edge_errors = target.thetas(flat), [], {}
    for site in target.sites:
        draws = all_thetas.pop(site.name)
        varies = np.ptp(draws, axis=0) > 0
        draws -= draws.mean(axis=0, dtype=float).astype(draws.dtype)
        shifts = -(projections.T @ draws) / np.where(varies, draws.std(axis=0), np.nan)
        edges = np.arange(draws.shape[1]) >= site.data.space.num_node_terms
        edge_errors[site.name] = shifts.mean(axis=0)[edges]
        errors.append(shifts[:, varies & edges if (varies & edges).any() else varies])
    shifts = np.hstack(errors).astype(float)
    if not shifts.size:
        shifts = np.full((2, 1), np.nan)
    noise = shifts.var(axis=0, ddof=1).mean() / len(shifts)
    error = np.sqrt(np.maximum((shifts.mean(axis=0) ** 2).mean() - noise, 0))
    worst = max(mixings, key=lambda mixing: (not mixing.agreed, mixing.sweeps), default=None)
    return Audit(float(error), float(noise**0.5), float(precision_error), edge_errors, worst)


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
    runs = simulator.runs(thetas, mixing.burn_in, num_sweeps, "simulating")
    return np.array([run.moments for run in runs]), mixing


@jax.jit
def gradient_of(normalizer: Normalizer, theta: Array) -> jax.Array:
    return jax.grad(normalizer.log_z)(theta)


def _residual(
    target: Target, position: Array, scores: BySite, followed: dict[str, Callable] | None
) -> jax.Array:
    def difference(position: Array) -> jax.Array:
        log_prior, thetas = target.prior(position)
        true = sum(scores[name] @ theta for name, theta in thetas.items())
        if followed is None:
            return true + log_prior
        return true - sum(followed[name](theta) for name, theta in thetas.items())

    return jax.grad(difference)(position)

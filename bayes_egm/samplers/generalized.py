"""Generalized Bayes: a scoring rule, calibrated at a pilot run, in place of the likelihood."""

import logging
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
import scipy.linalg
from numpyro import handlers
from numpyro.distributions import biject_to

from bayes_egm.binding.handlers import Intractable
from bayes_egm.binding.site import Site
from bayes_egm.binding.target import Target
from bayes_egm.errors import InputError
from bayes_egm.likelihoods.joint import Joint
from bayes_egm.model import Array
from bayes_egm.samplers.chains import Chains, Pilot
from bayes_egm.samplers.hamiltonian import Hamiltonian
from bayes_egm.samplers.methods import Deterministic, Method, Prepared, gaps_message
from bayes_egm.samplers.metric import DenseMetric
from bayes_egm.samplers.runtime import Runtime
from bayes_egm.scores import Rule, Unnormalized
from bayes_egm.scores.calibration import calibrate
from bayes_egm.scores.loss import Loss, density_loss, graph_loss
from bayes_egm.scores.newton import optimise
from bayes_egm.scores.sandwich import value_and_gradient

logger = logging.getLogger("bayes_egm")

#: Above this many unknowns, Newton's method costs more than it saves.
_MOST_OPTIMISED = 300
#: A chain whose mode is this many nats below the best one starts at the best one.
_NEGLIGIBLE = 20.0


@dataclass(frozen=True, kw_only=True)
class ScoreMethod(Deterministic):
    """It is judged by its calibration. The audit would only measure that it is no likelihood."""

    rule: Rule
    calibration: str | float

    audited, generalized = False, True
    remedy = ""
    num_pilot_draws = 400

    def loss(self, site: Site) -> Loss:
        if isinstance(site.distribution, Unnormalized):
            return density_loss(self.rule, site.distribution, site.values)
        return graph_loss(self.rule, site.rows)

    def check(self, site: Site) -> None:
        if np.isnan(site.values).any():
            raise InputError(
                gaps_message(self.name, site)
                if site.is_graph
                else f"A scoring rule needs whole rows, and the site {site.name!r} lacks values. "
                "Pass --missing drop."
            )
        self.check_design(site)
        self.loss(site)

    def pilot(self, target: Target, start: Pilot, runtime: Runtime) -> Pilot:
        """Draws under the raw loss."""
        if target.slabs:
            return super().pilot(target, start, runtime)
        losses: dict = {site.name: self.loss(site) for site in target.sites}
        if len(target.graphs) < len(target.sites):
            _reject_hidden_unknowns(target)
            if target.size <= _MOST_OPTIMISED:
                start = _at_modes(target, losses, start, runtime)
        pilot = Chains(
            Hamiltonian(target.density, Joint.of(losses)), target, start, runtime
        ).as_pilot(150)
        for name, thetas in target.density.thetas(pilot.spread_draws(40)).items():
            loss = losses[name]
            heights = [value_and_gradient(loss, theta)[0] for theta in thetas]
            # Over a posterior in d unknowns, the loss varies by about √d.
            settled = np.ptp(heights) < 1e4 * (100 + target.size)
            if not settled or any(loss.has_run_away(theta) for theta in thetas):
                raise InputError(
                    f"The {self.name} score has no usable minimum at the site {name!r}: the pilot "
                    "run did not settle, or went to where a few rows outweigh all the others. Use "
                    "ratio-log, which has a lower bound; or fewer columns, or a tighter prior."
                )
        return pilot

    def prepare(self, site: Site, thetas: np.ndarray, runtime: Runtime) -> Prepared:
        result = calibrate(self.loss(site), thetas, self.calibration)
        if result.problems:
            logger.info("The calibration is in doubt, so the verdict will not be ok.")
        details = {"calibration": result.description, **result.details}
        return Prepared.of(site, result.loss, tuple(result.problems), **details)


def require_score_for_rate(method: Method, learning_rate: float | None) -> None:
    if learning_rate is not None and not method.generalized:
        raise InputError(
            "A likelihood takes no --learning-rate. Leave it out, or use a scoring rule, such as "
            "--likelihood ratio-log."
        )


def _at_modes(target: Target, losses: dict[str, Loss], start: Pilot, runtime: Runtime) -> Pilot:
    """Move each chain to a mode, and fit the metric to the best; ``start`` if there is none.

    As a density spreads out its score levels off, and a chain that starts far from the data can
    stay on that plateau for good.
    """

    def potential(position: Array, data: dict) -> Array:
        return -target.density.log_posterior(position, data["sites"])[None]

    posterior = Loss(
        {"sites": Joint.of(losses)}, np.ones(1), np.asarray(1.0), potential
    )  # as a single row
    unbounded = np.full(target.size, np.inf)
    modes = [optimise(posterior, u, -unbounded, unbounded) for u in start.positions[:, -1]]
    best = max(modes, key=lambda mode: mode.value if mode.converged else -np.inf)
    if not best.converged:
        return start
    kept = [m if m.converged and m.value > best.value - _NEGLIGIBLE else best for m in modes]
    factor = scipy.linalg.rq(best.whitening)[0]
    noise = runtime.rng.standard_normal((len(kept), target.size)) @ factor.T / 2
    positions = np.array([mode.theta for mode in kept]) + noise
    return Pilot(positions[:, None], [DenseMetric(factor)] * len(kept), settled=False)


def _reject_hidden_unknowns(target: Target) -> None:
    """A loss keeps the function, support and rows that the model gave at u = 0. If any of them
    changes with u, that unknown would be frozen in the loss and drawn from its prior."""
    sites = {site.name: site for site in target.sites}

    def elsewhere(site: dict[str, Any]) -> Array | None:
        shape = target.shapes.get(site["name"]) if site["type"] == "sample" else None
        if shape is None:
            return None
        offsets = 0.3 + np.sin(target.indices(site["name"])).reshape(shape) / 10
        return biject_to(site["fn"].support)(offsets)

    def compare(name: str, now: Intractable, rows: Array) -> float:
        if not isinstance(now, Unnormalized):
            return 0.0
        before, values = sites[name].distribution, sites[name].values
        assert isinstance(before, Unnormalized)
        pairs: dict[str, Any] = {
            "observed data": ([values], [rows]),
            "support": [jax.tree.leaves(one.stated_support) for one in (before, now)],
        }
        if now.log_density is not before.log_density:
            pairs["log density"] = [
                [jax.jit(jax.vmap(one.log_density, (None, 0)))(now.parameters, values[:200])]
                for one in (before, now)
            ]
        for part, (first, second) in pairs.items():
            if not all(
                np.allclose(a, b, 1e-9, 0, True) for a, b in zip(first, second, strict=True)
            ):
                raise InputError(
                    f"At the site {name!r}, a sampled value enters the {part} directly, where a "
                    "score cannot follow it. Every unknown must go into `parameters`, and be read "
                    "from there by the log density; the rows and the support must be fixed."
                )
        return 0.0

    handlers.substitute(target.handled(compare, {}), substitute_fn=elsewhere)()

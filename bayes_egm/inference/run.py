"""One run: a pilot where needed, then each planned method until one passes the audit."""

import logging
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bayes_egm.inference.audit import Audit, run_audit
from bayes_egm.inference.chains import Chains, Pilot, join
from bayes_egm.inference.context import Context
from bayes_egm.inference.convergence import LEAST_ESS, Convergence
from bayes_egm.inference.kernels import Draws, Hamiltonian, Kernel
from bayes_egm.inference.methods import (
    Deterministic,
    DiagonalMethod,
    Method,
    Noisy,
    collapse_problems,
)
from bayes_egm.inference.outputs import posterior_variables
from bayes_egm.inference.settings import Settings
from bayes_egm.inference.target import Target

logger = logging.getLogger("bayes_egm")

_WARMUP, _WARMUP_AFTER_PILOT = 300, 150
_FIRST_DRAWS = {True: 2000, False: 4000}  # over all chains, by whether the kernel is noisy
#: A run without --draws stops at this many per chain, or sooner where they would fill 600 MB.
MOST_DRAWS, _MOST_NUMBERS = 8000, 5e7


@dataclass(eq=False)
class Attempt:
    """What one method gave. ``faults`` are its departures from the true posterior."""

    method: Method
    sampler: str
    num_warmup: int
    draws: Draws
    variables: dict[str, np.ndarray]
    convergence: Convergence
    audit: Audit | None = None
    faults: list[str] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict)


def run_plan(
    target: Target, methods: list[Method], settings: Settings, context: Context
) -> list[Attempt]:
    """Every attempt that was made. The last is the result."""
    pilot = Pilot.at_start(target, settings.num_chains, context)
    attempts: list[Attempt] = []
    for method in methods:
        if attempts and method.audited and not attempts[-1].audit.chains_agree:  # type: ignore[union-attr]
            continue  # more simulation cannot help chains that do not mix
        logger.info("Likelihood: %s%s.", method.name, _effort_note(method, settings))
        if not pilot.settled:
            pilot = method.pilot(target, pilot, context)
        attempt, metric = _attempt(target, method, pilot, settings, context)
        attempts.append(attempt)
        if not attempt.faults:
            break
        if method is not methods[-1]:
            logger.info("%s", " ".join(attempt.faults))
        # A failed run may have strayed, and only a near miss is a better pilot than the last.
        if not pilot.settled or (attempt.audit and attempt.audit.error < 0.5):
            pilot = Pilot(attempt.draws.positions, metric)
    return attempts


def _effort_note(method: Method, settings: Settings) -> str:
    return "" if method.effort == settings.effort else f", with effort {method.effort:g}"


def _attempt(
    target: Target, method: Method, pilot: Pilot, settings: Settings, context: Context
) -> tuple[Attempt, Any]:
    kernel: Kernel
    faults, details, followed = [], {}, None
    if isinstance(method, Deterministic):
        prepared = method.prepare_all(target, pilot, context)
        followed = {name: site.log_likelihood for name, site in prepared.items()}
        faults = [problem for site in prepared.values() for problem in site.problems]
        details = {name: site.details for name, site in prepared.items() if site.details}
        algorithm = "HMC" if settings.sampler == "hmc" else "NUTS"
        kernel = Hamiltonian(target, followed, algorithm, 1 - 0.2 / max(1, settings.effort))
    else:
        assert isinstance(method, Noisy)
        kernel = method.kernel(target)

    num_warmup = settings.num_warmup
    if num_warmup is None:
        num_warmup = _WARMUP_AFTER_PILOT if pilot.settled else _WARMUP
    chains = Chains(kernel, pilot, context)
    chains.warm_up(num_warmup)
    first = max(250, _FIRST_DRAWS[followed is None] // settings.num_chains)
    draws = chains.sample(settings.num_draws or first)
    attempt = Attempt(method, kernel.name, num_warmup, draws, *_judge(target, draws))
    attempt.details = details

    if isinstance(method, DiagonalMethod):
        worth = float(np.median(draws.statistics["effective_draws"]))
        site = target.sites[0]
        attempt.details = {
            site.name: {"fresh_draws": method.num_draws(site), "effective_draws": round(worth)}
        }
        faults += collapse_problems(worth, method.num_draws(site), site)
    if settings.num_draws is None and not (faults and method.audited):
        _extend(attempt, chains, target)
    if method.audited:
        attempt.audit = run_audit(target, attempt.draws.positions, followed, context)
        faults += attempt.audit.problems
    attempt.faults = faults
    return attempt, chains.metric


def _judge(target: Target, draws: Draws) -> tuple[dict[str, np.ndarray], Convergence]:
    variables = posterior_variables(target, draws.positions)
    return variables, Convergence.of(variables, draws.statistics["diverging"])


def _extend(attempt: Attempt, chains: Chains, target: Target) -> None:
    """Draw on until ESS and R-hat are met, or the cap is."""
    num_chains = len(attempt.draws.positions)
    cap = int(min(MOST_DRAWS, _MOST_NUMBERS / (num_chains * target.size)))
    while not attempt.convergence.mixed and (done := attempt.draws.positions.shape[1]) < cap:
        growth = np.clip(1.3 * LEAST_ESS / max(attempt.convergence.least_ess, 1), 1.6, 3)
        more = min(cap, int(50 * np.ceil(done * growth / 50))) - done
        attempt.draws = join(attempt.draws, chains.sample(more))
        attempt.variables, attempt.convergence = _judge(target, attempt.draws)

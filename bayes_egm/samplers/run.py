"""One run: a pilot where needed, then each planned method until one passes the audit."""

import logging
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from bayes_egm.binding.target import Target
from bayes_egm.samplers.audit import Audit, run_audit
from bayes_egm.samplers.chains import Chains, Pilot, join
from bayes_egm.samplers.convergence import MOST_DIVERGENT, Convergence
from bayes_egm.samplers.hamiltonian import Hamiltonian
from bayes_egm.samplers.kernel import Draws, Kernel
from bayes_egm.samplers.methods import (
    Deterministic,
    ExpansionMethod,
    Method,
    Noisy,
)
from bayes_egm.samplers.metric import MOST_DENSE
from bayes_egm.samplers.outputs import identified, posterior_variables, visible_moments
from bayes_egm.samplers.runtime import Runtime
from bayes_egm.samplers.selection import Selection
from bayes_egm.samplers.settings import Settings

logger = logging.getLogger("bayes_egm")

_WARMUP, _WARMUP_AFTER_PILOT = 250, 150
_FIRST_DRAWS, _FIRST_COSTLY_DRAWS = 4000, 2000  # over all chains
#: A run without --draws stops at this many per chain, or sooner where they would fill 600 MB.
MOST_DRAWS, _MOST_NUMBERS = 8000, 5e7
#: With this share of divergent transitions, more draws cannot make a run ok.
_HOPELESS = 0.05
#: For each chain, under a likelihood that has failed before sampling.
_FUTILE_DRAWS = 10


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
    target: Target, methods: list[Method], settings: Settings, runtime: Runtime
) -> list[Attempt]:
    """Every attempt that was made. The last is the result."""
    pilot = Pilot.at_start(target, settings.num_chains, runtime)
    attempts: list[Attempt] = []
    for method in methods:
        if attempts and _cannot_help(method, attempts[-1]):
            continue
        logger.info("Likelihood: %s%s.", method.name, _effort_note(method, settings))
        if not pilot.settled:
            pilot = _first_pilot(target, method, pilot, runtime)
        attempt, metrics = _attempt(target, method, pilot, settings, runtime)
        attempts.append(attempt)
        if not attempt.faults:
            break
        if method is not methods[-1]:
            logger.info("%s", " ".join(attempt.faults))
        # A failed run may have strayed, and only a near miss is a better pilot than the last.
        if not pilot.settled or (attempt.audit and attempt.audit.error < 0.5):
            pilot = Pilot(attempt.draws.positions, metrics)
    return attempts


def _cannot_help(method: Method, failed: Attempt) -> bool:
    """No simulation helps Gibbs chains that do not mix, shorter steps do not raise the ESS, and
    no effort makes a quadratic follow a skewed edge."""
    if method.audited and failed.audit and not failed.audit.chains_agree:
        return True
    if method.name != failed.method.name:
        return False
    if isinstance(method, Noisy):
        return not failed.convergence.mixed
    return bool(failed.audit and failed.audit.untrusted_edges and len(failed.faults) == 1)


def _effort_note(method: Method, settings: Settings) -> str:
    return "" if method.effort == settings.effort else f", with effort {method.effort:g}"


def _first_pilot(target: Target, method: Method, start: Pilot, runtime: Runtime) -> Pilot:
    if not target.slabs:
        return method.pilot(target, start, runtime)
    # The pilot sees the slab alone, so an approximation made there is re-centred on short runs.
    assert isinstance(method, Deterministic)
    pilot = Method.pilot(method, target, start, runtime)
    for _ in range(2 if method.audited else 0):
        prepared = replace(method, effort=method.effort / 4).prepare_all(target, pilot, runtime)
        fixed = {name: site.log_likelihood for name, site in prepared.items()}
        pilot = Chains(_kernel(target, method, fixed, "auto", 1), pilot, runtime).as_pilot(30)
    return pilot


def _kernel(
    target: Target, method: Method, fixed: dict | None, sampler: str, caution: float
) -> Kernel:
    if isinstance(method, Noisy):
        return method.kernel(target, caution)
    assert fixed is not None
    if target.slabs:
        return Selection(target, fixed, isinstance(method, ExpansionMethod))
    name = "HMC" if sampler == "hmc" else "NUTS"
    return Hamiltonian(target, fixed, name, caution**2 * max(1, method.effort))


def _attempt(
    target: Target, method: Method, pilot: Pilot, settings: Settings, runtime: Runtime
) -> tuple[Attempt, Any]:
    prepared = method.prepare_all(target, pilot, runtime)
    fixed = None
    if isinstance(method, Deterministic):
        fixed = {name: site.log_likelihood for name, site in prepared.items()}
    faults = [problem for site in prepared.values() for problem in site.problems]
    details = {name: site.details for name, site in prepared.items() if site.details}
    num_warmup = _WARMUP_AFTER_PILOT if pilot.settled else _WARMUP
    num_draws = max(250, _first_draws(target, method) // settings.num_chains)
    if futile := bool(faults) and method.audited:
        logger.info("%s Only a few draws will be made.", " ".join(faults))
        num_warmup, num_draws = 0, _FUTILE_DRAWS
    num_warmup = num_warmup if settings.num_warmup is None else settings.num_warmup
    # Hidden units make ridges of varying width, on which NUTS diverges at its usual step.
    cautions = (2.5, 5) if target.has_hidden_units and fixed else (1, 2.5)
    for caution in cautions:
        kernel = _kernel(target, method, fixed, settings.sampler, caution)
        chains = Chains(kernel, pilot, runtime)
        chains.warm_up(num_warmup)
        draws = chains.sample(settings.num_draws or num_draws)
        smooth = draws.statistics["diverging"].mean() < MOST_DIVERGENT
        if smooth or faults or caution == cautions[-1]:
            break
        logger.info("Some transitions diverged. Sampling again with shorter steps.")
        pilot = Pilot(draws.positions, chains.metrics)
    variables = posterior_variables(target, draws.positions, runtime)
    convergence = _judge(target, draws, variables)
    attempt = Attempt(method, kernel.name, num_warmup, draws, variables, convergence)
    attempt.details = details

    if settings.num_draws is None and not futile:
        _extend(attempt, chains, target)
    if method.audited and not (futile and settings.num_draws is None):
        moments = visible_moments(target, attempt.variables)
        attempt.audit = run_audit(target, attempt.draws.positions, fixed, runtime, moments)
        faults += attempt.audit.problems
    attempt.faults = faults
    return attempt, chains.metrics


def _first_draws(target: Target, method: Method) -> int:
    """Fewer where the draws are most of a run's cost."""
    if isinstance(method, Deterministic):
        cheap = not target.slabs
    else:
        cheap = target.size <= MOST_DENSE and not target.has_hidden_units
    return _FIRST_DRAWS if cheap else _FIRST_COSTLY_DRAWS


def _judge(target: Target, draws: Draws, variables: dict[str, np.ndarray]) -> Convergence:
    return Convergence.of(variables, draws.statistics["diverging"], identified(target, variables))


def _extend(attempt: Attempt, chains: Chains, target: Target) -> None:
    """Draw on until ESS and R-hat are met, or the cap is."""
    num_chains = len(attempt.draws.positions)
    cap = int(min(MOST_DRAWS, _MOST_NUMBERS / (num_chains * target.size)))
    while not attempt.convergence.mixed and (done := attempt.draws.positions.shape[1]) < cap:
        if attempt.draws.statistics["diverging"].mean() > _HOPELESS:
            return
        growth = np.clip(1.3 * attempt.convergence.shortfall, 1.6, 3)
        more = chains.sample(min(cap, int(50 * np.ceil(done * growth / 50))) - done)
        variables = posterior_variables(target, more.positions, chains.runtime)
        attempt.draws = join(attempt.draws, more)
        attempt.variables = join(attempt.variables, variables)
        attempt.convergence = _judge(target, attempt.draws, attempt.variables)

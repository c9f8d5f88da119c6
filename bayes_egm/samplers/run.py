"""One run: a pilot where needed, then each planned method until one passes the audit."""

import logging
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import dropwhile
from typing import Any

import numpy as np

from bayes_egm.binding.target import Target
from bayes_egm.options import Settings
from bayes_egm.samplers.audit import Audit, run_audit
from bayes_egm.samplers.chains import Chains, Pilot, join
from bayes_egm.samplers.convergence import MOST_DIVERGENT, Convergence, among_many, is_large
from bayes_egm.samplers.edge_audit import LARGEST_WIDTH_ERROR
from bayes_egm.samplers.kernel import BATCH, Draws
from bayes_egm.samplers.limits import USUAL_DRAWS, most_draws
from bayes_egm.samplers.methods import Method
from bayes_egm.samplers.metric import MOST_DENSE
from bayes_egm.samplers.outputs import identified, posterior_variables, visible_moments
from bayes_egm.samplers.plans import can_explode
from bayes_egm.samplers.runtime import Runtime

logger = logging.getLogger("bayes_egm")

#: The metric comes from simulated rows and not from the draws. A pilot shortens the warm-up, and
#: so do the long draws of noisy HMC, where several chains tune one metric.
_WARMUP, _SHORT_WARMUP = 250, 150
#: What divides the steps at the first try and the second. Hidden units make ridges of varying
#: width, on which NUTS diverges at its usual step.
_SHORTENINGS, _HIDDEN_SHORTENINGS = (1, 2.5), (2.5, 5)
#: A failed run may have strayed. Only with an error below this is it the next one's pilot.
_NEAR_MISS = 0.5
#: A run that needs a pilot takes about as long as this many of the pilot's draws.
_PILOT_COST = 1000
#: A run without --draws stops at this many per chain, or sooner where they would fill memory.
MOST_DRAWS = 8000
#: Draws under a fixed likelihood are cheap. Such a run may make this many times as many, as long
#: as its ESS promises that they will be enough.
_GRACE = 4
#: On the same promise, a run may store this many times the usual numbers. A large graph is held to
#: a looser limit instead.
_SPARE_ROOM = 2
#: With this share of divergent transitions, more draws cannot make a run ok.
_HOPELESS = 0.05
#: Up to here, selection under a quadratic makes a draw in about a millisecond.
_FEW_UNKNOWNS = 400
#: For each chain, under a likelihood that has failed before sampling.
_FUTILE_DRAWS = 10


@dataclass(eq=False)
class Attempt:
    """What one method gave. ``faults`` are its departures from the true posterior.

    ``earlier`` has a record of each attempt that was set aside before it.
    """

    method: Method
    sampler: str
    num_warmup: int
    draws: Draws
    variables: dict[str, np.ndarray]
    convergence: Convergence
    audit: Audit | None = None
    faults: list[str] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict)
    earlier: list[dict[str, Any]] = field(default_factory=list)


def run_plan(
    target: Target, methods: list[Method], settings: Settings, runtime: Runtime
) -> Attempt:
    """The first attempt without a fault, or else the last that was worth making."""
    pilot, earlier = Pilot.at_start(target, settings.num_chains, runtime), list[dict[str, Any]]()
    while True:
        method, *methods = methods
        more = f", with effort {method.effort:g}" * (method.effort != settings.effort)
        logger.info("Likelihood: %s%s.", method.name, more)
        if not pilot.settled:
            runtime.expect(_PILOT_COST)
            pilot = method.pilot(target, pilot, runtime)
        attempt, metrics = _attempt(target, method, pilot, settings, runtime)
        if attempt.audit and methods and not methods[-1].audited and not attempt.faults:
            attempt.faults = attempt.audit.rough_edges
        methods = list(dropwhile(partial(_cannot_help, failed=attempt), methods))
        if not (attempt.faults and methods):
            return replace(attempt, earlier=earlier)
        logger.info("That attempt is set aside. %s", " ".join(attempt.faults))
        earlier += [
            {"likelihood": method.name, "effort": method.effort, "problems": attempt.faults}
        ]
        if not pilot.settled or (attempt.audit and attempt.audit.error < _NEAR_MISS):
            pilot = Pilot(attempt.draws.positions, metrics)
        del attempt  # whose draws would double the next one's memory


def _cannot_help(method: Method, failed: Attempt) -> bool:
    """No simulation helps Gibbs chains that do not mix, shorter steps do not raise the ESS, and
    no effort makes a quadratic follow a skewed edge, which shows in its width."""
    if method.audited and failed.audit and not failed.audit.chains_agree:
        # A quadratic cannot see where z soars, so the chains may have failed only where it strayed.
        return method.quadratic or not failed.method.quadratic
    if method.name != failed.method.name:
        return False
    if not method.fixed:
        return not failed.convergence.mixed
    if not failed.audit or len(failed.faults) > 1:
        return False
    widths = (edge["width"] for edge in failed.audit.untrusted_edges)
    return not failed.audit.problems or any(abs(x - 1) > LARGEST_WIDTH_ERROR for x in widths)


def _first_draws(target: Target, method: Method) -> int:
    """Over all chains. They are more where they cost little beside the set-up."""
    if target.slabs:
        return USUAL_DRAWS * (4 if method.quadratic and target.size <= _FEW_UNKNOWNS else 1)
    is_slow = target.has_hidden_units or target.size > MOST_DENSE or can_explode(target)
    return USUAL_DRAWS * (1 if is_slow and not method.fixed else 2)


def _attempt(
    target: Target, method: Method, pilot: Pilot, settings: Settings, runtime: Runtime
) -> tuple[Attempt, Any]:
    prepared = method.prepare_all(target, pilot, runtime)
    faults, hidden = list(prepared.problems), target.has_hidden_units
    pooled = settings.num_chains > 2 and not hidden
    num_warmup = _SHORT_WARMUP if pilot.settled or (pooled and not method.fixed) else _WARMUP
    num_draws = max(250, _first_draws(target, method) // settings.num_chains)
    room = max(_FUTILE_DRAWS, most_draws(target) // settings.num_chains)
    cap = min(MOST_DRAWS, room)
    num_draws = min(num_draws, cap)
    if futile := bool(faults) and method.audited:
        logger.info("%s Only a few draws will be made.", " ".join(faults))
        num_warmup, num_draws = 0, _FUTILE_DRAWS
    num_warmup = num_warmup if settings.num_warmup is None else settings.num_warmup
    shortenings = _HIDDEN_SHORTENINGS if hidden and method.fixed else _SHORTENINGS
    for shortening in shortenings:
        kernel = method.kernel(target, prepared.likelihoods, shortening)
        chains = Chains(kernel, target, pilot, runtime)
        runtime.expect(kernel.warm_share * num_warmup + (settings.num_draws or num_draws))
        chains.warm_up(num_warmup)
        draws = chains.sample(settings.num_draws or num_draws, most=settings.num_draws or cap)
        smooth = draws.statistics["diverging"].mean() < MOST_DIVERGENT
        if smooth or faults or shortening == shortenings[-1]:
            break
        logger.info("Some transitions diverged. Sampling again with shorter steps.")
        pilot = Pilot(draws.positions, chains.metrics)
    variables = posterior_variables(target, draws.positions, runtime)
    convergence = _judge(target, draws, variables)
    attempt = Attempt(method, kernel.name, num_warmup, draws, variables, convergence)

    if settings.num_draws is None and not futile:
        utmost = MOST_DRAWS * (_GRACE if method.fixed else 1)
        _extend(attempt, chains, cap, min(utmost, room * (1 if is_large(target) else _SPARE_ROOM)))
    figures, doubts = method.review(attempt.draws)
    attempt.details = {name: own | figures for name, own in prepared.details.items()}
    faults += doubts
    if method.audited and not (futile and settings.num_draws is None):
        moments = visible_moments(target, attempt.variables)
        fixed = prepared.likelihoods if method.fixed else None
        attempt.audit = run_audit(target, attempt.draws, fixed, runtime, moments)
        faults += attempt.audit.problems
    attempt.faults = faults
    return attempt, chains.metrics


def _judge(target: Target, draws: Draws, variables: dict[str, np.ndarray]) -> Convergence:
    judged, many = identified(target, variables), among_many(target, variables)
    return Convergence.of(variables, draws.statistics["diverging"], judged, many)


def _extend(attempt: Attempt, chains: Chains, cap: int, utmost: int) -> None:
    """Draw on until ESS and R-hat are met, or the cap is, or ``utmost`` if that would meet them."""
    target = chains.target
    # Simulated draws are dear, beside the cost of judging them again.
    margin, least = (1.3, 1.6) if attempt.method.fixed else (1.1, 1.25)
    while not attempt.convergence.mixed:
        done, shortfall = attempt.draws.positions.shape[1], attempt.convergence.shortfall
        most = utmost if done >= cap and done * shortfall <= utmost else cap
        if done >= most or attempt.draws.statistics["diverging"].mean() > _HOPELESS:
            return
        growth = np.clip(margin * shortfall, least, 3)
        count = min(most, int(BATCH * np.ceil(done * growth / BATCH))) - done
        chains.runtime.expect(count, done)
        more = chains.sample(count)
        variables = posterior_variables(target, more.positions, chains.runtime)
        attempt.draws = join(attempt.draws, more)
        attempt.variables = join(attempt.variables, variables)
        attempt.convergence = _judge(target, attempt.draws, attempt.variables)

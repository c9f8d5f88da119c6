"""The likelihoods that a run can use. Each turns a target, and a pilot run, into a kernel."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import jax
import numpy as np

from bayes_egm.binding.target import Site, Target
from bayes_egm.engine.clamped import exact_normalizer
from bayes_egm.engine.normalizer import gradient_at
from bayes_egm.engine.policy import FOR_SAMPLING
from bayes_egm.engine.population import Population
from bayes_egm.errors import InputError
from bayes_egm.likelihoods.expansion import Expansion
from bayes_egm.likelihoods.fresh import FreshDiagonal, PersistentChains
from bayes_egm.likelihoods.geyer import Geyer, diagonal_bank
from bayes_egm.likelihoods.likelihood import Likelihood, Pseudolikelihood
from bayes_egm.samplers.audit import normalizer_gradients
from bayes_egm.samplers.chains import Chains, Pilot
from bayes_egm.samplers.estimated import EstimatedHamiltonian
from bayes_egm.samplers.exchange import Exchange
from bayes_egm.samplers.kernel import Kernel
from bayes_egm.samplers.noisy import NoisyHamiltonian
from bayes_egm.samplers.runtime import Runtime
from bayes_egm.samplers.simulator import NUM_CHAINS, Simulator

_MORE_EFFORT = "Use --likelihood auto, or spend more on this method with --effort 4."
#: Above this many parameters, the covariance matrix of an expansion takes too much memory.
MOST_EXPANDED = 6000
#: Pilot draws at which importance weights are tried.
_WORTH_DRAWS = 20
#: The acceptance test has this many times the draws of a gradient, and runs twice a trajectory.
_TESTING_FACTOR = 32


@dataclass(frozen=True)
class Prepared:
    """A site's log-likelihood (None under fresh draws), and what the report should say of it."""

    log_likelihood: Any
    details: dict[str, Any] = field(default_factory=dict)
    problems: tuple[str, ...] = ()


@dataclass(frozen=True)
class Method(ABC):
    """``effort`` multiplies the number of simulated rows."""

    effort: float = 1.0

    name: ClassVar[str]
    remedy: ClassVar[str] = _MORE_EFFORT
    audited: ClassVar[bool] = True
    handles_gaps: ClassVar[bool] = False

    def check(self, site: Site) -> None:
        """Refuse, before any work, a site that the method cannot serve."""
        if not site.is_graph:
            raise InputError(
                f"The site {site.name!r} is no graph, so --likelihood {self.name} cannot "
                "simulate it. Use a scoring rule, such as --likelihood ratio-log."
            )
        if site.rows.has_gaps and not self.handles_gaps:
            raise InputError(gaps_message(self.name, site))

    def pilot(self, target: Target, start: Pilot, runtime: Runtime) -> Pilot:
        """Draws near the posterior, if the method needs them; else ``start``."""
        return Chains(PilotMethod().kernel(target), start, runtime).as_pilot(120)

    def prepare_all(self, target: Target, pilot: Pilot, runtime: Runtime) -> dict[str, Prepared]:
        return {}


class _NoPilot:
    def pilot(self, target: Target, start: Pilot, runtime: Runtime) -> Pilot:
        return start


def gaps_message(name: str, site: Site) -> str:
    what, drop = ("hidden units", "") if site.hidden.any() else ("gaps", ", or pass --missing drop")
    return (
        f"The {name} likelihood cannot handle {what}. Use auto, exact, expansion, "
        f"diagonal or persistent{drop}."
    )


class Deterministic(Method):
    """A fixed function of θ, for NUTS, HMC or SVI."""

    num_pilot_draws: ClassVar[int] = 200

    @abstractmethod
    def prepare(self, site: Site, thetas: np.ndarray, runtime: Runtime) -> Prepared:
        """``thetas`` are (draws, d) from the pilot, if the method needs one."""

    def prepare_all(self, target: Target, pilot: Pilot, runtime: Runtime) -> dict[str, Prepared]:
        thetas = target.thetas(pilot.spread_draws(self.num_pilot_draws))
        return {site.name: self.prepare(site, thetas[site.name], runtime) for site in target.sites}


class Noisy(Method):
    """Fresh draws at each step, which makes the method a kernel of its own."""

    sampler: ClassVar[str] = "noisy-hmc"

    @abstractmethod
    def kernel(self, target: Target, caution: float = 1.0) -> Kernel:
        """``caution`` shortens the steps."""


class ExactMethod(_NoPilot, Deterministic):
    name = "exact"
    audited = False
    handles_gaps = True

    def check(self, site: Site) -> None:
        super().check(site)
        exact_normalizer(site.rows)

    def prepare(self, site: Site, thetas: np.ndarray, runtime: Runtime) -> Prepared:
        return Prepared(Likelihood.of(site.rows, exact_normalizer(site.rows)))


class PseudoMethod(_NoPilot, Deterministic):
    name = "pseudo"
    remedy = "The pseudolikelihood is not the likelihood. Use --likelihood auto."

    def prepare(self, site: Site, thetas: np.ndarray, runtime: Runtime) -> Prepared:
        return Prepared(Pseudolikelihood(site.rows.space, site.rows.codes, site.rows.counts))


class ExpansionMethod(Deterministic):
    name = "expansion"
    handles_gaps = True

    def check(self, site: Site) -> None:
        super().check(site)
        if site.hidden.any():
            raise InputError(
                "With hidden units the posterior has many modes, which one quadratic cannot "
                "follow. Use --likelihood auto or persistent."
            )
        size = site.rows.space.size
        if size > MOST_EXPANDED:
            raise InputError(
                f"An expansion in {size:,} parameters needs about {32 * size**2 / 1e9:.0f} GB, and "
                f"its limit is {MOST_EXPANDED:,} parameters. Use --likelihood auto or persistent."
            )

    def prepare(self, site: Site, thetas: np.ndarray, runtime: Runtime) -> Prepared:
        simulator = Simulator(site, runtime)
        mixing = simulator.mixing(thetas)
        # Rare pairs need many more simulated rows than data rows, for the covariance too.
        rounds = int(np.clip(self.effort * site.rows.num_rows / 2000, 1, 4 * self.effort))
        thetas = np.tile(thetas, (rounds, 1))
        num_sweeps = simulator.sweeps_for(1000 * self.effort, 2 * len(thetas), mixing)
        runs = simulator.runs(thetas.repeat(2, axis=0), mixing.burn_in, num_sweeps, "expanding")
        expansion = Expansion.from_twins(thetas, zip(runs, runs, strict=True))
        details = {"simulated_rows": 2 * len(thetas) * num_sweeps * NUM_CHAINS}
        return Prepared(Likelihood.of(site.rows, expansion), details)


class AnchoredMethod(Deterministic):
    name = "anchored"

    def prepare(self, site: Site, thetas: np.ndarray, runtime: Runtime) -> Prepared:
        simulator, anchor = Simulator(site, runtime), thetas.mean(axis=0)
        wanted = self.effort * np.clip(256 * site.rows.num_rows, 20_000, 60_000)
        anchors = np.tile(anchor, (int(np.ceil(wanted / NUM_CHAINS)), 1))
        runs = simulator.runs(anchors, simulator.mixing(anchors).burn_in, 0, "drawing the bank")
        bank = Geyer.from_draws(site.rows.space, anchor, np.hstack([r.chains.codes for r in runs]))
        # The control variate: make the bank's gradient right on average over the pilot.
        true = normalizer_gradients(
            site, thetas, 1000 * self.effort, replace(runtime, enumeration=False)
        )[0]
        held = jax.device_put(bank)
        own = np.array([gradient_at(held, theta) for theta in thetas])
        return _from_bank(site, replace(bank, correction=(true - own).mean(axis=0)), thetas)


class FrozenDiagonalMethod(Deterministic):
    """φ and its draws are held at the pilot's diagonal; redrawing would break the potential."""

    name = "diagonal"
    remedy = "The diagonal model suits only weak coupling. Use --likelihood auto."

    def prepare(self, site: Site, thetas: np.ndarray, runtime: Runtime) -> Prepared:
        num_draws = int(self.effort * np.clip(2000 * site.rows.num_rows, 50_000, 200_000))
        bank = diagonal_bank(site.rows.space, thetas.mean(axis=0), num_draws, runtime.rng)
        return _from_bank(site, bank, thetas)


def _from_bank(site: Site, bank: Geyer, thetas: np.ndarray) -> Prepared:
    worth = float(np.median([bank.effective_draws(theta) for theta in thetas[::10]]))
    size = int(bank.counts.sum())
    details = {"bank_size": size, "effective_draws": round(worth)}
    return Prepared(Likelihood.of(site.rows, bank), details, collapse_problems(worth, size, site))


def collapse_problems(worth: float, num_draws: int, site: Site) -> tuple[str, ...]:
    """Draws worth less than the data's rows make the gradient noisier than the data do."""
    if worth >= min(site.rows.num_rows, num_draws / 4):
        return ()
    return (
        f"The importance weights have collapsed: {num_draws:,} draws are worth only {worth:,.0f}, "
        f"fewer than the {site.rows.num_rows:,} rows of data.",
    )


class DiagonalMethod(Noisy):
    """The estimate of ∇ log z of Chen, Bhadra and Chakraborty, in steps with no acceptance test."""

    name = "diagonal"
    remedy = FrozenDiagonalMethod.remedy
    handles_gaps = True

    def num_draws(self, site: Site) -> int:
        return int(self.effort * np.clip(10 * site.rows.num_rows, 1000, 4000))

    def sources(self, target: Target, factor: int = 1) -> dict[str, FreshDiagonal]:
        return {
            site.name: FreshDiagonal.from_data(site.rows, factor * self.num_draws(site))
            for site in target.sites
        }

    def prepare_all(self, target: Target, pilot: Pilot, runtime: Runtime) -> dict[str, Prepared]:
        """What the draws are worth at the pilot, which shows a collapse before any sampling."""
        thetas, prepared = target.thetas(pilot.spread_draws(_WORTH_DRAWS)), {}
        for site in target.sites:
            size = self.num_draws(site)
            banks = [
                (diagonal_bank(site.rows.space, t, size, runtime.rng), t) for t in thetas[site.name]
            ]
            worth = float(np.median([bank.effective_draws(theta) for bank, theta in banks]))
            details = {"fresh_draws": size, "effective_draws": round(worth)}
            prepared[site.name] = Prepared(None, details, collapse_problems(worth, size, site))
        return prepared

    def kernel(self, target: Target, caution: float = 1.0) -> Kernel:
        sources = self.sources(target)
        ratio = min(self.num_draws(site) / site.rows.num_rows for site in target.sites)
        step_size = float(np.clip(0.05 * ratio, 0.02, 0.2)) / caution
        # Once the weights collapse, the noise calls for short steps that cannot help.
        return NoisyHamiltonian(target, lambda rng: dict(sources), step_size, patience=3.0)


class PublishedDiagonalMethod(DiagonalMethod):
    """Their own sampler: HMC, with the estimate of z in the acceptance test."""

    sampler = "hmc"

    def kernel(self, target: Target, caution: float = 1.0) -> Kernel:
        testers = self.sources(target, _TESTING_FACTOR)
        return EstimatedHamiltonian(target, self.sources(target), testers)


class PersistentMethod(_NoPilot, Noisy):
    name = "persistent"
    handles_gaps = True
    slows = True

    def num_chains(self, site: Site) -> int:
        return int(np.clip(site.rows.num_rows, 256, 2048))

    def step_size(self, chains_per_row: float) -> float:
        """The gradient's noise is about step size / (2 chains per row) of all the heat."""
        return float(np.clip(0.45 * chains_per_row, 0.005, 0.2)) / self.effort

    def kernel(self, target: Target, caution: float = 1.0) -> Kernel:
        # Chains through hidden units mix slowly, and so lag further behind θ.
        num_sweeps = np.int32(4 if target.has_hidden_units else 1)

        def make_sources(rng: np.random.Generator) -> dict:
            return {
                site.name: PersistentChains(
                    Population.from_data(site.rows, self.num_chains(site), rng), num_sweeps
                )
                for site in target.sites
            }

        ratio = min(self.num_chains(site) / site.rows.num_rows for site in target.sites)
        caution *= 2 if target.has_hidden_units else 1
        step_size = self.step_size(ratio) / caution
        heat = step_size * (1 + 1 / ratio) / (2 * num_sweeps) if self.slows else 0.0
        return NoisyHamiltonian(target, make_sources, step_size, heat)


class PilotMethod(PersistentMethod):
    """Persistent chains with long steps: a pilot may run a little hot."""

    slows = False

    def step_size(self, chains_per_row: float) -> float:
        return float(np.clip(0.6 * chains_per_row, 0.03, 0.2))


class ExchangeMethod(Noisy):
    """The exchange algorithm of Murray, Ghahramani and MacKay, which is exact."""

    name = "exchange"
    sampler = "auto"
    audited = False

    def check(self, site: Site) -> None:
        super().check(site)
        if not FOR_SAMPLING.sums(site.rows.space):
            raise InputError(
                "The exchange algorithm needs exact draws, which end at 2^24 states. Use "
                "--likelihood auto or double-mh."
            )

    def kernel(self, target: Target, caution: float = 1.0) -> Kernel:
        return Exchange(target, self.name, None)


class DoubleMetropolisMethod(Noisy):
    """Liang's double Metropolis-Hastings: Gibbs sweeps from the data stand in for exact draws."""

    name = "double-mh"
    sampler = "auto"

    def kernel(self, target: Target, caution: float = 1.0) -> Kernel:
        return Exchange(target, self.name, int(np.ceil(4 * self.effort)))

"""The likelihoods that a run can use. Each turns a target, and a pilot run, into a kernel."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import or_
from typing import Any, ClassVar

import jax
import numpy as np

from bayes_egm.binding.site import Site
from bayes_egm.binding.target import Target
from bayes_egm.engine import Population, exact_normalizer, gradient_at
from bayes_egm.errors import InputError
from bayes_egm.likelihoods.expansion import Expansion
from bayes_egm.likelihoods.fresh import FreshDiagonal, PersistentChains
from bayes_egm.likelihoods.geyer import Geyer, diagonal_bank
from bayes_egm.likelihoods.joint import Joint
from bayes_egm.likelihoods.likelihood import Likelihood, Pseudolikelihood
from bayes_egm.model import bucket
from bayes_egm.samplers.birth_death import BirthDeath
from bayes_egm.samplers.candidates import Candidates
from bayes_egm.samplers.chains import Chains, Pilot
from bayes_egm.samplers.convergence import is_large
from bayes_egm.samplers.estimated import EstimatedHamiltonian
from bayes_egm.samplers.hamiltonian import REJECTION_RATE, Hamiltonian
from bayes_egm.samplers.kernel import Draws, Kernel
from bayes_egm.samplers.lag import no_modes
from bayes_egm.samplers.limits import USUAL_DRAWS, most_draws
from bayes_egm.samplers.metric import MOST_DENSE
from bayes_egm.samplers.noisy import NoisyHamiltonian
from bayes_egm.samplers.runtime import Runtime
from bayes_egm.samplers.selection import Selection
from bayes_egm.samplers.simulator import NUM_CHAINS, Simulator
from bayes_egm.samplers.true_gradients import normalizer_gradients

_MORE_EFFORT = "Use --likelihood auto, or spend more on this method with --effort 4."
#: Above this many parameters, the covariance matrix of an expansion takes too much memory.
MOST_EXPANDED = 6000
#: Of noisy HMC with a chain for each row, in the metric's standard deviations. It has no test to
#: correct a step, and the gradient's noise then brings a tenth of the heat.
_LONGEST_STEP = 0.2
#: More chains allow steps this much longer. At 2, the audit sees a bias in rare, skewed edges.
_MOST_STRETCH = 1.5
_HIDDEN_SWEEPS, _CHAINS_PER_SHIFT = 4, 2
#: Up to this many nodes, selection with one chain a row is visibly less accurate than with two.
_FEW_NODES = 32
#: In one draw of a large graph under selection, which keeps any such run to about an hour.
_MOST_STEPS = 100
#: The acceptance test has this many times the draws of a gradient, and runs twice a trajectory.
_TESTING_FACTOR = 32
_PILOT_WARMUP, _ROUGH_WARMUP, _ROUGH_EFFORT = 120, 20, 0.2
#: Simulated rows for each row of data in a fixed approximation, which move means by 0.03 sd.
_ROWS_PER_DATA_ROW = 1000


@dataclass(frozen=True)
class Prepared:
    """Each site's log-likelihood and what the report should say of it, and what is wrong."""

    likelihoods: dict[str, Any]
    details: dict[str, dict[str, Any]] = field(default_factory=dict)
    problems: tuple[str, ...] = ()

    @classmethod
    def of(cls, site: Site, likelihood: Any, problems: tuple = (), **details: Any) -> "Prepared":
        return cls({site.name: likelihood}, {site.name: details} if details else {}, problems)

    def __or__(self, other: "Prepared") -> "Prepared":
        joined = self.likelihoods | other.likelihoods, self.details | other.details
        return Prepared(*joined, self.problems + other.problems)


@dataclass(frozen=True)
class Method(ABC):
    """``effort`` multiplies the number of simulated rows. ``sampler`` is the user's choice."""

    name: str = ""
    effort: float = 1.0
    sampler: str = "auto"

    remedy: ClassVar[str] = _MORE_EFFORT
    #: The values of --sampler that it takes beside auto.
    samplers: ClassVar[tuple[str, ...]] = ()
    #: Whether the likelihood is one function of θ throughout, and whether that is a quadratic.
    fixed: ClassVar[bool] = False
    quadratic: ClassVar[bool] = False
    audited: ClassVar[bool] = True
    generalized: ClassVar[bool] = False
    handles_gaps: ClassVar[bool] = False
    handles_designs: ClassVar[bool] = False
    #: Pilot draws that ``prepare`` is given. None if the method needs no pilot.
    num_pilot_draws: ClassVar[int | None] = 200

    def check(self, site: Site) -> None:
        """Refuse, before any work, a site that the method cannot serve."""
        if not site.is_graph:
            raise InputError(
                f"The site {site.name!r} is no graph, so --likelihood {self.name} cannot "
                "simulate it. Use a scoring rule, such as --likelihood ratio-log."
            )
        if site.rows.has_gaps and not self.handles_gaps:
            raise InputError(gaps_message(self.name, site))
        self.check_design(site)

    def check_design(self, site: Site) -> None:
        if self.handles_designs:
            return
        reason = "it is built for rows that share θ. Use auto, exact, expansion or persistent."
        site.design.refuse(f"--likelihood {self.name}", reason)
        if site.is_graph and site.space.has_free_shifts:
            raise InputError(f"--likelihood {self.name} cannot take a shift: {reason}")

    def pilot(self, target: Target, start: Pilot, runtime: Runtime) -> Pilot:
        """Draws near the posterior, if the method needs them; else ``start``."""
        if not (self.num_pilot_draws or (target.slabs and self.fixed)):
            return start
        return PilotMethod().short_run(target, start, runtime)

    def prepare_all(self, target: Target, pilot: Pilot, runtime: Runtime) -> Prepared:
        thetas = target.density.thetas(pilot.spread_draws(self.num_pilot_draws or 1))
        return reduce(or_, (self.prepare(s, thetas[s.name], runtime) for s in target.sites))

    @abstractmethod
    def prepare(self, site: Site, thetas: np.ndarray, runtime: Runtime) -> Prepared:
        """``thetas`` are (draws, d) from the pilot, if the method needs one."""

    @abstractmethod
    def kernel(self, target: Target, likelihoods: dict, shortening: float = 1.0) -> Kernel:
        """``shortening`` divides the length of the steps."""

    def review(self, draws: Draws) -> tuple[dict[str, float], list[str]]:
        """Figures of its own about the finished draws, and any problems that they show."""
        return {}, []


def gaps_message(name: str, site: Site) -> str:
    hidden = site.hidden.any()
    what, drop = ("hidden units", "") if hidden else ("missing values", ", or pass --missing drop")
    return (
        f"The {name} likelihood cannot handle {what}. Use auto, exact, expansion, "
        f"diagonal or persistent{drop}."
    )


class Deterministic(Method):
    """A fixed function of θ, for NUTS, HMC or SVI."""

    samplers = ("nuts", "hmc")
    fixed = True

    def kernel(self, target: Target, likelihoods: dict, shortening: float = 1.0) -> Kernel:
        if target.slabs:
            return Selection.of(target, likelihoods, self.quadratic)
        rate = REJECTION_RATE / (shortening**2 * max(1, self.effort))
        name = "HMC" if self.sampler == "hmc" else "NUTS"
        return Hamiltonian(target.density, Joint.of(likelihoods), name, rate)


class ExactMethod(Deterministic):
    audited, num_pilot_draws = False, None
    handles_gaps = handles_designs = True

    def check(self, site: Site) -> None:
        super().check(site)
        exact_normalizer(site.rows)

    def prepare(self, site: Site, thetas: np.ndarray, runtime: Runtime) -> Prepared:
        return Prepared.of(site, Likelihood.of(site.rows, exact_normalizer(site.rows)))


class PseudoMethod(Deterministic):
    remedy = "The pseudolikelihood is not the likelihood. Use --likelihood auto."
    handles_designs, num_pilot_draws = True, None

    def prepare(self, site: Site, thetas: np.ndarray, runtime: Runtime) -> Prepared:
        rows = site.rows.padded()
        return Prepared.of(site, Pseudolikelihood(rows.space, rows.codes, rows.counts))


class ExpansionMethod(Deterministic):
    handles_gaps = handles_designs = quadratic = True

    def check(self, site: Site) -> None:
        super().check(site)
        if site.hidden.any():
            raise InputError(
                "With hidden units the posterior has many modes, which one quadratic cannot "
                "follow. Use --likelihood auto or persistent."
            )
        size = site.space.size
        if size > MOST_EXPANDED:
            raise InputError(
                f"An expansion in {size:,} parameters needs about {32 * size**2 / 1e9:.0f} GB, and "
                f"its limit is {MOST_EXPANDED:,} parameters. Use --likelihood auto or persistent."
            )

    def _most_rounds(self, site: Site) -> float:
        return 4 * self.effort

    def prepare(self, site: Site, thetas: np.ndarray, runtime: Runtime) -> Prepared:
        simulator = Simulator(site, runtime)
        mixing = simulator.mixing(thetas)
        # Rare pairs need many more simulated rows than data rows, for the covariance too.
        rounds = int(np.clip(self.effort * site.rows.num_rows / 2000, 1, self._most_rounds(site)))
        thetas = np.tile(thetas, (max(rounds, 1), 1))
        num_sweeps = simulator.sweeps_for(_ROWS_PER_DATA_ROW * self.effort, 2 * len(thetas), mixing)
        runs = simulator.runs(thetas.repeat(2, axis=0), mixing.burn_in, num_sweeps, "expanding")
        expansion = Expansion.from_twins(thetas, zip(runs, runs, strict=True))
        count = 2 * len(thetas) * num_sweeps * simulator.num_chains
        return Prepared.of(site, Likelihood.of(site.rows, expansion), simulated_rows=count)


class SelectingExpansion(ExpansionMethod):
    """The covariance's noise counts for as far as the posterior lies from the pilot's mean.

    Among thousands of edges, births and deaths leave that too far. A second pilot under a rough
    expansion comes nearer, and then one round of simulation is enough.
    """

    def _most_rounds(self, site: Site) -> float:
        return super()._most_rounds(site) if site.space.size <= MOST_DENSE else self.effort

    def pilot(self, target: Target, start: Pilot, runtime: Runtime) -> Pilot:
        pilot = super().pilot(target, start, runtime)
        if target.size <= MOST_DENSE:
            return pilot
        rough = replace(self, effort=_ROUGH_EFFORT).prepare_all(target, pilot, runtime)
        chains = Chains(self.kernel(target, rough.likelihoods), target, pilot, runtime)
        return chains.as_pilot(_ROUGH_WARMUP)


class AnchoredMethod(Deterministic):
    #: The bank's draws for each row of data, at least, and at most: each gradient reads them all.
    bank_size = 256, 20_000, 60_000

    def prepare(self, site: Site, thetas: np.ndarray, runtime: Runtime) -> Prepared:
        simulator, anchor = Simulator(site, runtime), thetas.mean(axis=0)
        wanted = self.effort * _per_row(site, *self.bank_size)
        anchors = np.tile(anchor, (int(np.ceil(wanted / NUM_CHAINS)), 1))
        runs = simulator.runs(anchors, simulator.mixing(anchors).burn_in, 0, "drawing the bank")
        bank = Geyer.from_draws(site.space, anchor, np.hstack([r.chains.codes for r in runs]))
        # The control variate: make the bank's gradient right on average over the pilot.
        simulating = replace(runtime, enumeration=False)
        true = normalizer_gradients(site, thetas, _ROWS_PER_DATA_ROW * self.effort, simulating)[0]
        held = jax.device_put(bank)
        own = np.array([gradient_at(held, theta) for theta in thetas])
        return _from_bank(site, replace(bank, correction=(true - own).mean(axis=0)), thetas)


class FrozenDiagonalMethod(Deterministic):
    """φ and its draws are held at the pilot's diagonal; redrawing would break the potential."""

    remedy = "The diagonal model suits only weak coupling. Use --likelihood auto."
    #: Larger than an anchored bank, since these draws lie further from the model.
    bank_size = 2000, 50_000, 200_000

    def prepare(self, site: Site, thetas: np.ndarray, runtime: Runtime) -> Prepared:
        num_draws = int(self.effort * _per_row(site, *self.bank_size))
        bank = diagonal_bank(site.space, thetas.mean(axis=0), num_draws, runtime.rng)
        return _from_bank(site, bank, thetas)


def _per_row(site: Site, each: int, least: int, most: int) -> int:
    return bucket(int(np.clip(each * site.rows.num_rows, least, most)))


def _from_bank(site: Site, bank: Geyer, thetas: np.ndarray) -> Prepared:
    worth = float(np.median([bank.effective_draws(theta) for theta in thetas[::10]]))
    size, likelihood = int(bank.counts.sum()), Likelihood.of(site.rows, bank)
    problems = _collapse(worth, size, site)
    return Prepared.of(site, likelihood, problems, bank_size=size, effective_draws=round(worth))


def _collapse(worth: float, num_draws: int, site: Site) -> tuple[str, ...]:
    """Draws worth less than the data's rows make the gradient noisier than the data do."""
    if worth >= min(site.rows.num_rows, num_draws / 4):
        return ()
    return (
        f"The importance weights have collapsed: {num_draws:,} draws are worth only {worth:,.0f}, "
        f"fewer than the {site.rows.num_rows:,} rows of data.",
    )


class DiagonalMethod(Method):
    """The estimate of ∇ log z of Chen, Bhadra and Chakraborty, from fresh draws at each step.

    Their own sampler is "hmc", with the estimate of z in the acceptance test.
    """

    remedy = FrozenDiagonalMethod.remedy
    samplers: ClassVar[tuple[str, ...]] = ("noisy-hmc", "hmc")
    handles_gaps, num_pilot_draws = True, 20
    #: Fresh draws for each row of data, at least, and at most.
    draws = 10, 1000, 4000

    def _likelihood(self, site: Site, factor: int = 1) -> Likelihood:
        count = factor * int(self.effort * _per_row(site, *self.draws))
        return Likelihood.of(site.rows, FreshDiagonal.from_data(site.rows, count))

    def prepare(self, site: Site, thetas: np.ndarray, runtime: Runtime) -> Prepared:
        """What the draws are worth at the pilot shows a collapse before any sampling."""
        likelihood, space = self._likelihood(site), site.space
        size = likelihood.normalizer.num_draws
        worths = [diagonal_bank(space, t, size, runtime.rng).effective_draws(t) for t in thetas]
        worth = float(np.median(worths))
        problems = _collapse(worth, size, site)
        return Prepared.of(
            site, likelihood, problems, fresh_draws=size, effective_draws=round(worth)
        )

    def kernel(self, target: Target, likelihoods: dict, shortening: float = 1.0) -> Kernel:
        if self.sampler == "hmc":
            testers = {s.name: self._likelihood(s, _TESTING_FACTOR) for s in target.sites}
            return EstimatedHamiltonian(target.density, Joint.of(likelihoods), testers)
        ratio = min(one.normalizer.num_draws / one.num_rows for one in likelihoods.values())
        # Weighted draws are worth about a tenth of as many persistent chains.
        step_size = float(np.clip(0.05 * ratio, 0.02, _LONGEST_STEP)) / shortening
        # Once the weights collapse, the noise calls for short steps that cannot help.
        return NoisyHamiltonian(target.density, Joint.of(likelihoods), step_size, patience=3.0)


class PersistentMethod(Method):
    samplers = ("noisy-hmc",)
    handles_gaps, handles_designs, num_pilot_draws = True, True, None
    #: Gibbs chains, at least and at most: more would leave the cache.
    chains = 256, 2048
    #: With far more rows than chains, the gradient's noise then widens sums of edges by about 5%.
    step_per_chain, shortest_step, damps = 0.8, 0.005, True
    #: Under selection: an edge's tries in each draw, which are more where few draws can be kept,
    #: and how many times the safe number of edges flip together.
    flips, haste = 1.0, 1.0

    def _num_chains(self, site: Site, each: int = 2) -> int:
        """``each`` for a row. With few rows of mixed nodes, more sweeps help more than chains."""
        least, most = self.chains
        count = _per_row(site, each, least // 2 if site.space.kinds else least, most)
        # A free shift learns of its z from its own unit's chains alone.
        units = np.count_nonzero(site.rows.unit_shares)
        if site.space.units.num_edge_shifts and _CHAINS_PER_SHIFT * units > site.rows.num_rows:
            return max(least, site.rows.num_rows)  # whose sweeps cost far more
        return max(count, _CHAINS_PER_SHIFT * int(units) * site.space.has_free_shifts)

    def prepare(self, site: Site, thetas: np.ndarray, runtime: Runtime) -> Prepared:
        chains = Population.from_data(site.rows, self._num_chains(site), runtime.rng)
        # Chains through hidden units mix slowly, and so lag further behind θ.
        num_sweeps = _HIDDEN_SWEEPS if site.hidden.any() else 1
        source = PersistentChains.catching_up(chains.padded(), num_sweeps, no_modes(site))
        return Prepared.of(site, Likelihood.of(site.rows, source))

    def kernel(self, target: Target, likelihoods: dict, shortening: float = 1.0) -> Kernel:
        ratio = min(self._num_chains(site) / site.rows.num_rows for site in target.sites)
        num_sweeps = _HIDDEN_SWEEPS if target.has_hidden_units else 1
        # With hidden units it is the chains' lag that limits the step, and not their number.
        longest = _LONGEST_STEP * np.clip(ratio, 1, 1 if target.has_hidden_units else _MOST_STRETCH)
        step_size = float(np.clip(self.step_per_chain * ratio, self.shortest_step, longest))
        step_size /= self.effort * shortening * num_sweeps**0.5
        # Flips would magnify a pilot's heat.
        damps = self.damps or bool(target.slabs)
        heat = damps * step_size * (1 + 1 / ratio) / (2 * num_sweeps)
        # The chains then forget while θ moves by one standard deviation, or less with more effort.
        spaces = [site.space for site in target.sites]
        is_slow = damps and any(own.kinds or own.units.num_edge_shifts for own in spaces)
        # Flips shake the slowest direction, and chains that lag there miss how it bends. In a large
        # graph the further sweeps would be most of the cost.
        is_slow |= self.damps and bool(target.slabs) and not is_large(target)
        sweeps = step_size * self.effort if is_slow else None
        dynamics = target.density, Joint.of(likelihoods), step_size, heat, sweeps
        if not target.slabs:
            return NoisyHamiltonian(*dynamics)
        flips = self.flips * max(1, USUAL_DRAWS / most_draws(target)) ** 0.5
        steps = _MOST_STEPS * self.effort * shortening if is_large(target) else np.inf
        edges, spread = Candidates.of(target), self.effort / self.haste
        return BirthDeath(*dynamics, edges=edges, flips=flips, effort=spread, most_steps=steps)


class SelectingPersistent(PersistentMethod):
    """Among many nodes flips set the number of steps, so more chains would not lengthen them."""

    def _num_chains(self, site: Site, each: int = 2) -> int:
        return super()._num_chains(site, each if site.space.num_nodes <= _FEW_NODES else 1)


class PilotMethod(PersistentMethod):
    """Persistent chains with long steps: a pilot may run a little hot."""

    shortest_step, damps, flips, haste = 0.03, False, 0.03, 3.0

    def short_run(self, target: Target, start: Pilot, runtime: Runtime) -> Pilot:
        kernel = self.kernel(target, self.prepare_all(target, start, runtime).likelihoods)
        return Chains(kernel, target, start, runtime).as_pilot(_PILOT_WARMUP)

"""Training a Boltzmann machine: Adam in centred coordinates, stopped on held-out rows.

The step size is cut each time the held-out log-likelihood stalls, and training goes on from the
best point so far. Each point that is checked is the average of the iterates since the last one.

A full machine contains the restricted one, so it starts as that. Its edges within layers are then
released under an ℓ1 penalty, and are kept only if the held-out rows clearly gain.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import jax
import numpy as np
import optax
import pandas as pd
from scipy.special import logit
from tqdm.auto import tqdm

from bayes_egm.engine import ROUGHLY, Particles, clamped_log_z, exact_log_z, random_key, run_sweeps
from bayes_egm.errors import InputError
from bayes_egm.likelihoods.geyer import COLLAPSE
from bayes_egm.model import GAP, Machine, Rows
from bayes_egm.optimisers.ascent import ProximalGradient, ascend
from bayes_egm.optimisers.coordinates import Penalty
from bayes_egm.optimisers.methods import Diagonal, Method
from bayes_egm.optimisers.minibatch import Centring, Minibatches

_ADAM = optax.scale_by_adam(b1=0.9, b2=0.99, eps=1e-4)
_NO_PENALTY = Penalty(*np.array([0, -np.inf, np.inf], np.float32))
_FIRST_ROUND, _FULL_ROUND, _DIAGONAL_ROUND, _GROWTH = 50, 300, 5, 0.2
_PATIENCE, _NUM_CUTS, _CUT = 3, 2, 0.3
_LEAST_GAIN = 5e-4  # as a share of the log-likelihood
_UNEVEN = 0.25  # effective draws, as a share of all
_TRACKERS, _TRACKING_STEPS = 256, 100
#: Each move from θ to θ tends to lose some of z, which would pass for a gain. Beyond this error in
#: log z, it is annealed anew from independence.
_LOST = 0.3
#: An edge within a layer is pulled to zero unless its gradient exceeds these standard errors.
_STANDARD_ERRORS = 1.0
#: Such edges are many and move together, so steps shorten by a cut, and more beyond these nodes.
_FEW_NODES = 256


class Schedule(NamedTuple):
    batch_size: int
    step_size: float
    max_steps: int


class Trained(NamedTuple):
    """A flat θ, the checks on the way to it, and why it ended: stalled, collapsed or capped.

    ``machine`` is the restricted one where the edges within layers did not help.
    """

    machine: Machine
    theta: np.ndarray
    history: pd.DataFrame
    ending: str


class _Learner:
    """The optimiser's state. ``packed`` is the average over the last round of steps."""

    def __init__(
        self,
        machine: Machine,
        codes: np.ndarray,
        num_active: int,
        method: Method,
        batch_size: int,
        rng: np.random.Generator,
    ) -> None:
        self._machine, self._rng, self._penalty = machine, rng, _NO_PENALTY
        gaps = codes == GAP
        seen = ~gaps[:, :num_active]
        means = ((codes[:, :num_active] == 1).sum(axis=1) + 0.5) / (seen.sum(axis=1) + 1)
        self._centring = Centring(machine, means.astype(np.float32))
        rows = codes.astype(np.int8)
        for node in np.flatnonzero(gaps.any(axis=1)):
            rows[node, gaps[node]] = rng.random(gaps[node].sum()) < means[node]
        summed_out = machine.kind == "rbm" and not gaps[: machine.layers[0]].any()
        chains = machine.split(rows[:, rng.integers(num_active, size=batch_size)].astype("f4"))
        self.source = Minibatches(
            machine, method, rows.T, None if summed_out else gaps.T, np.int32(num_active), chains
        )
        biases = machine.split(logit(means))
        shapes = [(len(biases[a]), len(biases[b])) for a, b in machine.links]
        weights = [rng.normal(0, 0.3 / max(shape) ** 0.5, shape) for shape in shapes]
        self.restart(self._centring.to_theta(machine.pack_weights(biases, weights)).astype("f4"))

    def release(self, theta: np.ndarray, states: np.ndarray) -> None:
        """Go on from a restricted machine's θ and its (nodes, chains) states."""
        machine, source, hidden = self._machine, self.source, self._machine.blocks[1]
        offsets = self._centring.offsets.copy()
        offsets[hidden] = states[hidden].mean(axis=1)
        self._centring, size = Centring(machine, offsets), source.chains[0].shape[1]
        chains = states[:, self._rng.integers(states.shape[1], size=size)].astype("f4")
        self.source = replace(source, chains=machine.split(chains))
        # Adam divides a gradient by its noise, which is √(2 n / batch) times that of all n rows.
        packed = machine.to_packed(theta).astype("f4")
        within = np.arange(len(packed)) >= machine.num_nodes + math.prod(machine.layers)
        weight = _STANDARD_ERRORS * (size / (2 * int(source.num_active))) ** 0.5
        self._penalty = replace(_NO_PENALTY, weights=np.float32(min(weight, 0.5)) * within)
        self.restart(packed)

    def restart(self, packed: np.ndarray) -> None:
        self.packed = packed
        self._rule = ProximalGradient.start(_ADAM, self._penalty, self._centring.from_theta(packed))

    def advance(self, num_steps: int, step_size: float) -> float:
        """Take a round of steps, and return the effective draws of the diagonal method."""
        self._rule, self.source, point, worth, _ = ascend(
            self._rule,
            self.source,
            self._centring,
            np.float32(step_size),
            num_steps,
            random_key(self._rng),
        )
        self.packed = self._centring.to_theta(jax.device_get(self._rule).settle(np.asarray(point)))
        if not np.isfinite(self.packed).all():
            raise InputError("The optimiser diverged. Use a smaller --step-size.")
        return float(worth)


class _Check(NamedTuple):
    """The held-out log-likelihood: its ``mean``, and its value for each distinct row."""

    step: int
    mean: float
    by_row: np.ndarray
    packed: np.ndarray
    particles: Particles


def _round_length(method: Method, step: int, best_step: int) -> int:
    """Short at first, since a few rows are soon overfitted, and diagonal weights soon collapse."""
    if isinstance(method, Diagonal):
        return max(_DIAGONAL_ROUND, step // 5)
    return max(_FIRST_ROUND, min(step, _FULL_ROUND), int(_GROWTH * best_step))


class _Search:
    """One machine's way to its best held-out log-likelihood."""

    def __init__(
        self, held_out: Rows, learner: _Learner, step_size: float, rng: np.random.Generator
    ) -> None:
        self.machine: Machine = learner.source.machine
        self._rows, self._rng = replace(held_out, space=self.machine), rng
        self.learner, self._first_step_size = learner, step_size
        self.history: list[tuple] = []

    def _check(self, step: int, particles: Particles) -> _Check:
        """Where log z is costly, it is annealed from the θ of ``particles``."""
        rows, packed = self._rows, self.learner.packed
        theta = self.machine.from_packed(packed.astype(float))
        if exact := exact_log_z(self.machine, theta, ROUGHLY):
            log_z = exact.value
        else:
            particles = particles.moved(theta, _TRACKING_STEPS, self._rng)
            if particles.error > _LOST:
                base = Rows.from_codes(self.machine, particles.codes).independence_fit()
                particles = Particles.independent(self.machine, base, self._rng, _TRACKERS // 2)
                particles = particles.moved(theta, 10 * _TRACKING_STEPS, self._rng)
            log_z = particles.log_z
        by_row = clamped_log_z(self.machine, theta, rows.codes, self._rng, ROUGHLY, True)[0] - log_z
        return _Check(step, float(rows.counts @ by_row / rows.num_rows), by_row, packed, particles)

    def run(self, first: _Check | None, max_steps: int, bar: tqdm) -> str:
        """Returns why it ended. ``first`` is any check already made of the starting point."""
        learner, zero = self.learner, np.zeros(self.machine.size)
        method = learner.source.method
        self.best = new = first or self._check(
            0, Particles.independent(self.machine, zero, self._rng, _TRACKERS)
        )
        step, step_size, stalls, cuts = 0, self._first_step_size, 0, 0
        # Steps from a trained point first shake it, and that loss is no stall.
        to_beat, fewest = (-np.inf, _FULL_ROUND) if first else (new.mean, 1)
        self.history.append((step, step_size, new.mean, np.nan))
        while step < max_steps:
            count = min(max(fewest, _round_length(method, step, self.best.step)), max_steps - step)
            worth = learner.advance(count, step_size)
            step += count
            bar.update(count)
            new = self._check(step, new.particles)
            self.history.append((step, step_size, new.mean, worth))
            if worth < COLLAPSE:
                return "collapsed"
            self.best, stalls = new if new.mean > self.best.mean else self.best, stalls + 1
            if new.mean > to_beat:
                to_beat, stalls = new.mean + _LEAST_GAIN * abs(new.mean), 0
            if stalls >= _PATIENCE and step >= _PATIENCE * _FIRST_ROUND:
                # Uneven weights miss whole modes, well before their effective number shows it.
                if isinstance(method, Diagonal) and worth < _UNEVEN * method.num_draws:
                    return "collapsed"
                if cuts == _NUM_CUTS:
                    return "stalled"
                step_size, stalls, cuts, new = _CUT * step_size, 0, cuts + 1, self.best
                learner.restart(new.packed)
        return "capped"

    def refined(self) -> np.ndarray:
        """The flat θ after some steps from the best point on all rows, the held-out ones too."""
        best, learner = self.best, self.learner
        if best.step and not isinstance(learner.source.method, Diagonal):
            learner.restart(best.packed)
            learner.source = replace(learner.source, num_active=np.int32(len(learner.source.rows)))
            for share in (_CUT, _CUT**2):
                learner.advance(max(1, int(_GROWTH * best.step)), share * self._first_step_size)
            best = max(best, self._check(best.step, best.particles), key=lambda check: check.mean)
        return self.machine.from_packed(best.packed.astype(float))

    def handed_to(self, full: "_Search") -> _Check:
        """Start a full machine at the best point, and return that point's check for it."""
        best, theta = self.best, self.machine.from_packed(self.best.packed.astype(float))
        chains = np.tile(np.vstack(self.learner.source.chains), _TRACKERS)[:, :_TRACKERS]
        codes = run_sweeps(self.machine, theta, chains, 5 * _TRACKING_STEPS, full._rng)
        full.learner.release(theta, codes)
        log_q = clamped_log_z(self.machine, theta, self._rows.codes, full._rng, ROUGHLY, True)[0]
        log_z = float(self._rows.counts @ log_q / self._rows.num_rows - best.mean)
        particles = Particles(full.machine, theta, codes, log_z, 0.0)
        return best._replace(step=0, packed=full.learner.packed, particles=particles)

    def clearly_beats(self, other: "_Search") -> bool:
        """By twice the standard error of the gain, from the rows and from the annealing."""
        rows, gains = self._rows, self.best.by_row - other.best.by_row
        gain = self.best.mean - other.best.mean
        variance = rows.counts @ (gains - gain) ** 2 / rows.num_rows**2
        return bool(gain > 2 * (variance + self.best.particles.error**2) ** 0.5)


def train(
    machine: Machine,
    codes: np.ndarray,
    num_training: int,
    held_out: Rows,
    method: Method,
    schedule: Schedule,
    rng: np.random.Generator,
    progress: bool,
) -> Trained:
    """Learn from the first ``num_training`` of the (nodes, n) codes, and finish on them all."""

    def search(machine: Machine, step_size: float, rng: np.random.Generator) -> _Search:
        learner = _Learner(machine, codes, num_training, method, schedule.batch_size, rng)
        return _Search(held_out, learner, step_size, rng)

    diagonal = isinstance(method, Diagonal)
    bar = tqdm(desc="Training", unit=" steps", leave=False, disable=None if progress else True)
    chosen = search(machine if diagonal else machine.restricted, schedule.step_size, rng)
    ending = chosen.run(None, schedule.max_steps, bar)
    history = chosen.history
    if chosen.machine.kind != machine.kind:
        # With a generator of its own, this leaves the restricted machine as `fit rbm` gives it.
        share = _CUT * min(1, _FEW_NODES / machine.num_nodes)
        full = search(machine, share * schedule.step_size, rng.spawn(1)[0])
        full_ending = full.run(chosen.handed_to(full), schedule.max_steps, bar)
        history += [(history[-1][0] + step, *rest) for step, *rest in full.history[1:]]
        if full.clearly_beats(chosen):
            chosen, ending = full, full_ending
    theta = chosen.refined()
    bar.close()
    columns = ["step", "step_size", "validation_log_likelihood", "effective_draws"]
    table = pd.DataFrame(history, columns=columns).iloc[:, : 3 + diagonal]
    return Trained(chosen.machine, theta, table, ending)

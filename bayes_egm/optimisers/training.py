"""Training a Boltzmann machine: Adam in centred coordinates, stopped on held-out rows.

The step size is cut each time the held-out log-likelihood stalls, and training goes on from the
best point so far. Each point that is scored is the average of the iterates since the last one.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import optax
import pandas as pd
from scipy.special import logit
from tqdm.auto import tqdm

from bayes_egm.engine import ROUGHLY, Particles, clamped_log_z, exact_log_z, random_key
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


class Schedule(NamedTuple):
    batch_size: int
    step_size: float
    max_steps: int


class Trained(NamedTuple):
    """A flat θ, the checks on the way to it, and why it ended: stalled, collapsed or capped."""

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
        self._machine, self._rng = machine, rng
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

    def restart(self, packed: np.ndarray) -> None:
        self.packed = packed
        self._rule = ProximalGradient.start(_ADAM, _NO_PENALTY, self._centring.from_theta(packed))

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
        self.packed = self._centring.to_theta(np.asarray(point))
        if not np.isfinite(self.packed).all():
            raise InputError("The optimiser diverged. Use a smaller --step-size.")
        return float(worth)


class _Check(NamedTuple):
    step: int
    score: float
    packed: np.ndarray
    particles: Particles


class _Judge:
    """The held-out log-likelihood. Where log z is costly, it is annealed from θ to θ."""

    def __init__(self, machine: Machine, rows: Rows, rng: np.random.Generator) -> None:
        self._machine, self._rows, self._rng = machine, rows, rng
        start = np.zeros(rows.space.size)
        self.particles = Particles.independent(rows.space, start, rng, _TRACKERS)

    def check(self, step: int, packed: np.ndarray) -> _Check:
        rows, theta = self._rows, self._machine.from_packed(packed.astype(float))
        if exact := exact_log_z(rows.space, theta, ROUGHLY):
            log_z = exact.value
        else:
            self.particles = self.particles.moved(theta, _TRACKING_STEPS, self._rng)
            log_z = self.particles.log_z
        values = clamped_log_z(rows.space, theta, rows.codes, self._rng, ROUGHLY, True)[0]
        score = float(rows.counts @ values / rows.num_rows - log_z)
        return _Check(step, score, packed, self.particles)


def _round_length(method: Method, step: int, best_step: int) -> int:
    """Short at first, since a few rows are soon overfitted, and diagonal weights soon collapse."""
    if isinstance(method, Diagonal):
        return max(_DIAGONAL_ROUND, step // 5)
    return max(_FIRST_ROUND, min(step, _FULL_ROUND), int(_GROWTH * best_step))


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
    learner = _Learner(machine, codes, num_training, method, schedule.batch_size, rng)
    judge = _Judge(machine, held_out, rng)
    best = judge.check(0, learner.packed)
    step, step_size, stalls, cuts, ending = 0, schedule.step_size, 0, 0, "capped"
    history, to_beat = [(step, step_size, best.score, np.nan)], best.score
    bar = tqdm(desc="Training", unit=" steps", leave=False, disable=None if progress else True)
    while step < schedule.max_steps:
        count = min(_round_length(method, step, best.step), schedule.max_steps - step)
        worth = learner.advance(count, step_size)
        step += count
        bar.update(count)
        new = judge.check(step, learner.packed)
        history.append((step, step_size, new.score, worth))
        if worth < COLLAPSE:
            ending = "collapsed"
            break
        best, stalls = new if new.score > best.score else best, stalls + 1
        if new.score > to_beat:
            to_beat, stalls = new.score + _LEAST_GAIN * abs(new.score), 0
        if stalls >= _PATIENCE and step >= _PATIENCE * _FIRST_ROUND:
            # Uneven weights miss whole modes, well before their effective number shows it.
            if isinstance(method, Diagonal) and worth < _UNEVEN * method.num_draws:
                ending = "collapsed"
                break
            if cuts == _NUM_CUTS:
                ending = "stalled"
                break
            step_size, stalls, cuts = _CUT * step_size, 0, cuts + 1
            learner.restart(best.packed)
            judge.particles = best.particles

    if best.step and not isinstance(method, Diagonal):
        learner.restart(best.packed)
        judge.particles = best.particles
        learner.source = replace(learner.source, num_active=np.int32(codes.shape[1]))
        for share in (_CUT, _CUT**2):
            learner.advance(max(1, int(_GROWTH * best.step)), share * schedule.step_size)
        new = judge.check(step, learner.packed)
        best = new if new.score > best.score else best
    bar.close()
    columns = ["step", "step_size", "validation_log_likelihood", "effective_draws"]
    table = pd.DataFrame(history, columns=columns)
    if not isinstance(method, Diagonal):
        del table["effective_draws"]
    return Trained(machine.from_packed(best.packed.astype(float)), table, ending)

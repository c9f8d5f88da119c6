"""log z itself with an error bar, free or given each row's observed nodes.

A sum is exact where that is affordable. Otherwise it is annealed from the independence model
that has the same marginals. The forward run tends to fall short of log z and the reverse run to
overshoot it, so together they bracket it.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import numpy as np
from scipy.special import logsumexp, softmax

from bayes_egm.families.gibbs import random_key
from bayes_egm.families.observations import Observations, draw_codes
from bayes_egm.families.space import GAP, StateSpace
from bayes_egm.normalizers.annealing import anneal
from bayes_egm.normalizers.clamped import Clamped, completions, condition
from bayes_egm.normalizers.exact import MOST_STATES, QUICK_STATES, Exact
from bayes_egm.normalizers.layered import Machine, anneal_blocks, bipartite, summed_sides

NUM_PARTICLES = 1024
_TARGET_ERROR = 0.01
_FEWEST_STEPS, _MOST_STEPS = 200, 4000
_MOST_WORK = 400_000_000  # steps times the square of the nodes
_ROW_PARTICLES, _ROW_STEPS, _MOST_COMPLETIONS = 16, 100, 2**17
_MOST_ROW_TERMS = 2**19  # in a sum over one side of a bipartite machine

_anneal = jax.jit(anneal, static_argnums=0)


class LogZ(NamedTuple):
    """log z and its standard error, with the forward and reverse estimates that it combines.

    All three agree, and the error is zero, when the sum was exact.
    """

    value: float
    error: float
    forward: float
    reverse: float

    @classmethod
    def exact(cls, value: float) -> "LogZ":
        return cls(float(value), 0.0, float(value), float(value))


class Particles(NamedTuple):
    """Equally weighted states that represent p_θ, and the log z found on the way to θ."""

    space: StateSpace
    theta: np.ndarray
    codes: np.ndarray
    log_z: float
    error: float

    @classmethod
    def independent(
        cls,
        space: StateSpace,
        theta: np.ndarray,
        rng: np.random.Generator,
        count: int = NUM_PARTICLES,
    ) -> "Particles":
        """Exact draws at a θ without edges."""
        logits = space.node_logits(theta)
        codes = draw_codes(softmax(logits, axis=1), count, rng)
        return cls(space, theta, codes, logsumexp(logits, axis=1).sum(), 0.0)

    def moved(self, theta: np.ndarray, num_steps: int, rng: np.random.Generator) -> "Particles":
        """Anneal to ``theta`` and resample. Moving to the same θ is plain Gibbs sampling."""
        codes, log_weights = run_annealing(
            self.space, self.theta, theta, self.codes, num_steps, rng
        )
        log_mean, error = log_mean_weight(log_weights)
        points = (np.arange(len(log_weights)) + rng.random()) / len(log_weights)
        picks = np.searchsorted(np.cumsum(softmax(log_weights))[:-1], points)
        return Particles(
            self.space, theta, codes[:, picks], self.log_z + log_mean, np.hypot(self.error, error)
        )


def run_annealing(
    space: StateSpace,
    start: np.ndarray,
    end: np.ndarray,
    codes: np.ndarray,
    num_steps: int,
    rng: np.random.Generator,
    free: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """``anneal``, compiled, from NumPy to NumPy."""
    start, end, codes = start.astype(np.float32), end.astype(np.float32), codes.astype(np.int32)
    compiled: Callable = _anneal
    if machine := bipartite(space):
        compiled, start, end = anneal_blocks, machine.to_packed(start), machine.to_packed(end)
    with jax.enable_x64(False):
        moved, log_weights = compiled(space, start, end, codes, random_key(rng), num_steps, free)
    return np.asarray(moved), np.asarray(log_weights, float)


def log_mean_weight(log_weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The log of the mean weight over the last axis, and its standard error."""
    count = log_weights.shape[-1]
    relative_variance = count * (softmax(log_weights, axis=-1) ** 2).sum(axis=-1) - 1
    error = np.sqrt(np.maximum(relative_variance, 0) / (count - 1))
    return logsumexp(log_weights, axis=-1) - np.log(count), error


def exact_log_z(space: StateSpace, theta: np.ndarray, quick: bool = False) -> LogZ | None:
    """None if there are too many states, or if the sum underflows. ``quick`` allows fewer."""
    most = 2 * QUICK_STATES if quick else MOST_STATES
    if machine := bipartite(space):
        value = summed_sides(machine, theta, np.full((space.num_nodes, 1), GAP), most)[0]
    elif space.num_states > most:
        return None
    else:
        with jax.enable_x64():
            value = float(_log_z(Exact(space), theta))
    return LogZ.exact(value) if np.isfinite(value) else None


def annealed_log_z(
    data: Observations, theta: np.ndarray, rng: np.random.Generator
) -> tuple[LogZ, np.ndarray]:
    """log z from both directions, and the forward run's draws, which owe nothing to the data.

    The reverse run starts from Gibbs chains that began at rows of ``data``.
    """
    space = data.space
    settled = Particles(space, theta, data.resample(NUM_PARTICLES, rng), 0.0, 0.0)
    settled = settled.moved(theta, _FEWEST_STEPS, rng)
    base = Observations.from_codes(space, settled.codes).independence_fit()
    num_steps = _FEWEST_STEPS
    affordable = _MOST_STEPS if bipartite(space) else _MOST_WORK // space.num_nodes**2
    most = int(np.clip(affordable, _FEWEST_STEPS, _MOST_STEPS))
    while True:
        start = Particles.independent(space, base, rng)
        forward, back = start.moved(theta, num_steps, rng), settled.moved(base, num_steps, rng)
        reverse = start.log_z - back.log_z
        error = max(np.hypot(forward.error, back.error), abs(forward.log_z - reverse)) / 2
        if error <= _TARGET_ERROR or num_steps == most:
            estimates = (forward.log_z + reverse) / 2, error, forward.log_z, reverse
            return LogZ(*map(float, estimates)), forward.codes
        # The variance of a log weight falls as 1 / steps.
        num_steps = min(int(num_steps * max(2, 1.5 * (error / _TARGET_ERROR) ** 2)), most)


def corner_bound(space: StateSpace, theta: np.ndarray, rng: np.random.Generator) -> float:
    """A lower bound on log z, from chains started with every node at its least or greatest value.

    A mode in such a corner can hold most of the probability and still escape annealing. The
    bound is E log q + Σ_j H(x_j | the other nodes), less four standard errors.
    """
    ends = np.stack([space.possible.argmax(axis=1), space.possible.sum(axis=1) - 1], axis=1)
    starts = np.repeat(ends, NUM_PARTICLES // 2, axis=1)
    codes = run_annealing(space, theta, theta, starts, 20, rng)[0]
    logits = space.conditional_logits(theta, codes)
    chosen = np.take_along_axis(logits, codes[:, None], axis=1)[:, 0]
    surprise = (logsumexp(logits, axis=1) - chosen).sum(axis=0)
    bounds = (space.log_q(theta, codes) + surprise).reshape(2, -1)
    return float((bounds.mean(axis=1) - 4 * bounds.std(axis=1) / bounds.shape[1] ** 0.5).max())


def clamped_log_z(
    space: StateSpace,
    theta: np.ndarray,
    codes: np.ndarray,
    rng: np.random.Generator,
    enumeration: bool = True,
    quick: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """(rows,) log z(θ | each row's observed nodes), and (rows,) its standard error.

    ``quick`` spends a sixteenth as much on a row, which is enough for a mean over many.
    """
    saving = 4 if quick else 1
    gaps = codes == GAP
    values = in_chunks(lambda part: _unjoined(space, theta, part), codes)
    errors = np.zeros(len(values))
    among = (space.edges(theta) != 0).astype(np.float32) @ gaps.astype(np.float32)
    joined = ((among > 0) & gaps).any(axis=0)
    machine = bipartite(space)
    summed = joined & enumeration
    if not machine:
        summed &= completions(space, codes) <= _MOST_COMPLETIONS / saving**2
    if machine and summed.any():
        sum_part = partial(summed_sides, machine, theta, most_terms=_MOST_ROW_TERMS / saving**2)
        values[summed] = in_chunks(sum_part, codes[:, summed])
    elif summed.any():
        with jax.enable_x64():
            values[summed] = _log_z(Clamped.from_codes(space, codes[:, summed]), theta)
    rest = (joined & ~summed) | np.isnan(values)
    if rest.any():
        effort = _ROW_STEPS // saving, _ROW_PARTICLES // saving
        values[rest], errors[rest] = annealed_rows(space, theta, codes[:, rest], rng, *effort)
    return values, errors


def annealed_rows(
    space: StateSpace,
    theta: np.ndarray,
    codes: np.ndarray,
    rng: np.random.Generator,
    num_steps: int = _ROW_STEPS,
    num_particles: int = _ROW_PARTICLES,
) -> np.ndarray:
    """(2, rows) ``clamped_log_z`` by annealing. With one step it is Geyer's estimate."""
    upper = np.triu_indices(space.num_nodes, 1)

    def estimate(part: np.ndarray) -> np.ndarray:
        gaps = (part == GAP).astype(np.float32)
        base = theta.copy()
        base[space.num_node_terms :][(gaps @ gaps.T)[upper] > 0] = 0
        if isinstance(space, Machine) and num_steps > 1:
            # A machine's biases offset large weights. Keep each lost edge's pull at one half.
            base[: space.num_nodes] += space.edges(theta - base).sum(axis=1)
        copies = np.repeat(part, num_particles, axis=1)
        free = copies == GAP
        # Without an edge between two gaps, one sweep is an exact draw.
        starts = run_annealing(space, base, base, copies.clip(0), 1, rng, free)[0]
        log_weights = run_annealing(space, base, theta, starts, num_steps, rng, free)[1]
        log_mean, error = log_mean_weight(log_weights.reshape(-1, num_particles))
        return np.stack([_unjoined(space, base, part) + log_mean, error])

    return in_chunks(estimate, codes, max(1, 4096 // num_particles))


def in_chunks(
    function: Callable[[np.ndarray], np.ndarray], codes: np.ndarray, size: int = 4096
) -> np.ndarray:
    """Apply a function of (p, rows) codes to ``size`` rows at a time, to bound its memory."""
    starts = range(0, codes.shape[1], size)
    return np.concatenate([function(codes[:, at : at + size]) for at in starts], axis=-1)


def _unjoined(space: StateSpace, theta: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """(rows,) the closed form, which holds where no edge joins two of a row's gaps."""
    observed, logits = condition(space, theta, codes)
    if not (codes == GAP).any():
        return observed
    return observed + np.where(codes == GAP, np.logaddexp.reduce(logits, axis=1), 0).sum(axis=0)


@jax.jit
def _log_z(normalizer: Exact | Clamped, theta: np.ndarray) -> jax.Array:
    return normalizer.log_z(theta)

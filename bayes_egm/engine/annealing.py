"""Annealed importance sampling between two parameter vectors, and sequential Monte Carlo on it."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import logsumexp, softmax

from bayes_egm.engine.clamped import unjoined_log_z
from bayes_egm.engine.gibbs import sweep, sweep_layers
from bayes_egm.engine.randomness import random_key
from bayes_egm.model import GAP, Array, StateSpace, bipartite, namespace

NUM_PARTICLES = 1024
#: Nodes without edges are drawn in one sweep. A cut-off ties them, and they then need these.
SCREENING_SWEEPS = 60


@partial(jax.jit, static_argnums=0)
def anneal(
    space: StateSpace,
    start: Array,
    end: Array,
    codes: Array,
    key: jax.Array,
    num_steps: Array,
    free: Array | None = None,
) -> tuple[jax.Array, jax.Array]:
    """Carry draws from p_start towards p_end, with one Gibbs sweep at each step.

    Returns their codes and log weights. The mean weight is unbiased for z(end) / z(start), and
    the weighted codes represent p_end. With ``free``, both hold for each row's own conditional.
    The two ends come through ``native``.
    """
    change, states = (end - start) / num_steps, codes.astype(jnp.int32)
    gain: Callable = space.dot_statistics
    move: Callable = partial(sweep, space, free=free)
    if machine := bipartite(space):
        # A node that is held at one value has an infinite log odds in the base measure.
        start = start.at[: space.num_nodes].add(np.diff(space.log_base)[:, 0].astype(np.float32))
        gain, states = machine.dot_packed, machine.split(codes.astype(jnp.float32))
        move = partial(sweep_layers, machine, free=None if free is None else machine.split(free))

    def step(index: int, state: tuple) -> tuple:
        states, log_weights = state
        moved = move(start + (index + 1) * change, states, jax.random.fold_in(key, index))
        return moved, log_weights + gain(change, states)

    first = states, jnp.zeros(codes.shape[1], change.dtype)
    states, log_weights = jax.lax.fori_loop(0, num_steps, step, first)
    return jnp.concatenate(states).astype(jnp.int32) if machine else states, log_weights


def native(space: StateSpace, theta: Array) -> Array:
    """θ as ``anneal`` takes it: in single precision, and packed for a machine with two sides."""
    machine, theta = bipartite(space), theta.astype(np.float32)
    return machine.to_packed(theta) if machine else theta


def resampled(codes: Array, log_weights: Array, uniform: Array) -> Array:
    """Equally weighted codes, by systematic resampling."""
    xp = namespace(codes, log_weights)
    running = xp.cumsum(xp.exp(log_weights - log_weights.max()))
    points = (xp.arange(len(running)) + uniform) / len(running)
    return codes[:, xp.searchsorted(running[:-1] / running[-1], points)]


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
        """Draws at a θ without edges or covariates."""
        codes = space.draw_codes(space.masses(space.node_logits(theta)), count, rng)
        if space.min_total is not None:
            codes = run_sweeps(space, theta, codes, SCREENING_SWEEPS, rng)
        log_z = unjoined_log_z(space, theta, np.full((space.num_nodes, 1), GAP))[0]
        return cls(space, theta, codes, log_z, 0.0)

    def moved(self, theta: np.ndarray, num_steps: int, rng: np.random.Generator) -> "Particles":
        """Anneal to ``theta`` and resample. Moving to the same θ is plain Gibbs sampling."""
        codes, log_weights = run_annealing(
            self.space, self.theta, theta, self.codes, num_steps, rng
        )
        log_mean, error = log_mean_weight(log_weights)
        codes = resampled(codes, log_weights, rng.random())
        return Particles(
            self.space, theta, codes, self.log_z + log_mean, np.hypot(self.error, error)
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
    """``anneal``, from NumPy to NumPy."""
    ends = native(space, start), native(space, end)
    with jax.enable_x64(False):
        moved, log_weights = anneal(
            space, *ends, codes.astype(np.int32), random_key(rng), num_steps, free
        )
    return np.asarray(moved), np.asarray(log_weights, float)


def run_sweeps(
    space: StateSpace,
    theta: np.ndarray,
    codes: np.ndarray,
    count: int,
    rng: np.random.Generator,
    free: np.ndarray | None = None,
) -> np.ndarray:
    """The codes after ``count`` Gibbs sweeps, by the program that anneals."""
    return run_annealing(space, theta, theta, codes, count, rng, free)[0]


def log_mean_weight(log_weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The log of the mean weight over the last axis, and its standard error."""
    count = log_weights.shape[-1]
    relative_variance = count * (softmax(log_weights, axis=-1) ** 2).sum(axis=-1) - 1
    error = np.sqrt(np.maximum(relative_variance, 0) / (count - 1))
    return logsumexp(log_weights, axis=-1) - np.log(count), error

"""Annealed importance sampling between two parameter vectors, and sequential Monte Carlo on it."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import logsumexp, softmax

from bayes_egm.engine.clamped import unjoined_log_z
from bayes_egm.engine.gibbs import sweep, sweep_layer, sweep_layers
from bayes_egm.engine.randomness import random_key, uniforms
from bayes_egm.model import GAP, Array, Machine, StateSpace, namespace

NUM_PARTICLES = 1024
#: Nodes without edges are drawn in one sweep. A least total ties them, and they then need these.
TRUNCATED_SWEEPS = 60


@jax.jit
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
    if isinstance(space, Machine):
        # A node that is held at one value has an infinite log odds in the base measure.
        start = start.at[: space.num_nodes].add(np.diff(space.log_base)[:, 0].astype(np.float32))
        gain, states = space.dot_packed, space.split(codes.astype(jnp.float32))
        move = partial(sweep_layers, space, free=None if free is None else space.split(free))
    states, log_weights = _along(gain, move, start, change, states, key, num_steps)
    return jnp.vstack(states if isinstance(space, Machine) else [states]).astype("i4"), log_weights


@jax.jit
def anneal_layer(start: tuple, end: tuple, key: jax.Array, num_steps: Array) -> jax.Array:
    """(chains,) the log weights of ``anneal`` between two (weights, fields) of ``sweep_layer``.

    The first has no edges.
    """

    def gain(change: tuple, states: Array) -> jax.Array:
        return ((change[0] @ states + change[1]) * states).sum(axis=0)

    def move(tables: tuple, states: Array, key: jax.Array) -> jax.Array:
        return sweep_layer(tables[0], tables[1], states, key)

    first_key, key = jax.random.split(key)
    change = jax.tree.map(lambda a, b: (b - a) / num_steps, start, end)
    states = (uniforms(first_key, start[1].shape) < jax.nn.sigmoid(start[1])).astype(jnp.float32)
    return _along(gain, move, start, change, states, key, num_steps)[1]


def _along(
    gain: Callable,
    move: Callable,
    start: Any,
    change: Any,
    states: Any,
    key: jax.Array,
    num_steps: Array,
) -> tuple[Any, jax.Array]:
    def step(index: int, state: tuple) -> tuple:
        states, log_weights = state
        here = jax.tree.map(lambda a, b: a + (index + 1) * b, start, change)
        moved = move(here, states, jax.random.fold_in(key, index))
        return moved, log_weights + gain(change, states)

    count = jax.tree.leaves(states)[0].shape[1]
    first = states, jnp.zeros(count, jax.tree.leaves(change)[0].dtype)
    return jax.lax.fori_loop(0, num_steps, step, first)


def native(space: StateSpace, theta: Array) -> Array:
    """θ as ``anneal`` takes it: in single precision, and packed for a machine."""
    theta = theta.astype(np.float32)
    return space.to_packed(theta) if isinstance(space, Machine) else theta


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
        """Draws at a θ without edges, which all rows share."""
        codes = space.draw_codes(space.masses(space.node_logits(theta)), count, rng)
        if space.least_total is not None:
            codes = run_sweeps(space, theta, codes, TRUNCATED_SWEEPS, rng)
        log_z = unjoined_log_z(space, theta, np.full((space.num_nodes, 1), GAP))[0]
        return cls(space, theta, codes, log_z, 0.0)

    def moved(self, theta: np.ndarray, num_steps: int, rng: np.random.Generator) -> "Particles":
        """Anneal to ``theta`` and resample. Moving to the same θ is plain Gibbs sampling."""
        codes, log_weights = run_annealing(
            self.space, self.theta, theta, self.codes, num_steps, rng
        )
        log_mean, error = map(float, log_mean_weight(log_weights))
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

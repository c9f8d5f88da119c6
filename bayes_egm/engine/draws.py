"""Independent draws from p_θ, with no data to start from."""

from collections.abc import Iterator
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from bayes_egm.engine.annealing import (
    NUM_PARTICLES,
    Particles,
    anneal,
    native,
    resampled,
    run_sweeps,
)
from bayes_egm.engine.clamped import completions
from bayes_egm.engine.conditionals import filled
from bayes_egm.engine.exact import Exact
from bayes_egm.engine.log_z import exact_log_z, to_units
from bayes_egm.engine.policy import OFTEN
from bayes_egm.engine.randomness import independent_codes, random_key
from bayes_egm.model import FEW_UNITS, GAP, Array, StateSpace

#: From θ = 0, particles are resampled after each stage, which gives each mode its share.
_STAGES, _STEPS_PER_STAGE = 20, 30
#: Resampling leaves copies, which these sweeps part.
_FINAL_SWEEPS = 30
_ROWS_AT_ONCE = 2**14


@partial(jax.jit, static_argnums=3)
def exact_draws(space: StateSpace, theta: Array, key: jax.Array, num_rows: int) -> jax.Array:
    return Exact(space).draw(theta, key, num_rows)


def annealed_draws(space: StateSpace, theta: Array, key: jax.Array, num_rows: int) -> jax.Array:
    """(p, num_rows) codes by sequential Monte Carlo from θ = 0. It can be traced."""
    return _annealed_draws(space, native(space, theta), key, max(num_rows, NUM_PARTICLES))[
        :, :num_rows
    ]


@partial(jax.jit, static_argnums=3)
def _annealed_draws(space: StateSpace, end: Array, key: jax.Array, count: int) -> jax.Array:
    def stage(index: Array, codes: jax.Array) -> jax.Array:
        move_key, pick_key = jax.random.split(jax.random.fold_in(key, index))
        shares = jnp.minimum(jnp.array([index, index + 1], end.dtype) / _STAGES, 1)
        steps = jnp.where(index < _STAGES, _STEPS_PER_STAGE, _FINAL_SWEEPS)
        codes, log_weights = anneal(space, shares[0] * end, shares[1] * end, codes, move_key, steps)
        return resampled(codes, log_weights, jax.random.uniform(pick_key))

    key, start_key, order_key = jax.random.split(key, 3)
    codes = independent_codes(space, np.zeros(space.size), start_key, count)
    return jax.random.permutation(
        order_key, jax.lax.fori_loop(0, _STAGES + 1, stage, codes), axis=1
    )


def draws_at(
    space: StateSpace,
    thetas: np.ndarray,
    num_rows: int,
    rng: np.random.Generator,
    num_sweeps: int = 0,
    units: np.ndarray | None = None,
) -> Iterator[np.ndarray]:
    """(p, num_rows) codes from each of (k, d) θ in turn: exact where the states can be summed.

    Elsewhere particles pass from one θ to the next, so those should lie close together.
    ``num_sweeps`` asks for more Gibbs sweeps at each than usual. Where rows vary,
    ``units`` (k, num_rows) gives that of each.
    """
    if space.varies:
        assert units is not None
        yield from _unit_draws(space, thetas.astype(float), units, rng, num_sweeps)
        return
    particles = None
    for theta in thetas.astype(float):
        if OFTEN.sums(space) and exact_log_z(space, theta):  # else the sum underflows
            with jax.enable_x64():
                codes = np.asarray(exact_draws(space, theta, random_key(rng), num_rows))
        elif particles is None:
            with jax.enable_x64(False):
                drawn = annealed_draws(space, theta, random_key(rng), max(num_rows, NUM_PARTICLES))
            particles = Particles(space, theta, np.asarray(drawn), 0.0, 0.0)
            codes = particles.codes[:, :num_rows]
        else:
            particles = particles.moved(theta, _STEPS_PER_STAGE, rng)
            chosen = particles.codes[:, rng.permutation(particles.codes.shape[1])[:num_rows]]
            codes = run_sweeps(space, theta, chosen, max(num_sweeps, _FINAL_SWEEPS), rng)
        yield codes


def _unit_draws(
    space: StateSpace,
    thetas: np.ndarray,
    units: np.ndarray,
    rng: np.random.Generator,
    num_sweeps: int,
) -> Iterator[np.ndarray]:
    num_rows = units.shape[1]
    nothing = np.full((space.num_nodes, num_rows), GAP)
    if space.num_units <= FEW_UNITS:  # each is drawn as a model of its own
        local = (np.array([space.localise(t, w) for t in thetas]) for w in range(space.num_units))
        streams = [draws_at(space.local, own, num_rows, rng, num_sweeps) for own in local]
        for wanted, *drawn in zip(units, *streams, strict=True):
            yield space.with_units(np.choose(wanted, drawn), wanted)
    elif OFTEN.affords(completions(space, nothing)).all():
        for theta, wanted in zip(thetas, units, strict=True):
            yield filled(space, theta[None], space.with_units(nothing, wanted), rng)[0]
    else:
        starts = draws_at(space.unshifted, thetas[:, : space.unshifted.size], num_rows, rng)
        for theta, wanted, start in zip(thetas, units, starts, strict=True):
            codes = to_units(space, theta, start, wanted, rng)[0]
            yield run_sweeps(space, theta, codes, max(num_sweeps, _FINAL_SWEEPS), rng)


def mixed_draws(
    space: StateSpace,
    thetas: np.ndarray,
    num_rows: int,
    rng: np.random.Generator,
    unit_shares: np.ndarray | None = None,
) -> np.ndarray:
    """(p, num_rows) codes in random order, with an equal share from each θ."""
    share = -(-num_rows // len(thetas))
    rounds = -(-share // _ROWS_AT_ONCE)
    shape, parts = (len(thetas), -(-share // rounds)), []
    for _ in range(rounds):
        units = rng.choice(space.num_units, shape, p=unit_shares) if space.varies else None
        parts += [
            x.astype(space.code_type) for x in draws_at(space, thetas, shape[1], rng, 0, units)
        ]
    codes = np.hstack(parts)
    return codes[:, rng.permutation(codes.shape[1])[:num_rows]]

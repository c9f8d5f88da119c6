"""Normalizers for use on their own. Each returns an object to call with θ.

``theta`` and ``anchor`` are a ``Theta`` or a p × p matrix.
"""

import jax
import numpy as np

from bayes_egm.errors import InputError
from bayes_egm.families import ISING, Family, Theta
from bayes_egm.families.gibbs import random_key
from bayes_egm.families.space import StateSpace
from bayes_egm.families.theta import Array, as_theta
from bayes_egm.normalizers.base import Normalizer
from bayes_egm.normalizers.exact import Exact
from bayes_egm.normalizers.expansion import Expansion
from bayes_egm.normalizers.geyer import Geyer, diagonal_bank
from bayes_egm.normalizers.population import Population, Simulated
from bayes_egm.normalizers.states import draw_states

_REPLICATES = 32


def exact_sum(num_nodes: int, family: Family = ISING) -> Normalizer:
    """The sum over all states."""
    return Exact(family.space(num_nodes))


def diagonal_estimate(
    theta: Theta | Array, family: Family = ISING, *, num_draws: int = 100_000, seed: int = 0
) -> Normalizer:
    """Geyer's estimate from independent draws of the diagonal model, φ = diag(theta)."""
    space, flat = _lay_out(theta, family, num_draws)
    return diagonal_bank(space, flat, num_draws, np.random.default_rng(seed))


def anchored_estimate(
    anchor: Theta | Array, family: Family = ISING, *, num_draws: int = 100_000, seed: int = 0
) -> Normalizer:
    """Geyer's estimate of log z(θ) − log z(anchor), from draws of the model at the anchor."""
    space, flat = _lay_out(anchor, family, num_draws)
    return Geyer.from_draws(space, flat, _draws(space, flat, num_draws, seed))


def expansion_estimate(
    anchor: Theta | Array, family: Family = ISING, *, num_draws: int = 100_000, seed: int = 0
) -> Normalizer:
    """The second-order expansion of log z(θ) − log z(anchor), from draws at the anchor."""
    space, flat = _lay_out(anchor, family, num_draws)
    size = num_draws // (2 * _REPLICATES)
    parts = np.hsplit(_draws(space, flat, 2 * _REPLICATES * size, seed), 2 * _REPLICATES)
    runs = [
        Simulated(
            Population.from_codes(space, part), space.sum_statistics(part, np.full(size, 1 / size))
        )
        for part in parts
    ]
    twins = zip(runs[::2], runs[1::2], strict=True)
    return Expansion.from_twins(np.tile(flat, (_REPLICATES, 1)), twins)


def _lay_out(theta: Theta | Array, family: Family, num_draws: int) -> tuple[StateSpace, np.ndarray]:
    if num_draws < 2 * _REPLICATES:
        raise InputError(
            f"num_draws is {num_draws}. An error bar needs at least {2 * _REPLICATES}."
        )
    space = family.space(len(as_theta(theta).nodes))
    return space, np.asarray(space.flatten(theta), float)


def _draws(space: StateSpace, theta: np.ndarray, num_draws: int, seed: int) -> np.ndarray:
    with jax.enable_x64():
        key = random_key(np.random.default_rng(seed))
        return np.asarray(draw_states(space, theta, key, num_draws))

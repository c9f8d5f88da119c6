"""Normalizers for use on their own. Each returns an object to call with θ.

``theta`` and ``anchor`` are a ``Theta`` or a p × p matrix.
"""

import numpy as np

from bayes_egm.engine import Estimate, Exact, Normalizer, Population, Simulated, draws_at, generator
from bayes_egm.errors import InputError
from bayes_egm.likelihoods.expansion import Expansion
from bayes_egm.likelihoods.geyer import Geyer, diagonal_bank
from bayes_egm.model import ISING, Array, Family, StateSpace, Theta, as_theta

__all__ = ["Estimate", "anchored_estimate", "diagonal_estimate", "exact_sum", "expansion_estimate"]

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
    return next(draws_at(space, theta[None], num_draws, generator(seed)))

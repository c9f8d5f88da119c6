"""The audit under a spike-and-slab prior, where Stein's identity takes another form.

Under the true posterior, the gradient along a cell has a mean of zero over the draws that hold it.
And an edge's births balance its deaths, given their chances under the true gradient: the log of the
ratio of the two is the error in its log odds. Those two *scores* stand for the gradient along two
*coordinates*, the cell's distance from its mean when present and the edge's indicator. A mean is
then off by its covariance with the coordinates times the mean scores, as in ``audit``.
"""

from typing import NamedTuple

import jax
import numpy as np
from scipy.special import expit

from bayes_egm.binding.density import Density
from bayes_egm.binding.target import Target
from bayes_egm.model import Array
from bayes_egm.samplers.candidates import Candidates
from bayes_egm.samplers.edge_audit import error_of_mean, error_of_means, projected, reach_of_noise
from bayes_egm.samplers.flip_tuning import flips_for
from bayes_egm.samplers.flips import Flips
from bayes_egm.samplers.inclusion import LOG_ODDS, posterior_log_odds
from bayes_egm.samplers.kernel import Draws
from bayes_egm.samplers.runtime import Runtime, in_parallel

#: The root mean square over the edges in doubt, and for any one of them.
LARGEST_ERROR, LARGEST_SINGLE_ERROR = 0.05, 0.15
#: An edge is judged if this share of the draws hold it, and is in doubt if as many do not.
LEAST_SHARE = 0.03
#: The square of the error is then six standard errors from zero, as its tail is long.
_BEYOND_NOISE = 2.5
#: Births that are tried at each draw.
_BIRTHS = 4


class InclusionErrors(NamedTuple):
    """Of the edges in doubt: the root mean square, its noise, and the worst beyond chance."""

    error: float
    noise: float
    worst: float

    @property
    def problems(self) -> list[str]:
        if not self.error <= max(LARGEST_ERROR, _BEYOND_NOISE * self.noise):
            return [
                f"The inclusion probabilities are off by about {self.error:.2f} (the limit is "
                f"{LARGEST_ERROR})."
            ]
        return [
            f"An inclusion probability is off by {self.worst:.2f} (the limit is "
            f"{LARGEST_SINGLE_ERROR})."
        ] * (self.worst > LARGEST_SINGLE_ERROR)


class SelectionScores(NamedTuple):
    """(chain, draw, k) centred ``coordinates``, and their (picked, k) ``scores``.

    ``steady`` marks the entries of u that the dynamics move in every draw.
    """

    coordinates: np.ndarray
    scores: np.ndarray
    steady: np.ndarray
    errors: InclusionErrors

    @classmethod
    def of(
        cls, target: Target, run: Draws, picked: np.ndarray, gradients: np.ndarray, runtime: Runtime
    ) -> "SelectionScores":
        """``gradients`` are those of the true log posterior at the ``picked`` draws."""
        edges, positions = Candidates.of(target), run.positions.reshape(-1, target.size)
        odds = run.statistics[LOG_ODDS]
        shares = (positions != 0)[picked].mean(axis=0)
        shares[np.setdiff1d(np.arange(target.size), edges.cells)] = 0
        shares[edges.others] = 1
        firsts = edges.cells[edges.members[:, 0]]
        doubt = np.flatnonzero(abs(shares[firsts] - 0.5) <= 0.5 - LEAST_SHARE)
        present = positions[:, firsts[doubt]] != 0

        points = positions if len(picked) == len(positions) else positions[picked]
        included = np.mean([expit(chain).mean(axis=0) for chain in odds], axis=0)
        flips = flips_for(target, edges, points, included, runtime)
        held = jax.device_put((target.density, edges, flips))
        calls = (
            (*held, np.float64(u), g, runtime.key()) for u, g in zip(points, gradients, strict=True)
        )
        chances = np.array([found[doubt] for found in in_parallel(_chances, calls)])
        balance = np.where(present[picked], -2, 2) * chances / chances.mean(axis=0).clip(min=1e-30)

        kept = np.flatnonzero(shares >= LEAST_SHARE)
        values = positions[:, kept]
        moving = values != 0
        values = values - moving * (
            values.sum(axis=0, dtype=float) / moving.sum(axis=0).clip(min=1)
        )
        coordinates = np.hstack([values, present - present.mean(axis=0)], dtype=np.float32)
        scores = np.hstack(
            [gradients[:, kept] * moving[picked] / shares[kept], balance], dtype=np.float32
        )

        pulls = projected(scores, coordinates, picked) @ coordinates[:, len(kept) :]
        # A draw's own indicator cancels the part of its pull that is only the luck of the draw.
        of_draws = present.reshape(*odds.shape[:2], -1)
        reported = (
            expit(posterior_log_odds(odds[..., doubt].astype(float), of_draws)[0])
            if len(doubt)
            else 0
        )
        terms = reported - present[picked] - pulls
        steady = np.zeros(target.size, bool)
        steady[kept] = moving.all(axis=0)
        coordinates = coordinates.reshape(*run.positions.shape[:2], -1)
        return cls(coordinates, scores, steady, _judged(terms))


def _judged(terms: np.ndarray) -> InclusionErrors:
    if not terms.size:
        return InclusionErrors(0.0, 0.0, 0.0)
    errors, noises = abs(terms.mean(axis=0)), error_of_mean(terms) + 1 / len(terms)
    worst = errors[errors > reach_of_noise(len(errors)) * noises].max(initial=0)
    return InclusionErrors(*error_of_means(terms), float(worst))


@jax.jit
def _chances(
    density: Density, edges: Candidates, flips: Flips, position: Array, gradient: Array, key: Array
) -> jax.Array:
    state = *edges.priors(density.parts(position)), edges.taken(position), edges.taken(gradient)
    keys = jax.random.split(key, _BIRTHS)
    return jax.lax.map(lambda own: flips.chances(edges, *state, own)[0], keys).mean(axis=0)

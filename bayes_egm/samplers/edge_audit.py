"""The audit of each edge on its own, since one bad edge among a hundred hides in an average.

Let z be an edge in its own standard deviations, r the true gradient less the sampler's, and
s = Cov(z, u) · r. Then the run's mean is off by −mean(s), and to second order

    true variance / the run's variance = 1 + Cov(z, s) + Var(s).

The last term is what a quadratic misses at a skewed edge, such as one between two rare symptoms.
Simulation noise would count as Var(s), so that term is the product of two independent estimates.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

#: In posterior standard deviations: a 95% interval that is shifted so far still covers 94%.
LARGEST_SHIFT = 0.3
#: As a share of the true width: a 95% interval that is so much too narrow covers 92%.
LARGEST_WIDTH_ERROR = 0.1
#: Of a limit. A skewed edge shows in a few far draws, which a short audit can miss by chance.
_NEAR_LIMIT = 0.6
#: The chance that noise alone makes the audit name some edge of a run.
_FALSE_ALARM = 0.005
#: Errors come from this many batches of neighbouring draws, so autocorrelation counts as noise.
NUM_BATCHES = 20


class EdgeErrors(NamedTuple):
    """For each edge; NaN for one that is fixed.

    Attributes:
        shift: the run's mean less the true one, in standard deviations.
        excess: the true variance over the run's, less one.
        shift_noise: the standard error of ``shift`` for an edge that is right; likewise the other.
    """

    shift: np.ndarray
    shift_noise: np.ndarray
    excess: np.ndarray
    excess_noise: np.ndarray

    @property
    def width(self) -> np.ndarray:
        """The run's standard deviation over the true one."""
        return _as_width(self.excess)

    @property
    def severity(self) -> np.ndarray:
        """Each edge's error as a multiple of its limit or, if that is more, of noise's reach."""
        reach = reach_of_noise(2 * int(np.isfinite(self.shift).sum()))
        limit = (1 - np.sign(self.excess) * LARGEST_WIDTH_ERROR) ** -2 - 1
        return np.fmax(
            np.abs(self.shift) / np.maximum(LARGEST_SHIFT, reach * self.shift_noise),
            np.abs(self.excess) / np.maximum(np.abs(limit), reach * self.excess_noise).clip(1e-9),
        )

    @property
    def in_doubt(self) -> bool:
        """Whether some edge seems near a limit or past it, and none is past it beyond doubt."""
        errors = np.abs([self.shift / LARGEST_SHIFT, (self.width - 1) / LARGEST_WIDTH_ERROR])
        return bool((errors > _NEAR_LIMIT).any() and not (self.severity > 1).any())


def _as_width(excess: np.ndarray) -> np.ndarray:
    return np.maximum(1 + excess, 0.01) ** -0.5


def error_of_mean(terms: np.ndarray) -> np.ndarray:
    """The standard error of the mean of (draws, k) terms."""
    parts = np.array_split(terms, min(NUM_BATCHES, len(terms)))
    return np.std([part.mean(axis=0) for part in parts], axis=0, ddof=1) / len(parts) ** 0.5


def reach_of_noise(count: int) -> float:
    """The standard errors that chance alone seldom passes in any of so many tests."""
    return -stdtrit(NUM_BATCHES - 1, _FALSE_ALARM / (2 * max(1, count)))


def error_of_means(terms: np.ndarray) -> tuple[float, float]:
    """Of (draws, k) terms: the root mean square of their true means, and the noise in that.

    The product of two batches' means has no share of their noise. The spread of such products gives
    the standard error of the mean square, which falls as k grows, and the noise is its root.
    """
    terms = terms if terms.size else np.full((2, 1), np.nan)
    parts = np.array_split(terms, min(NUM_BATCHES, len(terms)))
    means = np.array([part.mean(axis=0, dtype=float) for part in parts])
    products = (means @ means.T)[np.triu_indices(len(means), 1)] / terms.shape[1]
    return float(np.maximum(products.mean(), 0) ** 0.5), float(
        (products.var() / len(products)) ** 0.25
    )


def projected(scores: np.ndarray, coordinates: np.ndarray, picked: np.ndarray) -> np.ndarray:
    """(picked, draws) weights with which a centred quantity's draws give its pull at each pick."""
    weights = scores @ coordinates.T / len(coordinates)
    # A draw's score lines up with its own coordinates, which says nothing of their covariance.
    weights[np.arange(len(picked)), picked] = 0
    return weights


def under_fixed_likelihood(edges: np.ndarray, first: np.ndarray, second: np.ndarray) -> EdgeErrors:
    """From (draws, edges) z and two independent estimates of s at the same draws."""
    mean, noise = (first + second) / 2, (first - second) / 2
    shift = -mean.mean(axis=0)
    terms = edges * (mean + shift) + (first + shift) * (second + shift)
    of_noise = edges * noise + 2 * noise * np.roll(noise, 1, axis=0)
    return EdgeErrors(shift, error_of_mean(noise), terms.mean(axis=0), error_of_mean(of_noise))


def under_fresh_draws(edges: np.ndarray, pulls: np.ndarray, terms: np.ndarray) -> EdgeErrors:
    """From z at every draw, and s and ``stein_terms`` at some, where r is the whole gradient.

    These see the run's own Monte Carlo error too. The effective sample size answers for that.
    """
    ratio = np.maximum(1 + terms.mean(axis=0), 0.1)
    return EdgeErrors(
        -pulls.mean(axis=0),
        np.hypot(error_of_mean(pulls), error_of_mean(edges)),
        1 / ratio - 1,
        np.hypot(error_of_mean(terms), error_of_mean(edges**2)) / ratio,
    )


def stein_terms(
    values: np.ndarray, coordinates: np.ndarray, picked: np.ndarray, gradients: np.ndarray
) -> np.ndarray:
    """(picked, k) terms whose mean is the run's variance over the true one, less one.

    ``values`` (chain, draw, k) are standardised quantities f that are linear in the centred
    (chain, draw, size) ``coordinates``, and ``gradients`` are those of the true log posterior at
    the ``picked`` draws. By Stein's identity −f Cov(f, u) · gradient has the mean Var(f) under the
    true posterior. The covariance comes from the other half of the draws, for independent noise.
    """
    late = np.arange(values.shape[1]) >= values.shape[1] // 2
    chains, draws = np.divmod(picked, values.shape[1])
    terms = np.zeros((len(picked), values.shape[2]))
    for half in (late, ~late):
        others = values[:, ~half].reshape(-1, values.shape[2])
        rows = half[draws]
        along = coordinates[:, ~half].reshape(len(others), -1) @ gradients[rows].T
        slopes = along.T @ others / np.maximum((others**2).sum(axis=0), 1e-9)
        own = values[chains[rows], draws[rows]]
        # The square has the mean 1, and cancels most of the noise from the choice of draws.
        terms[rows] = -own * slopes - own**2
    return terms

"""Inclusion probabilities and Bayes factors, from the draws of a spike-and-slab prior."""

from collections.abc import Iterator
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, log_expit, logit, logsumexp

from bayes_egm.binding.target import Target
from bayes_egm.priors.selection import LEAST_RATE, Slab
from bayes_egm.samplers import mixing
from bayes_egm.samplers.kernel import Draws

#: The sample statistic that holds each edge's conditional log odds of inclusion.
LOG_ODDS = "inclusion_log_odds"
_AT_ONCE, _ENOUGH_VISITS = 2048, 40


class Indicators(NamedTuple):
    """(chain, draw, k) log odds of being present given the rest, and whether each is present.

    ``rate`` is the prior chance of that, by edge or for all: (chain, draw, k or 1).
    """

    conditional: np.ndarray
    included: np.ndarray
    rate: np.ndarray

    def of_edges(self, edges: Any) -> "Indicators":
        rate = self.rate[..., edges] if self.rate.shape[-1] > 1 else self.rate
        return Indicators(
            self.conditional[..., edges].astype(float), self.included[..., edges], rate
        )

    def evidence(self) -> np.ndarray:
        """(4, k) the inclusion probability, its error, the log₁₀ Bayes factor and its error."""
        starts = range(0, self.included.shape[-1], _AT_ONCE)
        return np.hstack([self.of_edges(slice(at, at + _AT_ONCE))._evidence() for at in starts])

    def _evidence(self) -> np.ndarray:
        log_odds, error = posterior_log_odds(self.conditional, self.included)
        factor = (log_odds - _prior_log_odds(self.conditional, self.rate)) / np.log(10)
        probability = expit(log_odds)
        return np.array(
            [probability, error * probability * expit(-log_odds), factor, error / np.log(10)]
        )


def either(parts: list[Indicators]) -> Indicators:
    """Whether any of several indicators is on."""
    absent = np.array([log_expit(-part.conditional.astype(float)) for part in parts])
    included = np.array([part.included for part in parts])
    # Each one's chance of being off counts where the others are. Where two are always on, the
    # product of the chances keeps the odds finite.
    floor = absent.sum(axis=0) - np.log(included[0, ..., 0].size)
    sides = np.where(included.sum(axis=0) > included, floor, absent)
    none = (logsumexp(sides, axis=0) - np.log(len(parts))).clip(max=-1e-12)
    rate = 1 - reduce(np.multiply, (1 - part.rate for part in parts))
    return Indicators(np.log(-np.expm1(none)) - none, included.max(axis=0), rate)


def indicators(target: Target, draws: Draws) -> Iterator[tuple[Slab, Indicators]]:
    if not target.slabs:
        return
    start, settings = 0, prior_odds(target, draws.positions)
    for site, slab in target.slabs.items():
        included = draws.positions[..., target.indices(site)[slab.partition.members[:, 0]]] != 0
        end = start + included.shape[-1]
        conditional = draws.statistics[LOG_ODDS][..., start:end]
        rate = expit(settings[site])
        start = end
        yield slab, Indicators(conditional, included, rate)


def prior_odds(target: Target, positions: np.ndarray) -> dict[str, np.ndarray]:
    """(..., k or 1) each slab's prior log odds, which keep their digits in single precision."""
    odds = target.density.at(
        positions, lambda parts: {n: logit(np.asarray(x)) for n, (x, _) in parts.slabs.items()}
    )
    return {n: x.reshape(*positions.shape[:-1], -1).astype(float) for n, x in odds.items()}


def edge_evidence(slab: Slab, found: Indicators) -> np.ndarray:
    """(4, pairs) ``Indicators.evidence``, with no Bayes factor for a masked pair."""
    table = np.repeat([[0.0], [0.0], [np.nan], [np.nan]], len(slab.allowed), axis=1)
    table[:, slab.allowed] = found.evidence()
    return table


def _prior_log_odds(conditional: np.ndarray, rate: np.ndarray) -> np.ndarray:
    """The part of each edge's posterior log odds that comes from the inclusion rate.

    Reweighting the draws frees this one edge from the rate, while the others still inform it.
    A dense graph then lends no evidence to a doubtful edge. For a fixed rate this is its logit.
    """
    flat = conditional.reshape(-1, conditional.shape[-1])
    prior = logit(np.broadcast_to(rate, (*conditional.shape[:2], rate.shape[-1])))
    return log_factors(flat, np.zeros((1, 1))) - log_factors(flat, prior.reshape(len(flat), -1))


def log_factors(conditional: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """(k,) log Bayes factors, from (draws, k) conditional log odds and their prior log odds."""
    prior = prior.clip(logit(LEAST_RATE), -logit(LEAST_RATE))
    present, absent = (
        logsumexp(log_expit(sign * conditional) - log_expit(sign * prior), axis=0)
        for sign in (1, -1)
    )
    return present - absent


def posterior_log_odds(conditional: np.ndarray, included: np.ndarray) -> np.ndarray:
    """(2, edges) log odds and their error, from (chain, draw, edge) log odds and indicators.

    Averaging conditional probabilities, in logs, stays finite for an edge that never left or
    never entered. Those probabilities approximate the likelihood along one edge. So they give way
    to the indicators' own frequency: wholly where it contradicts them, and elsewhere by the share
    of the edges' differences from it that is not noise.
    """
    count = included[..., 0].size
    sides = log_expit(conditional), log_expit(-conditional)
    present, absent = (logsumexp(side, axis=(0, 1)) - np.log(count) for side in sides)
    # The delta method, for the difference of the logs of two means.
    error = _error_of_mean(np.exp(sides[0] - present) - np.exp(sides[1] - absent))
    frequency = included.mean(axis=(0, 1))
    # The error from the draws alone is too small when an indicator seldom changes.
    noise = _error_of_mean(included - np.exp(sides[0])) + 2 / count
    contradicted = np.abs(frequency - np.exp(present)) > 3 * noise
    visited = frequency * (1 - frequency) * count > _ENOUGH_VISITS
    excess = ((frequency - np.exp(present)) / noise)[visited & ~contradicted] ** 2
    beyond_chance = excess.sum() > len(excess) + 3 * np.sqrt(2 * len(excess))
    trust = ~contradicted / np.where(visited, excess.mean() if beyond_chance else 1, 1)
    frequency = (frequency * count + 0.5) / (count + 1)
    counted_error = (_error_of_mean(1.0 * included) + 0.5 / count) / (frequency * (1 - frequency))
    counted = np.array([logit(frequency), counted_error])
    return counted + trust * (np.array([present - absent, error]) - counted)


def _error_of_mean(draws: np.ndarray) -> np.ndarray:
    parts = np.array_split(np.moveaxis(draws, 2, 0), 1 + draws.size // 2**18)
    return np.nan_to_num(np.concatenate([mixing.error_of_mean(part) for part in parts]))

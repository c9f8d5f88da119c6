"""The evidence that groups differ, edge by edge and at all, from selected deviations."""

import itertools
from collections.abc import Sequence

import numpy as np
from scipy.special import betainc, log_expit, logit, logsumexp

from bayes_egm.fitted import INTERVAL
from bayes_egm.priors.selection import Slab
from bayes_egm.samplers.inclusion import Indicators, either

#: The share of draws with no difference is used once it rests on this many, on either side.
_ENOUGH_VISITS = 20
_MOST_DRAWS, _NUM_RATES = 200, 400


def pair_evidence(groups: Sequence[str], found: Indicators) -> dict[tuple[str, str], np.ndarray]:
    """``Indicators.evidence`` for each (reference, group). An edge differs if either deviates."""
    if len(groups) == 2:
        return {(groups[0], groups[1]): found.evidence()}
    each = dict(zip(groups, by_group(groups, found), strict=True))
    return {
        (a, b): either([each[a], each[b]]).evidence() for a, b in itertools.combinations(groups, 2)
    }


def by_group(groups: Sequence[str], found: Indicators) -> list[Indicators]:
    """Each group's deviations; of two groups, the one difference."""
    parts = np.split(np.arange(found.included.shape[-1]), len(groups) if len(groups) > 2 else 1)
    return [found.of_edges(part) for part in parts]


def overall_evidence(slab: Slab, found: Indicators) -> dict[str, float]:
    """The log₁₀ Bayes factor that some edge differs, and how many deviations there may be.

    The draws give the posterior odds directly if they visit both answers. Otherwise each draw's
    Bayes factors for the single deviations are taken as independent, and the rate is summed out.
    """
    rates, log_masses = _rates(slab, found.included.shape[-1])
    prior_none = log_masses + found.included.shape[-1] * np.log1p(-rates)
    prior = logsumexp(prior_none)
    prior_odds = np.log(-np.expm1(prior)) - prior
    some = found.included.any(axis=-1)
    if min(some.sum(), (~some).sum()) >= _ENOUGH_VISITS:
        log_odds = logit(some.mean())
    else:
        factors = (found.conditional - logit(found.rate.clip(1e-7, 1 - 1e-7))).reshape(
            some.size, -1
        )
        odds = []
        for row in factors[:: -(-len(factors) // _MOST_DRAWS)]:
            gains = np.logaddexp(0, logit(rates)[:, None] + row).sum(axis=1).clip(min=1e-300)
            odds.append(logsumexp(prior_none + gains + np.log(-np.expm1(-gains))) - prior)
        log_odds = logsumexp(log_expit(np.array(odds))) - logsumexp(log_expit(-np.array(odds)))
    return {
        "log10_bayes_factor": float((log_odds - prior_odds) / np.log(10)),
        "most_differences": int(
            np.quantile(found.included.sum(axis=-1), INTERVAL, method="higher")
        ),
    }


def _rates(slab: Slab, count: int) -> tuple[np.ndarray, np.ndarray]:
    """A grid over the inclusion rate, finest where no deviation is likely, and its log masses."""
    if slab.shapes is None:
        return np.array([float(slab.inclusion)]), np.zeros(1)
    ends = np.concatenate([[0], np.geomspace(0.01 / count, 1, _NUM_RATES)])
    masses = np.diff(betainc(*slab.shapes, ends))
    return (ends[1:] + ends[:-1]) / 2, np.log(masses.clip(min=1e-300))

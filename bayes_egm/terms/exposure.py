"""Exposure: counts from samples of unequal depth or effort, or from ones whose total is fixed.

The logarithm of an exposure is a covariate. Its slope is learnt, since an effect in a network is
given the other nodes, and they have risen with the exposure too.
"""

import numpy as np

from bayes_egm.data import Table
from bayes_egm.data.design import Design
from bayes_egm.model import Rows, StateSpace
from bayes_egm.terms.base import Assumption
from bayes_egm.terms.residuals import Residuals
from bayes_egm.terms.traits import PRICE

#: With fewer counts, a common cause cannot be told from a few edges.
_FEWEST = 4
#: In squared z-scores, of which chance gives one or the other in under 1% of tables.
_RISING, _FALLING = 6.0, 7.5
#: A smaller shift in every pair's z-score leaves under 7% of them false.
_LEAST_SHIFT = 0.4
#: A total is fixed if it has less than this share of the variance that independence would give.
_FIXED = 0.01
_RATE_ROWS = 2000


def _common_gain(table: Table, space: StateSpace, sign: int) -> float:
    """What a shift of this sign in every pair of counts gains over a sparse network alone.

    A pair costs its squared z-score about the shift, or the price of an edge. One that falls far
    short of the shift costs twice that, since it belies a cause that all share.
    """
    own = space.slots[space.counts, 0]
    if len(own) < _FEWEST:
        return 0.0
    residuals = Residuals.of(table, space)
    z = sign * residuals.associations[np.ix_(own, own)][np.triu_indices(len(own), 1)]
    # Clusters widen the intervals of edges by about as much as those of these products' means.
    partial = residuals.partial[:, own]
    z /= table.design.effect(partial * np.roll(partial, 1, axis=1)) ** 0.5
    # Where the shift is large, the pairs differ in proportion to it.
    shifts = np.linspace(0, max(np.median(z), 0), 21)[:, None]
    misses = (z - shifts) ** 2 / (1 + (shifts / 4) ** 2)
    costs = np.minimum(misses, np.where((z < shifts) & (shifts > 0), 2, 1) * PRICE).sum(axis=1)
    return costs[0] - costs.min() if shifts[costs.argmin()] > _LEAST_SHIFT else 0.0


def rate_slopes(rows: Rows, theta: np.ndarray) -> np.ndarray:
    """(A,) what an effect of 1 adds to the log of a count's mean, given the rest; else NaN.

    That is Cov(x, score) / E[x] over the rows, which is 1 for a Poisson count.
    """
    space, own = rows.space, rows.space.counts
    codes = rows.resample(_RATE_ROWS, np.random.default_rng(0))
    masses = space.masses(space.conditional_logits(theta, codes))[own]
    counts, scores = space.summaries[0, own, :, None], space.node_scores[own, :, :1]
    means = (masses * counts).sum(axis=1, keepdims=True)
    slopes = np.zeros(space.num_scores)
    slopes[space.by_score(own)] = (masses * (counts - means) * scores).sum((1, 2)) / means.sum(
        (1, 2)
    )
    return np.where(space.by_score(own), space.typed_scores(slopes, -1), np.nan)


class EqualExposure(Assumption):
    name, words = "equal-exposure", "no depth or effort makes all counts rise and fall together"

    def applies(self, table: Table, space: StateSpace) -> bool:
        return bool(space.counts.sum() >= _FEWEST)

    def is_relaxed(self, design: Design) -> bool:
        return bool(design.exposure or design.traits)

    def examine(self, table: Table, space: StateSpace) -> None:
        if _common_gain(table, space, 1) > _RISING:
            raise self.stop(
                "All the counts rise and fall together, as they do where samples differ in depth "
                "or effort. That alone would make most edges positive.",
                "Name the column of depth or effort with --exposure or, if the file has many "
                "counts, pass --exposure total. For a cause that was not measured, give `sample` "
                "--traits 1.",
            )


class FreeTotal(Assumption):
    name, words = "free-total", "no fixed total makes the counts compete"

    def applies(self, table: Table, space: StateSpace) -> bool:
        return bool(space.counts.sum() > 1)

    def examine(self, table: Table, space: StateSpace) -> None:
        counts, exposure = table.values[:, space.counts], table.design.exposure
        shares = counts / table.design.columns[exposure][:, None] if exposure else counts
        shares = shares[~np.isnan(shares).any(axis=1)]
        is_fixed = len(shares) > 2 and shares.sum(axis=1).var() < _FIXED * shares.var(axis=0).sum()
        # Among many, each count's share of a fixed total is too small to matter.
        are_few = table.num_rows**0.5 > _LEAST_SHIFT * counts.shape[1]
        if (is_fixed and are_few) or _common_gain(table, space, -1) > _FALLING:
            raise self.stop(
                "These counts compete for a fixed total, as rarefied ones or shares of one depth "
                "do. The total itself would make the edges negative.",
                "Use counts from before rarefying, with an --exposure that was measured apart from "
                "them, or model columns that make up less of the total.",
            )

"""Each row's latent traits."""

import numpy as np
import pandas as pd

from bayes_egm.engine import filled
from bayes_egm.fitted import Graph, wald
from bayes_egm.model import GAP, spaced
from bayes_egm.terms.residuals import Residuals
from bayes_egm.terms.traits import trait_scale

_DRAWS = 100


def trait_scores(graph: Graph, rows: np.ndarray) -> pd.DataFrame:
    """At each draw they are Normal(W s, I), and a missing value in s is drawn with them."""
    assert graph.traits is not None
    space, codes = graph.space, graph.codes.astype(np.int32)
    weights = graph.traits.reshape(-1, *graph.traits.shape[2:]).astype(float)
    weights, open_rows = weights[spaced(len(weights), _DRAWS)], (codes == GAP).any(axis=0)
    sets = filled(space, graph.pooled(_DRAWS), codes[:, open_rows], np.random.default_rng(0))
    scores = space.scores_at(codes.clip(0))[:, 0]
    drawn = np.array([space.scores_at(own)[:, 0] for own in sets])
    scores[:, open_rows] = drawn.mean(axis=0)
    left = Residuals.of_scores(scores.T, graph.design).values.T
    scales = trait_scale(weights, Residuals.of(graph.table, space).covariance, -0.5)
    sums = np.zeros((2, weights.shape[1], len(rows)))
    for scale, own, missing in zip(scales, weights, drawn - drawn.mean(axis=0), strict=True):
        means = scale @ own @ left
        means[:, open_rows] += scale @ own @ missing
        sums += [means, means**2 + (scale**2).sum(axis=1, keepdims=True)]
    mean, square = sums.swapaxes(1, 2).reshape(2, -1) / len(weights)
    cells = pd.MultiIndex.from_product([rows, 1 + np.arange(sums.shape[1])], names=["row", "trait"])
    return cells.to_frame(index=False).assign(**wald(mean, np.sqrt(square - mean**2)))

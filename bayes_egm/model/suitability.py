"""Signs in the data that a family cannot describe them."""

import numpy as np
from scipy.special import ndtri

from bayes_egm.data.phrases import quoted
from bayes_egm.model.rows import Rows
from bayes_egm.model.tables import GAP

_FALSE_ALARM = 0.01


def family_warnings(observations: Rows, names: tuple[str, ...]) -> list[str]:
    """Sentences for the user; none if the family suits the data as far as can be seen."""
    space = observations.space
    if not space.edge_set.one_sided:
        return []
    j, k = space.edge_set.ends
    correlations, z_scores = (matrix[j, k] for matrix in _correlations(observations))
    clear = z_scores > -ndtri(_FALSE_ALARM / len(j))
    if not clear.any():
        return []
    top = np.where(clear, correlations, -np.inf).argmax()
    return [
        f"{(correlations > 0).sum():,} of {len(j):,} pairs of columns correlate positively, "
        f"{clear.sum():,} of them beyond chance (most of all {quoted(names[j[top]])} and "
        f"{quoted(names[k[top]])}, r = {correlations[top]:.2f}). The {space.name} family allows "
        "only negative edges, so it cannot express that, and such edges will sit at or near "
        "zero. For counts, use the model counts or truncated_poisson, whose edges take either sign."
    ]


def _correlations(observations: Rows) -> tuple[np.ndarray, np.ndarray]:
    """(p, p) correlations over the rows that have both cells, and their z-scores.

    The z-score divides by the spread of the products themselves, so that one row in which two
    rare counts coincide raises no alarm.
    """
    counts, seen = observations.counts, observations.node_codes != GAP
    values = observations.space.decode(observations.codes.clip(0)).T * seen
    means = values @ counts / np.maximum(seen @ counts, 1)
    centred = (values - means[:, None]) * seen
    products = (centred * counts) @ centred.T
    squares = (centred**2 * counts) @ seen.T
    spread = (centred**2 * counts) @ (centred**2).T
    tiny = np.finfo(float).tiny
    return products / np.sqrt(squares * squares.T + tiny), products / np.sqrt(spread + tiny)

"""Taking out of statistics what is explained: by the covariates, or by a node's own score."""

import numpy as np
import scipy.linalg

from bayes_egm.model.arrays import summing
from bayes_egm.model.space import StateSpace

#: With more covariates than this, their products are left out.
_MOST_CROSSED = 8


def deviations(space: StateSpace, codes: np.ndarray, quantities: np.ndarray) -> np.ndarray:
    """(rows, k) quantities of the states less their mean given the covariates, in place.

    That mean is taken to be a polynomial, which is close enough to tune an algorithm. Under free
    shifts it is each unit's own.
    """
    quantities -= quantities.mean(axis=0, dtype=float)
    if space.has_free_shifts:
        averaging = summing(codes[-1], 1 / np.bincount(codes[-1])[codes[-1]])
        quantities -= (averaging @ quantities)[codes[-1]]
    if space.has_free_shifts or not space.num_regressors:
        return quantities
    linear = space.units.regressors_of(codes[-1])
    j, k = np.triu_indices(len(linear), 1) if len(linear) <= _MOST_CROSSED else ([], [])
    basis = np.vstack([linear, linear**2, linear**3, linear[j] * linear[k]])
    basis = basis[: max(1, len(quantities) // 4)]
    axes = scipy.linalg.orth((basis - basis.mean(axis=1, keepdims=True)).T, 1e-6)
    axes = axes.astype(quantities.dtype)
    quantities -= axes @ (axes.T @ quantities)
    return quantities


def bends(space: StateSpace, masses: np.ndarray) -> np.ndarray:
    """(p, S, S) sums of each node's statistics, uncorrelated with its scores and each other.

    They have a variance of 1 under the (p, K) ``masses``. Columns of zeros fill the rest.
    """
    found = np.zeros((*space.node_shape, space.node_shape[1]))
    for node, mass in enumerate(masses):
        tables = space.node_statistics[node], space.node_scores[node]
        statistics, scores = (table - mass @ table for table in tables)
        variances, axes = np.linalg.eigh((statistics.T * mass) @ statistics)
        kept = variances > 1e-12 * variances.max()
        whitening = axes[:, kept] / np.sqrt(variances[kept])
        own = whitening @ scipy.linalg.null_space((scores.T * mass) @ statistics @ whitening, 1e-9)
        found[node, :, : own.shape[1]] = own
    return found

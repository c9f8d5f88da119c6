"""Leave-one-out under a survey design, where whole clusters are left out."""

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from bayes_egm.analysis.graphs import pareto_smoothing
from bayes_egm.data.design import Design
from bayes_egm.model import summing

_ROWS_AT_ONCE = 2048


def leave_clusters_out(
    values: np.ndarray, design: Design, powers: np.ndarray, efficiency: float
) -> pd.DataFrame:
    """Each row predicted without its cluster, from (rows, draws) log-likelihoods.

    The posterior holds each row's likelihood to about these (rows,) ``powers``: its weight within
    its graph, over the mean design effect. So those take a cluster out again.
    """
    from arviz_stats.base import array_stats  # slow to import, and it loads Matplotlib

    weights, clusters = design.row_weights(len(values)), design.clusters(len(values))[0]
    with pareto_smoothing():
        log_weights, pareto_k = array_stats.psislw(
            summing(clusters, powers) @ values, r_eff=efficiency
        )
    log_weights -= logsumexp(log_weights, axis=1, keepdims=True)
    elpd, fitted = np.empty((2, len(values)))
    for start in range(0, len(values), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        own = values[rows].astype(float)
        elpd[rows] = logsumexp(own + log_weights[clusters[rows]], axis=1)
        fitted[rows] = logsumexp(own, axis=1, b=1 / own.shape[1])
    columns = {"elpd": weights * elpd, "p_loo": weights * (fitted - elpd)}
    return pd.DataFrame(
        {"cluster": clusters + 1, "weight": weights, **columns, "pareto_k": pareto_k[clusters]}
    )


def error_of_sum(values: np.ndarray, pointwise: pd.DataFrame) -> float:
    """The standard error of the sum of (rows,) values, in the order of ``Loo.pointwise``."""
    if "cluster" in pointwise:  # the weights have a fixed sum, so only departures from them count
        values = values - pointwise["weight"].to_numpy() * values.mean()
        values = np.bincount(pointwise["cluster"] - 1, values)
    return float(np.sqrt(len(values) * values.var(ddof=1)))

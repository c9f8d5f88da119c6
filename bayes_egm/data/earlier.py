"""What stands in for a gap in the row before, so that the row after it can still be used.

It is the gap's expectation given the rest of its row and the subject's means, by linear regression
on the scores. What that misses is unrelated to the other regressors, so it biases no effect
(regression calibration). A nominal node gets its subject's commonest level.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from bayes_egm.data.design import NO_END, lag_scores
from bayes_egm.data.table import Table

#: Added to the correlations' diagonal, since each pair's comes from other rows.
_RIDGE = 0.02


def with_gaps_filled(table: Table, lags: Mapping[str, list[list[float]]]) -> np.ndarray:
    """(n, p) the values. A filled one may lie between two of its node's."""
    design, filled = table.design, pd.DataFrame(table.values, columns=table.names)
    subjects = design.columns[design.subject] if design.subject else np.zeros(table.num_rows)
    nominal = [name for name in filled if table.kinds.get(name) == "nominal"]
    scores = filled.drop(columns=nominal).apply(
        lambda x: lag_scores(x.to_numpy(), *lags[x.name]) if lags[x.name][0] else x
    )
    means = scores.groupby(subjects).transform("mean").fillna(scores.mean())
    spreads = (scores - means).std().clip(lower=1e-9)
    standard = ((scores - means) / spreads).to_numpy(copy=True)
    sizes, axes = np.linalg.eigh(pd.DataFrame(standard).corr().fillna(0).to_numpy())
    correlations = axes * (sizes.clip(0) + _RIDGE) @ axes.T
    patterns, which = np.unique(np.isnan(standard), axis=0, return_inverse=True)
    for at, gaps in enumerate(patterns):
        rows = which.ravel() == at
        slopes = np.linalg.solve(
            correlations[np.ix_(~gaps, ~gaps)], correlations[np.ix_(~gaps, gaps)]
        )
        standard[np.ix_(rows, gaps)] = standard[np.ix_(rows, ~gaps)] @ slopes
    for name, expected in (means + standard * spreads.to_numpy()).items():
        values, heights = (np.array(x) for x in lags[name])
        if len(values):
            inside = abs(values) < NO_END
            expected = pd.Series(np.interp(expected, heights[inside], values[inside]))
        filled[name] = filled[name].fillna(expected.round() if NO_END in values else expected)
    for name in nominal:
        commonest = filled[name].groupby(subjects).transform(lambda x: x.mode().min())
        filled[name] = filled[name].fillna(commonest).fillna(filled[name].mode()[0])
    return filled.to_numpy()

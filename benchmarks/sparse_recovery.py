"""The ℓ1 fit beside nodewise ℓ1 logistic regression, on simulated sparse graphs.

Each graph has as many edges as nodes, of weight ±0.5, and gives 500 rows. The penalties
are chosen by 5-fold cross-validation or by the extended BIC (γ = 0.25, as IsingFit does), and a
nodewise edge needs both of its regressions. Figures are means over the graphs.
"""

import argparse
import time
import warnings
from collections.abc import Iterator

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold

from bayes_egm.fitting import fit, simulate
from benchmarks.measures import main, sparse_ising

NUM_ROWS, WEIGHT = 500, 0.5
NUM_GRAPHS = {10: 10, 50: 3, 100: 2}
INVERSE_PENALTIES = np.geomspace(0.01, 1, 10)


def regression(x: np.ndarray, y: np.ndarray, inverse_penalty: float) -> LogisticRegression:
    # liblinear penalises the intercept too, unless it is scaled up.
    options = {"l1_ratio": 1, "solver": "liblinear", "intercept_scaling": 10, "random_state": 0}
    return LogisticRegression(C=inverse_penalty, **options).fit(x, y)


def deviance(model: LogisticRegression, x: np.ndarray, y: np.ndarray) -> float:
    logits = x @ model.coef_[0] + model.intercept_[0]
    return 2 * (np.logaddexp(0, logits) - y * logits).sum()


def cross_validated(x: np.ndarray, y: np.ndarray, inverse_penalty: float) -> float:
    folds = KFold(5).split(x)
    return sum(deviance(regression(x[a], y[a], inverse_penalty), x[b], y[b]) for a, b in folds)


def extended_bic(x: np.ndarray, y: np.ndarray, inverse_penalty: float) -> float:
    model = regression(x, y, inverse_penalty)
    price = np.log(len(y)) + 2 * 0.25 * np.log(x.shape[1])
    return deviance(model, x, y) + price * np.count_nonzero(model.coef_)


def nodewise(rows: np.ndarray, criterion) -> np.ndarray:
    size = rows.shape[1]
    slopes = np.zeros((size, size))
    for node, others in enumerate(~np.eye(size, dtype=bool)):
        x, y = rows[:, others] - rows[:, others].mean(axis=0), rows[:, node]
        best = INVERSE_PENALTIES[np.argmin([criterion(x, y, c) for c in INVERSE_PENALTIES])]
        slopes[node, others] = regression(x, y, best).coef_[0]
    return np.where(slopes * slopes.T != 0, (slopes + slopes.T) / 4, 0)[np.triu_indices(size, 1)]


METHODS = {
    "likelihood, cross-validated": lambda rows: fit("ising", rows, l1="cv").theta.pairs,
    "likelihood, extended BIC": lambda rows: fit("ising", rows, l1="ebic").theta.pairs,
    "nodewise, cross-validated": lambda rows: nodewise(rows, cross_validated),
    "nodewise, extended BIC": lambda rows: nodewise(rows, extended_bic),
}


def recovery(arguments: argparse.Namespace) -> Iterator[dict]:
    for size, count in NUM_GRAPHS.items():
        thetas = [sparse_ising(size, size, WEIGHT, np.random.default_rng(s)) for s in range(count)]
        sets = [simulate(theta, NUM_ROWS, seed=s).to_numpy(float) for s, theta in enumerate(thetas)]
        truth = np.array([theta.pairs for theta in thetas])
        for label, method in METHODS.items():
            start = time.process_time()
            found = np.array([method(rows) for rows in sets])
            errors = np.linalg.norm(found - truth, axis=1) / np.linalg.norm(truth, axis=1)
            yield {
                "p": size,
                "Method": label,
                "Relative error": f"{errors.mean():.3f}",
                "True edges found": f"{(found[truth != 0] != 0).mean():.1%}",
                "False edges": f"{np.count_nonzero(found[truth == 0]) / count:.1f}",
                "CPU s": f"{(time.process_time() - start) / count:.1f}",
            }


if __name__ == "__main__":
    # The successors of C and liblinear came in scikit-learn 1.10, which Python 3.11 cannot have.
    warnings.filterwarnings("ignore", category=FutureWarning, module="sklearn")
    main(__doc__, {"recovery": recovery})

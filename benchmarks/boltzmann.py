"""Boltzmann machines: test log-likelihood and CPU seconds, beside CD-1 and scikit-learn.

Usage: python -m benchmarks.boltzmann --data FOLDER. The folder holds nltcs_train.csv,
nltcs_test.csv, dna_train.csv and dna_test.csv. The digits come with scikit-learn.
"""

import argparse
import itertools
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import logsumexp
from sklearn.datasets import load_digits
from sklearn.neural_network import BernoulliRBM

from bayes_egm import UntrustedResultWarning
from bayes_egm.fitting import ContrastiveDivergence, Diagonal, fit_boltzmann

NAMES = ("nltcs", "dna", "digits")
SIZES = (4, 8, 16, 32, 64)
METHODS = {"persistent (default)": None, "CD-1": ContrastiveDivergence(), "diagonal": Diagonal()}


def split(folder: Path, name: str) -> tuple[np.ndarray, np.ndarray]:
    if name == "digits":
        pixels = (load_digits().data > 7).astype(int)
        return pixels[:1500], pixels[1500:]
    train, test = (pd.read_csv(folder / f"{name}_{part}.csv") for part in ("train", "test"))
    return train.to_numpy(), test.to_numpy()


def ours(kind: str, hidden: int | tuple[int, ...], train, test, method=None) -> str:
    start = time.process_time()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UntrustedResultWarning)
        result = fit_boltzmann(kind, train, hidden=hidden, test=test, method=method)
    error = result.test_log_likelihood_error
    return (
        f"{result.test_log_likelihood:.3f}{f' ± {error:.3f}' if error else ''} "
        f"({time.process_time() - start:.0f} s{'' if result.ok else ', flagged'})"
    )


def exact_log_likelihood(machine: BernoulliRBM, rows: np.ndarray) -> float:
    weights, visible, hidden = (
        machine.components_,
        machine.intercept_visible_,
        machine.intercept_hidden_,
    )
    states = np.array(list(itertools.product((0.0, 1.0), repeat=len(hidden))))
    log_z = logsumexp(states @ hidden + np.logaddexp(0, states @ weights + visible).sum(axis=1))
    return (rows @ visible + np.logaddexp(0, rows @ weights.T + hidden).sum(axis=1)).mean() - log_z


def scikit_learn(train: np.ndarray, test: np.ndarray, rates: tuple[float, ...], epochs: int) -> str:
    """The best of some learning rates, chosen on the test rows, which favours it."""
    start = time.process_time()
    machines = [
        BernoulliRBM(16, learning_rate=rate, n_iter=epochs, random_state=0).fit(train)
        for rate in rates
    ]
    seconds = time.process_time() - start
    best = max(exact_log_likelihood(machine, test) for machine in machines)
    return f"{best:.3f} ({seconds:.1f} s)"


def show(header: list[str], rows: dict[str, list[str]]) -> None:
    lines = [header, ["---"] * len(header), *([name, *cells] for name, cells in rows.items())]
    print("\n".join(f"| {' | '.join(line)} |" for line in lines), end="\n\n", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, metavar="FOLDER")
    parser.add_argument("--sizes-on", nargs="*", choices=NAMES, default=["nltcs", "digits"])
    arguments = parser.parse_args()
    sets = {name: split(arguments.data, name) for name in NAMES}

    rows = {
        label: [ours("rbm", 16, *rows, method) for rows in sets.values()]
        for label, method in METHODS.items()
    }
    rows["scikit-learn, defaults"] = [scikit_learn(*rows, (0.1,), 10) for rows in sets.values()]
    rows["scikit-learn, 60,000 steps at each of 3 rates"] = [
        scikit_learn(train, test, (0.05, 0.01, 0.002), 600_000 // len(train))
        for train, test in sets.values()
    ]
    show(["RBM with 16 hidden units", *NAMES], rows)

    for name in arguments.sizes_on:
        rows = {kind.upper(): [ours(kind, m, *sets[name]) for m in SIZES] for kind in ("rbm", "bm")}
        show([name, *(f"{m} hidden units" for m in SIZES)], rows)
    show(["Deep", *NAMES], {"12 + 4": [ours("dbm", (12, 4), *rows) for rows in sets.values()]})


if __name__ == "__main__":
    main()

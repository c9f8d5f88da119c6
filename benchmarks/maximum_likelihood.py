"""Maximum likelihood for the Ising model: exact, simulated, and cross-validated at p = 100.

The folder holds ability_complete.csv, and the train and test files of nltcs and jester.
"""

import argparse
import time
from collections.abc import Iterator

import numpy as np

from bayes_egm.fitting import Diagonal, Fit, Persistent, fit
from benchmarks.measures import main


def timed(*arguments, **options) -> tuple[Fit, str]:
    start = time.process_time()
    return fit("ising", *arguments, **options), f"{time.process_time() - start:.1f}"


def exact(arguments: argparse.Namespace) -> Iterator[dict]:
    for name, test in (("nltcs_train", "nltcs_test.csv"), ("ability_complete", None)):
        result, seconds = timed(arguments.data / f"{name}.csv", test=test and arguments.data / test)
        yield {
            "Data": name,
            "Log-likelihood": f"{result.log_likelihood:.6f}",
            "log z": f"{result.log_z.value:.6f}",
            "Test rows": f"{result.test_log_likelihood:.6f}" if test else "",
            "CPU s": seconds,
        }


def simulated(arguments: argparse.Namespace) -> Iterator[dict]:
    for name, method, seeds in (
        ("ability_complete", Persistent(), range(3)),
        ("nltcs_train", Persistent(), range(1)),
        ("ability_complete", Diagonal(), range(1)),
    ):
        data = arguments.data / f"{name}.csv"
        truth = fit("ising", data)
        errors = truth.standard_errors.flatten()
        for seed in seeds:
            result, seconds = timed(data, method=method, enumeration=False, seed=seed)
            misses = np.abs(result.theta.flatten() - truth.theta.flatten()) / errors
            yield {
                "Data": name,
                "Method": result.method,
                "Seed": seed,
                "Largest miss (se)": f"{misses.max():.3f}",
                "Root mean square": f"{np.sqrt((misses**2).mean()):.3f}",
                "Its own estimate": f"{result.monte_carlo_error:.3f}",
                "ok": result.ok,
                "CPU s": seconds,
            }


def penalised(arguments: argparse.Namespace) -> Iterator[dict]:
    train, test = (arguments.data / f"jester_{part}.csv" for part in ("train", "test"))
    result, seconds = timed(train, test=test, l1="cv")
    log_q = result.test_log_likelihood + result.log_z.value
    yield {
        "Data": "jester",
        "λ": f"{result.l1:.4f}",
        "Edges": np.count_nonzero(result.theta.pairs),
        "Test, forward": f"{log_q - result.log_z.forward:.3f}",
        "Test, reverse": f"{log_q - result.log_z.reverse:.3f}",
        "ok": result.ok,
        "CPU s": seconds,
    }


if __name__ == "__main__":
    main(__doc__, {"exact": exact, "simulated": simulated, "penalised": penalised})

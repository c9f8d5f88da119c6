"""Whether default runs report false findings: under clusters, in groups, or as assumptions fail.

Usage: python -m benchmarks.defaults [--only PART ...]
"""

import argparse
import itertools
from collections.abc import Iterator
from functools import cache

import numpy as np
import pandas as pd
from scipy.special import softmax

import bayes_egm as egm
from bayes_egm import analysis
from bayes_egm.fitted import excludes_zero
from benchmarks import measures
from benchmarks.assumptions import innocent, relaxed, sampled, stopped
from benchmarks.designs import compared

_NUM_FITS, _NUM_RUNS, _NUM_COMPARISONS = 200, 40, 20
_NAMES = list("abcde")
_STATES = np.array(list(itertools.product([0, 1], repeat=len(_NAMES))))
_SPINS = 2 * _STATES - 1
_PRODUCTS = np.array([a * b for a, b in itertools.combinations(_SPINS.T, 2)]).T
#: Rows in each cluster, clusters in each stratum, and the sd of the clusters' edges.
_DESIGNS = {
    "8 clusters in 4 strata": ([60] * 8, 2, 0.4),
    "The same, nearly alike": ([60] * 8, 2, 0.1),
    "The same, of 20 to 120 rows": ([20, 120, 40, 60, 100, 30, 80, 50], 2, 0.4),
    "4 clusters": ([120] * 4, 4, 0.4),
    "20 clusters, one with 40% of the rows": ([380] + [30] * 19, 20, 0.4),
    "2 clusters": ([240] * 2, 2, 0.4),
}


def _masses(count: int, spread: float, common: float, rng: np.random.Generator) -> np.ndarray:
    """(clusters, states). By symmetry the population has no edge, unless they vary in common."""
    edges = rng.normal(0, spread, (count, _PRODUCTS.shape[1])) + rng.normal(0, common, (count, 1))
    nodes = rng.normal(0, spread, (count, len(_NAMES)))
    return softmax((edges @ _PRODUCTS.T + nodes @ _SPINS.T) / 2, axis=1)


def _survey(design: str, seed: int, common: float = 0.0) -> pd.DataFrame:
    (sizes, per_stratum, spread), rng = _DESIGNS[design], np.random.default_rng(seed)
    masses = _masses(len(sizes), spread, common, rng)
    picks = [rng.choice(len(_STATES), n, p=mass) for n, mass in zip(sizes, masses, strict=True)]
    psu = np.arange(len(sizes)).repeat(sizes)
    rows = pd.DataFrame(_STATES[np.concatenate(picks)], columns=_NAMES)
    return rows.assign(psu=psu, stratum=psu // per_stratum)


def _false(design: str, method: str, seed: int) -> tuple[float, bool]:
    table = egm.read_table(_survey(design, seed), cluster="psu", strata="stratum")
    result = egm.fit("ising", table) if method == "fit" else _sample(method, table, seed)
    return excludes_zero(result.intervals).mean(), result.ok


def _sample(model: str, table: egm.Table, seed: int) -> egm.Posterior:
    return egm.sample(model, table, seed=seed, progress=False)


def _shares(found: Iterator) -> dict[str, str]:
    shares, passed = np.transpose(list(found))
    return {
        "False share": f"{shares.mean():.1%} ± {shares.std() / len(shares) ** 0.5:.1%}",
        "ok": f"{passed.sum():.0f} of {len(passed)}",
    }


def clusters(arguments: argparse.Namespace) -> Iterator[dict]:
    """Five nodes with no edge in the population. Each cluster has a network of its own."""
    for design in _DESIGNS:
        cases = [(design, "fit", seed) for seed in range(_NUM_FITS)]
        yield {"Design": design} | _shares(measures.on_every_core(_false, cases))


def _heavy(count: int, seed: int) -> tuple[float, bool]:
    rows = pd.DataFrame(np.random.default_rng(seed).random((600, 5)) < 0.4, columns=_NAMES)
    fit = egm.fit("ising", rows.assign(w=np.where(rows.index < count, 1000, 1)), weights="w")
    return excludes_zero(fit.intervals).mean(), fit.ok


def weights(arguments: argparse.Namespace) -> Iterator[dict]:
    """Of 600 independent rows, a few weigh 1,000 times as much as the others."""
    for count in (3, 30, 60, 100):
        cases = [(count, seed) for seed in range(_NUM_FITS // 2)]
        yield {"Heavy rows": count} | _shares(measures.on_every_core(_heavy, cases))


@cache
def _population_sums(spread: float, common: float) -> np.ndarray:
    mass = _masses(200_000, spread, common, np.random.default_rng(0)).mean(axis=0)
    states = pd.DataFrame(_STATES, columns=_NAMES).assign(w=mass).loc[np.arange(3200) // 100]
    return egm.fit("ising", states, weights="w").theta.edges.sum(axis=1)


def _missed(design: str, common: float, seed: int) -> tuple[float, float, bool]:
    table = egm.read_table(_survey(design, seed, common), cluster="psu", strata="stratum")
    run, truth = _sample("ising_normal", table, seed), _population_sums(_DESIGNS[design][2], common)
    sums = analysis.centrality(run).query("measure == 'expected_influence'")
    edges, each = run.edges, truth[0] / (len(_NAMES) - 1)
    return (
        ((edges.lower > each) | (edges.upper < each)).mean(),
        ((sums.lower > truth) | (sums.upper < truth)).mean(),
        run.ok,
    )


def posteriors(arguments: argparse.Namespace) -> Iterator[dict]:
    """Intervals of `ising_normal` that miss, where a cluster's edges may also rise together."""
    for design, common in (("8 clusters in 4 strata", 0.0), ("The same, nearly alike", 0.3)):
        cases = [(design, common, seed) for seed in range(_NUM_RUNS)]
        edges, sums, passed = np.transpose(list(measures.on_every_core(_missed, cases)))
        for name, shares in (("Edges", edges), ("Expected influence", sums)):
            row = {"Shared sd of a cluster's edges": common, "Of": name}
            yield row | _shares(zip(shares, passed, strict=True))


def groups(arguments: argparse.Namespace) -> Iterator[dict]:
    """Two groups on 10 binary items, in which two edges differ, or none."""
    for num_rows, change in ((500, 0.4), (1600, 0.4), (1600, 0.0)):
        cases = [(2, change, seed, num_rows) for seed in range(_NUM_COMPARISONS)]
        answers = [found[2] for found in measures.on_every_core(compared, cases)]
        verdicts = ", ".join(f"{answers.count(a)} {a}" for a in sorted(set(answers)))
        yield {"Rows in each group": num_rows, "Difference": change, "Verdicts": verdicts}


if __name__ == "__main__":
    parts = (relaxed, stopped, sampled, innocent, clusters, weights, posteriors, groups)
    measures.main(__doc__, {part.__name__: part for part in parts})

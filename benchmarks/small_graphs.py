"""Priors that select edges, against the tests' sums over every graph of three or four nodes."""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import numpyro
import pandas as pd
from scipy.special import betaln, logit, softmax

import bayes_egm as egm
from benchmarks import measures

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import truth


def _rows(arguments: argparse.Namespace, name: str, count: int) -> np.ndarray:
    return pd.read_csv(arguments.data / f"{name}.csv").to_numpy(float)[:, -count:]


def blocks(arguments: argparse.Namespace) -> Iterator[dict]:
    """The largest gaps from the sum over all 64 graphs and 15 partitions."""
    knit = {"within": (3, 1), "between": (1, 4), "components": 2.0}
    for name, settings in (("adhd", {}), ("ability_100", {}), ("adhd", knit)):
        rows = _rows(arguments, name, 4)
        expected = truth.block_model(*truth.graph_evidence(rows, 0.75), **settings)
        posterior = egm.sample("ising_blocks", rows, model_arguments=settings, progress=False)
        clusters = egm.analysis.node_clusters(posterior)
        found = {
            "inclusion": posterior.edges["inclusion"],
            "together": clusters.pairs["together"],
            "numbers": clusters.numbers["posterior"],
        }
        gaps = {key: f"{abs(values - expected[key]).max():.3f}" for key, values in found.items()}
        yield {"Data": name, "Prior": settings or "default", **gaps, "ok": posterior.ok}


def by_name(arguments: argparse.Namespace) -> Iterator[dict]:
    """One edge is certain, one shares a learnt rate, and one has its own odds and a sign."""

    def model(data: egm.Table) -> None:
        own = {("x1", "x2"): 1, ("x3", "x2"): 0.8, "others": (1, 2)}
        theta = egm.priors.spike_and_slab("theta", data, inclusion=own, positive=("x2", "x3"))
        numpyro.sample("x", egm.Ising(theta), obs=data.values)

    rows = _rows(arguments, "ability_100", 3)[:25]
    graphs, evidence = truth.graph_evidence(rows, 0.75, positive=[False, False, True])
    shared = evidence + 50 * graphs[:, 0] + betaln(1 + graphs[:, 1], 3 - graphs[:, 1])
    expected, at_even_odds = (softmax(shared + np.log(x) * graphs[:, 2]) @ graphs for x in (4, 1))
    edges = egm.sample(model, rows, progress=False).edges
    yield {
        "Largest gap in inclusion": f"{abs(edges['inclusion'] - expected).max():.3f}",
        "The signed edge's log₁₀ Bayes factor": f"{edges['log10_bayes_factor'][2]:.3f}",
        "By the sum": f"{logit(at_even_odds[2]) / np.log(10):.3f}",
    }


def same_network(arguments: argparse.Namespace) -> Iterator[dict]:
    """Halves of three symptoms, as they are and with one of the second half's shuffled."""
    rows = _rows(arguments, "adhd", 3)[:354]
    shuffled = rows[1::2].copy()
    np.random.default_rng(0).shuffle(shuffled[:, 0])
    first = egm.sample("ising", rows[::2], progress=False)
    for name, second in (("As it is", rows[1::2]), ("One column shuffled", shuffled)):
        found = egm.same_network(first, egm.sample("ising", second, progress=False), progress=False)
        yield {
            "Second half": name,
            "log₁₀ Bayes factor for the same network": f"{found.log10_bayes_factor:.2f}",
            "By the sum": f"{truth.same_network(rows[::2], second):.2f}",
            "ok": found.posterior.ok,
        }


if __name__ == "__main__":
    measures.main(__doc__, {part.__name__: part for part in (blocks, by_name, same_network)})

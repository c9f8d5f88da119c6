"""Simulation-based calibration of the default path with enumeration turned off."""

import argparse
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import numpyro

import bayes_egm as egm
from benchmarks import measures

_SHAPE, _NODE_SCALE, _NUM_ROWS = 10.0, 0.5, 400
_LIKELIHOODS = {"auto": {}, "pseudo": {"num_warmup": 150, "num_draws": 250}}
_COUNTS = egm.families.truncated_poisson(egm.Table(np.eye(2), ("a", "b")), max_count=3)


def _model(family: egm.Family, scale: float) -> Callable:
    """The Bayesian lasso, with λ² ~ Gamma(10, 10 scale²)."""

    def model(data: egm.Table) -> None:
        prior = {"shape": _SHAPE, "rate": _SHAPE * scale**2, "node_scale": _NODE_SCALE}
        theta = egm.priors.bayesian_lasso("theta", data, family, **prior)
        numpyro.sample("x", egm.MarkovField(family, theta), obs=data.values)

    return model


def _replication(family: egm.Family, num_nodes: int, scale: float, seed: int) -> list[tuple]:
    """For each likelihood: the ranks of the true edges, the verdict, the error and the width."""
    rng = np.random.default_rng([num_nodes, seed])
    while True:
        penalty = rng.gamma(_SHAPE, 1 / (_SHAPE * scale**2)) ** 0.5
        pairs = rng.laplace(0, 1 / penalty, num_nodes * (num_nodes - 1) // 2)
        theta = egm.Theta(rng.normal(0, _NODE_SCALE, num_nodes), pairs)
        rows = measures.draw_rows(family, theta, _NUM_ROWS, seed)
        if np.ptp(rows, axis=0).all():
            break  # choosing by the data alone leaves the ranks uniform
    run = partial(egm.sample, _model(family, scale), rows, seed=seed)
    exact = run(likelihood="exact", seed=1000 + seed) if num_nodes <= 10 else None
    found = []
    for name, options in _LIKELIHOODS.items():
        posterior = run(likelihood=name, enumeration=False, **options)
        ranks = (posterior.tree["posterior"]["theta_edges"].values < pairs).mean(axis=(0, 1))
        gaps = measures.error_and_width(posterior.edges, exact.edges) if exact else (np.nan,) * 2
        found.append((ranks, posterior.ok, *gaps))
    return found


def study(
    family: egm.Family, num_nodes: int, scale: float, num_runs: int, arguments: argparse.Namespace
) -> Iterator[dict]:
    cases = [(family, num_nodes, scale, seed) for seed in range(num_runs)]
    found = zip(*measures.on_every_core(_replication, cases), strict=True)
    for name, runs in zip(_LIKELIHOODS, found, strict=True):
        ranks, ok, errors, widths = map(np.array, zip(*runs, strict=True))
        covered = (np.abs(ranks - 0.5) < 0.45).mean(axis=1)
        uniform = (np.arange(ranks.size) + 0.5) / ranks.size
        compared = num_nodes <= 10
        yield {
            "Case": f"{family.name}, p = {num_nodes}, {num_runs} runs",
            "Likelihood": name,
            "90% coverage": f"{covered.mean():.1%} ± {covered.std(ddof=1) / num_runs**0.5:.1%}",
            "Ranks' distance from uniform": f"{np.abs(np.sort(ranks.ravel()) - uniform).max():.3f}",
            "ok": f"{ok.mean():.0%}",
            "Error: median, worst": f"{np.median(errors):.3f}, {errors.max():.3f}" * compared,
            "Width: range": f"{widths.min():.2f} to {widths.max():.2f}" * compared,
            "ok with error > 0.3": str((ok & (errors > 0.3)).sum()) * compared,
        }


def two_modes(arguments: argparse.Namespace) -> Iterator[dict]:
    """Ten nodes, all joined equally, so that most rows are nearly all zeros or all ones."""

    def row(coupling: float) -> dict:
        theta = egm.Theta(np.full(10, -9 * coupling), np.full(45, coupling))
        rows = measures.draw_rows(egm.families.ISING, theta, 400, 0)
        exact = egm.sample("ising", rows, likelihood="exact", seed=1)
        posterior = egm.sample("ising", rows, enumeration=False)
        agree = posterior.diagnostics["audit"]["gibbs_chains_agree"]
        return {"θ_jk": coupling, **measures.against(posterior, exact.edges), "Gibbs mixes": agree}

    return measures.on_every_core(row, [(0.3,), (0.4,), (0.5,), (0.6,)])


if __name__ == "__main__":
    studies = {
        "ising30": partial(study, egm.families.ISING, 30, 0.1, 10),
        "counts10": partial(study, _COUNTS, 10, 0.04, 20),
    }
    measures.main(__doc__, studies | {"modes": two_modes})

"""How near each likelihood's posterior is to the true one."""

import argparse
from collections.abc import Iterator

import numpy as np
import pandas as pd

import bayes_egm as egm
from benchmarks import measures

_REAL = ("ability_complete", "ability_100", "housevotes84_complete", "spikes15")
_FURTHER = {"housevotes84_complete": ("anchored",), "ability_complete": ("diagonal", "pseudo")}


def real_data(arguments: argparse.Namespace) -> Iterator[dict]:
    def reference(name: str) -> pd.DataFrame:
        if arguments.reference:
            return pd.read_csv(arguments.reference / f"{name}.csv")
        data = arguments.data / f"{name}.csv"
        return egm.sample("ising", data, likelihood="exact", num_draws=5000, seed=1).edges

    def row(name: str, likelihood: str, truth: pd.DataFrame) -> dict:
        posterior = egm.sample("ising", arguments.data / f"{name}.csv", likelihood=likelihood)
        return {"Data": name, "Likelihood": likelihood, **measures.against(posterior, truth)}

    cases = [
        (name, likelihood, truth)
        for name, truth in zip(_REAL, map(reference, _REAL), strict=True)
        for likelihood in ("auto", "exact", "expansion", "persistent", *_FURTHER.get(name, ()))
    ]
    return measures.on_every_core(row, cases)


def authors_settings(arguments: argparse.Namespace) -> Iterator[dict]:
    """Node terms and edges of −0.8, n = 100, and at p = 10 an edge probability of 0.05."""
    for model, family in (("ising", egm.families.ISING), ("poisson", _poisson())):
        for num_nodes, density in ((3, 1.0), (10, 0.05)):
            rng = np.random.default_rng(num_nodes)
            pairs = -0.8 * (rng.random(num_nodes * (num_nodes - 1) // 2) < density)
            rows = measures.draw_rows(family, egm.Theta(np.full(num_nodes, -0.8), pairs), 100, 0)
            truth = "auto" if (model, num_nodes) == ("poisson", 10) else "exact"
            reference = egm.sample(model, rows, likelihood=truth, seed=1).edges
            further = ("auto",) * ((model, num_nodes) == ("poisson", 3))
            for likelihood in ("diagonal", "pseudo-marginal", *further):
                sampler = "hmc" if likelihood == "diagonal" else "auto"  # the authors' own
                posterior = egm.sample(model, rows, likelihood=likelihood, sampler=sampler)
                case = {"Model": model, "p": num_nodes, "Likelihood": likelihood, "Against": truth}
                yield case | measures.against(posterior, reference)


def _poisson() -> egm.Family:
    return egm.families.poisson(egm.Table(np.array([[0.0, 3], [3, 0]]), ("a", "b")))


def gaps(arguments: argparse.Namespace) -> Iterator[dict]:
    """Eight columns of ability_complete, with a fifth of the cells blanked at random."""
    frame = pd.read_csv(arguments.data / "ability_complete.csv").iloc[:, ::2]
    frame = frame.mask(np.random.default_rng(0).random(frame.shape) < 0.2)
    reference = egm.sample("ising", frame, likelihood="exact", seed=1).edges

    def row(likelihood: str, enumeration: bool) -> dict:
        posterior = egm.sample("ising", frame, likelihood=likelihood, enumeration=enumeration)
        case = {"Likelihood": likelihood, "Enumeration": enumeration}
        return case | measures.against(posterior, reference)

    return measures.on_every_core(row, [("persistent", False), ("auto", False), ("auto", True)])


def other_families(arguments: argparse.Namespace) -> Iterator[dict]:
    """Rows simulated from the posterior, against the data's means and correlations."""
    for model, name in (
        ("truncated_poisson", "brca10_log"),
        ("poisson", "brca10_log"),
        ("ordinal", "wenchuan"),
    ):
        data = pd.read_csv(arguments.data / f"{name}.csv")
        posterior = egm.sample(model, data, assume="poisson")
        simulated = egm.simulate(posterior, 40_000).astype(float)
        worst = ((simulated.mean() - data.mean()) / data.sem()).abs().max()
        misses = (simulated.corr() - data.corr()).to_numpy()[np.triu_indices(data.shape[1], 1)]
        scaled = (simulated.cov() - data.cov()) / np.outer(data.std(), data.std())
        scaled = scaled.to_numpy()[np.triu_indices(data.shape[1], 1)]
        yield {
            "Model": model,
            "Data": name,
            "Used": posterior.diagnostics["likelihood"],
            "Audit's error": posterior.diagnostics["audit"]["error"],
            "ok": posterior.ok,
            "Worst mean, in se": f"{worst:.2f}",
            "Correlations, rms": f"{np.sqrt((misses**2).mean()):.3f}",
            "Covariances over the data's sds, rms": f"{np.sqrt((scaled**2).mean()):.3f}",
        }


if __name__ == "__main__":
    measures.reuse_compilation()
    parts = {"real": real_data, "authors": authors_settings, "gaps": gaps}
    measures.main(__doc__, parts | {"families": other_families})

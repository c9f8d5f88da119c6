"""Every prior of the manual on real data, and the block model against known clusters."""

import argparse
import re
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import numpyro

import bayes_egm as egm
from benchmarks import measures

_ROOT = Path(__file__).parents[1]
_LABELS = {"adhd": "group", "housevotes84": "Class"}
_VOTES = ["V1", "V2", "V3", "V4", "V5", "V6", "V8", "V10"]


def _read(folder: Path, name: str, columns: int | None = None) -> egm.Table:
    table = egm.read_table(folder / f"{name}.csv", exclude=_LABELS.get(name))
    return table.select_columns(list(table.names[:columns]))


def _row(prior: str, data: str, model: Any, table: egm.Table, **options: Any) -> dict:
    start = time.process_time()
    found = egm.sample(model, table, progress=False, **options).diagnostics
    return {
        "Prior": prior,
        "Data": f"{data}, {table.num_nodes} columns",
        "ok": " ".join([str(found["ok"]), *found["problems"]]),
        "Likelihood": found["likelihood"],
        "Draws": found["chains"] * found["draws"],
        "Least ESS": f"{min(found['least_ess_bulk'], found['least_ess_tail']):.0f}",
        "Divergences": found["divergences"],
        "CPU s": f"{time.process_time() - start:.0f}",
    }


def horseshoe(arguments: argparse.Namespace) -> Iterator[dict]:
    for name, columns in (
        ("adhd", 7),
        ("adhd", None),
        ("ability_complete", None),
        ("movielens50", None),
    ):
        yield _row("`horseshoe`", name, "ising_horseshoe", _read(arguments.data, name, columns))


def _with_defaults(prior: Callable) -> Callable:
    def model(data: egm.Table) -> None:
        numpyro.sample("x", egm.Ising(prior("theta", data)), obs=data.values)

    return model


def _of_page(page: str, name: str) -> Callable:
    """A model as the manual prints it."""
    text = (_ROOT / "docs" / page).read_text("utf-8")
    scope = {"egm": egm, "numpyro": numpyro, "dist": numpyro.distributions}
    exec(re.findall(rf"^def {name}\(.*\n(?:    .*\n)+", text, re.M)[0], scope)
    return scope[name]  # type: ignore[return-value]


def manual(arguments: argparse.Namespace) -> Iterator[dict]:
    """Examples that name columns get the House votes, and the rest seven symptoms."""
    symptoms = _read(arguments.data, "adhd", 7)
    votes = _read(arguments.data, "housevotes84").select_columns(_VOTES)
    for name in (
        "bayesian_lasso",
        "double_pareto",
        "laplace",
        "normal",
        "spike_and_slab",
        "block_model",
    ):
        yield _row(f"`{name}`", "adhd", _with_defaults(getattr(egm.priors, name)), symptoms)
    yield _row("A common mean", "adhd", _of_page("models.md", "common_mean"), symptoms)
    for title, name in (("Zeros and signs", "model"), ("Own probabilities", "informed")):
        yield _row(title, "housevotes84", _of_page("knowledge.md", name), votes)
    with tempfile.TemporaryDirectory() as earlier:
        halves = [symptoms.select_rows(range(at, symptoms.num_rows, 2)) for at in (0, 1)]
        egm.sample("ising", halves[0], output=earlier, progress=False)
        settings = {"earlier": earlier}
        yield _row(
            "`from_run`", "half of adhd", "ising_replication", halves[1], model_arguments=settings
        )
    grouped = egm.read_table(arguments.data / "adhd.csv", group="group", columns=symptoms.names)
    yield _row("`groups`", "adhd", "ising_groups", grouped)


def recovery(arguments: argparse.Namespace) -> Iterator[dict]:
    """24 binary nodes and 1,000 rows. Edges are ±0.4, and equally many in both kinds of graph."""
    cluster, (j, k) = np.arange(24) % 3, np.triu_indices(24, 1)
    same = cluster[j] == cluster[k]
    clustered = np.where(same, 0.6, 0.04)
    for graph, rates in (("Three clusters", clustered), ("Unclustered", clustered.mean())):
        for seed in range(3):
            rng = np.random.default_rng(seed)
            pairs = 0.4 * rng.choice([-1, 1], len(j)) * (rng.random(len(j)) < rates)
            theta = egm.Theta(-egm.Theta(np.zeros(24), pairs).edges.sum(axis=1), pairs)
            rows = measures.draw_rows(egm.families.ISING, theta, 1000, seed)
            posterior = egm.sample("ising_blocks", rows, seed=seed, progress=False)
            found = egm.analysis.node_clusters(posterior)
            labels, evidence = found.nodes["community"].to_numpy(), found.evidence.iloc[0]
            right = (labels[j] == labels[k]) == (same | (graph == "Unclustered"))
            yield {
                "Graph": f"{graph}, seed {seed}",
                "Clusters found": labels.max(),
                "Pairs placed rightly": f"{right.mean():.1%}",
                "Bayes factor for several": "≥ " * bool(evidence["is_bound"])
                + f"{10 ** evidence['log10_bayes_factor']:.3g}",
                "ok": " ".join([str(posterior.ok), *posterior.problems]),
            }


if __name__ == "__main__":
    measures.main(__doc__, {part.__name__: part for part in (manual, horseshoe, recovery)})

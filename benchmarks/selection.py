"""Edge selection: false discoveries and power, accuracy, speed, and a graph of 400 nodes."""

import argparse
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import bayes_egm as egm
from bayes_egm.results.run import discoveries
from benchmarks import measures

_NUM_PAIRS = 190


def _network(num_edges: int, seed: int) -> tuple[pd.DataFrame, np.ndarray]:
    theta = measures.sparse_ising(20, num_edges, 0.5, np.random.default_rng(seed))
    rows = measures.draw_rows(egm.families.ISING, theta, 500, seed)
    return pd.DataFrame(rows).add_prefix("x"), theta.pairs != 0


def _replication(num_edges: int, seed: int) -> tuple:
    rows, real = _network(num_edges, seed)
    posterior = egm.sample("ising_selection", rows, seed=seed)
    hits = real[posterior.selected_edges(0.05).index]
    return hits.sum(), len(hits), (posterior.edges["verdict"] == "present").sum(), posterior.ok


def recovery(arguments: argparse.Namespace) -> Iterator[dict]:
    for num_edges, num_networks in ((20, 20), (0, 6)):
        cases = [(num_edges, seed) for seed in range(num_networks)]
        found = list(measures.on_every_core(_replication, cases))
        hits, selected, present, ok = np.array(found, float).T
        yield {
            "Edges": num_edges,
            "Networks": num_networks,
            "False discovery proportion": f"{((selected - hits) / selected.clip(1)).mean():.1%}",
            "Power": f"{hits.mean() / num_edges:.3f}" if num_edges else "",
            "Pairs selected": f"{selected.mean() / _NUM_PAIRS:.2%}",
            "Pairs called present": f"{present.mean() / _NUM_PAIRS:.2%}",
            "ok": f"{ok.mean():.0%}",
        }


def shuffled(arguments: argparse.Namespace) -> Iterator[dict]:
    """Inclusion probabilities after shuffling the columns, and after only changing the seed."""
    rows = _network(20, 0)[0]

    def run(frame: pd.DataFrame, seed: int) -> pd.DataFrame:
        edges = egm.sample("ising_selection", frame, seed=seed).edges
        return edges.set_index(edges[["source", "target"]].apply(sorted, axis=1).str.join(" "))

    first = run(rows, 0)
    expected = np.sqrt(2 * (first["inclusion_mcse"] ** 2).mean())
    for change, frame in (("columns", rows.sample(frac=1, axis=1, random_state=0)), ("seed", rows)):
        gaps = run(frame, 1)["inclusion"] - first["inclusion"]
        yield {
            "Changed": change,
            "Difference: rms": f"{np.sqrt((gaps**2).mean()):.4f}",
            "Largest": f"{gaps.abs().max():.4f}",
            "Expected from the reported errors": f"{expected:.4f}",
        }


def accuracy(arguments: argparse.Namespace) -> Iterator[dict]:
    """Against a long run under the exact likelihood."""
    for model, name, columns in (
        ("ising_selection", "ability_100", None),
        ("ising_selection", "housevotes84_complete", None),
        ("ordinal_selection", "wenchuan", 6),
    ):
        rows = pd.read_csv(arguments.data / f"{name}.csv").iloc[:, :columns]
        exact = egm.sample(model, rows, likelihood="exact", num_draws=3000, seed=1).edges
        for likelihood in ("auto", "persistent"):
            posterior = egm.sample(model, rows, likelihood=likelihood, enumeration=False)
            miss = np.sqrt(((posterior.edges["inclusion"] - exact["inclusion"]) ** 2).mean())
            yield {"Data": name, "Inclusion: rms": f"{miss:.3f}"} | measures.against(
                posterior, exact
            )


def _timed(model: str, data: Path, *flags: object) -> tuple[dict, pd.DataFrame]:
    cost, edges, found = measures.run_command(model, data, *flags)
    return {
        "Model": model,
        "Data": data.stem,
        "Likelihood": found["likelihood"],
        "CPU s": f"{cost.cpu_seconds:.0f}",
        "GB": f"{cost.gigabytes:.2f}",
        "ESS": f"{edges['ess_bulk'].min():.0f}",
        "ok": " ".join([str(found["ok"]), *found["problems"]]),
    }, edges


def speed(model: str, name: str, flags: tuple, arguments: argparse.Namespace) -> Iterator[dict]:
    """Beside the same family without selection, each on one core."""
    for own in (model, f"{model}_selection"):
        yield _timed(own, arguments.data / f"{name}.csv", *flags)[0]


def hundreds(arguments: argparse.Namespace) -> Iterator[dict]:
    """400 nodes with 1.5 edges each, in 1,000 rows."""
    theta = measures.sparse_ising(400, 600, 0.5, np.random.default_rng(0))
    rows = measures.draw_rows(egm.families.ISING, theta, 1000, 0)
    with tempfile.TemporaryDirectory() as folder:
        pd.DataFrame(rows).add_prefix("x").to_csv(data := Path(folder, "sparse.csv"), index=False)
        row, edges = _timed("ising_selection", data)
    real = theta.pairs[discoveries(edges, 0.05).index] != 0
    yield row | {"Selected": len(real), "False": f"{1 - real.mean():.1%}"}


def reuters(arguments: argparse.Namespace) -> Iterator[dict]:
    """889 words in 1,028 articles, which takes over an hour."""
    yield _timed("ising_selection", arguments.data / "reuters889.csv.gz")[0]


def _likert(seed: int) -> tuple:
    """15 items of 5 levels in 800 rows, with 20 edges of 0.07 to 0.16."""
    rng, pairs = np.random.default_rng(seed), np.zeros(105)
    pairs[rng.choice(105, 20, replace=False)] = rng.uniform(0.07, 0.16, 20) * rng.choice(
        [-1, 1, 1], 20
    )
    family = egm.families.ordinal(egm.read_table(np.tile(np.arange(5), (15, 2)).T + 0.0))
    levels, pull = np.arange(1, 5), egm.Theta(np.zeros(15), pairs).edges.sum(axis=1)
    nodes = 0.4 * (4 - (levels - 2) ** 2) - 4 * pull[:, None] * levels
    rows = measures.draw_rows(family, egm.Theta(nodes, pairs), 800, seed)
    posterior, real = egm.sample("ordinal_selection", rows, seed=seed), pairs != 0
    against = posterior.edges["verdict"].isin(["absent", "negligible"])
    hits = real[posterior.selected_edges(0.05).index]
    return (
        against[~real].mean(),
        against[real].mean(),
        1 - hits.mean(),
        hits.sum() / 20,
        posterior.ok,
    )


def absence(arguments: argparse.Namespace) -> Iterator[dict]:
    found = np.array(list(measures.on_every_core(_likert, zip(range(8)))), float)
    titles = (
        "Absent pairs ruled out",
        "Edges ruled out",
        "False discovery proportion",
        "Power",
        "ok",
    )
    yield {title: f"{share:.1%}" for title, share in zip(titles, found.mean(axis=0), strict=True)}


if __name__ == "__main__":
    measures.reuse_compilation()
    spider = (
        "--covariates",
        "soil.dry,bare.sand,fallen.leaves",
        "--exclude",
        "moss,herb.layer,reflection",
    )
    parts = {
        "recovery": recovery,
        "shuffled": shuffled,
        "absence": absence,
        "accuracy": accuracy,
        "movielens": partial(speed, "ising", "movielens50", ()),
        "wenchuan": partial(speed, "ordinal", "wenchuan", ()),
        "spider": partial(speed, "counts", "spider", spider),
        "jester": partial(speed, "ising", "jester_train", ()),
        "hundreds": hundreds,
        "reuters": reuters,
    }
    measures.main(__doc__, parts)

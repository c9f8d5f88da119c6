"""False discoveries and power of ``ising_selection``, at p = 20 and n = 500."""

import argparse
from collections.abc import Iterator

import numpy as np
import pandas as pd

import bayes_egm as egm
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


if __name__ == "__main__":
    measures.reuse_compilation()
    measures.main(__doc__, {"recovery": recovery, "shuffled": shuffled})

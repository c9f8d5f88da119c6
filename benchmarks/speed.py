"""Least bulk ESS over edges per CPU second of the whole command, beside the baseline."""

import argparse
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats

from benchmarks import measures

#: The random walks would need many minutes to converge, so their rate comes from a shorter run.
_SHORT = ("--warmup", 50, "--draws", 250)


def _baseline(data: Path, num_chains: int) -> tuple[measures.Cost, float]:
    with tempfile.TemporaryDirectory() as folder:
        draws = Path(folder) / "draws.npy"
        cost = measures.run_python("-m", "benchmarks.baseline", data, draws, num_chains)
        return cost, array_stats.ess(np.load(draws), chain_axis=0, draw_axis=1).min()


def case(
    name: str, baseline_chains: int, rivals: tuple[str, ...], arguments: argparse.Namespace
) -> Iterator[dict]:
    data = arguments.data / f"{name}.csv"
    reference = arguments.reference and arguments.reference / data.name

    def row(method: str, cost: measures.Cost, ess: float, **more: object) -> dict:
        return {
            "Data": name,
            "Method": method,
            "CPU s": f"{cost.cpu_seconds:.0f}",
            "GB": f"{cost.gigabytes:.2f}",
            "ESS": f"{ess:.0f}",
            "ESS/s": f"{ess / cost.cpu_seconds:.3g}",
            "× baseline": f"{ess / cost.cpu_seconds / base_rate:.3g}" if baseline_chains else "",
            "Error, width": "",
            "ok": "",
        } | more

    if baseline_chains:
        cost, ess = _baseline(data, baseline_chains)
        base_rate = ess / cost.cpu_seconds
        yield row("baseline", cost, ess)
    for likelihood in ("auto", *rivals):
        flags = () if likelihood == "auto" else ("--likelihood", likelihood, *_SHORT)
        cost, edges, found = measures.run_command(data, *flags)
        more = {"ok": " ".join([str(found["ok"]), *(() if flags else found["problems"])])}
        if reference and reference.exists():
            error, width = measures.error_and_width(edges, pd.read_csv(reference))
            more["Error, width"] = f"{error:.3f}, {width:.3f}"
        yield row(found["likelihood"], cost, edges["ess_bulk"].min(), **more)


if __name__ == "__main__":
    cases = {
        "ability_complete": (4, ("exchange", "double-mh")),
        "movielens50": (4, ()),
        "nltcs_train": (1, ()),  # one chain takes minutes, so start-up is no part of its rate
        "jester_train": (0, ()),
        "dna_train": (0, ()),
    }
    measures.main(__doc__, {name: partial(case, name, *rest) for name, rest in cases.items()})

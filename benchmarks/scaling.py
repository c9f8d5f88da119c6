"""The Gibbs sweep's rate, and how a run's time and memory grow with n and p."""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import jax
import numpy as np
import pandas as pd

import bayes_egm as egm
from bayes_egm.engine.gibbs import sweeps
from bayes_egm.engine.randomness import random_key
from benchmarks import measures

_SHORT = ("--likelihood", "persistent", "--chains", 2, "--warmup", 50, "--draws", 50)


def _seconds(call: Callable[[], jax.Array]) -> float:
    call().block_until_ready()
    start = time.perf_counter()
    call().block_until_ready()
    return time.perf_counter() - start


def sweep_rate(arguments: argparse.Namespace) -> Iterator[dict]:
    rng = np.random.default_rng(0)
    matrix = jax.device_put(rng.random((2000, 2000), np.float32))
    product_rate = 2 * 2000**3 / _seconds(lambda: matrix @ matrix)
    for num_nodes in (16, 48, 96, 192, 480):
        space = egm.families.ISING.space(num_nodes)
        theta, codes = rng.normal(0, 0.05, space.size), rng.integers(2, size=(num_nodes, 1024))
        run = partial(jax.jit(sweeps, static_argnums=0), space, theta, codes, random_key(rng), 100)
        rate = 100 * codes.size / _seconds(run)
        yield {
            "p": num_nodes,
            "Million site updates/s": f"{rate / 1e6:.0f}",
            "Their GFLOP/s": f"{2 * num_nodes * rate / 1e9:.1f}",
            "Matrix product, GFLOP/s": f"{product_rate / 1e9:.0f}",
        }


def _run(num_rows: int, num_nodes: int, *flags: object) -> tuple[dict, pd.DataFrame, np.ndarray]:
    theta = measures.sparse_ising(num_nodes, num_nodes, 0.3, np.random.default_rng(0))
    rows = measures.draw_rows(egm.families.ISING, theta, num_rows, 0).astype(np.int8)
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder) / "data.csv"
        pd.DataFrame(rows).add_prefix("x").to_csv(data, index=False)
        cost, edges, found = measures.run_command("ising", data, *flags)
    row = {"n": f"{num_rows:,}", "p": num_nodes, "Used": found["likelihood"], "ok": found["ok"]}
    row |= {"CPU s": f"{cost.cpu_seconds:.0f}", "GB": f"{cost.gigabytes:.2f}"}
    return row, edges, theta.pairs


def more_rows(arguments: argparse.Namespace) -> Iterator[dict]:
    """Default runs on simulated data, and how often their 95% intervals hold the truth."""
    for num_rows, num_nodes in ((1_000_000, 20), (1000, 30), (10_000, 30)):
        row, edges, truth = _run(num_rows, num_nodes)
        covered = (edges["lower"] < truth) & (truth < edges["upper"])
        yield row | {"Coverage": f"{covered.mean():.1%}"}


def more_nodes(arguments: argparse.Namespace) -> Iterator[dict]:
    """Runs of one fixed, short length."""
    for num_nodes in (25, 50, 100, 200):
        row = _run(1000, num_nodes, *_SHORT)[0]
        yield {name: row[name] for name in ("n", "p", "CPU s", "GB")}


if __name__ == "__main__":
    measures.main(__doc__, {"sweep": sweep_rate, "rows": more_rows, "nodes": more_nodes})

"""What the benchmarks of the sampler share: measures, child processes and tables."""

import argparse
import json
import logging
import os
import shutil
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import bayes_egm as egm


def main(purpose: str | None, parts: dict[str, Callable[[argparse.Namespace], Iterable]]) -> None:
    """Run the chosen parts. Each yields the rows of a table, which print as they come."""
    parser = argparse.ArgumentParser(description=purpose)
    parser.add_argument("--data", type=Path, help="the folder of data sets")
    parser.add_argument("--reference", type=Path, help="a folder of reference posteriors")
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    arguments = parser.parse_args()
    _quieten()
    for name in arguments.only:
        for index, row in enumerate(parts[name](arguments)):
            if index == 0:
                print(f"\n| {' | '.join(row)} |\n|{'---|' * len(row)}")
            print(f"| {' | '.join(map(str, row.values()))} |", flush=True)


def _quieten() -> None:
    warnings.simplefilter("ignore", egm.UntrustedResultWarning)
    logging.getLogger("bayes_egm").setLevel(logging.ERROR)


def on_every_core(function: Callable[..., Any], cases: Iterable[tuple]) -> Iterator:
    """``function(*case)`` for each case in order, from one process a core. Not for timed runs."""

    def work(case: tuple) -> Any:
        _quieten()
        reuse_compilation()
        return function(*case)

    return Parallel(n_jobs=-1, batch_size=1, return_as="generator")(map(delayed(work), cases))


def reuse_compilation() -> None:
    """Let runs on data of one shape share compiled code, where accuracy is measured, not time."""
    folder = Path(tempfile.gettempdir()) / f"bayes-egm-benchmarks-{os.getuid()}"
    jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def error_and_width(edges: pd.DataFrame, reference: pd.DataFrame) -> tuple[float, float]:
    """Root mean square shift of the means, and median ratio of the sds, in reference sds."""
    shifts = (edges["mean"] - reference["mean"]) / reference["sd"]
    return float(np.sqrt((shifts**2).mean())), float((edges["sd"] / reference["sd"]).median())


def against(posterior: egm.Posterior, reference: pd.DataFrame) -> dict[str, Any]:
    error, width = error_and_width(posterior.edges, reference)
    audit = posterior.diagnostics["audit"]
    return {
        "Used": posterior.diagnostics["likelihood"],
        "Error": f"{error:.3f}",
        "Width": f"{width:.3f}",
        "Audit's error": audit["error"] if audit else "",
        "ok": " ".join([str(posterior.ok), *(p[:60] + "…" for p in posterior.problems[:1])]),
    }


def draw_rows(family: egm.Family, theta: Any, num_rows: int, seed: int) -> np.ndarray:
    return np.array(egm.MarkovField(family, theta).sample(jax.random.key(seed), (num_rows,)), float)


def sparse_ising(num_nodes: int, num_edges: int, weight: float, rng: np.random.Generator) -> Any:
    """Edges of either sign at random, with node terms that make every column's mean one half."""
    pairs = np.zeros(num_nodes * (num_nodes - 1) // 2)
    signs = rng.choice([-1, 1], num_edges)
    pairs[rng.choice(len(pairs), num_edges, replace=False)] = weight * signs
    return egm.Theta(-egm.Theta(np.zeros(num_nodes), pairs).edges.sum(axis=1), pairs)


class Cost(NamedTuple):
    cpu_seconds: float
    gigabytes: float


def run_python(*arguments: Any, cache: Path | None = None, status: int = 0) -> Cost:
    """The cost of a whole process, on one core if it can be. ``cache`` defaults to empty."""
    environment = {name: x for name, x in os.environ.items() if not name.startswith("JAX_")}
    pinned = ["taskset", "-c", str(max(os.sched_getaffinity(0)))] if shutil.which("taskset") else []
    command = [*pinned, sys.executable, *map(str, arguments)]
    with tempfile.TemporaryDirectory() as empty:
        environment["XDG_CACHE_HOME"] = str(cache or empty)
        errors = subprocess.DEVNULL if status else None
        child = subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=errors)
        _, ended, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(ended)
    if child.returncode != status:
        raise subprocess.CalledProcessError(child.returncode, command)
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e6)


def run_command(
    model: str, data: Path, *flags: Any, cache: Path | None = None
) -> tuple[Cost, pd.DataFrame, dict[str, Any]]:
    """``bayes-egm sample MODEL DATA``: its cost, edges and diagnostics."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        command = "-m", "bayes_egm", "sample", model, data, "-o", folder, *flags
        cost = run_python(*command, cache=cache)
        diagnostics = json.loads((folder / "diagnostics.json").read_text(encoding="utf-8"))
        return cost, pd.read_csv(folder / "edges.csv"), diagnostics

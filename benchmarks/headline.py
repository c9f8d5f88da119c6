"""The README's figures, in under 15 minutes. Timed processes are held to one core."""

import argparse
import json
import platform
import re
import tempfile
from collections.abc import Iterator
from functools import partial
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats

import bayes_egm as egm
from benchmarks import calibration, measures


def machine(arguments: argparse.Namespace) -> Iterator[dict]:
    listing = Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.*)", listing.read_text() if listing.exists() else "")
    row = {"CPU": found[1] if found else platform.processor(), "Python": platform.python_version()}
    yield row | {name: version(name) for name in ("jax", "numpyro")}


def _baseline(data: Path, folder: Path) -> tuple[measures.Cost, pd.DataFrame]:
    cost = measures.run_python("-m", "benchmarks.baseline", data, folder / "draws.npy", 4)
    draws = np.load(folder / "draws.npy")
    columns = {"mean": draws.mean(axis=(0, 1)), "sd": draws.std(axis=(0, 1))}
    return cost, pd.DataFrame(columns | {"ess_bulk": array_stats.ess(draws, 0, 1)})


def _round(data: Path, warm: bool) -> dict[str, tuple]:
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        runs = {"Baseline": (*_baseline(data, folder), {"ok": ""})}
        runs["Empty cache"] = measures.run_command("ising", data)
        if warm:
            other = pd.read_csv(data).sample(frac=1, replace=True, random_state=0)
            other.to_csv(folder / "other.csv", index=False)
            measures.run_command("ising", folder / "other.csv", cache=folder)
            runs["Warm cache"] = measures.run_command("ising", data, cache=folder)
    return runs


def speed(name: str, warm: bool, count: int, arguments: argparse.Namespace) -> Iterator[dict]:
    """Least bulk ESS over edges per CPU second, at the median time of ``count`` rounds."""
    data = arguments.data / f"{name}.csv"
    rounds = [_round(data, warm) for _ in range(count)]
    runs = {
        run: sorted((one[run] for one in rounds), key=lambda found: found[0])[count // 2]
        for run in rounds[0]
    }
    truth = runs["Empty cache"][1]
    truth = pd.read_csv(arguments.reference / data.name) if arguments.reference else truth
    rates = {run: found[1]["ess_bulk"].min() / found[0].cpu_seconds for run, found in runs.items()}
    for run, (cost, edges, diagnostics) in runs.items():
        yield {
            "Data": name,
            "Run": run,
            "CPU s": f"{cost.cpu_seconds:.1f}",
            "GB": f"{cost.gigabytes:.2f}",
            "ESS": f"{edges['ess_bulk'].min():.0f}",
            "ESS/s": f"{rates[run]:.3g}",
            "× baseline": f"{rates[run] / rates['Baseline']:.2f}",
            "Error, width": "{:.3f}, {:.2f}".format(*measures.error_and_width(edges, truth)),
            "ok": diagnostics["ok"],
        }


def refits(arguments: argparse.Namespace) -> Iterator[dict]:
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "seconds.json"
        data = arguments.data / "ability_complete.csv"
        measures.run_python("-m", "benchmarks.refits", data, output)
        first, *later = json.loads(output.read_text())
    yield {
        "First call, CPU s": f"{first:.1f}",
        "Each further call": f"{np.mean(later):.2f}",
        "Ratio": f"{np.mean(later) / first:.2f}",
    }


def start_up(arguments: argparse.Namespace) -> Iterator[dict]:
    def seconds(*command: str, status: int = 0) -> float:
        return min(measures.run_python(*command, status=status).cpu_seconds for _ in range(3))

    imports, run = seconds("-c", "import jax, numpyro"), partial(seconds, "-m", "bayes_egm")
    for what, taken in {
        "--help": run("--help"),
        "A bad flag": run("sample", "ising", "absent.csv", "-o", "run", "--colour", status=2),
        "A missing file": run("sample", "ising", "absent.csv", "-o", "run", status=2),
    }.items():
        yield {
            "Command": what,
            "CPU s": f"{taken:.2f}",
            "Over the imports": f"{taken / imports:.2f}",
        }


if __name__ == "__main__":
    parts = {
        "machine": machine,
        "ability": partial(speed, "ability_complete", True, 3),
        "movielens": partial(speed, "movielens50", False, 1),
        "refits": refits,
        "start-up": start_up,
        "coverage": partial(calibration.study, egm.families.ISING, 10, 0.25, 40),
    }
    measures.main(__doc__, parts)

"""Diaries and plans, against a reference, known truths and real refits.

Usage: python -m benchmarks.questions --data FOLDER --reference FOLDER [--only PART ...]
"""

import argparse
import time
from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import expit

import bayes_egm as egm
from bayes_egm import analysis
from benchmarks import measures

_NUM_PEOPLE, _NUM_PROMPTS, _NUM_ITEMS, _NUM_FITS, _NUM_RUNS = 50, 40, 6, 10, 2
_NUM_REFITS = 4


def diary(arguments: argparse.Namespace) -> Iterator[dict]:
    path, items = arguments.data / "mood_diary.csv", "relaxed,satisfi,cheerf,strong"
    table = egm.read_table(path, columns=items, threshold=5, day="date", time="beep")
    fit = egm.fit("ising", table, missing="drop", assume="all")
    known = pd.read_csv(arguments.reference / "mood_lagged.csv")
    lagged = known.kind == "effect"
    known = known.assign(
        source=known.by.where(lagged, known.source), target=known.source.where(lagged, known.target)
    )
    found = pd.concat([fit.edges.assign(kind="edge"), fit.temporal.assign(kind="effect")])
    both = known.merge(found, on=["kind", "source", "target"], suffixes=("", "_found"))
    flags = "--day", "date", "--time", "beep"
    cost, _, diagnostics = measures.run_command("ordinal", path, *flags)
    yield {
        "Pairs": fit.num_rows,
        "Terms": f"{len(both)} of {len(known)}",
        "Estimates, se": f"{(abs(both.estimate_found - both.estimate) / both.se).max():.0e}",
        "Errors": f"{abs(both.se_found / both.se - 1).max():.0e}",
        "Log-likelihood": f"{fit.log_likelihood:.6f}",
        "12 items": diagnostics["likelihood"],
        "CPU s": f"{cost.cpu_seconds:.0f}",
        "ok": diagnostics["ok"],
    }


def _people(seed: int) -> pd.DataFrame:
    """No edge of any kind. Levels have an sd of 1.2 in log odds, and correlate by 0.5."""
    rng = np.random.default_rng(seed)
    levels = 0.85 * (rng.normal(size=(_NUM_PEOPLE, 1)) + rng.normal(size=(_NUM_PEOPLE, _NUM_ITEMS)))
    chances = expit(levels.repeat(_NUM_PROMPTS, axis=0))
    frame = pd.DataFrame(1 * (rng.random(chances.shape) < chances)).rename(columns="v{}".format)
    return frame.assign(person=frame.index // _NUM_PROMPTS)


def _false_edges(seed: int, option: str, is_fit: bool) -> tuple[float, float, float, bool]:
    table = egm.read_table(
        _people(seed), **{option: "person"}, assume=None if option == "subject" else "all"
    )
    result = egm.fit("ising", table) if is_fit else egm.sample("ising", table, progress=False)
    temporal, edges = (
        abs(x.estimate) > 1.96 * x.se if is_fit else (x.lower > 0) | (x.upper < 0)
        for x in (result.temporal, result.edges)
    )
    own = result.temporal.source == result.temporal.target
    return temporal[own].mean(), temporal[~own].mean(), edges.mean(), result.ok


def people(arguments: argparse.Namespace) -> Iterator[dict]:
    for name, option, is_fit, count in (
        ("`fit`, people ignored", "day", True, 2),
        ("`fit --subject`", "subject", True, _NUM_FITS),
        ("`sample --subject`", "subject", False, _NUM_RUNS),
    ):
        cases = [(seed, option, is_fit) for seed in range(count)]
        shares = np.mean(list(measures.on_every_core(_false_edges, cases)), axis=0)
        titles = "On itself", "Between nodes", "Same time", "ok"
        yield {"Analysis": name, "Data sets": count} | {
            title: f"{share:.1%}" for title, share in zip(titles, shares, strict=True)
        }


def planning(arguments: argparse.Namespace) -> Iterator[dict]:
    theta = measures.sparse_ising(20, 30, 0.3, np.random.default_rng(0))
    start = time.process_time()
    planned = analysis.plan(theta, width=0.1).table.set_index("rows")
    seconds = time.process_time() - start
    for size in (250, 2000):
        refits = []
        for seed in range(_NUM_REFITS):
            rows = egm.simulate(theta, size, seed=seed)
            edges, fit = egm.sample("ising", rows, progress=False).edges, egm.fit("ising", rows)
            found = np.where(theta.pairs > 0, edges.lower > 0, edges.upper < 0)[theta.pairs != 0]
            refits.append(
                [(edges.upper - edges.lower).mean(), 3.92 * fit.edges.se.mean(), found.mean()]
            )
        columns = planned.loc[size, ["width", "width_without_prior", "found"]].items()
        yield {"Rows": size, "Plan, CPU s": f"{seconds:.0f}"} | {
            name: f"{value:.3f} against {real:.3f}"
            for (name, value), real in zip(columns, np.mean(refits, axis=0), strict=True)
        }


if __name__ == "__main__":
    measures.main(__doc__, {part.__name__: part for part in (diary, people, planning)})

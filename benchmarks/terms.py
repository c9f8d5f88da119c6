"""Traits, people and random effects, against known truths and on real data.

Usage: python -m benchmarks.terms --data FOLDER [--only PART ...]
"""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import bayes_egm as egm
from bayes_egm import analysis
from benchmarks import made_up, measures

_PLANTED = {(0, 1): 0.5, (3, 7): -0.5, (5, 9): 0.5}
_DIARY = {"subject": "person", "time": "t"}


def _items(count: int, seed: int) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """Ten items with ``count`` normal traits and three edges: the rows, the loadings, and θ."""
    rng, edges = np.random.default_rng(seed), np.zeros((10, 10))
    edges[tuple(zip(*_PLANTED, strict=True))] = list(_PLANTED.values())
    edges += edges.T
    owners = np.arange(10) % max(count, 1) == np.arange(count)[:, None]
    loadings = rng.uniform(0.8, 1.6, 10) * owners
    nodes = rng.normal(0, 0.5, 10) - edges.sum(axis=1) + rng.normal(size=(1000, count)) @ loadings
    return (
        made_up.frame(made_up.network(nodes, edges, rng)),
        loadings,
        edges[np.triu_indices(10, 1)],
    )


def _one_trait(seed: int) -> tuple:
    rows, loadings, edges = _items(1, seed)
    run = egm.sample("ising_selection", rows, traits=1, seed=seed)
    draws, real = (
        run.tree["posterior"]["theta_loadings"].values,
        edges[run.selected_edges().index] != 0,
    )
    low, high = np.quantile(draws, [0.05, 0.95], axis=(0, 1))
    return run.ok, real.sum(), (~real).sum(), ((low < loadings) & (loadings < high)).mean()


def traits(arguments: argparse.Namespace) -> Iterator[dict]:
    found = np.array(list(measures.on_every_core(_one_trait, zip(range(16)))))
    ok, hits, false, covered = found.mean(axis=0)
    yield {
        "Tables": len(found),
        "ok": f"{ok:.0%}",
        "Found, of 3": f"{hits:.2f}",
        "False edges": f"{false:.2f}",
        "90% intervals of loadings cover": f"{covered:.1%}",
    }


def _ranked(count: int, seed: int) -> dict:
    rows = _items(count, seed)[0]
    runs = {
        str(k): egm.sample("ising_selection", rows, traits=k, seed=seed, num_draws=1000)
        for k in range(3)
    }
    table = analysis.compare(runs).set_index("run")
    cells = {
        f"{k} traits": f"{table.difference[k]:.1f}" + " (not ok)" * (not x.ok)
        for k, x in runs.items()
    }
    return {"True traits": count, "Best": table.index[0]} | cells


def ranking(arguments: argparse.Namespace) -> Iterator[dict]:
    return measures.on_every_core(
        _ranked, [(count, seed) for count in range(3) for seed in (100, 101)]
    )


def _cost(model: str, data: Path, *flags: object) -> dict:
    cost, _, found = measures.run_command(model, data, *flags)
    return {
        "Run": " ".join([model, data.stem, *(str(flag)[:20] for flag in flags)]),
        "Used": found["likelihood"],
        "CPU s": f"{cost.cpu_seconds:.0f}",
        "GB": f"{cost.gigabytes:.1f}",
        "ok": " ".join([str(found["ok"]), *found["problems"]]),
    }


def real_traits(arguments: argparse.Namespace) -> Iterator[dict]:
    for model, name in (("ising", "ability_complete"), ("ordinal", "wenchuan")):
        for count in (0, 1):
            yield _cost(model, arguments.data / f"{name}.csv", "--traits", count)


def students(arguments: argparse.Namespace) -> Iterator[dict]:
    flags = ["--subject", "ID", "--day", "Day", "--time", "beepvar", "--repeats", "first"]
    yield _cost("ordinal", arguments.data / "student_diaries.csv", "--columns", "Q1:Q8", *flags)


def gut(arguments: argparse.Namespace) -> Iterator[dict]:
    taxa = ",".join(
        pd.read_csv(path := arguments.data / "amgut.csv").gt(0).sum().nlargest(30).index
    )
    yield _cost("counts", path, "--columns", taxa, "--exposure", "total", "--traits", 2)


def _diary(rows: pd.DataFrame, seed: int) -> egm.Posterior:
    """The first table of a study shows the default's verdict. A short run will do for the rest."""
    short = {"num_chains": 2, "num_draws": 300} if seed else {}
    return egm.sample("mixed", rows, seed=seed, **short, **_DIARY)


def _cross_lags(result: egm.Posterior | egm.Fit) -> pd.DataFrame:
    return result.temporal.query("source != target")


def _people(seed: int) -> tuple:
    """Twice θ has the sd 0.15, as B has. The errors are on that scale."""
    rows, thetas, slopes = made_up.diaries(np.random.default_rng(seed), 40, 50, spread=0.15)
    run = _diary(rows, seed)
    truth = np.hstack([thetas[:, *np.triu_indices(4, 1)], slopes.reshape(40, -1)])
    averages, scales = pd.concat([run.edges, run.temporal]), np.repeat([2, 1], [6, 16])
    centre = np.append(np.zeros(6), 0.3 * np.eye(4))
    shared = egm.fit("mixed", rows, assume="all", **_DIARY)
    apart = [
        egm.fit("mixed", x.drop(columns="person"), time="t", assume="all")
        for _, x in rows.groupby("person")
    ]
    own = run.subject_edges.assign(person=lambda x: x.subject.astype(int)).sort_values(
        "person", kind="stable"
    )
    estimates = [
        own["mean"].to_numpy().reshape(40, -1),
        *(
            np.array([[*x.edges.estimate, *x.temporal.estimate] for x in fits])
            for fits in ([shared], apart)
        ),
    ]
    errors = [(((x - truth) * scales) ** 2).mean() for x in estimates]
    return run.ok, ((averages.lower < centre) & (centre < averages.upper)).mean(), *errors


def people(arguments: argparse.Namespace) -> Iterator[dict]:
    found = np.array(list(measures.on_every_core(_people, zip(range(7)))))
    ok, (covered, *errors) = bool(found[0, 0]), found[:, 1:].mean(axis=0)
    names = "Squared error: own edges", "One shared network", "Separate fits"
    row = {"Tables": len(found), "ok": ok, "Averages covered": f"{covered:.1%}"}
    yield row | {name: f"{error:.4f}" for name, error in zip(names, errors, strict=True)}


def _alike(seed: int) -> dict:
    rows = made_up.diaries(np.random.default_rng(seed), 40, 50)[0]
    runs = [
        egm.sample("mixed", rows, assume=assume, num_draws=400, **_DIARY)
        for assume in (None, "same-edges")
    ]
    widths = {n: getattr(runs[0], n).sd / getattr(runs[1], n).sd for n in ("edges", "temporal")}
    return {f"Width of {n}": f"{x.mean():.3f}" for n, x in widths.items()}


def alike(arguments: argparse.Namespace) -> Iterator[dict]:
    return measures.on_every_core(_alike, zip(range(1)))


def _panel(seed: int) -> tuple:
    rows = made_up.diaries(np.random.default_rng(seed), 150, 4)[0]
    result = _diary(rows, seed)
    own = result.temporal.query("source == target").iloc[:, 2].mean()
    return (
        result.ok,
        own,
        pd.concat([result.edges, _cross_lags(result)]).eval("lower * upper > 0").mean(),
    )


def panels(arguments: argparse.Namespace) -> Iterator[dict]:
    """150 people in four waves, whose items carry over by 0.3."""
    ok, own, false = np.transpose(list(measures.on_every_core(_panel, zip(range(8)))))
    yield {
        "ok": bool(ok[0]),
        "Carry-over": f"{own.mean():.3f} ± {own.std(ddof=1) / len(own) ** 0.5:.3f}",
        "False share": f"{false.mean():.1%}",
    }


def levels(arguments: argparse.Namespace) -> Iterator[dict]:
    """Five binary nodes, with four rows in each plot, crossed with ten years."""
    for count in (500, 2000):
        rng, plot = np.random.default_rng(0), np.arange(4 * count) // 4
        year = rng.integers(10, size=len(plot))
        odds = rng.normal(size=(count, 5))[plot] + rng.normal(0, 0.5, (10, 5))[year]
        rows = made_up.frame(1 * (rng.random(odds.shape) < expit(odds)), plot=plot, year=year)
        with tempfile.TemporaryDirectory() as folder:
            rows.to_csv(path := Path(folder, f"{count}_plots.csv"), index=False)
            yield _cost("ising", path, "--random-effects", "plot,year")


if __name__ == "__main__":
    parts = traits, ranking, real_traits, people, alike, panels, students, gut, levels
    measures.main(__doc__, {part.__name__: part for part in parts})

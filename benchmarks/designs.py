"""Covariates, survey designs, cut-offs and groups, against references and known truths.

Usage: python -m benchmarks.designs --data FOLDER --reference FOLDER [--only PART ...]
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
from benchmarks import measures

_NUM_FITS, _NUM_RUNS, _NUM_COMPARISONS = 200, 40, 12
_KEYS = ["kind", "source", "target", "by"]


def _cases(data: Path) -> dict[str, tuple[str, egm.Table, float]]:
    """Each reference's model, table and log-likelihood per row."""

    def first(name: str, count: int, start: int = 0) -> list[str]:
        return list(pd.read_csv(data / name, nrows=0).columns[start : start + count])

    birds = egm.read_table(data / "bird_parasites.csv", covariates="host_share")
    items = first("boredom.csv", 4, 1)
    boredom = egm.read_table(data / "boredom.csv", columns=items, moderators="language")
    survey = {"weights": "weight", "strata": "stratum", "cluster": "psu"}
    nhanes = egm.read_table(data / "nhanes.csv", columns=first("nhanes.csv", 6), **survey)
    ability = pd.read_csv(data / "ability_complete.csv").iloc[:, :8]
    admitted = egm.read_table(ability[ability.sum(axis=1) >= 4], min_total=4)
    return {
        "bird_covariate": ("ising", birds, -1.473273),
        "boredom_moderated": ("ordinal", boredom, -6.456579),
        "nhanes_weighted": ("ising", nhanes, -3.371958),
        "ability_min_total": ("ising", admitted, -3.786361),
    }


def _terms(result: egm.Fit | egm.Posterior) -> pd.DataFrame:
    effects = result.effects.rename(columns={"node": "source", "covariate": "by"})
    parts = [
        result.edges.assign(kind="edge", by=""),
        effects.assign(kind="effect", target=""),
        result.moderation.rename(columns={"moderator": "by"}).assign(kind="moderation"),
    ]
    return pd.concat(part for part in parts if len(part)).set_index(_KEYS)


def references(arguments: argparse.Namespace) -> Iterator[dict]:
    for name, (model, table, log_likelihood) in _cases(arguments.data).items():
        known = pd.read_csv(arguments.reference / f"{name}.csv", keep_default_na=False)
        table = egm.read_table(table, assume="all")
        known, fit = known.set_index(_KEYS), egm.fit(model, table)
        fitted = _terms(fit).loc[known.index]
        exact = egm.sample(model, table, likelihood="exact", num_draws=4000, progress=False)
        run = egm.sample(model, table, enumeration=False, progress=False)
        error, width = measures.error_and_width(_terms(run), _terms(exact))
        spread = _terms(run)["sd"] / known["se"]
        yield {
            "Case": name,
            "Estimates, se": f"{(abs(fitted.estimate - known.estimate) / known.se).max():.0e}",
            "Errors": f"{abs(fitted.se / known.se - 1).max():.0e}",
            "Log-likelihood": f"{abs(fit.log_likelihood - log_likelihood):.0e}",
            "Used": run.diagnostics["likelihood"],
            "Error": f"{error:.3f}",
            "Width": f"{width:.3f}",
            "sd / se": f"{spread.min():.2f} to {spread.max():.2f}",
            "ok": run.ok,
        }


def confounder(arguments: argparse.Namespace) -> Iterator[dict]:
    """One normal covariate drives 30 independent nodes."""
    rng = np.random.default_rng(0)
    covariate, effects = rng.normal(size=1000), rng.uniform(0.8, 1.6, 30)
    cells = rng.random((1000, 30)) < expit(rng.normal(0, 0.5, 30) + np.outer(covariate, effects))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "rows.csv"
        pd.DataFrame(cells * 1).add_prefix("v").assign(w=covariate).to_csv(path, index=False)
        for flag in ("--exclude", "--covariates"):
            cost, edges, found = measures.run_command("ising", path, flag, "w")
            yield {
                "Run": flag,
                "Intervals that exclude 0": ((edges.lower > 0) | (edges.upper < 0)).sum(),
                "Mean edge": f"{edges['mean'].mean():.4f}",
                "Used": found["likelihood"],
                "ok": found["ok"],
                "CPU s": round(cost.cpu_seconds),
            }


def _study(design: str, seed: int) -> tuple[pd.DataFrame, dict, np.ndarray]:
    """Rows, the options that describe them, and the true edges."""
    rng = np.random.default_rng(seed)
    if design == "cut-off":
        rows = pd.DataFrame(1 * (rng.random((4000, 8)) < rng.uniform(0.3, 0.6, 8)))
        return rows[rows.sum(axis=1) >= 4][:800].add_prefix("v"), {"min_total": 4}, np.zeros(28)
    theta = measures.sparse_ising(8, 14, 0.3, rng)
    rows = pd.DataFrame(measures.draw_rows(egm.families.ISING, theta, 400, seed)).add_prefix("v")
    copies = rows.assign(person=rows.index).loc[rows.index.repeat(4)]
    return copies, {"cluster": "person"}, theta.pairs


def _covered(design: str, method: str, declared: bool, seed: int) -> tuple[float, bool]:
    rows, options, truth = _study(design, seed)
    ignoring = {"exclude": options.get("cluster"), "assume": "all"}
    table = egm.read_table(rows, **options if declared else ignoring)
    if method == "fit":
        result = egm.fit("ising", table)
    else:
        result = egm.sample(method, table, seed=seed, progress=False)
    found = result.intervals
    return ((found.lower <= truth) & (truth <= found.upper)).mean(), result.ok


def coverage(arguments: argparse.Namespace) -> Iterator[dict]:
    for design in ("cut-off", "copies"):
        for method, declared in (("fit", 0), ("fit", 1), ("ising_normal", 1), ("ising", 1)):
            count = _NUM_FITS if method == "fit" else _NUM_RUNS
            cases = [(design, method, declared, seed) for seed in range(count)]
            shares, passed = np.transpose(list(measures.on_every_core(_covered, cases)))
            yield {
                "Design": design + ", ignored" * (not declared),
                "Method": method,
                "Coverage": f"{shares.mean():.1%} ± {shares.std() / count**0.5:.1%}",
                "ok": f"{passed.sum():.0f} of {count}",
            }


def compared(num_levels: int, change: float, seed: int, num_rows: int = 500) -> tuple:
    """True and false declared differences, the overall verdict, and whether the run was ok."""
    rng, scores = np.random.default_rng(seed), np.arange(num_levels)
    family = egm.families.ordinal(egm.Table(np.tile(scores[:, None], 10), tuple("abcdefghij")))
    first = measures.sparse_ising(10, 10, 0.4 / (num_levels - 1), rng).pairs
    changed, second = rng.choice(45, 2, replace=False), first.copy()
    second[changed] += change * rng.choice([-1, 1], 2)
    parts = []
    for pairs in (first, second):
        # These thresholds centre each item, and make its middle categories the commonest.
        pull = egm.Theta(np.zeros(10), pairs).edges.sum(axis=1) * (num_levels - 1)
        shape = 0.4 * scores[1:] * (num_levels - 1 - scores[1:])
        theta = egm.Theta(shape - np.outer(pull, scores[1:]), pairs)
        parts.append(measures.draw_rows(family, theta, num_rows, int(rng.integers(2**31))))
    labels = np.repeat(["x", "y"], num_rows)
    table = egm.Table(np.vstack(parts), tuple("abcdefghij"), groups=labels)
    run = egm.sample("ordinal_groups", table, seed=seed, progress=False)
    declared = analysis.group_differences(run).edges["differs"].to_numpy()
    real, overall = first != second, analysis.group_evidence(run).iloc[0]
    return (declared & real).sum(), (declared & ~real).sum(), overall.verdict, run.ok


def groups(arguments: argparse.Namespace) -> Iterator[dict]:
    """Two groups of 500 on 10 items, in which two edges differ, or none."""
    for num_levels, change in ((3, 0.4), (3, 0.0), (2, 0.4), (2, 0.0)):
        cases = [(num_levels, change, seed) for seed in range(_NUM_COMPARISONS)]
        hits, alarms, answers, passed = zip(*measures.on_every_core(compared, cases), strict=True)
        yield {
            "Categories": num_levels,
            "Difference": change,
            "Found": f"{sum(hits)} of {2 * len(cases) * bool(change)}",
            "False": sum(alarms),
            "Overall": ", ".join(f"{answers.count(a)} {a}" for a in sorted(set(answers))),
            "ok": f"{sum(passed)} of {len(cases)}",
        }


def real_groups(arguments: argparse.Namespace) -> Iterator[dict]:
    for model, name, group in (("ordinal", "boredom", "language"), ("ising", "adhd", "group")):
        path = arguments.data / f"{name}.csv"
        cost, _, found = measures.run_command(f"{model}_groups", path, "--group", group)
        seconds = round(cost.cpu_seconds)
        yield {"Data": name, "Used": found["likelihood"], "ok": found["ok"], "CPU s": seconds}


if __name__ == "__main__":
    parts = (references, confounder, coverage, groups, real_groups)
    measures.main(__doc__, {part.__name__: part for part in parts})

"""Nominal, continuous and count columns, against references, enumeration and known truths.

Usage: python -m benchmarks.mixed --data FOLDER [--only PART ...]
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import numpyro
import pandas as pd

import bayes_egm as egm
from benchmarks import measures

_ORDER = "None,Several,Most"
_SEVEN = ["Diabetes", "SleepTrouble", "Depressed", "Work", "Race1", "BMI", "BPSysAve"]
_WEATHER = "Temperature,Wind,Pressure,Humidity,Cloudiness,Precipitation"
_SITES = "soil.dry,bare.sand,fallen.leaves,moss,herb.layer,reflection"
_NUM_STUDIES, _NUM_ROWS = 200, 200


def _nhanes(frame: pd.DataFrame) -> egm.Table:
    whole = [name for name in ("Age", "BPSysAve", "BMI") if name in frame]
    return egm.read_table(frame, order=_ORDER, continuous=whole)


def _survey(data: Path) -> pd.DataFrame:
    return pd.read_csv(data / "nhanes.csv", keep_default_na=False).iloc[:, :16]


def fits(arguments: argparse.Namespace) -> Iterator[dict]:
    survey = _survey(arguments.data)
    cases = [
        ("nhanes", "mixed", _nhanes(survey[["Work", "HomeOwn", "Race1"]]), -2.865251),
        ("nhanes", "mixed", _nhanes(survey[_SEVEN]), -11.355695),
    ]
    for name, columns, lognormal in (
        ("crash_severity", None, -7.121),
        ("spider", "Alopacce,Alopcune,Alopfabr", -6.818),
        ("trichoptera", "Psy,Hym,Sta", -9.917),
        ("brca_xmrf", "ABI1,ABL1,ABL2", -22.707),
    ):
        table = egm.read_table(arguments.data / f"{name}.csv", columns=columns)
        cases.append((name, "counts", table, lognormal))
    for name, family, table, reference in cases:
        fit = egm.fit(family, table, assume="all")
        yield {
            "Data": f"{name}, {table.num_nodes} columns",
            "Log-likelihood": f"{fit.log_likelihood:.6f}",
            "Reference": reference,
            "ok": fit.ok,
        }


def _weights(posterior: egm.Posterior) -> pd.DataFrame:
    return posterior.intervals.set_index(["source", "target"])


def survey(arguments: argparse.Namespace) -> Iterator[dict]:
    frame = _survey(arguments.data)
    renamed = frame.assign(
        Race1=frame.Race1.replace({"Black": "z", "White": "a"}),
        Work=frame.Work.replace("Looking", "unemployed"),
        BMI=frame.BMI * 1000,
    )
    references = {
        rows.shape[1]: egm.sample("mixed", _nhanes(rows), likelihood="exact", progress=False)
        for rows in (frame, frame[_SEVEN])
    }
    for name, rows, options in (
        ("16 columns, no enumeration", frame, {"enumeration": False}),
        ("16 columns, renamed and rescaled", renamed, {"seed": 1}),
        ("7 columns, no enumeration", frame[_SEVEN], {"enumeration": False}),
    ):
        exact = references[rows.shape[1]]
        run = egm.sample("mixed", _nhanes(rows), progress=False, **options)
        error, width = measures.error_and_width(_weights(run), _weights(exact))
        noise = np.sqrt((1 / run.edges.ess_bulk + 1 / exact.edges.ess_bulk).mean())
        yield {
            "nhanes": name,
            "Used": run.diagnostics["likelihood"],
            "Error": f"{error:.3f}",
            "Monte Carlo error": f"{noise:.3f}",
            "Width": f"{width:.3f}",
            "ok": run.ok,
        }


def cost(arguments: argparse.Namespace) -> Iterator[dict]:
    flags = "--exclude", "weight,stratum,psu", "--order", _ORDER, "--continuous", "Age,BPSysAve"
    for model in ("mixed", "mixed_selection"):
        spent, _, found = measures.run_command(model, arguments.data / "nhanes.csv", *flags)
        yield {
            "nhanes, 16 columns": model,
            "CPU s": f"{spent.cpu_seconds:.0f}",
            "GB": f"{spent.gigabytes:.1f}",
            "ok": found["ok"],
        }


def species(arguments: argparse.Namespace) -> Iterator[dict]:
    for name, others in (("spider", _SITES), ("trichoptera", _WEATHER)):
        covariate, rest = others.split(",", 1)
        table = egm.read_table(arguments.data / f"{name}.csv", exclude=rest, covariates=covariate)
        run = egm.sample("counts", table, progress=False)
        simulated = egm.simulate(run, 20_000)[list(table.names)].to_numpy()
        misses = np.subtract(*(np.corrcoef(np.log1p(x).T) for x in (simulated, table.values)))
        misses = misses[np.triu_indices(len(misses), 1)]
        yield {
            "Data": f"{name}, with {covariate}",
            "Used": run.diagnostics["likelihood"],
            "Correlations, RMS": f"{np.sqrt((misses**2).mean()):.3f}",
            "ok": run.ok,
        }


def _template() -> egm.Table:
    """Six independent columns, which only fix the nodes' supports and scales."""
    rng = np.random.default_rng(0)
    columns = {
        "binary": rng.binomial(1, 0.4, 1000),
        "ordinal": rng.binomial(3, 0.45, 1000),
        "nominal": rng.choice(4, 1000, p=[0.15, 0.4, 0.25, 0.2]),
        "count": rng.negative_binomial(1, 0.08, 1000),
        "first": rng.normal(50, 10, 1000),
        "second": rng.normal(0, 0.01, 1000),
    }
    return egm.read_table(pd.DataFrame(columns), nominal="nominal", counts="count")


def _study(seed: int, enumeration: bool) -> tuple[np.ndarray, bool]:
    """Whether each cell's 90% interval covers, for edges that are drawn from a group lasso."""
    template, rng = _template(), np.random.default_rng(seed)
    family = egm.families.mixed(template)
    space, flat = family.space(6), egm.fit("mixed", template, l1=1.0)._flat
    flat[space.pairs] = np.nan
    while not np.abs(flat[space.pairs]).max() < 0.7:  # which keeps the distribution proper
        sizes = space.cell_set.partition
        directions = rng.normal(size=len(sizes.block_of))
        norms = rng.gamma(sizes.sizes, 0.12 / sizes.sizes**0.5) / sizes.norms(directions)
        flat[space.pairs] = directions * norms[sizes.block_of]
    truth = space.unflatten(flat)

    def model(data: egm.Table) -> None:
        theta = egm.priors.bayesian_lasso("theta", data, family)
        numpyro.sample("x", egm.MarkovField(family, theta), obs=data.values)

    rows = egm.simulate(truth, _NUM_ROWS, family=family, seed=seed).set_axis(template.names, axis=1)
    table = egm.read_table(rows, nominal="nominal", counts="count", real_values=[*rows["count"]])
    run = egm.sample(model, table, seed=seed, enumeration=enumeration, progress=False)
    cells = run.tree["posterior"]["theta_cells"]
    lower, upper = cells.quantile([0.05, 0.95], ["chain", "draw"]).values
    return (lower < truth.pairs) & (truth.pairs < upper), run.ok


def calibration(arguments: argparse.Namespace) -> Iterator[dict]:
    space = egm.families.mixed(_template()).space(6)
    kinds = np.array(space.kinds)[space.owners[np.array(space.cell_set.ends)]]
    for enumeration, count in ((True, _NUM_STUDIES), (False, _NUM_STUDIES // 4)):
        results = measures.on_every_core(_study, [(seed, enumeration) for seed in range(count)])
        covered, ok = map(np.array, zip(*results, strict=True))
        overall = f"{covered.mean():.1%} ± {covered.mean(axis=1).std() / count**0.5:.1%}"
        yield {"Enumeration": enumeration, "Runs": count, "ok": ok.sum(), "All": overall} | {
            kind: f"{covered[:, (kinds == kind).any(axis=0)].mean():.1%}" for kind in space.kinds
        }


if __name__ == "__main__":
    measures.main(
        __doc__, {part.__name__: part for part in (fits, survey, cost, species, calibration)}
    )

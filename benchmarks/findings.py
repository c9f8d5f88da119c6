"""Cross-validation and the film study, against what each should find.

Usage: python -m benchmarks.findings --data FOLDER [--only PART ...]
"""

import argparse
import runpy
import time
import warnings
from collections.abc import Iterator
from pathlib import Path

import bayes_egm as egm
from bayes_egm import analysis
from benchmarks.measures import reuse_compilation

Rows = Iterator[tuple[str, str]]


def run(arguments: argparse.Namespace, name: str, *model_and_data, **options) -> egm.Posterior:
    """Sample, or reopen the run that an earlier call left in --keep."""
    output = arguments.keep and arguments.keep / name
    if output and (output / "diagnostics.json").exists():
        return egm.load(output)
    return egm.sample(*model_and_data, output=output, force=True, progress=False, **options)


def verdict(posterior: egm.Posterior) -> str:
    found = posterior.diagnostics
    audit = found["audit"] and found["audit"]["error"]
    error = "" if audit is None else f", audit error {audit:.2f}"
    return f"`{found['likelihood']}`{error}, " + ("ok" if posterior.ok else str(posterior.problems))


def loo(arguments: argparse.Namespace) -> Rows:
    data = arguments.data / "ability_complete.csv"
    runs = {x: run(arguments, x, "ising", data, likelihood=x) for x in ("exact", "expansion")}
    runs["independence"] = run(arguments, "independence", "independence", data)
    for row in analysis.compare(runs).itertuples():
        behind = f"{row.difference:.1f} ± {row.difference_se:.1f}, {row.verdict}"
        yield f"ability_complete: elpd, {row.run}", f"{row.elpd:.1f} ({behind})"
    simulated = analysis.loo(runs["expansion"], enumeration=False)
    yield (
        "ability_complete: elpd, expansion, with log z simulated",
        f"{simulated.elpd:.1f} (stated error {simulated.log_z_error:.1f})",
    )


def films(arguments: argparse.Namespace) -> Rows:
    study = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "film_study.py"))
    liked = study["liked_films"](arguments.data / "movielens")
    posterior = run(arguments, "films", "ising", liked)
    yield f"Films: {len(liked)} users, {liked.isna().mean(axis=None):.0%} gaps", verdict(posterior)
    ranked = study["strongest"](posterior, 1, len(posterior.edges)).reset_index(drop=True)
    for series in ("Lord of the Rings", "Star Wars"):
        within = ranked["source"].str.startswith(series) & ranked["target"].str.startswith(series)
        ranks = ", ".join(str(rank + 1) for rank in ranked.index[within])
        yield f"Films: ranks of the {series} edges, of {len(posterior.edges):,}", ranks


def main() -> None:
    parts = {part.__name__: part for part in (loo, films)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))

    parser.add_argument("--keep", type=Path, help="a folder in which to keep and reuse the runs")
    arguments = parser.parse_args()
    reuse_compilation()
    warnings.simplefilter("ignore", egm.UntrustedResultWarning)
    print("| Check | Result | CPU s |\n|---|---|---|")
    for name in arguments.only:
        start = time.process_time()
        for check, result in parts[name](arguments):
            print(f"| {check} | {result} | {time.process_time() - start:.0f} |", flush=True)
            start = time.process_time()


if __name__ == "__main__":
    main()

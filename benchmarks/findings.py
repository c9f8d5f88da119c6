"""Cross-validation, group differences and the film study, against what each should find.

Usage: python -m benchmarks.findings --data FOLDER [--only PART ...] [--replications N]
"""

import argparse
import runpy
import time
import warnings
from collections.abc import Iterator
from pathlib import Path

import jax
import numpy as np

import bayes_egm as egm
from bayes_egm import analysis
from benchmarks.measures import reuse_compilation

Rows = Iterator[tuple[str, str]]
NUM_NODES, NUM_ROWS, NUM_EDGES, NUM_CHANGES = 20, 500, 20, 6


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


def two_groups(seed: int, num_changes: int, sizes: tuple[int, int]) -> tuple[egm.Table, np.ndarray]:
    """Rows from a sparse network and from a copy in which some edges vanish or appear."""
    rng, num_pairs = np.random.default_rng(seed), NUM_NODES * (NUM_NODES - 1) // 2
    order, first = rng.permutation(num_pairs), np.zeros(num_pairs)
    first[order[:NUM_EDGES]] = rng.choice([-0.5, 0.5], NUM_EDGES)
    second = first.copy()
    changed = order[NUM_EDGES - num_changes // 2 :][:num_changes]
    second[changed] = np.where(first[changed] == 0, rng.choice([-0.5, 0.5], num_changes), 0)
    parts = []
    for pairs, size in zip((first, second), sizes, strict=True):
        # These node terms make every column's mean one half.
        nodes = -egm.Theta(np.zeros(NUM_NODES), pairs).edges.sum(axis=1)
        key = jax.random.key(rng.integers(2**31))
        parts.append(egm.Ising(egm.Theta(nodes, pairs)).sample(key, (size,)))
    names, labels = tuple(f"v{j}" for j in range(NUM_NODES)), np.repeat(["a", "b"], sizes)
    return egm.Table(np.vstack(parts), names, groups=labels), second != first


def groups(arguments: argparse.Namespace) -> Rows:
    equal, unequal = (NUM_ROWS, NUM_ROWS), (2 * NUM_ROWS, NUM_ROWS // 4)
    for title, num_changes, sizes, count in (
        ("one network", 0, equal, arguments.replications),
        (f"{NUM_CHANGES} edges differ by 0.5", NUM_CHANGES, equal, arguments.replications),
        ("one network", 0, unequal, 1),
    ):
        declared, truths, strengths, passed = [], [], 0, 0
        for seed in range(count):
            data, truth = two_groups(100 * num_changes + seed, num_changes, sizes)
            name = f"groups_{num_changes}_{sizes[1]}_{seed}"
            posterior = run(arguments, name, "ising_groups", data, seed=seed)
            edges, strength = analysis.group_differences(posterior)
            looser = analysis.group_differences(posterior, level=0.9).edges
            declared.append(np.column_stack([edges["differs"], looser["differs"]]))
            truths.append(truth)
            strengths, passed = strengths + strength["differs"][0], passed + posterior.ok
        found, real = np.concatenate(declared), np.concatenate(truths)
        hits, alarms = (
            "{} ({} at level 0.9) of {}".format(*found[pairs].sum(axis=0), pairs.sum())
            for pairs in (real, ~real)
        )
        power = f"{hits} real differences found; " * bool(num_changes)
        yield (
            f"Groups of {sizes[0]} and {sizes[1]}, {title}",
            f"{power}{alarms} equal pairs declared; strength "
            f"differs in {strengths} of {count}; {passed} of {count} runs ok",
        )


def adhd(arguments: argparse.Namespace) -> Rows:
    data = egm.read_table(arguments.data / "adhd.csv", group="group")
    for name, enumeration in (("adhd", True), ("adhd without enumeration", False)):
        posterior = run(arguments, name, "ising_groups", data, enumeration=enumeration)
        edges, strength = analysis.group_differences(posterior)
        overall = "{mean:.1f} [{lower:.1f}, {upper:.1f}]".format(**strength.iloc[0])
        yield (
            name,
            f"{verdict(posterior)}; {edges['differs'].sum()} of {len(edges)} edges differ; "
            f"strength differs by {overall}",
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
    parts = {part.__name__: part for part in (loo, groups, adhd, films)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--replications", type=int, default=3)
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

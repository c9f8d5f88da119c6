"""Ranking runs on the same data by how well they predict a row that they have not seen."""

import itertools
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayes_egm.analysis.clusters import error_of_sum
from bayes_egm.analysis.densities import densities_of, density_sites
from bayes_egm.analysis.density_comparison import comparable
from bayes_egm.analysis.likelihood import cross_validate, require_likelihood
from bayes_egm.analysis.observations import blocks_of
from bayes_egm.data.design import joined_designs
from bayes_egm.data.phrases import columns_named, quoted
from bayes_egm.errors import InputError, UntrustedResultWarning
from bayes_egm.fitted import Graph, graphs_of
from bayes_egm.results import Run, load_run
from bayes_egm.scores import Estimate

Source = Run | Estimate | str | Path

#: The standard error of a difference in elpd is too small when the difference is below this.
_LEAST_DIFFERENCE = 4.0
#: Of a trait. With two, it is one edge under another name.
_FEWEST_INDICATORS = 3
_REMEDY = "Run both on the same rows and columns, with the same options for reading them."


def compare(
    runs: Mapping[str, Source] | Sequence[Source],
    *,
    num_draws: int | None = None,
    enumeration: bool = True,
    seed: int = 0,
) -> pd.DataFrame:
    """Rank runs, best first, by leave-one-out cross-validation.

    ``runs`` holds posteriors or their folders, by name or in a list. The options are those of
    ``log_likelihood``. The columns are run, elpd, se, p_loo, log_z_error, difference (from the
    best), difference_se, verdict, unreliable_rows and problems.

    The verdict is "best", "tie" or "worse". A run is worse only if it trails by more than 4 nats
    and by more than twice the combined error: difference_se and both runs' log_z_error. Of the
    runs that tie with the highest, the best has the most traits that the data need.

    Runs and ``scores.Estimate``s of users' densities are ranked by the log score if every one of
    them has it, and otherwise by ratio-log under common moves. A last column, score, says which.
    One with no normalizing constant comes last, with the verdict "improper".
    """
    named = _named(runs)
    for name, run in named.items():
        if not density_sites(run) or run.graphs:
            graphs_of(run, Run)
            require_likelihood(run, f"The run {quoted(name)}")
    of_densities = any(map(density_sites, named.values()))
    score, nats, orders = (
        comparable(named) if of_densities else ("log", 1.0, _matching_orders(named))
    )
    options = num_draws, enumeration, seed, score
    results = {name: cross_validate(run, *options) for name, run in named.items()}
    improper = {n: not all(own.proper for own in densities_of(run)) for n, run in named.items()}
    ranking = sorted(results, key=lambda name: (improper[name], -results[name].elpd))
    rows = {name: results[name].pointwise["elpd"].to_numpy()[orders[name]] for name in ranking}

    def against(name: str, other: str) -> tuple[float, float, bool]:
        """The difference, its standard error, and whether the first run is worse."""
        gains = rows[name] - rows[other]
        se = error_of_sum(gains, results[other].pointwise.iloc[orders[other]])
        error = np.linalg.norm([se, results[name].log_z_error, results[other].log_z_error])
        return gains.sum(), se, -gains.sum() > max(_LEAST_DIFFERENCE / nats, 2 * float(error))

    if not of_densities:
        tied = [name for name in ranking if not against(name, ranking[0])[2]]
        ranking.sort(key=max(tied, key=lambda name: _needed_traits(named[name])).__ne__)
    table = []
    for name in ranking:
        result, (difference, se, worse) = results[name], against(name, ranking[0])
        verdict = "best" if name == ranking[0] else "worse" if worse else "tie"
        table.append(
            {
                "run": name,
                **{key: getattr(result, key) for key in ("elpd", "se", "p_loo", "log_z_error")},
                "difference": difference,
                "difference_se": se,
                "verdict": "improper" if improper[name] else verdict,
                "unreliable_rows": result.unreliable_rows,
                "problems": " ".join(result.problems),
            }
        )
    if doubts := [f"{row['run']}: {row['problems']}" for row in table if row["problems"]]:
        warnings.warn(" ".join(doubts), UntrustedResultWarning, stacklevel=2)
    return pd.DataFrame(table).assign(**{"score": score} if of_densities else {})


def _needed_traits(posterior: Run) -> int:
    """How many traits the run has, or −1 if one of them has too few clear loadings.

    Prediction hardly tells a trait from the edges that could stand in for it, and a needless trait
    costs next to nothing. But the posterior weighs the two, and lets a needless trait fade.
    """
    graph = posterior.graphs[0]
    if not graph.design.traits:
        return 0
    draws = np.concatenate(posterior.tree["posterior"][f"{graph.prefix}_loadings"].values)
    draws = draws / np.linalg.norm(draws.std(axis=0), axis=0)
    # The reported rotation can share one trait out among several, so take the weakest axis.
    weakest = np.linalg.svd(draws.mean(axis=0))[0][:, -1] @ draws
    lower, upper = np.quantile(weakest, [0.025, 0.975], axis=0)
    return graph.design.traits if (lower * upper > 0).sum() >= _FEWEST_INDICATORS else -1


def _named(runs: Mapping[str, Source] | Sequence[Source]) -> dict[str, Any]:
    if not isinstance(runs, Mapping | list | tuple) or len(runs) < 2:
        raise InputError(
            "A comparison needs two or more runs. Give each one's folder or posterior."
        )
    items = list(runs.values() if isinstance(runs, Mapping) else runs)
    opened = [load_run(run) if isinstance(run, str | Path) else run for run in items]
    if isinstance(runs, Mapping):
        return dict(zip(map(str, runs), opened, strict=True))
    names = [_name(run) for run in items]
    names = [n if names.count(n) == 1 else f"{n} ({at + 1})" for at, n in enumerate(names)]
    return dict(zip(names, opened, strict=True))


def _name(run: Source) -> str:
    if isinstance(run, Run):
        return run.tree.attrs["model_name"]
    return "estimate" if isinstance(run, Estimate) else str(run)


def _matching_orders(runs: dict[str, Run]) -> dict[str, np.ndarray]:
    """For each run, an order of its rows that lines them up with the other runs' rows."""
    tables = {name: _ranks(posterior) for name, posterior in runs.items()}
    orders = {
        # Equal rows go by their labels, which matters where groups or covariates tell them apart.
        name: np.lexsort([pd.factorize(table.index, sort=True)[0], *table.to_numpy().T])
        for name, table in tables.items()
    }
    (first, wanted), *others = tables.items()
    for name, table in others:
        start = f"The runs {quoted(first)} and {quoted(name)} are on different data"
        one, other = _outcomes(runs[first]), _outcomes(runs[name])
        if one.shape != other.shape or not np.allclose(one, other, equal_nan=True):
            raise InputError(
                f"{start}: they observe other outcomes, or the same in other units. A model with "
                "no predictor of an outcome must still observe it."
            )
        if odd := sorted(set(wanted.columns) ^ set(table.columns)):
            raise InputError(f"{start}: only one has {columns_named(odd)}. {_REMEDY}")
        if len(table) != len(wanted):
            raise InputError(f"{start}: {len(wanted):,} rows against {len(table):,}. {_REMEDY}")
        if not np.array_equal(wanted.to_numpy()[orders[first]], table.to_numpy()[orders[name]]):
            raise InputError(f"{start}: their rows hold different values. {_REMEDY}")
        if odd := _rescaled(runs[first], runs[name]):
            raise InputError(f"{start}: the units of {columns_named(odd)} differ. {_REMEDY}")
        if not np.allclose(_units(runs[first], orders[first]), _units(runs[name], orders[name])):
            raise InputError(f"{start}: their weights or clusters differ. {_REMEDY}")
    return orders


def _outcomes(posterior: Run) -> np.ndarray:
    values = (posterior.tree["observed_data"][name].values for name in posterior.outcomes)
    return np.concatenate([np.zeros(0), *(np.sort(x, axis=None) for x in values)])


def _rescaled(*runs: Run) -> list[str]:
    """The continuous columns that differ by more than a shift: a density has units."""
    graphs = [graphs_of(run) for run in runs]
    names = {
        n for own in graphs for g in own for n in itertools.compress(g.names, g.space.continuous)
    }

    def centred(own: list[Graph], name: str) -> np.ndarray:
        values = np.concatenate([g.values[:, g.names.index(name)] for g in own if name in g.names])
        return np.sort(values[~np.isnan(values)]) - np.nanmean(values, dtype=float)

    columns = {name: [centred(own, name) for own in graphs] for name in sorted(names)}
    return [name for name, (a, b) in columns.items() if abs(a - b).max() > 1e-4 * a.std()]


def _units(posterior: Run, order: np.ndarray) -> np.ndarray:
    """(2, rows) each row's weight, and its cluster as numbered in this order."""
    design = joined_designs([block.design for block in blocks_of(posterior) if block.graphs])
    if not design.is_survey:
        return np.array([np.ones(len(order)), np.arange(len(order))])
    clusters = pd.factorize(design.clusters(len(order))[0][order])[0]
    return np.array([design.row_weights(len(order))[order], clusters])


def _ranks(posterior: Run) -> pd.DataFrame:
    """Each cell's rank among its column's values, or 0 for a gap.

    Ranks survive a family's recoding, which changes no row's probability.
    """
    blocks = []
    for block in blocks_of(posterior):
        values = np.hstack(
            [*(graph.values[:, graph.visible] for graph in block.graphs), block.values]
        )
        names = [name for graph in block.graphs for name in graph.columns]
        names += [f"(outcome {at + 1})" for at in range(block.values.shape[1])]
        blocks.append(pd.DataFrame(values, block.rows.astype(str), names))
    return pd.concat(blocks).sort_index(axis=1).rank(method="dense").fillna(0).astype(np.int32)

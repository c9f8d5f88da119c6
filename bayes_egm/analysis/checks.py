"""Posterior predictive checks: does the model reproduce the data that it was fitted to?"""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple, cast

import numpy as np
import pandas as pd

from bayes_egm.analysis.densities import densities_of, density_sites, replicating_masses
from bayes_egm.analysis.features import Features, binned, shape_statistics
from bayes_egm.analysis.graphs import labels_of, stacked
from bayes_egm.data.phrases import number_text
from bayes_egm.engine import draws_at, generator
from bayes_egm.errors import require_count
from bayes_egm.fitted import Graph, describe, graphs_of
from bayes_egm.model import EdgeSet, spaced
from bayes_egm.results import Run
from bayes_egm.scores import Estimate
from bayes_egm.scores.record import DensityRecord, Masses

_MOST_ROWS, _MOST_TRIPLES, _MOST_TOTALS = 5000, 2000, 101
_TINY = 1e-12


class PredictiveChecks(NamedTuple):
    """The data beside replicates of them.

    Attributes:
        statistics: check, item, observed, then the replicates' mean, sd, lower and upper, p_value
            (the share of replicates above the data, ties counting half) and outside (whether the
            data fall outside the central 95% of the replicates).
        summary: check, count, outside (a share) and p_value, the chance that a replicate lies as
            far from the rest as the data do, over all of the check's items. Small means misfit.
    """

    statistics: pd.DataFrame
    summary: pd.DataFrame


def predictive_checks(
    posterior: Run | Estimate, *, num_draws: int = 200, seed: int = 0
) -> PredictiveChecks:
    """Simulate one data set from each of ``num_draws`` draws, and set the data among them.

    The checks are "mean" (of each column), "correlation" (of each pair), "total" (the share of
    rows with each sum) and "triple" (the mean product of three standardised columns). Replicates
    get the data's gaps, covariates, weights and cut-off, but their rows are independent. At most
    5,000 rows and 2,000 triples are used, chosen at random.

    A count is taken as log(1 + x), and a nominal column as an indicator for each level. Counts and
    continuous columns have the further check "shape": their sd, skewness and share of zeros.

    A user's density must be discrete or of one column. One column has "distribution", the share of
    rows in each of some bins, in place of "total". Its ``scores.Estimate`` is replicated at draws
    from a normal with its sandwich covariance.
    """
    require_count("The number of draws", num_draws, 20)
    rng = generator(seed)
    if not density_sites(posterior) or posterior.graphs:
        labels = labels_of(graphs := graphs_of(posterior, Run))
        results = [_check(cast(Run, posterior), graph, num_draws, rng) for graph in graphs]
    else:
        records = densities_of(posterior)
        labels = [record.site for record in records]
        results = [
            _check_density(record, replicating_masses(posterior, record), num_draws, rng)
            for record in records
        ]
    tables = (stacked(labels, list(part)) for part in zip(*results, strict=True))
    return PredictiveChecks(*tables)


def _check(
    posterior: Run, graph: Graph, num_draws: int, rng: np.random.Generator
) -> tuple[pd.DataFrame, pd.DataFrame]:
    features, chosen = (
        Features(graph, posterior.coding),
        rng.permutation(len(graph.values))[:_MOST_ROWS],
    )
    data, weights, names = features.of(graph.values[chosen]), graph.weights[chosen], features.names
    seen, pairs = ~np.isnan(data), EdgeSet(len(names))
    # The levels of one column are tied to each other, whatever the model says.
    triples = _triples(len(names), rng)
    triples = triples[(np.diff(features.nodes[triples]) != 0).all(axis=1)]
    apart = pairs.pairs(features.nodes[:, None] != features.nodes)
    simulated_sets = (
        np.where(seen, features.of(graph.space.drawn_values(codes, rng)), np.nan)
        for codes in replicates(posterior, graph, chosen, num_draws, rng)
    )
    # The data come first in each array, and the replicates after them.
    measured = [
        (
            *_measure(x, seen, weights, triples),
            features.totals(x),
            [*features.shapes(x, weights).values()],
        )
        for x in itertools.chain([data], simulated_sets)
    ]
    means, correlations, moments, totals, shapes = map(np.array, zip(*measured, strict=True))
    checks = {
        "mean": (list(names), means),
        "shape": (list(features.shapes(data, weights)), shapes),
        "correlation": (
            list(itertools.compress(pairs.titles(list(names)), apart)),
            correlations[:, apart],
        ),
        "total": _shares(totals, weights) if np.ptp(totals) else ([], totals),
        "triple": ([" -- ".join(triple) for triple in names[triples]], moments),
    }
    return _tabulate(checks)


def _check_density(
    record: DensityRecord, masses: Masses, num_draws: int, rng: np.random.Generator
) -> tuple[pd.DataFrame, pd.DataFrame]:
    free, names = record.free, np.array(record.names, object)
    chosen = rng.permutation(len(masses.rows))[:_MOST_ROWS]
    data, weights = record.values[masses.rows[chosen]], np.ones(len(chosen))
    sets = np.tile(data, (1 + num_draws, 1, 1))
    for rows, draw in zip(sets[1:], itertools.cycle(spaced(len(masses.table), num_draws))):
        rows[:, free] = masses.draw(draw, masses.patterns[chosen], rng)
    triples, pairs = _triples(len(names), rng), EdgeSet(len(names))
    triples, modelled = triples[free[triples].any(axis=1)], ~pairs.among(~free)
    measured = [_measure(rows, ~np.isnan(rows), weights, triples) for rows in sets]
    means, correlations, moments = map(np.array, zip(*measured, strict=True))
    shapes: dict[str, np.ndarray] = {}
    for j in np.flatnonzero(free):
        shapes |= shape_statistics(sets[..., j], names[j], record.discrete[j])
    totals = binned(sets[..., free].sum(axis=-1), masses.grid.discrete)
    return _tabulate(
        {
            "mean": (list(names[free]), means[:, free]),
            "shape": (list(shapes), np.array([*shapes.values()]).T),
            "correlation": (
                list(itertools.compress(pairs.titles(record.names), modelled)),
                correlations[:, modelled],
            ),
            "total" if free.sum() > 1 else "distribution": _shares(totals, weights),
            "triple": ([" -- ".join(triple) for triple in names[triples]], moments),
        }
    )


def _tabulate(checks: dict[str, tuple[list[str], np.ndarray]]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """From each check's items and their (1 + replicates, items) values, the data's first."""
    tables, summary = [], []
    for check, (items, values) in checks.items():
        if not items:
            continue
        values = values.round(9)  # so that ties are not broken by rounding
        observed, simulated = values[0], values[1:]
        table = pd.DataFrame({"check": check, "item": items, "observed": observed})
        table = table.join(describe(simulated))
        table["p_value"] = (1 + np.sign(simulated - observed).mean(axis=0)) / 2
        table["outside"] = (observed < table["lower"]) | (observed > table["upper"])
        tables.append(table)
        summary.append((check, len(items), table["outside"].mean(), _omnibus(values)))
    columns = ["check", "count", "outside", "p_value"]
    return pd.concat(tables, ignore_index=True), pd.DataFrame(summary, columns=columns)


def replicates(
    posterior: Run, graph: Graph, rows: np.ndarray, num_draws: int, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Codes from each draw, at the covariates of some rows. A short run's draws are used again.

    Where exact draws are dear, Gibbs chains pass from draw to draw. They start from annealing
    and not from the data, or chains that mixed badly would flatter the model.
    """
    num_sweeps = (posterior.diagnostics["audit"] or {}).get("gibbs_sweeps") or 0
    graph = graph.by_row
    shares = np.array_split(np.arange(num_draws), len(graph.draws))
    for draws, slots in zip(graph.draws, shares, strict=True):
        picks = np.resize(spaced(len(draws), max(1, len(slots))), len(slots))
        units = np.tile(graph.space.unit_of(graph.codes)[rows], (len(picks), 1))
        yield from draws_at(graph.space, draws[picks], len(rows), rng, num_sweeps, units)


def _triples(num_nodes: int, rng: np.random.Generator) -> np.ndarray:
    if math.comb(num_nodes, 3) <= _MOST_TRIPLES:
        return np.array(list(itertools.combinations(range(num_nodes), 3)), int).reshape(-1, 3)
    picks = [rng.choice(num_nodes, 3, replace=False) for _ in range(_MOST_TRIPLES)]
    return np.unique(np.sort(picks, axis=1), axis=0)


def _measure(
    rows: np.ndarray, seen: np.ndarray, weights: np.ndarray, triples: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Column means, correlations and third moments, over the cells that were seen."""
    rows, whole, seen = np.where(seen, rows, 0).T, seen.all(), seen.T.astype(float)
    counts = np.maximum(seen @ weights, _TINY)
    means = rows @ weights / counts
    centred = (rows - means[:, None]) * seen
    spread = np.sqrt(centred**2 @ weights / counts)
    standard = centred / np.where(spread > 1e-12, spread, np.inf)[:, None]
    weighted, counted = standard * weights, seen * weights
    pairs = weighted @ standard.T / np.maximum(counted @ seen.T, _TINY)
    moments = np.empty(len(triples))
    for first in np.unique(triples[:, 0]):
        own = triples[:, 0] == first
        second, third = triples[own, 1:].T
        count = weights.sum() if whole else (seen[second] * seen[third]) @ counted[first]
        products = (standard[second] * standard[third]) @ weighted[first]
        moments[own] = products / np.maximum(count, _TINY)
    return means, EdgeSet(len(pairs)).pairs(pairs), moments


def _shares(totals: np.ndarray, weights: np.ndarray) -> tuple[list[str], np.ndarray]:
    """The share of each data set's rows at each total. Many totals are binned, by the lowest."""
    levels = np.unique(totals.round(9))
    levels = levels[:: -(-len(levels) // _MOST_TOTALS)]
    bins = np.searchsorted(levels, totals.round(9), side="right") - 1
    counts = np.array([np.bincount(row, weights, len(levels)) for row in bins])
    return [number_text(level) for level in levels], counts / weights.sum()


def _omnibus(values: np.ndarray) -> float:
    """The rank of the data's Σ z². Standardising all together keeps them exchangeable."""
    spread = values.std(axis=0)
    scores = (values - values.mean(axis=0)) / np.where(spread > 1e-12, spread, np.inf)
    distances = (scores**2).sum(axis=1)
    return float((distances >= distances[0]).mean())

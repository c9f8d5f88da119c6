"""Choosing edges: the path over the penalty λ, cross-validation and stability selection."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from tqdm.auto import tqdm

from bayes_egm.engine import ONCE, clamped_log_z, pattern_offsets
from bayes_egm.errors import InputError, require_count, require_positive
from bayes_egm.model import GAP
from bayes_egm.optimisers.assessment import mean_log_within
from bayes_egm.optimisers.methods import Method
from bayes_egm.workflows.family_source import FamilyLike
from bayes_egm.workflows.fitter import Fitter

_RATIO = 0.6  # between neighbouring penalties in cross-validation
_STABLE = 0.75  # the share of subsamples in which a stable edge appears


def penalty_path(
    family: FamilyLike,
    data: Any,
    penalties: Sequence[float] | None = None,
    *,
    method: Method | None = None,
    enumeration: bool = True,
    missing: str = "keep",
    seed: int = 0,
    progress: bool = False,
) -> pd.DataFrame:
    """The edges at each λ, from the largest down, with each fit started at the one before.

    By default there are 20 penalties, and the first leaves no edge. The other arguments are
    those of ``fit``; name covariates, weights or clusters to ``read_table``. The table has the
    columns l1, source, target and estimate.
    """
    fitter = Fitter(family, data, method, enumeration, missing, seed)
    if penalties is None:
        largest = _largest_penalty(fitter)
        penalties = np.geomspace(largest, min(largest, _noise(fitter).min()) / 10, 20).tolist()
    if np.ndim(penalties) != 1 or not len(penalties):
        raise InputError(f"The penalties are {penalties!r}. Give a list of numbers above 0.")
    for l1 in penalties:
        require_positive("A penalty", l1)
    solver, pairs, frames = fitter.solver(), fitter.space.edge_set.labels(fitter.table.names), []
    for l1 in _shown(sorted(penalties, reverse=True), "Path", progress):
        estimates = _edges(fitter, solver, l1, rough=not fitter.exact)
        frames.append(pairs.assign(l1=l1, estimate=estimates))
    return pd.concat(frames, ignore_index=True)[["l1", "source", "target", "estimate"]]


def stability_selection(
    family: FamilyLike,
    data: Any,
    l1: float | None = None,
    *,
    num_subsamples: int = 50,
    method: Method | None = None,
    enumeration: bool = True,
    missing: str = "keep",
    seed: int = 0,
    progress: bool = False,
) -> pd.DataFrame:
    """How often each edge survives the penalty in random halves of the rows.

    The table has the columns source, target, stability and selected (stability ≥ 0.75). Its
    ``attrs`` hold ``l1`` and ``expected_false_edges``, the bound of Meinshausen and Bühlmann
    (2010) on the selected edges that are not real. By default λ is chosen to make that about 1.
    """
    require_count("num_subsamples", num_subsamples, 2)
    fitter = Fitter(family, data, method, enumeration, missing, seed)
    table = fitter.space.edge_set.labels(fitter.table.names)
    if l1 is None:
        l1 = _penalty_for(fitter, ((2 * _STABLE - 1) * len(table)) ** 0.5)
    require_positive("l1", l1)
    chosen, start = [], None
    for _ in _shown(range(num_subsamples), "Subsamples", progress):
        solver = fitter.solver(_half(fitter))
        solver.position = solver.position if start is None else start
        chosen.append(_edges(fitter, solver, l1) != 0)
        start = solver.position
    stability = np.mean(chosen, axis=0)
    table = table.assign(stability=stability, selected=stability >= _STABLE)
    bound = stability.sum() ** 2 / ((2 * _STABLE - 1) * len(table))
    table.attrs = {"l1": float(l1), "expected_false_edges": float(bound)}
    return table


def cross_validate(fitter: Fitter, num_folds: int, progress: bool) -> pd.DataFrame:
    """For each λ, the held-out log-likelihood per row and its standard error over the folds.

    λ falls until two values in a row have done worse than the best.
    """
    require_count("The number of folds", num_folds, 2)
    data = fitter.data
    clustered = fitter.table.design.cluster is not None
    if fitter.num_units < (1 if clustered else 2) * num_folds:
        raise InputError(
            f"{fitter.num_units} {'clusters' if clustered else 'rows'} are too few for {num_folds} "
            "folds. Give --l1 a number, or use fewer folds with --folds."
        )
    order = fitter.shuffled()
    fold = np.arange(len(order)) % num_folds
    training = [fitter.subsample(order[fold != index]) for index in range(num_folds)]
    solvers = [fitter.solver(counts) for counts in training]
    # Far above the noise in the gradient, a penalty only shrinks real edges.
    noise, largest = _noise(fitter), _largest_penalty(fitter)
    first = min(largest, 5 * noise.max())
    count = 1 + np.ceil(np.log(min(first, np.median(noise)) / 50 / first) / np.log(_RATIO))
    rows: list[tuple[float, ...]] = []
    for l1 in _shown(first * _RATIO ** np.arange(count), "Cross-validation", progress):
        totals, sizes, edges = np.zeros((3, num_folds))
        for index, (solver, counts) in enumerate(zip(solvers, training, strict=True)):
            edges[index] = np.count_nonzero(_edges(fitter, solver, l1))
            # Exact zeros would change which rows need a sum, and each new set compiles anew.
            theta, held_out = np.where(solver.theta, solver.theta, 1e-30), data.counts - counts
            budget = ONCE.allowed(fitter.enumeration)
            log_q = clamped_log_z(
                fitter.space, theta, data.codes, fitter.rng, budget, not fitter.exact
            )[0]
            offsets = pattern_offsets(data, theta, fitter.rng, budget)[0]
            log_q -= offsets[fitter.space.pattern_of(data.codes)]
            totals[index], sizes[index] = held_out @ (log_q - solver.log_z()), held_out.sum()
        error = np.std(totals[sizes > 0] / sizes[sizes > 0]) / (num_folds - 1) ** 0.5
        rows.append((l1, totals.sum() / max(sizes.sum(), 1), error, edges.mean()))
        if np.argmax([row[1] for row in rows]) < len(rows) - 2:
            break
    table = pd.DataFrame(rows, columns=["l1", "log_likelihood", "se", "num_edges"])
    return table.assign(
        log_likelihood=table.log_likelihood + mean_log_within(fitter.space, fitter.table)
    )


def _edges(fitter: Fitter, solver: Any, l1: float, rough: bool = True) -> np.ndarray:
    theta = solver.solve(l1, rough)
    if solver.collapsed:
        raise InputError(
            f"At l1 = {l1:.3g} the diagonal method's weights collapsed, so its fits cannot be "
            "compared. Use the default method."
        )
    return fitter.space.variables(theta)["edges"]


def _half(fitter: Fitter) -> np.ndarray:
    return fitter.subsample(fitter.shuffled()[: fitter.num_units // 2])


def _penalty_for(fitter: Fitter, num_edges: float) -> float:
    """The least λ at which halves of the rows give no more than ``num_edges`` edges on average."""
    solvers, least = [fitter.solver(_half(fitter)) for _ in range(6)], _noise(fitter).min() / 10

    def allowed(l1: float) -> bool:
        counts = [np.count_nonzero(_edges(fitter, solver, l1)) for solver in solvers]
        return bool(l1 > least and np.mean(counts) <= num_edges)

    l1, ratio = 1.5 * _largest_penalty(fitter), _RATIO
    while allowed(ratio * l1):
        l1 *= ratio
    for _ in range(4):  # bisection
        ratio **= 0.5
        l1 *= ratio if allowed(ratio * l1) else 1
    return l1


def _noise(fitter: Fitter) -> np.ndarray:
    """(pairs,) the standard error of each edge's gradient."""
    return fitter.coordinates.scales / fitter.data.num_rows**0.5


def _largest_penalty(fitter: Fitter) -> float:
    """A little more than the steepest slope of an edge at the independence model."""
    space, data = fitter.space, fitter.data
    seen, scores = (space.by_score(data.codes) != GAP)[:, None], space.scores_at(data.codes.clip(0))
    means = fitter.coordinates.centres / (2 * space.signs)
    centred = (scores - means[..., None]) * seen
    slopes = space.pack(np.zeros(0), centred * data.counts, centred) / data.num_rows
    cells = space.cell_set.partition
    steepest = (
        -slopes if space.edge_set.one_sided else cells.norms(slopes) / cells.sizes**0.5
    ).max()
    return float(1.05 * max(steepest, _noise(fitter).min() / 10))


def _shown(items: Iterable, label: str, progress: bool) -> Iterable:
    return tqdm(items, label, leave=False, disable=None if progress else True)

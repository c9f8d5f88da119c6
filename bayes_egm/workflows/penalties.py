"""Choosing edges: the path over the penalty λ, cross-validation, extended BIC and stability."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from tqdm.auto import tqdm

from bayes_egm.engine import clamped_log_z, unit_offsets
from bayes_egm.errors import InputError, require_count, require_positive
from bayes_egm.model import GAP
from bayes_egm.optimisers.assessment import mean_log_within, sparing_budget
from bayes_egm.optimisers.methods import Method
from bayes_egm.workflows.family_source import FamilyLike
from bayes_egm.workflows.fitter import Fitter

#: Between neighbouring penalties in cross-validation, and under the extended BIC.
_RATIO, _FINE_RATIO = 0.6, 0.75
#: In rows' worth. It keeps a refitted edge with an empty cell finite, and hardly moves the others.
_REFIT_PENALTY = 0.1
_PATIENCE, _WEAKEST = 3, 0.01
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
    if fitter.num_clusters < (1 if clustered else 2) * num_folds:
        raise InputError(
            f"{fitter.num_clusters} {'clusters' if clustered else 'rows'} are too few for "
            f"{num_folds} folds. Give --l1 a number, or use fewer folds with --folds."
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
            held_out = data.counts - counts
            totals[index], sizes[index] = (
                held_out @ _row_log_likelihoods(fitter, solver),
                held_out.sum(),
            )
        error = np.std(totals[sizes > 0] / sizes[sizes > 0]) / (num_folds - 1) ** 0.5
        rows.append((l1, totals.sum() / max(sizes.sum(), 1), error, edges.mean()))
        if np.argmax([row[1] for row in rows]) < len(rows) - 2:
            break
    table = pd.DataFrame(rows, columns=["l1", "log_likelihood", "se", "num_edges"])
    return table.assign(
        log_likelihood=table.log_likelihood + mean_log_within(fitter.space, fitter.table)
    )


def extended_bic(fitter: Fitter, gamma: float, progress: bool) -> tuple[pd.DataFrame, np.ndarray]:
    """Each λ's graph, scored by its refit, and the weights of u that refit the best one.

    The criterion is −2 n ℓ + k (log n + 4 γ log p) for k parameters in edges (Foygel and Drton,
    2010). The penalty that finds the last true edges also admits false ones, so an edge is dropped
    if its refitted size cannot pay its price. λ falls until three values have done no better.
    The best graph then sheds its weakest edges for as long as that helps.
    """
    space, data, cells = fitter.space, fitter.data, fitter.space.cell_set.partition
    if fitter.table.design.is_survey:
        raise InputError(
            "The extended BIC counts independent rows of equal weight, which a survey's are not. "
            "To find the graph, use stability selection, or sample a model that selects edges."
        )
    price = np.log(data.num_rows) + 4 * gamma * np.log(space.num_nodes)
    lasso, refit = fitter.solver(), fitter.solver()
    lightest = fitter.coordinates.penalty(_REFIT_PENALTY / data.num_rows).weights

    def squares(solver: Any) -> np.ndarray:
        """(1 + moderators, edges) about the Wald statistic of each, for each of its cells."""
        terms = solver.position[space.pair_terms].reshape(-1, len(space.cell_set))
        return data.num_rows * cells.sums(terms**2) / cells.sizes

    def refitted(kept: np.ndarray) -> np.ndarray:
        weights = lightest.copy()
        weights[space.pair_terms][~kept[:, cells.block_of].ravel()] = np.inf
        refit.position = np.where(np.isinf(weights), 0, refit.position)
        _edges(fitter, refit, weights)
        return weights

    rows: list[tuple] = []
    graphs: list[tuple[np.ndarray, np.ndarray]] = []

    def improves(l1: float, kept: np.ndarray) -> bool:
        """Refit and score a graph, and say whether it is the best so far."""
        graphs.append((refitted(kept), refit.position))
        score = data.counts @ _row_log_likelihoods(fitter, refit) / data.num_rows
        score += mean_log_within(space, fitter.table)
        criterion = price * (kept @ cells.sizes).sum() - 2 * data.num_rows * score
        rows.append((l1, score, criterion, kept.any(axis=0).sum()))
        return all(criterion < row[2] for row in rows[:-1])

    largest, noise = _largest_penalty(fitter), np.median(_noise(fitter))
    count = 1 + np.ceil(np.log(min(1, noise / largest) / 4) / np.log(_FINE_RATIO))
    last, stalls = np.zeros(0, bool), 0
    for l1 in _shown(largest * _FINE_RATIO ** np.arange(count), "Extended BIC", progress):
        _edges(fitter, lasso, l1)
        refitted(squares(lasso) > 0)
        if not np.array_equal(kept := squares(refit) > price, last):
            last, stalls = kept, 0 if improves(l1, kept) else stalls + 1
        else:  # at a larger λ, a graph that stays the same may only be waiting for weaker edges
            stalls += l1 < price**0.5 * noise
        if stalls == _PATIENCE:
            break
    # Among strongly linked nodes those statistics are too large, and false edges slip through.
    best = int(np.argmin([row[2] for row in rows]))
    l1, refit.position = rows[best][0], graphs[best][1]
    while (sizes := squares(refit)).any():
        if not improves(l1, sizes > np.quantile(sizes[sizes > 0], _WEAKEST)):
            break
    table = pd.DataFrame(rows, columns=["l1", "log_likelihood", "ebic", "num_edges"])
    return table, graphs[table.ebic.idxmin()][0]


def _row_log_likelihoods(fitter: Fitter, solver: Any) -> np.ndarray:
    """The log-likelihood of each distinct row at the solver's last solution."""
    # Exact zeros would change which rows need a sum, and each new set compiles anew.
    theta, data = np.where(solver.theta, solver.theta, 1e-30), fitter.data
    budget, rough = sparing_budget(fitter.space, fitter.enumeration), not fitter.exact
    log_q = clamped_log_z(fitter.space, theta, data.codes, fitter.rng, budget, rough)[0]
    offsets = unit_offsets(data, theta, fitter.rng, budget)[0]
    return log_q - offsets[fitter.space.unit_of(data.codes)] - solver.log_z()


def _edges(fitter: Fitter, solver: Any, l1: float | np.ndarray, rough: bool = True) -> np.ndarray:
    theta = solver.solve(l1, rough)
    if solver.collapsed:
        raise InputError(
            "The diagonal method's weights collapsed"
            + (f" at l1 = {l1:.3g}" if isinstance(l1, float) else "")
            + ", so its fits cannot be compared. Use the default method."
        )
    return fitter.space.variables(theta)["edges"]


def _half(fitter: Fitter) -> np.ndarray:
    return fitter.subsample(fitter.shuffled()[: fitter.num_clusters // 2])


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

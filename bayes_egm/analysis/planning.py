"""Planning a sample: how wide the intervals will be, and how many edges will be found.

A sample of n rows acts nearly as a normal measurement of θ whose precision is n times the Fisher
information. Such measurements are simulated, and each gets the posterior of the default lasso, by
expectation propagation. That is quick, and allows for the shrinkage that narrows small samples.
"""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import log_ndtr, ndtri, softmax
from threadpoolctl import threadpool_limits

from bayes_egm.analysis.edge_rows import own_edges, supported_pairs
from bayes_egm.analysis.simulation import graph_of_theta
from bayes_egm.data.matrix import read_matrix
from bayes_egm.data.phrases import columns_named, counted
from bayes_egm.engine import generator, mixed_draws
from bayes_egm.errors import InputError, distrust, require_count, require_positive
from bayes_egm.fitted import INTERVAL, Fitted, Graph
from bayes_egm.model import ISING, Family
from bayes_egm.results import Run
from bayes_egm.results.loading import load_any

logger = logging.getLogger("bayes_egm")

_SIZES = (100, 250, 500, 1000, 2000, 5000, 10_000)
_FEWEST_ROWS, _MOST_ROWS = 20, 10**7
_MOST_PARAMETERS = 2000
#: States behind the information: for each parameter, and at least.
_STATES_PER_PARAMETER, _FEWEST_STATES, _STATES_AT_ONCE = 30, 2**14, 4096
#: Simulated studies hold about this many edges in all.
_EDGES_IN_ALL, _MOST_STUDIES = 2000, 300
_MOST_PASSES, _DAMPING, _TOLERANCE = 30, 0.7, 5e-3
#: A column that differs from its commonest value less often than this says little.
_RARE = 0.02
_REACH = float(ndtri((1 + INTERVAL) / 2))


@dataclass(frozen=True, eq=False, repr=False)
class Plan:
    """What samples of several sizes would show, if the network is as assumed.

    Attributes:
        table: rows; width, the mean width of the edges' 95% intervals under the default prior;
            width_without_prior, that of a maximum-likelihood fit; found, the expected share of
            the true edges whose interval excludes zero on the right side; and false, the same
            share of the edges that are exactly zero.
        targets: for "found" and any "width", the value to reach.
        rows_needed: for each target, the rows that reach it; None if ten million do not.
        num_edges: how many edges count as true.
    """

    table: pd.DataFrame
    targets: dict[str, float]
    rows_needed: dict[str, int | None]
    num_edges: int

    def __repr__(self) -> str:
        lines = [self.table.to_string(index=False, float_format="{:.3f}".format)]
        for name, rows in self.rows_needed.items():
            goal = f"a mean width of {self.targets[name]:g}"
            if name == "found":
                goal = f"finding {self.targets[name]:.0%} of the {counted(self.num_edges, 'edge')}"
            needed = f"over {_MOST_ROWS:,}" if rows is None else f"about {rows:,}"
            lines.append(f"For {goal}, you need {needed} rows.")
        return "\n".join(lines)


def plan(
    source: Any,
    sizes: Sequence[int] | None = None,
    *,
    found: float = 0.8,
    width: float | None = None,
    smallest: float | None = None,
    family: Family | None = None,
    graph: str | None = None,
    seed: int = 0,
) -> Plan:
    """The expected width of intervals and share of edges found, for samples of several sizes.

    Rows are taken to be complete and independent, but for a run's own design effect. Widths are on
    the scale of the pictures: θ, or standardised weights for mixed nodes.

    Args:
        source: a posterior or a fit, or its folder; or a guessed θ, as for ``simulate`` or in a
            file. A matrix whose diagonal is empty gets binary nodes with means of one half.
        sizes: numbers of rows. By default, seven from 100 to 10,000.
        found: the share of the true edges to find.
        width: a mean width to reach.
        smallest: edges at least this large count as true. By default, those that a result
            supports, or that a guess does not set to zero.
        family: of a guess; Ising by default.
        graph: the group, if the run has several.
    """
    sizes = _SIZES if sizes is None else np.atleast_1d(sizes).tolist()
    for size in sizes:
        require_count("A sample size", size, _FEWEST_ROWS)
    require_positive("The width to reach", 1 if width is None else width)
    require_positive("The smallest edge", 1 if smallest is None else smallest)
    require_positive("The share of edges to find", found)
    if found >= 1:
        raise InputError(f"The share of edges to find is {found}. Give one below 1, such as 0.8.")

    rng = generator(seed)
    model, true, effect = _assumed(source, family, graph)
    space = model.space.unshifted
    theta = model.draws.mean(axis=(0, 1), dtype=float)[: space.size]
    true = true if smallest is None else np.abs(space.edge_sizes(theta[space.pairs])) >= smallest
    true, signed = (x[space.cell_set.edge_of] for x in (true & space.signed, space.signed))
    if not true.any():
        raise InputError(
            "No edge with a sign counts as true, so there is nothing to find. Name the least size "
            "that matters with --smallest, or start from a guessed network."
        )
    study = _studies(
        theta[space.pairs], _information(model, theta, rng) / effect, true, signed, rng
    )
    targets = {"found": found} | ({} if width is None else {"width": width})
    with threadpool_limits(1, "blas"):  # the matrices are too small to share out
        table = pd.DataFrame([{"rows": size} | study(size) for size in sorted(set(sizes))])
        needed = {name: _rows_needed(study, name, goal, sizes) for name, goal in targets.items()}
    return Plan(table, targets, needed, int(true.sum()))


def _assumed(
    source: Any, family: Family | None, name: str | None
) -> tuple[Graph, np.ndarray, float]:
    """The graph, which pairs are true edges, and the design effect."""
    if isinstance(source, str | PathLike):
        is_result = Path(source).is_dir() or Path(source).suffix == ".nc"
        source = load_any(Path(source)) if is_result else read_matrix(source)
    if not isinstance(source, Fitted):
        if (
            isinstance(source, pd.DataFrame | np.ndarray)
            and source.ndim == 2
            and pd.isna(np.diag(source)).all()
        ):
            source = pd.DataFrame(source).fillna(0).rename(columns=str)
            source = (
                source - np.diag(source.sum(axis=1)) if len(source) == source.shape[1] else source
            )
        model = graph_of_theta(source, family or ISING)
        return model, model.edges[0] != 0, 1.0
    if family is not None:
        raise InputError("A fit or a posterior has its own family. Leave `family` out.")
    model, effect = source.graph(name), 1.0
    distrust("This plan rests on a doubtful result, and", source.problems)
    if isinstance(source, Run):
        effect = (source.diagnostics.get("design_effect") or {"mean": 1.0})["mean"]
    return model, supported_pairs(source, model, own_edges(source, model)), effect


def _information(model: Graph, theta: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(cells, cells) of one row about the edges, with the node terms unknown."""
    space = model.space.unshifted
    if not model.visible.all() or space.negative_edges:
        raise InputError("A plan needs edges of either sign, and no hidden units.")
    if space.size > _MOST_PARAMETERS:
        raise InputError(
            f"The network has {space.size:,} parameters, and a plan takes {_MOST_PARAMETERS:,}, "
            "which is about 60 binary nodes. Plan for a part of it."
        )
    count = max(_FEWEST_STATES, _STATES_PER_PARAMETER * space.size)
    codes = mixed_draws(space, theta[None], count, rng)
    commonest = np.array([np.unique(node, return_counts=True)[1].max() for node in codes])
    if rare := np.array(model.names)[commonest > (1 - _RARE) * count].tolist():
        logger.warning(
            "Under this network, %s would hardly vary, and small samples would do worse than "
            "planned. In a guess, check the node terms on the diagonal, or leave it empty.",
            columns_named(rare),
        )
    mean, covariance = space.sum_statistics(codes, np.full(count, 1 / count)), 0.0
    for part in np.array_split(codes, count // _STATES_AT_ONCE, axis=1):
        centred = space.statistics(part) - mean
        covariance += centred.T @ centred / count
    nodes, pairs, whole = slice(space.num_node_terms), space.pairs, np.asarray(covariance)
    explained = whole[pairs, nodes] @ np.linalg.pinv(whole[nodes, nodes]) @ whole[nodes, pairs]
    # The inverse of a sample covariance is too large by this factor.
    bias = count / (count - space.size)
    return bias * (whole[pairs, pairs] - explained) + np.eye(len(explained)) / count**2


def _studies(
    cells: np.ndarray,
    information: np.ndarray,
    true: np.ndarray,
    signed: np.ndarray,
    rng: np.random.Generator,
) -> Callable[[int], dict[str, float]]:
    """From n to a row of the table. Every n gets the same noise, so that the curves are smooth."""
    count = int(np.clip(_EDGES_IN_ALL // len(cells), 1, _MOST_STUDIES))
    noise = rng.standard_normal((count, len(cells))) @ np.linalg.cholesky(information).T
    errors, absent = np.sqrt(np.linalg.inv(information).diagonal()), signed & (cells == 0)

    @cache
    def study(size: int) -> dict[str, float]:
        evidence = size * information @ cells + size**0.5 * noise
        _, spreads, positive = lasso_posterior(size * information, evidence)
        clear = np.sign(positive - 0.5) * (np.abs(positive - 0.5) > INTERVAL / 2)
        return {
            "width": 2 * _REACH * spreads[:, signed].mean(),
            "width_without_prior": 2 * _REACH * errors[signed].mean() / size**0.5,
            "found": (clear == np.sign(cells))[:, true].mean(),
            "false": (clear != 0)[:, absent].mean() if absent.any() else np.nan,
        }

    return study


def lasso_posterior(precision: np.ndarray, evidence: np.ndarray) -> tuple[np.ndarray, ...]:
    """(k, d) means, sds and P(θ > 0), for log-likelihoods evidence · θ − θᵀ precision θ / 2."""
    rate = np.full((len(evidence), 1), np.sqrt(np.median(precision.diagonal())) / 2)
    sites, leans, identity = rate**2 / 2 + 0 * evidence, 0 * evidence, np.eye(len(precision))
    for _ in range(_MOST_PASSES):
        covariances = np.linalg.inv(precision + sites[:, None] * identity)
        variances = covariances.diagonal(axis1=1, axis2=2)
        means = (covariances @ (evidence + leans)[..., None])[..., 0]
        # Each edge without its own normal stand-in, and with the Laplace density in its place.
        bends = np.maximum(1 / variances - sites, 1e-9 * sites)
        slopes = means / variances - leans
        centres = (np.array([slopes, -slopes]) - rate) / np.sqrt(bends)
        logs = centres**2 / 2 + log_ndtr(centres)
        shares, sizes = softmax(logs, axis=0), centres + np.exp(-logs) / np.sqrt(2 * np.pi)
        mean = (shares[0] * sizes[0] - shares[1] * sizes[1]) / np.sqrt(bends)
        variance = np.maximum((shares * (1 + centres * sizes)).sum(axis=0) / bends - mean**2, 1e-30)
        new_sites = np.maximum(1 / variance - bends, 1e-6 * rate**2)
        sites += _DAMPING * (new_sites - sites)
        leans += _DAMPING * (mean * (new_sites + bends) - slopes - leans)
        new_rate = 1 / ((shares * sizes).sum(axis=0) / np.sqrt(bends)).mean(axis=1, keepdims=True)
        change = max(abs(new_rate / rate - 1).mean(), (abs(mean - means) / variance**0.5).mean())
        rate = new_rate
        if change < _TOLERANCE:
            break
    return mean, np.sqrt(variance), shares[0]


def _rows_needed(
    study: Callable[[int], dict[str, float]], name: str, goal: float, known: Sequence[int]
) -> int | None:
    """By bisection from the ``known`` sizes, to within 3%, and rounded up to two digits."""

    def reaches(size: int) -> bool:
        return study(size)[name] >= goal if name == "found" else study(size)[name] <= goal

    high = min(filter(reaches, known), default=_MOST_ROWS)
    low = max((size for size in known if size < high), default=_FEWEST_ROWS)
    if not reaches(high):
        return None
    while high > 1.03 * low + 1:
        middle = round((low * high) ** 0.5)
        low, high = (low, middle) if reaches(middle) else (middle, high)
    step = 10 ** (len(str(high)) - 2)
    return -(-high // step) * step

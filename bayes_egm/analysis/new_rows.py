"""θ for rows that a model has not seen, whose subjects and sites it may or may not know."""

import jax
import numpy as np
import pandas as pd

from bayes_egm.data.design import MOMENT, Design
from bayes_egm.errors import InputError
from bayes_egm.fitted import Graph
from bayes_egm.model import Array, StateSpace, spaced
from bayes_egm.terms.regressors import under
from bayes_egm.terms.residuals import label_means
from bayes_egm.terms.varying import Shifts


def under_design(
    graph: Graph, space: StateSpace, design: Design, num_draws: int, rng: np.random.Generator
) -> tuple[StateSpace, Array, np.ndarray]:
    """``space`` under the new rows' design, each row's unit in it, and (draws, d) θ.

    A new label takes the average networks, and the levels of a known one that is picked afresh for
    each draw.
    """
    if graph.has_own_shifts:
        raise InputError(
            "Only the model file knows the shifts of new rows, and a run never runs it again. Add "
            "the rows to the data, with missing values to predict, sample, and call "
            "`missing_cells`."
        )
    strangers = [n for n in design.factors if n in design.levels and (design.index(n) < 0).any()]
    if not (strangers or graph.varying):
        return *under(space, design), graph.pooled(num_draws)
    total = graph.draws[..., 0].size
    picks = spaced(total, num_draws) if total > 1 else np.zeros(num_draws, int)
    thetas, own = list[np.ndarray](), graph.space
    for at in zip(*np.unravel_index(picks, graph.draws.shape[:2]), strict=True):
        theta = graph.draws[at].astype(float)
        # A new label has the index −1, and so the zeros at the end.
        varying = jax.tree.map(lambda x, at=at: np.append(x[at], 0 * x[at][:1], 0), graph.varying)
        shifts = Shifts(varying=varying)
        if strangers:
            shift = np.sum(
                [_new_levels(graph, design, n, theta, shifts, rng) for n in strangers], 0
            )
            shifts = shifts._replace(shift=shift, unit=np.arange(len(shift)))
        if not thetas:
            index, counts = shifts.taken(design)
        *edges, nodes = shifts.values(design, index)
        parts = [theta, *(own.typed_cells(x, -1) for x in edges), own.typed_scores(nodes, -1)]
        thetas.append(np.concatenate([np.ravel(x) for x in parts]))
    return *under(space, design, index, counts), np.array(thetas)


def _new_levels(
    graph: Graph,
    design: Design,
    name: str,
    theta: np.ndarray,
    shifts: Shifts,
    rng: np.random.Generator,
) -> np.ndarray:
    """(n, A) as typed, and zero in the rows of a known label."""
    known, effects = graph.design, graph.space.effects(graph.space.typed(theta))
    levels = np.zeros((len(known.levels[name]), effects.shape[1]))
    for regressor, own in zip(known.regressors, effects, strict=True):
        if regressor.column == name:
            levels[known.levels[name].index(str(regressor.level))] = own
    if name != design.subject:
        levels += sum(own.nodes[:-1] for own in shifts.varying if own.column == name)
    labels = pd.factorize(design.columns[name])[0]
    picked = rng.integers(len(levels), size=labels.max() + 1)[labels]
    found = levels[picked]
    if name == design.subject:
        found = found + _from_earlier_rows(known, design, levels, picked, rng)
    return found * (design.index(name) < 0)[:, None]


def _from_earlier_rows(
    known: Design, design: Design, levels: np.ndarray, picked: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """(n, A) how far the mean of a new subject's rows so far moves the picked subject's levels.

    This is the ensemble Kalman update, in which the known subjects are the ensemble.
    """
    name, lags = str(design.subject), known.of_role("lag")
    before, index = known.matrix(lags).T, known.index(name)
    means = label_means(before, index)
    within = np.atleast_2d(np.cov((before - means[index]).T, ddof=len(means))) + 1e-6 * np.eye(
        len(lags)
    )
    rows = pd.DataFrame(design.matrix(lags).T).iloc[np.argsort(design.columns[MOMENT])]
    own = rows.groupby(pd.Series(design.columns[name]))
    counts = 1 + own.cumcount().sort_index().to_numpy()[:, None]
    noise = rng.multivariate_normal(np.zeros(len(lags)), within, len(counts)) / counts**0.5
    surprises = own.cumsum().sort_index().to_numpy() / counts - means[picked] - noise
    centred = (means - means.mean(axis=0)) / len(means)
    totals = centred.T @ means + within / counts[..., None]
    return np.linalg.solve(totals, surprises[..., None])[..., 0] @ centred.T @ levels

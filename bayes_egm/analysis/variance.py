"""Where each node's variance comes from."""

import jax
import numpy as np
import pandas as pd
import scipy.linalg

from bayes_egm.analysis.graphs import each_graph
from bayes_egm.engine import filled, generator
from bayes_egm.errors import InputError
from bayes_egm.fitted import Graph, describe, graphs_of
from bayes_egm.model import GAP, StateSpace, spaced
from bayes_egm.results import Run

#: A draw costs in proportion to its rows, so a small table affords more of them.
_MOST_DRAWS, _MOST_ROWS, _ROWS_IN_ALL = 1000, 2000, 120_000
_SOURCES = {"covariate": "covariates", "curve": "covariates", "trend": "trends"}
_BEFORE, _TRAITS, _NODES = "the row before", "traits", "other nodes"


def variance_explained(posterior: Run, *, seed: int = 0) -> pd.DataFrame:
    """The share of each node's variance that each part of the model explains, with 95% intervals.

    The columns are node, source, mean, sd, lower and upper. The sources are the covariates, any
    trends, each random effect, the subjects, the row before, the traits and the other nodes. Each
    gets what it adds to those before it, whether it acts on the node itself or through the others.
    What is left of 1 is unexplained. A count's variance is that of log(1 + x).
    """
    rng = generator(seed)
    if not all(map(has_sources, graphs := graphs_of(posterior, Run))):
        raise InputError(
            "Only the other nodes explain a node of this model. Use `analysis.predictability`."
        )
    return each_graph(graphs, lambda graph: _explained(graph.by_row, rng))


def has_sources(graph: Graph) -> bool:
    return graph.by_row.space.varies or graph.traits is not None


def _explained(graph: Graph, rng: np.random.Generator) -> pd.DataFrame:
    rows, shares = spaced(len(graph.values), _MOST_ROWS), []
    if graph.design.weights is not None:
        rows = rng.choice(len(graph.values), _MOST_ROWS, p=graph.weights / graph.weights.sum())
    codes = graph.codes[:, rows].astype(np.int32)
    if (codes == GAP).any():
        codes = filled(graph.space, graph.pooled(1), codes, rng)[0]
    count = min(_MOST_DRAWS, _ROWS_IN_ALL // len(rows))
    picks = np.unravel_index(spaced(graph.draws[..., 0].size, count), graph.draws.shape[:2])
    for at in zip(*picks, strict=True):
        sources, fields, bends = _sources(graph, at, rows, codes, rng)
        shares.append(_shares(graph.space, graph.draws[at] * 1.0, codes, sources, fields, bends))
    cells = pd.MultiIndex.from_product([graph.names, [*sources, _NODES]], names=["node", "source"])
    return cells.to_frame(index=False).join(describe(np.reshape(shares, (len(shares), -1))))


def _sources(
    graph: Graph, at: tuple, rows: np.ndarray, codes: np.ndarray, rng: np.random.Generator
) -> tuple[dict[str, np.ndarray], np.ndarray, np.ndarray]:
    """At one draw: each source's (A, n) shifts, the whole of them, and (p, K) further logits.

    Given a row's traits, the couplings are the residual ones, and the node terms lose ½ |W s|².
    """
    space, design, theta = graph.space, graph.design, graph.draws[at].astype(float)
    names = _SOURCES | {"subject": str(design.subject), "lag": _BEFORE}
    own = np.array([names.get(regressor.role, regressor.role) for regressor in design.regressors])
    values, effects = space.units.regressors_of(space.unit_of(codes)), space.effects(theta)
    sources = {name: effects[own == name].T @ values[own == name] for name in own.tolist()}
    for part in jax.tree.map(lambda x: x[at], graph.varying):
        if part.column in design.random_effects:
            levels = space.typed_scores(part.nodes, -1)
            sources[part.column] = levels[design.index(part.column)[rows]].T
    order = [*_SOURCES.values(), *design.random_effects, *sorted(sources, key=_BEFORE.__eq__)]
    sources = {name: sources[name] for name in order if name in sources}
    scores, bends = space.scores_at(codes), np.zeros(space.values.shape)
    fields = (space.row_shifts(theta, codes) + 0 * scores)[:, 0]
    if graph.has_own_shifts:
        sources["shifts"] = fields - sum(sources.values())
    if graph.traits is not None:
        weights = graph.traits[at].astype(float)
        traits = weights @ scores[:, 0] + rng.standard_normal((len(weights), len(rows)))
        sources[_TRAITS] = weights.T @ traits
        theta[space.pairs] -= space.through_traits(weights)
        bends -= (np.einsum("pkw,tpw->pkt", space.node_scores, weights[:, space.slots]) ** 2).sum(
            2
        ) / 2
    return (
        sources,
        fields + sources.get(_TRAITS, 0) + space.fields(theta, scores, codes)[:, 0],
        bends,
    )


def _shares(
    space: StateSpace,
    theta: np.ndarray,
    codes: np.ndarray,
    sources: dict[str, np.ndarray],
    fields: np.ndarray,
    bends: np.ndarray,
) -> np.ndarray:
    """(p, sources + 1), by regressing each node's conditional mean on the sources so far.

    Their shifts of every node serve, and the mean that they alone would give this one.
    """

    def moments(fields: np.ndarray) -> np.ndarray:
        masses = space.masses(space.logits_under(theta, fields[:, None], codes) + bends[..., None])
        tables = np.array([space.node_scores, space.node_scores**2])
        return np.einsum("mpkw,pkn->mpwn", tables, masses)[:, space.slots >= 0]

    (means, squares), count = moments(fields), fields.shape[1]
    within, left = (squares - means**2).mean(axis=1), [means.var(axis=1, ddof=1)]
    shifts = [own - own.mean(axis=1, keepdims=True) for own in sources.values()]
    for stop in range(1, 1 + len(shifts)):
        axes = scipy.linalg.orth(np.vstack([np.ones(count), *shifts[:stop]]).T, 1e-6)
        alone = moments(fields.mean(axis=1, keepdims=True) + sum(shifts[:stop]))[0]
        rest, alone = (x - x @ axes @ axes.T for x in (means, alone))
        explained = (rest * alone).sum(axis=1) ** 2 / ((alone**2).sum(axis=1) + 1e-12)
        left.append(((rest**2).sum(axis=1) - explained) / max(count - axes.shape[1] - 1, 1))
    steps = -np.diff(np.minimum.accumulate(left), axis=0, append=0)
    return space.by_node(steps.T) / space.by_node((left[0] + within)[:, None])

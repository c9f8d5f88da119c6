"""Which nodes matter: centrality and predictability."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import softmax

from bayes_egm.analysis.graphs import each_graph, edge_blocks, recoupled
from bayes_egm.engine import generator, run_sweeps
from bayes_egm.fitted import Fitted, Graph, describe, graphs_of
from bayes_egm.model import GAP, Rows, StateSpace
from bayes_egm.results import Run

MEASURES = ("strength", "expected_influence")

_CENTRALITY_DRAWS, _PREDICTABILITY_DRAWS = 4000, 200
_MOST_CELLS, _FEWEST_ROWS = 100_000, 200
_BURN_IN, _SWEEPS, _HIDDEN_SWEEPS = 20, 2, 10


def centrality(posterior: Fitted) -> pd.DataFrame:
    """Each node's strength, Σ_k |θ_jk|, and expected influence, Σ_k θ_jk, with 95% intervals.

    The columns are node, measure, mean, sd, lower, upper and probability_highest, the posterior
    probability that the node comes first on that measure. An edge to a hidden unit counts in
    strength only, since flipping the unit changes its sign. With mixed nodes the sums are of
    standardised weights. A nominal node's edges have no sign, and it has no expected influence.
    """
    graphs_of(posterior)
    return each_graph(posterior.networks, centrality_of)


def centrality_draws(graph: Graph) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Each measure, the names of the nodes that have it, and its (draws, nodes) values."""
    space, shown = graph.space, graph.visible
    j, k = space.edge_set.ends
    ends = (np.tile(np.arange(len(j)), 2), np.concatenate([j, k]))
    incidence = sparse.csr_array((np.ones(2 * len(j)), ends))
    signed = space.edge_set.among(shown) & space.signed
    sums = np.zeros(())
    for pairs, block in edge_blocks(graph, _CENTRALITY_DRAWS):
        if graph.factors is not None:
            block = recoupled(block, graph.factors[:, pairs])
        sums = sums + np.array([x @ incidence[pairs] for x in (abs(block), block * signed[pairs])])
    for measure, draws in zip(MEASURES, sums, strict=True):
        kept = shown if measure == "strength" else shown & space.ordered
        yield measure, np.array(graph.names, object)[kept], draws[:, kept]


def centrality_of(graph: Graph) -> pd.DataFrame:
    tables = []
    for measure, names, draws in centrality_draws(graph):
        first = draws == draws.max(axis=1, keepdims=True, initial=-np.inf)
        highest = (first / first.sum(axis=1, keepdims=True)).mean(axis=0)
        labels = pd.DataFrame({"node": names, "measure": measure})
        tables.append(labels.join(describe(draws)).assign(probability_highest=highest))
    return pd.concat(tables, ignore_index=True)


def predictability(posterior: Run, *, seed: int = 0) -> pd.DataFrame:
    """How much of each node's variance the other columns explain, with 95% intervals.

    With m and v the mean and variance of a node given the rest of its row, the Bayesian R² is
    Var(m) / (Var(m) + mean(v)) over the data's rows. It is 0 for an isolated node. The columns
    are node, mean, sd, lower, upper, then accuracy, the share of observed cells that hold their
    most probable value, and baseline_accuracy, the share that hold the column's commonest.

    Covariates and shifts count among the other columns. Gaps are drawn from their posterior. Hidden
    units are summed out as if independent given a row, which they are in a restricted machine.

    A count's R² is that of log(1 + x), and a nominal node's is the mean over its contrasts. Counts
    and continuous nodes have no accuracy.
    """
    rng = generator(seed)
    return each_graph(graphs_of(posterior, Run), lambda g: _predictability(g.by_row, rng))


def _predictability(graph: Graph, rng: np.random.Generator) -> pd.DataFrame:
    space, shown = graph.space, graph.visible
    most = max(_FEWEST_ROWS, _MOST_CELLS // space.values.size // max(1, (~shown).sum()))
    if graph.design.weights is None:
        given = graph.codes[:, rng.permutation(len(graph.values))[:most]]
    else:
        given = graph.codes[
            :, rng.choice(len(graph.values), most, p=graph.weights / graph.weights.sum())
        ]
    values = space.node_scores if space.kinds else np.nan_to_num(space.values)[..., None]
    gaps, values = given == GAP, values[shown, ..., None]
    codes = Rows.from_codes(space, given).filled(given, rng)
    thetas, given = graph.pooled(_PREDICTABILITY_DRAWS), given[: space.num_nodes]
    explained, hits = [], np.zeros(len(values))
    for index, theta in enumerate(thetas):
        if gaps.any():
            codes = run_sweeps(space, theta, codes, _SWEEPS if index else _BURN_IN, rng, gaps)
        logits = _logits_given_columns(space, theta, codes, shown, rng)
        mass = space.masses(logits) if shown.all() else softmax(logits, axis=1)
        means = (mass[:, :, None] * values).sum(axis=1)
        within = (mass * ((values - means[:, None]) ** 2).sum(axis=2)).sum(axis=1).mean(axis=1)
        between = (means - means[..., :1]).var(axis=2).sum(axis=1)
        explained.append(between / np.maximum(between + within, np.finfo(float).tiny))
        hits += (mass.argmax(axis=1) == given[shown]).sum(axis=1) / len(thetas)
    seen = np.maximum((given[shown] != GAP).sum(axis=1), 1.0)
    seen[space.measured[shown]] = np.nan
    commonest = np.array(
        [np.unique(x[x != GAP], return_counts=True)[1].max(initial=0) for x in given]
    )
    table = pd.DataFrame({"node": graph.columns}).join(describe(np.array(explained)))
    return table.assign(accuracy=hits / seen, baseline_accuracy=commonest[shown] / seen)


def _logits_given_columns(
    space: StateSpace,
    theta: np.ndarray,
    codes: np.ndarray,
    shown: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """(visible, K, rows) log p(x_j = code | the other visible nodes), up to a constant.

    The odds of a code against the row's own are E[q(code, h) / q(own, h)] over h given the row.
    """
    if shown.all():
        return space.conditional_logits(theta, codes)
    kept = np.append(np.ones(space.num_node_terms, bool), space.edge_set.among(shown))
    logits = space.conditional_logits(theta * kept, codes)[shown]
    edges = space.edges(theta)
    free = np.broadcast_to(~shown[:, None], codes.shape)
    masses = softmax(space.conditional_logits(theta, codes), axis=1)
    if edges[~shown][:, ~shown].any():
        for count in range(2, _HIDDEN_SWEEPS + 1):
            codes = run_sweeps(space, theta, codes, 1, rng, free)
            masses += (softmax(space.conditional_logits(theta, codes), axis=1) - masses) / count
    change = (space.scores[..., None] - space.look_up(space.scores, codes)[:, None])[shown]
    for unit in np.flatnonzero(~shown):
        pairs = np.einsum("jkrn,cr->cjkn", change, 2 * space.signs * space.scores[unit])
        ratios = np.exp((pairs * edges[unit, shown, None, None]).clip(-300, 300))
        logits += np.log(np.einsum("cn,cjkn->jkn", masses[unit], ratios))
    return logits

"""What the model implies when one node is held, or its threshold is shifted.

Either change touches only that node's conditional. So one set of states serves every question, when
each state is weighted by how much likelier the change makes the rest of it.
"""

import itertools
import logging
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import softmax

from bayes_egm.analysis.graphs import labels_of, stacked
from bayes_egm.engine import draws_at, generator
from bayes_egm.errors import InputError, require_count, require_positive
from bayes_egm.fitted import Fitted, Graph, describe, graphs_of
from bayes_egm.model import StateSpace, bucket, gaussian

logger = logging.getLogger("bayes_egm")

CAVEAT = "These are what the model implies, and not proof that changing a node would cause them."
#: Each change, and the direction in which a good target moves the others.
CHANGES = {"lowest": -1, "highest": 1, "down": -1, "up": 1}

_MOST_LISTED = 2**14
_DRAWS = {True: 1000, False: 200}
#: Simulated rows for each row of data, at least, and at most. Twenty widen an interval by 2%.
_ROWS = 20, 4096, 32_768
_ROUNDS_FOR_A_FIT = 8
#: In standard deviations: the lowest and the highest of a count or a measurement.
_REACH = 2.0


class WhatIf(NamedTuple):
    """Changes in expected values. Both tables end with mean, sd, lower and upper.

    A fit has no draws, and so gives only the mean.

    Attributes:
        targets: node, change and measure, which is total (the sum score) or others (the same less
            the node itself). probability_best is the posterior probability that this node moves
            the measure furthest in the direction of the change.
        nodes: node, change and outcome: how each other node's mean moves.
    """

    targets: pd.DataFrame
    nodes: pd.DataFrame


def what_if(
    result: Fitted, *, shift: float = 1.0, num_draws: int | None = None, seed: int = 0
) -> WhatIf:
    """How the others move when each node is held at an end, or has its threshold shifted.

    The changes are "lowest", "highest", "down" and "up". The answers are what the model implies,
    and no proof of a cause. They are at the mean of any covariates, and without any cut-off.

    Among mixed nodes, the sum score is in standard deviations, and nominal nodes are left out. A
    count is taken as log(1 + x). Counts and measurements are held at two standard deviations.

    Args:
        shift: what "up" adds to the node's log odds of its next value, and "down" takes away. For
            a count or a measurement it is per standard deviation.
        num_draws: of θ. By default 1,000 where every state can be listed, and otherwise 200.
    """
    require_positive("The shift", shift)
    require_count("The number of draws", num_draws or 1, 1)
    graphs_of(result)
    rng, graphs = generator(seed), result.networks
    tables = zip(*(_what_if(graph, shift, num_draws, rng) for graph in graphs), strict=True)
    return WhatIf(*(stacked(labels_of(graphs), list(part)) for part in tables))


class _Scales(NamedTuple):
    """(p, K) each node's outcome and what a shift multiplies, and (p,) its part in the total."""

    outcomes: np.ndarray
    steps: np.ndarray
    weights: np.ndarray
    ends: np.ndarray  # (p, 2) codes

    @classmethod
    def of(cls, space: StateSpace) -> "_Scales":
        values = np.nan_to_num(space.values)
        if not space.kinds:
            return cls(values, values, np.ones(len(values)), space.extremes)
        z, counted = space.node_scores[..., 0] / gaussian.SCORE, space.binned[:, None]
        weights = space.loadings[:, 0, 0] / gaussian.SCORE
        outcomes = values.copy()
        for node in np.flatnonzero(space.counts):  # two whole bins say what t is in log(1 + x)
            starts, at = values[node], [0, 1] if values[node, 1] == 1 else [1, 2]
            middles = np.log1p((starts[:-1] + starts[1:] - 1)[at] / 2)
            slope, level = np.polyfit(z[node, at], middles, 1)
            outcomes[node], weights[node] = level + slope * z[node], 1 / slope
        distances = np.where(
            space.possible[..., None], abs(z[..., None] - [-_REACH, _REACH]), np.inf
        )
        ends = np.where(counted, distances.argmin(axis=1), space.extremes)
        steps = np.where(counted | space.continuous[:, None], z, values)
        return cls(outcomes, steps, weights, ends)


def _what_if(
    graph: Graph, shift: float, num_draws: int | None, rng: np.random.Generator
) -> tuple[pd.DataFrame, pd.DataFrame]:
    space = replace(graph.space.unshifted, least_total=None)
    kept = np.flatnonzero(graph.visible & space.ordered)
    if len(kept) < 2:
        raise InputError("A what-if question needs two nodes whose values have an order.")
    scales, listed = (
        _Scales.of(space),
        space.num_states <= _MOST_LISTED and not space.continuous.any(),
    )
    thetas = graph.pooled(num_draws or _DRAWS[listed])[:, : space.size]
    rounds = _ROUNDS_FOR_A_FIT if len(thetas) == 1 and not listed else 1
    thetas = thetas.repeat(rounds, axis=0)
    states = _listed(space, thetas) if listed else _drawn(graph, space, thetas, rng)
    moves = np.array(
        [_moves(space, t, *s, scales, shift) for t, s in zip(thetas, states, strict=True)]
    )
    moves = moves.reshape(-1, rounds, *moves.shape[1:]).mean(axis=1)[:, :, kept][..., kept]

    names, others = np.array(graph.names, object)[kept], ~np.eye(len(kept), dtype=bool)
    source, outcome = np.nonzero(others)
    targets, nodes = [], []
    for (change, direction), own in zip(CHANGES.items(), moves.swapaxes(0, 1), strict=True):
        labels = pd.DataFrame({"node": names[source], "change": change, "outcome": names[outcome]})
        nodes.append(labels.join(describe(own[:, others])))
        for measure, sums in (("total", own), ("others", own * others)):
            sums = sums @ scales.weights[kept]
            best = direction * sums.round(12) == (direction * sums.round(12)).max(
                axis=1, keepdims=True
            )
            shares = (best / best.sum(axis=1, keepdims=True)).mean(axis=0)
            labels = pd.DataFrame({"node": names, "change": change, "measure": measure})
            targets.append(labels.join(describe(sums)).assign(probability_best=shares))
    tables = pd.concat(targets, ignore_index=True), pd.concat(nodes, ignore_index=True)
    for table in tables if len(moves) == 1 else ():
        table[table.columns[table.columns.get_loc("sd") :]] = np.nan
    return tables


def _listed(space: StateSpace, thetas: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Every state, and its log weight."""
    codes = np.array(list(itertools.product(*map(np.flatnonzero, space.possible)))).T
    return ((codes, space.log_q(theta, codes)) for theta in thetas)


def _drawn(
    graph: Graph, space: StateSpace, thetas: np.ndarray, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    each, least, most = _ROWS
    logger.info("Simulating rows at each draw for the what-if answers. This can take minutes.")
    count = bucket(int(np.clip(each * len(graph.values) or most, least, most)))
    return ((codes, np.zeros(count)) for codes in draws_at(space, thetas, count, rng))


def _moves(
    space: StateSpace,
    theta: np.ndarray,
    codes: np.ndarray,
    log_weights: np.ndarray,
    scales: _Scales,
    shift: float,
) -> np.ndarray:
    """(changes, p, p) how changing the first node moves the mean of the second."""
    logits, outcomes = space.conditional_logits(theta, codes), space.look_up(scales.outcomes, codes)
    log_weights, table = log_weights - space.log_sums(logits), scales.outcomes[..., None]
    held = [
        (
            space.chosen(logits, end[:, None].repeat(codes.shape[1], 1)),
            space.look_up(scales.outcomes, end[:, None]),
        )
        for end in scales.ends.T
    ]
    tilted = (logits + size * scales.steps[..., None] for size in (-shift, shift, 0))
    shifted = [(space.log_sums(x), (space.masses(x) * table).sum(axis=1)) for x in tilted]
    means = []
    for log_sums, own in (*held, *shifted):
        weights = softmax(log_weights + log_sums, axis=1)
        means.append(weights @ outcomes.T)
        np.fill_diagonal(means[-1], (weights * own).sum(axis=1))
    return np.array(means[:-1]) - means[-1]

"""Edges as odds ratios, in numbers and in words."""

import numpy as np
import pandas as pd

from bayes_egm.analysis import inclusion
from bayes_egm.analysis.edge_rows import own_edges
from bayes_egm.analysis.graphs import stacked
from bayes_egm.analysis.sample_table import labels_by_value
from bayes_egm.data.phrases import listed, number_text, quoted
from bayes_egm.errors import InputError
from bayes_egm.fitted import Fitted, Graph, graphs_of
from bayes_egm.model import StateSpace, gaussian


def odds_ratios(result: Fitted, *, given_inclusion: bool = True) -> pd.DataFrame:
    """Each edge as the odds ratio of its two nodes, with the other nodes held fixed.

    For binary nodes it is exp(2θ), and for ordinal ones the same between adjacent categories.
    Beside a binary or ordinal node, a continuous one moves by a standard deviation, and a node of
    the type count by one of log(1 + x). Other pairs of mixed nodes have no row, nor have hidden
    units and the pairs that the model fixes at zero.

    The columns are source, target, odds_ratio (at the mean of θ, or at a fit's estimate), lower
    and upper (95%), and meaning, a sentence. Under a prior that selects edges, inclusion and
    verdict come before that.

    Args:
        result: a run or a fit.
        given_inclusion: under such a prior, use only the draws in which the edge is present.
            False averages over presence and absence.
    """
    graphs_of(result)
    if not has_odds_ratios(result):
        raise InputError(
            "No edge of this model is one odds ratio: that needs two observed nodes, of which one "
            "is binary or ordinal and neither is nominal. Read the table of edges."
        )
    tables = [_odds_ratios(result, graph, given_inclusion) for graph in result.networks]
    return stacked([graph.prefix for graph in result.networks], tables)


def has_odds_ratios(result: Fitted) -> bool:
    return any(np.isfinite(log_odds_per_weight(graph)).any() for graph in result.networks)


def _unit(space: StateSpace) -> float:
    """The distance between adjacent categories, as 2 in a family on −1 and 1."""
    return 1.0 if space.kinds else float(np.nanmin(np.diff(space.values, axis=1), initial=np.inf))


def log_odds_per_weight(graph: Graph) -> np.ndarray:
    """(pairs,) what turns a weight into a log odds ratio; NaN where no one number does.

    The ratio is the same between all adjacent categories only if the scores rise evenly.
    """
    space, unit = graph.space, _unit(graph.space)
    measured = space.measured
    steps = np.full((space.num_nodes, len(space.signs)), np.nan)
    steps[measured] = gaussian.SCORE
    for node in np.flatnonzero(graph.visible & ~measured & space.ordered):
        inside = space.possible[node]
        scores = space.scores[space.slots[node, 0], inside]
        slopes = np.diff(scores, axis=0) / np.diff(space.values[node, inside])[:, None]
        if len(slopes) and np.allclose(slopes, slopes[0]):
            steps[node] = slopes[0] * unit
    factors = space.edge_set.pairs(2 * (steps * space.signs) @ steps.T)
    return np.where(space.edge_set.among(measured), np.nan, factors)


def _odds_ratios(result: Fitted, graph: Graph, conditional: bool) -> pd.DataFrame:
    edges, factors = own_edges(result, graph), log_odds_per_weight(graph)
    selects = "inclusion" in edges
    free = (
        edges["log10_bayes_factor"].notna() if selects else edges["sd"].ne(0) | edges["mean"].ne(0)
    )
    if conditional := conditional and selects and bool(graph.visible.all()):
        edges = inclusion.given_inclusion(graph, edges)
    with np.errstate(over="ignore"):
        centre, *ends = np.exp(edges[["mean", "lower", "upper"]].to_numpy(float).T * factors)
    lower, upper = np.where(edges["sd"] > 0, np.sort(ends, axis=0), np.nan)
    table = edges[["source", "target"]].assign(odds_ratio=centre, lower=lower, upper=upper)
    if selects:
        table = table.join(edges[["inclusion", "verdict"]])
    table = table[np.isfinite(factors) & free].reset_index(drop=True)

    moves = {name: _move(result, graph, node) for node, name in enumerate(graph.names)}
    roles = {"covariate": "the covariates", "lag": "the row before", "subject": "the person"}
    roles |= {"curve": roles["covariate"], "trend": "the time"}
    fixed = [roles.get(own.role, f"the term {own.role}") for own in graph.design.regressors]
    fixed += ["the traits"] * (graph.traits is not None)
    fixed += ["the random effects"] * bool(graph.design.random_effects)
    fixed += ["the shifts"] * graph.has_own_shifts
    held = listed(["the other nodes", *dict.fromkeys(fixed)])
    held += " held fixed" + ", at the moderators' mean" * bool(graph.space.num_edge_regressors)
    return table.assign(
        meaning=[_sentence(e, moves, held, conditional) for e in table.itertuples()]
    )


def _move(result: Fitted, graph: Graph, node: int) -> tuple[str, str]:
    """A step of the node as a condition, and as an outcome if it has odds."""
    space, name = graph.space, quoted(graph.names[node])
    if space.measured[node]:
        return f"one standard deviation more of {space.types[node].title(name)}", ""
    values = space.values[node, space.possible[node]]
    if len(values) != 2 or values[1] - values[0] != _unit(space):
        return f"one step higher on {name}", f"the next higher value of {name}"
    labels = labels_by_value(result.coding.get(graph.names[node], {}))
    low, high = (
        quoted(labels[x][0]) if len(labels.get(x, ())) == 1 else number_text(x) for x in values
    )
    return f"{high} rather than {low} on {name}", f"{high} on {name}"


def _sentence(edge: tuple, moves: dict[str, tuple[str, str]], held: str, conditional: bool) -> str:
    _, source, target, ratio, lower, upper, *evidence = edge
    if np.isnan(ratio):
        return "Too few draws hold this edge to give its size." if conditional else "No estimate."
    given, outcome = (source, target) if moves[target][1] else (target, source)
    text = f"With {held}, {moves[given][0]} goes with {_ratio(ratio)} times the odds of "
    text += moves[outcome][1]
    text += "." if np.isnan(lower) else f" (95% interval {_ratio(lower)} to {_ratio(upper)})."
    if evidence:
        chance = f"which has a probability of {probability_text(evidence[0])}"
        text += (
            f" That is if the edge is present, {chance}."
            if conditional
            else f" That averages over the edge's absence and its presence, {chance}."
        )
    return text


def _ratio(value: float) -> str:
    return f"{value:.2f}" if 0.1 <= value < 10 else f"{float(f'{value:.2g}'):g}"


def probability_text(value: float) -> str:
    """Two places, and never a certainty that draws cannot give."""
    return "over 0.99" if value > 0.99 else "under 0.01" if value < 0.01 else f"{value:.2f}"

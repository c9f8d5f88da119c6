"""Whether groups differ, edge by edge and overall. NumPy only, so nothing is compiled."""

import itertools
from collections.abc import Iterator
from numbers import Real
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, ndtri

from bayes_egm.analysis.graphs import edge_blocks, recoupled
from bayes_egm.analysis.nodes import MEASURES
from bayes_egm.data import Table
from bayes_egm.data.phrases import counted
from bayes_egm.errors import InputError
from bayes_egm.fitted import INTERVAL, Graph, describe, graphs_of
from bayes_egm.optimisers.information import inverse
from bayes_egm.optimisers.linearization import LEAST_EFFECT
from bayes_egm.results import Run
from bayes_egm.results.run import COLUMNS, discoveries, verdicts
from bayes_egm.terms.base import node_units

_MOST_DRAWS, _MOST_ROWS = 8000, 20_000
#: A difference in an edge between binary nodes, which the data must be able to show, and with what
#: probability, before groups are called the same.
ORDINARY, _POWER = 0.4, 0.9


class GroupDifferences(NamedTuple):
    """The posterior of θ[group] − θ[reference], for each pair of groups.

    With mixed nodes it is that of the standardised weights.

    Both tables end with mean, sd, lower, upper, probability_positive and differs. Under a prior
    that selects differences, ``edges`` goes on with inclusion (the probability of a difference),
    log10_bayes_factor, their Monte Carlo errors, and verdict: different, same or undecided.

    Attributes:
        edges: group, reference, source and target.
        strength: group, reference, measure, group_mean and reference_mean. The measures are
            strength, Σ |θ_jk|, and expected_influence, Σ θ_jk, over the pairs j < k.
    """

    edges: pd.DataFrame
    strength: pd.DataFrame


def group_differences(posterior: Run, *, level: float = INTERVAL) -> GroupDifferences:
    """Compare every two graphs of a run that have the same nodes.

    Under a prior that selects differences, the edges that are declared (``differs``) are the most
    that keep the false discovery rate within 1 − ``level``. Otherwise, and for the strengths, a
    difference is declared when its central interval at ``level`` excludes zero.
    """
    if not (isinstance(level, Real) and 0 < level < 1):
        raise InputError(f"The level is {level!r}. Give a number between 0 and 1, such as 0.95.")
    graphs_of(posterior, Run)
    pairs = comparable_graphs(posterior)
    if not pairs:
        raise InputError(
            "This run has no two networks on the same columns, so there are no groups to compare. "
            "Run the model ising_groups or ordinal_groups with --group COLUMN."
        )
    edges, strength = zip(*(_compare(*pair, level) for pair in pairs), strict=True)
    table, sums = (pd.concat(parts, ignore_index=True) for parts in (edges, strength))
    if has_group_evidence(posterior):
        table = _with_evidence(table, posterior, 1 - level)
    return GroupDifferences(table, sums)


def has_group_evidence(posterior: Run) -> bool:
    return "differences" in posterior.tree.children


def group_evidence(posterior: Run) -> pd.DataFrame:
    """Do the groups' networks differ in any edge? One row.

    The columns are log10_bayes_factor (for any number of differences, against none), probability
    (of a difference, from even prior odds), most_differences (a 95% upper bound on how many there
    are), verdict, and detectable: the least difference that the data would have shown in whichever
    edge it lay, on the scale of binary nodes. The verdict is different from a Bayes factor of 10.
    It is same from 10 the other way, if detectable is at most 0.4 and no edge probably differs.
    """
    graphs_of(posterior, Run)
    if not has_group_evidence(posterior):
        raise InputError(
            "This run's prior selects no differences between groups. Sample ising_groups or "
            "ordinal_groups with --group COLUMN, and leave the sampler and the prior as they are."
        )
    stored = posterior.tree["differences"].attrs
    factor = np.array([stored["log10_bayes_factor"]])
    detectable = max(sizes.max() for sizes in _detectable(posterior))
    is_clear = detectable <= ORDINARY and posterior.tree["differences"]["inclusion"].max() <= 0.5
    return pd.DataFrame(
        {
            "log10_bayes_factor": factor,
            "probability": expit(factor * np.log(10)),
            "most_differences": stored["most_differences"],
            "verdict": verdicts(factor, "different", "same" if is_clear else "undecided"),
            "detectable": detectable,
        }
    )


def describe_group_evidence(posterior: Run) -> str:
    found = group_evidence(posterior).iloc[0]
    size, differ = abs(found["log10_bayes_factor"]), found["log10_bayes_factor"] > 0
    factor = "over 1,000" if size > 3 else f"{10**size:,.{int(size < 1)}f}"
    answer = {"different": "Yes", "same": "Probably not", "undecided": "The data do not settle it"}
    text = (
        f"Do these networks differ? {answer[found['verdict']]}: the Bayes factor is {factor} for "
    )
    if differ:
        return f"{text}a difference in some edge."
    most = int(found["most_differences"])
    rest = f" Up to {counted(most, 'small difference')} cannot be ruled out." * bool(most)
    if found["detectable"] > ORDINARY:
        rest = (
            f" But these data could have missed a difference of ordinary size ({ORDINARY} between "
            "binary nodes)."
        )
    elif size > 1 and found["verdict"] == "undecided":
        rest = " But some single edge more likely differs than not."
    return f"{text}the same edges in every group.{rest}"


def _detectable(posterior: Run) -> Iterator[np.ndarray]:
    """For each stored comparison, (pairs,) the least difference that the data would likely show.

    Among m edges, one shows from about √(2 log 10m) standard errors, where its Bayes factor
    outweighs their number. Sizes are on the scale of binary nodes, as the prior's are.
    """
    stored, graphs = posterior.tree["differences"], posterior.networks
    variances = {graph.prefix: _variances(graph) for graph in graphs}
    needed = np.sqrt(2 * np.log(10 * stored["inclusion"].size)) + ndtri(_POWER)
    design = posterior.diagnostics.get("design_effect") or {}
    for names in zip(stored["reference"].values, stored["group"].values, strict=True):
        a, b = map(posterior.graph, names)
        variance, space = variances[a.prefix] + variances[b.prefix], a.space
        if a.factors is None or b.factors is None:
            variance *= design.get("mean", 1)
        else:
            variance = np.maximum(((b.factors - a.factors) ** 2).sum(0), LEAST_EFFECT * variance)
        units = node_units(space, Table(np.vstack([a.values, b.values]), a.names))
        units = space.edge_set.pairs(np.outer(*[units[space.slots[:, 0]]] * 2))
        yield needed * design.get("widening", 1) * np.sqrt(variance) / units


def _variances(graph: Graph) -> np.ndarray:
    """(pairs,) of each edge's least certain cell, from this group's rows alone and with no prior.

    The covariance of the rows' statistics stands for the information. An edge with an empty cell
    then has none, and nor has any where the parameters outnumber the rows.
    """
    space, count = graph.space, len(graph.values)
    if min(count, _MOST_ROWS) <= space.size:
        return np.full(len(space.edge_set), np.inf)
    codes = graph.rows.resample(min(count, _MOST_ROWS), np.random.default_rng(0))
    regressors = space.units.regressors_of(space.unit_of(codes))
    information = count * np.cov(np.vstack([space.statistics(codes).T, regressors]))
    cells = inverse(information).diagonal()[space.pairs][space.cell_set.partition.members]
    seen = 1.0 - np.isnan(graph.values)
    worst = np.where(space.cell_set.partition.members < 0, 0, cells).max(axis=1)
    return worst * count / space.edge_set.pairs(seen.T @ seen).clip(min=1e-9)


def _with_evidence(table: pd.DataFrame, posterior: Run, fdr: float) -> pd.DataFrame:
    stored, table = posterior.tree["differences"], table.copy()
    for at, pair in enumerate(zip(stored["reference"].values, stored["group"].values, strict=True)):
        rows = (table["reference"] == pair[0]) & (table["group"] == pair[1])
        for name in COLUMNS:
            table.loc[rows, name] = stored[name].values[at]
    verdict = verdicts(table["log10_bayes_factor"], "different", "same")
    if (same := verdict == "same").any():
        verdict[same & (np.concatenate([*_detectable(posterior)]) > ORDINARY)] = "undecided"
    return table.assign(differs=table.index.isin(discoveries(table, fdr).index), verdict=verdict)


def comparable_graphs(posterior: Run) -> list[tuple[Graph, Graph]]:
    pairs = itertools.combinations(posterior.networks, 2)
    return [(a, b) for a, b in pairs if a.names == b.names and (a.visible & b.visible).sum() > 1]


def _compare(reference: Graph, group: Graph, level: float) -> tuple[pd.DataFrame, pd.DataFrame]:
    kept = group.space.edge_set.among(reference.visible & group.visible)
    tables, means, sums = [], [], []
    blocks = zip(edge_blocks(reference, _MOST_DRAWS), edge_blocks(group, _MOST_DRAWS), strict=True)
    for (pairs, first), (_, second) in blocks:
        both = np.array([first, second])[..., kept[pairs]]
        tables.append(_judge(both[1] - both[0], level))
        terms = np.array([np.abs(both), both])  # (measure, graph, draw, pair)
        changes = terms[:, 1] - terms[:, 0]
        if reference.factors is not None and group.factors is not None:
            own = np.array([reference.factors[:, pairs], group.factors[:, pairs]])[..., kept[pairs]]
            slopes = np.sign(both).mean(axis=1, keepdims=True) * own, own
            changes = np.array(list(map(recoupled, changes, (b - a for a, b in slopes))))
        means.append(terms.mean(axis=2).sum(axis=-1).T)
        sums.append(changes.sum(axis=-1).T)
    first_means, second_means = np.sum(means, axis=0)
    labels = {"group": group.prefix, "reference": reference.prefix}
    edges = labels | group.space.edge_set.labels(group.names)[kept].to_dict("list")
    strength = labels | {
        "measure": MEASURES,
        "group_mean": second_means,
        "reference_mean": first_means,
    }
    return (
        pd.DataFrame(edges).join(pd.concat(tables, ignore_index=True)),
        pd.DataFrame(strength).join(_judge(np.sum(sums, axis=0), level)),
    )


def _judge(differences: np.ndarray, level: float) -> pd.DataFrame:
    table = describe(differences, level)
    return table.assign(
        probability_positive=(differences > 0).mean(axis=0),
        differs=(table["lower"] > 0) | (table["upper"] < 0),
    )

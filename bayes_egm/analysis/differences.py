"""Whether groups differ, edge by edge and overall. NumPy only, so nothing is compiled."""

import itertools
from numbers import Real
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayes_egm.analysis.graphs import edge_blocks
from bayes_egm.analysis.nodes import MEASURES
from bayes_egm.errors import InputError
from bayes_egm.model import INTERVAL, Graph, describe, graphs_of
from bayes_egm.results import Posterior

_MOST_DRAWS = 8000


class GroupDifferences(NamedTuple):
    """The posterior of θ[group] − θ[reference], for each pair of groups.

    Both tables end with mean, sd, lower, upper, probability_positive and differs.

    Attributes:
        edges: group, reference, source and target.
        strength: group, reference, measure, group_mean and reference_mean. The measures are
            strength, Σ |θ_jk|, and expected_influence, Σ θ_jk, over the pairs j < k.
    """

    edges: pd.DataFrame
    strength: pd.DataFrame


def group_differences(posterior: Posterior, *, level: float = INTERVAL) -> GroupDifferences:
    """Compare every two graphs of a run that have the same nodes.

    A difference is declared (``differs``) when its central interval at ``level`` excludes zero.
    The guard against many comparisons is the shrinkage that ``ising_groups`` learns from the data.
    """
    if not (isinstance(level, Real) and 0 < level < 1):
        raise InputError(f"The level is {level!r}. Give a number between 0 and 1, such as 0.95.")
    graphs_of(posterior, Posterior)
    pairs = comparable_graphs(posterior)
    if not pairs:
        raise InputError(
            "This run has no two networks on the same columns, so there are no groups to compare. "
            "Run the model ising_groups with --group COLUMN."
        )
    edges, strength = zip(*(_compare(*pair, level) for pair in pairs), strict=True)
    return GroupDifferences(*(pd.concat(parts, ignore_index=True) for parts in (edges, strength)))


def comparable_graphs(posterior: Posterior) -> list[tuple[Graph, Graph]]:
    pairs = itertools.combinations(posterior.networks, 2)
    return [(a, b) for a, b in pairs if a.names == b.names and (a.visible & b.visible).sum() > 1]


def _compare(reference: Graph, group: Graph, level: float) -> tuple[pd.DataFrame, pd.DataFrame]:
    kept = group.space.edge_set.among(reference.visible & group.visible)
    tables, sums = [], []
    blocks = zip(edge_blocks(reference, _MOST_DRAWS), edge_blocks(group, _MOST_DRAWS), strict=True)
    for (pairs, first), (_, second) in blocks:
        both = np.array([first, second])[..., kept[pairs]]
        tables.append(_judge(both[1] - both[0], level))
        sums.append(np.stack([np.abs(both).sum(axis=-1), both.sum(axis=-1)], axis=-1))
    first_sums, second_sums = np.sum(sums, axis=0)
    labels = {"group": group.prefix, "reference": reference.prefix}
    edges = labels | group.space.edge_set.labels(group.names)[kept].to_dict("list")
    strength = labels | {
        "measure": MEASURES,
        "group_mean": second_sums.mean(axis=0),
        "reference_mean": first_sums.mean(axis=0),
    }
    return (
        pd.DataFrame(edges).join(pd.concat(tables, ignore_index=True)),
        pd.DataFrame(strength).join(_judge(second_sums - first_sums, level)),
    )


def _judge(differences: np.ndarray, level: float) -> pd.DataFrame:
    table = describe(differences, level)
    return table.assign(
        probability_positive=(differences > 0).mean(axis=0),
        differs=(table["lower"] > 0) | (table["upper"] < 0),
    )

"""Whether one node is more central than another."""

import numpy as np
import pandas as pd

from bayes_egm.analysis.graphs import each_graph
from bayes_egm.analysis.nodes import centrality_draws
from bayes_egm.analysis.odds import probability_text
from bayes_egm.data.phrases import quoted
from bayes_egm.fitted import Graph, graphs_of
from bayes_egm.results import Run

_SURE = 0.95


def centrality_differences(posterior: Run) -> pd.DataFrame:
    """The posterior probability that one node is more central than another.

    One row for each measure and each ordered pair: node, other, measure, difference (the mean of
    node − other) and probability_higher. Under a prior that selects edges two nodes can tie, and
    the probabilities of the two orders then sum to less than 1.
    """
    graphs_of(posterior, Run)
    return each_graph(posterior.networks, _differences)


def _differences(graph: Graph) -> pd.DataFrame:
    tables = []
    for measure, names, draws in centrality_draws(graph):
        higher = np.array([(own[:, None] > draws).mean(axis=0) for own in draws.T])
        (j, k), means = np.nonzero(~np.eye(len(names), dtype=bool)), draws.mean(axis=0)
        table = pd.DataFrame({"node": names[j], "other": names[k], "measure": measure})
        if len(table):
            tables.append(
                table.assign(difference=means[j] - means[k], probability_higher=higher[j, k])
            )
    columns = ["node", "other", "measure", "difference", "probability_higher"]
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=columns)


def describe_ranking(graph: Graph) -> list[str]:
    """For each measure, a sentence on how sure the first place is."""
    sentences = []
    for measure, names, draws in centrality_draws(graph):
        if len(names) < 2 or not np.ptp(draws, axis=1).any():
            continue
        first, second = np.argsort(-draws.mean(axis=0), kind="stable")[:2]
        higher = (draws[:, [first]] > draws).mean(axis=0)
        sentences.append(
            f"{quoted(names[first])} has the highest mean {measure.replace('_', ' ')}. The "
            f"probability that it exceeds the next, {quoted(names[second])}, is "
            f"{probability_text(higher[second])}, and it exceeds {(higher >= _SURE).sum()} of the "
            f"other {len(names) - 1} with a probability of at least {_SURE}."
        )
    return sentences

"""A run's observed sites, gathered into blocks of rows, of which one at a time can be left out."""

from typing import NamedTuple

import numpy as np

from bayes_egm.analysis.graphs import labels_of, row_labels
from bayes_egm.data.design import Design
from bayes_egm.fitted import Graph, graphs_of
from bayes_egm.results import Run


class Block(NamedTuple):
    """Graphs on different columns of the same rows, and the outcomes in those rows.

    Attributes:
        rows: (n,) their labels.
        values: (n, k) the outcomes.
        outcomes: (chain, draw, n) their log-likelihood at ``row_draws``; None without any.
    """

    name: str
    rows: np.ndarray
    graphs: list[Graph]
    values: np.ndarray
    outcomes: np.ndarray | None = None

    @property
    def design(self) -> Design:
        return self.graphs[0].design if self.graphs else Design()

    def with_outcome(self, values: np.ndarray, terms: np.ndarray) -> "Block":
        total = terms + (0 if self.outcomes is None else self.outcomes)
        return self._replace(values=np.hstack([self.values, values]), outcomes=total)


def blocks_of(posterior: Run) -> list[Block]:
    """An outcome joins the graphs if they hold each of its rows once. Else it is a block itself."""
    together: list[list[Graph]] = []
    for graph in graphs_of(posterior, Run):
        for own in together:
            taken = {name for other in own for name in other.columns}
            rows = row_labels(posterior, own[0]), row_labels(posterior, graph)
            if taken.isdisjoint(graph.columns) and np.array_equal(*rows):
                own.append(graph.by_row)
                break
        else:
            together.append([graph.by_row])
    blocks = [
        Block(name, row_labels(posterior, own[0]), own, own[0].values[:, :0])
        for name, own in zip(labels_of([own[0] for own in together]), together, strict=True)
    ]
    for name in posterior.outcomes:
        stored, observed = posterior.tree["by_row"], posterior.tree["observed_data"][name]
        terms = np.atleast_3d(stored[f"{name}_log_likelihood"].values).astype(float)
        terms = terms.reshape(*terms.shape[:3], -1).sum(axis=-1)
        values, count = observed.values.reshape(terms.shape[2], -1), terms.shape[2]
        places = [np.ravel(stored.get(f"{own[0].site}_place", -1)) for own in together]
        if np.array_equal(np.sort(np.concatenate(places)), np.arange(count)):
            pairs = zip(blocks, places, strict=False)
            blocks[: len(places)] = [x.with_outcome(values[at], terms[..., at]) for x, at in pairs]
        else:
            seen = ~np.isnan(values).all(axis=1)
            blocks.append(Block(name, np.flatnonzero(seen), [], values[seen], terms[..., seen]))
    return blocks

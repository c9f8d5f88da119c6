"""Rows that come from one person or place, in a study that does not say so."""

import itertools
from dataclasses import replace

import numpy as np
import pandas as pd

from bayes_egm.data import Table
from bayes_egm.data.design import Design
from bayes_egm.data.phrases import counted, quoted
from bayes_egm.model import EdgeSet, StateSpace, spaced, summing
from bayes_egm.terms.base import Assumption
from bayes_egm.terms.regressors import settled
from bayes_egm.terms.residuals import Residuals

_MOST_SCORES, _MOST_ROWS, _SHUFFLES = 20, 20_000, 40
#: Standard deviations among shuffled rows, and the design effect that leaves 6% of pairs false.
_BEYOND_CHANCE, _LEAST_EFFECT = 4.5, 1.1


class Independent(Assumption):
    name, words = "independent", "rows that share an ID are no more alike than others"

    def applies(self, table: Table, space: StateSpace) -> bool:
        return bool(table.identifiers) or self.is_relaxed(table.design)

    def is_relaxed(self, design: Design) -> bool:
        return bool(design.cluster or design.factors)

    def examine(self, table: Table, space: StateSpace) -> None:
        whitened = _whitened(table, space)
        for name, labels in table.identifiers.items():
            rows = np.argsort(labels, kind="stable")[(labels < 0).sum() :][:_MOST_ROWS]
            if _are_alike(whitened[rows], np.unique(labels[rows], return_inverse=True)[1]):
                raise self.stop(
                    f"Column {quoted(name)} holds IDs that repeat: {len({*labels} - {-1}):,} "
                    f"values in {counted(int((labels >= 0).sum()), 'row')}. Rows that share one "
                    "are alike, so intervals that take them for independent would be too narrow.",
                    f"Pass --cluster {quoted(name)} for the network of the population, "
                    "--random-effects for the one within each ID, or --subject for a diary.",
                )


def with_nested_levels(table: Table, space: StateSpace) -> Table:
    """The table with a further random effect where rows that share two labels are alike.

    Plots that are numbered within each site look crossed with the sites, and only this can tell.
    """
    design, rows = table.design, slice(_MOST_ROWS)
    for outer, inner in itertools.combinations(
        design.random_effects * (not design.assumes(Independent.name)), 2
    ):
        labels = design.columns[outer] + "/" + design.columns[inner]
        index, name = pd.factorize(labels)[0], f"{outer}/{inner}"
        is_new = index.max() >= max(len(design.levels[own]) for own in (outer, inner))
        if is_new and _are_alike(_whitened(table, space)[rows], index[rows]):
            own = replace(
                table.design,
                columns=table.design.columns | {name: labels},
                random_effects=(*table.design.random_effects, name),
            )
            table = settled(replace(table, design=own))
    return table


def _whitened(table: Table, space: StateSpace) -> np.ndarray:
    residuals = Residuals.of(table, space)
    root = np.linalg.inv(np.linalg.cholesky(residuals.covariance))
    return np.nan_to_num(residuals.values) @ root[spaced(len(root), _MOST_SCORES)].T


def _are_alike(scores: np.ndarray, index: np.ndarray) -> bool:
    """Whether the rows of a label share their scores, or their products, enough to matter."""
    if len(index) < 2 or (size := np.mean(np.bincount(index)[index])) == 1:
        return False
    j, k = EdgeSet(scores.shape[1]).ends
    values = np.hstack([scores, scores[:, j] * scores[:, k]])
    values = (values - values.mean(axis=0)) / values.std(axis=0).clip(min=1e-9)

    def effects(labels: np.ndarray) -> list[float]:
        """The design effect of the mean score, and that of the mean product."""
        each = ((summing(labels, np.ones(len(labels))) @ values) ** 2).sum(axis=0) / len(labels)
        return [own.mean() for own in np.split(each, [scores.shape[1]])]

    rng, found = np.random.default_rng(0), np.array(effects(index))
    shuffled = np.array([effects(rng.permutation(index)) for _ in range(_SHUFFLES)])
    # Scores with the intraclass correlation ρ give their products ρ².
    of_edges = [1 + (found[0] - 1) ** 2 / (size - 1), found[1]]
    is_clear = found > shuffled.mean(axis=0) + _BEYOND_CHANCE * shuffled.std(axis=0)
    return bool((is_clear & (np.array(of_edges) > _LEAST_EFFECT)).any())

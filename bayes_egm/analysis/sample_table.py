"""The table that describes a run's sample."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from bayes_egm.analysis.graphs import each_graph
from bayes_egm.data.phrases import number_text
from bayes_egm.fitted import Graph, graphs_of
from bayes_egm.results import Run

_MOST_CATEGORIES = 30


def describe_sample(posterior: Run) -> pd.DataFrame:
    """One row for each node and each covariate, over the rows that the run used, unweighted.

    The columns are column, type, answered, missing, mean, sd, lowest, highest, and answers: how
    many gave each, for a column of categories. Numbers are as they were typed. Where words or a
    threshold gave codes, the statistics are of the codes, which ``answers`` shows after "=".
    """
    return each_graph(graphs_of(posterior, Run), lambda g: _table(g, posterior.coding))


def labels_by_value(coding: Mapping[str, float]) -> dict[float, list[str]]:
    """The labels that became each number, in one column."""
    labels: dict[float, list[str]] = {}
    for label, value in coding.items():
        labels.setdefault(float(value), []).append(label)
    return labels


def node_types(graph: Graph) -> list[str]:
    """Each node's type; outside the mixed families, as far as the tables show it."""
    space = graph.space
    many = (
        "count" if "Poisson" in space.name else "ordinal" if space.name == "ordinal" else "discrete"
    )
    sizes = space.possible.sum(axis=1)
    return list(space.kinds) or [
        "binary" if size == 2 and many != "count" else many for size in sizes
    ]


def _table(graph: Graph, coding: Mapping[str, Mapping[str, float]]) -> pd.DataFrame:
    kinds = node_types(graph)
    rows = [
        _row(name, kinds[node], graph.values[:, node].astype(float), coding.get(name, {}))
        for node, name in enumerate(graph.names)
        if graph.visible[node]
    ]
    for name in (*graph.design.moderators, *graph.design.covariates):
        column = graph.design.columns[name]
        role = "moderator" if name in graph.design.moderators else "covariate"
        if column.dtype == object:
            labels, codes = np.unique(column.astype(str), return_inverse=True)
            own = {str(label): code for code, label in enumerate(labels)}
            rows.append(_row(name, "nominal", codes.astype(float), own) | {"type": role})
        else:
            rows.append(_row(name, "continuous", column, {}) | {"type": role})
    return pd.DataFrame(rows)


def _row(name: str, kind: str, column: np.ndarray, coding: Mapping[str, float]) -> dict:
    seen, labels = column[~np.isnan(column)], labels_by_value(coding)
    values, index, counts = np.unique(seen, return_inverse=True, return_counts=True)
    texts = [" or ".join(labels.get(value, [number_text(value)])) for value in values.tolist()]
    typed = pd.to_numeric(pd.Series(texts), errors="coerce").to_numpy(float)
    if np.isfinite(typed).all():
        seen = typed[index]
    elif kind != "nominal":
        texts = [
            f"{text} = {number_text(value)}" for text, value in zip(texts, values, strict=True)
        ]
    numbers = pd.Series(np.nan if kind == "nominal" else seen)
    categorical = kind not in ("continuous", "count") and len(values) <= _MOST_CATEGORIES
    answers = (f"{t}: {n:,} ({n / len(seen):.0%})" for t, n in zip(texts, counts, strict=True))
    return {
        "column": name,
        "type": kind,
        "answered": len(seen),
        "missing": len(column) - len(seen),
        "mean": numbers.mean(),
        "sd": numbers.std(),
        "lowest": numbers.min(),
        "highest": numbers.max(),
        "answers": "; ".join(answers) if categorical else "",
    }

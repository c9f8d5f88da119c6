"""By which rule the held-out rows of users' densities may be set beside each other."""

from typing import Any

import numpy as np

from bayes_egm.analysis.densities import densities_of, density_sites, shared_rule
from bayes_egm.analysis.likelihood import require_likelihood
from bayes_egm.data.phrases import quoted
from bayes_egm.errors import InputError
from bayes_egm.fitted import graphs_of
from bayes_egm.results import Run


def comparable(runs: dict[str, Any]) -> tuple[str, float, dict[str, np.ndarray]]:
    """The rule that all the runs share, its worth in nats, and the orders that line up their rows.

    A graph may be among them where that is the log rule.
    """
    records = [record for run in runs.values() for record in densities_of(run)]
    rule, tables = shared_rule(records), {name: _cells(name, run) for name, run in runs.items()}
    orders = {name: np.lexsort(table[0].T) for name, table in tables.items()}
    ordered = {name: [part[orders[name]] for part in table] for name, table in tables.items()}
    (first, (values, free, discrete)), *others = ordered.items()
    for name, (own_values, own_free, own_discrete) in others:
        pair = f"{quoted(first)} and {quoted(name)}"
        if values.shape != own_values.shape or not np.allclose(values, own_values, 1e-12, 0):
            raise InputError(
                f"The sites of {pair} observe different values, and a loss changes with the rows "
                "and their units. Give both the same rows and columns in `obs=`, and make any "
                "change of scale inside the log density, with its Jacobian."
            )
        if not np.array_equal(free, own_free):
            raise InputError(
                f"The moves of {pair} change different columns, so they are densities of different "
                "things. Let both move the same columns."
            )
        # A probability and a density have different units. Their ratios have none.
        if ((discrete != own_discrete) & free).any():
            rule = "ratio-log"
    for name, run in runs.items():
        if rule != "log" and not density_sites(run):
            raise InputError(
                f"The graph {quoted(name)} has only a log score, which the densities here do not "
                "share: theirs cannot be summed, or is not of the same kind of values."
            )
    return rule, 1.0 if rule == "log" else records[0].nats, orders


def _cells(name: str, run: Any) -> tuple[np.ndarray, ...]:
    """(rows, columns) the values, which of them are predicted, and which are discrete."""
    if records := densities_of(run):
        parts = [(record.values, record.free, record.discrete) for record in records]
    else:
        graphs = graphs_of(run, Run)
        require_likelihood(run, f"The run {quoted(name)}")
        if any(graph.design.flags for graph in graphs):
            raise InputError(f"The run {quoted(name)} has a study design, and a density has none.")
        parts = [
            (g.values[:, g.visible], np.array(True), ~g.space.continuous[g.visible]) for g in graphs
        ]
    if len({values.shape[1] for values, *_ in parts}) > 1:
        raise InputError(
            f"The sites of {quoted(name)} differ in width, so its rows cannot be matched."
        )
    return tuple(map(np.vstack, zip(*(np.broadcast_arrays(*part) for part in parts), strict=True)))

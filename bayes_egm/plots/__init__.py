"""Pictures of a run, for papers. Only the names in ``__all__`` are public."""

from bayes_egm.plots.pictures import (
    centrality,
    evidence,
    group_differences,
    heat_map,
    intervals,
    network,
    predictability,
    predictive_check,
)

__all__ = [
    "centrality",
    "evidence",
    "group_differences",
    "heat_map",
    "intervals",
    "network",
    "predictability",
    "predictive_check",
]

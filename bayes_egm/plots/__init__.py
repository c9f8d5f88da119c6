"""Pictures of a run, for papers. Only the names in ``__all__`` are public."""

from bayes_egm.plots.pictures import (
    centrality,
    communities,
    evidence,
    group_differences,
    heat_map,
    intervals,
    network,
    plan,
    predictability,
    predictive_check,
    temporal,
    what_if,
)

__all__ = [
    "centrality",
    "communities",
    "evidence",
    "group_differences",
    "heat_map",
    "intervals",
    "network",
    "plan",
    "predictability",
    "predictive_check",
    "temporal",
    "what_if",
]

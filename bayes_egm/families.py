"""Families: what a state is. Only the names in ``__all__`` are public."""

from bayes_egm.data.nodes.base import NodeType, Support
from bayes_egm.model import (
    ISING,
    Family,
    Theta,
    counts,
    layer_mask,
    mixed,
    ordinal,
    poisson,
    truncated_poisson,
)

__all__ = [
    "ISING",
    "Family",
    "NodeType",
    "Support",
    "Theta",
    "counts",
    "layer_mask",
    "mixed",
    "ordinal",
    "poisson",
    "truncated_poisson",
]

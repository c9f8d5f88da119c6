"""Families: what a state is. Only the names in ``__all__`` are public."""

from bayes_egm.families.builtin import ISING, ordinal, poisson, truncated_poisson
from bayes_egm.families.family import Family
from bayes_egm.families.layers import layer_mask
from bayes_egm.families.theta import Theta

__all__ = ["ISING", "Family", "Theta", "layer_mask", "ordinal", "poisson", "truncated_poisson"]

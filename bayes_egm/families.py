"""Families: what a state is. Only the names in ``__all__`` are public."""

from bayes_egm.model.builtin import ISING, ordinal, poisson, truncated_poisson
from bayes_egm.model.family import Family
from bayes_egm.model.layers import layer_mask
from bayes_egm.model.theta import Theta

__all__ = ["ISING", "Family", "Theta", "layer_mask", "ordinal", "poisson", "truncated_poisson"]

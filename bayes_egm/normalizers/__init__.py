"""Estimates of log z and its gradient. Only the names in ``__all__`` are public."""

from bayes_egm.normalizers.base import Estimate
from bayes_egm.normalizers.standalone import (
    anchored_estimate,
    diagonal_estimate,
    exact_sum,
    expansion_estimate,
)

__all__ = ["Estimate", "anchored_estimate", "diagonal_estimate", "exact_sum", "expansion_estimate"]

"""From a posterior to findings. Only the names in ``__all__`` are public."""

from bayes_egm.analysis.differences import GroupDifferences, group_differences
from bayes_egm.analysis.nodes import centrality, predictability

__all__ = ["GroupDifferences", "centrality", "group_differences", "predictability"]

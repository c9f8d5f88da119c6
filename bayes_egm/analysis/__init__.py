"""From a posterior to findings. Only the names in ``__all__`` are public."""

from bayes_egm.analysis.block_model import NodeClusters, node_clusters
from bayes_egm.analysis.checks import PredictiveChecks, predictive_checks
from bayes_egm.analysis.comparison import compare
from bayes_egm.analysis.differences import GroupDifferences, group_differences, group_evidence
from bayes_egm.analysis.export import to_networkx, write_graphml
from bayes_egm.analysis.inclusion import edges_given_inclusion, negligible_edges
from bayes_egm.analysis.interventions import WhatIf, what_if
from bayes_egm.analysis.lagged import cross_lagged
from bayes_egm.analysis.likelihood import Loo, log_likelihood, loo
from bayes_egm.analysis.matrices import edge_draws, edge_matrix, write_matrix
from bayes_egm.analysis.nodes import centrality, predictability
from bayes_egm.analysis.odds import odds_ratios
from bayes_egm.analysis.partitions import Communities, bridges, communities
from bayes_egm.analysis.planning import Plan, plan
from bayes_egm.analysis.prediction import complete, missing_cells, predict, predict_each
from bayes_egm.analysis.prior import prior_predictive
from bayes_egm.analysis.ranking import centrality_differences
from bayes_egm.analysis.sample_table import describe_sample
from bayes_egm.analysis.sensitivity import prior_sensitivity
from bayes_egm.analysis.variance import variance_explained

__all__ = [
    "Communities",
    "GroupDifferences",
    "Loo",
    "NodeClusters",
    "Plan",
    "PredictiveChecks",
    "WhatIf",
    "bridges",
    "centrality",
    "centrality_differences",
    "communities",
    "compare",
    "complete",
    "cross_lagged",
    "describe_sample",
    "edge_draws",
    "edge_matrix",
    "edges_given_inclusion",
    "group_differences",
    "group_evidence",
    "log_likelihood",
    "loo",
    "missing_cells",
    "negligible_edges",
    "node_clusters",
    "odds_ratios",
    "plan",
    "predict",
    "predict_each",
    "predictability",
    "predictive_checks",
    "prior_predictive",
    "prior_sensitivity",
    "to_networkx",
    "variance_explained",
    "what_if",
    "write_graphml",
    "write_matrix",
]

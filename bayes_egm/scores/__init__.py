"""Scoring rules that need no normalizing constant. Only ``__all__`` is public."""

from bayes_egm.scores.estimation import Estimate, estimate
from bayes_egm.scores.rules import RULES, Rule, generic_rule, pairwise_rule
from bayes_egm.scores.selection import Selection, leave_worst_one_out
from bayes_egm.scores.transformations import Flip, Map, Scale, Shift, Step
from bayes_egm.scores.unnormalized import Unnormalized

__all__ = [
    "RULES",
    "Estimate",
    "Flip",
    "Map",
    "Rule",
    "Scale",
    "Selection",
    "Shift",
    "Step",
    "Unnormalized",
    "estimate",
    "generic_rule",
    "leave_worst_one_out",
    "pairwise_rule",
]

"""Self-density-ratio scores, which need no normalizing constant. Only ``__all__`` is public."""

from bayes_egm.scores import calibration as calibration
from bayes_egm.scores import loss as loss
from bayes_egm.scores.rules import RULES, Rule, generic_rule, pairwise_rule
from bayes_egm.scores.transformations import Flip, Map, Scale, Shift, Step
from bayes_egm.scores.unnormalized import Unnormalized

__all__ = [
    "RULES",
    "Flip",
    "Map",
    "Rule",
    "Scale",
    "Shift",
    "Step",
    "Unnormalized",
    "generic_rule",
    "pairwise_rule",
]

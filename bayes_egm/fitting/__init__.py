"""Maximum likelihood. Only the names in ``__all__`` are public."""

from bayes_egm.fitting.estimate import fit
from bayes_egm.fitting.loading import load_fit
from bayes_egm.fitting.methods import Diagonal, Persistent
from bayes_egm.fitting.result import Fit
from bayes_egm.fitting.selection import penalty_path, stability_selection

__all__ = [
    "Diagonal",
    "Fit",
    "Persistent",
    "fit",
    "load_fit",
    "penalty_path",
    "stability_selection",
]

"""Maximum likelihood, and new rows from any model. Only the names in ``__all__`` are public."""

from bayes_egm.fitting.boltzmann import fit_boltzmann
from bayes_egm.fitting.boltzmann_fit import BoltzmannFit
from bayes_egm.fitting.estimate import fit
from bayes_egm.fitting.loading import load_fit
from bayes_egm.fitting.methods import ContrastiveDivergence, Diagonal, Persistent
from bayes_egm.fitting.result import Fit
from bayes_egm.fitting.selection import penalty_path, stability_selection
from bayes_egm.fitting.simulation import simulate

__all__ = [
    "BoltzmannFit",
    "ContrastiveDivergence",
    "Diagonal",
    "Fit",
    "Persistent",
    "fit",
    "fit_boltzmann",
    "load_fit",
    "penalty_path",
    "simulate",
    "stability_selection",
]

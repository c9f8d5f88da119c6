"""Maximum likelihood, and new rows from any model. Only the names in ``__all__`` are public."""

from bayes_egm.analysis.simulation import simulate
from bayes_egm.optimisers.methods import ContrastiveDivergence, Diagonal, Persistent
from bayes_egm.results.boltzmann_fit import BoltzmannFit
from bayes_egm.results.fit import Fit
from bayes_egm.results.loading import load_fit
from bayes_egm.workflows.boltzmann import assess_boltzmann, fit_boltzmann
from bayes_egm.workflows.fit import fit
from bayes_egm.workflows.penalties import penalty_path, stability_selection

__all__ = [
    "BoltzmannFit",
    "ContrastiveDivergence",
    "Diagonal",
    "Fit",
    "Persistent",
    "assess_boltzmann",
    "fit",
    "fit_boltzmann",
    "load_fit",
    "penalty_path",
    "simulate",
    "stability_selection",
]

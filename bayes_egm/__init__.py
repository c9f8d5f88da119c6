"""The true posterior of graphical models whose normalizing constant is intractable.

The names in ``__all__`` are the public API, with those in each listed module's own ``__all__``.
"""

from bayes_egm import analysis, families, fitting, normalizers, plots, priors, report, scores
from bayes_egm.analysis.simulation import simulate
from bayes_egm.data import Table, read_table
from bayes_egm.distributions import Ising, MarkovField
from bayes_egm.errors import InputError, UntrustedResultWarning
from bayes_egm.model import Family, Theta
from bayes_egm.results import Posterior, load
from bayes_egm.results.fit import Fit
from bayes_egm.results.loading import load_fit
from bayes_egm.workflows.bind import bind
from bayes_egm.workflows.boltzmann import fit_boltzmann
from bayes_egm.workflows.fit import fit
from bayes_egm.workflows.sample import sample, save

__all__ = [
    "Family",
    "Fit",
    "InputError",
    "Ising",
    "MarkovField",
    "Posterior",
    "Table",
    "Theta",
    "UntrustedResultWarning",
    "analysis",
    "bind",
    "families",
    "fit",
    "fit_boltzmann",
    "fitting",
    "load",
    "load_fit",
    "normalizers",
    "plots",
    "priors",
    "read_table",
    "report",
    "sample",
    "save",
    "scores",
    "simulate",
]

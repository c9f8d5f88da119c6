"""Finished runs: their tree, tables and stored form."""

from bayes_egm.results.posterior import Posterior, load

__all__ = ["Posterior", "load"]

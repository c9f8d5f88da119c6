"""Finished runs: their tree, tables and stored form."""

from bayes_egm.results.run import Run, load_run

__all__ = ["Run", "load_run"]

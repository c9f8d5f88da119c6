"""Terms: what shifts each row's nodes in proportion to some columns.

A study's covariates, moderators, lags and subjects are terms, and ``add`` takes one of your own.
"""

from bayes_egm.terms.base import Term
from bayes_egm.terms.regressors import add

__all__ = ["Term", "add"]

"""Covariates: columns that move each node's term."""

from dataclasses import dataclass

import numpy as np

from bayes_egm.data import Table
from bayes_egm.data.design import Design
from bayes_egm.data.phrases import listed, quoted
from bayes_egm.model import Array, StateSpace
from bayes_egm.terms.base import Term, TermPrior, drawn, wide_prior


@dataclass(frozen=True)
class Covariates(Term):
    """``prior`` replaces the default."""

    names: tuple[str, ...] = ()
    prior: TermPrior = None
    role, table = "covariate", "effects"

    def columns(self, data: Table) -> dict[str, np.ndarray]:
        return {name: data.design.columns[name] for name in self.names}

    def effects(self, name: str, data: Table, space: StateSpace, shape: tuple[int, int]) -> Array:
        prior = wide_prior(space, data) if self.prior is None else self.prior
        subject = "Effects of covariates, per sd of the covariate,"
        return drawn(f"{name}_effects", prior, shape, (name, subject))

    def sentences(self, design: Design) -> list[str]:
        return [f"The node terms are adjusted for {self._listed(design)}."]

    def _listed(self, design: Design) -> str:
        levels = {name: f" (against {quoted(own[0])})" for name, own in design.levels.items()}
        return listed([quoted(name) + levels.get(name, "") for name in self.names], 12)

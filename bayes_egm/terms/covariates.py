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
    """``prior`` replaces the default. The logarithm of any exposure is one of them."""

    names: tuple[str, ...] = ()
    prior: TermPrior = None
    role, table = "covariate", "effects"

    def columns(self, data: Table) -> dict[str, np.ndarray]:
        return {name: data.design.columns[name] for name in self.names}

    def regressors(self, design: Design, names: list[str]) -> list[tuple[str, str | None]]:
        exposed = design.exposure is not None and not self.moderates
        return super().regressors(design, names) + [(f"log({design.exposure})", None)] * exposed

    def effects(self, name: str, data: Table, space: StateSpace, shape: tuple[int, int]) -> Array:
        prior = wide_prior(space, data) if self.prior is None else self.prior
        subject = "Effects of covariates, per sd of the covariate,"
        return drawn(f"{name}_effects", prior, shape, (name, subject))

    def sentences(self, design: Design) -> list[str]:
        return (
            [f"The node terms are adjusted for {self._listed(design)}."] * bool(self.names)
            + [
                f"The exposure in {quoted(design.exposure)} acts on each node through its "
                "logarithm, with a slope that is learnt."
            ]
            * bool(design.exposure)
            + [
                f"Rows without {listed([quoted(name) for name in design.filled])} were kept, by "
                "the missing-indicator method."
            ]
            * bool(design.filled)
            + self._shaping(design)
        )

    def _shaping(self, design: Design) -> list[str]:
        own = [quoted(name) for name in self.names if name in design.shaping]
        return [
            f"The scales are used differently across {listed(own)}, so each level has category "
            "terms or variances of its own."
        ] * bool(own)

    def _listed(self, design: Design) -> str:
        levels = {name: f" (against {quoted(own[0])})" for name, own in design.levels.items()}
        return listed([quoted(name) + levels.get(name, "") for name in self.names], 12)

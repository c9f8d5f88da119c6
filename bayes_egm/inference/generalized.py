"""Generalized Bayes: a scoring rule, calibrated at a pilot run, in place of the likelihood."""

from dataclasses import dataclass

import numpy as np

from bayes_egm.errors import InputError
from bayes_egm.inference.chains import Chains, Pilot
from bayes_egm.inference.context import Context
from bayes_egm.inference.kernels import Hamiltonian
from bayes_egm.inference.methods import Deterministic, Prepared, gaps_message
from bayes_egm.inference.target import Site, Target
from bayes_egm.scores import Rule, Unnormalized
from bayes_egm.scores.calibration import calibrate
from bayes_egm.scores.loss import Loss, density_loss, graph_loss


@dataclass(frozen=True, kw_only=True)
class ScoreMethod(Deterministic):
    """It is judged by its calibration. The audit would only measure that it is no likelihood."""

    rule: Rule
    calibration: str

    audited = False
    remedy = ""
    num_pilot_draws = 400

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.rule.name

    def _loss(self, site: Site) -> Loss:
        if isinstance(site.distribution, Unnormalized):
            return density_loss(self.rule, site.distribution, site.values)
        return graph_loss(self.rule, site.data)

    def check(self, site: Site) -> None:
        if np.isnan(site.values).any():
            raise InputError(
                gaps_message(self.name, site)
                if site.is_graph
                else f"A scoring rule needs whole rows, and {site.name!r} has gaps. Pass --missing drop."
            )
        self._loss(site)

    def pilot(self, target: Target, start: Pilot, context: Context) -> Pilot:
        if self.calibration == "none":
            return start
        losses: dict = {site.name: self._loss(site) for site in target.sites}
        return Chains(Hamiltonian(target, losses), start, context).as_pilot(150)

    def prepare(self, site: Site, thetas: np.ndarray, context: Context) -> Prepared:
        result = calibrate(self._loss(site), thetas, self.calibration)
        details = {"calibration": result.description, **result.details}
        return Prepared(result.loss, details, tuple(result.problems))

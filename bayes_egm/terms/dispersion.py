"""Overdispersion, which a Poisson family cannot describe."""

import numpy as np
from scipy.special import ndtr, ndtri

from bayes_egm.data import Table
from bayes_egm.data.phrases import listed, quoted
from bayes_egm.model import StateSpace
from bayes_egm.terms.base import Assumption
from bayes_egm.terms.nodewise import Nodewise

#: Standard errors of the mean dispersion, and the share of absent edges that would seem clear.
_BEYOND_CHANCE, _MOST_FALSE = 3.2, 0.07


class Poisson(Assumption):
    name, words = "poisson", "no count varies more than a Poisson variable does"

    def applies(self, table: Table, space: StateSpace) -> bool:
        return space.poisson

    def examine(self, table: Table, space: StateSpace) -> None:
        """An edge's z-score is too large by the root of the product of its nodes' dispersions."""
        nodewise = Nodewise(table, space)
        if len(nodewise.nodes) < space.num_nodes or not nodewise.whole:
            return
        ratios = np.array([node.dispersion for node in nodewise.nodes])
        variances = [node.covariance[-1, -1] for node in nodewise.nodes]
        noise = np.sqrt(sum((2 * own**2 + own).sum() / own.sum() ** 2 for own in variances))
        inflation = space.edge_set.pairs(np.sqrt(np.outer(ratios, ratios)))
        false = 2 * ndtr(ndtri(0.025) / inflation).mean()
        if (ratios - 1).sum() > _BEYOND_CHANCE * noise and false > _MOST_FALSE:
            worst = [quoted(table.names[at]) for at in np.argsort(-ratios)[:3] if ratios[at] > 1.1]
            raise self.stop(
                f"The counts vary up to {ratios.max():.1f} times as much as the {space.name} "
                f"family allows, most of all {listed(worst)}. About {false:.0%} of absent edges "
                "would seem clear.",
                "Use the model counts, which takes any dispersion.",
            )

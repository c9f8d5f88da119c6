"""Moderators: covariates that move the edges too."""

import jax
import numpy as np

from bayes_egm.data import Table
from bayes_egm.data.design import Design
from bayes_egm.model import StateSpace
from bayes_egm.terms.base import TermPrior, drawn, node_units, scatter, score_moments, shrunken
from bayes_egm.terms.covariates import Covariates
from bayes_egm.terms.notes import note_part


class Moderators(Covariates):
    moderates = True

    def sentences(self, design: Design) -> list[str]:
        return [
            f"The nodes and edges are adjusted for {self._listed(design)}. The table of edges "
            "holds them at the moderators' mean.",
            *self._shaping(design),
        ]


def moderation(
    name: str, data: Table, space: StateSpace, allowed: np.ndarray, prior: TermPrior
) -> jax.Array:
    """(moderators, cells) how the regressors of any term that moderates move the allowed cells."""
    site, shape = f"{name}_moderation", (space.num_edge_regressors, int(allowed.sum()))
    if prior is None:
        of_nodes = node_units(space, data), score_moments(space, data)[1][:, 0]
        units, spreads = (space.cell_set.pairs(np.outer(x, x))[allowed] for x in of_nodes)
        changes = shrunken(site, shape, units, 2.5 * data.num_rows * spreads)
        words = (
            "A moderator's changes in the edges had logistic priors with mean 0 and one learnt "
            "scale, whose prior was log-normal."
        )
        note_part(name, [f"{site}_base", f"{site}_scale_base"], words)
    else:
        changes = drawn(site, prior, shape, (name, "Changes in edges, per sd of the covariate,"))
    return scatter(changes.ravel(), np.tile(allowed, shape[0])).reshape(shape[0], -1)

"""Shapes: groups that use a scale in their own way, as by favouring its ends or varying more.

An effect only tilts a node along its score. What else differs would pass for a change in the edges,
so each level then gets node terms of its own.
"""

from dataclasses import replace

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from bayes_egm.data import Table
from bayes_egm.model import Array, Rows, StateSpace
from bayes_egm.model.residuals import bends
from bayes_egm.terms.base import Assumption, drawn
from bayes_egm.terms.nodewise import Nodewise
from bayes_egm.terms.notes import note_part

#: A moderator's test is lenient, since what it misses biases the moderation in proportion.
_CHANCE, _OF_MODERATOR = 0.001, 0.05


def shapes(name: str, data: Table, space: StateSpace) -> Array:
    """(shaped, p S) per standard deviation of each regressor."""
    masses = Rows.from_values(space.unshifted, data.values, data.names).marginals()
    table, count = bends(space, masses), len(space.units.shaped)
    nodes, columns = np.nonzero(table.any(axis=1))
    # A measurement's z² counts for as much more as the other nodes explain of it.
    prior = dist.StudentT(3.0, 0.0, np.where(space.continuous[nodes], 1.0, 0.5))
    words = (
        "Each level's own category terms or variances had Student's t priors, with 3 degrees of "
        "freedom and a scale of 0.5 or, for a variance, 1 per standard deviation."
    )
    note_part(name, [f"{name}_shapes_base"], words)
    weights = jnp.zeros((count, *space.node_shape))
    weights = weights.at[:, nodes, columns].set(drawn(f"{name}_shapes", prior, (count, len(nodes))))
    return jnp.einsum("pst,cpt->cps", table, weights).reshape(count, -1)


def _candidates(table: Table) -> list[str]:
    """The moderators, and the covariates that part the rows into groups."""
    design = table.design
    return [*design.moderators] + [
        name
        for name in design.covariates
        if name in design.levels or len(np.unique(design.columns[name])) == 2
    ]


class SameThresholds(Assumption):
    name, words = "same-thresholds", "all groups use each scale alike"

    def applies(self, table: Table, space: StateSpace) -> bool:
        has_shapes = (space.free_nodes.sum(axis=1) > np.bincount(space.owners)).any()
        return bool(has_shapes and space.num_codes > 2 and _candidates(table))

    def examine(self, table: Table, space: StateSpace) -> Table | None:
        if (design := table.design).shaping:
            return None
        nodewise, found = Nodewise(table, space), []
        for name in _candidates(table):
            own = nodewise.table.design.matrix([r for r in design.regressors if r.column == name])
            chance = _OF_MODERATOR if name in design.moderators else _CHANCE
            found += [name] * (nodewise.shape_test(own.T).chance < chance)
        return replace(table, design=replace(design, shaping=tuple(found))) if found else None

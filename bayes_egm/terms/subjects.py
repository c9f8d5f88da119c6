"""Subjects: each person has a level of their own on every node."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from bayes_egm.data import Table
from bayes_egm.data.design import Design, Regressor
from bayes_egm.data.phrases import quoted
from bayes_egm.errors import InputError
from bayes_egm.model import Array, EdgeSet, StateSpace
from bayes_egm.terms.base import Term, node_units
from bayes_egm.terms.notes import note_part

MOST_SUBJECTS = 500
#: For binary nodes, in log odds: the scale of the half-normal prior on how subjects' levels vary.
_SPREAD = 1.5


class Subjects(Term):
    role, table, pooled = "subject", "subjects", True

    def columns(self, data: Table) -> dict[str, np.ndarray]:
        name = str(data.design.subject)
        if (count := len(set(data.design.columns[name]))) > MOST_SUBJECTS:
            raise InputError(
                f"Column {quoted(name)} has {count:,} subjects, each with terms of their own, and "
                f"the limit is {MOST_SUBJECTS:,}. Take a sample of the subjects."
            )
        return {name: data.design.columns[name]}

    def effects(self, name: str, data: Table, space: StateSpace, shape: tuple[int, int]) -> Array:
        """Each subject's levels less the first's.

        Levels are normal, with a covariance that is learnt. People who are high on one node tend
        to be so on others, and independent levels would leave some of that to the edges.
        """
        if len(data.levels(str(data.design.subject))) <= shape[0]:
            raise InputError(
                f"Some subjects have no rows in the group {name!r}, and so no levels there. To "
                "compare groups of people, pass the grouping column as --moderators in place of "
                "--group."
            )
        sites = [f"{name}_subject{part}" for part in ("_sd", "_correlation_base", "s_base")]
        size, scale = space.num_scores, _SPREAD * node_units(space, data)
        spreads = numpyro.sample(sites[0], dist.HalfNormal(scale).to_event(1))
        root = numpyro.sample(sites[1], dist.LKJCholesky(size, 1.0))
        numpyro.deterministic(f"{name}_subject_correlation", EdgeSet(size).pairs(root @ root.T))
        standard = numpyro.sample(sites[2], dist.Normal().expand((1 + shape[0], size)).to_event(2))
        levels = jnp.asarray(standard) @ root.T * spreads[None]
        words = (
            "Subjects' levels were multivariate normal, with half-normal standard deviations and a "
            "uniform (LKJ) prior on their correlations."
        )
        note_part(name, sites, words)
        scales = np.array([[regressor.scale] for regressor in data.design.of_role(self.role)])
        return (levels[1:] - levels[:1]) * scales

    def sentences(self, design: Design) -> list[str]:
        count = len(design.levels[str(design.subject)])
        return [
            f"Each of the {count:,} subjects in {quoted(design.subject)} has levels of their own, "
            "under a shared normal prior. Both networks are within subjects."
        ] * (count > 1)

    def labels(self, regressor: Regressor, node: str, names: tuple[str, ...]) -> tuple[str, str]:
        return node, str(regressor.level)

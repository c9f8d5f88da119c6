"""Priors for the terms of repeated measures."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from bayes_egm.data.design import Design
from bayes_egm.errors import InputError
from bayes_egm.model import EdgeSet, StateSpace

#: For binary nodes, in log odds: the scale of the half-normal prior on how subjects' levels vary.
_SPREAD = 1.5


def subject_effects(name: str, design: Design, space: StateSpace, units: np.ndarray) -> jax.Array:
    """(subjects − 1, A) each subject's levels less the first's, per sd of their indicator.

    Levels are normal, with a covariance that is learnt. People who are high on one node tend to be
    so on others, and independent levels would leave some of that to the edges.
    """
    if len(set(design.columns[str(design.subject)])) < len(design.levels[str(design.subject)]):
        raise InputError(
            f"Some subjects have no rows in the group {name!r}, and so no levels there. To compare "
            "groups of people, pass the grouping column as --moderators in place of --group."
        )
    scales = np.array([[term.scale] for term in space.terms if term.role == "subject"])
    size = space.num_scores
    spreads = numpyro.sample(f"{name}_subject_sd", dist.HalfNormal(_SPREAD * units).to_event(1))
    root = numpyro.sample(f"{name}_subject_correlation_base", dist.LKJCholesky(size, 1.0))
    numpyro.deterministic(f"{name}_subject_correlation", EdgeSet(size).pairs(root @ root.T))
    standard = dist.Normal().expand((1 + len(scales), size)).to_event(2)
    levels = jnp.asarray(numpyro.sample(f"{name}_subjects_base", standard)) @ root.T * spreads[None]
    return (levels[1:] - levels[:1]) * scales

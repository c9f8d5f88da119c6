"""Deterministic log-likelihoods of one site: pytrees that are called with the flat θ."""

from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
import numpy as np

from bayes_egm.families.space import StateSpace
from bayes_egm.families.theta import Array
from bayes_egm.inference.target import Site
from bayes_egm.normalizers.base import Normalizer


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class FullLikelihood:
    """θ · ΣT − n log z(θ), up to a constant. Its cost does not depend on n.

    θ is measured from the normalizer's anchor, so that the two terms stay small enough to
    subtract in single precision.
    """

    statistics: Array
    num_rows: Array
    anchor: Array
    normalizer: Normalizer

    @classmethod
    def of(cls, site: Site, normalizer: Normalizer) -> "FullLikelihood":
        anchor = getattr(normalizer, "anchor", np.zeros(normalizer.space.size))
        return cls(site.statistics, float(site.data.num_rows), anchor, normalizer)

    def __call__(self, theta: Array) -> jax.Array:
        return self.statistics @ (theta - self.anchor) - self.num_rows * self.normalizer.log_z(
            theta
        )


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Pseudolikelihood:
    """Besag's sum of log p(x_j | the other nodes), over the distinct rows."""

    space: StateSpace = field(metadata={"static": True})
    codes: Array
    counts: Array

    def __call__(self, theta: Array) -> jax.Array:
        logits = self.space.conditional_logits(jnp.asarray(theta), self.codes)
        if self.space.num_codes == 2:
            terms = jax.nn.log_sigmoid((logits[:, 1] - logits[:, 0]) * (2 * self.codes - 1))
        else:
            terms = jnp.take_along_axis(jax.nn.log_softmax(logits, 1), self.codes[:, None], 1)[:, 0]
        return terms.sum(axis=0) @ self.counts

"""The log-likelihoods of rows: pytrees that are called with the flat θ."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from bayes_egm.likelihoods.fresh import NoisyGradient
from bayes_egm.model import Array, Rows, StateSpace, pytree


@pytree
class Likelihood:
    """θ · ΣT − n N(θ), up to a constant, where N is log z less the part that gaps add.

    Its cost does not depend on n. With a ``Normalizer`` it can be called and differentiated. With
    a ``GradientSource`` it can ``step``. With neither, ``gradient`` takes simulated moments.

    Attributes:
        statistics: (d,) ΣT over the complete rows.
    """

    statistics: Array
    num_rows: Array
    normalizer: Any = None

    @classmethod
    def of(cls, rows: Rows, normalizer: Any = None, per_row: bool = False) -> "Likelihood":
        divisor = rows.num_rows if per_row else 1
        return cls(rows.statistics / divisor, np.float64(rows.num_rows / divisor), normalizer)

    def value(self, theta: Array, log_z: Array) -> Array:
        # From the normalizer's anchor, both terms stay small enough to subtract.
        change = theta - getattr(self.normalizer, "anchor", 0)
        return self.statistics @ change - self.num_rows * log_z

    def gradient(self, moments: Array) -> Array:
        """From ∇N(θ), the model's mean statistics less those of the gaps."""
        return self.statistics - self.num_rows * moments

    def __call__(self, theta: Array) -> jax.Array:
        return self.value(theta, self.normalizer.log_z(theta))

    def step(self, theta: Array, key: jax.Array) -> tuple["Likelihood", NoisyGradient]:
        source, (moments, worth) = self.normalizer.step(theta, key)
        return replace(self, normalizer=source), NoisyGradient(self.gradient(moments), worth)


@jax.jit
def value_and_gradient_of(log_likelihood: Callable, theta: Array) -> tuple[jax.Array, jax.Array]:
    return jax.value_and_grad(log_likelihood)(theta)


@pytree
class Pseudolikelihood:
    """Besag's sum of log p(x_j | the other nodes), over the distinct rows."""

    space: StateSpace
    codes: Array
    counts: Array

    def __call__(self, theta: Array) -> jax.Array:
        logits = self.space.conditional_logits(jnp.asarray(theta), self.codes)
        codes = self.codes[: self.space.num_nodes]
        if self.space.num_codes == 2:
            terms = jax.nn.log_sigmoid((logits[:, 1] - logits[:, 0]) * (2 * codes - 1))
        else:
            terms = self.space.chosen(logits, codes) - self.space.log_sums(logits)
        return terms.sum(axis=0) @ self.counts

"""Integrating the continuous nodes out.

Given the scores s of the discrete nodes, the continuous z are normal with the precision Λ and the
mean Λ⁻¹ (a + B s). Their integral is a quadratic in s, so the discrete nodes follow a model of the
same kind: one whose couplings have gained ½ Bᵀ Λ⁻¹ B, diagonal included.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular

from bayes_egm.model import Array, StateSpace, gaussian


class Gaussians(NamedTuple):
    """With L Lᵀ = Λ: L, L⁻¹ a, the (C, A) L⁻¹ B, and the log integral at s = 0 and a = 0.

    Where Λ is not positive definite there is no distribution, and everything is NaN.
    """

    root: Array
    intercepts: Array
    slopes: Array
    level: Array

    @classmethod
    def of(cls, space: StateSpace, theta: Array, shift: Array = None) -> "Gaussians":
        """``shift`` (A,) adds to the log density per unit of each score."""
        own = space.by_score(space.continuous)
        levels, slopes, bends = gaussian.parabola(space.node_logits(theta)[space.continuous])
        if shift is not None:
            slopes += gaussian.SCORE * shift[own]
        edges = space.edges(theta)[own]
        root = jnp.linalg.cholesky(jnp.diag(bends) - edges[:, own])
        cross = jnp.where(own[None], 0, 2 * gaussian.SCORE * edges)
        level = (levels + float(np.log(2 * np.pi)) / 2 - jnp.log(root.diagonal())).sum()
        slopes, cross = (solve_triangular(root, x, lower=True) for x in (slopes, cross))
        return cls(root, slopes, cross, level)

    @property
    def log_z(self) -> Array:
        """At s = 0."""
        return self.level + self.intercepts @ self.intercepts / 2

    @property
    def shift(self) -> Array:
        """(A,) what the discrete nodes gain per unit of each score."""
        return self.intercepts @ self.slopes

    @property
    def edges(self) -> Array:
        """(A, A) what their couplings gain."""
        return self.slopes.T @ self.slopes / 2

    def draw(self, scores: Array, key: jax.Array, shifts: Array = None) -> jax.Array:
        """(C, rows) z, given (A, rows) scores, and any (C, rows) ``shifts`` of each row's own."""
        means = self.intercepts[:, None] + self.slopes @ scores
        if shifts is not None:
            means += solve_triangular(self.root, gaussian.SCORE * shifts, lower=True)
        noise = jax.random.normal(key, means.shape, means.dtype)
        return solve_triangular(self.root.T, means + noise)

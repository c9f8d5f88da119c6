"""What every normalizer offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from bayes_egm.model import Array, StateSpace, Theta


class Estimate(NamedTuple):
    """log z and its gradient, with their Monte Carlo standard errors.

    The gradient lists the node terms, then the pairs j < k. ``effective_draws`` is what the
    weighted draws are worth; the errors themselves are unreliable when it is below 100 or so.
    """

    log_z: Array
    gradient: Array
    log_z_error: Array
    gradient_error: Array
    effective_draws: Array


class Normalizer(ABC):
    """log z as a pure function of θ and of prepared arrays. Subclasses are pytrees."""

    space: StateSpace

    @abstractmethod
    def log_z(self, theta: Array) -> jax.Array:
        """log z at a flat θ (see ``Theta.flatten``), for use under ``jit`` and ``grad``."""

    def _estimate(self, theta: Array) -> Estimate:
        """For a sum with no Monte Carlo error; the others override this."""
        value, gradient = jax.value_and_grad(self.log_z)(theta)
        return Estimate(value, gradient, 0 * value, 0 * gradient, np.inf + 0 * value)

    def __call__(self, theta: Theta | Array) -> Estimate:
        """The estimate at a Theta or a p × p matrix, in double precision."""
        flat = np.asarray(self.space.flatten(theta), float)
        with jax.enable_x64():
            return jax.device_get(_estimate(self, flat))


@jax.jit
def log_z_at(normalizer: Any, thetas: Array) -> jax.Array:
    """``normalizer.log_z`` at each of (k, d) θ."""
    return jax.lax.map(normalizer.log_z, thetas)


@jax.jit
def gradient_at(normalizer: Normalizer, theta: Array) -> jax.Array:
    return jax.grad(normalizer.log_z)(theta)


@jax.jit
def _estimate(normalizer: Normalizer, theta: Array) -> Estimate:
    return normalizer._estimate(theta)


def inject(value_and_gradient: Callable[..., tuple[jax.Array, jax.Array]]) -> Callable:
    """The function (prepared arrays, θ) ↦ log z whose derivative in θ is the given gradient.

    ``custom_jvp`` serves both modes of differentiation. The rule recomputes the gradient from θ,
    so second derivatives are right too.
    """

    @jax.custom_jvp
    def log_z(prepared: object, theta: Array) -> jax.Array:
        return value_and_gradient(prepared, theta)[0]

    @log_z.defjvp
    def _(primals: tuple, tangents: tuple) -> tuple[jax.Array, jax.Array]:
        value, gradient = value_and_gradient(*primals)
        return value, gradient @ tangents[1]

    return log_z

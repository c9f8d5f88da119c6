"""A model less its intractable sites, as a pure function of one flat, unconstrained vector u.

The model's Python runs once, under a trace. What it took from the data becomes arguments, so the
same model on other data of the same shape runs the programs that are already compiled.
Everything here is in double precision: call it inside ``jax.enable_x64()``.
"""

import hashlib
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np

from bayes_egm.model import Array, pytree, static

#: One array for each intractable site, by the site's name.
BySite = dict[str, Array]
#: Positions go to a program in batches of about this many numbers, so that one shape serves all.
_BATCH_NUMBERS, _LONGEST_BATCH = 2**15, 128
#: For programs that run too seldom to repay the compiler's best effort.
_quickly_compiled = partial(jax.jit, compiler_options={"xla_backend_optimization_level": 1})


class Parts(NamedTuple):
    """The model at one u.

    Attributes:
        smooth: the log density without the intractable sites and any spike-and-slab edges.
        selection: the log prior of those edges.
        thetas: each intractable site's flat θ.
        slabs: each slab's inclusion probability and scale.
        variables: the latent and deterministic sites, less reparameterised ``*_base`` ones.
        log_priors: the log density of each latent site, given its parents.
        estimands: each site's θ as results give it, where its likelihood is read at another: under
            a survey design, or with traits.
        outcomes: the log density of each value of the other observed sites. ``smooth`` has them.
    """

    smooth: Array
    selection: Array
    thetas: BySite
    slabs: dict[str, tuple[Array, Array]]
    variables: dict[str, Array]
    log_priors: dict[str, Array]
    estimands: BySite
    outcomes: BySite


@dataclass(frozen=True)
class _Program:
    """Two programs are equal when they, and their derivatives, lower to the same text."""

    digest: str
    shapes: Any
    jaxpr: Any = field(compare=False, repr=False)


@pytree
class Density:
    """The first three methods are for use under a trace. The rest take NumPy (..., size) arrays."""

    program: _Program = static()
    size: int = static()
    constants: list[Array]

    @classmethod
    def traced(cls, parts: Callable[[Array], Parts], size: int) -> "Density":
        closed, shapes = jax.make_jaxpr(parts, return_shape=True)(np.zeros(size))
        leaves, structure = jax.tree.flatten(shapes)

        def with_derivative(constants: list[Array], position: Array) -> Any:
            values, pull = jax.vjp(partial(jax.core.eval_jaxpr, closed.jaxpr, constants), position)
            return values, pull([x if x.dtype.kind == "f" else _no_slope(x) for x in values])

        program = jax.jit(with_derivative, keep_unused=True)
        text = program.lower(closed.consts, np.zeros(size)).as_text()
        if "callback" in text:  # the text does not say which Python function is called
            text += uuid.uuid4().hex
        digest = hashlib.sha256(text.encode()).hexdigest()
        return cls(_Program(digest, (structure, *leaves), closed.jaxpr), size, list(closed.consts))

    @jax.jit
    def parts(self, position: Array) -> Parts:
        values = jax.core.eval_jaxpr(self.program.jaxpr, self.constants, position)
        return self.program.shapes[0].unflatten(values)

    def prior(self, position: Array) -> tuple[jax.Array, BySite]:
        """The log density of u without the intractable sites, and the flat θ of each of them."""
        parts = self.parts(position)
        return parts.smooth + parts.selection, parts.thetas

    def log_posterior(self, position: Array, likelihood: Callable[[BySite], Array]) -> Array:
        log_prior, thetas = self.prior(position)
        return log_prior + likelihood(thetas)

    def at(self, positions: np.ndarray, part: Callable[[Parts], Any]) -> Any:
        """Some of the ``Parts`` at each position."""
        flat = positions.reshape(-1, self.size)
        found = self._batched(
            lambda u: part(_evaluate(self, u, self._slopes({}, len(u)))[0]), flat, positions.dtype
        )
        return jax.tree.map(lambda x: x.reshape(positions.shape[:-1] + x.shape[1:]), found)

    def thetas(self, positions: np.ndarray) -> BySite:
        return self.at(positions, lambda parts: parts.thetas)

    def gradients(
        self, positions: np.ndarray, slopes: BySite | None = None, dtype: Any = float
    ) -> np.ndarray:
        """∇ log π at (k, size) positions, from k gradients in θ of each site's log-likelihood.

        An outcome's entry is added to the weights of its values, which are 1.
        """
        return self._batched(
            lambda pair: _evaluate(self, pair[0], self._slopes(pair[1], len(pair[0])))[1],
            (positions, slopes or {}),
            dtype,
        )

    def pull_back(self, position: np.ndarray, rows: BySite, dtype: Any = float) -> np.ndarray:
        """(k, size) gradients in u at one position, from k gradients in θ or in the outcomes."""
        return self._batched(
            lambda part: _pull_back(self, position, self._slopes(part, self._batch)), rows, dtype
        )

    def push_forward(self, position: np.ndarray, changes: np.ndarray, part: Callable) -> BySite:
        """Part of the first-order change in each θ, for (k, size) changes of u at one position."""
        return self._batched(
            lambda x: part(_push_forward(self, position, x)), changes, changes.dtype
        )

    @property
    def _batch(self) -> int:
        return min(_LONGEST_BATCH, max(1, _BATCH_NUMBERS // self.size))

    def _slopes(self, given: BySite, count: int) -> BySite:
        shapes = _observed(self.program.shapes[0].unflatten(self.program.shapes[1:]))
        return {
            name: np.zeros((count, x.size)) for name, x in shapes.items() if name not in given
        } | given

    def _batched(self, function: Callable, rows: Any, dtype: Any = float) -> Any:
        """``function`` of a pytree of (k, ...) arrays, applied to a whole batch at a time."""
        count, found = len(jax.tree.leaves(rows)[0]), None
        for start in range(0, count, self._batch):
            picks = np.arange(start, start + self._batch).clip(max=count - 1)
            result = function(jax.tree.map(lambda x, at=picks: x[at].astype(float), rows))
            if found is None:
                found = jax.tree.map(lambda x: np.empty((count, *x.shape[1:]), dtype), result)
            for whole, part in zip(*map(jax.tree.leaves, (found, result)), strict=True):
                whole[start : start + self._batch] = np.asarray(part)[: count - start]
        return found


def _observed(parts: Parts) -> BySite:
    return parts.thetas | parts.outcomes


def _no_slope(value: Array) -> np.ndarray:
    return np.zeros(value.shape, jax.dtypes.float0)


@_quickly_compiled
def _evaluate(density: Density, positions: Array, slopes: BySite) -> tuple[Parts, Array]:
    def height(position: Array, slopes: BySite) -> tuple[Array, Parts]:
        parts = density.parts(position)
        linear = sum(slopes[name] @ theta for name, theta in _observed(parts).items())
        return parts.smooth + parts.selection + linear, parts

    return jax.vmap(jax.grad(height, has_aux=True))(positions, slopes)[::-1]


@_quickly_compiled
def _pull_back(density: Density, position: Array, rows: BySite) -> Array:
    return jax.vmap(jax.vjp(lambda u: _observed(density.parts(u)), position)[1])(rows)[0]


@_quickly_compiled
def _push_forward(density: Density, position: Array, changes: Array) -> BySite:
    return jax.vmap(jax.linearize(lambda u: density.parts(u).thetas, position)[1])(changes)

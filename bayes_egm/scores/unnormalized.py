"""A density that is known up to a constant, as a site of a NumPyro model."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn

import jax
import numpy as np
from numpyro.distributions import Distribution, constraints

from bayes_egm.errors import InputError
from bayes_egm.model import Array, namespace
from bayes_egm.scores.transformations import as_transformations


@dataclass(frozen=True)
class ParameterShapes:
    """How a pytree of parameters lies in a flat vector. Equal shapes share compiled code."""

    structure: Any
    shapes: tuple[tuple[int, ...], ...]

    @classmethod
    def of(cls, parameters: Any) -> "ParameterShapes":
        leaves, structure = jax.tree.flatten(parameters)
        return cls(structure, tuple(np.shape(leaf) for leaf in leaves))

    def flatten(self, parameters: Any) -> Array:
        if (found := ParameterShapes.of(parameters)) != self:
            given, wanted = (own.structure.unflatten(own.shapes) for own in (found, self))
            raise InputError(
                f"The parameters have the shapes {given}, but the starting values had {wanted}. "
                "Give them the same names and shapes."
            )
        leaves = jax.tree.leaves(parameters)
        xp = namespace(*leaves)
        return xp.concatenate([xp.ravel(xp.asarray(leaf)) for leaf in leaves]) * 1.0

    def unflatten(self, theta: Array) -> Any:
        ends = np.cumsum([math.prod(shape) for shape in self.shapes])
        parts = zip([0, *ends], ends, self.shapes, strict=False)
        return self.structure.unflatten([theta[a:b].reshape(shape) for a, b, shape in parts])

    def by_name(self) -> dict[str, tuple[int, ...]]:
        paths = jax.tree.leaves_with_path(self.structure.unflatten(range(len(self.shapes))))
        return {
            jax.tree_util.keystr(path, simple=True, separator=".") or "theta": self.shapes[leaf]
            for path, leaf in paths
        }

    def names(self) -> list[str]:
        """A label such as ``mean[1]`` for each entry of the flat vector."""
        return [
            name + (str(list(index)) if index else "")
            for name, shape in self.by_name().items()
            for index in np.ndindex(shape)
        ]


class Unnormalized(Distribution):
    """Independent rows from a density F(x; θ) / C(θ) whose constant C is not known.

    Args:
        log_density: (parameters, row) ↦ log F, a JAX function. Every unknown must reach it
            through ``parameters``.
        parameters: any pytree of numbers and arrays.
        transformations: one transformation or a list. By default each column moves in turn, by
            amounts set from its spread.
        support: a NumPyro constraint on a row, which must not depend on the parameters. By
            default a column with no negative value is taken to have none, and a column of whole
            numbers to keep within its observed range. A point where ``log_density`` is not
            finite is always outside.
    """

    pytree_data_fields = ("parameters",)
    pytree_aux_fields = ("log_density", "transformations", "stated_support")

    def __init__(
        self,
        log_density: Callable[[Any, Array], Array],
        parameters: Any,
        transformations: Any = None,
        *,
        support: constraints.Constraint | None = None,
    ) -> None:
        if not callable(log_density) or not jax.tree.leaves(parameters):
            raise InputError(
                "Unnormalized needs a function and then its parameters, as in "
                'Unnormalized(log_density, {"weight": weight}).'
            )
        if support is not None and not isinstance(support, constraints.Constraint):
            raise InputError(
                f"The support is {support!r}. Give one of numpyro.distributions.constraints, "
                "such as constraints.positive or constraints.interval(0, 1)."
            )
        self.log_density = log_density
        self.parameters = parameters
        self.transformations = (
            None if transformations is None else as_transformations(transformations)
        )
        self.stated_support = support
        super().__init__()

    @property
    def support(self) -> constraints.Constraint:
        return constraints.real if self.stated_support is None else self.stated_support

    @property
    def flat_theta(self) -> Array:
        """The parameters as one vector, in the order of ``jax.tree.leaves``."""
        return ParameterShapes.of(self.parameters).flatten(self.parameters)

    def log_prob(self, value: Array) -> NoReturn:
        raise InputError(
            "An Unnormalized density has no likelihood, since its constant is not known. Use a "
            "scoring rule, such as --likelihood ratio-log. Under NumPyro's own MCMC, use "
            "`bayes_egm.bind`, or `scores.estimate(...).factor`."
        )

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> NoReturn:
        raise InputError(
            "An Unnormalized density cannot be simulated from. Observe it: "
            'numpyro.sample("x", Unnormalized(...), obs=data.values).'
        )

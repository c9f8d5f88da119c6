"""The log-likelihoods of all of a model's sites, as one."""

from collections.abc import Callable
from dataclasses import replace
from operator import itemgetter
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from bayes_egm.model import Array, pytree, static

#: Fewer sites of one form are quicker one by one.
_FEWEST_STACKED = 4


@pytree
class Joint:
    """Sites of the same form, such as many groups, are stacked, and so compiled only once.

    Attributes:
        parts: each a site's likelihood, or several with one more leading axis.
        names: of the sites in each.
    """

    parts: tuple[Any, ...]
    names: tuple[tuple[str, ...], ...] = static()

    @classmethod
    def of(cls, likelihoods: dict[str, Any]) -> "Joint":
        alike: dict[Any, list[str]] = {}
        for name, likelihood in likelihoods.items():
            leaves, structure = jax.tree.flatten(likelihood)
            alike.setdefault((structure, *map(np.shape, leaves)), []).append(name)
        names: list[tuple[str, ...]] = []
        for own in alike.values():
            names += [tuple(own)] if len(own) >= _FEWEST_STACKED else zip(own)
        parts = (
            jax.tree.map(lambda *x: np.stack(x), *map(likelihoods.get, own))
            if own[1:]
            else likelihoods[own[0]]
            for own in names
        )
        return cls(tuple(parts), tuple(names))

    def __call__(self, thetas: dict[str, Array]) -> jax.Array:
        total = jnp.zeros(())
        for part, names in zip(self.parts, self.names, strict=True):
            if names[1:]:
                total += jax.vmap(lambda own, theta: own(theta))(
                    part, _stacked(thetas, names)
                ).sum()
            else:
                total += part(thetas[names[0]])
        return total

    def updated(self, function: Callable, thetas: dict, key: jax.Array) -> tuple["Joint", dict]:
        """``function(likelihood, θ, key)`` gives each site's next likelihood, and a value."""
        parts, found = [], dict[str, Any]()
        for index, (part, names) in enumerate(zip(self.parts, self.names, strict=True)):
            own_key = jax.random.fold_in(key, index)
            if names[1:]:
                keys = jax.random.split(own_key, len(names))
                part, rest = jax.vmap(function)(part, _stacked(thetas, names), keys)
                found |= {n: jax.tree.map(itemgetter(at), rest) for at, n in enumerate(names)}
            else:
                part, found[names[0]] = function(part, thetas[names[0]], own_key)
            parts.append(part)
        return replace(self, parts=tuple(parts)), found


def _stacked(thetas: dict[str, Array], names: tuple[str, ...]) -> Any:
    return jax.tree.map(lambda *x: jnp.stack(x), *(thetas[name] for name in names))

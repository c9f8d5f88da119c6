"""A model and its data as pure functions of one flat, unconstrained vector u.

Everything here runs in double precision: call it inside ``jax.enable_x64()``.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpyro import handlers
from numpyro.distributions import biject_to
from numpyro.infer.util import compute_log_probs, constrain_fn, potential_energy

from bayes_egm.data import Table, check_network
from bayes_egm.distributions import MarkovField
from bayes_egm.errors import InputError
from bayes_egm.families.observations import Observations
from bayes_egm.families.theta import Array
from bayes_egm.inference.handler import Intractable, ReplaceLikelihood
from bayes_egm.inference.model_file import Model

#: One array for each intractable site, by the site's name.
BySite = dict[str, Array]

_BATCH = 250


@dataclass(frozen=True, eq=False)
class Site:
    """An observed site whose normalizing constant is intractable.

    Attributes:
        distribution: the site's distribution at u = 0.
        values: (n, p) its data.
        names: the name of each of its columns.
    """

    name: str
    distribution: Intractable
    values: np.ndarray
    names: tuple[str, ...]

    @property
    def is_graph(self) -> bool:
        return isinstance(self.distribution, MarkovField)

    @property
    def hidden(self) -> np.ndarray:
        """(p,) whether a node is never observed."""
        return np.isnan(self.values).all(axis=0)

    @cached_property
    def data(self) -> Observations:
        assert isinstance(self.distribution, MarkovField)
        return Observations.from_values(self.distribution.space, self.values, self.names)

    @cached_property
    def statistics(self) -> np.ndarray:
        return self.data.sufficient_statistics()


class Target:
    """The posterior of a model, less the likelihood of its intractable sites.

    Attributes:
        table: the data as the model sees them, checked and recoded for its family.
        sites: the intractable sites.
        trace: NumPyro's trace of the model at u = 0.
        size: the length of u.
    """

    def __init__(self, model: Model, table: Table, keep_gaps: bool = True) -> None:
        self.model = model
        self.table = table.drop_empty_rows() if keep_gaps else table.drop_incomplete()
        self._inspect()
        families = {s.distribution.family for s in self.graphs if s.is_graph}  # type: ignore[union-attr]
        if families:
            # With several families, each site's columns must already be in its own coding.
            recode = len({family.name for family in families}) == 1
            prepared = families.pop().prepare(self.table) if recode else self.table
            changed = not np.array_equal(prepared.values, self.table.values, equal_nan=True)
            self.table = check_network(prepared)
            if changed:
                self._inspect()

    def _inspect(self) -> None:
        self.sites: list[Site] = []
        self.shapes: dict[str, tuple[int, ...]] = {}

        def note_site(name: str, distribution: Intractable, rows: Array) -> float:
            values = np.asarray(rows, float)
            if (
                isinstance(distribution, MarkovField)
                and values.shape[1:] != distribution.event_shape
            ):
                raise InputError(
                    f"The site {name!r} observes an array of shape {values.shape}, but its θ has "
                    f"{distribution.event_shape[0]} nodes. Pass rows × nodes, as `data.values` is."
                )
            self.sites.append(Site(name, distribution, values, _column_names(values, self.table)))
            return 0.0

        def at_origin(site: dict[str, Any]) -> Array | None:
            if site["type"] != "sample" or site["is_observed"]:
                return None
            if isinstance(getattr(site["fn"], "base_dist", site["fn"]), Intractable):
                return None
            if site["fn"].support.is_discrete:
                raise InputError(
                    f"The latent site {site['name']!r} is discrete, and Hamiltonian Monte Carlo "
                    "moves only continuous ones. Sum it out, or use a continuous shrinkage prior."
                )
            transform = biject_to(site["fn"].support)
            shape = transform.inverse_shape(site["fn"].shape(site["kwargs"]["sample_shape"]))
            self.shapes[site["name"]] = shape
            return transform(np.zeros(shape))

        model = handlers.substitute(
            ReplaceLikelihood(self.model, note_site), substitute_fn=at_origin
        )
        self.trace = handlers.trace(model).get_trace(self.table)
        self.size = sum(int(np.prod(shape)) for shape in self.shapes.values())
        if not self.sites:
            raise InputError(
                f"The model {self.model.name!r} observes no graph. End it with a line such as "
                '`numpyro.sample("x", egm.Ising(theta), obs=data.values)`.'
            )
        if not self.size:
            raise InputError(f"The model {self.model.name!r} has no unknowns. Give θ a prior.")

    @property
    def graphs(self) -> list[Site]:
        return [site for site in self.sites if site.is_graph]

    def _unflatten(self, position: Array) -> dict[str, Array]:
        ends = np.cumsum([np.prod(shape, dtype=int) for shape in self.shapes.values()])
        parts = jnp.split(position, ends[:-1])
        return {n: part.reshape(s) for (n, s), part in zip(self.shapes.items(), parts, strict=True)}

    def _without_likelihood(self, thetas: BySite) -> Callable[..., Any]:
        """The model with no likelihood at its intractable sites; it leaves their θ in ``thetas``."""

        def note_theta(name: str, distribution: Intractable, rows: Array) -> float:
            thetas[name] = jnp.asarray(distribution.flat_theta)
            return 0.0

        return ReplaceLikelihood(self.model, note_theta)

    def prior(self, position: Array) -> tuple[jax.Array, BySite]:
        """The log density of u without the intractable sites, and the flat θ of each of them."""
        thetas: BySite = {}
        model = self._without_likelihood(thetas)
        return -potential_energy(model, (self.table,), {}, self._unflatten(position)), thetas

    def log_density(self, position: Array, likelihoods: dict[str, Callable]) -> jax.Array:
        log_prior, thetas = self.prior(position)
        return log_prior + sum(likelihoods[name](theta) for name, theta in thetas.items())

    def _constrain(self, position: Array) -> tuple[dict[str, Array], BySite, Array, Array]:
        model = self._without_likelihood({})
        values = constrain_fn(model, (self.table,), {}, self._unflatten(position), True)
        shown = {name: value for name, value in values.items() if not name.endswith("_base")}
        (log_prior, thetas), gradient = jax.value_and_grad(self.prior, has_aux=True)(position)
        return shown, thetas, gradient, log_prior

    @cached_property
    def _constrain_batch(self) -> Callable:
        return jax.jit(jax.vmap(self._constrain))

    def _describe(self, positions: np.ndarray, part: int) -> Any:
        """One of ``_constrain``'s results for (..., size) positions, in fixed-size batches."""
        flat = positions.reshape(-1, self.size)
        batches = []
        for start in range(0, len(flat), _BATCH):
            batch = np.resize(flat[start : start + _BATCH].astype(float), (_BATCH, self.size))
            result = self._constrain_batch(batch)[part]
            batches.append(jax.tree.map(lambda x: np.asarray(x, positions.dtype), result))
        return jax.tree.map(
            lambda *x: np.concatenate(x)[: len(flat)].reshape(
                positions.shape[:-1] + x[0].shape[1:]
            ),
            *batches,
        )

    def variables(self, positions: np.ndarray) -> dict[str, np.ndarray]:
        """The model's latent and deterministic sites, less reparameterised ``*_base`` ones."""
        return self._describe(positions, 0)

    def thetas(self, positions: np.ndarray) -> dict[str, np.ndarray]:
        return self._describe(positions, 1)

    def prior_gradients(self, positions: np.ndarray) -> np.ndarray:
        return self._describe(positions, 2)

    @cached_property
    def pull_back(self) -> Callable[[Array, BySite], Array]:
        """(u, rows of gradients in θ) ↦ the same rows as gradients in u."""

        def pull_back(position: Array, rows: BySite) -> Array:
            thetas, pull = jax.vjp(lambda u: self.prior(u)[1], position)
            count = len(next(iter(rows.values())))
            filled = {
                name: jnp.asarray(rows.get(name, jnp.zeros((count, theta.size))), theta.dtype)
                for name, theta in thetas.items()
            }
            return jax.vmap(pull)(filled)[0]

        return jax.jit(pull_back)

    def require_finite(self, position: np.ndarray) -> None:
        """Name the site whose density, θ or gradient is not a number at ``position``."""
        thetas = self.thetas(position)
        results = (self._describe(position, 3), self.prior_gradients(position), *thetas.values())
        if all(np.isfinite(result).all() for result in results):
            return
        model, latents = self._without_likelihood({}), self._unflatten(position)
        values = constrain_fn(model, (self.table,), {}, latents)
        densities = compute_log_probs(model, (self.table,), {}, values)[0]
        gradients = self._unflatten(self.prior_gradients(position))
        for what, by_site in (("log density", densities), ("θ", thetas), ("gradient", gradients)):
            for name, result in by_site.items():
                if not np.isfinite(result).all():
                    raise InputError(
                        f"The {what} of the site {name!r} is NaN or infinite where sampling "
                        "starts. Check its arguments for a log, a root or a scale of zero or less."
                    )


def _column_names(values: np.ndarray, table: Table) -> tuple[str, ...]:
    """Name a site's columns, which the model may have picked, reordered or added to."""
    columns = values.reshape(len(values), -1).T
    names: list[str] = []
    for index, column in enumerate(columns):
        # The column in the same place comes first, so that identical columns keep their names.
        order = sorted(range(table.num_nodes), key=lambda other: other != index)
        same = (
            table.names[j]
            for j in order
            if table.names[j] not in names
            and np.array_equal(column, table.values[:, j], equal_nan=True)
        )
        if np.isnan(column).all():
            fallback = f"hidden {index + 1 - table.num_nodes}"
        elif len(columns) >= table.num_nodes > index:
            fallback = table.names[index]
        else:
            fallback = f"node {index + 1}"
        names.append(next(same, fallback))
    return tuple(names)

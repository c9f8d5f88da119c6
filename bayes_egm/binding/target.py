"""A model and its data as pure functions of one flat, unconstrained vector u.

Everything here runs in double precision: call it inside ``jax.enable_x64()``.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.core import Tracer
from numpyro import handlers
from numpyro.distributions import biject_to
from numpyro.infer.util import compute_log_probs, constrain_fn, potential_energy

from bayes_egm.binding.handlers import Intractable, ReplaceLikelihood, TakeSlabs
from bayes_egm.binding.model_file import Model
from bayes_egm.data import Table, check_network
from bayes_egm.data.network import usable_rows
from bayes_egm.data.table import hidden_name
from bayes_egm.distributions import MarkovField
from bayes_egm.errors import InputError
from bayes_egm.model.edges import Array
from bayes_egm.model.rows import Rows
from bayes_egm.priors import Slab

#: One array for each intractable site, by the site's name.
BySite = dict[str, Array]

_BATCH = 250


@dataclass(frozen=True, eq=False)
class Site:
    """An observed site whose normalizing constant is intractable.

    Attributes:
        distribution: the site's distribution at u = 0. A graph's θ has a shape but no values.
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
    def rows(self) -> Rows:
        assert isinstance(self.distribution, MarkovField)
        return Rows.from_values(self.distribution.space, self.values, self.names)


class Parts(NamedTuple):
    """The model at one u: its log prior in two parts, each site's θ, and its slabs."""

    smooth: jax.Array
    selection: dict[str, jax.Array]
    thetas: BySite
    slabs: dict[str, Slab]


class Target:
    """The posterior of a model, less the likelihood of its intractable sites.

    Attributes:
        table: the data as the model sees them, checked and recoded for its family.
        sites: the intractable sites.
        slabs: the spike-and-slab priors, by the name of their slab site.
        plates: the names of the plates around each of the model's sites.
        size: the length of u.
    """

    def __init__(self, model: Model, table: Table, keep_gaps: bool = True) -> None:
        self.model = model
        self.table = usable_rows(table, "keep" if keep_gaps else "drop")
        self._inspect()
        fields = [site.distribution for site in self.sites]
        families = [field.family for field in fields if isinstance(field, MarkovField)]
        if families:
            # With several families, each site's columns must already be in its own coding.
            recode = len({family.name for family in families}) == 1
            prepared = families[0].prepare(self.table) if recode else self.table
            changed = not np.array_equal(prepared.values, self.table.values, equal_nan=True)
            self.table = check_network(prepared)
            if changed:
                self._inspect()

    def _inspect(self) -> None:
        # Tracing compiles nothing. It is enough unless the model computes its observed rows
        # with JAX, or has a site that is no graph, whose parameters must be concrete.
        jax.eval_shape(self._run_at_origin, 0.0)
        if self._needs_values:
            self._run_at_origin(0.0)
        self.size = sum(int(np.prod(shape)) for shape in self.shapes.values())
        if not self.sites:
            raise InputError(
                f"The model {self.model.name!r} observes no graph. End it with a line such as "
                '`numpyro.sample("x", egm.Ising(theta), obs=data.values)`, or observe a '
                "`scores.Unnormalized` density."
            )
        if not self.size:
            raise InputError(f"The model {self.model.name!r} has no unknowns. Give θ a prior.")

    def _run_at_origin(self, zero: Array) -> None:
        self.sites: list[Site] = []
        self.shapes: dict[str, tuple[int, ...]] = {}
        self.slabs: dict[str, Slab] = {}
        self._needs_values = False

        def note_site(name: str, distribution: Intractable, rows: Array) -> float:
            is_graph = isinstance(distribution, MarkovField)
            if isinstance(zero, Tracer) and (isinstance(rows, Tracer) or not is_graph):
                self._needs_values = True
                return 0.0
            values = np.asarray(rows, float)
            if is_graph and values.shape[1:] != distribution.event_shape:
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
                    "moves only continuous ones. Sum it out or, to select edges, use "
                    "`priors.spike_and_slab`."
                )
            transform = biject_to(site["fn"].support)
            shape = transform.inverse_shape(site["fn"].shape(site["kwargs"]["sample_shape"]))
            self.shapes[site["name"]] = shape
            return transform(zero + np.zeros(shape))

        model = ReplaceLikelihood(TakeSlabs(self.model, self.slabs), note_site)
        model = handlers.substitute(model, substitute_fn=at_origin)
        self.plates = {
            name: [frame.name for frame in site.get("cond_indep_stack", ())]
            for name, site in handlers.trace(model).get_trace(self.table).items()
        }

    @property
    def graphs(self) -> list[Site]:
        return [site for site in self.sites if site.is_graph]

    @property
    def has_hidden_units(self) -> bool:
        return any(site.hidden.any() for site in self.graphs)

    def _unflatten(self, position: Array) -> dict[str, Array]:
        ends = np.cumsum([np.prod(shape, dtype=int) for shape in self.shapes.values()])
        parts = jnp.split(position, ends[:-1])
        return {n: part.reshape(s) for (n, s), part in zip(self.shapes.items(), parts, strict=True)}

    def indices(self, name: str) -> np.ndarray:
        """Where in u a latent site lies."""
        sizes = [int(np.prod(shape)) for shape in self.shapes.values()]
        at = list(self.shapes).index(name)
        return sum(sizes[:at]) + np.arange(sizes[at])

    def _stripped(self, thetas: BySite, slabs: dict[str, Slab]) -> Callable[..., Any]:
        """The model less its intractable sites and slabs, which it leaves in the arguments."""

        def note_theta(name: str, distribution: Intractable, rows: Array) -> float:
            thetas[name] = jnp.asarray(distribution.flat_theta)
            return 0.0

        return ReplaceLikelihood(TakeSlabs(self.model, slabs), note_theta)

    def parts(self, position: Array) -> "Parts":
        thetas: BySite = {}
        slabs: dict[str, Slab] = {}
        latents = self._unflatten(position)
        smooth = -potential_energy(self._stripped(thetas, slabs), (self.table,), {}, latents)
        selection = {name: _slab_density(slab, latents[name]) for name, slab in slabs.items()}
        return Parts(smooth, selection, thetas, slabs)

    def prior(self, position: Array) -> tuple[jax.Array, BySite]:
        """The log density of u without the intractable sites, and the flat θ of each of them."""
        parts = self.parts(position)
        return parts.smooth + sum(parts.selection.values()), parts.thetas

    def log_density(self, position: Array, likelihoods: dict[str, Callable]) -> jax.Array:
        log_prior, thetas = self.prior(position)
        return log_prior + sum(likelihoods[name](theta) for name, theta in thetas.items())

    def _constrain(self, position: Array) -> tuple:
        model, latents = self._stripped({}, {}), self._unflatten(position)
        values = constrain_fn(model, (self.table,), {}, latents, True)
        shown = {name: value for name, value in values.items() if not name.endswith("_base")}
        (log_prior, thetas), gradient = jax.value_and_grad(self.prior, has_aux=True)(position)
        densities = compute_log_probs(model, (self.table,), {}, values)[0]
        densities |= self.parts(position).selection if self.slabs else {}
        stems = {name: name.removesuffix("_base") for name in self.shapes}
        by_site = {
            stem: values.get(f"{stem}_density_base", densities[name])
            for name, stem in stems.items()
        }
        return shown, thetas, gradient, log_prior, by_site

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

    def log_priors(self, positions: np.ndarray) -> dict[str, np.ndarray]:
        """The log density of each latent site, given its parents."""
        return self._describe(positions, 4)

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

    def push_forward(self, position: np.ndarray, changes: np.ndarray) -> BySite:
        """The first-order change in each θ for (chain, draw, size) changes of u at ``position``."""

        @jax.jit
        def push(position: Array, rows: Array) -> BySite:
            linear = jax.linearize(lambda u: self.prior(u)[1], position)[1]
            return jax.tree.map(jnp.float32, jax.vmap(linear)(rows.astype(position.dtype)))

        return jax.tree.map(lambda *x: np.stack(x), *(push(position, rows) for rows in changes))

    def gradients(self, positions: np.ndarray, scores: dict[str, Any]) -> np.ndarray:
        """∇ log π at (k, size) positions, given each site's k gradients of its likelihood in θ."""
        gradients = np.asarray(self.prior_gradients(positions), float)
        for index, position in enumerate(positions):
            rows = {name: score[index][None] for name, score in scores.items()}
            gradients[index] += np.asarray(self.pull_back(position, rows))[0]
        return gradients

    def require_finite(self, position: np.ndarray) -> None:
        """Name the site whose density, θ or gradient is not a number at ``position``."""
        thetas = self.thetas(position)
        results = (self._describe(position, 3), self.prior_gradients(position), *thetas.values())
        if all(np.isfinite(result).all() for result in results):
            return
        model, latents = self._stripped({}, {}), self._unflatten(position)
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


def _slab_density(slab: Slab, values: Array) -> jax.Array:
    """The log prior of edges, with respect to length plus a point mass at zero."""
    height = slab.inclusion / (slab.scale if slab.one_sided else 2 * slab.scale)
    included = jnp.log(height) - jnp.abs(values) / slab.scale
    return jnp.where(values == 0, jnp.log1p(-slab.inclusion), included).sum()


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
            fallback = hidden_name(index - table.num_nodes)
        elif len(columns) >= table.num_nodes > index:
            fallback = table.names[index]
        else:
            fallback = f"node {index + 1}"
        names.append(next(same, fallback))
    return tuple(names)

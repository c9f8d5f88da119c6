"""A model with its data: which sites it observes, and where each unknown lies in the vector u."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.core import Tracer
from numpyro import handlers
from numpyro.distributions import biject_to
from numpyro.infer.util import potential_energy

from bayes_egm.binding.density import BySite, Density, Parts
from bayes_egm.binding.handlers import Intractable, ReplaceLikelihood, TakeSlabs
from bayes_egm.binding.model_file import Model
from bayes_egm.data import Table, check_network
from bayes_egm.data.design import HIDDEN_UNITS, Design
from bayes_egm.data.network import usable_rows
from bayes_egm.data.phrases import listed
from bayes_egm.data.table import hidden_name
from bayes_egm.distributions import MarkovField
from bayes_egm.errors import InputError
from bayes_egm.model import Array, Rows, StateSpace, with_lags
from bayes_egm.priors.selection import Slab


@dataclass(frozen=True, eq=False)
class Site:
    """An observed site whose normalizing constant is intractable.

    Attributes:
        distribution: the site's distribution at u = 0. A graph's θ has a shape but no values.
        values: (n, p) its data.
        names: the name of each of its columns.
        design: of its rows.
    """

    name: str
    distribution: Intractable
    values: np.ndarray
    names: tuple[str, ...]
    design: Design

    @property
    def is_graph(self) -> bool:
        return isinstance(self.distribution, MarkovField)

    @property
    def hidden(self) -> np.ndarray:
        """(p,) whether a node is never observed."""
        return np.isnan(self.values).all(axis=0)

    @cached_property
    def space(self) -> StateSpace:
        assert isinstance(self.distribution, MarkovField)
        return self.distribution.space.under(self.design)

    @cached_property
    def rows(self) -> Rows:
        return Rows.from_values(self.space, self.values, self.names, self.design)

    def flat_theta(self, distribution: Intractable) -> Array:
        """Of the site's distribution in any run of the model."""
        if isinstance(distribution, MarkovField):
            return self.space.flatten(distribution.theta)
        return distribution.flat_theta


class Target:
    """What one run of the model shows. Build it inside ``jax.enable_x64()``.

    Attributes:
        table: the data as the model sees them, checked and recoded for its family.
        sites: the intractable sites.
        slabs: the spike-and-slab priors, by the name of their slab site.
        plates: the names of the plates around each of the model's sites.
        size: the length of u.
        adjustment: maps the sites' θ to where their likelihoods are read, under a survey design.
            Set it before ``density`` is first used.
    """

    def __init__(self, model: Model, table: Table, keep_gaps: bool = True) -> None:
        self.model = model
        self.adjustment: Callable[[BySite], BySite] | None = None
        self.table = usable_rows(table, "keep" if keep_gaps else "drop")
        self._inspect()
        fields = [site.distribution for site in self.sites]
        families = [field.family for field in fields if isinstance(field, MarkovField)]
        if families:
            # With several families, each site's columns must already be in its own coding.
            recode = len({family.name for family in families}) == 1
            prepared = families[0].prepare(self.table) if recode else self.table
            changed = not np.array_equal(prepared.values, self.table.values, equal_nan=True)
            if table.design.series and not table.design.lags:
                if not recode or any(site.names != table.names for site in self.sites):
                    raise InputError(
                        "--time, --day and --subject need each graph to hold all the table's "
                        "columns, in one family and with no hidden units."
                    )
                self.table = prepared
                self._inspect()
                family = self.graphs[0].distribution.family  # type: ignore[union-attr]
                prepared, changed = with_lags(prepared, family), True
            self.table = check_network(prepared)
            if changed:
                self._inspect()
            if table.design.min_total is not None and any(
                len(site.names) != table.num_nodes for site in self.sites
            ):
                raise InputError("--min-total needs each graph to hold all the table's columns.")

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
        if len(self.graphs) < len(self.sites):
            self.table.design.refuse("A density of your own", "only a graph has the terms for it.")
        if self.has_hidden_units:
            self.table.design.refuse("A model with hidden units", HIDDEN_UNITS)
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
            part = self._part(name, values)
            names = _column_names(values, part if self.table.design.flags else self.table)
            self.sites.append(Site(name, distribution, values, names, part.design))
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

    def _part(self, name: str, values: np.ndarray) -> Table:
        """The table, or the group of it, whose rows a site observes."""
        table = self.table
        if not table.design.flags:
            return table
        parts = [table, *(() if table.groups is None else table.by_group().values())]
        found = [part for part in parts if part.num_rows == len(values)]
        found = [part for part in found if _has_columns(part, values)] if found[1:] else found
        if not found or _is_reordered(found[0], values):
            raise InputError(
                f"The site {name!r} observes rows that are neither the whole table nor one group "
                f"in its own order, so {listed(table.design.flags)} cannot be matched to them. "
                "Select or sort rows before reading the table, or use `data.by_group()`."
            )
        alike = sum(np.array_equal(site.values, values, equal_nan=True) for site in self.sites)
        return found[alike % len(found)]

    def site(self, name: str) -> Site:
        return next(site for site in self.sites if site.name == name)

    @property
    def graphs(self) -> list[Site]:
        return [site for site in self.sites if site.is_graph]

    @property
    def has_hidden_units(self) -> bool:
        return any(site.hidden.any() for site in self.graphs)

    def indices(self, name: str) -> np.ndarray:
        """Where in u a latent site lies."""
        sizes = [int(np.prod(shape)) for shape in self.shapes.values()]
        at = list(self.shapes).index(name)
        return sum(sizes[:at]) + np.arange(sizes[at])

    @cached_property
    def density(self) -> Density:
        return Density.traced(lambda position: self._run(position)[0], self.size)

    def thetas_at(self, position: np.ndarray) -> BySite:
        """Each site's θ at one u, without fixing ``density``."""
        return jax.device_get(jax.jit(lambda u: self._run(u)[0].thetas)(position))

    def _run(self, position: Array) -> tuple[Parts, dict[str, Any]]:
        """The parts, and NumPyro's record of each site."""
        thetas: BySite = {}
        slabs: dict[str, Slab] = {}

        def note_theta(name: str, distribution: Intractable, rows: Array) -> float:
            thetas[name] = jnp.asarray(self.site(name).flat_theta(distribution), float)
            return 0.0

        pieces = jnp.split(position, np.cumsum([len(self.indices(n)) for n in self.shapes])[:-1])
        latents = {n: x.reshape(s) for (n, s), x in zip(self.shapes.items(), pieces, strict=True)}
        model = handlers.trace(ReplaceLikelihood(TakeSlabs(self.model, slabs), note_theta))
        smooth = -potential_energy(model, (self.table,), {}, latents)
        selection = {name: slab.log_density(latents[name]) for name, slab in slabs.items()}
        values = {
            name: site["value"]
            for name, site in model.trace.items()
            if name in latents or site["type"] == "deterministic"
        }
        log_priors = {}
        for name in latents:
            stem = name.removesuffix("_base")
            own = selection.get(name, values.get(f"{stem}_density_base"))
            density = model.trace[name]["fn"].log_prob
            log_priors[stem] = density(values[name]).sum() if own is None else own
        parts = Parts(
            smooth,
            sum(selection.values(), jnp.zeros(())),
            self.adjustment(thetas) if self.adjustment else thetas,
            {name: (slab.inclusion, slab.scale) for name, slab in slabs.items()},
            {name: value for name, value in values.items() if not name.endswith("_base")},
            log_priors,
            thetas if self.adjustment else {},
        )
        return parts, model.trace

    def require_finite(self, position: np.ndarray) -> None:
        """Name the site whose density, θ or gradient is not a number at ``position``."""
        parts = self.density.at(position, lambda parts: parts)
        gradient = self.density.gradients(position[None])[0]
        if np.isfinite(np.hstack([parts.smooth, gradient, *parts.thetas.values()])).all():
            return
        densities = {
            name: site["fn"].log_prob(site["value"])
            for name, site in self._run(position)[1].items()
            if site["type"] == "sample"
        }
        gradients = {name: gradient[self.indices(name)] for name in self.shapes}
        for what, by_site in (
            ("log density", densities),
            ("θ", parts.thetas),
            ("gradient", gradients),
        ):
            for name, result in by_site.items():
                if not np.isfinite(result).all():
                    raise InputError(
                        f"The {what} of the site {name!r} is NaN or infinite where sampling "
                        "starts. Check its arguments for a log, a root or a scale of zero or less."
                    )


def _has_columns(table: Table, values: np.ndarray) -> bool:
    return all(
        any(np.array_equal(column, own, equal_nan=True) for own in table.values.T)
        for column in values.T
    )


def _is_reordered(table: Table, values: np.ndarray) -> bool:
    ascending = replace(table, values=np.sort(table.values, axis=0))
    return _has_columns(ascending, np.sort(values, axis=0)) and not _has_columns(table, values)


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

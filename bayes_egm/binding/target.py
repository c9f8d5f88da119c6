"""A model with its data: which sites it observes, and where each unknown lies in the vector u."""

from collections.abc import Callable
from dataclasses import replace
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
from bayes_egm.binding.handlers import (
    Intractable,
    ReplaceLikelihood,
    TakeSlabs,
    WeighOutcomes,
    is_outcome,
)
from bayes_egm.binding.labels import Labelled
from bayes_egm.binding.model_file import Model
from bayes_egm.binding.prior_words import describe_prior
from bayes_egm.binding.site import Site, sites_of
from bayes_egm.compiler import compile_safely
from bayes_egm.data import Table
from bayes_egm.data.design import HIDDEN_UNITS
from bayes_egm.distributions import MarkovField
from bayes_egm.errors import InputError
from bayes_egm.memory import release_programs
from bayes_egm.model import Array, Family
from bayes_egm.preparation import prepare
from bayes_egm.priors.selection import Slab
from bayes_egm.terms.notes import open_notebook


class Target:
    """What one run of the model shows. Build it inside ``jax.enable_x64()``.

    Where the sampler cannot select edges, a model that does so is called with ``select=False``.

    Attributes:
        table: the data as the model sees them, checked and recoded for its family.
        sites: the intractable sites.
        outcomes: what each other observed site observes.
        slabs: the spike-and-slab priors, by the name of their slab site.
        trace: NumPyro's record of each site, whose values are no numbers.
        prior: ``describe_prior``.
        size: the length of u.
        adjustment: maps the sites' θ to where their likelihoods are read, under a survey design.
            Set it before ``density`` is first used.
    """

    def __init__(
        self, model: Model, table: Table, missing: str = "keep", can_select: bool = True
    ) -> None:
        compile_safely()
        release_programs()
        self.model, self._can_select, self.table = model, can_select, table.select_rows([])
        self.adjustment: Callable[[BySite], BySite] | None = None
        self._inspect(prepare(table, self._family_of, missing, self._is_whole))
        whole = self.table.names
        if table.design.series and any(site.names != whole for site in self.sites):
            raise InputError(
                "--time, --day and --subject need each graph to hold all the table's columns, "
                "with no hidden units."
            )
        if table.design.min_total is not None and any({*s.names} != {*whole} for s in self.sites):
            raise InputError("--min-total needs each graph to hold all the table's columns.")

    def _is_whole(self) -> bool:
        names = {site.field.family.name for site in self.graphs}
        return len(names) == 1 and all(site.names == self.table.names for site in self.sites)

    def _family_of(self, table: Table) -> Family | None:
        self._inspect(table)
        families = {site.field.family.name: site.field.family for site in self.graphs}
        if len(families) < 2:
            return next(iter(families.values()), None)
        # With several families, each site's columns must already be in its own coding.
        return replace(self.graphs[0].field.family, prepare=lambda table: table)

    def _inspect(self, table: Table) -> None:
        known, self.table = self.table, table
        same = np.array_equal(known.values, table.values, equal_nan=True)
        same &= known.transforms == table.transforms and known.design is table.design
        if same and known.num_rows and known.kinds in ({}, table.kinds):
            return
        self.data = Labelled.of(table)
        # Tracing compiles nothing. It is enough unless the model computes its observed rows
        # with JAX, or has a site that is no graph, whose parameters must be concrete.
        jax.eval_shape(self._run_at_origin, 0.0)
        if self.slabs and not self._can_select and self.model.may_set("select"):
            self.model = replace(self.model, settings={"select": False, **self.model.settings})
            jax.eval_shape(self._run_at_origin, 0.0)
        if self._needs_values:
            self._run_at_origin(0.0)
        self.size = sum(int(np.prod(shape)) for shape in self.shapes.values())
        self.sites = [site for sites in self._statements.values() for site in sites]
        if not self.sites:
            raise InputError(
                f"The model {self.model.name!r} observes no graph. End it with a line such as "
                '`numpyro.sample("x", egm.Ising(theta), obs=data.values)`, or observe a '
                "`scores.Unnormalized` density."
            )
        if len(self.graphs) < len(self.sites):
            table.design.refuse("A density of your own", "only a graph has the terms for it.")
        if self.has_hidden_units:
            table.design.refuse("A model with hidden units", HIDDEN_UNITS)
            if self.has_free_shifts:
                raise InputError(f"A model with hidden units cannot take a shift: {HIDDEN_UNITS}")
        if not self.size:
            raise InputError(f"The model {self.model.name!r} has no unknowns. Give θ a prior.")

    def handled(self, log_likelihood: Callable, slabs: dict[str, Slab] | None = None) -> Callable:
        """The model with its data. ``log_likelihood`` replaces each intractable site."""
        model = self.model if slabs is None else TakeSlabs(self.model, slabs)
        weights = self.table.design.row_weights(self.table.num_rows)
        return lambda: WeighOutcomes(ReplaceLikelihood(model, log_likelihood), weights)(self.data)

    def _run_at_origin(self, zero: Array) -> None:
        self._statements: dict[str, list[Site]] = {}
        self.shapes: dict[str, tuple[int, ...]] = {}
        self.slabs: dict[str, Slab] = {}
        self._needs_values, traced, observed = False, isinstance(zero, Tracer), {}

        def note_site(name: str, distribution: Intractable, rows: Array) -> float:
            observed[name] = distribution
            if traced and (isinstance(rows, Tracer) or not isinstance(distribution, MarkovField)):
                self._needs_values = True
            else:
                self._statements[name] = sites_of(name, distribution, rows, self.data)
            return 0.0

        def at_origin(site: dict[str, Any]) -> Array | None:
            if site["type"] != "sample" or site["is_observed"]:
                return None
            is_by_row = site["fn"].shape()[:1] == (self.table.num_rows,)
            if is_by_row and site["name"] in self.table.design.keep:
                raise InputError(
                    f"The site {site['name']!r} has the name of a kept column, and no data. Add "
                    f"`obs=data.column({site['name']!r})` to it or, if it is latent, rename it."
                )
            if site["fn"].support.is_discrete:
                raise InputError(
                    f"The latent site {site['name']!r} is discrete, and Hamiltonian Monte Carlo "
                    "moves only continuous ones. Sum it out or, to select edges, use "
                    "`priors.spike_and_slab`."
                )
            transform = biject_to(site["fn"].support)
            shape = transform.inverse_shape(site["fn"].shape(site["kwargs"]["sample_shape"]))
            self.shapes[site["name"]] = shape
            return notebook.latents.setdefault(site["name"], transform(zero + np.zeros(shape)))

        with open_notebook() as notebook:
            model = handlers.substitute(
                self.handled(note_site, self.slabs), substitute_fn=at_origin
            )
            self.trace = handlers.trace(model).get_trace()
            if traced:  # whatever depends on a latent variable then shows itself as a tracer
                self.prior = describe_prior(self.trace, observed, notebook)
        outcomes = {n: s["infer"]["observed"] for n, s in self.trace.items() if is_outcome(s)}
        self._needs_values |= any(isinstance(value, Tracer) for value in outcomes.values())
        self.outcomes = {} if traced and self._needs_values else jax.tree.map(np.array, outcomes)

    def site(self, name: str) -> Site:
        return next(site for site in self.sites if site.name == name)

    @property
    def graphs(self) -> list[Site]:
        return [site for site in self.sites if site.is_graph]

    @property
    def has_hidden_units(self) -> bool:
        return any(site.hidden.any() for site in self.graphs)

    @property
    def has_free_shifts(self) -> bool:
        return any(site.space.has_free_shifts for site in self.graphs)

    def indices(self, name: str) -> np.ndarray:
        """Where in u a latent site lies."""
        sizes = [int(np.prod(shape)) for shape in self.shapes.values()]
        at = list(self.shapes).index(name)
        return sum(sizes[:at]) + np.arange(sizes[at])

    def thetas_of(self, name: str, distribution: Intractable, residual: bool = False) -> BySite:
        """``Site.flat_theta`` of each site behind one statement."""
        sites, parts = self._statements[name], [distribution]
        if isinstance(distribution, MarkovField) and distribution.theta.groups:
            parts = [*distribution.by_group([site.field.unit for site in sites])]
        each = zip(sites, parts, strict=True)
        return {
            site.name: jnp.asarray(site.flat_theta(part, residual), float) for site, part in each
        }

    def shared(self, thetas: BySite) -> BySite:
        """Without the free shifts, which may be too many to hold for every draw."""
        sizes = {site.name: site.space.num_shared for site in self.graphs}
        return {name: np.asarray(x)[..., : sizes.get(name)] for name, x in thetas.items()}

    @cached_property
    def density(self) -> Density:
        return Density.traced(lambda position: self.run(position)[0], self.size)

    def thetas_at(self, position: np.ndarray) -> BySite:
        """Each site's θ at one u, without fixing ``density``."""
        return jax.device_get(jax.jit(lambda u: self.run(u)[0].thetas)(position))

    def run(self, position: Array) -> tuple[Parts, dict[str, Any]]:
        """The parts, and NumPyro's record of each site."""
        thetas: BySite = {}
        residuals: BySite = {}
        slabs: dict[str, Slab] = {}

        def note_theta(name: str, distribution: Intractable, rows: Array) -> float:
            thetas.update(self.thetas_of(name, distribution))
            if isinstance(distribution, MarkovField) and distribution.theta.traits is not None:
                residuals.update(self.thetas_of(name, distribution, residual=True))
            return 0.0

        pieces = jnp.split(position, np.cumsum([len(self.indices(n)) for n in self.shapes])[:-1])
        latents = {n: x.reshape(s) for (n, s), x in zip(self.shapes.items(), pieces, strict=True)}
        model = handlers.trace(self.handled(note_theta, slabs))
        smooth, sites = -potential_energy(model, (), {}, latents), model.trace
        selection = {name: slab.log_density(latents[name]) for name, slab in slabs.items()}
        values = {
            name: site["value"]
            for name, site in sites.items()
            if name in latents or site["type"] == "deterministic"
        }
        log_priors = {}
        for name in latents:
            stem = name.removesuffix("_base")
            own = selection.get(name, values.get(f"{stem}_density_base"))
            log_priors[stem] = (
                sites[name]["fn"].log_prob(values[name]).sum() if own is None else own
            )
        parts = Parts(
            smooth,
            sum(selection.values(), jnp.zeros(())),
            self.adjustment(thetas) if self.adjustment else thetas,
            {name: (slab.inclusion, slab.scale) for name, slab in slabs.items()},
            {name: value for name, value in values.items() if not name.endswith("_base")},
            log_priors,
            (thetas if self.adjustment else {}) | residuals,
            {n: sites[n]["fn"].log_prob(sites[n]["value"]).ravel() for n in self.outcomes},
        )
        return parts, sites

    def require_finite(self, position: np.ndarray) -> None:
        """Name the site whose density, θ or gradient is not a number at ``position``."""
        parts = self.density.at(position, lambda parts: parts)
        gradient = self.density.gradients(position[None])[0]
        if np.isfinite(np.hstack([parts.smooth, gradient, *parts.thetas.values()])).all():
            return
        densities = {
            name: site["fn"].log_prob(site["value"])
            for name, site in self.run(position)[1].items()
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
                        "starts. Check its arguments for a log, a root or a scale of zero or less. "
                        "If it reads a kept column that has missing values, pass --missing drop."
                    )

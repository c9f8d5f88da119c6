"""A model with a deterministic likelihood bound to it, for NumPyro's own MCMC and SVI."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
import scipy.optimize

from bayes_egm.binding.handlers import Intractable
from bayes_egm.binding.model_file import ModelSource, load_model, nominal_for
from bayes_egm.binding.target import Target
from bayes_egm.data import Table, read_table
from bayes_egm.engine import inject
from bayes_egm.errors import InputError, distrust
from bayes_egm.likelihoods.likelihood import value_and_gradient_of
from bayes_egm.model import Array
from bayes_egm.options import Settings, scaling_of
from bayes_egm.samplers.audit import run_audit
from bayes_egm.samplers.chains import Pilot
from bayes_egm.samplers.generalized import require_score_for_rate
from bayes_egm.samplers.kernel import Draws
from bayes_egm.samplers.methods import PilotMethod
from bayes_egm.samplers.plans import plan
from bayes_egm.samplers.runtime import Runtime
from bayes_egm.scores import Rule

#: A log-likelihood has up to a nat for each cell, and single precision keeps seven digits of it.
_SAFE_IN_SINGLE = 20_000


@dataclass(frozen=True, eq=False)
class BoundModel:
    """A NumPyro model that takes no arguments: its data and its likelihood are fixed.

    Attributes:
        data: the table, as the model sees it.
        likelihood: the name of the likelihood.
        problems: what the audit found wrong with it at the pilot's draws. Empty if nothing.
    """

    data: Table
    likelihood: str
    problems: list[str]
    _target: Target
    _log_likelihoods: dict[str, Callable]
    _heights: dict[str, float]

    def __call__(self, *unwanted: Any) -> Any:
        if unwanted:
            raise InputError("A bound model already has its data. Run it with no arguments.")

        def of_site(name: str, theta: Array) -> Array:
            # JAX caches a traced constant by identity, and not by precision, so each trace
            # gets arrays of its own.
            own = jax.tree.map(np.array, self._log_likelihoods[name])
            if theta.dtype == np.float64 or not self._heights[name]:
                return own(theta)
            return _in_double_precision((own, self._heights[name]), theta)

        def log_likelihood(name: str, distribution: Intractable, rows: Array) -> Array:
            return sum(
                of_site(*site) for site in self._target.thetas_of(name, distribution).items()
            )

        return self._target.handled(log_likelihood)()


def _value_and_gradient(term: tuple[Callable, float], theta: Array) -> tuple[Array, Array]:
    """The log-likelihood less its height, found in double precision and only then rounded."""
    with jax.enable_x64():
        value, gradient = jax.value_and_grad(term[0])(theta.astype(np.float64))
        return (value - term[1]).astype(theta.dtype), gradient.astype(theta.dtype)


def _in_double_precision(term: tuple[Callable, float], theta: Array) -> Array:
    # Passed as an argument, the term's arrays would be rounded on the way in.
    return inject(lambda _, point: _value_and_gradient(term, point))(None, theta)


def _height(log_likelihood: Callable, theta: np.ndarray) -> float:
    """About the greatest value of a log-likelihood, from a start at ``theta``."""

    def depth(point: np.ndarray) -> tuple:
        return tuple(-np.asarray(x) for x in value_and_gradient_of(log_likelihood, point))

    found = scipy.optimize.minimize(depth, theta, jac=True, method="L-BFGS-B")
    return -float(found.fun)


def bind(
    model: ModelSource,
    data: Any,
    likelihood: str | Rule = "auto",
    *,
    seed: int = 0,
    effort: float = 1.0,
    enumeration: bool = True,
    missing: str = "keep",
    calibration: str = "curvature",
    learning_rate: float | None = None,
    model_arguments: Mapping[str, Any] | None = None,
    progress: bool = True,
) -> BoundModel:
    """Run the pilot that a likelihood needs, and return a model for ``MCMC(NUTS(...))`` or SVI.

    The arguments are those of ``sample``. Every likelihood but ``persistent`` can be bound. An
    approximate one is audited at the pilot's draws, and a failure gives a warning.
    """
    settings = Settings(
        likelihood,
        "nuts",
        seed=seed,
        effort=effort,
        missing=missing,
        calibration=scaling_of(calibration, learning_rate),
    )
    runtime = Runtime(np.random.default_rng(seed), progress, enumeration)
    with jax.enable_x64():
        loaded = load_model(model, model_arguments)
        table = read_table(data, nominal=nominal_for(loaded, None))
        target = Target(loaded, table, missing, can_select=False)
        if target.table.design.is_survey:
            raise InputError(
                "A bound model cannot take weights, strata or clusters, which change the spread of "
                "the whole posterior and not one site's likelihood. Use `sample`."
            )
        methods = plan(target, settings, runtime)
        require_score_for_rate(methods[0], learning_rate)
        pilot = Pilot.at_start(target, settings.num_chains, runtime)
        for method in methods:
            if not pilot.settled:
                pilot = method.pilot(target, pilot, runtime)
            prepared = method.prepare_all(target, pilot, runtime)
            terms, problems = prepared.likelihoods, list(prepared.problems)
            if method.audited:
                if not pilot.settled:
                    pilot = PilotMethod().short_run(target, pilot, runtime)
                draws = Draws(pilot.positions, None, {})
                problems += run_audit(target, draws, terms, runtime).problems
            if not problems:
                break
        starts = target.density.thetas(pilot.spread_draws(1))
        heights = {
            site.name: _height(terms[site.name], starts[site.name][0])
            if site.is_graph and site.values.size > _SAFE_IN_SINGLE
            else 0.0
            for site in target.sites
        }
    problems += [method.remedy] * bool(problems)
    distrust("The bound likelihood", problems)
    return BoundModel(target.table, method.name, problems, target, terms, heights)

"""What a prior implies before any data, and how much the posterior owes to it."""

import logging
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
import pandas as pd
from numpyro import handlers
from scipy.special import softmax

from bayes_egm.analysis.checks import independent_rows
from bayes_egm.analysis.graphs import (
    generator,
    graphs_of,
    pareto_smoothing,
    require_count,
    row_labels,
    spaced,
    visible,
    visible_names,
)
from bayes_egm.analysis.prediction import as_written, by_graph
from bayes_egm.data import Table, read_table
from bayes_egm.distributions import MarkovField
from bayes_egm.errors import InputError
from bayes_egm.families.gibbs import random_key
from bayes_egm.families.theta import Array
from bayes_egm.inference.handler import Intractable, ReplaceLikelihood
from bayes_egm.inference.model_file import ModelSource, load_model
from bayes_egm.inference.outputs import prefix
from bayes_egm.inference.target import Target
from bayes_egm.normalizers.evidence import exact_log_z
from bayes_egm.normalizers.exact import QUICK_STATES
from bayes_egm.normalizers.states import annealed_draws
from bayes_egm.results import Posterior

logger = logging.getLogger("bayes_egm")

#: A prior is too vague when this share of its draws has a median edge beyond this size.
_VAGUE_SHARE, _VAGUE_EDGE = 0.25, 10.0
_LARGEST_THETA = 1e30  # beyond it, single precision overflows
_MOST_CELLS = 2**27

#: Kallioinen, Paananen, Bürkner and Vehtari's threshold, which ArviZ uses too.
_THRESHOLD = 0.05
_POWERS = (0.99, 1.01)
_MOST_DRAWS, _FEWEST_DRAWS, _NOISE_PARAMETERS, _NOISE_SHIFTS = 4000, 100, 40, 6

_annealed_draws = jax.jit(annealed_draws, static_argnums=(0, 3))


def prior_predictive(
    model: ModelSource,
    data: Any,
    *,
    num_draws: int = 50,
    num_rows: int | None = None,
    model_arguments: Mapping[str, Any] | None = None,
    seed: int = 0,
) -> pd.DataFrame:
    """Data sets simulated from the prior, indexed by (draw, row), or by (draw, graph, row).

    Args:
        model: as for ``sample``.
        data: as for ``sample``, or a posterior, whose data and model arguments are then used.
            The data give only the columns, their coding and any groups.
        num_draws: how many θ to draw, each of which gives one data set.
        num_rows: in each data set. By default, as many as the data have.
        model_arguments: keyword arguments for the model.
        seed: the same seed gives the same draws.

    Raises:
        InputError: if the prior is too vague to simulate from, as the default one is.
    """
    require_count("The number of draws", num_draws, 1)
    require_count("The number of rows", 1 if num_rows is None else num_rows, 1)
    rng, loaded = generator(seed), load_model(model, model_arguments)
    if isinstance(data, Posterior):
        if model_arguments is None and loaded.source == data.tree.attrs["model_source"]:
            loaded = load_model(model, data.record("settings")["model_arguments"])
        data = _stored_table(data)
    with jax.enable_x64():
        target = Target(loaded, read_table(data))
        if not target.graphs:
            raise InputError(f"The model {loaded.name!r} has no graph to draw rows from.")
        thetas = _prior_thetas(target, max(num_draws, _FEWEST_DRAWS), rng)
    frames = []
    for site in target.graphs:
        space, count = site.data.space, num_rows or len(site.values)
        _refuse_vague(thetas[site.name], space.num_node_terms)
        if num_draws * count * space.num_nodes > _MOST_CELLS:
            raise InputError(
                f"{num_draws:,} data sets of {count:,} rows would not fit in memory. Ask for fewer "
                "draws, or fewer rows with `num_rows=`."
            )
        sets = []
        for theta in thetas[site.name][:num_draws]:
            if space.num_states > QUICK_STATES or exact_log_z(space, theta):
                codes = independent_rows(space, theta, count, rng)
            else:  # a heavy-tailed prior gave a θ at which the exact sum underflows
                with jax.enable_x64():
                    codes = np.asarray(_annealed_draws(space, theta, random_key(rng), count))
            sets.append(space.decode(codes)[:, ~site.hidden])
        if count > 1 and (constant := (np.ptp(sets, axis=1) == 0).mean()) >= _VAGUE_SHARE:
            logger.warning(
                "%.0f%% of the simulated columns of %r are constant. A smaller `node_scale` in "
                "the prior, such as 2, gives data more like real ones.",
                100 * constant,
                prefix(site),
            )
        names = tuple(np.array(site.names, object)[~site.hidden])
        rows = np.arange(count)
        frames.append(as_written(np.array(sets), names, target.table.coding, "draw", rows))
    return by_graph([prefix(site) for site in target.graphs], frames)


def _stored_table(posterior: Posterior) -> Table:
    graphs = graphs_of(posterior)
    names = tuple(visible_names(graphs[0]))
    if any(tuple(visible_names(graph)) != names for graph in graphs):
        raise InputError(
            "This run's graphs are on different columns, so its table cannot be rebuilt. Call "
            "`prior_predictive` with the data themselves."
        )
    groups = np.repeat([g.prefix for g in graphs], [len(g.values) for g in graphs]).astype(object)
    return Table(
        np.vstack([graph.values[:, visible(graph)] for graph in graphs]),
        names,
        posterior.record("coding"),
        rows=np.concatenate([row_labels(posterior, graph) for graph in graphs]),
        groups=groups if len(graphs) > 1 else None,
    )


def _prior_thetas(target: Target, count: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """(count, d) for each graph site."""

    def draw(key: jax.Array) -> dict[str, Array]:
        thetas = {}

        def note_theta(name: str, distribution: Intractable, rows: Array) -> float:
            if isinstance(distribution, MarkovField):
                thetas[name] = distribution.flat_theta
            return 0.0

        handlers.seed(ReplaceLikelihood(target.model, note_theta), key)(target.table)
        return thetas

    keys = jax.random.split(jax.random.key(rng.integers(2**31)), count)
    try:
        return jax.tree.map(np.asarray, jax.jit(jax.vmap(draw))(keys))
    except InputError as error:
        if not isinstance(error.__cause__, NotImplementedError):
            raise
        raise InputError(
            "The model has an improper prior, from which nothing can be drawn. Give each latent "
            "site a proper distribution."
        ) from error


def _refuse_vague(thetas: np.ndarray, num_node_terms: int) -> None:
    sizes = np.nan_to_num(np.abs(thetas), nan=np.inf, posinf=np.inf)
    edges = sizes[:, num_node_terms:]
    edges = edges[:, edges.any(axis=0)]
    huge = 2 * (edges > _VAGUE_EDGE).sum(axis=1) > edges.shape[1]
    if huge.mean() >= _VAGUE_SHARE or sizes.max() > _LARGEST_THETA:
        raise InputError(
            f"This prior is too vague to simulate from: in {huge.mean():.0%} of its draws most "
            f"edges exceed {_VAGUE_EDGE:g}, where every simulated row is the same. The default "
            "prior is like that. Copy the model file and state a scale, as in "
            '`egm.priors.laplace("theta", data, scale=0.25, node_scale=2.0)`.'
        )


def prior_sensitivity(posterior: Posterior) -> pd.DataFrame:
    """How far each parameter moves when the prior of one latent site is raised to a power α.

    There is one row for each prior and parameter, with the columns:

    - sensitivity: ArviZ's power-scaling diagnostic.
    - noise: what Monte Carlo error alone gives 1 time in 20, from pairing the log prior with
      the wrong draws.
    - shift: the change in the posterior mean per unit of α, in posterior standard deviations.
    - verdict: "robust" up to 0.05, "sensitive" beyond 0.05 + noise, and "unclear" between.

    With hidden units, only the parameters on which convergence was judged are listed.
    """
    if not isinstance(posterior, Posterior) or "log_prior" not in posterior.tree.children:
        raise InputError("This needs a posterior that holds its log prior. Sample the model again.")
    labels, draws = _parameters(posterior)
    if draws[..., 0].size < _FEWEST_DRAWS:
        raise InputError(f"Power scaling needs at least {_FEWEST_DRAWS} draws. Raise --draws.")
    flat = draws.reshape(-1, len(labels))
    standard = (flat - flat.mean(axis=0)) / flat.std(axis=0)
    some = draws[..., spaced(len(labels), _NOISE_PARAMETERS)]
    shifts = len(flat) * np.arange(1, _NOISE_SHIFTS + 1) // (_NOISE_SHIFTS + 1)
    tables = []
    for site, variable in posterior.tree["log_prior"].data_vars.items():
        log_prior = _thinned(variable.values)
        if not np.ptp(log_prior) > 0:
            continue
        found = _power_scale(draws, log_prior)
        noise = np.quantile([_power_scale(some, np.roll(log_prior, by)) for by in shifts], 0.95)
        verdicts = [found <= _THRESHOLD, found > _THRESHOLD + noise], ["robust", "sensitive"]
        columns = {
            "prior": site,
            "parameter": labels,
            "sensitivity": found,
            "noise": noise,
            "shift": (log_prior.ravel() - log_prior.mean()) @ standard / len(flat),
            "verdict": np.select(*verdicts, "unclear"),
        }
        tables.append(pd.DataFrame(columns))
    if not tables:
        raise InputError("This run's prior is flat, so raising it to a power changes nothing.")
    return pd.concat(tables, ignore_index=True)


def _thinned(draws: np.ndarray) -> np.ndarray:
    return draws[:, spaced(draws.shape[1], -(-_MOST_DRAWS // len(draws)))].astype(float)


def _parameters(posterior: Posterior) -> tuple[np.ndarray, np.ndarray]:
    """The name and the (chain, draw, parameters) draws of everything that varies."""
    labels, columns = [], []
    variables = posterior.tree["posterior"].data_vars
    for name in posterior.diagnostics.get("judged_on") or variables:
        variable = variables[name]
        axes = [variable[dim].values.astype(str) for dim in variable.dims[2:]]
        cells = pd.MultiIndex.from_product(axes) if axes else [()]
        labels += [f"{name}[{', '.join(cell)}]" if cell else str(name) for cell in cells]
        columns.append(_thinned(variable.values.reshape(*variable.shape[:2], -1)))
    draws = np.concatenate(columns, axis=-1)
    varies = np.ptp(draws, axis=(0, 1)) > 0
    return np.array(labels, object)[varies], draws[..., varies]


def _power_scale(draws: np.ndarray, log_prior: np.ndarray) -> np.ndarray:
    """(parameters,) what ``arviz_stats.psense`` gives for one site's (chain, draw) log prior."""
    from arviz_stats.base import array_stats  # slow to import, and it loads Matplotlib

    with pareto_smoothing():
        logs = [array_stats.power_scale_lw(log_prior, alpha, axis=(0, 1)) for alpha in _POWERS]
    by_parameter = np.moveaxis(draws, -1, 0)
    lower, upper = (np.broadcast_to(softmax(log), by_parameter.shape) for log in logs)
    return array_stats.power_scale_sense(by_parameter, lower, upper, *_POWERS)

"""What a prior implies before any data."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import jax
import numpy as np
import pandas as pd
from numpyro import handlers

from bayes_egm.analysis.graphs import row_labels
from bayes_egm.analysis.prediction import as_written, by_graph
from bayes_egm.binding.handlers import Intractable
from bayes_egm.binding.model_file import ModelSource, load_model, nominal_for
from bayes_egm.binding.target import Target
from bayes_egm.data import Table, read_table
from bayes_egm.data.coding import Coding
from bayes_egm.data.design import joined_designs
from bayes_egm.distributions import MarkovField
from bayes_egm.engine import draws_at, generator
from bayes_egm.errors import InputError, require_count
from bayes_egm.fitted import graphs_of
from bayes_egm.model import Array
from bayes_egm.options import shipped_models
from bayes_egm.results import Run

logger = logging.getLogger("bayes_egm")

#: A prior is too vague when this share of its draws has a median edge beyond this size.
_VAGUE_SHARE, _VAGUE_EDGE = 0.25, 10.0
_LARGEST_THETA = 1e30  # beyond it, single precision overflows
_MOST_CELLS = 2**27

#: Draws of θ on which a prior is judged too vague or not.
_FEWEST_DRAWS = 100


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
            The data give only the columns, their coding, any groups and any covariates.
        num_draws: how many θ to draw, each of which gives one data set.
        num_rows: in each data set. By default, as many as the data have.
        model_arguments: keyword arguments for the model.
        seed: the same seed gives the same draws.

    Raises:
        InputError: if the prior is too vague to simulate from, as the default one is.
    """
    require_count("The number of draws", num_draws, 1)
    require_count("The number of rows", 1 if num_rows is None else num_rows, 1)
    rng = generator(seed)
    with jax.enable_x64():
        if isinstance(data, Run):
            target = model_of_run(data, model, model_arguments)
        else:
            loaded = load_model(model, model_arguments)
            target = Target(loaded, read_table(data, nominal=nominal_for(loaded, None)))
        if not target.graphs:
            raise InputError(f"The model {target.model.name!r} has no graph to draw rows from.")
        thetas = prior_draws(target, max(num_draws, _FEWEST_DRAWS), rng)[0]

    frames = []
    for site in target.graphs:
        space, count = site.space, num_rows or len(site.values)
        _refuse_vague(thetas[site.name], space.pairs)
        if num_draws * count * space.num_nodes > _MOST_CELLS:
            raise InputError(
                f"{num_draws:,} data sets of {count:,} rows would not fit in memory. Ask for fewer "
                "draws, or fewer rows with `num_rows=`."
            )
        # The draws lie far apart, so no particles pass from one to the next.
        units = np.resize(space.unit_of(site.rows.codes)[site.rows.index], (1, count))
        drawn = (
            draws_at(space, theta[None], count, rng, 0, units)
            for theta in thetas[site.name][:num_draws]
        )
        sets = [space.drawn_values(next(codes), rng)[:, ~site.hidden] for codes in drawn]
        if count > 1 and (constant := (np.ptp(sets, axis=1) == 0).mean()) >= _VAGUE_SHARE:
            logger.warning(
                "%.0f%% of the simulated columns of %r are constant. A smaller `node_scale` in "
                "the prior, such as 2, gives data more like real ones.",
                100 * constant,
                site.prefix,
            )
        names = tuple(np.array(site.names, object)[~site.hidden])
        frames.append(
            as_written(np.array(sets), Coding(names, target.table.coding), "draw", np.arange(count))
        )
    return by_graph([site.prefix for site in target.graphs], frames)


def model_of_run(
    posterior: Run, model: ModelSource | bool, arguments: Mapping[str, Any] | None = None
) -> Target:
    """``model`` on a run's data. True means the run's own, which must be a shipped one."""
    name, source = (posterior.tree.attrs[key] for key in ("model_name", "model_source"))
    stored = posterior.record("settings")["model_arguments"]
    is_own = isinstance(model, bool)
    if is_own and name in shipped_models():
        model = shipped_models()[name]
    if not isinstance(model, bool):
        loaded = load_model(model, arguments)
        if arguments is None and (is_own or loaded.source == source):
            loaded = load_model(model, stored)
        target = Target(loaded, _stored_table(posterior))
        # A shipped model's text may change from one release to the next while its prior does not.
        said = "prior" in posterior.tree.attrs and posterior.record("prior")
        if not is_own or loaded.source == source or (said == target.prior and said["complete"]):
            return target
    raise InputError(
        f"A run keeps no code, and {name!r} is not a shipped model as it now stands. Pass its "
        "name, its file or its function as `prior=`."
    )


def _stored_table(posterior: Run) -> Table:
    graphs = graphs_of(posterior, Run)
    names = graphs[0].columns
    if any(graph.columns != names for graph in graphs):
        raise InputError(
            "This run's graphs are on different columns, so its table cannot be rebuilt. Call "
            "`prior_predictive` with the data themselves."
        )
    groups = np.repeat([g.prefix for g in graphs], [len(g.values) for g in graphs]).astype(object)
    design = joined_designs([graph.design for graph in graphs])
    return Table(
        np.vstack([graph.values[:, graph.visible] for graph in graphs]),
        names,
        posterior.coding,
        rows=np.concatenate([row_labels(posterior, graph) for graph in graphs]),
        groups=groups if len(graphs) > 1 else None,
        design=replace(design, regressors=(), assume=("all",)),
        transforms={n: x for n, x in zip(names, graphs[0].space.transforms, strict=False) if x},
        kinds=dict(zip(names, graphs[0].space.kinds, strict=False)),
    )


def prior_draws(target: Target, count: int, rng: np.random.Generator) -> tuple[dict, dict]:
    """``count`` draws of each graph site's flat θ, and of each of the model's variables."""

    def draw(key: jax.Array) -> tuple[dict, dict]:
        thetas: dict[str, Array] = {}

        def note_theta(name: str, distribution: Intractable, rows: Array) -> float:
            if isinstance(distribution, MarkovField):
                thetas.update(target.thetas_of(name, distribution))
            return 0.0

        sites = handlers.trace(handlers.seed(target.handled(note_theta), key)).get_trace().values()
        kinds = ("sample", "deterministic")
        return thetas, {site["name"]: site["value"] for site in sites if site["type"] in kinds}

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


def _refuse_vague(thetas: np.ndarray, pairs: slice) -> None:
    sizes = np.nan_to_num(np.abs(thetas), nan=np.inf, posinf=np.inf)
    edges = sizes[:, pairs]
    edges = edges[:, edges.any(axis=0)]
    huge = 2 * (edges > _VAGUE_EDGE).sum(axis=1) > edges.shape[1]
    if huge.mean() >= _VAGUE_SHARE or sizes.max() > _LARGEST_THETA:
        raise InputError(
            f"This prior is too vague to simulate from: in {huge.mean():.0%} of its draws most "
            f"edges exceed {_VAGUE_EDGE:g}, where every simulated row is the same. The default "
            "prior is like that. Copy the model file and state a scale, as in "
            '`egm.priors.laplace("theta", data, family, scale=0.25, node_scale=2.0)`.'
        )

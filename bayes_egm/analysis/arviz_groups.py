"""A run in the form that the installed ArviZ takes, with the groups that need computing."""

from typing import Any

import jax
import numpy as np
import xarray as xr

from bayes_egm.analysis.checks import replicates
from bayes_egm.analysis.likelihood import log_likelihood
from bayes_egm.analysis.prior import model_of_run, prior_draws
from bayes_egm.engine import generator
from bayes_egm.errors import InputError, require_count
from bayes_egm.fitted import graphs_of
from bayes_egm.model import spaced
from bayes_egm.results import Run

_SAMPLE_DIMS = ("chain", "draw")
_ARVIZ_GROUPS = ("posterior", "sample_stats", "log_prior", "observed_data", "log_likelihood")
_MOST_CELLS = 2**28


def to_arviz(
    posterior: Run, pointwise: bool, predictive: bool, prior: Any, num_draws: int, seed: int
) -> Any:
    """See ``Posterior.to_arviz``."""
    import arviz  # slow to import

    require_count("The number of draws", num_draws, 1)
    rng = generator(seed)
    simulated = (
        {} if prior in (False, None) else {"prior": _prior(posterior, prior, num_draws, rng)}
    )
    tree = log_likelihood(posterior, seed=seed) if pointwise else posterior.tree
    groups = {name: tree[name].to_dataset() for name in _ARVIZ_GROUPS if name in tree.children}
    if predictive:
        simulated["posterior_predictive"] = _predictive(posterior, num_draws, rng)
        for name, own in (("posterior_predictive", simulated), ("observed_data", groups)):
            own[name] = _with_totals(own[name], [graph.site for graph in posterior.graphs])
    groups |= simulated
    groups |= {
        name: _by_group(groups[name], posterior)
        for name in ("posterior", "prior")
        if name in groups
    }
    # Before 1.0 ArviZ had a container of its own.
    old = arviz.__version__.startswith("0.")
    return arviz.InferenceData(**groups) if old else xr.DataTree.from_dict(groups)


def _by_group(draws: xr.Dataset, posterior: Run) -> xr.Dataset:
    """With one variable for what each of several graphs on the same columns has."""
    graphs = posterior.networks if posterior.graphs else []
    if len(graphs) < 2 or any(graph.names != graphs[0].names for graph in graphs):
        return draws
    labels, first = [graph.prefix for graph in graphs], f"{graphs[0].prefix}_"
    for part in [str(name).removeprefix(first) for name in draws if str(name).startswith(first)]:
        names = [f"{label}_{part}" for label in labels]
        if all(name in draws for name in names) and len({draws[n].shape for n in names}) == 1:
            own = draws[names[0]]
            dims = ["statistic" if dim == f"{first}statistic" else dim for dim in own.dims]
            values = np.stack([draws[name].values for name in names], axis=2)
            joined = xr.DataArray(values, own.coords, (*dims[:2], "group", *dims[2:]))
            draws = draws.drop_vars(names).assign({f"theta_{part}": joined})
    return draws.assign_coords(group=labels)


def _predictive(posterior: Run, num_draws: int, rng: np.random.Generator) -> xr.Dataset:
    variables = {}
    num_chains = posterior.tree["posterior"].sizes["chain"]
    count = num_chains * -(-num_draws // num_chains)
    for graph in graphs_of(posterior, Run):
        observed = posterior.tree["observed_data"][graph.site]
        if count * observed.size > _MOST_CELLS:
            raise InputError(
                f"{count:,} replicates of the data would fill memory. Lower num_draws."
            )
        sets = replicates(posterior, graph, np.arange(len(graph.values)), count, rng)
        values = np.array([graph.space.drawn_values(codes, rng) for codes in sets], observed.dtype)
        values[:, np.isnan(graph.values)] = np.nan
        variables[graph.site] = xr.DataArray(
            values.reshape(num_chains, -1, *observed.shape),
            {"chain": range(num_chains), "draw": range(count // num_chains), **observed.coords},
            (*_SAMPLE_DIMS, *observed.dims),
        )
    picks = np.resize(spaced(len(posterior.row_draws), count // num_chains), count // num_chains)
    for name in posterior.outcomes:
        if (drawn := posterior.tree["by_row"].get(f"{name}_replicates")) is not None:
            drawn = drawn.isel(kept_draw=picks).drop_vars("kept_draw").rename(kept_draw="draw")
            variables[name] = drawn.where(posterior.tree["observed_data"][name].notnull())
    return xr.Dataset(variables)


def _with_totals(rows: xr.Dataset, sites: list[str]) -> xr.Dataset:
    """Cells hold NaN for a gap, which ArviZ cannot plot. A row's total can be."""
    totals = {f"{site}_total": rows[site].sum(rows[site].dims[-1]) for site in sites}
    return rows.assign({name: x if (x % 1).any() else x.astype(int) for name, x in totals.items()})


def _prior(posterior: Run, model: Any, num_draws: int, rng: np.random.Generator) -> xr.Dataset:
    with jax.enable_x64():
        draws = prior_draws(model_of_run(posterior, model), num_draws, rng)[1]
    template = posterior.tree["posterior"].to_dataset().isel(chain=[0], draw=[0] * num_draws)
    template = template[[name for name in template.data_vars if name in draws]]
    filled = template.copy(data={name: draws[str(name)][None] for name in template.data_vars})
    return filled.assign_coords(draw=range(num_draws))

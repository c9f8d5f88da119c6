"""Laying a run out as an ArviZ DataTree. ``docs/runs.md`` documents the format."""

import json
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayes_egm.binding.site import Site
from bayes_egm.binding.target import Target
from bayes_egm.data.design import Design
from bayes_egm.model import EdgeSet
from bayes_egm.results.storage import FORMAT_VERSION, design_to_dataset, space_to_dataset
from bayes_egm.samplers.invariants import moment_names
from bayes_egm.samplers.run import Attempt
from bayes_egm.terms.levels import factor_dim
from bayes_egm.terms.regressors import recorded_variables
from bayes_egm.workflows.by_row import by_row, outcome_dims
from bayes_egm.workflows.evidence import evidence_groups

_PACKAGES = ("bayes-egm", "numpyro", "jax", "numpy", "arviz-stats", "xarray")
_SAMPLE_DIMS = ("chain", "draw")


def versions() -> dict[str, str]:
    return {package: version(package) for package in _PACKAGES}


def build_tree(
    target: Target, attempt: Attempt, settings: dict[str, Any], diagnostics: dict[str, Any]
) -> xr.DataTree:
    dims: dict[str, tuple[str, ...]] = {}
    coords: dict[str, Any] = {}
    observed: dict[str, tuple] = {}
    groups, edge_errors, edge_widths = {}, {}, {}
    row_labels = _labels(target.table.rows)
    for site in target.sites:
        # Sites on the same columns share their dimensions.
        tag = "" if site.names == target.sites[0].names else f"{site.name}_"
        node, edge = f"{tag}node", f"{tag}edge"
        coords[node] = list(site.names)
        values = site.values.reshape(len(site.values), -1)
        compact = values.astype(np.float32)
        values = compact if np.array_equal(compact, values, equal_nan=True) else values
        observed[site.name] = ((f"{site.name}_row", node), values)
        coords |= {} if site.labels is None else {f"{site.name}_row": _labels(site.labels)}
        if len(site.names) > 1:
            coords |= _edge_coords(site, tag)
        if site.is_graph:
            dims[f"{site.prefix}_edges"] = (edge,)
            dims[f"{site.prefix}_nodes"] = (node, f"{site.prefix}_statistic")
            cell, score = edge, node
            if site.space.has_blocks:
                cell, score = f"{tag}cell", f"{tag}score"
                coords[score] = site.space.score_names(site.names)
                coords[cell] = site.space.cell_set.titles(coords[score])
            dims |= {f"{site.prefix}_cells": (cell,)} if site.space.kinds else {}
            if site.hidden.any():
                dims[f"{site.prefix}_visible_moments"] = (f"{site.name}_moment",)
                coords[f"{site.name}_moment"] = moment_names(site)
            groups[f"family_{site.name}"] = space_to_dataset(site.space)
            if site.design.flags or site.design.keep:
                groups[f"design_{site.name}"] = design_to_dataset(site.design)
                coords["covariate"] = [regressor.name for regressor in site.design.regressors]
                coords["moderator"] = coords["covariate"][: site.space.num_edge_regressors]
                dims[f"{site.prefix}_effects"] = ("covariate", score)
                dims[f"{site.prefix}_shapes"] = ("shaping", node, f"{site.prefix}_statistic")
                own = {"score": score, "cell": cell, "edge": edge}
                own["pair"] = f"{tag}score_pair" if site.space.has_blocks else edge
                for name, axes in recorded_variables(site.prefix, site.design).items():
                    dims[name] = tuple(own.get(axis, axis) for axis in axes)
                coords |= {n: x for n, x in _design_coords(site.design).items() if len(x)}
                dims[f"{site.prefix}_moderation"] = ("moderator", cell)
            if attempt.audit and site.name in attempt.audit.edges:
                found, cells = attempt.audit.edges[site.name], site.space.cell_set.partition.members
                worst = np.where(cells < 0, -1, np.nan_to_num(found.severity)[cells]).argmax(axis=1)
                pairs = cells[np.arange(len(cells)), worst]
                edge_errors[f"{site.prefix}_edges"] = ((edge,), found.shift[pairs])
                edge_widths[f"{site.prefix}_edges"] = ((edge,), found.width[pairs])

    coords |= _free_edge_coords(target, attempt.variables, coords)
    for name, values in target.outcomes.items():
        observed[name], coords[f"{name}_row"] = (outcome_dims(target, name), values), row_labels
    if target.outcomes or target.has_free_shifts:
        stored = by_row(target, attempt.draws.positions, settings["seed"])
        groups["by_row"] = stored.assign_coords(
            {n: x for n, x in coords.items() if n in stored.dims}
        )
    plates = {
        frame.name for site in target.trace.values() for frame in site.get("cond_indep_stack", ())
    }
    for name in plates & target.table.other_columns.keys() - {*_SAMPLE_DIMS}:
        coords.setdefault(name, target.table.levels(name))
    coords.setdefault("row", row_labels)

    def dims_of(name: str) -> tuple[str, ...]:
        shape = attempt.variables[name].shape[2:]
        return (
            dims[name][: len(shape)] if name in dims else _plate_dims(target, name, shape, coords)
        )

    def dataset(arrays: dict[str, tuple]) -> xr.Dataset:
        result = xr.Dataset(arrays)
        labels = {
            name: value
            for name, value in coords.items()
            if (value[0] if isinstance(value, tuple) else name) in result.dims
        }
        counters = {dim: np.arange(result.sizes[dim]) for dim in _SAMPLE_DIMS if dim in result.dims}
        return result.assign_coords(labels | counters)

    convergence, statistics = attempt.convergence, attempt.draws.statistics
    statistics = {name: x for name, x in statistics.items() if x.ndim == 2}
    log_priors = target.density.at(attempt.draws.positions, lambda parts: parts.log_priors)
    groups |= {
        "posterior": dataset(
            {n: ((*_SAMPLE_DIMS, *dims_of(n)), v) for n, v in attempt.variables.items()}
        ),
        "sample_stats": dataset({n: (_SAMPLE_DIMS, v) for n, v in statistics.items()}),
        "log_prior": dataset({n: (_SAMPLE_DIMS, v) for n, v in log_priors.items()}),
        "observed_data": dataset(observed),
        "ess_bulk": dataset({n: (dims_of(n), v) for n, v in convergence.ess.items()}),
        "ess_tail": dataset({n: (dims_of(n), v) for n, v in convergence.ess_tail.items()}),
        "r_hat": dataset({n: (dims_of(n), v) for n, v in convergence.r_hat.items()}),
    }
    if edge_errors:
        groups |= {"audit": dataset(edge_errors), "audit_width": dataset(edge_widths)}
    if target.slabs:
        inclusion, differences = evidence_groups(target, attempt.draws, dims)
        groups |= {"inclusion": dataset(inclusion)} | differences
    tree = xr.DataTree.from_dict(groups)
    records = {
        "settings": settings,
        "diagnostics": diagnostics,
        "versions": versions(),
        "coding": target.table.coding,
        "graphs": {site.name: site.prefix for site in target.graphs},
        "prior": target.prior,
    }
    tree.attrs = {
        "format_version": FORMAT_VERSION,
        "created_at": datetime.now(UTC).isoformat(timespec="seconds"),
        "seed": str(settings["seed"]),
        "model_name": target.model.name,
        "model_source": target.model.source,
        # netCDF attributes hold neither mappings nor booleans.
        **{name: json.dumps(record, default=str) for name, record in records.items()},
    }
    return tree


def _labels(rows: pd.Index) -> np.ndarray:
    return np.asarray(rows if rows.dtype.kind == "i" else list(map(str, rows)))


def _design_coords(design: Design) -> dict[str, Any]:
    return {factor_dim(name): list(design.levels[name]) for name in design.random_effects} | {
        "subject": list(design.levels.get(str(design.subject), ())),
        "lag": [regressor.name for regressor in design.of_role("lag")],
        "shaping": [regressor.name for regressor in design.regressors if regressor.shapes],
        "trait": 1 + np.arange(design.traits or 0),
    }


def _edge_coords(site: Site, tag: str) -> dict[str, Any]:
    edges, dim = EdgeSet(len(site.names)), f"{tag}edge"
    ends = {tag + end: (dim, list(names)) for end, names in edges.labels(site.names).items()}
    return {dim: edges.titles(site.names), **ends}


def _free_edge_coords(
    target: Target, variables: dict[str, np.ndarray], coords: dict[str, Any]
) -> dict[str, Any]:
    """The pairs that the first graph does not fix at zero."""
    if "edge" not in coords or not target.sites[0].is_graph:
        return {}
    free = variables[f"{target.sites[0].prefix}_edges"].any(axis=(0, 1))
    return {"free_edge": [coords["edge"][at] for at in np.flatnonzero(free)]}


def _plate_dims(
    target: Target, name: str, shape: tuple[int, ...], coords: dict[str, Any]
) -> tuple[str, ...]:
    """A plate called edge, node, row or after a column gives its labels to the axis that it has.

    Other axes are numbered. A plate of edges is over all pairs, or over those that a mask leaves.
    """
    site, dims = target.trace.get(name, {}), [f"{name}_dim_{axis}" for axis in range(len(shape))]
    plates = {frame.name: frame.dim for frame in site.get("cond_indep_stack", ())}
    for plate, place in (plates or {"edge": -1} if name.endswith("_edges") else plates).items():
        # A deterministic site does not say how many of its axes lie within the plates.
        places = [place - site["fn"].event_dim] if "fn" in site else range(-len(shape), 0)
        for dim in ("free_edge", "edge") if plate == "edge" else (plate,):
            axes = [at for at in places if dim in coords and shape[at] == len(coords[dim])]
            if len(axes) == 1 or (axes and plate in ("edge", "node")):
                dims[axes[-1]] = dim
    return tuple(dims)

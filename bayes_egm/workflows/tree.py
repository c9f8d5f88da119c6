"""Laying a run out as an ArviZ DataTree. ``docs/runs.md`` documents the format."""

import json
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

import numpy as np
import xarray as xr

from bayes_egm.binding.target import Site, Target
from bayes_egm.data import Table
from bayes_egm.model import EdgeSet
from bayes_egm.priors.selection import Slab
from bayes_egm.results.posterior import COLUMNS
from bayes_egm.results.storage import FORMAT_VERSION, design_to_dataset, space_to_dataset
from bayes_egm.samplers.group_evidence import overall_evidence, pair_evidence
from bayes_egm.samplers.inclusion import Indicators, edge_evidence, indicators
from bayes_egm.samplers.invariants import moment_names
from bayes_egm.samplers.outputs import prefix
from bayes_egm.samplers.run import Attempt
from bayes_egm.workflows.prior_record import describe_prior

_PACKAGES = ("bayes-egm", "numpyro", "jax", "numpy", "arviz-stats", "xarray")
_SAMPLE_DIMS = ("chain", "draw")


def versions() -> dict[str, str]:
    return {package: version(package) for package in _PACKAGES}


def build_tree(
    target: Target, attempt: Attempt, settings: dict[str, Any], diagnostics: dict[str, Any]
) -> xr.DataTree:
    dims: dict[str, tuple[str, ...]] = {}
    coords: dict[str, Any] = {}
    observed, groups, edge_errors, edge_widths = {}, {}, {}, {}
    for site in target.sites:
        # Sites on the same columns share their dimensions.
        tag = "" if site.names == target.sites[0].names else f"{site.name}_"
        node, edge = f"{tag}node", f"{tag}edge"
        coords[node] = list(site.names)
        values = site.values.reshape(len(site.values), -1)
        compact = values.astype(np.float32)
        values = compact if np.array_equal(compact, values, equal_nan=True) else values
        observed[site.name] = ((f"{site.name}_row", node), values)
        coords |= _row_coords(site, target.table)
        if len(site.names) > 1:
            coords |= _edge_coords(site, tag)
        if site.is_graph:
            dims[f"{prefix(site)}_edges"] = (edge,)
            dims[f"{prefix(site)}_nodes"] = (node, f"{prefix(site)}_statistic")
            cell, score = edge, node
            if site.space.has_blocks:
                cell, score = f"{tag}cell", f"{tag}score"
                coords[score] = site.space.score_names(site.names)
                coords[cell] = site.space.cell_set.titles(coords[score])
            dims |= {f"{prefix(site)}_cells": (cell,)} if site.space.kinds else {}
            if site.hidden.any():
                dims[f"{prefix(site)}_visible_moments"] = (f"{site.name}_moment",)
                coords[f"{site.name}_moment"] = moment_names(site)
            groups[f"family_{site.name}"] = space_to_dataset(site.rows.space)
            if site.design.flags:
                groups[f"design_{site.name}"] = design_to_dataset(site.design)
                coords["covariate"] = [term.name for term in site.design.terms]
                coords["moderator"] = coords["covariate"][: site.space.num_moderators]
                dims[f"{prefix(site)}_effects"] = ("covariate", score)
                dims[f"{prefix(site)}_subject_sd"] = (score,)
                if not site.space.has_blocks:
                    dims[f"{prefix(site)}_subject_correlation"] = (edge,)
                dims[f"{prefix(site)}_moderation"] = ("moderator", cell)
            if attempt.audit and site.name in attempt.audit.edges:
                found, cells = attempt.audit.edges[site.name], site.space.cell_set.partition.members
                worst = np.where(cells < 0, -1, np.nan_to_num(found.severity)[cells]).argmax(axis=1)
                pairs = cells[np.arange(len(cells)), worst]
                edge_errors[f"{prefix(site)}_edges"] = ((edge,), found.shift[pairs])
                edge_widths[f"{prefix(site)}_edges"] = ((edge,), found.width[pairs])

    coords |= _free_edge_coords(target, attempt.variables, coords)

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
    inclusion = {}
    for slab, drawn in indicators(target, attempt.draws):
        if slab.groups:
            groups["differences"] = _differences(slab, drawn)
            continue
        for column, found_values in zip(COLUMNS, edge_evidence(slab, drawn), strict=True):
            inclusion[f"{slab.name}_{column}"] = (dims_of(f"{slab.name}_edges"), found_values)
        if slab.clustering:
            prior = slab.clustering.number_probabilities
            inclusion[f"{slab.name}_prior_clusters"] = ((f"{slab.name}_clusters",), prior)
    if inclusion:
        groups["inclusion"] = dataset(inclusion)
    tree = xr.DataTree.from_dict(groups)
    records = {
        "settings": settings,
        "diagnostics": diagnostics,
        "versions": versions(),
        "coding": target.table.coding,
        "graphs": {site.name: prefix(site) for site in target.graphs},
        "prior": describe_prior(target),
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


def _differences(slab: Slab, drawn: Indicators) -> xr.Dataset:
    evidence = pair_evidence(slab.groups, drawn)
    tables, (references, others) = np.stack(list(evidence.values()), 1), zip(*evidence, strict=True)
    return xr.Dataset(
        {name: (("comparison", "pair"), x) for name, x in zip(COLUMNS, tables, strict=True)},
        {"reference": ("comparison", list(references)), "group": ("comparison", list(others))},
        overall_evidence(slab, drawn),
    )


def _row_coords(site: Site, table: Table) -> dict[str, Any]:
    """The rows' own labels, where a site observes the whole table or one of its groups."""
    for part in [table, *(() if table.groups is None else table.by_group().values())]:
        if np.array_equal(site.values[..., : part.num_nodes], part.values, equal_nan=True):
            labels = part.rows if part.rows.dtype.kind == "i" else list(map(str, part.rows))
            return {f"{site.name}_row": np.asarray(labels)}
    return {}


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
    free = variables[f"{prefix(target.sites[0])}_edges"].any(axis=(0, 1))
    return {"free_edge": [coords["edge"][at] for at in np.flatnonzero(free)]}


def _plate_dims(
    target: Target, name: str, shape: tuple[int, ...], coords: dict[str, Any]
) -> tuple[str, ...]:
    """A site in one plate called "edge" or "node" gets those labels on its last axis.

    Other axes are numbered. A plate of edges is over all pairs, or over those that a mask leaves.
    """
    plates = target.plates.get(name, [])
    if name.endswith("_edges") and not plates:
        plates = ["edge"]
    numbered = tuple(f"{name}_dim_{axis}" for axis in range(len(shape)))
    for dim in {("edge",): ("edge", "free_edge"), ("node",): ("node",)}.get(tuple(plates), ()):
        if shape[-1:] == (len(coords.get(dim, ())),):
            return (*numbered[:-1], dim)
    return numbered

"""Reading the graphs of a run out of its tree."""

from dataclasses import replace

import numpy as np
import xarray as xr

from bayes_egm.fitted import Graph
from bayes_egm.model import Varying
from bayes_egm.results.storage import space_from_dataset, stored_design
from bayes_egm.terms.levels import site_of
from bayes_egm.terms.regressors import under


def stored_graph(tree: xr.DataTree, site: str, prefix: str) -> Graph:
    variables, design = tree["posterior"], stored_design(tree, f"design_{site}")
    space = under(space_from_dataset(tree[f"family_{site}"].to_dataset()), design)[0]
    kinds = ["nodes", "edges" if space.signed.all() else "cells"]
    kinds += ["moderation"] * bool(space.num_edge_regressors) + ["shapes"] * bool(
        space.units.shaped
    )
    parts = [variables[f"{prefix}_{kind}"] for kind in kinds + ["effects"] * space.varies]
    typed = np.concatenate([x.values.reshape(*x.shape[:2], -1) for x in parts], axis=-1)
    names = tuple(str(name) for name in parts[0][parts[0].dims[2]].values)
    values = tree["observed_data"][site].values
    graph = Graph(site, prefix, space, names, space.untyped(typed), values, design=design)
    if site in tree.children.get("edge_factors", {}):
        graph = replace(graph, factors=tree["edge_factors"][site].values)
    graph = replace(graph, varying=_varying(graph, variables, typed))
    if design.traits:
        traits = space.typed_scores(variables[f"{prefix}_trait_weights"].values, -1)
        draws = graph.draws.copy()
        draws[..., space.pairs] += space.through_traits(traits)
        graph = replace(graph, draws=draws, traits=traits, without_traits=graph)
    return _with_shifts(graph, tree["by_row"]) if "by_row" in tree.children else graph


def _varying(graph: Graph, variables: xr.DataTree, typed: np.ndarray) -> tuple[Varying, ...]:
    design, space, stem = graph.design, graph.space, f"{graph.prefix}_subject"
    found = [
        Varying(factor, variables[f"{site_of(graph.prefix, factor)}_levels"].values)
        for factor in design.random_effects
    ]
    if f"{stem}_offsets" in variables:
        lags, pairs = space.effects(typed)[..., design.has_role("lag"), :], None
        if f"{stem}_edges" in variables:
            pairs = variables[f"{stem}_edges"].values - typed[..., None, space.pairs]
        slopes = variables[f"{stem}_temporal"].values - lags[:, :, None]
        nodes = variables[f"{stem}_offsets"].values
        found.append(Varying(str(design.subject), nodes, pairs, slopes))
    return tuple(found)


def _with_shifts(graph: Graph, stored: xr.DataTree) -> Graph:
    shifted, site = graph.at(stored["kept_draw"].values), graph.site
    if f"{site}_shifts" not in stored:
        return replace(graph, shifted=shifted)
    shifts, units = stored[f"{site}_shifts"], stored[f"{site}_unit"]
    index = np.array([units, stored.get(f"{site}_edge_unit", units)])
    space, unit = under(graph.space, graph.design, index, tuple(map(int, shifts.attrs["counts"])))
    draws = np.concatenate([shifted.draws, shifts.values], axis=-1)
    own = bool(shifts.attrs.get("own", True))
    shifted = replace(shifted, space=space, draws=draws, unit=unit, has_own_shifts=own)
    return replace(graph, shifted=shifted, has_own_shifts=own)

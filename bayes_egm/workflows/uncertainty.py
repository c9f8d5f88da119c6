"""The standard errors of a fit, and the parameters that have no finite estimate."""

from itertools import combinations, compress

import numpy as np

from bayes_egm.data import Table, empty_cells
from bayes_egm.data.network import never_together
from bayes_egm.data.phrases import columns_named, counted, listed, quoted
from bayes_egm.model import StateSpace
from bayes_egm.optimisers.estimator import Solver
from bayes_egm.optimisers.information import (
    MOST_PARAMETERS,
    empty_triangles,
    in_theta,
    standard_errors,
    unbounded_effects,
    unbounded_nodes,
)
from bayes_egm.optimisers.linearization import Sample, design_covariance
from bayes_egm.workflows.fitter import Fitter

_REMEDY = "Use a penalty (--l1 cv) or a prior (bayes-egm sample)."


def always_unbounded(fitter: Fitter) -> np.ndarray:
    """(d,) the node terms and effects that are infinite, under a penalty on the edges too."""
    between = np.zeros(fitter.space.pair_terms.stop - fitter.space.num_node_terms, bool)
    nodes, effects = unbounded_nodes(fitter.data), unbounded_effects(fitter.data)
    return np.concatenate([nodes.ravel(), between, effects.ravel()])


def uncertainty(fitter: Fitter, solver: Solver) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Standard errors, which parameters are unbounded, and what could not be established."""
    space, coordinates, table = fitter.space, fitter.coordinates, fitter.table
    free = coordinates.live
    if space.edge_set.one_sided:
        free[space.pairs] = solver.theta[space.pairs] < 0
    errors, unbounded, checked = np.full(space.size, np.nan), np.zeros(space.size, bool), False
    if fitter.exact or free.sum() <= MOST_PARAMETERS:
        information, checked = fitter.information(solver, free)
        errors, unbounded = standard_errors(information, coordinates, free)
        if table.design.is_survey:
            influence = in_theta(fitter.influence(solver, free, information), coordinates, free)
            variances = design_covariance([Sample(fitter.data, table.design, influence)])
            errors = np.where(np.isnan(errors), np.nan, np.sqrt(variances[:, 0, 0]))
    if not fitter.exact:
        unbounded |= always_unbounded(fitter) | (free & _empty_cells(space, table))
        if not space.edge_set.one_sided:
            unbounded[space.pairs] |= empty_triangles(fitter.data)
    unbounded |= space.on_pairs(_marked(table, never_together(table)))
    doubt = (
        f"With {free.sum():,} parameters and {counted(fitter.data.num_rows, 'row')}, the fit "
        f"cannot confirm that the likelihood has a finite maximum. {_REMEDY}"
    )
    return np.where(unbounded, np.nan, errors), unbounded, [] if checked else [doubt]


def _marked(table: Table, pairs: list[tuple[str, str]]) -> np.ndarray:
    wanted = set(pairs)
    return np.array([pair in wanted for pair in combinations(table.names, 2)])


def _empty_cells(space: StateSpace, table: Table) -> np.ndarray:
    """(d,) the terms of binary pairs with an empty cell, overall or on one side of a moderator."""
    binary, parts = space.edge_set.among(space.possible.sum(axis=1) == 2), [table]
    if not binary.any():
        return np.zeros(space.size, bool)
    for values in table.design.matrix()[: space.num_moderators]:
        if len(levels := np.unique(values)) == 2:
            parts += [table.select_rows(values == level) for level in levels]
    empty = np.any([_marked(table, empty_cells(part)) for part in parts], axis=0)
    return space.on_pairs(binary & empty)


def no_estimate(fitter: Fitter, unbounded: np.ndarray) -> list[str]:
    """The problems that name the unbounded parameters."""
    space, names = fitter.space, fitter.table.names
    marked = unbounded[space.pair_terms].reshape(-1, len(space.edge_set)).any(axis=0)
    pairs, problems = list(compress(combinations(names, 2), np.ravel(marked))), []
    if not pairs and (effects := space.effects(unbounded)).any():
        cells = [
            f"{quoted(space.terms[c].name)} on {quoted(names[j])}" for c, j in np.argwhere(effects)
        ]
        return [
            f"No finite maximum-likelihood estimate exists for the effect of {listed(cells)}: at "
            "some values of the covariates, the column never varies. The estimate is left blank. "
            "Merge rare levels, or use a prior (bayes-egm sample)."
        ]
    if not pairs and unbounded.any():
        nodes = unbounded[: space.num_node_terms].reshape(len(names), -1).any(axis=1)
        return [
            f"A node term of {columns_named(np.array(names)[nodes].tolist())} has no finite "
            "maximum-likelihood estimate, and is left blank. Narrow the family's support, or use "
            "a prior (bayes-egm sample)."
        ]
    if not pairs:
        return []
    empty, apart = set(empty_cells(fitter.table)), never_together(fitter.table)
    if apart:
        problems.append(
            f"No row answers both columns of {_edge_list(apart)}. The data cannot settle such an "
            "edge, or those that could stand in for it, and they are left blank. Leave one column "
            "of each pair out with --exclude."
        )
    if empty or not apart:
        pairs = sorted((p for p in pairs if p not in apart), key=lambda pair: pair not in empty)
        where = ", at least at some values of the moderators" * bool(space.num_moderators)
        problems.append(
            f"No finite maximum-likelihood estimate exists for {_edge_list(pairs)}. Some "
            f"combination of these columns' values never occurs (an empty cell){where}, so the "
            f"likelihood keeps rising as they grow. Their estimates are left blank. {_REMEDY}"
        )
    return problems


def _edge_list(pairs: list[tuple[str, str]]) -> str:
    shown = listed([f"{quoted(source)}–{quoted(target)}" for source, target in pairs], most=12)
    return f"{counted(len(pairs), 'edge')}: {shown}"

"""The standard errors of a fit, and the parameters that have no finite estimate."""

from itertools import combinations, compress

import numpy as np
from scipy import sparse

from bayes_egm.data import Table, empty_cells
from bayes_egm.data.design import POOLED_ROLES, Design, Regressor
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

#: The share of their prior that keeps such levels finite.
_FREE_LEVELS = 0.02
_REMEDY = (
    "Use a penalty (--l1 ebic for the graph, --l1 cv to predict) or a prior (bayes-egm sample)."
)


def always_unbounded(fitter: Fitter) -> np.ndarray:
    """(d,) the node terms and effects that are infinite, under a penalty on the edges too."""
    between = np.zeros(fitter.space.shape_terms.stop - fitter.space.num_node_terms, bool)
    nodes, effects = unbounded_nodes(fitter.data), unbounded_effects(fitter.data)
    return np.concatenate([nodes.ravel(), between, effects.ravel()])


def uncertainty(fitter: Fitter, solver: Solver) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Standard errors, which parameters are unbounded, and what could not be established.

    Both are of ``to_own_scores``. The errors go on with those of the unsigned edges' sizes.
    """
    space, coordinates, table = fitter.space, fitter.coordinates, fitter.table
    free = coordinates.live
    if space.edge_set.one_sided:
        free[space.pairs] = solver.theta[space.pairs] < 0
    wanted = sparse.vstack([space.to_own_scores, _size_slopes(space, solver.theta)], "csr")
    errors, unbounded, checked = np.full(wanted.shape[0], np.nan), np.zeros(space.size, bool), False
    if fitter.exact or free.sum() <= MOST_PARAMETERS:
        information, checked = fitter.information(solver, free)
        errors, unbounded = _errors(fitter, solver, information, free, wanted)
    if not fitter.exact:
        unbounded |= always_unbounded(fitter) | (free & _empty_cells(space, table))
        unbounded |= space.on_pairs(_empty_levels(space, table))
        if not space.edge_set.one_sided:
            unbounded[space.pairs] |= empty_triangles(fitter.data)[space.cell_set.edge_of]
    unbounded |= space.on_pairs(_marked(table, never_together(table)))
    doubt = (
        f"With {free.sum():,} parameters and {counted(fitter.data.num_rows, 'row')}, the fit "
        f"cannot confirm that the likelihood has a finite maximum. {_REMEDY}"
    )
    blank = np.append(
        unbounded, space.cell_set.partition.any(unbounded[space.pairs])[~space.signed]
    )
    return np.where(blank, np.nan, errors), unbounded, [] if checked else [doubt]


def _errors(
    fitter: Fitter,
    solver: Solver,
    information: np.ndarray,
    free: np.ndarray,
    wanted: sparse.csr_array,
) -> tuple[np.ndarray, np.ndarray]:
    """``standard_errors``, under the design and any levels.

    How levels go together would tell of the edges if their covariance were known. It is estimated
    from those very levels, so the errors of both networks take the levels as all but free,
    and each costs a row.
    """
    space, coordinates, design = fitter.space, fitter.coordinates, fitter.table.design.for_errors

    def linearized(information: np.ndarray, own: np.ndarray | None = None) -> np.ndarray:
        influence = fitter.influence(solver, free, information, own)
        influence = in_theta(influence, coordinates, free, wanted)
        return np.sqrt(design_covariance([Sample(fitter.data, design, influence)])[:, 0, 0])

    whole = fitter.under_prior(information, free, 1) if space.units.pools else information
    errors, unbounded = standard_errors(whole, coordinates, free, wanted)
    if not (design.factors and fitter.pooling):
        return linearized(information) if design.is_survey else errors, unbounded[: space.size]
    loose = fitter.pooling.spare * fitter.under_prior(information, free, _FREE_LEVELS)
    if design.is_survey:  # no row's influence shows the error that comes from the prior on levels
        own = np.array([_is_own(regressor, design) for regressor in design.regressors], bool)
        errors, within = np.maximum(linearized(information, own), errors), linearized(loose)
    else:
        within = standard_errors(loose, coordinates, free, wanted)[0]
    networks = np.arange(len(errors)) >= space.size
    networks[space.pair_terms] = True
    space.effects(networks)[design.has_role("lag")] = True
    return np.where(networks, within, errors), unbounded[: space.size]


def _is_own(regressor: Regressor, design: Design) -> bool:
    """Whether it is a cluster's level or trend."""
    is_personal = regressor.role == "trend" and regressor.level is not None
    whose = design.subject if is_personal else regressor.column
    return regressor.role in POOLED_ROLES and whose == design.cluster


def _size_slopes(space: StateSpace, theta: np.ndarray) -> sparse.csr_array:
    """(unsigned edges, d) the gradient of each one's norm."""
    cells, blocks = theta[space.pairs], space.cell_set.partition
    slopes = (cells + 1e-300) / blocks.norms(cells).clip(min=1e-150)[blocks.block_of]
    places = blocks.block_of, space.pairs.start + np.arange(len(cells))
    return sparse.csr_array((slopes, places), (len(space.signed), space.size))[~space.signed]


def _empty_levels(space: StateSpace, table: Table) -> np.ndarray:
    """(pairs,) where a nominal column's cross-table with another, or a binary one, has a zero."""
    empty = space.edge_set.among(~space.ordered | (space.possible.sum(axis=1) == 2)) & ~space.signed
    for at, ends in zip(
        np.flatnonzero(empty), np.transpose(space.edge_set.ends)[empty], strict=True
    ):
        both = table.values[:, ends]
        seen = np.unique(both[~np.isnan(both).any(axis=1)], axis=0)
        empty[at] = len(seen) < space.possible[ends].sum(axis=1).prod()
    return empty


def _marked(table: Table, pairs: list[tuple[str, str]]) -> np.ndarray:
    wanted = set(pairs)
    return np.array([pair in wanted for pair in combinations(table.names, 2)])


def _empty_cells(space: StateSpace, table: Table) -> np.ndarray:
    """(d,) the terms of binary pairs with an empty cell, overall or on one side of a moderator."""
    binary, parts = space.edge_set.among(space.possible.sum(axis=1) == 2), [table]
    if not binary.any():
        return np.zeros(space.size, bool)
    for values in table.design.matrix()[: space.num_edge_regressors]:
        if len(levels := np.unique(values)) == 2:
            parts += [table.select_rows(values == level) for level in levels]
    empty = np.any([_marked(table, empty_cells(part)) for part in parts], axis=0)
    return space.on_pairs(binary & empty)


def no_estimate(fitter: Fitter, unbounded: np.ndarray) -> list[str]:
    """The problems that name the unbounded parameters."""
    space, names = fitter.space, fitter.table.names
    marked = unbounded[space.pair_terms].reshape(-1, len(space.cell_set)).any(axis=0)
    marked = space.cell_set.partition.any(np.ravel(marked))
    pairs, problems = list(compress(combinations(names, 2), marked)), []
    regressors = fitter.table.design.regressors
    if not pairs and (effects := space.effects(unbounded)).any():
        cells = [
            f"{quoted(regressors[c].name)} on {quoted(space.score_names(names)[j])}"
            for c, j in np.argwhere(effects)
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
        where = ", at least at some values of the moderators" * bool(space.num_edge_regressors)
        problems.append(
            f"No finite maximum-likelihood estimate exists for {_edge_list(pairs)}. Some "
            f"combination of these columns' values never occurs (an empty cell){where}, so the "
            f"likelihood keeps rising as they grow. Their estimates are left blank. {_REMEDY}"
        )
    return problems


def _edge_list(pairs: list[tuple[str, str]]) -> str:
    shown = listed([f"{quoted(source)}–{quoted(target)}" for source, target in pairs], most=12)
    return f"{counted(len(pairs), 'edge')}: {shown}"

"""From a table's terms to its regressors, and from those to the units that the engine sees."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bayes_egm.data import Table
from bayes_egm.data.design import Design, Regressor
from bayes_egm.data.design_checks import check_regressors
from bayes_egm.data.phrases import counted, number_text, quoted
from bayes_egm.data.table import sorted_levels, with_notices
from bayes_egm.errors import InputError
from bayes_egm.model import Array, Rows, StateSpace, Units
from bayes_egm.terms.base import Term, TermPrior
from bayes_egm.terms.covariates import Covariates
from bayes_egm.terms.lags import CrossedPrior, Lags
from bayes_egm.terms.moderators import Moderators
from bayes_egm.terms.subjects import Subjects

_SHIPPED = {term.role: term for term in (Covariates(), Lags(), Subjects())}
#: Tables that a result has under these names whatever its terms.
_TAKEN = """edges nodes cells parameters differences moderation effects temporal subjects node path
    stability ebic history cross_validation"""


def terms_of(
    design: Design, effects: TermPrior = None, lags: CrossedPrior | None = None
) -> list[Term]:
    """In the order of their regressors. The priors are those of the covariates and the lags."""
    terms: list[Term] = [Moderators(design.moderators, effects)] * bool(design.moderators)
    terms += [Covariates(design.covariates, effects)] * bool(design.covariates)
    terms += [Lags(lags)] * bool(design.lags) + [Subjects()] * (design.subject is not None)
    first = [term for term in design.own_terms if term.moderates]
    terms += [term for term in design.own_terms if not term.moderates]
    return sorted(first + terms, key=lambda term: term.pooled)


def term_with_role(role: str) -> Term:
    """How to read the results of a term, whose own code may be gone."""
    unknown = Term()
    unknown.role = role
    return _SHIPPED.get(role, unknown)


def add(data: Table, term: Term) -> Table:
    """The table with one more term. Priors on it then draw the term's effects."""
    taken = {*_TAKEN.split(), *_SHIPPED, *(own.role for own in data.design.own_terms)}
    if not (isinstance(term, Term) and term.role.isidentifier()) or term.role.lower() in taken:
        raise InputError(
            f"Cannot add {quoted(getattr(term, 'role', term))}. Give an instance of a subclass of "
            "`terms.Term`, whose `role` is one word that no other term or table has."
        )
    own_terms = *data.design.own_terms, term
    return settled(replace(data, design=replace(data.design, own_terms=own_terms)))


def settled(table: Table) -> Table:
    """The table with its terms' regressors, centred and scaled on these rows."""
    design, terms, regressors = replace(table.design, levels={}), terms_of(table.design), []
    if not terms:
        return table
    weights = design.row_weights(table.num_rows)
    for term in terms:
        for name, given in term.columns(table).items():
            cells = _checked(name, given, term, table)
            levels = {name: tuple(sorted_levels(cells))} if cells.dtype == object else {}
            columns = design.columns | {name: cells}
            design = replace(design, columns=columns, levels=design.levels | levels)
            for level in levels[name][1:] if levels else [None]:
                values = design.raw(name, level)
                mean = float(np.average(values, weights=weights))
                scale = float(np.average((values - mean) ** 2, weights=weights) ** 0.5)
                regressors.append(Regressor(name, level, mean, scale, term.moderates, term.role))
    sentences = tuple(sentence for term in terms for sentence in term.sentences(design))
    table = replace(
        table, design=replace(design, regressors=tuple(regressors), sentences=sentences)
    )
    pooled = {term.role for term in terms if term.pooled}
    free = sum(regressor.role not in pooled for regressor in regressors)
    return with_notices(table, check_regressors(table, free) if regressors else [])


def _checked(name: str, given: Array, term: Term, table: Table) -> np.ndarray:
    cells = np.asarray(given)
    cells = cells.astype(float if cells.dtype.kind in "biuf" else object)
    if cells.shape != (table.num_rows,) or pd.isna(cells).any():
        raise InputError(
            f"The column {quoted(name)} of the term {term.role} needs a value in each of the "
            f"{table.num_rows:,} rows. If a kept column has gaps, pass --missing drop."
        )
    if len(set(cells)) < 2 and not term.pooled:
        value = cells[0] if cells.dtype == object else number_text(cells[0])
        raise InputError(
            f"The {term.role} {quoted(name)} is {quoted(value)} in all "
            f"{counted(table.num_rows, 'row')} used, so it has no effect to estimate. Leave it out."
        )
    return cells


def under(
    space: StateSpace, design: Design, index: Array = None, shifts: tuple[int, ...] = (0, 0)
) -> tuple[StateSpace, Array]:
    """A family's space under a design, and each row's unit.

    ``shifts`` are the numbers of free shifts and of edge shifts, and (n,) ``index`` says which of
    them each row takes.
    """
    _refuse_misfit(space, design, *shifts)
    space, regressors = replace(space.unshifted, least_total=design.min_total), design.regressors
    if not regressors and index is None:
        return space, 0
    matrix = design.matrix() if regressors else np.zeros((0, len(index)))
    pooled = {term.role for term in terms_of(design) if term.pooled}
    units, unit = Units(
        matrix,
        np.array([regressor.scale for regressor in regressors]),
        np.zeros(matrix.shape[1]) if index is None else index,
        sum(regressor.moderates for regressor in regressors),
        sum(regressor.role in pooled for regressor in regressors),
        *shifts,
    ).distinct()
    return replace(space, units=units), unit


def rows_of(table: Table, space: StateSpace, unit: Array = None) -> Rows:
    """The table in a family's space. With each row's ``unit``, that is ``under`` its design."""
    space, unit = under(space, table.design) if unit is None else (space, unit)
    codes = space.encode(table.values, table.names, unit)
    return Rows.from_codes(space, codes, table.design.row_weights(table.num_rows))


def _refuse_misfit(
    space: StateSpace, design: Design, num_shifts: int, num_edge_shifts: int
) -> None:
    moderated = any(regressor.moderates for regressor in design.regressors)
    if (design.regressors or num_shifts) and len(space.signs) > 1:
        raise InputError(
            f"A covariate or a shift acts on each node's score, and the {space.name} family has "
            "none: its pair statistic is no product s(x) s(y). Leave it out, or use --group."
        )
    if design.min_total is not None and space.kinds:
        raise InputError(
            f"--min-total is a cut-off on a sum score, which the {space.name} family has not. "
            "Use ising or ordinal on the columns that counted towards it."
        )
    if design.min_total is not None and (space.values[space.possible] % 1).any():
        raise InputError(f"--min-total needs whole numbers, and the {space.name} family has not.")
    if moderated and space.continuous.sum() > 1:
        raise InputError(
            "A moderator, or in a fit a --group, could push the edges among continuous columns "
            "to where they have no distribution. Pass the column as --covariates, or model it "
            "as a node."
        )
    if (moderated or num_edge_shifts) and space.negative_edges:
        raise InputError(
            f"A moderator or an `edge_shift` could push an edge above zero, where the {space.name} "
            "family has no distribution. Use truncated_poisson, or move only the nodes."
        )

"""From a table's terms to its regressors, and from those to the units that the engine sees."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bayes_egm.data import Table
from bayes_egm.data.columns import label_key
from bayes_egm.data.design import Design, Regressor
from bayes_egm.data.design_checks import check_regressors
from bayes_egm.data.phrases import counted, listed, number_text, quoted
from bayes_egm.data.table import sorted_levels, with_notices
from bayes_egm.errors import InputError
from bayes_egm.model import Array, Rows, StateSpace, Units
from bayes_egm.terms.base import Term, TermPrior
from bayes_egm.terms.covariates import Covariates
from bayes_egm.terms.curves import Curves
from bayes_egm.terms.lags import CrossedPrior, Lags
from bayes_egm.terms.levels import RandomEffects
from bayes_egm.terms.moderators import Moderators
from bayes_egm.terms.subjects import Subjects
from bayes_egm.terms.trends import Trends

_SHIPPED = {
    term.role: term
    for term in (Covariates(), Lags(), Curves(), Trends(), Subjects(), RandomEffects())
}
#: Tables that a result has under these names whatever its terms.
_TAKEN = """edges nodes cells parameters differences moderation effects temporal subjects node path
    stability ebic history cross_validation curves trends loadings trait_scores between
    random_effects subject_edges shapes"""


def terms_of(
    design: Design,
    effects: TermPrior = None,
    lags: CrossedPrior | None = None,
    allowed: Array = None,
) -> list[Term]:
    """In the order of their regressors.

    The priors are those of the covariates and the lags, and ``allowed`` marks the free cells.
    """
    terms: list[Term] = [Moderators(design.moderators, effects)] * bool(design.moderators)
    terms += [Covariates(design.covariates, effects)] * bool(design.covariates or design.exposure)
    terms += [Lags(lags)] * bool(design.lags)
    terms += [
        own for own in (Curves(), Trends()) if any(map(design.curves_of, own.sources(design)))
    ]
    terms += [Subjects(allowed)] * (design.subject is not None)
    terms += [RandomEffects(design.random_effects)] * bool(design.random_effects)
    first = [term for term in design.own_terms if term.moderates]
    terms += [term for term in design.own_terms if not term.moderates]
    return sorted(first + terms, key=lambda term: term.pooled)


def recorded_variables(name: str, design: Design) -> dict[str, tuple[str, ...]]:
    """The dimensions of what the terms and the traits may record for the θ of this name."""
    found = {f"{name}_{part}": ("trait", "score") for part in ("loadings", "trait_weights")}
    each = (own for term in terms_of(design) for own in term.variables(name, design).items())
    return (found if design.traits else {}) | dict(each)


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
    if design.exposure is not None:
        logarithm = {f"log({design.exposure})": [design.exposure, [], []]}
        design = replace(design, curves=design.curves | logarithm)
    weights, given = design.row_weights(table.num_rows), [term.columns(table) for term in terms]
    for term, columns in zip(terms, given, strict=True):
        for name, cells in columns.items():
            cells = _checked(name, cells, term, table)
            levels = design.levels | _levels(name, cells, design)
            design = replace(design, columns=design.columns | {name: cells}, levels=levels)
    for name in design.references.keys() - design.levels.keys():
        raise InputError(
            f"--reference names {quoted(name)}, which is no covariate with labels. Name it in "
            "--covariates, and in --nominal if its numbers are codes."
        )
    if not terms:
        return table
    for term, columns in zip(terms, given, strict=True):
        for name, level in term.regressors(design, list(columns)):
            values = design.raw(name, level)
            mean = float(np.average(values, weights=weights))
            scale = float(np.average((values - mean) ** 2, weights=weights) ** 0.5) or 1.0
            about = term.moderates, term.role, name in design.shaping
            regressors.append(Regressor(name, level, mean, scale, *about))
    sentences = tuple(sentence for term in terms for sentence in term.sentences(design))
    table = replace(
        table, design=replace(design, regressors=tuple(regressors), sentences=sentences)
    )
    pooled = {term.role for term in terms if term.pooled}
    free = sum(regressor.role not in pooled for regressor in regressors)
    return with_notices(table, check_regressors(table, free) if regressors else [])


def _levels(name: str, cells: np.ndarray, design: Design) -> dict[str, tuple[str, ...]]:
    """Of a column of labels, with its reference first."""
    if cells.dtype != object:
        return {}
    levels, wanted = sorted_levels(cells), design.references.get(name)
    first = [own for own in levels if wanted is not None and label_key(own) == label_key(wanted)]
    if wanted is not None and not first:
        raise InputError(
            f"--reference gives {quoted(name)} the level {quoted(wanted)}, which no row has. "
            f"Choose among {listed([quoted(level) for level in levels], most=12)}."
        )
    return {name: tuple(dict.fromkeys(first[:1] + levels))}


def _checked(name: str, given: Array, term: Term, table: Table) -> np.ndarray:
    cells = np.asarray(given)
    cells = cells.astype(float if cells.dtype.kind in "biuf" else object)
    if cells.shape != (table.num_rows,) or pd.isna(cells).any():
        raise InputError(
            f"The column {quoted(name)} of the term {term.role} needs a value in each of the "
            f"{table.num_rows:,} rows. If a kept column has missing values, pass --missing drop."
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

    ``shifts`` are the numbers of free shifts and of edge shifts, and (2, n) ``index`` says which of
    them each row takes.
    """
    _refuse_misfit(space, design, *shifts)
    space, regressors = replace(space.unshifted, least_total=design.min_total), design.regressors
    if not regressors and index is None:
        return space, 0
    matrix = design.matrix() if regressors else np.zeros((0, index.shape[1]))
    units, unit = Units(
        matrix,
        np.array([regressor.scale for regressor in regressors]),
        np.zeros((2, matrix.shape[1])) if index is None else index,
        sum(regressor.moderates for regressor in regressors),
        tuple(at for at, regressor in enumerate(regressors) if regressor.shapes),
        tuple(pool for term in terms_of(design) for pool in term.pools(design.of_role(term.role))),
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
    if (design.regressors or design.random_effects or num_shifts) and len(space.signs) > 1:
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
    if (moderated or num_edge_shifts) and space.negative_edges:
        raise InputError(
            f"A moderator or an `edge_shift` could push an edge above zero, where the {space.name} "
            "family has no distribution. Use truncated_poisson, or move only the nodes."
        )
